"""How many copies of a job would start now, and the largest job that would."""

import numpy as np
from msgspec.structs import replace

from roomfor.core.schedulers.slurm.limits import Breach
from roomfor.core.schedulers.slurm.situation import Situation
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import CPU, GPU, MEMORY, UNIT, Resources
from roomfor.model.slurm import MIB, Ask, WaitingJob


def copies_that_start(situation: Situation, job: WaitingJob, partition: str) -> tuple[dict[str, int], Breach | None]:
    """Of a job that starts, how many copies begin on each node. With the limit that the next one meets, if any does."""
    cluster, nodes, ask = situation.cluster, situation.cluster.nodes, job.ask
    has_room = (situation.tasks_now(job, partition) > 0) & situation.open_nodes(job, partition)
    taken = nodes.taken(ask, ask.usual_tasks_per_node)
    is_counted = taken > 0
    is_counted[:, nodes.column_of[MEMORY]] &= cluster.slurm.counts_memory
    on_each = np.where(is_counted, situation.timeline.free_now // np.maximum(taken, 1), MAX_COUNT).min(axis=1)
    on_each = np.maximum(on_each, 1) * has_room
    if ask.most_nodes > 1:  # only as many as are sure to fit, on nodes of their own
        on_each = np.zeros_like(on_each)
        on_each[has_room.nonzero()[0][ask.nodes - 1 :: ask.nodes][: 1 if ask.per_task else None]] = 1

    most, breach = int(on_each.sum()), None
    charge = cluster.charge(job, partition, at_worst=True)
    for bound in cluster.accounting.bounds(job.submitter, partition):
        limit, wanted = bound.limit, charge.against(bound.limit)
        if wanted and limit.scope not in ("job", "node") and not (job.id and limit.measure == "submitted"):
            used = cluster.accounting.used(bound)
            if (allowed := max((limit.amount - used) // wanted, 1)) < most:
                most, breach = allowed, Breach(bound, wanted, used + allowed * wanted)
    where = {}
    for row in on_each.nonzero()[0].tolist():
        if copies := min(int(on_each[row]), most):
            where[nodes.nodes[row].name] = copies
            most -= copies
    return where, breach


def largest_that_starts(situation: Situation, job: WaitingJob, partition: str) -> tuple[Resources, str] | None:
    """On one node, which is named, and with the same time limit. It has GPUs only if the job asks for some."""
    cluster, nodes = situation.cluster, situation.cluster.nodes
    names = [*(name for name in job.ask.total if name.startswith(GPU)), CPU, MEMORY]
    if not set(names) <= nodes.column_of.keys():
        return None
    one_node = replace(job, ask=Ask(features=job.ask.features, exclusive=job.ask.exclusive, billing=job.ask.billing))
    columns = [nodes.column_of[name] for name in names]
    sizes = situation.timeline.free_now[:, columns] * situation.open_nodes(one_node, partition)[:, None]
    if not cluster.slurm.counts_memory:
        sizes[:, -1] = nodes.total[:, columns[-1]]
    for bound in cluster.accounting.bounds(job.submitter, partition):
        if bound.limit.resource in names and bound.limit.measure == "held":
            column, left = names.index(bound.limit.resource), bound.limit.amount - cluster.accounting.used(bound)
            sizes[:, column] = np.minimum(sizes[:, column], left)
    sizes[:, :-2] = sizes[:, :-2].min(axis=1, keepdims=True, initial=MAX_COUNT)  # GPUs, and those of its model
    sizes[:, -2] -= sizes[:, -2] % nodes.core_size
    if per_cpu := cluster.accounting.partition(partition).most_memory_per_cpu:
        sizes[:, -1] = np.minimum(sizes[:, -1], sizes[:, -2] // UNIT * per_cpu * MIB)
    rows = (sizes > 0).all(axis=1).nonzero()[0]
    if not len(rows):
        return None
    row = rows[np.lexsort(sizes[rows].T[::-1])[-1]]
    size = Resources(dict(zip(names, sizes[row].tolist(), strict=True)))
    starts = situation.starts(replace(one_node, ask=replace(one_node.ask, per_node=size)))
    return (size, nodes.nodes[row].name) if starts else None
