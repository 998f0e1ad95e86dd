"""Reads the cluster's past from SQLite: snapshots, charts' points, decisions, waits and cost."""

import dataclasses
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from roomfor.core.reporting.cost import MERGED, UNKNOWN, Account
from roomfor.core.reporting.metering import Bill, Life
from roomfor.core.reporting.past_waits import Wait
from roomfor.core.scaling.decisions import Decision
from roomfor.errors import InputError
from roomfor.model.snapshot import Snapshot
from roomfor.storage import history_format, ledger, lives, waits
from roomfor.storage.history_file import HistoryError, connected, copy_of_bill
from roomfor.storage.history_format import FORMAT_VERSION, LONGEST_GAP_SECONDS, unpack, version_of
from roomfor.storage.ledger import JobsWanted, Ranking

_WRITING_LAG_SECONDS = 30  # so much of the latest time may be observed, and not yet written

Read = TypeVar("Read")


class WordedDecision(NamedTuple):
    """A decision as format 1 stored it."""

    at: float
    kind: str
    sentence: str


class History:
    """Never changes the file. Each call opens its own connection, so any thread may make one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._migrated: TemporaryDirectory[str] | None = None
        self._migrating = Lock()

    def snapshot_at(self, at: float) -> Snapshot:
        with self._connected() as database:
            row = database.execute(
                "SELECT at, coalesce(until, at), compressed FROM snapshots LEFT JOIN thinned USING (at) "
                "WHERE at <= ? ORDER BY at DESC LIMIT 1",
                (at,),
            ).fetchone()
            first, last = database.execute("SELECT min(at), max(at) FROM snapshots").fetchone()
            if row is None or at - row[1] > LONGEST_GAP_SECONDS:
                covers = f"It runs from {_clock(first)} to {_clock(last)}" if first else "It is empty"
                gap = f", with a gap after {_clock(row[1])}" if row and row[0] < last else ""
                raise InputError(f"The history has nothing for {_clock(at)}. {covers}{gap}.")
            taken_at, until, snapshot = row[0], row[1], unpack(row[2])
        when = f"This is the cluster as it was at {_clock(taken_at)}."
        if taken_at < min(at, until):
            when += f" The snapshots after it, up to {_clock(until)}, were dropped to keep within --history-mib."
        return replace(snapshot, warnings=(when, *snapshot.warnings))

    def last_snapshot(self) -> Snapshot:
        """The last to be written, which after a wrong clock is not the one with the latest time."""
        with self._connected() as database:
            last = database.execute("SELECT at FROM snapshots ORDER BY rowid DESC LIMIT 1").fetchone()
        if last is None:
            raise InputError(f"The history in {self.path} is empty.")
        return self.snapshot_at(last[0])

    def last_source(self) -> str | None:
        """What the last snapshot was read from. It needs no migration, and so is quick."""
        with connected(self.path) as database:
            last = database.execute("SELECT compressed FROM snapshots ORDER BY rowid DESC LIMIT 1").fetchone()
            return unpack(last[0]).source if last else None

    def snapshots(self) -> Iterator[tuple[float, bool, Snapshot]]:
        """Oldest first, each with its time and whether unobserved time comes before it."""
        with self._connected() as database:
            yield from history_format.recording(database)

    def series(self, name: str, since: float, until: float) -> list[tuple[float, float]]:
        query = "SELECT at, value FROM points WHERE series = ? AND at BETWEEN ? AND ? ORDER BY at"
        with self._connected() as database:
            return database.execute(query, (name, since, until)).fetchall()

    def decisions(self, start: int, most: int, containing: str = "") -> tuple[list[Decision | WordedDecision], int]:
        """Some of those that are stored with the text, newest first, and how many there are. A `most` of -1 is all."""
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

    def bill(self, by: str, since: float | None, now: float, until: float | None = None) -> Bill:
        """By default, from the first record to the last."""
        return self._from_ledger(lambda database: _bill(database, by, *_span(database, since, now, until), now))

    def page_of_jobs(
        self, wanted: JobsWanted, since: float | None, now: float, until: float | None = None
    ) -> tuple[Bill, Ranking]:
        """As `bill`, with only some of its jobs, and the rows that stand for many."""

        def read(database: sqlite3.Connection) -> tuple[Bill, Ranking]:
            span = _span(database, since, now, until)
            ranking = ledger.rank_jobs(database, *span, wanted)
            only = [*ranking.jobs, Account("job", UNKNOWN), Account("job", MERGED)]
            return _bill(database, "job", *span, now, only), ranking

        return self._from_ledger(read)

    def life_of(self, node: str) -> Life | None:
        with self._connected() as database:
            return lives.life_of(database, node)

    def last_waits(self, who: str) -> list[Wait]:
        with self._connected() as database:
            return waits.last_of(database, who)

    def version(self) -> int:
        with connected(self.path) as database:
            return version_of(database)

    def _from_ledger(self, read: Callable[[sqlite3.Connection], Read]) -> Read:
        copy = copy_of_bill(self.path)
        try:
            if self.version() or not copy.exists():
                with self._connected() as database:
                    return read(database)
        except HistoryError as error:
            if not (error.damaged and copy.exists()):
                raise
        with connected(copy) as database:
            return read(database)

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        """A file of an earlier format is migrated in a temporary copy, since it may be a backup or still in use."""
        with connected(self.path) as database:
            if version_of(database) == FORMAT_VERSION:
                self._migrated = None
                yield database
                return
            with self._migrating:
                folder = self._migrated = self._migrated or _migrated_copy(database)
            with closing(sqlite3.connect(Path(folder.name, "history"))) as copy:
                yield copy


def _migrated_copy(database: sqlite3.Connection) -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix="roomfor-")
    with closing(sqlite3.connect(Path(folder.name, "history"))) as copy:
        database.backup(copy)
        history_format.migrate(copy)
    return folder


def _span(database: sqlite3.Connection, since: float | None, now: float, until: float | None) -> tuple[float, float]:
    database.execute("BEGIN")  # so that the queries from here on see the same bookings
    first, last = ledger.extent(database) or (now, now)
    is_up_to_date = since is not None and since < last and abs(last - now) < _WRITING_LAG_SECONDS
    if until is None:
        until = last if since is None or is_up_to_date else now
    return min(first, until) if since is None else since, until


def _bill(
    database: sqlite3.Connection,
    by: str,
    since: float,
    until: float,
    now: float,
    only: Sequence[Account] | None = None,
) -> Bill:
    bill = ledger.bill(database, by, since, until, only)
    _, last = ledger.extent(database) or (now, now)
    ahead = last if last > now + _WRITING_LAG_SECONDS else None
    return dataclasses.replace(bill, damaged_at=history_format.fact(database, "damaged_at"), dated_ahead=ahead)


def _clock(at: float) -> str:
    return f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M:%S %Z}"
