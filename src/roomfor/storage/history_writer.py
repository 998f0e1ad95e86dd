"""The one process that writes a history."""

import fcntl
import logging
import os
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from roomfor.core.reporting.metering import DAY, Life, Period, Slot
from roomfor.core.reporting.past_waits import Wait
from roomfor.core.scaling.decisions import Decision
from roomfor.model.snapshot import Snapshot
from roomfor.storage import history_format, history_repair, ledger, ledger_aging, lives, thinning, waits
from roomfor.storage.history_file import HistoryError, WrongFileError, connected, copy_of_bill
from roomfor.storage.history_format import FORMAT_VERSION, fact, pack, set_fact, version_of

DEFAULT_DAYS, DEFAULT_MEBIBYTES = 7.0, 256
# Shares of the largest size. Costs and totals are stored twice, and snapshots get all that is left.
_FOR_COSTS, _FOR_TOTALS, _FOR_MACHINES = 1 / 3, 1 / 20, 1 / 16
_log = logging.getLogger("roomfor")


class TakenError(HistoryError):
    """Another server is writing it."""

    def __init__(self, path: Path, writer: str) -> None:
        self.writer = writer or "another server"
        super().__init__(path, f"{self.writer} is writing it. Stop that, or name another file with --history")


class HistoryWriter:
    """`days` and `mebibytes` are stored, so a later server that is given neither deletes nothing sooner.

    `cluster` says whose history this is, where that is known. `adopt` takes over one that says otherwise.
    """

    def __init__(
        self,
        path: Path,
        days: float | None = None,
        mebibytes: int | None = None,
        *,
        cluster: str | None = None,
        adopt: bool = False,
        writer: str = "",
    ) -> None:
        self.path, self._adopt, self._writer = path, adopt, writer
        self._facts = {"days": days, "mebibytes": mebibytes, "cluster": cluster}
        self._lock: int | None = None
        self._is_checked = self._is_copied = False

    def claim(self) -> None:
        """Is quick, and changes no history. The system frees the lock when its holder ends, however that happens."""
        if self._lock is not None:
            return
        self._refuse_a_wrong_file()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            lock = os.open(f"{self.path.resolve()}-lock", os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                writer = os.read(lock, 1000).decode(errors="replace")
                os.close(lock)
                raise TakenError(self.path, writer) if isinstance(error, BlockingIOError) else error from None
        except OSError as error:
            raise HistoryError(self.path, error.strerror) from error
        self._lock = lock
        with suppress(OSError):  # the name is only for the message
            os.ftruncate(lock, os.write(lock, self._writer.encode()))

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
        self._lock, self._is_checked, self._is_copied = None, False, False

    def book(self, periods: Mapping[Slot, Period], machines: Mapping[str, Life], waiting: Iterable[Wait] = ()) -> None:
        """All of it or, if this raises, none."""

        def write(database: sqlite3.Connection) -> None:
            ledger.book(database, periods)
            lives.book(database, machines)
            waits.save(database, waiting)

        self._change(write)
        try:
            if self._is_copied:
                with connected(copy_of_bill(self.path)) as copy, copy:
                    ledger.book(copy, periods)
        except HistoryError:
            self._is_copied = False
        with suppress(HistoryError):  # it is booked, so this must not raise. The next change tries again
            self._prepare()

    def record(
        self, at: float, snapshot: Snapshot, points: Mapping[str, float], decisions: Iterable[Decision] = ()
    ) -> None:
        packed = pack(snapshot)

        def write(database: sqlite3.Connection) -> None:
            database.execute("INSERT OR REPLACE INTO snapshots VALUES (?, ?)", (at, packed))
            rows = [(series, at, value) for series, value in points.items()]
            database.executemany("INSERT OR REPLACE INTO points VALUES (?, ?, ?)", rows)
            _save_decisions(database, decisions)

        self._change(self._age)  # first, since it may free room on a full disk
        self._change(write)
        while self._change(self._make_room):
            pass

    def add_decisions(self, decisions: Iterable[Decision]) -> None:
        """These may be added without the lock, since they remove nothing and are counted nowhere."""
        with connected(self.path) as database, database:
            _save_decisions(database, decisions)

    def _change(self, write: Callable[[sqlite3.Connection], bool | None]) -> bool:
        """In one transaction, after a repair if that is needed."""

        def attempt() -> bool:
            self._prepare()
            with connected(self.path) as database, database:
                database.execute("BEGIN IMMEDIATE")
                return bool(write(database))

        try:
            return attempt()
        except HistoryError as error:
            if not error.damaged:
                raise
            aside = history_repair.repair(self.path)
            kept = f", and the damaged file is {aside}" if aside else ""
            _log.warning("%s It has been rebuilt from all that could be read%s.", error, kept)
            self._is_checked = False
            return attempt()

    def _prepare(self) -> None:
        self.claim()
        try:
            if not self.path.exists():  # closing a second descriptor would drop the locks that SQLite holds
                self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                self.path.touch(0o600)
            if not self.path.stat().st_size:
                self._is_checked = False
                if copy_of_bill(self.path).exists():
                    raise HistoryError(self.path, "it has been emptied or removed", damaged=True)
        except OSError as error:
            raise HistoryError(self.path, error.strerror) from error
        if not self._is_checked:
            self._refuse_a_wrong_file()
            history_repair.check(self.path)
            with connected(self.path) as database:
                history_format.migrate(database)
                with database:
                    for name, value in self._facts.items():
                        if value is not None:
                            set_fact(database, name, value)
            self._is_checked, self._is_copied = True, False
        if not self._is_copied:
            try:
                history_repair.copy_bill(self.path)
                self._is_copied = True
            except HistoryError as error:
                if error.damaged:  # no room for the copy is no reason to leave the original unwritten
                    raise

    def _refuse_a_wrong_file(self) -> None:
        try:
            with connected(self.path) as database:
                owner = fact(database, "cluster") if version_of(database) == FORMAT_VERSION else None
        except HistoryError as error:
            if isinstance(error, WrongFileError):
                raise
            return  # it is new, or its fault is met again when it is written
        cluster = self._facts["cluster"]
        if owner and cluster and owner != cluster and not self._adopt:
            raise WrongFileError(
                self.path,
                f"it is of {owner}, and this is {cluster}. Name another file with --history or, if that is the same "
                "cluster at a new address, add --adopt-history once",
            )

    def _age(self, database: sqlite3.Connection) -> None:
        days = fact(database, "days") or DEFAULT_DAYS
        _delete_before(database, ledger_aging.time_before(database, days * DAY))
        if ledger_aging.age(database, days):
            database.execute("DELETE FROM machines WHERE last < (SELECT min(first) FROM periods)")
            self._is_checked = False  # so damage to the file or its copy is found within the hour

    def _make_room(self, database: sqlite3.Connection) -> bool:
        """One step towards the largest size. False if none is needed or possible."""
        most = (fact(database, "mebibytes") or DEFAULT_MEBIBYTES) * 2**20
        if sum(file.stat().st_size for file in (self.path, copy_of_bill(self.path)) if file.exists()) <= most:
            return False
        if ledger_aging.shrink_costs(database, most * _FOR_COSTS) or ledger_aging.shrink_totals(
            database, most * _FOR_TOTALS
        ):
            self._is_copied = False
            return True
        return (
            lives.shrink(database, most * _FOR_MACHINES) or thinning.thin(database) or _drop_oldest_snapshots(database)
        )


def _save_decisions(database: sqlite3.Connection, decisions: Iterable[Decision]) -> None:
    rows = [(each.at, each.kind, msgspec.json.encode(each).decode()) for each in decisions]
    database.executemany("INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, NULL)", rows)


def _delete_before(database: sqlite3.Connection, at: float) -> None:
    for table in ("snapshots", "thinned", "points", "decisions", "waits"):
        database.execute(f"DELETE FROM {table} WHERE at < ?", (at,))


def _drop_oldest_snapshots(database: sqlite3.Connection) -> bool:
    """A twentieth, in the order of writing, which a wrong clock does not upset. The last one stays."""
    dropped = database.execute(
        "DELETE FROM snapshots WHERE rowid < (SELECT rowid FROM snapshots ORDER BY rowid LIMIT 1 "
        "OFFSET (SELECT count(*) / 20 + 1 FROM snapshots))"
    ).rowcount
    if dropped:
        _delete_before(database, database.execute("SELECT min(at) FROM snapshots").fetchone()[0])
    return dropped > 0
