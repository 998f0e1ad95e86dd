"""The history's tables of cost. They are small, and outlive the snapshots.

`periods` and `costs` have a row for each job, user, queue, type, GPU model and label, so they are merged into hours and
days as they age. `totals` has only the whole fleet's figures, and keeps them by the quarter hour: every time zone's day
begins on one, so the sum since a date stays the same however old that date becomes.
"""

import sqlite3
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from math import isclose
from typing import Any, NamedTuple

from roomfor.core.reporting.cost import (
    ANY_LABELS,
    BY_LABEL,
    IDLE_OF,
    NO_LABEL,
    NO_SPEND,
    UNKNOWN,
    UNPRICED_HEAD,
    Account,
    Spend,
    total,
)
from roomfor.core.reporting.metering import DAY, HOUR, QUARTER, Bill, Period, Rate, Slot
from roomfor.spelling import mentions

FIGURES = Spend._fields  # these are columns, so a change to them needs a new format
SUMS = ", ".join(f"sum({name})" for name in FIGURES)
_ADD_FIGURES = ", ".join(f"{name} = {name} + excluded.{name}" for name in FIGURES)
_WIDEN = "first = min(first, excluded.first), last = max(last, excluded.last)"
# What an insert does where the table has that row already.
INTO_PERIOD = f"ON CONFLICT DO UPDATE SET {_WIDEN}, observed = observed + excluded.observed"
INTO_COST = f"ON CONFLICT DO UPDATE SET {_ADD_FIGURES}"
INTO_TOTAL = f"ON CONFLICT DO UPDATE SET {_WIDEN}, " + ", ".join(
    f"{name} = iif(grouping = 'peak', max({name}, excluded.{name}), {name} + excluded.{name})" for name in FIGURES
)

_FIGURE_COLUMNS = ", ".join(f"{name} REAL NOT NULL" for name in FIGURES)
PERIODS = """periods (
    start INTEGER, length INTEGER, first REAL NOT NULL, last REAL NOT NULL, observed REAL NOT NULL,
    PRIMARY KEY (start, length)
) WITHOUT ROWID"""
COSTS = f"""costs (
    start INTEGER, length INTEGER, grouping TEXT, name TEXT, id TEXT, user TEXT, {_FIGURE_COLUMNS},
    PRIMARY KEY (start, length, grouping, name, id, user)
) WITHOUT ROWID"""
# `grouping` is 'type' for all that work held, 'idle' for the rest, and 'peak' for the highest rate of both.
TOTALS = f"""totals (
    start INTEGER, length INTEGER, grouping TEXT, first REAL NOT NULL, last REAL NOT NULL, {_FIGURE_COLUMNS},
    PRIMARY KEY (start, length, grouping)
) WITHOUT ROWID"""

# The time that was observed, so that an outage can still be seen when the periods around it have been merged.
SPANS = "spans (last REAL PRIMARY KEY, first REAL NOT NULL) WITHOUT ROWID"

_ROUNDING = 1e-9
_IN_SPAN = "last > :since AND first < :until"
_PART_IN_SPAN = "(min(last, :until) - max(first, :since)) / (last - first)"
_SUMS_OF_PARTS = ", ".join(f"sum({name} * part)" for name in FIGURES)
_PERIODS_IN_SPAN = (
    f"(SELECT *, part < 1 AND length > {QUARTER} AS is_cut "
    f"FROM (SELECT *, {_PART_IN_SPAN} AS part FROM periods WHERE {_IN_SPAN}) LIMIT -1)"  # so it is worked out once
)
# CROSS JOIN fixes the order, so that each period's rows are found by their key.
_COSTS_IN_SPAN = f"{_PERIODS_IN_SPAN} CROSS JOIN costs USING (start, length)"


class JobsWanted(NamedTuple):
    """One page of a bill's jobs, of which there may be millions."""

    size: int
    start: int = 0  # past the end, it gives the last page
    order: str | None = None  # a figure, or "name". None: the dollars if all are known, and else the node hours
    descending: bool = True
    text: str = ""
    user: str = ""

    def accepts(self, name: str, job_id: str, user: str) -> bool:
        return self.user in ("", user) and mentions(self.text, name, job_id, user)


class Ranking(NamedTuple):
    jobs: list[Account]
    start: int
    matching: int
    in_all: int


def book(database: sqlite3.Connection, periods: Mapping[Slot, Period]) -> None:
    figures = ", ".join("?" * len(FIGURES))
    for slot, period in periods.items():
        span = period.first, period.last
        database.execute(
            f"INSERT INTO periods VALUES (?, ?, ?, ?, ?) {INTO_PERIOD}", (*slot, *span, period.observed_seconds)
        )
        database.executemany(
            f"INSERT INTO costs VALUES (?, ?, ?, ?, ?, ?, {figures}) {INTO_COST}",
            ((*slot, *account, *spend) for account, spend in period.accounts.items()),
        )
        totals = [(account.by, spend) for account, spend in period.accounts.items() if account.by in ("type", "idle")]
        database.executemany(
            f"INSERT INTO totals VALUES (?, ?, ?, ?, ?, {figures}) {INTO_TOTAL}",
            ((*slot.within(QUARTER), by, *span, *spend) for by, spend in (*totals, ("peak", period.peak_per_hour))),
        )
        for first, last in period.spans:
            _add_span(database, first, last)


def _add_span(database: sqlite3.Connection, first: float, last: float) -> None:
    (before,) = database.execute("SELECT first FROM spans WHERE last = ?", (first,)).fetchone() or (first,)
    database.execute("DELETE FROM spans WHERE last = ?", (first,))
    database.execute(
        "INSERT INTO spans VALUES (?, ?) ON CONFLICT DO UPDATE SET first = min(first, excluded.first)", (last, before)
    )


def derive_totals(database: sqlite3.Connection) -> None:
    """For a ledger that had none. They and the spans are only as fine as its periods still are."""
    length = f"max(length, {QUARTER})"
    database.execute(
        f"INSERT INTO totals SELECT start / {length} * {length}, {length}, grouping, min(first), max(last), {SUMS} "
        "FROM periods CROSS JOIN costs USING (start, length) WHERE grouping IN ('type', 'idle') GROUP BY 1, 2, 3"
    )
    for first, last in database.execute("SELECT first, last FROM periods ORDER BY first").fetchall():
        _add_span(database, first, last)


def bill(
    database: sqlite3.Connection, by: str, since: float, until: float, only: Sequence[Account] | None = None
) -> Bill:
    """With all the rows of that grouping, or `only` some, in their order. Those of the types are always there."""
    accounts, given = _of_nodes(database, since, until, with_models=by == "model")
    (observed,) = database.execute(f"SELECT total(observed * part) FROM {_PERIODS_IN_SPAN}", given).fetchone()

    def rows(where: str, **values: str) -> dict[Account, Spend]:
        sums = ", ".join(map(_sum_of, FIGURES))
        query = f"SELECT grouping, name, id, user, {sums} FROM {_COSTS_IN_SPAN} WHERE {where} GROUP BY 2, 3, 4"
        return {Account(*row[:4]): Spend(*row[4:]) for row in database.execute(query, given | values)}

    if only is not None:
        for account in only:
            accounts |= rows("grouping = :by AND name = :name AND id = :id AND user = :user", **account._asdict())
    elif by.startswith(BY_LABEL):
        labelled = rows("grouping = 'label' AND id IN (:key, '')", key=by.removeprefix(BY_LABEL))
        known = labelled.pop(ANY_LABELS, NO_SPEND)
        accounts |= {account._replace(id=""): spend for account, spend in labelled.items()}
        _add_the_rest(accounts, Account("label", NO_LABEL), known)
        _add_the_rest(accounts, Account("label", UNKNOWN), _sum_under(accounts, "type"))
    elif by == "model":  # earlier releases booked none
        _add_the_rest(accounts, Account("model", UNKNOWN), _sum_under(accounts, "type"))
        _add_the_rest(accounts, Account("idle_model", UNKNOWN), _sum_under(accounts, "idle"))
        if Account("idle_model", UNKNOWN) in accounts:
            accounts.setdefault(Account("model", UNKNOWN), NO_SPEND)
    elif by != "type":
        accounts |= rows("grouping = :by", by=by)
    return Bill(
        since,
        until,
        observed,
        accounts,
        _rates(database, since, until),
        _peak(database, since, until),
        rows_estimated=_cuts(database, "periods", DAY, since, until),
        sum_estimated=_cuts(database, "totals", HOUR, since, until),
    )


def rank_jobs(database: sqlite3.Connection, since: float, until: float, wanted: JobsWanted) -> Ranking:
    """Adds up only the figure that they are sorted by, and builds only the jobs that are wanted."""
    types, given = _of_nodes(database, since, until)
    fleet = total([spend for account, spend in types.items() if account.name != UNPRICED_HEAD])
    is_priced = fleet.usd > 0 and isclose(fleet.priced_node_hours, fleet.node_hours)
    order = wanted.order or ("usd" if is_priced else "node_hours")
    database.create_function("is_wanted", 3, wanted.accepts, deterministic=True)
    key = "lower(name)" if order == "name" else _sum_of(order)
    database.execute("DROP TABLE IF EXISTS temp.jobs")
    database.execute(
        f"CREATE TEMP TABLE jobs AS SELECT name, id, user, {key} AS key FROM {_COSTS_IN_SPAN} "
        "WHERE grouping = 'job' GROUP BY 1, 2, 3",
        given,
    )
    (in_all,) = database.execute("SELECT count(*) FROM temp.jobs").fetchone()
    matching = in_all
    if wanted.text or wanted.user:
        matching -= database.execute("DELETE FROM temp.jobs WHERE NOT is_wanted(name, id, user)").rowcount
    start = wanted.start if wanted.start < matching else max(matching - 1, 0) // wanted.size * wanted.size
    rows = database.execute(
        f"SELECT name, id, user FROM temp.jobs ORDER BY key {'DESC' if wanted.descending else 'ASC'}, rowid "
        "LIMIT ? OFFSET ?",
        (wanted.size, start),
    )
    return Ranking([Account("job", *row) for row in rows], start, matching, in_all)


def extent(database: sqlite3.Connection) -> tuple[float, float] | None:
    first, last = database.execute("SELECT min(first), max(last) FROM periods").fetchone()
    return None if first is None else (first, last)


def _totals(database: sqlite3.Connection, since: float, until: float) -> dict[str, Spend]:
    rows = database.execute(
        f"SELECT grouping, {_SUMS_OF_PARTS} FROM (SELECT *, {_PART_IN_SPAN} AS part FROM totals WHERE {_IN_SPAN}) "
        "GROUP BY grouping",
        {"since": since, "until": until},
    )
    return {grouping: Spend(*figures) for grouping, *figures in rows}


def _peak(database: sqlite3.Connection, since: float, until: float) -> Spend:
    highest = ", ".join(f"coalesce(max({name}), 0)" for name in FIGURES)
    query = f"SELECT {highest} FROM totals WHERE grouping = 'peak' AND {_IN_SPAN}"
    return Spend(*database.execute(query, {"since": since, "until": until}).fetchone())


def _sum_of(figure: str) -> str:
    assert figure in FIGURES
    return f"sum({figure} * part * iif(is_cut, :cut_{figure}, 1))"


def _sum_under(accounts: Mapping[Account, Spend], grouping: str) -> Spend:
    return total([spend for account, spend in accounts.items() if account.by == grouping])


def _add_the_rest(accounts: dict[Account, Spend], to: Account, whole: Spend) -> None:
    """So that the rows of its grouping add up to the whole."""
    rest = whole.plus(_sum_under(accounts, to.by), -1)
    if rest.node_hours > _ROUNDING * whole.node_hours:
        accounts[to] = accounts.get(to, NO_SPEND).plus(Spend(*[max(figure, 0) for figure in rest]))


def _of_nodes(
    database: sqlite3.Connection, since: float, until: float, *, with_models: bool = False
) -> tuple[dict[Account, Spend], dict[str, Any]]:
    """What each type's nodes cost, held and idle, and the values that `_sum_of` needs for the other groupings.

    A period that lies partly outside the span counts in proportion. Those that are cut then get what the whole periods
    leave of the span's totals, each row by its share.
    """
    span = {"since": since, "until": until}
    groupings = "'type', 'idle', 'model', 'idle_model'" if with_models else "'type', 'idle'"
    whole: dict[Account, Spend] = {}
    cut: dict[Account, Spend] = {}
    for is_cut, *row in database.execute(
        f"SELECT is_cut, grouping, name, id, user, {_SUMS_OF_PARTS} FROM {_COSTS_IN_SPAN} "
        f"WHERE grouping IN ({groupings}) GROUP BY 1, 2, 3, 4, 5",
        span,
    ):
        (cut if is_cut else whole)[Account(*row[:4])] = Spend(*row[4:])

    totals, factors = _totals(database, since, until) if cut else {}, {}
    for grouping in ("type", "idle"):
        left = totals.get(grouping, NO_SPEND).plus(_sum_under(whole, grouping), -1)
        pairs = zip(left, _sum_under(cut, grouping), strict=True)
        factors[grouping] = [max(wanted, 0) / estimate if estimate else 0 for wanted, estimate in pairs]
    for account, spend in cut.items():
        pairs = zip(spend, factors["type" if account.by in IDLE_OF else "idle"], strict=True)
        whole[account] = whole.get(account, NO_SPEND).plus(Spend(*[figure * factor for figure, factor in pairs]))
    return whole, span | {f"cut_{name}": factor for name, factor in zip(FIGURES, factors["type"], strict=True)}


def _cuts(database: sqlite3.Connection, table: str, length: int, since: float, until: float) -> bool:
    """Whether an end of the span lies inside one of the table's rows of that length or more."""
    query = f"SELECT 1 FROM {table} WHERE length >= {length} AND {_IN_SPAN} AND (first < :since OR last > :until)"
    return database.execute(query, {"since": since, "until": until}).fetchone() is not None


def _rates(database: sqlite3.Connection, since: float, until: float) -> list[Rate]:
    given = {"since": since, "until": until}
    rows = database.execute(
        f"SELECT first, observed, grouping, {SUMS} FROM periods CROSS JOIN costs USING (start, length) "
        f"WHERE {_IN_SPAN} AND grouping IN ('type', 'idle') GROUP BY start, length, grouping",
        given,
    )
    spent = {(first, by): NO_SPEND.plus(Spend(*figures), HOUR / observed) for first, observed, by, *figures in rows}
    spans = database.execute(f"SELECT first, last FROM spans WHERE {_IN_SPAN} ORDER BY last", given).fetchall()
    rates = []
    for first, last in database.execute(f"SELECT first, last FROM periods WHERE {_IN_SPAN} ORDER BY 1", given):
        held, idle = (spent.get((first, by), NO_SPEND) for by in ("type", "idle"))
        for index in range(bisect_right(spans, first, key=lambda span: span[1]), len(spans)):
            began, ended = max(first, since, spans[index][0]), min(last, until, spans[index][1])
            if spans[index][0] >= last:
                break
            if began < ended:
                rates.append(Rate(began, ended, held.plus(idle), idle))
    return rates
