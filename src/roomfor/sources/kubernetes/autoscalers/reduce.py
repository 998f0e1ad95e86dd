"""All that is known of what adds nodes to a cluster."""

from collections.abc import Iterator, Sequence

from roomfor.model.node_pools import CLUSTER_AUTOSCALER, KARPENTER, DaemonSet, NodeAutoscaling
from roomfor.model.nodes import Node
from roomfor.model.resources import ONE_POD
from roomfor.sources.kubernetes.autoscalers.cluster_autoscaler import Groups
from roomfor.sources.kubernetes.autoscalers.karpenter import POOL_LABEL, Karpenter
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.objects.selectors import node_selectors, tolerations
from roomfor.sources.kubernetes.pods.events import AUTOSCALERS
from roomfor.sources.kubernetes.pods.requests import requests_of
from roomfor.sources.kubernetes.reading.inventory import (
    AUTOSCALER_STATUS,
    DAEMON_SET,
    NODE_CLAIM,
    NODE_POOL,
    PROVISIONING_REQUEST,
)

_KARPENTER_LABELS = (POOL_LABEL, "karpenter.sh/provisioner-name")


class Autoscalers:
    def __init__(self, context: Context) -> None:
        self._context, self._karpenter, self._groups = context, Karpenter(context), Groups(context)
        self.warnings = self._groups.warnings
        self.autoscaling = self._autoscaling()

    def with_new_nodes(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        return self._karpenter.with_new_nodes(nodes, self.autoscaling) if self.autoscaling else tuple(nodes)

    def _autoscaling(self) -> NodeAutoscaling | None:
        if (autoscaler := self._autoscaler()) is None:
            return None
        karpenter, groups, inventory = self._karpenter, self._groups, self._context.inventory
        pools = (*karpenter.pools(), *groups.pools())
        new_nodes = (*karpenter.new_nodes(), *groups.new_nodes(), *groups.requested_nodes())
        # A dump cannot show that it was asked for NodeClaims and found none, but a pool with no node has none.
        sees_claims = inventory.has(NODE_CLAIM) or not any(pool.used for pool in pools if pool.autoscaler == KARPENTER)
        return NodeAutoscaling(
            autoscaler,
            pools,
            new_nodes if new_nodes or (pools and sees_claims) else None,
            tuple(karpenter.types()),
            tuple(self._daemon_sets()) if inventory.kept[NODE_POOL] else (),
        )

    def _autoscaler(self) -> str | None:
        """Any sign will do, since today's nodes then do not decide what can ever run."""
        inventory = self._context.inventory
        if inventory.kept[NODE_POOL] or inventory.kept[NODE_CLAIM]:
            return KARPENTER
        if inventory.kept[AUTOSCALER_STATUS] or inventory.kept[PROVISIONING_REQUEST]:
            return CLUSTER_AUTOSCALER
        for event in self._context.events.of_autoscalers.values():
            return AUTOSCALERS[event.source.component]
        if any(key in node.empty.labels for node in inventory.nodes for key in _KARPENTER_LABELS):
            return KARPENTER
        if any(taint.key.endswith("ClusterAutoscaler") for node in inventory.nodes for taint in node.all_taints):
            return CLUSTER_AUTOSCALER
        # Its own pod. A chart may put the cloud first, as in aws-cluster-autoscaler.
        apps = {pod.labels.get("app.kubernetes.io/name") or pod.labels.get("app", "") for pod in inventory.pods}
        return next((title for name, title in AUTOSCALERS.items() if any(app.endswith(name) for app in apps)), None)

    def _daemon_sets(self) -> Iterator[DaemonSet]:
        for daemon_set in self._context.inventory.kept[DAEMON_SET]:
            spec = daemon_set.spec.template.spec
            size = self._context.gpus.unified(requests_of(spec)) + ONE_POD
            yield DaemonSet(size, node_selectors(spec), tolerations(spec.tolerations))
