"""A snapshot as it would be once some jobs have ended."""

from collections import defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from roomfor.model.queues import Queue
from roomfor.model.resources import ONE_POD, PODS, Resources
from roomfor.model.snapshot import Snapshot


def without_jobs(snapshot: Snapshot, jobs: Collection[str]) -> Snapshot:
    """Work that has no job goes by its own name. What those jobs have waiting goes too."""
    queues = {queue.name: queue for queue in snapshot.queues}
    on_node, in_quota = defaultdict[str, Resources](Resources), defaultdict[str, Resources](Resources)
    for holder in snapshot.holders:
        if (holder.job or holder.name) in jobs and holder.group is None:
            on_node[holder.node] += holder.resources * holder.count
            for quota in _quotas_of(holder.queue, holder.name, queues):
                in_quota[quota] += (
                    holder.resources if PODS in holder.resources else holder.resources + ONE_POD
                ) * holder.count
    for reservation in snapshot.reservations:
        for slot in reservation.per_node if reservation.job in jobs else ():
            on_node[slot.node] += slot.resources

    def without_admitted(queue: Queue) -> Queue:
        admitted = tuple(workload for workload in queue.kueue.admitted if workload.job not in jobs)
        return replace(queue, kueue=replace(queue.kueue, admitted=admitted)) if queue.kueue.admitted else queue

    return replace(
        snapshot.with_work(
            [replace(work, count=0) if (work.job or work.name) in jobs else work for work in snapshot.work]
        ),
        nodes=tuple(
            replace(node, available=(node.available + on_node[node.name]).capped(node.resources), gpu_free=None)
            if node.name in on_node
            else node
            for node in snapshot.nodes
        ),
        holders=tuple(holder for holder in snapshot.holders if (holder.job or holder.name) not in jobs),
        reservations=tuple(reservation for reservation in snapshot.reservations if reservation.job not in jobs),
        quotas=tuple(replace(quota, used=quota.used - in_quota[quota.name]) for quota in snapshot.quotas),
        queues=tuple(map(without_admitted, snapshot.queues)),
    )


def _quotas_of(queue: str | None, name: str, queues: dict[str, Queue]) -> set[str]:
    """A pod in one of Kueue's queues counts against its namespace's quotas too."""
    namespace = name.partition("/")[0] if "/" in name else ""
    found = (queues.get(key) for key in (queue or "", namespace, f"namespace:{namespace}"))
    return {quota for own in found if own for quota in own.quotas}
