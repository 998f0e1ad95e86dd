"""Adds up the cost of successive snapshots. Each stands for the time until the next, unless that went unobserved."""

from dataclasses import dataclass, field
from typing import NamedTuple

from roomfor.core.reporting.cost import NO_SPEND, Account, HourlyCost, NodeCost, Spend, hourly_cost, total
from roomfor.model.nodes import Node
from roomfor.model.snapshot import Snapshot

MINUTE, QUARTER, HOUR, DAY = 60, 900, 3600, 86400


class Slot(NamedTuple):
    """The minute, hour or day under which a period is filed, in seconds since the epoch."""

    start: int
    length: int

    def within(self, length: int) -> "Slot":
        """The slot of that length around it, unless it is longer itself."""
        return Slot(self.start // length * length, length) if length > self.length else self


@dataclass(slots=True)
class Period:
    """What was spent from `first` to `last`, both in seconds since the epoch."""

    first: float
    last: float
    observed_seconds: float = 0
    accounts: dict[Account, Spend] = field(default_factory=dict)
    spans: list[tuple[float, float]] = field(default_factory=list)  # the time that was observed
    peak_per_hour: Spend = NO_SPEND  # the highest of each of the whole fleet's figures

    def add(self, other: "Period", times: float = 1) -> None:
        """`times` scales the other's accounts."""
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.observed_seconds += other.observed_seconds
        self.peak_per_hour = Spend(*map(max, self.peak_per_hour, other.peak_per_hour))
        for first, last in other.spans:
            goes_on = self.spans and self.spans[-1][1] == first
            self.spans.append((self.spans.pop()[0] if goes_on else first, last))
        for account, spend in other.accounts.items():
            self.accounts[account] = self.accounts.get(account, NO_SPEND).plus(spend, times)


@dataclass(slots=True)
class Life:
    """A machine, or an entry of equal ones, for as long as it has been seen."""

    name: str
    type: str | None
    usd_per_hour: float | None
    first: float
    last: float
    usd: float = 0
    node_hours: float = 0
    held_by: dict[Account, float] = field(default_factory=dict)  # the node hours of each job
    idle_node_hours: float = 0


@dataclass(frozen=True, slots=True)
class Rate:
    """The whole fleet's mean over one recorded period, for a part of it that was observed without a break."""

    first: float
    last: float
    per_hour: Spend
    idle_per_hour: Spend


@dataclass(frozen=True, slots=True)
class Bill:
    since: float
    until: float
    observed_seconds: float
    accounts: dict[Account, Spend]
    rates: list[Rate]
    peak_per_hour: Spend = NO_SPEND  # of the quarter hours that the span touches
    rows_estimated: bool = False  # the span cuts a day that is kept as one figure for each row
    sum_estimated: bool = False  # the same is true of the fleet's total
    damaged_at: float | None = None  # when both copies of the record were found damaged
    dated_ahead: float | None = None  # the time of the latest record, if that is in the future


def machine_key(node: Node) -> str:
    """A name may be used again, and the scheduler's id is not known while a machine starts."""
    return node.instance_id or node.id or node.name


class Meter:
    """`periods` and `lives` hold what has been added since `clear`."""

    def __init__(self) -> None:
        self.periods: dict[Slot, Period] = {}
        self.lives: dict[str, Life] = {}
        self.usd_so_far: dict[Account, float] = {}  # by type and queue. Replaced whole, for other threads to read
        self._last: tuple[float, HourlyCost] | None = None

    def observe(self, snapshot: Snapshot, at: float, *, after_gap: bool = False) -> None:
        earlier, self._last = self._last, (at, hourly_cost(snapshot))
        if earlier and not after_gap and at > earlier[0]:
            self._book(earlier[1], earlier[0], at)
        else:
            self._count_totals(self._last[1], 0)

    def clear(self) -> None:
        self.periods, self.lives = {}, {}

    def coarsen(self, most_periods: int) -> None:
        """Bounds the memory that periods take while they cannot be written. Every account keeps its total."""
        for length in (QUARTER, HOUR, DAY, 32 * DAY):
            if len(self.periods) <= most_periods:
                return
            earlier, self.periods = self.periods, {}
            for slot, period in earlier.items():
                merged = self.periods.setdefault(slot.within(length), Period(period.first, period.last))
                merged.add(period)

    def _book(self, cost: HourlyCost, first: float, last: float) -> None:
        hours, start = (last - first) / HOUR, first
        fleet = total([spend for account, spend in cost.accounts.items() if account.by in ("type", "idle")])
        while start < last:  # no period crosses a quarter hour, since a day may begin there
            end = min(last, (start // QUARTER + 1) * QUARTER)
            period = self.periods.setdefault(Slot(int(start // MINUTE * MINUTE), MINUTE), Period(start, end))
            period.add(Period(start, end, end - start, cost.accounts, [(start, end)], fleet), (end - start) / HOUR)
            start = end
        for node in cost.nodes:
            self._extend_life(node, first, last)
        self._count_totals(cost, hours)

    def _extend_life(self, cost: NodeCost, first: float, last: float) -> None:
        node, hours = cost.node, (last - first) / HOUR
        if (life := self.lives.get(machine_key(node))) is None:
            life = self.lives[machine_key(node)] = Life(node.name, node.type, cost.usd_per_hour, first, last)
        life.name, life.usd_per_hour, life.last = node.name, cost.usd_per_hour, last
        life.usd += (cost.usd_per_hour or 0) * node.count * hours
        life.node_hours += node.count * hours
        life.idle_node_hours += max(node.count - sum(cost.shares.values()), 0) * hours
        for job, share in cost.shares.items():
            life.held_by[job] = life.held_by.get(job, 0) + share * hours

    def _count_totals(self, cost: HourlyCost, hours: float) -> None:
        totals = dict(self.usd_so_far)
        for account, spend in cost.accounts.items():
            if account.by in ("type", "idle", "queue") and spend.priced_node_hours:
                totals[account] = totals.get(account, 0) + spend.usd * hours
        self.usd_so_far = totals
