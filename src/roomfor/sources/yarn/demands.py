"""What applications have asked for, each request with the limits that bind it."""

from collections.abc import Callable, Iterator
from functools import cache

from roomfor.model.facts import Fact
from roomfor.model.reasons import Reason
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import Resources
from roomfor.model.work import Demand, Trouble
from roomfor.sources.yarn.applications import Application, Ask
from roomfor.sources.yarn.nodes import partition_of
from roomfor.sources.yarn.quotas import ONE_APPLICATION
from roomfor.sources.yarn.reading import Reading

_LONGEST_REGISTRATION_SECONDS = 120
Fits = Callable[[Resources, str], bool]


def demands(reading: Reading) -> Iterator[Demand]:
    @cache
    def fits_a_node(size: Resources, partition: str) -> bool:
        """Where it does not, the nodes are the cause, whatever is reserved."""
        free = (node.available for node in reading.nodes if node.usable and partition_of(node) == partition)
        return any(all(each.of(name) >= amount for name, amount in size.items()) for each in free)

    reserved = {(containers.owner, containers.size) for containers in reading.reserved}
    for application in reading.applications:
        if application.info.state == "ACCEPTED" and application.job.master_only and not application.asks:
            yield _unregistered_master(application)
        for ask, count in application.asks.items():
            is_reserved = (application.info.id, reading.counted(ask.resources)) in reserved
            yield _demand(reading, application, ask, count, is_reserved, fits_a_node)


def _unregistered_master(application: Application) -> Demand:
    """An application is ACCEPTED until its master, which has its container, has registered."""
    info, stage = application.info, Fact("master_not_registered", said=application.diagnostics)
    is_slow = (application.age_seconds or 0) > _LONGEST_REGISTRATION_SECONDS
    return Demand(
        info.id,
        application.used,
        kind="application master",
        state="starting",
        awaiting=(stage,),
        trouble=Trouble(Reason.INITIALIZING, stage, advice=(Fact("read_master_log", id=info.id),)) if is_slow else None,
        job=info.id,
        queue=application.branch.name,
        waiting_seconds=application.age_seconds,
    )


def _demand(
    reading: Reading, application: Application, ask: Ask, count: int, is_reserved: bool, fits_a_node: Fits
) -> Demand:
    info, branch, is_master = application.info, application.branch, application.needs_master
    size, partition = reading.counted(ask.resources), ask.partition if reading.partitioned else ""
    # A reserved container has passed the limits already, and counts as used in them.
    quotas = () if is_reserved else reading.quotas.of_container(branch, partition, info.user)
    if partition in reading.room_left and not is_reserved and fits_a_node(size, partition):
        quotas = (*quotas, reading.room_left[partition].name)
    charge, held_for = None, None
    if is_master and not is_reserved:
        if counts := tuple(reading.quotas.of_application(application)):
            charge = size + ONE_APPLICATION
        quotas = (*counts, *reading.quotas.of_master(application, partition), *quotas)
    if info.state not in ("ACCEPTED", "RUNNING"):
        held_for = Fact("not_accepted", state=info.state)
    elif not size:
        held_for = Fact("size_unknown", diagnostics=application.diagnostics)
    return Demand(
        info.id,
        size,
        min(count, MAX_COUNT),
        reading.selector(partition),
        fallbacks=() if partition or is_master or not reading.partitioned else reading.lenders,
        kind="application master" if is_master else "container",
        state="held" if held_for else "waiting",
        awaiting=(held_for,) if held_for else (),
        note=None if held_for else application.diagnostics or None,
        unmodelled=ask.unmodelled,
        job=info.id,
        queue=branch.name,
        quotas=quotas,
        charge=charge,
        waiting_seconds=application.age_seconds if is_master else None,
    )
