"""Pods and Workloads that have been preempted, evicted or drained, from events and from their own conditions."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from roomfor.model.interruptions import Interruption
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.kueue.links import owner_of
from roomfor.sources.kubernetes.kueue.objects import Workload
from roomfor.sources.kubernetes.objects.core import Event, condition, seconds
from roomfor.sources.kubernetes.pods.events import AUTOSCALERS, time_of
from roomfor.sources.kubernetes.pods.summary import Parent, PodSummary
from roomfor.sources.kubernetes.reading.inventory import KUEUE_WORKLOAD

_MOST_KEPT = 2000  # the latest. Each is in every snapshot for the hour that its event lasts
_BY_SCHEDULER = re.compile(r"Preempted by (?:pod )?(\S+) on node (\S+)")
_BY_KUEUE = re.compile(r"\(UID: ([\w-]+)")
# What a controller adds to its own name to name a pod: a ReplicaSet's hash, an index, five random letters.
_SUFFIXES = tuple(map(re.compile, (r"-[a-z0-9]{5}$", r"-[0-9]+$", r"-[a-z0-9]{5,10}$")))
_KINDS: dict[str, Literal["preempted", "drained"]] = {
    "Preempted": "preempted",
    "PreemptionByScheduler": "preempted",
    "ScaleDown": "drained",
    "EvictionByEvictionAPI": "drained",
}


def interruptions(context: Context) -> tuple[Interruption, ...]:
    reader = _Reader(context)
    found = {interruption.name: interruption for interruption in reader.of_leaving_pods()}
    for interruption in reader.of_events():
        if leaving := found.get(interruption.name):  # the pod itself knows its job, node and priority
            interruption = replace(interruption, job=leaving.job, node=leaving.node, priority=leaving.priority)
        found[interruption.name] = interruption
    latest = sorted([*found.values(), *reader.of_workloads()], key=lambda interruption: interruption.at or 0)
    return tuple(latest[-_MOST_KEPT:])


class _Reader:
    def __init__(self, context: Context) -> None:
        self._context, self._pods = context, context.inventory.pods

    def of_leaving_pods(self) -> Iterator[Interruption]:
        for pod in self._pods:
            if said := pod.disruption:
                yield Interruption(
                    pod.full_name,
                    _KINDS.get(said.reason, "evicted"),
                    seconds(said.last_transition_time),
                    self._context.jobs.id(pod.parent),
                    (pod.name, f"pod/{pod.name}"),
                    pod.node,
                    pod.priority,
                    note=said.message or None,
                )

    def of_events(self) -> Iterator[Interruption]:
        for subject, event in self._context.events.interrupting.items():
            if subject.kind == "Pod" and not event.message.startswith("Cancelling"):
                yield self._of_event(subject, event)

    def of_workloads(self) -> Iterator[Interruption]:
        workloads: list[Workload] = self._context.inventory.kept[KUEUE_WORKLOAD]
        by_uid = {workload.metadata.uid: workload for workload in workloads}
        for workload in workloads:
            evicted = condition(workload.status.conditions, "Evicted")
            if evicted is None or evicted.status != "True":
                continue
            owner, named = owner_of(workload), _BY_KUEUE.search(evicted.message)
            winner = by_uid.get(named[1]) if named else None
            yield Interruption(
                f"{owner.namespace}/{owner.name}",
                "preempted" if evicted.reason == "Preempted" else "evicted",
                seconds(evicted.last_transition_time),
                self._context.jobs.id(owner),
                (owner.name,),
                priority=workload.spec.priority,
                by=f"{winner.metadata.namespace}/{owner_of(winner).name}" if winner else None,
                by_priority=winner.spec.priority if winner else None,
                note=evicted.message or None,
            )

    def _of_event(self, pod: Parent, event: Event) -> Interruption:
        owner = self._owner_of(pod)
        sibling = self._pod_by_owner.get(owner) if owner else None
        autoscaler = AUTOSCALERS.get(event.source.component)
        interruption = Interruption(
            f"{pod.namespace}/{pod.name}",
            "drained" if autoscaler else _KINDS.get(event.reason, "evicted"),
            time_of(event),
            self._context.jobs.id(owner),
            (pod.name, f"pod/{pod.name}"),
            event.source.host or None,
            sibling.priority if sibling else None,  # its owner makes all its pods alike
            by=autoscaler or ("the kubelet" if event.source.component == "kubelet" else None),
            note=event.message,
        )
        if (said := _BY_SCHEDULER.match(event.message)) is None:
            return interruption
        name = f"{event.related.namespace}/{event.related.name}" if event.related else said[1]
        winner = self._pod_by_key.get(name)
        by = winner.full_name if winner else name if "/" in name else None
        return replace(interruption, node=said[2], by=by, by_priority=winner.priority if winner else None, note=None)

    def _owner_of(self, pod: Parent) -> Parent | None:
        """The pod may be gone, and an event does not name its owner. Its name then tells."""
        if alive := self._pod_by_key.get(f"{pod.namespace}/{pod.name}"):
            return alive.parent
        name = pod.name
        for suffix in _SUFFIXES:
            name = suffix.sub("", name)
            if owner := self._owner_by_name.get((pod.namespace, name)):
                return owner
        return None

    @cached_property
    def _pod_by_key(self) -> dict[str, PodSummary]:
        return {key: pod for pod in self._pods for key in (pod.full_name, pod.uid) if key}

    @cached_property
    def _pod_by_owner(self) -> dict[Parent | None, PodSummary]:
        return {pod.parent: pod for pod in self._pods}

    @cached_property
    def _owner_by_name(self) -> dict[tuple[str, str], Parent]:
        return {(parent.namespace, parent.name): parent for parent in self._context.jobs.parents}
