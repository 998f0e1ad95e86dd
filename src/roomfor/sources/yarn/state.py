"""From a ResourceManager's replies to a snapshot."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from roomfor.model.snapshot import SchedulerName, Snapshot
from roomfor.sources.yarn.applications import holders
from roomfor.sources.yarn.demands import demands
from roomfor.sources.yarn.nodes import NODE_STATES
from roomfor.sources.yarn.queues import queues
from roomfor.sources.yarn.reading import Reading
from roomfor.sources.yarn.replies import Reply, items


def to_snapshot(replies: Sequence[Reply]) -> Snapshot:
    reading = Reading(replies)
    jobs = tuple(each.job for each in reading.applications)
    running = tuple(holders((each for reply in replies for each in items(reply.container)), jobs))
    located = {holder.job for holder in running}
    jobs = tuple(
        job if job.id in located else replace(job, held=application.used)
        for job, application in zip(jobs, reading.applications, strict=True)
    )
    waiting, listed = tuple(demands(reading)), tuple(queues(reading, running))  # these make the quotas that they name
    return Snapshot(
        scheduler=SchedulerName.YARN,
        nodes=tuple(reading.nodes),
        demands=waiting,
        jobs=jobs,
        holders=running,
        reservations=tuple(reading.reservations),
        queues=listed,
        quotas=(*reading.quotas.made.values(), *reading.room_left.values()),
        partial=not reading.has_nodes,
        warnings=tuple(_warnings(reading)),
    )


def _warnings(reading: Reading) -> Iterator[str]:
    if not reading.has_nodes:
        if reading.infos:
            effect = "only the nodes given one by one are counted"
        elif reading.nodes:
            effect = "the cluster's totals stand as one node, and fragmentation cannot be seen"
        else:
            effect = "nothing is checked against the nodes"
        yield f"There is no node list (/ws/v1/cluster/nodes), so {effect}."
    if reading.tree.kind == "unknown":
        yield "There is no scheduler reply (/ws/v1/cluster/scheduler), so the queues' limits are not known."
    if not reading.has_apps:
        yield "There is no application list (/ws/v1/cluster/apps), so pending counts are the scheduler's own."
    if repeated := len(reading.nodes) - len({node.name.partition(" #")[0] for node in reading.nodes}):
        yield f"The node list repeats an id ({repeated:,} repeated). Each entry is counted as a node."
    if odd := sorted({info.state for info in reading.infos} - NODE_STATES):
        yield f"Nodes in a state that YARN does not define count as unhealthy: {', '.join(map(repr, odd))}."
    if reading.ignored:
        yield "By its figures the scheduler counts memory alone, so CPU is not held against any request."
    if reserved_nodes := sum(len(each.slots) for each in reading.reservations):
        yield f"Nodes with a reserved container: {reserved_nodes:,}. YARN does not say which, so that is inferred."
