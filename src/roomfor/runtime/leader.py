"""One writer for each cluster."""

from pathlib import Path
from typing import Protocol

import filelock

from roomfor.errors import RoomforError


class Leader(Protocol):
    def other(self) -> str | None:
        """Take or keep the lead, or else say who has it."""

    def close(self) -> None: ...


class FileLeader:
    """The system frees the lock when its holder dies, however that happens."""

    def __init__(self, path: Path, cluster: str) -> None:
        self._lock = filelock.FileLock(path, thread_local=False)
        try:
            self._lock.acquire(timeout=1)
        except filelock.Timeout as error:
            raise RoomforError(
                f"Another `roomfor autoscale` is scaling {cluster}: it holds {path}. Stop it."
            ) from error

    def other(self) -> str | None:
        return None

    def close(self) -> None:
        self._lock.release()
