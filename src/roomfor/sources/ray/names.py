"""A snapshot with names: Ray's state joined to its jobs, tasks, actors and placement groups."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from roomfor.clients.ray.gcs import Message
from roomfor.model.holders import Holder, Job, Reservation
from roomfor.model.ray import NO_RUNNING_TASK, RunningTask
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Gang, Strategy
from roomfor.sources.ray.demands.crashes import crash_loops
from roomfor.sources.ray.demands.inference import with_blocking, with_gpu_layout
from roomfor.sources.ray.demands.troubles import Troubles
from roomfor.sources.ray.demands.waiting import REPORT_LAG_SECONDS, NamedDemand
from roomfor.sources.ray.jobs import ENTRYPOINT, live_jobs
from roomfor.sources.ray.libraries.callers import with_callers
from roomfor.sources.ray.libraries.owners import HELPERS, REPLICA, GroupRole, name_library_work
from roomfor.sources.ray.libraries.survival import Survival, comes_back, ends
from roomfor.sources.ray.libraries.train_history import TrainHistory, asked_at
from roomfor.sources.ray.reading import records
from roomfor.sources.ray.reading.clock import Clock
from roomfor.sources.ray.reading.details import Details
from roomfor.sources.ray.reading.records import GROUP_WAITING, Tables, Unit
from roomfor.sources.ray.reading.shapes import shape_of, written_selector
from roomfor.sources.ray.reading.state import ClusterState, merged
from roomfor.sources.ray.reading.version import NEWEST, RayVersion


def with_names(
    state: ClusterState, tables: Tables, now: float, details: Details | None = None, version: RayVersion = NEWEST
) -> Snapshot:
    clock, details = Clock(now), details or Details()
    details.begin_read(version, tables.tasks.events_by_task)
    latest = records.unfinished(tables.tasks, version)
    units = list(records.units(tables, latest))
    jobs = live_jobs(tables, units, details, clock)
    roles = name_library_work(units, tables, jobs, details)
    troubles = Troubles(state, tables, units, jobs, details, clock)
    named = NamedDemand(state, jobs, troubles, version, clock)
    demands = named.of(units, list(crash_loops(units, tables, details, clock)), latest)
    # A replica that waits for its own placement group is shown once, as that group.
    waiting_groups = {gang.ids[0] for gang in state.gangs} & roles.keys()
    demands = [demand for demand in demands if not (demand.kind == REPLICA and demand.group in waiting_groups)]
    unnamed = state.unnamed(named.unclaimed)
    holders = _holders(state, units, jobs, Survival(tables, units, version), clock)
    groups, snapshot = _Groups(state, tables, roles, clock), state.snapshot()

    not_at_work = {key for demand in demands if demand.state == "starting" for key in demand.ids}
    not_at_work.update(unit.id for unit in units if unit.kind == ENTRYPOINT or unit.name in HELPERS)
    running: Counter[str | None] = Counter()
    for holder in holders:
        if holder.id not in not_at_work:
            running[holder.job] += holder.count
    library_groups = [(groups.rows[key], role) for key, role in roles.items()]
    return replace(
        snapshot,
        nodes=with_gpu_layout(state, units),
        demands=(*demands, *unnamed),
        gangs=groups.gangs(),
        floor=with_callers(state, units, library_groups, groups.train, jobs),
        holders=tuple(holders),
        reservations=tuple(map(groups.named_reservation, snapshot.reservations)),
        jobs=tuple(replace(job, running=running[job.id]) for job in jobs.values()),
        warnings=(*(_gaps(state, tables.tasks, bool(unnamed)) if version.supported else ()), *state.store_warnings()),
    )


def _holders(
    state: ClusterState, units: Sequence[Unit], jobs: Mapping[str, Job], survival: Survival, clock: Clock
) -> list[Holder]:
    parents = {unit.parent for unit in units}
    equals: defaultdict[tuple[Any, ...], list[Unit]] = defaultdict(list)
    # Ray drops records under load, so a task that has ended may read as running for good.
    idle = {node.name for node in state.nodes if (node.idle_seconds or 0) > REPORT_LAG_SECONDS}
    for unit in units:
        node = state.node_names.get(unit.node)
        alive = unit.actor is not None or (unit.job in jobs and node not in idle)
        if unit.has_a_process and alive and node is not None:
            apart = unit.id if unit.id in parents or unit.actor is not None else None
            equals[apart, unit.name, unit.job, unit.node, unit.shape, unit.parent].append(unit)
    holders = []
    for same in equals.values():
        oldest = min(same, key=lambda unit: unit.since or clock.now)
        holder = Holder(
            oldest.title,
            state.node_names[oldest.node],
            oldest.shape.resources,
            oldest.kind,
            len(same),
            oldest.id,
            ids=oldest.names if len(oldest.names) > 1 else (),
            job=oldest.job,
            group=oldest.shape.group,
            ray=RunningTask(oldest.parent) if oldest.parent else NO_RUNNING_TASK,
            age_seconds=clock.age(oldest.since),
            owner=oldest.owner,
            selector=oldest.shape.selectors[0],
            ends=ends(oldest),
            comes_back=comes_back(oldest),
            movable=survival.is_movable(oldest),
            stop_cost=oldest.stop_cost,
        )
        holders.append(holder)
    return with_blocking(holders, state, parents)


class _Groups:
    def __init__(self, state: ClusterState, tables: Tables, roles: Mapping[str, GroupRole], clock: Clock) -> None:
        self._state, self._roles, self._clock = state, roles, clock
        self.rows = {group.placement_group_id.hex(): group for group in tables.groups}
        self.train = TrainHistory(tables, clock)

    def gangs(self) -> tuple[Gang, ...]:
        state = self._state
        gangs = {gang.ids[0]: gang for gang in state.gangs}
        for key, group in self.rows.items() if state.groups_capped else ():
            if group.state in GROUP_WAITING and key not in gangs:
                bundles = [
                    shape_of(bundle.unit_resources, (written_selector(bundle.label_selector),))
                    for bundle in group.bundles
                    if bundle.node_id not in state.node_names
                ]
                gangs[key] = state.gang(key, list(Strategy)[group.strategy], bundles)
        return merged(self._named_gang(key, gang) for key, gang in gangs.items())

    def _named_gang(self, key: str, gang: Gang) -> Gang:
        if (group := self.rows.get(key)) is None:
            return gang
        age = self._clock.age(self.train.first_asked_at(group))
        gang = replace(gang, name=group.name or gang.name, job=group.creator_job_id.hex(), waiting_seconds=age)
        if role := self._roles.get(key):
            return replace(gang, name=role.name, kind=role.kind, owner=role.owner, ids=(key, *role.other_names))
        return gang

    def named_reservation(self, reservation: Reservation) -> Reservation:
        if (group := self.rows.get(reservation.id)) is None:
            return reservation
        age = self._clock.age(asked_at(group))
        reservation = replace(reservation, name=group.name or None, job=group.creator_job_id.hex(), age_seconds=age)
        if role := self._roles.get(reservation.id):
            return replace(reservation, name=role.name, kind=role.kind, owner=role.owner, stop_cost=role.stop_cost)
        return reservation


def _gaps(state: ClusterState, tasks: Message, some_unnamed: bool) -> tuple[str, ...]:
    if not (some_unnamed or state.shapes_capped):
        return ()
    if tasks.num_status_task_events_dropped or tasks.num_truncated:
        gap = "truncated"
    elif not any(event.task_info.name for event in tasks.events_by_task):
        gap = "off, or not written yet"
    else:
        return ()
    warning = f"Ray's task records are {gap}, so some waiting work is shown by shape, without a name."
    return (
        (warning, "Ray's report may be truncated too, so more may be waiting.") if state.shapes_capped else (warning,)
    )
