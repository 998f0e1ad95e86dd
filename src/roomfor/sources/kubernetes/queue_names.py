"""One name for each queue, though a namespace, a ClusterQueue and a cohort may share theirs."""

from roomfor.sources.kubernetes.pods.summary import PodSummary
from roomfor.sources.kubernetes.reading.inventory import CLUSTER_QUEUE, COHORT, VOLCANO_QUEUE, Inventory


class QueueNames:
    """A ClusterQueue keeps its name. Of the others, one whose name is taken gets its kind in front."""

    def __init__(self, inventory: Inventory) -> None:
        cluster_queues = inventory.by_name(CLUSTER_QUEUE)
        self._above_cohorts = set(cluster_queues)
        cohorts = {*inventory.by_name(COHORT), *(each.spec.parent for each in cluster_queues.values())}
        self._above_volcano = self._above_cohorts | cohorts
        self._above_namespaces = self._above_volcano | set(inventory.by_name(VOLCANO_QUEUE))
        self.of_pod: dict[str, str] = {}  # by full name, for the pods that Kueue or Volcano has queued

    def of(self, pod: PodSummary) -> str:
        return (self.of_pod and self.of_pod.get(pod.full_name)) or self.namespace(pod.namespace)

    def cohort(self, name: str) -> str:
        return f"cohort:{name}" if name in self._above_cohorts else name

    def volcano(self, name: str) -> str:
        return f"volcano:{name}" if name in self._above_volcano else name

    def namespace(self, name: str) -> str:
        return f"namespace:{name}" if name in self._above_namespaces else name
