"""Why each piece of work is waiting."""

from roomfor.core.admission.allocation import Allocation
from roomfor.core.explain.explainer import Evidence, judge
from roomfor.core.explain.outlook import with_outlook
from roomfor.core.explain.verdict import Verdict
from roomfor.core.plan.result import Plan

__all__ = ["Evidence", "Verdict", "explain"]


def explain(
    allocation: Allocation, plan: Plan, evidence: Evidence = True, about: frozenset[int] | None = None
) -> tuple[Verdict, ...]:
    """One verdict for each entry and reason. `evidence` adds funnels, holders and remedies.

    With `about`, other entries may be left out.
    """
    final = allocation.after(plan.placements)
    return tuple(with_outlook(judge(final.snapshot, evidence, final, about), final, plan))
