"""Keeps the ledger small. Detail is given up, and never a total.

Age is counted in recorded time and not by the clock, so a clock that is wrong makes nothing old.
"""

import sqlite3

from roomfor.core.reporting.cost import MERGED
from roomfor.core.reporting.metering import DAY, HOUR, MINUTE
from roomfor.storage.ledger import FIGURES, INTO_COST, INTO_PERIOD, INTO_TOTAL, SUMS

DAYS_KEPT = 400
_MONTH = 32 * DAY
_ROW_BYTES = 90  # of a row of `costs` or `totals`, without its text


def time_before(database: sqlite3.Connection, recorded_seconds: float) -> float:
    """The latest time since which so much has been recorded. Zero if there is not that much."""
    (found,) = database.execute(
        "SELECT max(last - (:wanted - (recorded - observed)) * (last - first) / observed) FROM ("
        "  SELECT *, sum(observed) OVER (ORDER BY last DESC) AS recorded FROM periods"
        ") WHERE recorded >= :wanted AND recorded - observed < :wanted",
        {"wanted": recorded_seconds},
    ).fetchone()
    return float(found or 0)


def age(database: sqlite3.Connection, days: float) -> bool:
    """Minutes become hours, hours become days, and what is past keeping goes. False if nothing was due."""
    changes = database.total_changes
    _merge_periods(database, HOUR, time_before(database, 2 * HOUR))
    _merge_periods(database, DAY, time_before(database, 8 * DAY))
    earliest = time_before(database, max(days, DAYS_KEPT) * DAY) // _MONTH * _MONTH
    for table in ("periods", "costs", "totals"):
        database.execute(f"DELETE FROM {table} WHERE start < ?", (earliest,))
    database.execute("DELETE FROM spans WHERE last < ?", (earliest,))
    return database.total_changes > changes


def shrink_costs(database: sqlite3.Connection, most_bytes: float) -> bool:
    """One step towards that size, the least harmful first. False if none is needed or possible."""
    (size,) = database.execute(f"SELECT total(length(name || id || user) + {_ROW_BYTES}) FROM costs").fetchone()
    if size <= most_bytes:
        return False
    recent = time_before(database, MINUTE)
    return (
        _merge_periods(database, HOUR, recent)
        or _merge_periods(database, DAY, recent)
        or _merge_cheapest(database)
        or _merge_periods(database, _MONTH, recent)
    )


def shrink_totals(database: sqlite3.Connection, most_bytes: float) -> bool:
    """Closes the older half of the gaps, if they are very many, or else makes days of the older quarter hours."""
    spans = database.execute("SELECT first, last FROM spans ORDER BY last").fetchall()
    if len(spans) * _ROW_BYTES > most_bytes:
        middle = spans[len(spans) // 2][1]
        database.execute("DELETE FROM spans WHERE last < ?", (middle,))
        database.execute("UPDATE spans SET first = ? WHERE last = ?", (spans[0][0], middle))
        return True
    starts = database.execute(f"SELECT start FROM totals WHERE length < {DAY} ORDER BY start").fetchall()
    if len(starts) * _ROW_BYTES <= most_bytes:
        return False
    old = f"length < {DAY} AND start < {starts[len(starts) // 2][0] // DAY * DAY}"
    merged = ", ".join(f"iif(grouping = 'peak', max({name}), sum({name}))" for name in FIGURES)
    database.execute(
        f"INSERT INTO totals SELECT start / {DAY} * {DAY}, {DAY}, grouping, min(first), max(last), {merged} "
        f"FROM totals WHERE {old} GROUP BY 1, 3 {INTO_TOTAL}"
    )
    return database.execute(f"DELETE FROM totals WHERE {old}").rowcount > 0


def _merge_periods(database: sqlite3.Connection, length: int, before: float) -> bool:
    """Into periods of that length, each of which has ended before that time."""
    old = f"length < {length} AND start < {int(before // length * length)}"
    if not database.execute(f"SELECT 1 FROM periods WHERE {old}").fetchone():
        return False
    period = f"start / {length} * {length}, {length}"
    database.execute(
        f"INSERT INTO periods SELECT {period}, min(first), max(last), sum(observed) FROM periods "
        f"WHERE {old} GROUP BY 1 {INTO_PERIOD}"
    )
    database.execute(
        f"INSERT INTO costs SELECT {period}, grouping, name, id, user, {SUMS} FROM costs "
        f"WHERE {old} GROUP BY 1, 3, 4, 5, 6 {INTO_COST}"
    )
    for table in ("periods", "costs"):
        database.execute(f"DELETE FROM {table} WHERE {old}")
    return True


def _merge_cheapest(database: sqlite3.Connection) -> bool:
    """Makes one row of the cheapest jobs that have ended, and likewise of each label's values.

    Each goes whole, so every row that is left stays true.
    """
    rows = "FROM costs WHERE grouping IN ('job', 'label') AND name NOT IN (:merged, '')"
    given = {"merged": MERGED}
    database.execute("DROP TABLE IF EXISTS temp.cheapest")
    database.execute(
        f"""CREATE TEMP TABLE cheapest AS SELECT grouping, name, id, user FROM (
            SELECT grouping, name, id, user, max(start + length) AS last_seen, count(*) OVER () AS in_all,
                row_number() OVER (ORDER BY sum(usd), sum(node_hours)) AS place
            {rows} GROUP BY grouping, name, id, user
        ) WHERE place <= in_all / 4 AND last_seen <= (SELECT max(start) FROM periods)""",
        given,
    )
    chosen = f"{rows} AND (grouping, name, id, user) IN (SELECT * FROM temp.cheapest)"
    database.execute(
        f"INSERT INTO costs SELECT start, length, grouping, :merged, iif(grouping = 'label', id, ''), '', {SUMS} "
        f"{chosen} GROUP BY 1, 2, 3, 5 {INTO_COST}",
        given,
    )
    return database.execute(f"DELETE {chosen}", given).rowcount > 0
