"""Ray gives room to whatever fits, and never preempts. What it adds to the shared rules is deadlock."""

from collections.abc import Sequence

from msgspec.structs import replace

from roomfor.core.admission.quotas import QuotaUsage
from roomfor.core.explain.causes import Cause
from roomfor.core.explain.explainer import Explainer
from roomfor.core.explain.funnel import NodeFilter
from roomfor.core.explain.remedies import Remedies
from roomfor.core.explain.verdict import Verdict
from roomfor.core.schedulers.base import Scheduler
from roomfor.core.schedulers.new_work import Capacity
from roomfor.core.schedulers.ray.deadlock import Deadlock, Deadlocks, out_of_deadlock
from roomfor.lazy import Lazy
from roomfor.model.work import Work


class _RayRemedies(Remedies):
    def added_to(self, verdict: Verdict, quotas: QuotaUsage, nodes: NodeFilter) -> Verdict:
        verdict = super().added_to(verdict, quotas, nodes)
        if isinstance(verdict.cause, Deadlock):
            return replace(verdict, remedies=tuple(out_of_deadlock(self.cluster, verdict, verdict.remedies)))
        return verdict


class _RayExplainer(Explainer):
    remedies_type = _RayRemedies

    def passing_causes(self, work: Work) -> list[Cause]:
        found = super().passing_causes(work)
        if self.cluster.fits_emptied(work) and (deadlock := self._deadlocks.cause(work)):
            found.append(deadlock)
        return found

    @Lazy
    def _deadlocks(self) -> Deadlocks:
        return Deadlocks(self.cluster)


class RayScheduler(Scheduler):
    explainer_type = _RayExplainer

    def capacity(self, verdicts: Sequence[Verdict]) -> Capacity:
        capacity = super().capacity(verdicts)
        # A partial reading of Ray lacks some waiting work, but no node. A typed snapshot with queues may lack anything.
        if self.snapshot.nodes and not self.snapshot.queues:
            return replace(capacity, unknown=False)
        return capacity
