"""Pods whose own workload has the room that they need, and the settings of that workload which give it up."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from roomfor.core.explain.changes import Change, Remedy, Resize
from roomfor.core.explain.cluster import Cluster, how_many
from roomfor.core.explain.deadlock import Deadlock, Deadlocks
from roomfor.core.schedulers.kubernetes.victims import Victims
from roomfor.model.holders import Holder, Owner
from roomfor.model.work import Demand, Work

_MOST_TRIED = 20  # old pods, or sizes


@dataclass(frozen=True, slots=True)
class StuckRollout(Deadlock):
    """The holders are the old pods."""


class EaseRollout(Change, frozen=True):
    action = "change_rollout"
    owner: Owner
    max_unavailable: int | None = None  # None: use the Recreate strategy


class _PodDeadlocks(Deadlocks):
    def waiters_of(self, work: Work) -> Iterable[str]:
        return work.kubernetes.waiters


class OwnPods:
    def __init__(self, cluster: Cluster, victims: Victims) -> None:
        self._cluster, self._victims = cluster, victims

    def deadlock(self, work: Work) -> Deadlock | None:
        if work.kubernetes.waiters:
            return self._deadlocks.cause(work)
        old, lasting_room = self._old_pods(work), self._cluster.lasting_room if work.kubernetes.rollout else None
        if old and lasting_room and not how_many(lasting_room, work) and self._victims.starts_without(work, 1, old):
            return StuckRollout(tuple(old))
        return None

    def remedies(self, work: Work, count: int) -> Iterator[Remedy]:
        if work.owner is None or not isinstance(work, Demand):
            return
        if (rollout := work.kubernetes.rollout) and (old := self._old_pods(work)):
            # The controller chooses which old pod goes, so the end of any one must do.
            if rollout.max_unavailable and all(
                self._victims.starts_without(work, 1, [pod]) for pod in old[:_MOST_TRIED]
            ):
                yield Remedy(EaseRollout(work.owner, rollout.max_unavailable), 1)
            yield Remedy(EaseRollout(work.owner), self._victims.starts_without(work, count, old))
        if work.kubernetes.replica is not None:
            yield from self._by_having_fewer_groups(work, count, work.owner, work.kubernetes.replica)

    def _by_having_fewer_groups(self, work: Work, count: int, owner: Owner, replica: int) -> Iterator[Remedy]:
        """The highest groups go first, with their waiting pods. The work's own group must stay."""
        snapshot = self._cluster.snapshot
        pods = [pod for pod in snapshot.holders if pod.kubernetes.replica and owner.is_same(pod.owner)]
        waiting = [other for other in self._cluster.allocation.work.values() if owner.is_same(other.owner)]
        sizes = sorted({pod.kubernetes.replica or 0 for pod in pods}, reverse=True)
        for size in (size for size in sizes[:_MOST_TRIED] if size > replica):
            ended = [pod for pod in pods if (pod.kubernetes.replica or 0) >= size]
            withdrawn = tuple(other for other in waiting if (other.kubernetes.replica or 0) >= size)
            if starts := self._victims.starts_without(work, count, ended, withdrawn):
                yield Remedy(Resize(replace(owner, setting="replicas"), size), starts)
                return

    def _old_pods(self, work: Work) -> list[Holder]:
        names = work.kubernetes.rollout.old_pods if work.kubernetes.rollout else ()
        return [self._named[name] for name in names if name in self._named]

    @cached_property
    def _named(self) -> dict[str, Holder]:
        return {pod.name: pod for pod in self._cluster.snapshot.holders}

    @cached_property
    def _deadlocks(self) -> Deadlocks:
        return _PodDeadlocks(self._cluster)
