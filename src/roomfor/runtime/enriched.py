"""A source with what only a long-running process knows: agents' measurements, boot times and drain rates."""

import time

from roomfor.core.pace import Pace
from roomfor.model.snapshot import Snapshot
from roomfor.runtime.measurements import Measurements
from roomfor.sources.base import Source


class EnrichedSource:
    def __init__(self, source: Source, measurements: Measurements) -> None:
        self._source, self._measurements, self._pace = source, measurements, Pace()

    def observe(self, *, names: bool = False) -> Snapshot:
        snapshot, now = self._source.observe(names=names), time.time()
        return self._measurements.annotate(self._pace.annotate(snapshot, now), now)

    def close(self) -> None:
        self._source.close()
