"""What every source offers."""

from collections.abc import Callable
from typing import Protocol

from roomfor.model.snapshot import Snapshot


class Source(Protocol):
    def observe(self, *, names: bool = False) -> Snapshot:
        """The cluster now, or `SourceError`: a failed read is never an empty cluster.

        `names` asks for jobs, holders and named work, where those cost extra to read.
        """

    def close(self) -> None: ...


class AlteredSource:
    """Another source, with something added to each of its snapshots."""

    def __init__(self, source: Source, alter: Callable[[Snapshot], Snapshot]) -> None:
        self._source, self._alter = source, alter

    def observe(self, *, names: bool = False) -> Snapshot:
        return self._alter(self._source.observe(names=names))

    def close(self) -> None:
        self._source.close()
