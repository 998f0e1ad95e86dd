"""Joins Ray's nameless report of demand to its jobs, tasks, actors and placement groups.

The report has the right counts and no names; the records have names and lag by a second or so.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from roomfor.clients.ray.gcs import Message
from roomfor.model.holders import Holder, Job, Reservation
from roomfor.model.resources import CPU, UNIT, Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Strategy
from roomfor.sources.ray.inference import with_blocking, with_gpu_layout
from roomfor.sources.ray.records import Stage, Tables, Unit, units
from roomfor.sources.ray.shapes import Shape, shape_of, written_selector
from roomfor.sources.ray.state import ClusterState, merged
from roomfor.sources.ray.survival import Survival, comes_back, ends, is_proxy

_REPORT_LAG_SECONDS = 3.0
_SUPERVISOR_PREFIX = "_ray_internal_job_actor_"
_ENTRYPOINT = "entrypoint"
_GROUP_WAITING = (0, 4)  # PENDING, RESCHEDULING
_SCRIPT = re.compile(
    r"""\S*python[\d.]*(?: -[A-Zbdiqsuv]+)* (?:-m ([\w.]+)|(?:[^\s"-][^\s"]*/|/)?([\w.-]+\.py))(?: |$)"""
)
_ONE_CPU = Resources({CPU: UNIT})


class _Join:
    def __init__(self, state: ClusterState, tables: Tables, now: float) -> None:
        self.state, self.now = state, now
        self.jobs = {job.job_id.hex(): self._job(job) for job in tables.jobs if not job.is_dead}
        self.groups = {group.placement_group_id.hex(): group for group in tables.groups}
        self.units = [self._as_entrypoint(unit) for unit in units(tables)]
        self.survival = Survival(tables, self.units)
        self.unclaimed = state.waiting.copy()

    def demands(self) -> Iterator[Demand]:
        equals: defaultdict[tuple[Any, ...], list[Unit]] = defaultdict(list)
        for unit in self.units:
            if unit.stage is not Stage.RUNNING:
                key = unit.stage, unit.kind, unit.name, unit.job, unit.shape, unit.has_environment, unit.orphan
                equals[key].append(unit)
        for same in equals.values():
            same.sort(key=lambda unit: unit.since or self.now)
        for same in sorted(equals.values(), key=lambda same: self._claim_order(same[0])):
            yield from self._demands_of(same)

    def _claim_order(self, unit: Unit) -> tuple[bool, bool, float]:
        """Last come records that may be left over, and before them work that may be building its environment."""
        return self._may_be_gone(unit), unit.has_environment, unit.since or self.now

    def _may_be_gone(self, unit: Unit) -> bool:
        return unit.kind == "task" and (unit.orphan or unit.job not in self.jobs)

    def _demands_of(self, same: list[Unit]) -> Iterator[Demand]:
        first = same[0]
        alive = not self._may_be_gone(first)
        if first.stage is Stage.AWAITING_ARGUMENTS:
            if alive:
                yield self._demand(same, first.shape, state="held", note="its arguments, which other tasks produce")
            return
        shape = self._as_reported(first)
        reported = min(len(same), self.unclaimed[shape])
        self.unclaimed[shape] -= reported
        unreported = [unit for unit in same[: len(same) - reported] if alive and self._past_the_lag(unit)]
        waiting = same[len(same) - reported :]
        if self.state.shapes_capped and shape not in self.state.waiting:
            waiting, unreported = unreported, []
        if waiting:
            yield self._demand(waiting, shape)
        if unreported:  # Ray stops reporting a request once it has a node, and records that only when it runs.
            stage = "building its runtime environment" if first.has_environment else "starting a worker"
            yield self._demand(unreported, shape, state="starting", note=f"Ray is {stage}, or fetching its arguments")

    def _as_reported(self, unit: Unit) -> Shape:
        # An actor that asks for no CPU holds none, but Ray wants one free in order to place it.
        with_cpu = unit.shape._replace(resources=unit.shape.resources + _ONE_CPU)
        implied = unit.kind != "task" and CPU not in unit.shape.resources and not self.unclaimed[unit.shape]
        return with_cpu if implied and self.unclaimed[with_cpu] else unit.shape

    def _past_the_lag(self, unit: Unit) -> bool:
        # An actor that asks for nothing has a node at once, and that node must not be taken for idle meanwhile.
        placed_at_once = unit.kind != "task" and not unit.shape.resources
        return placed_at_once or unit.since is None or self.now - unit.since > _REPORT_LAG_SECONDS

    def _demand(self, same: Sequence[Unit], shape: Shape, **fields: Any) -> Demand:
        first = same[0]
        aliases = [unit.alias for unit in same if unit.alias]
        return self.state.demand(
            _title(first) if len(same) == 1 else first.name,
            shape,
            len(same),
            kind=first.kind,
            ids=(first.name, *aliases, *(unit.id for unit in same)),
            job=first.job,
            parents=tuple(dict.fromkeys(unit.parent for unit in same if unit.parent)),
            waiting_seconds=self._age(first.since),
            **fields,
        )

    def holders(self) -> list[Holder]:
        parents = {unit.parent for unit in self.units}
        equals: defaultdict[tuple[Any, ...], list[Unit]] = defaultdict(list)
        # Ray drops records under load, so a task that has ended may read as running for good.
        idle = {node.name for node in self.state.nodes if (node.idle_seconds or 0) > _REPORT_LAG_SECONDS}
        for unit in self.units:
            node = self.state.node_names.get(unit.node)
            alive = unit.kind != "task" or (unit.job in self.jobs and node not in idle)
            if unit.stage is Stage.RUNNING and alive and node is not None:
                apart = unit.id if unit.id in parents or unit.kind != "task" else None
                equals[apart, unit.name, unit.job, unit.node, unit.shape, unit.parent].append(unit)
        holders = [
            Holder(
                _title(first),
                self.state.node_names[first.node],
                first.shape.resources,
                "proxy" if is_proxy(first) else first.kind,
                len(same),
                first.id,
                ids=(first.name, first.alias) if first.alias else (),
                job=first.job,
                group=first.shape.group,
                parent=first.parent,
                age_seconds=self._age(first.since),
                selector=first.shape.selectors[0],
                ends=ends(first),
                comes_back=comes_back(first),
                movable=self.survival.is_movable(first),
            )
            for same in equals.values()
            for first in same[:1]
        ]
        return with_blocking(holders, self.state, parents)

    def gangs(self) -> tuple[Gang, ...]:
        gangs = {gang.ids[0]: gang for gang in self.state.gangs}
        for key, group in self.groups.items() if self.state.groups_capped else ():
            if group.state in _GROUP_WAITING and key not in gangs:
                bundles = [
                    shape_of(bundle.unit_resources, (written_selector(bundle.label_selector),))
                    for bundle in group.bundles
                    if bundle.node_id not in self.state.node_names
                ]
                gangs[key] = self.state.gang(key, list(Strategy)[group.strategy], bundles)
        return merged(self._named_gang(gang, self.groups.get(key)) for key, gang in gangs.items())

    def _named_gang(self, gang: Gang, group: Message | None) -> Gang:
        if group is None:
            return gang
        age = self._age(group.stats.creation_request_received_ns / 1e9)
        return replace(gang, name=group.name or gang.name, job=group.creator_job_id.hex(), waiting_seconds=age)

    def reservation(self, reservation: Reservation) -> Reservation:
        if (group := self.groups.get(reservation.id)) is None:
            return reservation
        age = self._age(group.stats.creation_request_received_ns / 1e9)
        return replace(reservation, name=group.name or None, job=group.creator_job_id.hex(), age_seconds=age)

    def _job(self, job: Message) -> Job:
        submission, name = (job.config.metadata.get(key) for key in ("job_submission_id", "job_name"))
        script = _script(job.entrypoint)
        ids = tuple(filter(None, (submission, script)))
        return Job(
            job.job_id.hex(), name or submission or script, ids=ids, age_seconds=self._age(job.start_time / 1000)
        )

    def _as_entrypoint(self, unit: Unit) -> Unit:
        """A submitted job begins as a supervisor actor, which Ray files under the job server's own job."""
        if unit.alias and unit.alias.startswith(_SUPERVISOR_PREFIX):
            submission = unit.alias.removeprefix(_SUPERVISOR_PREFIX)
            pending = Job(submission, submission, ids=(submission,), age_seconds=self._age(unit.since))
            job = next((job for job in self.jobs.values() if submission in job.ids), pending)
            self.jobs[job.id] = job
            unit.kind, unit.name, unit.job, unit.alias = _ENTRYPOINT, submission, job.id, None
        return unit

    def _age(self, since: float | None) -> float | None:
        return round(max(self.now - since, 0), 1) if since else None


def with_names(state: ClusterState, tables: Tables, now: float) -> Snapshot:
    join = _Join(state, tables, now)
    named, holders = tuple(join.demands()), join.holders()
    unnamed = state.unnamed(join.unclaimed)
    running: Counter[str | None] = Counter()
    for holder in holders:
        running[holder.job] += holder.count * (holder.kind != _ENTRYPOINT)
    snapshot = state.snapshot()
    warnings: tuple[str, ...] = ()
    if (unnamed or state.shapes_capped) and (gap := _gap_in_records(tables.tasks)):
        warnings = (f"Ray's task records are {gap}, so some waiting work is shown by shape, without a name.",)
        warnings += ("Ray's report may be truncated too, so more may be waiting.",) * state.shapes_capped
    return replace(
        snapshot,
        nodes=with_gpu_layout(state, join.units),
        demands=named + unnamed,
        gangs=join.gangs(),
        holders=tuple(holders),
        reservations=tuple(map(join.reservation, snapshot.reservations)),
        jobs=tuple(replace(job, running=running[job.id]) for job in join.jobs.values()),
        warnings=warnings,
    )


def _gap_in_records(tasks: Message) -> str | None:
    if tasks.num_status_task_events_dropped or tasks.num_truncated:
        return "truncated"
    return None if any(event.task_info.name for event in tasks.events_by_task) else "off, or not written yet"


def _script(command_line: str) -> str | None:
    """The file or module that a driver runs. Its arguments may hold secrets, so nothing else is kept."""
    match = _SCRIPT.match(command_line[:1000])
    return match and (match[1] or match[2])


def _title(unit: Unit) -> str:
    return f"{unit.name} '{unit.alias}'" if unit.alias else unit.name
