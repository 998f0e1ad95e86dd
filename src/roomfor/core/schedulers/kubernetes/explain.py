"""What kube-scheduler adds to the causes: daemons that never leave a node, and pods that may use a cordoned one."""

from msgspec.structs import replace

from roomfor.core.explain.causes import Cause
from roomfor.core.explain.cluster import Cluster
from roomfor.core.explain.explainer import Evidence, Explainer
from roomfor.core.explain.funnel import NodeFilter
from roomfor.core.explain.verdict import Verdict
from roomfor.core.placement.node_table import untolerated
from roomfor.core.schedulers.kubernetes.preemption import KubeAllocation
from roomfor.core.schedulers.kubernetes.remedies import KubeRemedies, held_by_node, permanent
from roomfor.model.holders import Holder, Reservation
from roomfor.model.nodes import NodeState
from roomfor.model.reasons import Group, Reason
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Work


class KubeExplainer(Explainer):
    allocation_type = KubeAllocation
    remedies_type = KubeRemedies

    def make_cluster(self) -> Cluster:
        pods = self.snapshot.holders
        stoppable = [pod for pod in pods if not (pod.kubernetes.fixed or pod.kubernetes.critical)]
        return Cluster(self.allocation, stoppable, overhead=held_by_node(permanent(pods)))

    def passing_causes(self, work: Work) -> list[Cause]:
        assert isinstance(self._remedies, KubeRemedies)
        deadlock = (
            self._remedies.own_pods.deadlock(work) if work.kubernetes.waiters or work.kubernetes.rollout else None
        )
        return [*super().passing_causes(work), *filter(None, [deadlock])]

    def in_the_way(self, work: Work, found: list[Cause], nodes: NodeFilter) -> tuple[Holder | Reservation, ...]:
        # A refused pod for which a node has room lacks only quota, and its message says who holds that.
        if all(cause.reason is Reason.QUOTA for cause in found):
            return ()
        return super().in_the_way(work, found, nodes)

    def of_work_that_wants_a_node(self, evidence: Evidence, about: frozenset[int] | None) -> list[Verdict]:
        """A pod that tolerates a cordon, as a DaemonSet's do, is tried again on the nodes that others cannot use."""
        bars = {node.barred_by for node in self.snapshot.nodes if node.barred_by}
        verdicts: list[Verdict] = []
        retried: dict[int, Verdict] = {}
        for verdict in super().of_work_that_wants_a_node(evidence, about):
            tolerations = self.allocation.work[verdict.work].tolerations
            tolerates_a_bar = not all(untolerated(bar, tolerations) for bar in bars)
            if tolerates_a_bar and Group.ON_ITS_WAY not in verdict.reason.groups and verdict.work not in retried:
                retried[verdict.work] = verdict
            else:
                verdicts.append(verdict)
        if not retried:
            return verdicts
        for second in self.of(self._barred_nodes_with(retried)).of_work_that_wants_a_node(evidence, None):
            first = retried[second.work]
            has_nowhere_else = first.reason is Reason.UNHEALTHY and Group.NEVER not in second.reason.groups
            starts_there = second.reason in (Reason.FITS, Reason.PREEMPTING)
            verdicts.append(second if has_nowhere_else or starts_there else replace(first, count=second.count))
        return verdicts

    def _barred_nodes_with(self, retried: dict[int, Verdict]) -> Snapshot:
        snapshot = self.snapshot
        nodes = tuple(
            replace(node, state=NodeState.READY, taints=node.taints + node.barred_by, barred_by=())
            for node in snapshot.nodes
            if node.barred_by
        )
        counts = {index: verdict.count for index, verdict in retried.items()}
        work = [replace(entry, count=counts.get(index, 0)) for index, entry in enumerate(snapshot.work)]
        return replace(snapshot.with_work(work), nodes=nodes, node_types=())
