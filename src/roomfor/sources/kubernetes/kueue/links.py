"""Which job and which pods each Workload stands for."""

from collections import defaultdict
from dataclasses import replace as with_fields

from msgspec.structs import replace

from roomfor.sources.kubernetes.kueue.objects import Workload
from roomfor.sources.kubernetes.objects.core import DatedCondition, condition
from roomfor.sources.kubernetes.pods.summary import Parent, PodSummary
from roomfor.sources.kubernetes.reading.inventory import KUEUE_WORKLOAD, POD, Inventory

_JOBSET = "jobset.sigs.k8s.io/jobset-name"
_POD_GROUP = "kueue.x-k8s.io/pod-group-name"


def holds_true(workload: Workload, name: str) -> DatedCondition | None:
    found = condition(workload.status.conditions, name)
    return found if found and found.status == "True" else None


def owner_of(workload: Workload) -> Parent:
    """The Workload of a group of plain pods is owned by them all, and is named after the group."""
    metadata = workload.metadata
    owners = metadata.owner_references
    if not owners or len(owners) > 1:
        return Parent(metadata.namespace, "Workload", metadata.name)
    return Parent(metadata.namespace, "pod" if owners[0].kind == "Pod" else owners[0].kind, owners[0].name)


class Links:
    """`inventory` has each pod under its Workload's owner: the RayJob, say, and not the RayCluster that it made."""

    def __init__(self, inventory: Inventory) -> None:
        self.workloads: dict[str, Workload] = {
            key: read for key, read in inventory.by_name(KUEUE_WORKLOAD).items() if not holds_true(read, "Finished")
        }
        self.pods: defaultdict[str, list[PodSummary]] = defaultdict(list)
        self.inventory = inventory
        # An elastic job that grows has two Workloads. Its gated pods belong to the one that waits.
        self._waiting: dict[Parent, str] = {}
        self._admitted: dict[Parent, str] = {}
        for key, workload in self.workloads.items():
            for owner in workload.metadata.owner_references:
                parent = Parent(workload.metadata.namespace, owner.kind, owner.name)
                (self._admitted if holds_true(workload, "Admitted") else self._waiting)[parent] = key
        self.owners = {*self._waiting, *self._admitted}
        if self.workloads:
            self.inventory = with_fields(
                inventory, kept=inventory.kept | {POD: list(map(self._linked, inventory.pods))}
            )

    def _linked(self, pod: PodSummary) -> PodSummary:
        if (key := self._workload_of(pod)) is None:
            return pod
        owner = owner_of(self.workloads[key])
        is_a_replica = owner.kind in ("pod", "Workload") and pod.parent is not None and pod.parent.kind != "pod"
        pod = replace(pod, parent=pod.parent if is_a_replica else owner, workload=key)
        self.pods[key].append(pod)
        return pod

    def _workload_of(self, pod: PodSummary) -> str | None:
        is_gated = pod.pending is not None and bool(pod.pending.spec.scheduling_gates)
        for owners in (self._waiting, self._admitted) if is_gated else (self._admitted, self._waiting):
            for parent in _possible_owners(pod):
                if parent in owners:
                    return owners[parent]
        named = (f"{pod.namespace}/{name}" for name in (pod.workload, pod.labels.get(_POD_GROUP)) if name)
        return next((key for key in named if key in self.workloads), None)


def _possible_owners(pod: PodSummary) -> list[Parent]:
    owners = [Parent(pod.namespace, "Pod", pod.name)]
    if jobset := pod.labels.get(_JOBSET):
        owners.append(Parent(pod.namespace, "JobSet", jobset))
    if pod.parent:
        owners.append(pod.parent)
    if pod.parent and pod.parent.kind == "RayCluster":  # a RayJob names its cluster JOB-abcde or JOB-raycluster-abcde
        owners.append(Parent(pod.namespace, "RayJob", pod.parent.name.rpartition("-")[0].removesuffix("-raycluster")))
    return owners
