"""The history's tables of cost. They are small, and outlive the snapshots."""

import sqlite3
from collections.abc import Mapping
from heapq import nlargest

import msgspec

from roomfor.core.reporting.cost import NO_SPEND, Account, Grouping, Spend
from roomfor.core.reporting.metering import PERIOD_SECONDS, Bill, Life, Period, Rate

MERGED = "(merged to save space)"
DAYS_KEPT = 400
_HOUR, _DAY = 3600, 86400
_COARSER = ((PERIOD_SECONDS, 2 * _HOUR, _HOUR), (_HOUR, 8 * _DAY, _DAY))  # a length, until what age, and the next
_JOBS_PER_MACHINE = 20
_ROW_BYTES = 90  # of a row of `costs`, without its text

_FIGURES = Spend._fields  # these are columns, so a change to them needs a new format
_SUMS = ", ".join(f"sum({name})" for name in _FIGURES)
_ADDING_UP = "ON CONFLICT DO UPDATE SET " + ", ".join(f"{name} = {name} + excluded.{name}" for name in _FIGURES)
_WIDENING = """ON CONFLICT DO UPDATE SET
    first = min(first, excluded.first), last = max(last, excluded.last), observed = observed + excluded.observed"""

TABLES = (
    """periods (
        start INTEGER, length INTEGER, first REAL NOT NULL, last REAL NOT NULL, observed REAL NOT NULL,
        PRIMARY KEY (start, length)
    ) WITHOUT ROWID""",
    f"""costs (
        start INTEGER, length INTEGER, grouping TEXT, name TEXT, id TEXT, user TEXT,
        {", ".join(f"{name} REAL NOT NULL" for name in _FIGURES)},
        PRIMARY KEY (start, length, grouping, name, id, user)
    ) WITHOUT ROWID""",
    """machines (
        key TEXT PRIMARY KEY, name TEXT NOT NULL, type TEXT, usd_per_hour REAL, first REAL NOT NULL,
        last REAL NOT NULL, usd REAL NOT NULL, node_hours REAL NOT NULL, held_by TEXT NOT NULL,
        idle_node_hours REAL NOT NULL
    )""",
)


def book(database: sqlite3.Connection, periods: Mapping[int, Period], lives: Mapping[str, Life]) -> None:
    """Time that is booked already is not booked again, so two servers may share one history."""
    for start, period in periods.items():
        (booked,) = database.execute("SELECT max(last) FROM periods WHERE first < ?", (period.last,)).fetchone()
        if part := _part_after(booked, period.first, period.last):
            span = max(period.first, booked or 0), period.last, period.observed_seconds * part
            database.execute(f"INSERT INTO periods VALUES (?, ?, ?, ?, ?) {_WIDENING}", (start, PERIOD_SECONDS, *span))
            database.executemany(
                f"INSERT INTO costs VALUES ({', '.join('?' * (6 + len(_FIGURES)))}) {_ADDING_UP}",
                (
                    (start, PERIOD_SECONDS, *account, *NO_SPEND.plus(spend, part))
                    for account, spend in period.accounts.items()
                ),
            )
    for key, life in lives.items():
        row = database.execute("SELECT * FROM machines WHERE key = ?", (key,)).fetchone()
        whole = _extended(_life(row), life) if row else life
        held_by = msgspec.json.encode(nlargest(_JOBS_PER_MACHINE, whole.held_by.items(), key=lambda pair: pair[1]))
        figures = whole.usd_per_hour, whole.first, whole.last, whole.usd, whole.node_hours
        database.execute(
            "INSERT OR REPLACE INTO machines VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (key, whole.name, whole.type, *figures, held_by.decode(), whole.idle_node_hours),
        )


def age(database: sqlite3.Connection, now: float, days: float) -> None:
    """Minutes become hours, hours become days, and what is past keeping goes."""
    for length, oldest, longer in _COARSER:
        old = f"length = {length} AND start < {int((now - oldest) // longer * longer)}"
        if database.execute(f"SELECT 1 FROM periods WHERE {old}").fetchone():
            period = f"start / {longer} * {longer}, {longer}"
            database.execute(
                f"INSERT INTO periods SELECT {period}, min(first), max(last), sum(observed) FROM periods "
                f"WHERE {old} GROUP BY 1 {_WIDENING}"
            )
            database.execute(
                f"INSERT INTO costs SELECT {period}, grouping, name, id, user, {_SUMS} FROM costs "
                f"WHERE {old} GROUP BY 1, 3, 4, 5, 6 {_ADDING_UP}"
            )
            for table in ("periods", "costs"):
                database.execute(f"DELETE FROM {table} WHERE {old}")
    earliest = now - max(days, DAYS_KEPT) * _DAY
    for table in ("periods", "costs"):
        database.execute(f"DELETE FROM {table} WHERE start < ?", (earliest - _DAY,))
    database.execute("DELETE FROM machines WHERE last < ?", (earliest,))


def shrink(database: sqlite3.Connection, most_bytes: float) -> bool:
    """One step towards that size, which gives up detail and never a total. False if none is needed or possible."""
    machines, size = database.execute(
        "SELECT count(*), total(length(key || name || held_by) + 100) FROM machines"
    ).fetchone()
    if size > most_bytes / 4:
        oldest = "SELECT key FROM machines ORDER BY last LIMIT ?"
        database.execute(f"DELETE FROM machines WHERE key IN ({oldest})", (machines // 10 + 1,))
        return True
    (size,) = database.execute(f"SELECT total(length(name || id || user) + {_ROW_BYTES}) FROM costs").fetchone()
    return size > most_bytes * 3 / 4 and any(_merge_oldest(database, by) for by in ("job", "user", "queue"))


def bill(database: sqlite3.Connection, by: Grouping, since: float, until: float) -> Bill:
    """A period that lies partly outside the span counts in proportion."""
    periods = """(
        SELECT *, (min(last, :until) - max(first, :since)) / (last - first) AS part
        FROM periods WHERE last > :since AND first < :until
    )"""
    given = {"since": since, "until": until, "by": by}
    # CROSS JOIN fixes the order, so that each period's rows are found by their key.
    joined = f"{periods} CROSS JOIN costs USING (start, length)"
    (observed,) = database.execute(f"SELECT total(observed * part) FROM {periods}", given).fetchone()
    rows = database.execute(
        f"SELECT grouping, name, id, user, {', '.join(f'sum({name} * part)' for name in _FIGURES)} FROM {joined} "
        "WHERE grouping IN (:by, 'type', 'idle') GROUP BY 1, 2, 3, 4",
        given,
    )
    accounts = {Account(*row[:4]): Spend(*row[4:]) for row in rows}
    return Bill(since, until, observed, accounts, _rates(database, since, until))


def extent(database: sqlite3.Connection) -> tuple[float, float] | None:
    first, last = database.execute("SELECT min(first), max(last) FROM periods").fetchone()
    return None if first is None else (first, last)


def life_of(database: sqlite3.Connection, name: str) -> Life | None:
    """Of the last machine that had this name."""
    row = database.execute("SELECT * FROM machines WHERE name = ? ORDER BY last DESC LIMIT 1", (name,)).fetchone()
    return _life(row) if row else None


def _rates(database: sqlite3.Connection, since: float, until: float) -> list[Rate]:
    rows = database.execute(
        f"SELECT first, last, observed, grouping, {_SUMS} FROM periods CROSS JOIN costs USING (start, length) "
        "WHERE last > ? AND first < ? AND grouping IN ('type', 'idle') GROUP BY start, length, grouping",
        (since, until),
    )
    spent = {(row[0], row[3]): NO_SPEND.plus(Spend(*row[4:]), _HOUR / row[2]) for row in rows}
    rates = []
    for first, last in database.execute(
        "SELECT first, last FROM periods WHERE last > ? AND first < ? ORDER BY 1", (since, until)
    ):
        held, idle = (spent.get((first, by), NO_SPEND) for by in ("type", "idle"))
        rates.append(Rate(max(first, since), min(last, until), held.plus(idle), idle))
    return rates


def _life(row: sqlite3.Row) -> Life:
    _, name, node_type, price, first, last, usd, node_hours, held_by, idle = row
    jobs = dict(msgspec.json.decode(held_by, type=list[tuple[Account, float]]))
    return Life(name, node_type, price, first, last, usd, node_hours, jobs, idle)


def _extended(life: Life, more: Life) -> Life:
    part = _part_after(life.last, more.first, more.last)
    life.name, life.usd_per_hour, life.last = more.name, more.usd_per_hour, max(life.last, more.last)
    life.usd += more.usd * part
    life.node_hours += more.node_hours * part
    life.idle_node_hours += more.idle_node_hours * part
    for job, hours in more.held_by.items():
        life.held_by[job] = life.held_by.get(job, 0) + hours * part
    return life


def _part_after(moment: float | None, first: float, last: float) -> float:
    return 1 if moment is None else max(last - max(first, moment), 0) / (last - first)


def _merge_oldest(database: sqlite3.Connection, by: str) -> bool:
    """Makes one row of all the rows in the oldest tenth of the periods that still have their own."""
    query = "SELECT DISTINCT start FROM costs WHERE grouping = ? AND name != ? ORDER BY 1"
    if not (starts := database.execute(query, (by, MERGED)).fetchall()):
        return False
    old, given = "grouping = :by AND name != :merged AND start <= :last", {"by": by, "merged": MERGED}
    last = {"last": starts[len(starts) // 10][0]}
    database.execute(
        f"INSERT INTO costs SELECT start, length, :by, :merged, '', '', {_SUMS} FROM costs "
        f"WHERE {old} GROUP BY 1, 2 {_ADDING_UP}",
        given | last,
    )
    database.execute(f"DELETE FROM costs WHERE {old}", given | last)
    return True
