"""The running pods that are bound up with a pending one: those that own it, wait for it, or give way to it."""

import re
from collections import defaultdict
from functools import cached_property

from roomfor.lazy import remembered
from roomfor.model.kubernetes import Rollout
from roomfor.sources.kubernetes.pods.holders import Owners
from roomfor.sources.kubernetes.pods.summary import Parent, PodSummary
from roomfor.sources.kubernetes.reading.inventory import Inventory

_TEMPLATE_HASH = "pod-template-hash"
# Operators of distributed jobs give each pod a role, as in training.kubeflow.org/replica-type. All roles must meet.
_ROLE_LABELS = ("/replica-type", "/job-role", "/task-spec")
_NUMBER = re.compile(r"([0-9]{1,10})(%?)")


class Kin:
    def __init__(self, inventory: Inventory, owners: Owners) -> None:
        self._inventory, self._owners = inventory, owners

    def ancestors(self, pod: PodSummary) -> tuple[str, ...]:
        """The nearest first."""
        above = self._owners.lineage(pod.parent)
        return tuple(f"{owner.namespace}/{owner.name}" for owner in above if owner.kind == "Pod")

    def waiters(self, pod: PodSummary) -> tuple[str, ...]:
        if pod.parent is None:
            return ()
        if owning := self.ancestors(pod)[:1]:
            siblings = self._names_of_bound(pod.parent)
            # A leader needs its whole StatefulSet of workers. A driver gets on with any one executor.
            return (*owning, *siblings) if pod.parent.kind == "StatefulSet" or not siblings else ()
        has_a_role = any(key.endswith(_ROLE_LABELS) for key in pod.labels)
        return self._names_of_bound(pod.parent) if has_a_role else ()

    def rollout(self, pod: PodSummary) -> Rollout | None:
        if pod.parent is None or pod.parent.kind != "Deployment" or _TEMPLATE_HASH not in pod.labels:
            return None
        return self._rollout(pod.parent, pod.labels[_TEMPLATE_HASH], pod.created_at)

    def old_pods(self, pod: PodSummary) -> list[PodSummary]:
        rollout = self.rollout(pod)
        return [other for other in self._bound[pod.parent] if other.full_name in rollout.old_pods] if rollout else []

    @remembered
    def _rollout(self, deployment: Parent, template: str, created_at: float | None) -> Rollout | None:
        pods = self._bound[deployment]
        old = [pod for pod in pods if pod.labels.get(_TEMPLATE_HASH, template) != template]
        if not old or not all(self._is_older(pod, deployment, template, created_at) for pod in old):
            return None
        names, workload = tuple(pod.full_name for pod in old), self._owners.workload(deployment)
        if workload is None:
            return Rollout(names)
        spec = workload.spec
        number = _NUMBER.fullmatch(str(spec.strategy.rolling_update.max_unavailable))
        if spec.paused or spec.strategy.type != "RollingUpdate" or number is None:
            return None
        allowed = int(number[1]) * spec.replicas // 100 if number[2] else int(number[1])
        unavailable = spec.replicas - sum(pod.ready for pod in pods)
        # With fewer unavailable than it allows, the controller gives up an old pod by itself.
        return Rollout(names, min(unavailable + 1, spec.replicas)) if unavailable >= allowed else None

    def _is_older(self, pod: PodSummary, deployment: Parent, template: str, created_at: float | None) -> bool:
        """By revision where the ReplicaSets were read, and otherwise by the pods' ages."""
        old, new = (self._revision(deployment, name) for name in (pod.labels[_TEMPLATE_HASH], template))
        return old < new if old and new else (pod.created_at or 0) <= (created_at or 0)

    def _revision(self, deployment: Parent, template: str) -> int | None:
        read = self._owners.workload(Parent(deployment.namespace, "ReplicaSet", f"{deployment.name}-{template}"))
        number = _NUMBER.fullmatch(read.metadata.annotations.revision) if read else None
        return int(number[1]) if number else None

    @remembered
    def _names_of_bound(self, parent: Parent) -> tuple[str, ...]:
        return tuple(pod.full_name for pod in self._bound[parent])

    @cached_property
    def _bound(self) -> defaultdict[Parent | None, list[PodSummary]]:
        pods = defaultdict(list)
        for pod in self._inventory.pods:
            if pod.node and not pod.terminating:
                pods[pod.parent].append(pod)
        return pods
