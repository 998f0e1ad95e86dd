"""Workloads as jobs, under every name that users call them by."""

from collections import Counter
from collections.abc import Callable, Iterable

from roomfor.model.holders import Job
from roomfor.sources.kubernetes.pods.summary import Parent

_SHORT_KINDS = {"Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds", "ReplicaSet": "rs"}


class Jobs:
    def __init__(self) -> None:
        self.running = Counter[Parent | None]()
        self.ages: dict[Parent, float | None] = {}
        self.queues: dict[Parent, str] = {}  # for those that are not simply in their namespace
        self.users: dict[Parent | None, str] = {}
        self._ids: dict[Parent, str] = {}
        self._taken: set[str] = set()

    def id(self, parent: Parent | None) -> str | None:
        """namespace/name, with the kind only where two workloads would share that."""
        if parent is None:
            return None
        if parent not in self._ids:
            plain = f"{parent.namespace}/{parent.name}"
            self._ids[parent] = f"{plain}.{parent.kind.lower()}" if plain in self._taken else plain
            self._taken.add(plain)
        return self._ids[parent]

    @property
    def parents(self) -> Iterable[Parent]:
        return self._ids

    def all(self, queue_of: Callable[[str], str], shows: Callable[[str], bool]) -> tuple[Job, ...]:
        """`queue_of` names a namespace's queue. Outside the view, only jobs that hold nodes are listed."""
        return tuple(
            Job(
                key,
                kind=parent.kind,
                ids=_other_names(parent),
                user=self.users.get(parent),
                queue=self.queues.get(parent) or queue_of(parent.namespace),
                running=self.running[parent],
                age_seconds=self.ages.get(parent),
            )
            for parent, key in self._ids.items()
            if shows(parent.namespace) or parent in self.running
        )


def _other_names(parent: Parent) -> tuple[str, ...]:
    kinds = dict.fromkeys((parent.kind.lower(), _SHORT_KINDS.get(parent.kind, parent.kind.lower())))
    return (f"{parent.namespace}/{parent.name}", parent.name, *(f"{kind}/{parent.name}" for kind in kinds))
