"""The answer to `plan`."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from roomfor.core.decide import Report
from roomfor.core.disruption.retention import Keep, Kept
from roomfor.core.placement.loads import Placement
from roomfor.core.plan.alternatives import Alone, Loser, losing_types
from roomfor.core.plan.costs import hourly_price
from roomfor.model.nodes import NodeType
from roomfor.model.snapshot import Snapshot
from roomfor.views import words
from roomfor.views.answer import Answer, Numbers
from roomfor.views.plan.consolidations import ConsolidationEntry, consolidation_entries
from roomfor.views.warnings import warnings_about
from roomfor.views.why.remedies import describe_limit

_WHY_KEPT = {
    Keep.HEAD: "the head",
    Keep.NOT_OURS: "not of a type that is scaled",
    Keep.STARTING: "starting",
    Keep.DRAINING: "draining",
    Keep.UNHEALTHY: "unhealthy",
    Keep.BUSY: "busy",
    Keep.NEEDED: "needed by waiting work",
    Keep.NOT_IDLE_LONG_ENOUGH: "not idle long enough",
    Keep.FLOOR: "held by the floor (request_resources)",
    Keep.UNMET_FLOOR: "idle, but held by a floor that cannot be met",
    Keep.MINIMUM: "held by min_workers",
    Keep.STEP: "idle, but its type is removed only in whole groups",
    Keep.PARTIAL_READ: "idle, but the cluster was only partly read",
    Keep.KEPT: "kept by an operator",
    Keep.PAUSED: "idle, but an operator has paused removals",
}


class HeldWork(Answer, frozen=True):
    name: str
    resources: Numbers
    count: int


class PlacementEntry(Answer, frozen=True):
    count: int
    holds: list[HeldWork]
    type: str | None = None
    node: str | None = None


class LaunchEntry(Answer, frozen=True):
    type: str
    count: int
    shape: str
    usd_per_hour: float | None  # of all `count`
    work: dict[str, int]  # requests and bundles, by name
    for_minimum: int = 0
    for_floor: int = 0


class RemovalEntry(Answer, frozen=True):
    name: str
    type: str | None
    count: int
    idle_seconds: float | None


class KeptEntry(Answer, frozen=True):
    name: str
    count: int
    reason: str
    message: str
    seconds_left: float | None = None


class UnplacedEntry(Answer, frozen=True):
    name: str
    count: int
    reason: str
    limit: str | None = None
    message: str | None = None


class LosingType(Answer, frozen=True):
    type: str
    reason: str
    message: str


class PlanAnswer(Answer, frozen=True):
    launch: dict[str, int]
    remove: list[str]
    usd_per_hour: float | None  # None: a launched type has no price
    unplaced: list[UnplacedEntry]
    placements: list[PlacementEntry]
    launches: list[LaunchEntry]
    removals: list[RemovalEntry]
    kept: list[KeptEntry]
    warnings: list[str]
    saved_usd_per_hour: float | None = None
    lower_bound_usd_per_hour: float | None = None
    losing_types: list[LosingType] | None = None
    cpu_seconds: float | None = None
    consolidations: list[ConsolidationEntry] | None = None


def plan_answer(report: Report, *, cpu_seconds: float | None = None, verbose: bool = False) -> PlanAnswer:
    snapshot, plan, retention = report.snapshot, report.plan, report.retention
    types: dict[str | None, NodeType] = {each.name: each for each in snapshot.node_types}
    names = [each.name for each in snapshot.work]
    losers = losing_types(snapshot, plan) if verbose else None
    consolidations = consolidation_entries(report)
    dear = {each.node: each.message for each in consolidations}
    return PlanAnswer(
        launch=dict(plan.launch),
        remove=[each.node.name for each in retention.remove],
        usd_per_hour=plan.usd_per_hour,
        unplaced=list(_unplaced(report, names)),
        placements=[_placement(each, names) for each in plan.placements],
        launches=list(_launches(report, types, names)),
        removals=[RemovalEntry(r.node.name, r.node.type, r.count, r.node.idle_seconds) for r in retention.remove],
        kept=[_kept(each, dear.get(each.node.name)) for each in retention.kept],
        warnings=[*warnings_about(snapshot), *_unmet_floor(report)],
        saved_usd_per_hour=_saved(report),
        lower_bound_usd_per_hour=plan.lower_bound,
        losing_types=None
        if losers is None
        else [LosingType(e.type.name, e.reason, _lost(e, snapshot)) for e in losers],
        cpu_seconds=cpu_seconds,
        consolidations=consolidations or None,
    )


def _saved(report: Report) -> float | None:
    prices = report.snapshot.node_prices()
    counted = [(prices[each.node.name], each.count) for each in report.retention.remove]
    if any(price is None for price, _ in counted):
        return None
    return round(sum((price or 0) * count for price, count in counted), 6) or None


def _placement(placement: Placement, names: list[str]) -> PlacementEntry:
    holds = [HeldWork(names[hold.work], hold.resources.numbers(), hold.count) for hold in placement.holds]
    return PlacementEntry(placement.count, holds, placement.type, placement.node)


def _launches(report: Report, types: dict[str | None, NodeType], names: list[str]) -> Iterator[LaunchEntry]:
    plan = report.plan
    work: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for placement in plan.placements:
        for hold in placement.holds:
            work[placement.type][names[hold.work]] += hold.count * placement.count
    for name, count in plan.launch.items():
        shape, price = words.resources(types[name].resources), hourly_price([(types[name], count)])
        purposes = plan.minimum.get(name, 0), plan.for_floor.get(name, 0)
        yield LaunchEntry(name, count, shape, price, dict(work[name].most_common()), *purposes)


def _kept(kept: Kept, dear: str | None) -> KeptEntry:
    message = f"{_WHY_KEPT[kept.reason]}: {dear}" if dear else _WHY_KEPT[kept.reason]
    return KeptEntry(kept.node.name, kept.count, kept.reason.value, message, kept.seconds_left)


def _unplaced(report: Report, names: list[str]) -> Iterator[UnplacedEntry]:
    no_limit = frozenset(each.work for each in report.plan.unplaced if each.limit is None)
    verdicts = (
        report.scheduler.explain(report.allocation, report.plan, evidence=False, about=no_limit) if no_limit else ()
    )
    reasons = {
        each.work: each.reason.value for each in verdicts
    }  # an entry's last verdict is of the copies that are left
    for each in report.plan.unplaced:
        if each.limit:
            message = f"Blocked by {describe_limit(each.limit, report.snapshot)}."
            yield UnplacedEntry(names[each.work], each.count, "scaling_blocked", each.limit.setting, message)
        else:
            yield UnplacedEntry(names[each.work], each.count, reasons[each.work])


def _unmet_floor(report: Report) -> Iterator[str]:
    if report.plan.floor_unmet:
        asked = words.counted(sum(each.count for each in report.snapshot.floor), "request")
        warning = (
            f"The floor (request_resources) cannot be met: {report.plan.floor_unmet:,} of its {asked} find no node."
        )
        if held := sum(each.count for each in report.retention.kept if each.reason is Keep.UNMET_FLOOR):
            cost = report.retention.unmet_floor_usd_per_hour
            warning += f" It holds {words.counted(held, 'idle node')}{f' at {words.price(cost)}' if cost else ''}."
        yield warning


def _lost(loser: Loser, snapshot: Snapshot) -> str:
    if loser.limit:
        return f"Blocked by {describe_limit(loser.limit, snapshot)}."
    if loser.work is None or loser.own is None or loser.winner is None:
        small = loser.reason == "too_small"
        return "Too small for any of the work." if small else "Its labels or taints shut out all of the work."
    if loser.reason == "lower_priority":
        return f"{loser.winner.type.name} has the same resources and a higher priority."
    name = snapshot.work[loser.work].name
    comparison = f"{name} alone would take {_fleet(loser.own)}, against {_fleet(loser.winner)}."
    if loser.reason == "packs_worse":
        return f"Suits the whole mix less well, though {comparison}"
    larger = "Larger than needed" if loser.own.type.price is None else "Dearer"
    return f"{'More nodes for about the same price' if loser.reason == 'more_nodes' else larger}: {comparison}"


def _fleet(alone: Alone) -> str:
    price = hourly_price([(alone.type, alone.nodes)])
    return f"{alone.nodes:,} {alone.type.name}{'' if price is None else f' ({words.price(price)})'}"
