"""The autoscaler's state on disk, so that a restart knows of launches that the provider does not list yet."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

import msgspec

from roomfor.core.scaling.state import ScalerState
from roomfor.documents import from_written, to_written
from roomfor.errors import RoomforError
from roomfor.storage.journal_migration import migrated

FORMAT_VERSION = 3
_CREATE_TABLE = "CREATE TABLE journal (memory BLOB NOT NULL)"
_WAY_OUT = "Move it aside: the fleet is rebuilt from the provider's tags."


class JournalError(RoomforError):
    pass


class JournalUnavailableError(JournalError):
    """Its disk is full or failing. The journal itself may be sound, so it is tried again."""


class Journal:
    """Opened when it is first used, and again after a failure of the disk."""

    def __init__(self, path: Path | str = ":memory:") -> None:
        self._path, self._saved = path, b""
        self._database: sqlite3.Connection | None = None

    def load(self) -> ScalerState:
        try:
            database = self._opened()
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if (row := database.execute("SELECT CAST(memory AS BLOB) FROM journal").fetchone()) is None:
                raise ValueError("it has lost its row")
            stored = msgspec.json.decode(row[0] or b"")
            self._saved = row[0] if version == FORMAT_VERSION else b""
            return msgspec.convert(migrated(stored, version), ScalerState, dec_hook=from_written)
        except (sqlite3.Error, msgspec.MsgspecError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._failure("read", error) from error

    def save(self, state: ScalerState) -> None:
        # Measurements that run from round to round mean nothing after a gap, and would cost a write each round.
        lasting = msgspec.structs.replace(
            state, round_at=None, backlogs={}, started={}, stopped=(), wasted_usd_per_hour={}
        )
        if (encoded := msgspec.json.encode(lasting, enc_hook=to_written)) == self._saved:
            return
        try:
            with self._opened() as database:
                database.execute("BEGIN")
                if database.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION:
                    database.execute("DROP TABLE journal")  # earlier formats have another column
                    database.execute(_CREATE_TABLE)
                database.execute("DELETE FROM journal")
                database.execute("INSERT INTO journal VALUES (?)", (encoded,))
                database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        except sqlite3.Error as error:
            raise self._failure("write", error) from error
        self._saved = encoded

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def _opened(self) -> sqlite3.Connection:
        if self._database is None:
            if self._path != ":memory:":
                with suppress(OSError):  # SQLite meets the same fault, and names it
                    os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
            self._database = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
            try:
                self._prepare(self._database)
            except BaseException:
                self.close()
                raise
        return self._database

    def _prepare(self, database: sqlite3.Connection) -> None:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise JournalError(f"The journal {self._path} was written by a later roomfor. Upgrade, or: {_WAY_OUT}")
        # Not a write-ahead log, which needs shared memory and so corrupts on NFS. This also folds in an old one.
        database.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
        if not version:
            database.executescript(f"""
                BEGIN;
                {_CREATE_TABLE};
                INSERT INTO journal VALUES ('{{}}');
                PRAGMA user_version = {FORMAT_VERSION};
                COMMIT""")

    def _failure(self, doing: str, error: Exception) -> JournalError:
        problem = f"Cannot {doing} the journal {self._path}: {error}."
        if isinstance(error, sqlite3.OperationalError) and error.sqlite_errorname != "SQLITE_ERROR":
            return JournalUnavailableError(f"{problem} Check its disk. Nothing is launched until it can be written.")
        return JournalError(f"{problem} {_WAY_OUT}")
