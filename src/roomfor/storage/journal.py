"""The autoscaler's memory on disk, so that a restart knows of launches that the provider does not list yet."""

import sqlite3
import uuid
from pathlib import Path

import msgspec

from roomfor.core.scaling.state import ScalerState
from roomfor.documents import from_written, to_written
from roomfor.errors import RoomforError

FORMAT_VERSION = 1
_WAY_OUT = "Move it aside: the fleet is rebuilt from the provider's tags."


class JournalError(RoomforError):
    pass


class Journal:
    def __init__(self, path: Path | str = ":memory:") -> None:
        self._path, self._saved = path, b""
        try:
            self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise JournalError(f"The journal {path} was written by a later roomfor. Upgrade, or: {_WAY_OUT}")
            self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
            if not version:
                self._database.executescript(f"""
                    BEGIN;
                    CREATE TABLE journal (identity TEXT NOT NULL, memory BLOB NOT NULL);
                    INSERT INTO journal VALUES ('{uuid.uuid4().hex}', '{{}}');
                    PRAGMA user_version = {FORMAT_VERSION};
                    COMMIT""")
            self.identity: str = self._database.execute("SELECT identity FROM journal").fetchone()[0]
        except sqlite3.Error as error:
            advice = "Check its disk." if isinstance(error, sqlite3.OperationalError) else _WAY_OUT
            raise JournalError(f"Cannot open the journal {path}: {error}. {advice}") from error

    def load(self) -> ScalerState:
        try:
            (saved,) = self._database.execute("SELECT memory FROM journal").fetchone()
            self._saved = saved
            return msgspec.json.decode(saved, type=ScalerState, dec_hook=from_written)
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise JournalError(f"Cannot read the journal {self._path}: {error}. {_WAY_OUT}") from error

    def save(self, memory: ScalerState) -> None:
        # Measurements that run from round to round mean nothing after a gap, and would cost a write each round.
        lasting = msgspec.structs.replace(memory, round_at=None, backlogs={})
        if (encoded := msgspec.json.encode(lasting, enc_hook=to_written)) != self._saved:
            try:
                self._database.execute("UPDATE journal SET memory = ?", (encoded,))
            except sqlite3.Error as error:
                message = (
                    f"Cannot write the journal {self._path}: {error}. Nothing is launched until it can be written."
                )
                raise JournalError(message) from error
            self._saved = encoded

    def close(self) -> None:
        self._database.close()
