"""Ray gives room to whatever fits, and never preempts. What it adds to the shared rules is deadlock."""

from collections.abc import Sequence

from msgspec.structs import replace

from roomfor.core.admission.quotas import QuotaUsage
from roomfor.core.explain.causes import Cause
from roomfor.core.explain.cluster import hosts
from roomfor.core.explain.deadlock import Deadlock, Deadlocks
from roomfor.core.explain.explainer import Explainer
from roomfor.core.explain.funnel import NodeFilter
from roomfor.core.explain.remedies import Remedies
from roomfor.core.explain.verdict import Verdict
from roomfor.core.placement.room import Room
from roomfor.core.schedulers.base import Scheduler
from roomfor.core.schedulers.new_work import Capacity
from roomfor.core.schedulers.ray.deadlock import GuessedDeadlocks, RayDeadlocks, out_of_deadlock, with_ancestors
from roomfor.lazy import Lazy
from roomfor.model.queues import Queue
from roomfor.model.resources import CPU, UNIT, Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Work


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
        if not self.cluster.fits_emptied(work):
            return found
        # A new node would end a deadlock that is only a guess.
        may_guess = isinstance(work, Gang) and work.ancestors and not self._may_get_a_node(work)
        deadlock = self._deadlocks.cause(work) or (self._guessed_deadlocks.cause(work) if may_guess else None)
        return [*found, deadlock] if deadlock else found

    def _may_get_a_node(self, gang: Gang) -> bool:
        snapshot = self.snapshot
        if not snapshot.autoscaler:
            return False
        return snapshot.hidden_types or any(hosts(self.cluster.new_nodes, gang))

    @Lazy
    def _deadlocks(self) -> Deadlocks:
        return RayDeadlocks(self.cluster)

    @Lazy
    def _guessed_deadlocks(self) -> Deadlocks:
        return GuessedDeadlocks(self.cluster)


class RayScheduler(Scheduler):
    explainer_type = _RayExplainer

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(with_ancestors(snapshot))

    def submit(self, work: Work, queue: Queue | None, priority: str | int | None) -> Work:
        """A task takes one CPU unless it is told otherwise. That is spelled out where it matters."""
        work = super().submit(work, queue, priority)
        if not (isinstance(work, Demand) and work.ray.default_cpu):
            return work
        task = replace(work, resources=work.resources + Resources({CPU: UNIT}))
        room = Room.of([node for node in self.snapshot.nodes if node.usable and node.count])
        matters = room.table.total(CPU).any() and room.places(task.need) < room.places(work.need)
        return task if matters else work

    def capacity(self, verdicts: Sequence[Verdict]) -> Capacity:
        capacity = super().capacity(verdicts)
        # A partial reading of Ray lacks some waiting work, but no node. A typed snapshot with queues may lack anything.
        if self.snapshot.nodes and not self.snapshot.queues:
            return replace(capacity, unknown=False)
        return capacity
