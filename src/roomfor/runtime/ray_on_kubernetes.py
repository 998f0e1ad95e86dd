"""Ray on Kubernetes: a task that waits for a worker is explained down to why that worker's pod is pending."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from roomfor.core.decide import decide
from roomfor.model.facts import Fact
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import NOTHING
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Work
from roomfor.sources.base import Source
from roomfor.sources.kubernetes.pods.summary import PodSummary
from roomfor.sources.kubernetes.reading.inventory import Inventory
from roomfor.sources.kubernetes.reduce import snapshot_of
from roomfor.sources.kubernetes.source import KubernetesSource
from roomfor.sources.kubernetes.workloads.ray_pods import future_node, is_worker, ray_clusters
from roomfor.views import words
from roomfor.views.why.answer import Waiting, waiting_entries


class RayOnKubernetes:
    """Ray's snapshot, in which each pending worker pod is a starting node and a waiting entry."""

    def __init__(self, ray: Source, kubernetes: KubernetesSource) -> None:
        self._ray, self._kubernetes = ray, kubernetes

    def observe(self, *, names: bool = False) -> Snapshot:
        return with_pending_pods(self._ray.observe(names=names), self._kubernetes.inventory(), time.time())

    def close(self) -> None:
        self._ray.close()
        self._kubernetes.close()


def with_pending_pods(ray: Snapshot, inventory: Inventory, now: float) -> Snapshot:
    joined = [node for node in ray.nodes if node.state is not NodeState.STARTING]
    pods, warnings = _pods_of_this_cluster(joined, inventory)
    ray = replace(ray, warnings=(*ray.warnings, *inventory.warnings, *warnings))
    names = {node.instance_id for node in joined}
    pending = {pod.full_name: pod.pending for pod in pods if pod.pending and is_worker(pod) and pod.name not in names}
    if not pending:
        return ray
    sizes = {node.type: node.resources for node in joined if not node.head}
    sizes |= {node_type.name: node_type.resources for node_type in ray.node_types}
    nodes, entries = [], []
    for demand, members, waiting in _explained(snapshot_of(inventory, now), set(pending)):
        cause = _cause(waiting)
        for pod in map(pending.__getitem__, members):
            node = future_node(pod, sizes.get(pod.metadata.labels.get("ray.io/group", ""), NOTHING))
            nodes.append(replace(node, note=f"its pod waits in Kubernetes, {cause}"))
        entries.append(
            Demand(
                members[0] if len(members) == 1 else demand.name,
                demand.resources if isinstance(demand, Demand) else demand.bundles[-1],
                len(members),
                kind="worker pod",
                state="starting" if demand.state == "starting" else "held",
                awaiting=demand.awaiting if demand.state == "starting" else (Fact.text(f"Kubernetes, {cause}"),),
                ids=(*members, *(pending[name].metadata.name for name in members)),
                waiting_seconds=demand.waiting_seconds,
                trouble=demand.trouble,
            )
        )
    return replace(ray, nodes=(*_without(ray.nodes, nodes), *nodes), demands=(*ray.demands, *entries))


def _pods_of_this_cluster(nodes: Sequence[Node], inventory: Inventory) -> tuple[list[PodSummary], list[str]]:
    """KubeRay gives Ray each pod's name as its instance id. Without that, addresses tell, or there is just one."""
    clusters = ray_clusters(pod for pod in inventory.pods if inventory.shows(pod.namespace))
    names, addresses = {node.instance_id for node in nodes}, {node.address for node in nodes}
    scores = {
        cluster: sum(2 * (pod.name in names) + (pod.address in addresses) for pod in pods)
        for cluster, pods in clusters.items()
    }
    best = [cluster for cluster, score in scores.items() if score == max(scores.values())]
    if not best:
        return [], ["Kubernetes shows no pod of any RayCluster. Check --context and -n."]
    if len(best) > 1:
        return [], [f"This Ray could be any of the RayClusters {words.listed(best, 'or')}. Name its namespace with -n."]
    guess = f"No Ray node matches a pod, so this Ray is taken to be {best[0]}, the only RayCluster in view."
    return clusters[best[0]], [] if scores[best[0]] else [guess]


def _explained(kubernetes: Snapshot, wanted: set[str]) -> Iterator[tuple[Work, list[str], Waiting]]:
    """Where only some pods of an entry fit, its pods are dealt out among its verdicts. A gang's share one."""
    work = kubernetes.work
    left = {index: [name for name in dict.fromkeys(each.ids) if name in wanted] for index, each in enumerate(work)}
    report = decide(kubernetes, "fast", evidence=frozenset(index for index, names in left.items() if names))
    verdicts = [verdict for verdict in report.verdicts if left[verdict.work]]
    for verdict, waiting in zip(verdicts, waiting_entries(verdicts, report), strict=True):
        pods = verdict.count if isinstance(work[verdict.work], Demand) else len(left[verdict.work])
        members, left[verdict.work] = left[verdict.work][:pods], left[verdict.work][pods:]
        if members:
            yield work[verdict.work], members, waiting


def _cause(waiting: Waiting) -> str:
    sentences = [f"reason {waiting.reason}: {waiting.message}"]
    sentences += [f"In the way: {holder.message}." for holder in (waiting.holders or [])[:1]]
    sentences += [f"To start the pod: {', or '.join(waiting.remedies)}."] if waiting.remedies else []
    return " ".join(sentences).removesuffix(".")


def _without(nodes: Sequence[Node], pods: Sequence[Node]) -> Iterator[Node]:
    """Ray's nodes, less those that its autoscaler has announced and that these pods now stand for."""
    names = {pod.name for pod in pods}
    announced = {node.instance_id for node in nodes}
    unclaimed = Counter(pod.type for pod in pods if pod.name not in announced)
    for node in nodes:
        if node.state is not NodeState.STARTING:
            yield node
        elif node.instance_id not in names:
            same = min(node.count, unclaimed[node.type])
            unclaimed[node.type] -= same
            if node.count > same:
                yield replace(node, count=node.count - same)
