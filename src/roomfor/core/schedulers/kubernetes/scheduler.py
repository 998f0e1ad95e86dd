"""kube-scheduler, and what the API server does to a new pod before that sees it."""

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from roomfor.core.admission.quotas import QuotaUsage
from roomfor.core.explain.explainer import Evidence
from roomfor.core.explain.verdict import Verdict
from roomfor.core.placement.room import Room
from roomfor.core.schedulers.base import Scheduler
from roomfor.core.schedulers.kubernetes.explain import KubeExplainer
from roomfor.core.schedulers.kubernetes.node_pools.growth import Growth
from roomfor.core.schedulers.kubernetes.volcano import with_volcanos_doubts
from roomfor.core.schedulers.new_work import Capacity, put_in, renamed, resized
from roomfor.errors import InputError
from roomfor.model.constraints import Labels
from roomfor.model.facts import Fact
from roomfor.model.gpu_models import model_of_label
from roomfor.model.holders import each_with
from roomfor.model.kubernetes import PendingPod, PriorityClass
from roomfor.model.nodes import Node
from roomfor.model.queues import VOLCANO_QUEUE, Queue
from roomfor.model.resources import CPU, GPU, ONE_POD, PODS, UNIT, Resources, is_bytes
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Work
from roomfor.spelling import near_spelling

_HIGHEST_PRIORITY = 2**31 - 1


class KubeScheduler(Scheduler):
    explainer_type = KubeExplainer

    def __init__(self, snapshot: Snapshot) -> None:
        # A source counts pods' slots only where a pending pod could lack one. A request to `fit` may be the first.
        needs_slots = any(PODS in pod.resources for pod in snapshot.demands)
        if needs_slots and not any(PODS in pod.resources for pod in snapshot.holders):
            snapshot = replace(snapshot, holders=each_with(snapshot.holders, ONE_POD))
        super().__init__(snapshot)

    def with_new_nodes(self, verdicts: Iterable[Verdict], evidence: Evidence) -> Iterable[Verdict]:
        autoscaling = self.snapshot.kubernetes.autoscaling
        return Growth(self.snapshot, autoscaling).verdicts(verdicts, evidence) if autoscaling else verdicts

    def possible_nodes(self) -> list[Node]:
        """A pool that has no node yet may still name its models of GPU."""
        nodes, autoscaling = super().possible_nodes(), self.snapshot.kubernetes.autoscaling
        one_gpu = Resources({GPU: UNIT})
        for pool in autoscaling.pools if autoscaling else ():
            listed = (term for term in pool.requirements if term.lists_values)
            pairs = (*pool.labels.items(), *((term.key, value) for term in listed for value in term.values))
            named = (Labels({key: value}) for key, value in pairs if model_of_label(key, value))
            if not any(pool.labels.items() <= node.labels.items() for node in self.snapshot.nodes):
                nodes += [Node(pool.name, one_gpu, one_gpu, labels=labels, taints=pool.taints) for labels in named]
        return nodes

    def submit(self, work: Work, queue: Queue | None, priority: str | int | None) -> Work:
        work = self.as_pod(work, priority)
        if queue:
            work = put_in(queue, work, queue.selectors, queue.quotas)
        if queue and queue.kind == VOLCANO_QUEUE:  # kube-scheduler's preemption is not Volcano's
            work = replace(work, kubernetes=PendingPod())
        if queue and queue.kind == "namespace" and not queue.closed:
            work = _in_namespace(work, queue, self.snapshot)
        return _with_pod_slot(Room.of([node for node in self.snapshot.nodes if node.usable and node.count]), work)

    def refused_after_admission(self, work: Work) -> Work | None:
        """A queue in front knows nothing of the namespace's own limits, which the API server applies to each pod."""
        namespace, slash, _ = (work.queue or "").partition("/")
        namespaces = (queue for queue in self.snapshot.queues if queue.kind == "namespace")
        queue = next((queue for queue in namespaces if queue.name.rpartition(":")[2] == namespace), None)
        if not (slash and queue and isinstance(work, Gang)):
            return None
        pods = Gang(work.name, work.bundles, selector=work.selector, tolerations=work.tolerations, kind=work.kind)
        made = KubeScheduler.submit(self, pods, queue, work.priority)
        return None if made.wants_a_node and QuotaUsage(self.snapshot.quotas).admits(made, 1) else made

    def capacity(self, verdicts: Sequence[Verdict]) -> Capacity:
        return with_volcanos_doubts(super().capacity(verdicts), self.snapshot, verdicts)

    def as_pod(self, work: Work, priority: str | int | None) -> Work:
        rank = _priority_class(priority, self.snapshot)
        work = renamed(work, {"cpu": CPU})
        # The scheduler preempts nothing to free a claimed device, whose class has no slash in its name.
        claims_gpus = GPU in work.resources and any("/" not in alias for alias, _ in self.snapshot.aliases)
        return replace(work, priority=rank.value, kubernetes=PendingPod(preempts=rank.preempts and not claims_gpus))


def _priority_class(written: str | int | None, snapshot: Snapshot) -> PriorityClass:
    classes = {known.name: known for known in snapshot.kubernetes.priority_classes}
    if written is None:
        return classes.get("", PriorityClass("", 0))
    text = str(written).strip()
    if text and text in classes:
        return classes[text]
    if text.removeprefix("-").isdecimal() and len(text) < 12 and abs(int(text)) <= _HIGHEST_PRIORITY:
        return PriorityClass(text, int(text))
    advice = near_spelling(text, filter(None, classes))
    raise InputError(f"The priority '{text}' is neither a 32-bit number nor a PriorityClass that was read.{advice}")


def _in_namespace(work: Work, queue: Queue, snapshot: Snapshot) -> Work:
    """Each pod is taken to have one container, whose limit is its request unless a LimitRange gives a higher one."""
    defaults = queue.kubernetes
    work = resized(work, lambda size: Resources({**defaults.requests, **size}))
    limited = {name for quota in snapshot.quotas if quota.name in queue.quotas for name in quota.limit}
    charges = []
    for need, count in work.members:
        bounds = need.resources + (defaults.limits - need.resources)
        charge = under_quota_names(need.resources, limited) + ONE_POD
        charge += Resources(
            {f"limits.{name.lower()}": amount for name, amount in bounds.items() if name == CPU or is_bytes(name)}
        )
        charges.append((charge, count))
        if missing := [name for name in defaults.required if name not in charge]:
            what = missing[0].removeprefix("limits.")
            return work.held(Fact("new_pod_must_specify", namespace=queue.name, resource=what))
        if short := defaults.least - need.resources:
            return work.held(Fact("new_pod_under_minimum", namespace=queue.name, resource=min(short)))
    return replace(work, charge=Resources.total(charges))


def _with_pod_slot(room: Room, work: Work) -> Work:
    """Each copy is a pod, which nodes and quotas count. That is spelled out where it matters."""
    if not isinstance(work, Demand) or PODS in work.resources or not room.table.total(PODS).any():
        return work
    pod = replace(work, resources=work.resources + ONE_POD)
    could_run_out = (room.free(PODS) // UNIT < room.copies(work.need).clip(min=1)).any()
    return pod if could_run_out else replace(work, charge=work.charge or pod.resources)


def under_quota_names(resources: Resources, known: Collection[str]) -> Resources:
    """Where cards of several kinds exist, a quota counts them by the vendor's name. GPU then means the one it has."""
    vendors = [name for name in known if name.endswith("/gpu")]
    if GPU in known or GPU not in resources or len(vendors) != 1:
        return resources
    return Resources({vendors[0] if name == GPU else name: amount for name, amount in resources.items()})
