"""From one snapshot to everything that roomfor says about it."""

from dataclasses import dataclass, replace

from roomfor.core.admission.allocation import Allocation
from roomfor.core.disruption.retention import Retention, review_nodes
from roomfor.core.explain.awaited import with_awaited
from roomfor.core.explain.doubts import with_doubts
from roomfor.core.explain.explainer import Evidence
from roomfor.core.explain.lookup import look_up
from roomfor.core.explain.verdict import Verdict
from roomfor.core.plan import plan_capacity
from roomfor.core.plan.result import Effort, Plan
from roomfor.core.schedulers.base import Scheduler
from roomfor.core.schedulers.registry import scheduler_of
from roomfor.lazy import Lazy
from roomfor.model.snapshot import Snapshot


@dataclass(frozen=True)
class Report:
    """The reasons are worked out when they are first asked for, so that a launch never waits for them."""

    snapshot: Snapshot
    scheduler: Scheduler
    allocation: Allocation
    plan: Plan
    evidence: Evidence = True
    about: frozenset[int] | None = None  # the only work that is sure to have a verdict; None for all

    @Lazy
    def retention(self) -> Retention:
        return review_nodes(self.snapshot, self.plan)

    @Lazy
    def verdicts(self) -> tuple[Verdict, ...]:
        verdicts = self.scheduler.explain(self.allocation, self.plan, self.evidence, self.about)
        return tuple(self.scheduler.with_new_nodes(with_doubts(verdicts, self.snapshot), self.evidence))


def decide(snapshot: Snapshot, effort: Effort = "best", *, evidence: Evidence = True) -> Report:
    scheduler = scheduler_of(snapshot)
    allocation = scheduler.allocate()
    plan = plan_capacity(snapshot, effort, allocation)
    if allocation.is_neglected_by(plan.placements):
        allocation.give_out_what_is_sure()
        plan = plan_capacity(snapshot, effort, allocation)
    return Report(snapshot, scheduler, allocation, plan, evidence)


def decide_about(snapshot: Snapshot, who: str | None) -> Report:
    """With the effort of `autoscale`, and reasons only for the work that `who` names and what that waits for."""
    if who is None:
        return decide(snapshot, "fast")
    named = with_awaited(snapshot, look_up(snapshot, who).work)
    return replace(decide(snapshot, "fast", evidence=named), about=named or None)
