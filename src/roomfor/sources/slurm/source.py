"""A live Slurm, read seldom."""

import time
from abc import ABC, abstractmethod

from roomfor.errors import SourceError
from roomfor.model.snapshot import Snapshot
from roomfor.sources.slurm.reading import Reading
from roomfor.sources.slurm.reduce import MISREADINGS, snapshot_of, what_is_wrong

# Listing every job holds a lock in the controller, and sites ban tools that do it often.
LEAST_SECONDS_BETWEEN_READINGS = 60.0
_REST_PER_SECOND_OF_READING = 20  # so a controller that answers slowly is asked less often


class LiveSlurm(ABC):
    """However often it is observed, Slurm is asked at most once a minute, and that holds after a failure too."""

    def __init__(self, reader: str) -> None:
        self._reader = reader
        self._last: Snapshot | str = ""  # or else what went wrong
        self._next_reading = float("-inf")

    @abstractmethod
    def read(self) -> Reading: ...

    @abstractmethod
    def name(self, reading: Reading) -> str: ...

    def observe(self, *, names: bool = False) -> Snapshot:
        if (started := time.monotonic()) >= self._next_reading:
            try:
                reading = self.read()
                self._last = snapshot_of(reading, self.name(reading), time.time(), self._reader)
            except SourceError as error:
                self._last = str(error)
            except MISREADINGS as error:
                self._last = f"Cannot read what Slurm sent: {what_is_wrong(error)}."
            took = time.monotonic() - started
            self._next_reading = started + max(LEAST_SECONDS_BETWEEN_READINGS, took * _REST_PER_SECOND_OF_READING)
        if isinstance(self._last, str):
            raise SourceError(self._last)
        return self._last

    def close(self) -> None:
        self._last, self._next_reading = "", float("-inf")
