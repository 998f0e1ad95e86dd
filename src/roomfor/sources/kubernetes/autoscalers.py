"""Signs that something adds nodes for pending pods, so that today's nodes do not decide what can ever run."""

from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.pods.events import AUTOSCALERS
from roomfor.sources.kubernetes.reading.inventory import AUTOSCALER_STATUS, NODE_POOL

_KARPENTER, _CLUSTER_AUTOSCALER = AUTOSCALERS["karpenter"], AUTOSCALERS["cluster-autoscaler"]
_KARPENTER_LABELS = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")


def node_autoscaler(context: Context) -> str | None:
    inventory = context.inventory
    if context.events.autoscaler:
        return context.events.autoscaler
    if inventory.kept[NODE_POOL] or any(
        key in node.empty.labels for node in inventory.nodes for key in _KARPENTER_LABELS
    ):
        return _KARPENTER
    taints = (taint for node in inventory.nodes for taint in node.all_taints)
    if inventory.kept[AUTOSCALER_STATUS] or any(taint.key.endswith("ClusterAutoscaler") for taint in taints):
        return _CLUSTER_AUTOSCALER
    # Its own pod. A chart may put the cloud first, as in aws-cluster-autoscaler.
    apps = {pod.labels.get("app.kubernetes.io/name") or pod.labels.get("app", "") for pod in inventory.pods}
    return next((title for name, title in AUTOSCALERS.items() if any(app.endswith(name) for app in apps)), None)
