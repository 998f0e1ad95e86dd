"""Bound pods as holders, with what it would take to stop each."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache

from roomfor.lazy import remembered
from roomfor.model.constraints import NO_LABELS, Labels
from roomfor.model.holders import Holder, Owner
from roomfor.model.kubernetes import NO_BOUND_POD, BoundPod
from roomfor.model.record import MAX_COUNT
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.objects.core import Workload
from roomfor.sources.kubernetes.pods.budgets import budgets_by_pod
from roomfor.sources.kubernetes.pods.summary import Parent, PodSummary, parent_of
from roomfor.sources.kubernetes.pods.troubles import trouble_of
from roomfor.sources.kubernetes.reading.inventory import BUDGET, POD_AUTOSCALER, Inventory

_SYSTEM_CRITICAL = 2_000_000_000  # the priority of system-cluster-critical; no user's class reaches it
_SCALED = ("Deployment", "ReplicaSet", "StatefulSet")
_UNENDING = (*_SCALED, "DaemonSet")
_BUILT_IN = (*_UNENDING, "Job", "CronJob", "Pod", "pod", "Workload")
_CONTROLLERS = ("kubernetes.io", "k8s.io", "ray.io", "kubeflow.org", "argoproj.io", "volcano.sh")
_GROUP_INDEX = "leaderworkerset.sigs.k8s.io/group-index"


class Owners:
    """Who would make a pod again, and how it is told not to."""

    def __init__(self, inventory: Inventory) -> None:
        self._workloads = {
            Parent(workload.metadata.namespace, kind, workload.metadata.name): workload
            for kind, workload in inventory.workloads
        }

        self._inventory = inventory
        self.autoscalers = {
            Parent(read.metadata.namespace, read.spec.scale_target_ref.kind, read.spec.scale_target_ref.name): (
                f"HorizontalPodAutoscaler {read.metadata.namespace}/{read.metadata.name}"
            )
            for read in inventory.kept[POD_AUTOSCALER]
        }

    def workload(self, parent: Parent) -> Workload | None:
        return self._workloads.get(parent)

    @remembered
    def lineage(self, parent: Parent | None) -> tuple[Parent, ...]:
        """The owner, its owner and so on, as far as they were read. An owner may be a pod, as Spark's driver is."""
        chain: list[Parent] = []
        while parent is not None and parent not in chain:
            chain.append(parent)
            if parent.kind == "Pod":
                parent = self._parents_of_pods.get((parent.namespace, parent.name))
            else:
                workload = self._workloads.get(parent)
                parent = parent_of(workload.metadata) if workload else None
        return tuple(chain)

    @cached_property
    def _parents_of_pods(self) -> dict[tuple[str, str], Parent | None]:
        return {(pod.namespace, pod.name): pod.parent for pod in self._inventory.pods}

    @remembered
    def of(self, parent: Parent | None, is_queued: bool) -> Owner | None:
        if parent is None or parent.kind in ("pod", "Workload"):  # plain pods, which only go by that name
            return None
        if (top := self.lineage(parent)[-1]).kind not in _BUILT_IN:  # an operator, as below
            return Owner(top.kind, f"{top.namespace}/{top.name}")
        workload = self._workloads.get(parent)
        above = parent_of(workload.metadata) if workload else None
        if above and above.kind != "CronJob":  # an operator, which would undo any change to what it made
            return Owner(above.kind, f"{above.namespace}/{above.name}")
        name = f"{parent.namespace}/{parent.name}"
        if parent.kind in _SCALED:
            return Owner(parent.kind, name, "replicas", workload.spec.replicas if workload else None)
        # Kueue resumes a Job that it has admitted.
        return Owner(parent.kind, name, "spec.suspend" if parent.kind == "Job" and not is_queued else None)


def holders(context: Context, owners: Owners) -> Iterator[Holder]:
    bound = [pod for pod in context.inventory.pods if pod.node]
    budgets = budgets_by_pod(context.inventory.kept[BUDGET], bound)
    gone_at = _sizes_without(bound)
    shared = {NO_BOUND_POD: NO_BOUND_POD}  # most of 150,000 pods are equal in this
    owning = {pod.parent for pod in context.inventory.pods if pod.parent and pod.parent.kind == "Pod"}
    for pod in bound:
        name, parent = pod.full_name, pod.parent
        stuck = (pod.pending or pod.crashing) is not None and trouble_of(pod, context.events) is not None
        owner = owners.of(parent, name in context.queues.of_pod)
        context.jobs.running[parent] += 0 if pod.pending or pod.terminating or stuck else 1
        if owning and (itself := Parent(pod.namespace, "Pod", pod.name)) in owning:
            context.jobs.running[itself] += 1  # a driver is a part of the job that its pods form
        overdue = pod.overdue_seconds(context.now) if pod.terminating else None
        facts = BoundPod(
            fixed=pod.static or pod.is_daemon,
            critical=pod.priority >= _SYSTEM_CRITICAL,
            leaving=pod.terminating,
            stuck=stuck,
            budget=budgets.get(name),
            gone_at=gone_at.get(name) if owner and owner.setting == "replicas" else None,
            replica=replica_of(pod) if _GROUP_INDEX in pod.labels else None,
            autoscaler=owners.autoscalers.get(parent)
            if owners.autoscalers and parent and owner and owner.setting
            else None,
            overdue_seconds=overdue,
        )
        yield Holder(
            name,
            pod.node,
            context.gpus.on(pod.node, pod.requests),
            _kind(pod, stuck),
            ids=(pod.name, f"pod/{pod.name}"),
            job=context.jobs.id(parent),
            queue=context.queues.of(pod),
            age_seconds=context.age(pod.created_at),
            priority=pod.priority,
            owner=owner,
            ends=not (pod.static or overdue or (parent and parent.kind in _UNENDING)),
            comes_back=owner is not None,
            labels=_given_labels(pod.labels),
            kubernetes=shared.setdefault(facts, facts),
        )


def _given_labels(labels: dict[str, str]) -> Labels:
    return _shared(tuple(pair for pair in labels.items() if not _is_generated(pair[0]))) if labels else NO_LABELS


@lru_cache(4096)
def _shared(pairs: tuple[tuple[str, str], ...]) -> Labels:
    return Labels(dict(pairs))


@lru_cache(4096)
def _is_generated(label: str) -> bool:
    """Controllers label each pod with hashes, indexes and its owner's name, which say nothing of whose it is."""
    domain = label.rpartition("/")[0]
    is_of_a_controller = domain.endswith(_CONTROLLERS) and domain != "app.kubernetes.io"
    return is_of_a_controller or label.endswith(("hash", "uid", "index", "generation", "job-name", "-id", "-selector"))


def replica_of(pod: PodSummary) -> int | None:
    index = pod.labels.get(_GROUP_INDEX)
    return min(int(index), MAX_COUNT) if index and index.isdecimal() else None


def _kind(pod: PodSummary, stuck: bool) -> str:
    if pod.terminating:
        return "terminating pod"
    if stuck:
        return "failing pod"
    return "starting pod" if pod.pending else "pod"


def _sizes_without(bound: Sequence[PodSummary]) -> Mapping[str, int]:
    """For each replica, the largest size to which its owner can be scaled so that it goes."""
    siblings = defaultdict(list)
    for pod in bound:
        if pod.parent and pod.parent.kind in _SCALED and not pod.terminating:
            siblings[pod.parent].append(pod)
    sizes: dict[str, int] = {}
    for parent, pods in siblings.items():
        if parent.kind == "StatefulSet":  # the highest ordinals go first
            ordinals = ((pod, pod.name.rpartition("-")[2]) for pod in pods)
            sizes |= {pod.full_name: min(int(ordinal), MAX_COUNT) for pod, ordinal in ordinals if ordinal.isdecimal()}
        elif len({pod.labels.get("pod-template-hash") for pod in pods}) == 1:  # a rollout scales both its halves
            # Pods that have not started go first, then those that are not ready. Among equals, the user can choose.
            health = [0 if pod.pending else 2 if pod.ready else 1 for pod in pods]
            counts = Counter(health)
            kept = {level: sum(count for other, count in counts.items() if other >= level) - 1 for level in counts}
            sizes |= {pod.full_name: kept[level] for pod, level in zip(pods, health, strict=True)}
    return sizes
