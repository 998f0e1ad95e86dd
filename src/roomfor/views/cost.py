"""The answer to `cost`, as text and as CSV."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from roomfor.core.reporting.cost import (
    BY_LABEL,
    IDLE_OF,
    MERGED,
    NO_LABEL,
    NO_SPEND,
    UNKNOWN,
    UNPRICED_HEAD,
    Account,
    Spend,
    total,
)
from roomfor.core.reporting.metering import Bill
from roomfor.views import words
from roomfor.views.answer import Answer
from roomfor.views.page import Page

IDLE = "(idle)"
_ROWS_SHOWN = 25
_DECIMALS = 8
_LATER_COLUMNS = ("id", "user", "idle_usd", "idle_node_hours", "unpriced_node_hours")
_UNLISTED = "capacity in use by work that the cluster does not list"
_WHAT_IS_UNKNOWN = {
    "user": "work whose user is not known",
    "model": "nodes whose GPU model is not known, and any time that an earlier release recorded",
    "label": f"{_UNLISTED}, and any time that an earlier release recorded",
}
_NEGLIGIBLE_HOURS = 1e-7
_FORMULA = r"""[\s"]*+[=+\-@\uff1d\uff0b\uff0d\uff20]"""
_NUMBER_OR_DATE = re.compile(r"[\s.,:/%eE+\-]*+\d[\d\s.,:/%eE+\-]*+")
# Where a comma is the decimal mark, a spreadsheet begins a new cell at each semicolon.
_BEFORE_A_FORMULA = re.compile(rf"(?:^|(?<=;))(?={_FORMULA})")


class CostRow(Answer, frozen=True):
    name: str
    usd: float | None  # None: none of its nodes has a price
    gpu_hours: float
    cpu_hours: float
    memory_gib_hours: float
    node_hours: float  # the shares of nodes that it pays for
    id: str | None = None  # this and the next: of a job
    user: str | None = None
    idle_usd: float | None = None  # of a node type or a GPU model. It is not part of `usd`
    idle_node_hours: float | None = None  # likewise
    unused_gpu_hours: float | None = None  # reserved, and seen by an agent to do nothing
    unpriced_node_hours: float | None = None  # which `usd` leaves out, where other nodes have prices


class Cost(Answer, frozen=True):
    by: str
    since: float
    until: float
    observed_seconds: float
    unobserved_seconds: float  # for which nothing is counted
    usd: float | None  # the rows and `idle_usd` together
    idle_usd: float | None
    idle_share: float | None  # of the dollars where all are known, and else of the node hours
    gpu_hours: float  # held or idle, as are the next three
    cpu_hours: float
    memory_gib_hours: float
    node_hours: float
    idle: CostRow
    rows: list[CostRow]  # dearest first
    warnings: list[str]
    unused_gpu_hours: float | None = None
    unpriced_node_hours: float | None = None


def cost_answer(bill: Bill, by: str, only: Sequence[Account] | None = None) -> Cost:
    """With all the rows, or `only` some, in their order."""
    held, idle = (_grouped(bill, each) for each in ("type", "idle"))
    idle_by_row = _grouped(bill, IDLE_OF[by]) if by in IDLE_OF else {}
    left = total(list(idle.values()))
    whole = total([*held.values(), left])
    priced = whole.priced_node_hours > 0

    # A head that has no price is left out of the dollars. That alone does not make them incomplete.
    head = held.get(UNPRICED_HEAD, NO_SPEND), idle.get(UNPRICED_HEAD, NO_SPEND)

    def usd(spend: Spend, of_its_type: Spend = NO_SPEND) -> float | None:
        all_of_it = spend.plus(of_its_type)
        is_known = priced and (all_of_it.priced_node_hours > 0 or _unpriced(all_of_it) is None)
        return round(spend.usd, _DECIMALS) if is_known else None

    def row(account: Account, spend: Spend, besides: Spend = NO_SPEND) -> CostRow:
        idle_besides = idle_by_row.get(account.name, NO_SPEND)
        return CostRow(
            account.name,
            usd(spend, idle_besides),
            *_hours(spend),
            id=account.id or None,
            user=account.user or None,
            idle_usd=usd(idle_besides, spend) if account.by in IDLE_OF else None,
            idle_node_hours=round(idle_besides.node_hours, _DECIMALS) if account.by in IDLE_OF else None,
            unused_gpu_hours=round(spend.unused_gpu_hours, _DECIMALS) if spend.measured_gpu_hours else None,
            unpriced_node_hours=_unpriced(spend.plus(besides, -1)) if priced else None,
        )

    def rank(account: Account) -> tuple[bool, float, float, Account]:
        spend = bill.accounts[account].plus(idle_by_row.get(account.name, NO_SPEND))
        return account.name == MERGED, -spend.usd, -spend.node_hours, account

    own = sorted((account for account in bill.accounts if account.by == _kind(by)), key=rank) if only is None else only
    rows = [row(account, bill.accounts[account]) for account in own]
    idle_row, everything = row(Account("idle", IDLE), left, head[1]), row(Account("idle", ""), whole, total(head))
    part, of = (
        (left.usd, whole.usd)
        if whole.usd and not everything.unpriced_node_hours
        else (left.node_hours, whole.node_hours)
    )
    in_all = sum(each.usd or 0 for each in (*rows, idle_row)) if only is None else whole.usd
    unobserved = round(max(bill.until - bill.since - bill.observed_seconds, 0), 3)
    return Cost(
        by,
        bill.since,
        bill.until,
        round(bill.observed_seconds, 3),
        unobserved,
        round(in_all, _DECIMALS) if priced else None,
        idle_row.usd,
        round(part / of, 4) if of else None,
        *_hours(whole),
        idle_row,
        rows,
        _warnings(bill, by, unobserved, priced),
        everything.unused_gpu_hours,
        everything.unpriced_node_hours,
    )


def dollars(usd: float) -> str:
    return f"${usd:,.{4 if 0 < usd < 0.1 else 2}f}"


def spent(usd: float | None, unpriced_node_hours: float | None) -> str:
    return "unknown" if usd is None else f"{'at least ' if unpriced_node_hours else ''}{dollars(usd)}"


def hours(figure: float) -> str:
    return words.number(figure, 0 if figure >= 100 else 2 if figure >= 0.1 else 4)


def cost_text(cost: Cost, verbose: bool = False) -> str:
    page = Page()
    span = f"in the {words.duration(cost.until - cost.since)} until {_clock(cost.until)}"
    if cost.idle_share is None:
        page.line(f"No node was observed {span}." if cost.until > cost.since else "Nothing has been recorded yet.")
        page.warnings(cost.warnings)
        return str(page)
    in_all = f"{hours(cost.node_hours)} node hours" if cost.usd is None else spent(cost.usd, cost.unpriced_node_hours)
    page.heading(f"{in_all.capitalize()} {span}, of which {cost.idle_share:.0%} stood idle.")
    if cost.gpu_hours:
        page.line(f"{hours(cost.gpu_hours)} GPU hours, of which no work held {hours(cost.idle.gpu_hours)}.")
    if cost.unused_gpu_hours is not None:
        page.line(f"Agents saw {hours(cost.unused_gpu_hours)} GPU hours that were reserved but unused.")
    shown = cost.rows if verbose else cost.rows[:_ROWS_SHOWN]
    table = [cells(cost, row) for row in (*shown, cost.idle)]
    page.line()
    page.table(
        ([label(row), *figures.values()] for row, figures in zip((*shown, cost.idle), table, strict=True)),
        header=[cost.by.removeprefix(BY_LABEL) if cost.by.startswith(BY_LABEL) else cost.by.capitalize(), *table[0]],
        right=range(1, len(table[0]) + 1),
    )
    if rest := cost.rows[len(shown) :]:
        known = [each.usd for each in rest if each.usd is not None]
        unpriced = sum(each.unpriced_node_hours or 0 for each in rest)
        worth = f", worth {spent(sum(known), unpriced)}" if known else ""
        page.line(f"And {words.counted(len(rest), 'more row')}{worth}. Add -v to see all.", 1)
    page.warnings(cost.warnings)
    return str(page)


def label(row: CostRow) -> str:
    facts = [fact for fact in (row.id, row.user) if fact and fact != row.name]
    return f"{row.name} ({', '.join(facts)})" if facts else row.name


def cells(cost: Cost, row: CostRow) -> dict[str, str]:
    """A row's figures under their headings. Every row of an answer has the same headings."""
    figures = {} if cost.usd is None else {"Cost": spent(row.usd, row.unpriced_node_hours)}
    if cost.usd is None or cost.unpriced_node_hours:
        figures["Node hours"] = hours(row.node_hours)
    if cost.by in IDLE_OF and cost.usd is not None:
        figures["Idle besides"] = "" if row is cost.idle else spent(row.idle_usd, None)
    # Each type's share has its idle time already.
    figures["Share"] = "" if cost.by in IDLE_OF and row is cost.idle else f"{share(cost, row):.0%}"
    if cost.gpu_hours:
        figures["GPU hours"] = hours(row.gpu_hours)
    if cost.unused_gpu_hours is not None:
        figures["Of them unused"] = "" if row.unused_gpu_hours is None else hours(row.unused_gpu_hours)
    return figures | {"CPU hours": hours(row.cpu_hours), "GiB hours": hours(row.memory_gib_hours)}


def share(cost: Cost, row: CostRow) -> float:
    """Of the dollars where all are known, and else of the node hours. A type's includes its idle time."""
    if cost.usd and row.usd is not None and not cost.unpriced_node_hours:
        return (row.usd + (row.idle_usd or 0)) / cost.usd
    return (row.node_hours + (row.idle_node_hours or 0)) / (cost.node_hours or 1)


def cost_csv(cost: Cost) -> str:
    """With a last row for what stood idle, so that a column's sum is its total."""
    columns = [name for name in CostRow.__struct_fields__ if name not in _LATER_COLUMNS]
    columns += {"job": ["id", "user"], "type": ["idle_usd"], "model": ["idle_usd"]}.get(cost.by, [])
    columns.append("unpriced_node_hours")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(getattr(row, name)) for name in columns] for row in (*cost.rows, cost.idle))
    return text.getvalue()


def _cell(value: str | float | None) -> str:
    """A leading apostrophe keeps a spreadsheet from taking a name for a formula, a number or a date."""
    if not isinstance(value, str):
        return "" if value is None else f"{value:.{_DECIMALS}f}".rstrip("0").rstrip(".")
    text = _BEFORE_A_FORMULA.sub("'", words.printable(value))
    return f"'{text}" if _NUMBER_OR_DATE.fullmatch(text) else text


def _unpriced(spend: Spend) -> float | None:
    hours = spend.node_hours - spend.priced_node_hours
    return round(hours, _DECIMALS) if hours > _NEGLIGIBLE_HOURS + 1e-9 * spend.node_hours else None


def _kind(by: str) -> str:
    return by.partition(":")[0]


def _grouped(bill: Bill, by: str) -> dict[str, Spend]:
    return {account.name: spend for account, spend in bill.accounts.items() if account.by == _kind(by)}


def _hours(spend: Spend) -> tuple[float, float, float, float]:
    figures = spend.gpu_hours, spend.cpu_hours, spend.memory_gib_hours, spend.node_hours
    gpus, cpus, memory, nodes = (round(figure, _DECIMALS) for figure in figures)
    return gpus, cpus, memory, nodes


def _warnings(bill: Bill, by: str, unobserved: float, priced: bool) -> list[str]:
    warnings = []
    if unobserved >= 1:
        span, seen = words.duration(bill.until - bill.since), bill.observed_seconds
        if unobserved > seen:
            warnings.append(f"Only {words.duration(seen)} of these {span} were observed. The rest is not counted.")
        else:
            warnings.append(f"{words.duration(unobserved)} of these {span} were not observed, and are not counted.")
    held = _grouped(bill, "type")
    types = {name: spend.plus(held.get(name, NO_SPEND)) for name, spend in _grouped(bill, "idle").items()}
    unpriced = [name for name, spend in types.items() if _unpriced(spend)]
    if types and not priced:
        warnings.append("No node has a price, so there are only resource hours. `serve --config FILE` adds prices.")
    elif left_out := [name for name in unpriced if name != UNPRICED_HEAD]:
        warnings.append(
            f"The dollars leave out nodes that had no price, of the type {words.listed(left_out)}. "
            "Shares are therefore of the node hours."
        )
    rows = _grouped(bill, by)
    if by != "type" and UNKNOWN in rows:
        warnings.append(f"The row {UNKNOWN} is {_WHAT_IS_UNKNOWN.get(_kind(by), _UNLISTED)}.")
    if by.startswith(BY_LABEL) and rows and rows.keys() <= {UNKNOWN, NO_LABEL}:
        warnings.append(f"No work had the label {by.removeprefix(BY_LABEL)}. Labels are those of Kubernetes's pods.")
    return [*warnings, *_doubts(bill, by)]


def _doubts(bill: Bill, by: str) -> Iterator[str]:
    if bill.sum_estimated:
        yield "The span begins or ends inside an hour or day that is kept as one figure, which counts in proportion."
    elif bill.rows_estimated:
        yield (
            "The span begins or ends inside a UTC day that is kept as one figure for each row. The sum is exact, "
            "and that day's part of it is shared among the rows in proportion."
        )
    if MERGED in _grouped(bill, by):
        rows = "jobs" if by == "job" else "values"
        yield f"The row {MERGED} is the cheapest of the {rows} that had ended when the history reached --history-mib."
    if bill.dated_ahead:
        yield f"Some of the record is dated as late as {_clock(bill.dated_ahead)}, so a clock was or is wrong."
    if bill.damaged_at and bill.since < bill.damaged_at:
        yield f"A part of the record was found damaged at {_clock(bill.damaged_at)}. Earlier figures may be too low."


def _clock(at: float) -> str:
    return f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M %Z}"
