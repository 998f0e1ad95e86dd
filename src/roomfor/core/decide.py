"""From one snapshot to everything that roomfor says about it."""

from dataclasses import dataclass

from roomfor.core.explain import Verdict, explain
from roomfor.core.plan import plan_capacity
from roomfor.core.plan.result import Effort, Plan
from roomfor.core.retention import Retention, review_nodes
from roomfor.model.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Report:
    snapshot: Snapshot
    plan: Plan
    retention: Retention
    verdicts: tuple[Verdict, ...]


def decide(snapshot: Snapshot, effort: Effort = "best", *, evidence: bool = True) -> Report:
    plan = plan_capacity(snapshot, effort)
    return Report(snapshot, plan, review_nodes(snapshot, plan), explain(snapshot, plan, evidence=evidence))
