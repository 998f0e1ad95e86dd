"""Opening a history's file, and the ways in which that fails."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from roomfor.errors import InputError, RoomforError
from roomfor.storage.history_format import APPLICATION_ID, FORMAT_VERSION, version_of
from roomfor.storage.state_folder import state_folder

_PATIENCE_SECONDS = 30  # readers and the writer take turns


class HistoryError(RoomforError):
    def __init__(self, path: Path, cause: object, *, damaged: bool = False) -> None:
        super().__init__(f"The history in {path} cannot be used: {cause}.")
        self.damaged = damaged


class WrongFileError(HistoryError, InputError):
    """It is no history, or another cluster's. Such a file is never changed."""


def copy_of_bill(path: Path) -> Path:
    """The bill cannot be read again from the cluster, so it is kept twice."""
    return path.with_name(f"{path.name}-bill")


@contextmanager
def connected(path: Path) -> Iterator[sqlite3.Connection]:
    """To a file that exists, of this format or an earlier one. Every failure inside is a `HistoryError`."""
    try:
        if not path.exists():
            raise HistoryError(path, "it does not exist. `roomfor serve` records it")
        if not path.is_file():
            raise WrongFileError(path, "it is not a file")
        with closing(sqlite3.connect(path, timeout=_PATIENCE_SECONDS)) as database:
            (owner,) = database.execute("PRAGMA application_id").fetchone()
            # SQLite takes a file of one byte for an empty database.
            if owner != APPLICATION_ID and not _is_empty(database, path):
                raise WrongFileError(path, "it is another program's file")
            if (version := version_of(database)) > FORMAT_VERSION:
                raise HistoryError(path, f"it has format {version}, from a newer roomfor")
            yield database
    except (OSError, sqlite3.Error, zlib.error, msgspec.DecodeError) as error:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_NOTADB" and not (copy_of_bill(path).exists() or _has_default_name(path)):
            raise WrongFileError(path, "it is another program's file") from error
        raise HistoryError(path, error, damaged=code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))) from error


def _is_empty(database: sqlite3.Connection, path: Path) -> bool:
    return path.stat().st_size != 1 and not database.execute("SELECT 1 FROM sqlite_master").fetchone()


def _has_default_name(path: Path) -> bool:
    return path.parent == state_folder() and path.match("history-*.sqlite")
