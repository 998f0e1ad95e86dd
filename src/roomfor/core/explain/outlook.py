"""What scaling would do for each verdict, and when the work should start."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from roomfor.core.admission.allocation import Allocation
from roomfor.core.explain import causes
from roomfor.core.explain.verdict import Scaling, Verdict
from roomfor.core.plan.costs import hourly_price
from roomfor.core.plan.result import Plan
from roomfor.model.reasons import Group
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Work

_NEEDS_NO_LAUNCH = (causes.Starting, causes.Stuck, causes.Held, causes.Preempting, causes.Launching, causes.OverQuota)


def with_outlook(verdicts: Sequence[Verdict], allocation: Allocation, plan: Plan) -> Iterator[Verdict]:
    """Launches and limits are the plan's own, so the two never disagree."""
    snapshot, work = allocation.snapshot, allocation.snapshot.work
    types = {node_type.name: node_type for node_type in snapshot.node_types}
    launches: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for placement in plan.placements:
        if placement.type:
            for index in {hold.work for hold in placement.holds}:
                launches[index][placement.type] += placement.count
    blocked = {unplaced.work: unplaced for unplaced in plan.unplaced if unplaced.limit}

    def scaling(verdict: Verdict) -> Scaling:
        if isinstance(verdict.cause, causes.Fits):
            # The plan does not count on room that is in doubt, and may buy for work that seems to fit.
            if not allocation.is_doubtful(work[verdict.work]) or allocation.left(verdict.work):
                return Scaling()
        elif isinstance(verdict.cause, _NEEDS_NO_LAUNCH) or work[verdict.work].state == "held":
            return Scaling()
        launch = dict(launches[verdict.work])
        cost = hourly_price((types[name], count) for name, count in launch.items()) if launch else None
        if stopped := blocked.get(verdict.work):
            return Scaling(launch, cost, stopped.limit, min(stopped.count, verdict.count))
        return Scaling(launch, cost)

    for verdict in verdicts:
        if types:
            verdict = replace(verdict, scaling=scaling(verdict))
        if _is_overdue(verdict, work[verdict.work]):
            yield replace(verdict, overdue=True)
        else:
            yield replace(verdict, starts_in_seconds=_start(verdict, snapshot, work[verdict.work]))


def _is_overdue(verdict: Verdict, work: Work) -> bool:
    if isinstance(verdict.cause, causes.Launching):
        return any(node.ready_in_seconds == (0, 0) for node in verdict.cause.nodes)
    return Group.DRAINS in verdict.reason.groups and work.stalled_seconds is not None and not verdict.bought


def _start(verdict: Verdict, snapshot: Snapshot, work: Work) -> tuple[float, float] | None:
    """From the first copy at the quickest observed pace to the last at the slowest. With no basis, None."""
    spans: list[tuple[float, float] | None] = []
    if isinstance(verdict.cause, causes.Launching):
        at_worst = {
            node_type.name: (0.0, node_type.boot_seconds[1])
            for node_type in snapshot.node_types
            if node_type.boot_seconds
        }
        spans = [node.ready_in_seconds or at_worst.get(node.type or "") for node in verdict.cause.nodes]
    elif verdict.scaling and not verdict.scaling.limit and snapshot.autoscaler:
        spans = [
            node_type.boot_seconds for node_type in snapshot.node_types if node_type.name in verdict.scaling.launch
        ]
    known = [span for span in spans if span]
    ways = [(min(low for low, _ in known), max(high for _, high in known))] if known and known == spans else []
    if Group.DRAINS in verdict.reason.groups and work.starts_per_second and all(work.starts_per_second):
        slowest, quickest = work.starts_per_second
        ways.append((1 / quickest, verdict.count / slowest))
    return min(ways, key=lambda way: way[1], default=None)
