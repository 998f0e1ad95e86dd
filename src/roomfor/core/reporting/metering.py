"""Adds up the cost of successive snapshots. Each stands for the time until the next, unless that went unobserved."""

from dataclasses import dataclass, field

from roomfor.core.reporting.cost import NO_SPEND, Account, HourlyCost, NodeCost, Spend, hourly_cost
from roomfor.model.nodes import Node
from roomfor.model.snapshot import Snapshot

PERIOD_SECONDS = 60


@dataclass(slots=True)
class Period:
    """What was spent from `first` to `last`, both in seconds since the epoch."""

    first: float
    last: float
    observed_seconds: float = 0
    accounts: dict[Account, Spend] = field(default_factory=dict)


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
    """The whole fleet's mean over one recorded period."""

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


def machine_key(node: Node) -> str:
    """A name may be used again, and the scheduler's id is not known while a machine starts."""
    return node.instance_id or node.id or node.name


class Meter:
    """`periods` and `lives` hold what has been added since `clear`."""

    def __init__(self) -> None:
        self.periods: dict[int, Period] = {}  # by the start of their minute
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

    def _book(self, cost: HourlyCost, first: float, last: float) -> None:
        hours = (last - first) / 3600
        period = self.periods.setdefault(int(first // PERIOD_SECONDS * PERIOD_SECONDS), Period(first, last))
        period.last = last
        period.observed_seconds += last - first
        for account, spend in cost.accounts.items():
            period.accounts[account] = period.accounts.get(account, NO_SPEND).plus(spend, hours)
        for node in cost.nodes:
            self._extend_life(node, first, last)
        self._count_totals(cost, hours)

    def _extend_life(self, cost: NodeCost, first: float, last: float) -> None:
        node, hours = cost.node, (last - first) / 3600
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
