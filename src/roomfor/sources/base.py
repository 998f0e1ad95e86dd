"""What every source offers."""

from typing import Protocol

from roomfor.model.snapshot import Snapshot


class Source(Protocol):
    def observe(self, *, names: bool = False) -> Snapshot:
        """The cluster now, or `SourceError`: a failed read is never an empty cluster.

        `names` asks for jobs, holders and named work, where those cost extra to read.
        """

    def close(self) -> None: ...
