"""What the cluster looked like earlier, in SQLite, for charts and for `why --at`."""

import hashlib
import re
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from roomfor.documents import Document
from roomfor.errors import InputError, RoomforError
from roomfor.model.snapshot import Snapshot
from roomfor.sources import snapshot_file
from roomfor.storage.state_folder import state_folder

FORMAT_VERSION = 1
LONGEST_GAP_SECONDS = 600  # a snapshot older than this does not stand for the time asked about
_APPLICATION_ID = 0x526F6F6D  # "Room": another program's database is never written to
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE IF NOT EXISTS snapshots (at REAL PRIMARY KEY, compressed BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS points (
    series TEXT NOT NULL, at REAL NOT NULL, value REAL NOT NULL, PRIMARY KEY (series, at)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS points_by_time ON points (at);
CREATE TABLE IF NOT EXISTS decisions (
    at REAL NOT NULL, kind TEXT NOT NULL, message TEXT NOT NULL, UNIQUE (at, message)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_TABLES = ("snapshots", "points", "decisions")

Event = tuple[float, str, str]  # when, its kind, and what was logged


class HistoryError(RoomforError):
    def __init__(self, path: Path, cause: object, *, damaged: bool = False) -> None:
        super().__init__(f"The history in {path} cannot be used: {cause}.")
        self.damaged = damaged


def default_path(cluster: str) -> Path:
    readable = re.sub(r"[^A-Za-z0-9.]+", "-", cluster).strip("-")[-40:]
    return state_folder() / f"history-{readable}-{hashlib.sha256(cluster.encode()).hexdigest()[:8]}.sqlite"


class History:
    """Each call opens its own connection, so any thread may make one."""

    def __init__(self, path: Path, days: float = 7, mebibytes: int = 256) -> None:
        self.path, self._seconds, self._bytes = path, days * 86400, mebibytes * 2**20

    def record(self, at: float, snapshot: Snapshot, points: Mapping[str, float], events: Sequence[Event] = ()) -> None:
        compressed = zlib.compress(msgspec.json.encode(snapshot_file.to_plain(snapshot)), 3)
        with self._connected(create=True) as database:
            with database:
                self._delete_before(database, at - self._seconds)
            with database:
                database.execute("INSERT OR REPLACE INTO snapshots VALUES (?, ?)", (at, compressed))
                rows = [(series, at, value) for series, value in points.items()]
                database.executemany("INSERT OR REPLACE INTO points VALUES (?, ?, ?)", rows)
                database.executemany("INSERT OR IGNORE INTO decisions VALUES (?, ?, ?)", events)
            while _size(database) > self._bytes and (oldest := _first_kept(database)) is not None:
                with database:
                    self._delete_before(database, oldest)

    def snapshot_at(self, at: float) -> Snapshot:
        with self._connected() as database:
            query = "SELECT at, compressed FROM snapshots WHERE at <= ? ORDER BY at DESC LIMIT 1"
            row = database.execute(query, (at,)).fetchone()
            first, last = database.execute("SELECT min(at), max(at) FROM snapshots").fetchone()
            if row is None or at - row[0] > LONGEST_GAP_SECONDS:
                covers = f"It runs from {_clock(first)} to {_clock(last)}" if first else "It is empty"
                gap = f", with a gap after {_clock(row[0])}" if row and row[0] < last else ""
                raise InputError(f"The history has nothing for {_clock(at)}. {covers}{gap}.")
            snapshot = snapshot_file.read(Document(str(self.path), zlib.decompress(row[1])))
        return replace(snapshot, warnings=(f"This is the cluster as it was at {_clock(row[0])}.", *snapshot.warnings))

    def series(self, name: str, since: float, until: float, buckets: int) -> list[tuple[float, float]]:
        """The peak in each of `buckets` equal spans, since a short queue matters more than its mean."""
        query = (
            "SELECT max(at), max(value) FROM points WHERE series = ? AND at BETWEEN ? AND ? "
            "GROUP BY CAST(at / ? AS INTEGER) ORDER BY 1"
        )
        with self._connected() as database:
            return database.execute(query, (name, since, until, (until - since) / buckets)).fetchall()

    def events(self, most: int) -> list[Event]:
        with self._connected() as database:
            return database.execute("SELECT * FROM decisions ORDER BY at DESC LIMIT ?", (most,)).fetchall()

    def set_aside(self, now: float) -> Path:
        """A damaged file is kept, in case some of it can be recovered."""
        aside = self.path.with_name(f"{self.path.name}.damaged-{now:.0f}")
        for suffix in ("", "-wal", "-shm"):
            if (part := Path(f"{self.path}{suffix}")).exists():
                part.rename(f"{aside}{suffix}")
        return aside

    @contextmanager
    def _connected(self, create: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if create:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                if not self.path.exists():  # closing a second descriptor would drop the locks that SQLite holds
                    self.path.touch(0o600)
            elif not self.path.exists():
                raise HistoryError(self.path, "it does not exist. `roomfor serve` records it")
            with closing(sqlite3.connect(self.path)) as database:
                self._check_format(database)
                yield database
        except (OSError, sqlite3.Error, zlib.error) as error:
            damaged = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
            raise HistoryError(self.path, error, damaged=damaged) from error

    def _check_format(self, database: sqlite3.Connection) -> None:
        owner, version, tables = (
            database.execute(query).fetchone()[0]
            for query in ("PRAGMA application_id", "PRAGMA user_version", "SELECT count(*) FROM sqlite_master")
        )
        if not tables:
            database.executescript(_SCHEMA)
        elif owner != _APPLICATION_ID:
            raise HistoryError(self.path, "it is another program's database")
        elif version != FORMAT_VERSION:
            raise HistoryError(self.path, f"it has format {version}, from a newer roomfor")

    @staticmethod
    def _delete_before(database: sqlite3.Connection, at: float) -> None:
        for table in _TABLES:
            database.execute(f"DELETE FROM {table} WHERE at < ?", (at,))


def _size(database: sqlite3.Connection) -> int:
    return int(database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0])


def _first_kept(database: sqlite3.Connection) -> float | None:
    """The time that drops the oldest twentieth of the snapshots, or None when only one is left."""
    query = "SELECT at FROM snapshots ORDER BY at LIMIT 1 OFFSET (SELECT count(*) / 20 + 1 FROM snapshots)"
    row = database.execute(query).fetchone()
    return row[0] if row else None


def _clock(at: float) -> str:
    return f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M:%S %Z}"
