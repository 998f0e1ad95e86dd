"""One writer for each cluster."""

import errno
from pathlib import Path
from typing import Protocol

import filelock

from roomfor.errors import InputError, RoomforError


class Leader(Protocol):
    def other(self) -> str | None:
        """Take or keep the lead, or else say who has it."""

    def close(self) -> None: ...


class FileLeader:
    """The system frees the lock when its holder dies, however that happens.

    On a disk too full to make the lock file, it leads without it until it can. The journal is on the same disk, so
    nothing is launched meanwhile, and the claim in the GCS still keeps a second scaler out.
    """

    def __init__(self, path: Path, cluster: str) -> None:
        self._path, self._cluster, self._lock = path, cluster, filelock.FileLock(path, thread_local=False)
        if holder := self.other():
            raise RoomforError(holder)

    def other(self) -> str | None:
        try:
            if not self._lock.is_locked:
                self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                self._lock.acquire(timeout=1)
        except filelock.Timeout:
            return f"Another `roomfor autoscale` is scaling {self._cluster}: it holds {self._path}. Stop it."
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                problem = f"Cannot keep state in {self._path.parent}: {error.strerror}."
                raise InputError(f"{problem} Give another --state-dir.") from error
        return None

    def close(self) -> None:
        self._lock.release()
