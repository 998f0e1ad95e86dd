"""What scaling would do for each verdict, and when the work should start."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from roomfor.core.explain import causes
from roomfor.core.explain.verdict import AddNodes, Scaling, Verdict
from roomfor.core.plan.costs import hourly_price
from roomfor.core.plan.result import Plan
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Work

_NEEDS_NO_LAUNCH = (causes.Starting, causes.Held, causes.Launching, causes.OverQuota)


def with_outlook(verdicts: Iterable[Verdict], snapshot: Snapshot, plan: Plan | None) -> Iterator[Verdict]:
    work = snapshot.work
    types = {node_type.name: node_type for node_type in snapshot.node_types}
    launches: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for placement in plan.placements if plan else ():
        for index in {hold.work for hold in placement.holds}:
            if placement.type:
                launches[index][placement.type] += placement.count
    blocked = {each.work: each for each in (plan.unplaced if plan else ()) if each.limit}

    def scaling(verdict: Verdict) -> Scaling:
        entry = work[verdict.work]
        passed_over = isinstance(entry, Demand) and (entry.passed_over or not entry.resources)
        if isinstance(verdict.cause, _NEEDS_NO_LAUNCH) or (isinstance(verdict.cause, causes.Fits) and not passed_over):
            return Scaling()
        launch, stopped = dict(launches[verdict.work]), blocked.get(verdict.work)
        if not launch and not stopped:  # the plan gave it the room that these verdicts gave to other work
            offers = (remedy.change for remedy in verdict.remedies if isinstance(remedy.change, AddNodes))
            launch = {offer.type.name: offer.count for offer in offers if offer.listed}
        cost = hourly_price((types[name], count) for name, count in launch.items()) if launch else None
        return (
            Scaling(launch, cost, stopped.limit, min(stopped.count, verdict.count))
            if stopped
            else Scaling(launch, cost)
        )

    for verdict in verdicts:
        if types:
            verdict = replace(verdict, scaling=scaling(verdict))
        yield replace(verdict, starts_in_seconds=_start(verdict, snapshot, work[verdict.work]))


def _start(verdict: Verdict, snapshot: Snapshot, work: Work) -> tuple[float, float] | None:
    """From the first copy at the quickest observed pace to the last at the slowest. With no basis, None."""
    spans: list[tuple[float, float] | None] = []
    if isinstance(verdict.cause, causes.Launching):
        at_worst = {each.name: (0.0, each.boot_seconds[1]) for each in snapshot.node_types if each.boot_seconds}
        spans = [node.ready_in_seconds or at_worst.get(node.type or "") for node in verdict.cause.nodes]
    elif verdict.scaling and not verdict.scaling.limit and snapshot.autoscaler:
        spans = [each.boot_seconds for each in snapshot.node_types if each.name in verdict.scaling.launch]
    known = [span for span in spans if span]
    ways = [(min(low for low, _ in known), max(high for _, high in known))] if known and known == spans else []
    draining = isinstance(verdict.cause, causes.Full | causes.Fragmented | causes.OverQuota)
    if draining and isinstance(work, Demand) and work.starts_per_second and all(work.starts_per_second):
        slowest, quickest = work.starts_per_second
        ways.append((1 / quickest, verdict.count / slowest))
    return min(ways, key=lambda way: way[1], default=None)
