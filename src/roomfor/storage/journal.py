"""The autoscaler's state on disk, so that a restart knows of launches that the provider does not list yet."""

import sqlite3
import uuid
from pathlib import Path

import msgspec

from roomfor.core.scaling.state import ScalerState
from roomfor.documents import from_written, to_written
from roomfor.errors import RoomforError
from roomfor.storage.journal_migration import from_version_1

FORMAT_VERSION = 2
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
            return msgspec.convert(
                from_version_1(stored) if version == 1 else stored, ScalerState, dec_hook=from_written
            )
        except (sqlite3.Error, msgspec.MsgspecError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._failure("read", error) from error

    def save(self, state: ScalerState) -> None:
        # Measurements that run from round to round mean nothing after a gap, and would cost a write each round.
        lasting = msgspec.structs.replace(state, round_at=None, backlogs={}, started={})
        if (encoded := msgspec.json.encode(lasting, enc_hook=to_written)) == self._saved:
            return
        try:
            with self._opened() as database:
                database.execute("BEGIN")
                if not database.execute("UPDATE journal SET memory = ?", (encoded,)).rowcount:
                    database.execute("INSERT INTO journal VALUES (?, ?)", (uuid.uuid4().hex, encoded))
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
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        if not version:
            database.executescript(f"""
                BEGIN;
                CREATE TABLE journal (identity TEXT NOT NULL, memory BLOB NOT NULL);
                INSERT INTO journal VALUES ('{uuid.uuid4().hex}', '{{}}');
                PRAGMA user_version = {FORMAT_VERSION};
                COMMIT""")

    def _failure(self, doing: str, error: Exception) -> JournalError:
        problem = f"Cannot {doing} the journal {self._path}: {error}."
        if isinstance(error, sqlite3.OperationalError) and error.sqlite_errorname != "SQLITE_ERROR":
            return JournalUnavailableError(f"{problem} Check its disk. Nothing is launched until it can be written.")
        return JournalError(f"{problem} {_WAY_OUT}")
