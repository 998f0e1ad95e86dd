"""The cluster's past, in SQLite: snapshots, charts' points, decisions, waits and cost."""

import hashlib
import re
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from roomfor.core.reporting.cost import Grouping
from roomfor.core.reporting.metering import Bill, Life, Period
from roomfor.core.reporting.past_waits import Wait
from roomfor.core.scaling.decisions import Decision
from roomfor.errors import InputError, RoomforError
from roomfor.model.snapshot import Snapshot
from roomfor.storage import history_format, ledger, waits
from roomfor.storage.history_format import APPLICATION_ID, FORMAT_VERSION, LONGEST_GAP_SECONDS, pack, unpack
from roomfor.storage.state_folder import state_folder

_PRUNED_TOGETHER = ("snapshots", "points", "decisions", "waits")
_WRITING_LAG_SECONDS = 30  # so much of the latest time may be observed, and not yet written


class WordedDecision(NamedTuple):
    """A decision as format 1 stored it."""

    at: float
    kind: str
    sentence: str


class HistoryError(RoomforError):
    def __init__(self, path: Path, cause: object, *, damaged: bool = False) -> None:
        super().__init__(f"The history in {path} cannot be used: {cause}.")
        self.damaged = damaged


def default_path(cluster: str) -> Path:
    readable = re.sub(r"[^A-Za-z0-9.]+", "-", cluster).strip("-")[-40:]
    return state_folder() / f"history-{readable}-{hashlib.sha256(cluster.encode()).hexdigest()[:8]}.sqlite"


class History:
    """Each call opens its own connection, so any thread may make one. Only writing migrates an older file."""

    def __init__(self, path: Path, days: float = 7, mebibytes: int = 256) -> None:
        self.path, self._days, self._bytes = path, days, mebibytes * 2**20

    def record(
        self, at: float, snapshot: Snapshot, points: Mapping[str, float], decisions: Iterable[Decision] = ()
    ) -> None:
        packed = pack(snapshot)
        with self._connected(write=True) as database:
            with database:
                _delete_before(database, at - self._days * 86400)
                ledger.age(database, at, self._days)
            with database:
                database.execute("INSERT OR REPLACE INTO snapshots VALUES (?, ?)", (at, packed))
                rows = [(series, at, value) for series, value in points.items()]
                database.executemany("INSERT OR REPLACE INTO points VALUES (?, ?, ?)", rows)
                decided = [(each.at, each.kind, msgspec.json.encode(each).decode()) for each in decisions]
                database.executemany("INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, NULL)", decided)
            while _size(database) > self._bytes and self._make_room(database):
                pass

    def book(self, periods: Mapping[int, Period], lives: Mapping[str, Life], waiting: Iterable[Wait] = ()) -> None:
        with self._connected(write=True) as database, database:
            database.execute("BEGIN IMMEDIATE")
            ledger.book(database, periods, lives)
            waits.save(database, waiting)

    def snapshot_at(self, at: float) -> Snapshot:
        with self._connected() as database:
            query = "SELECT at, compressed FROM snapshots WHERE at <= ? ORDER BY at DESC LIMIT 1"
            row = database.execute(query, (at,)).fetchone()
            first, last = database.execute("SELECT min(at), max(at) FROM snapshots").fetchone()
            if row is None or at - row[0] > LONGEST_GAP_SECONDS:
                covers = f"It runs from {_clock(first)} to {_clock(last)}" if first else "It is empty"
                gap = f", with a gap after {_clock(row[0])}" if row and row[0] < last else ""
                raise InputError(f"The history has nothing for {_clock(at)}. {covers}{gap}.")
            snapshot = unpack(row[1])
        return replace(snapshot, warnings=(f"This is the cluster as it was at {_clock(row[0])}.", *snapshot.warnings))

    def last_snapshot(self) -> Snapshot:
        with self._connected() as database:
            (last,) = database.execute("SELECT max(at) FROM snapshots").fetchone()
        if last is None:
            raise InputError(f"The history in {self.path} is empty.")
        return self.snapshot_at(last)

    def snapshots(self) -> Iterator[tuple[float, bool, Snapshot]]:
        """Oldest first, each with its time and whether unobserved time comes before it."""
        with self._connected() as database:
            for at, after_gap, packed in history_format.recording(database):
                yield at, after_gap, unpack(packed)

    def series(self, name: str, since: float, until: float) -> list[tuple[float, float]]:
        query = "SELECT at, value FROM points WHERE series = ? AND at BETWEEN ? AND ? ORDER BY at"
        with self._connected() as database:
            return database.execute(query, (name, since, until)).fetchall()

    def decisions(self, start: int, most: int, containing: str = "") -> tuple[list[Decision | WordedDecision], int]:
        """Some of those that hold the text, newest first, and how many of them there are."""
        matching = "FROM decisions WHERE instr(lower(coalesce(data, sentence)), lower(?))"
        with self._connected() as database:
            (count,) = database.execute(f"SELECT count(*) {matching}", (containing,)).fetchone()
            rows = database.execute(
                f"SELECT at, kind, data, sentence {matching} ORDER BY at DESC, rowid DESC LIMIT ? OFFSET ?",
                (containing, most, start),
            )
            return [
                msgspec.json.decode(data, type=Decision) if data else WordedDecision(at, kind, sentence)
                for at, kind, data, sentence in rows
            ], count

    def bill(self, by: Grouping, since: float | None, until: float) -> Bill:
        """Without `since`, from the first record to the last."""
        with self._derived() as database:
            first, last = ledger.extent(database) or (until, until)
            if since is None:
                return ledger.bill(database, by, first, last)
            return ledger.bill(database, by, since, last if since < last > until - _WRITING_LAG_SECONDS else until)

    def life_of(self, node: str) -> Life | None:
        with self._derived(node) as database:
            return ledger.life_of(database, node)

    def last_waits(self, who: str) -> list[Wait]:
        with self._derived(who) as database:
            return waits.last_of(database, who)

    def needs_migration(self) -> bool:
        """Until then, each question about cost or waits reads through all the snapshots."""
        with self._connected() as database:
            return history_format.version_of(database) < FORMAT_VERSION

    def set_aside(self, now: float) -> Path:
        """A damaged file is kept, in case some of it can be recovered."""
        aside = self.path.with_name(f"{self.path.name}.damaged-{now:.0f}")
        for suffix in ("", "-wal", "-shm"):
            if (part := Path(f"{self.path}{suffix}")).exists():
                part.rename(f"{aside}{suffix}")
        return aside

    def _make_room(self, database: sqlite3.Connection) -> bool:
        """Cost may fill half of the file. The rest goes to the newest snapshots."""
        with database:
            if ledger.shrink(database, self._bytes / 2):
                return True
            if (oldest := _first_kept(database)) is not None:
                _delete_before(database, oldest)
            return oldest is not None

    @contextmanager
    def _derived(self, only_about: str | None = None) -> Iterator[sqlite3.Connection]:
        with self._connected() as database:
            if history_format.version_of(database) == 1:
                history_format.derive_for_reader(database, only_about)
            yield database

    @contextmanager
    def _connected(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if write:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                if not self.path.exists():  # closing a second descriptor would drop the locks that SQLite holds
                    self.path.touch(0o600)
            elif not self.path.exists():
                raise HistoryError(self.path, "it does not exist. `roomfor serve` records it")
            with closing(sqlite3.connect(self.path)) as database:
                self._check_format(database, write)
                yield database
        except (OSError, sqlite3.Error, zlib.error, msgspec.DecodeError) as error:
            damaged = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
            raise HistoryError(self.path, error, damaged=damaged) from error

    def _check_format(self, database: sqlite3.Connection, write: bool) -> None:
        owner, version, tables = database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not tables:
            history_format.create(database)
        elif owner != APPLICATION_ID:
            raise HistoryError(self.path, "it is another program's database")
        elif version == 1 and write:
            history_format.migrate(database)
        elif version == 1:
            history_format.view_as_current(database)
        elif version != FORMAT_VERSION:
            raise HistoryError(self.path, f"it has format {version}, from a newer roomfor")


def _delete_before(database: sqlite3.Connection, at: float) -> None:
    for table in _PRUNED_TOGETHER:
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
