"""From one snapshot to everything that roomfor says about it."""

from dataclasses import dataclass

from roomfor.core.disruption.retention import Retention, review_nodes
from roomfor.core.explain import Evidence, Verdict, explain
from roomfor.core.plan import plan_capacity
from roomfor.core.plan.result import Effort, Plan
from roomfor.core.reporting.lookup import look_up
from roomfor.model.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Report:
    snapshot: Snapshot
    plan: Plan
    retention: Retention
    verdicts: tuple[Verdict, ...]


def decide(snapshot: Snapshot, effort: Effort = "best", *, evidence: Evidence = True) -> Report:
    plan = plan_capacity(snapshot, effort)
    return Report(snapshot, plan, review_nodes(snapshot, plan), explain(snapshot, plan, evidence=evidence))


def decide_about(snapshot: Snapshot, who: str | None) -> Report:
    """Quickly, with evidence only for the work that `who` names and for gangs, which it may be waiting for."""
    gangs = range(len(snapshot.demands), len(snapshot.work))
    return decide(snapshot, "fast", evidence=True if who is None else look_up(snapshot, who).work.union(gangs))
