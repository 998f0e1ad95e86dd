"""Narrowing a Kubernetes snapshot to some namespaces. The others' work still takes its room."""

from collections.abc import Collection

from msgspec.structs import replace

from roomfor.errors import InputError
from roomfor.model.snapshot import SchedulerName, Snapshot


def namespace_of(name: str) -> str:
    """Of a pod, a job or a LocalQueue, all of which are called NAMESPACE/NAME."""
    return name.partition("/")[0]


def showing_only(snapshot: Snapshot, namespaces: Collection[str]) -> Snapshot:
    if snapshot.scheduler not in (SchedulerName.KUBERNETES, SchedulerName.KUEUE):
        raise InputError("This cluster has no namespaces, so -n does not apply.")

    def shown(name: str) -> bool:
        return namespace_of(name) in namespaces

    return replace(
        snapshot,
        demands=tuple(demand for demand in snapshot.demands if shown(demand.name)),
        gangs=tuple(gang for gang in snapshot.gangs if shown(gang.name)),
        unshown_demands=(*snapshot.unshown_demands, *(each for each in snapshot.demands if not shown(each.name))),
        unshown_gangs=(*snapshot.unshown_gangs, *(each for each in snapshot.gangs if not shown(each.name))),
        jobs=tuple(job for job in snapshot.jobs if shown(job.id)),
        interruptions=tuple(interruption for interruption in snapshot.interruptions if shown(interruption.name)),
    )
