"""Why each piece of work is waiting."""

from roomfor.core.explain.judge import Evidence, judge
from roomfor.core.explain.outlook import with_outlook
from roomfor.core.explain.verdict import Verdict
from roomfor.core.plan.result import Plan
from roomfor.model.snapshot import Snapshot

__all__ = ["Evidence", "Verdict", "explain"]


def explain(snapshot: Snapshot, plan: Plan | None = None, *, evidence: Evidence = True) -> tuple[Verdict, ...]:
    """One verdict for each entry and reason. `evidence` adds funnels, holders and remedies."""
    return tuple(with_outlook(judge(snapshot, evidence), snapshot, plan))
