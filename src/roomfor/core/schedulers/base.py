"""What the rest of roomfor asks of a scheduler. The answers given here hold for one with no rules of its own."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from roomfor.core.admission.allocation import Allocation, allocate
from roomfor.core.admission.headroom import QueueTree
from roomfor.core.explain.explainer import Evidence, Explainer
from roomfor.core.explain.outlook import with_outlook
from roomfor.core.explain.verdict import Verdict
from roomfor.core.plan.result import Plan
from roomfor.core.schedulers.new_work import Capacity, capacity_on_nodes, only_root, put_in
from roomfor.errors import InputError
from roomfor.model.nodes import Node
from roomfor.model.queues import Queue
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Work


class Scheduler:
    """One snapshot, under one scheduler's rules."""

    explainer_type = Explainer

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def allocate(self) -> Allocation:
        """Who gets room now, and in what order?"""
        return allocate(self.snapshot, self.explainer_type.allocation_type)

    def explain(
        self, allocation: Allocation, plan: Plan, evidence: Evidence, about: frozenset[int] | None = None
    ) -> list[Verdict]:
        """What holds the rest back, and which changes would start it? Only `about` is sure to get its verdicts."""
        planned = allocation.after(plan.placements)
        return list(with_outlook(self.explainer_type(planned).verdicts(evidence, about), planned, plan))

    def with_new_nodes(self, verdicts: Iterable[Verdict], evidence: Evidence) -> Iterable[Verdict]:
        """What changes about these because something other than roomfor adds nodes?"""
        return verdicts

    def queue_tree(self) -> QueueTree:
        """What could each queue still take?"""
        return QueueTree(self.snapshot)

    def possible_nodes(self) -> list[Node]:
        """Those that exist, and one of each kind that may be added."""
        return [*self.snapshot.nodes, *(node_type.new_nodes() for node_type in self.snapshot.node_types)]

    def submit(self, work: Work, queue: Queue | None, priority: str | int | None) -> Work:
        """What would the scheduler make of this request? With no queue, only what holds for all queues applies."""
        if priority is not None:
            raise InputError(
                "A priority can be given only for Kubernetes, or a snapshot whose holders have priorities."
            )
        if queue:
            return put_in(queue, work, queue.selectors, queue.quotas)
        root = only_root(self.snapshot.queues)
        return replace(work, quotas=root.quotas) if root else work

    def refused_after_admission(self, work: Work) -> Work | None:
        """The request as it meets a limit that lies behind its queue, if that limit refuses it."""
        return None

    def capacity(self, verdicts: Sequence[Verdict]) -> Capacity:
        """How much of the snapshot's one request, which has these verdicts, could start now?"""
        return capacity_on_nodes(self.explainer_type.allocation_type(self.snapshot), verdicts)
