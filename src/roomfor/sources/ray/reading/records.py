"""Ray's records of tasks and actors, reduced to what waits and what runs."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache
from typing import Any, NamedTuple

from roomfor.clients.ray.gcs import Gcs, Message, message_type
from roomfor.errors import SourceError
from roomfor.model.facts import Fact
from roomfor.model.holders import Owner
from roomfor.model.resources import GPU
from roomfor.sources.ray.reading.shapes import Shape, record_shape
from roomfor.sources.ray.reading.version import NEWEST, RayVersion

ACTOR_CREATION, ACTOR_METHOD, _DRIVER = 1, 2, 3
_ACTOR_UNREADY, _ACTOR_PENDING, ACTOR_ALIVE, _ACTOR_RESTARTING, ACTOR_DEAD = range(5)
SUBMITTED, _AWAITING_NODE, SENT_TO_WORKER, _FINISHED, FAILED = 1, 2, 5, 11, 12
_RUNNING = 8
GROUP_WAITING, GROUP_REMOVED = (0, 4), 3  # PENDING and RESCHEDULING; REMOVED
FEW = 2000

_TIMEOUT_SECONDS = 30.0  # 100,000 task records are 30 MB
_QUICK_SECONDS = 1.0
_CALLS_KEPT = 1000
_NOT_EQUAL = 1
_DRIVER_ID = b"\xff" * 20
_GROUP_PROBE = "bundle_reservation_check_func"


class Tables(NamedTuple):
    tasks: Message
    actors: Sequence[Message]
    groups: Sequence[Message]
    jobs: Sequence[Message]


def fetch(gcs: Gcs, version: RayVersion = NEWEST) -> Tables:
    return _fetch(gcs, version, timeout=_TIMEOUT_SECONDS)


def fetch_if_few(gcs: Gcs, version: RayVersion) -> Tables | None:
    """None unless they are few and come at once."""
    try:
        tables = _fetch(gcs, version, timeout=_QUICK_SECONDS, limit=FEW)
    except SourceError:
        return None
    return (
        tables
        if max(map(len, (tables.tasks.events_by_task, tables.actors, tables.groups, tables.jobs))) < FEW
        else None
    )


def _fetch(gcs: Gcs, version: RayVersion, **bounds: Any) -> Tables:
    if not version.supported:
        tasks = message_type("GetTaskEventsReply")()
    elif version.filters_tasks:
        filters = [{"predicate": _NOT_EQUAL, "state": state} for state in ("FINISHED", "FAILED")]
        tasks = gcs.call("GetTaskEvents", filters={"state_filters": filters}, **bounds)
    else:
        tasks = gcs.call("GetTaskEvents", **bounds)
    # Without the skips, the GCS asks every driver a question and waits for it.
    quickly = {"skip_submission_job_info_field": True, "skip_is_running_tasks_field": True}
    return Tables(
        tasks,
        gcs.call("GetAllActorInfo", **bounds).actor_table_data,
        gcs.call("GetAllPlacementGroup", **bounds).placement_group_table_data,
        gcs.call("GetAllJobInfo", **quickly, **bounds).job_info_list,
    )


class Stage(IntEnum):
    AWAITING_ARGUMENTS = auto()
    AWAITING_NODE = auto()
    CONSTRUCTING = auto()  # an actor that has a process and holds its resources, but takes no calls yet
    RUNNING = auto()


# By the furthest of Ray's states that a task has entered, up to SENT_TO_WORKER.
_STAGES = (
    *[Stage.AWAITING_ARGUMENTS] * _AWAITING_NODE,
    *[Stage.AWAITING_NODE] * (SENT_TO_WORKER - _AWAITING_NODE),
    Stage.RUNNING,
)


@dataclass(slots=True)
class Unit:
    """One unfinished task or actor."""

    id: str
    kind: str
    name: str
    job: str
    shape: Shape
    stage: Stage
    since: float | None  # when it entered the stage
    node: bytes
    parent: str | None  # the task or actor that submitted it
    environment: str  # its runtime environment as JSON, or "". It may hold secrets, so it goes no further.
    alias: str | None = None  # an actor's own name
    devices: tuple[tuple[int, float], ...] = ()  # the GPUs that it sits on, which Ray records only for actors
    orphan: bool = False  # its submitter has ended. If that was a crash, Ray never closes this record.
    event: Message | None = None  # the record of its latest attempt, or of an actor's creation
    actor: Message | None = None  # its row in Ray's table of actors
    function: str = ""  # what a task runs, whatever it is named
    retries: int = 0  # of an actor, without those that a drain or a lost object caused
    other_names: tuple[str, ...] = ()
    owner: Owner | None = None
    stop_cost: Fact | None = None
    feeds: tuple[str, ...] = ()  # actors that did not submit it, but stand idle until it has run
    calls: int = 0  # the unfinished calls to an actor

    @property
    def title(self) -> str:
        return f"{self.name} '{self.alias}'" if self.alias else self.name

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, self.alias, *self.other_names) if self.alias else (self.name, *self.other_names)

    @property
    def has_a_process(self) -> bool:
        return self.stage >= Stage.CONSTRUCTING


class _Call(NamedTuple):
    """What equal tasks share, as in a `Unit`."""

    name: str
    job: str
    shape: Shape
    parent: str | None
    environment: str
    orphan: bool
    function: str


def unfinished(tasks: Message, version: RayVersion = NEWEST) -> dict[bytes, Message]:
    """The latest attempt of each task, actor method and actor creation, unless that has ended."""
    events = tasks.events_by_task
    if not version.filters_tasks:
        events = [each for each in events if {_FINISHED, FAILED}.isdisjoint(each.state_updates.state_ts_ns)]
    latest: dict[bytes, Message] = {}
    for event in events:
        earlier = latest.get(task := event.task_id)
        if event.HasField("task_info") and (earlier is None or event.attempt_number > earlier.attempt_number):
            latest[task] = event
    return latest


def units(tables: Tables, latest: dict[bytes, Message]) -> Iterator[Unit]:
    """Actor methods are left out: a method needs and holds nothing beyond its actor."""
    actors = {actor.actor_id: actor for actor in tables.actors if actor.state != ACTOR_DEAD}

    @cache
    def submitter(task: bytes) -> str | None:
        """The id of an actor's method ends with the actor's, which helps once the method has returned."""
        if task in latest and not task.startswith(_DRIVER_ID):
            return str((latest[task].task_info.actor_id or task).hex())
        return task[8:].hex() if task[8:] in actors else None

    def described(info: Message) -> _Call:
        if (key := _shape_key(info)) not in shapes:
            shapes[key] = record_shape(info)
        return _Call(
            info.name,
            info.job_id.hex(),
            shapes[key],
            submitter(info.parent_task_id),
            _environment(info.runtime_env_info.serialized_runtime_env),
            not _still_there(info.parent_task_id, latest, actors),
            info.func_or_class_name,
        )

    creations: dict[bytes, Message] = {}
    calls: Counter[bytes] = Counter()
    shapes: dict[tuple[object, ...], Shape] = {}
    known: dict[bytes, _Call] = {}
    for task, event in latest.items():
        info = event.task_info
        # The tasks of one loop differ only in their ids, and to write a record out is quicker than to read its fields.
        call = known.get(alike := info.SerializeToString().replace(task, b""))
        if call is None and is_plain_task(info):
            if len(known) >= _CALLS_KEPT:
                known.clear()
            call = known[alike] = described(info)
        if call is not None:
            name, job, shape, parent, environment, orphan, function = call
            updates = event.state_updates
            stage, since = _progress(updates)
            unit = Unit(task.hex(), "task", name, job, shape, stage, since, updates.node_id, parent, environment)
            unit.orphan, unit.event, unit.function, unit.retries = orphan, event, function, event.attempt_number
            yield unit
        elif info.type == ACTOR_CREATION:
            creations[info.actor_id] = event
        elif info.type == ACTOR_METHOD:
            calls[info.actor_id] += 1
    for key, actor in actors.items():
        creation = creations.get(key)
        parent = None if creation is None else submitter(creation.task_info.parent_task_id)
        yield _actor(actor, creation, parent, calls[key])


def _shape_key(info: Message) -> tuple[object, ...]:
    """This may run for every task, and Protobuf's `items()` and `str` are slow."""
    amounts, selector = info.required_resources, info.label_selector
    return (
        *[(name, amounts[name]) for name in amounts],
        *(selector.items() if selector else ()),
        info.fallback_strategy.SerializeToString() if info.HasField("fallback_strategy") else None,
    )


def is_plain_task(info: Message) -> bool:
    return info.type not in (ACTOR_CREATION, ACTOR_METHOD, _DRIVER) and info.name != _GROUP_PROBE


def _still_there(submitter: bytes, tasks: Container[bytes], actors: Container[bytes]) -> bool:
    """The id of a driver is all ones but for its job."""
    return submitter in tasks or submitter[8:] in actors or submitter.startswith(_DRIVER_ID)


def _actor(actor: Message, creation: Message | None, parent: str | None, calls: int) -> Unit:
    entered = {} if creation is None else creation.state_updates.state_ts_ns
    since = None if creation is None else _progress(creation.state_updates)[1]
    if actor.state == ACTOR_ALIVE:
        stage, since = Stage.RUNNING, actor.start_time / 1000
    elif actor.state == _ACTOR_UNREADY:
        stage = Stage.AWAITING_ARGUMENTS
    elif actor.state == _ACTOR_RESTARTING:
        stage, since = Stage.AWAITING_NODE, actor.timestamp / 1000
    else:
        stage = Stage.AWAITING_NODE
    # A waiting actor's address names the node that was last asked. Only a worker shows that it was taken,
    # and an id of all ones is none.
    if stage is Stage.AWAITING_NODE and actor.address.worker_id.strip(b"\xff"):
        stage = Stage.CONSTRUCTING
        if actor.state == _ACTOR_PENDING and _RUNNING in entered:
            since = entered[_RUNNING] / 1e9
    not_its_own = actor.num_restarts_due_to_node_preemption + actor.num_restarts_due_to_lineage_reconstruction
    return Unit(
        actor.actor_id.hex(),
        "actor",
        actor.class_name,
        actor.job_id.hex(),
        record_shape(actor),
        stage,
        since,
        actor.address.node_id if stage is Stage.CONSTRUCTING else actor.node_id,
        parent,
        _environment(actor.serialized_runtime_env),
        actor.name or None,
        tuple(
            (part.index, part.quantity)
            for held in actor.resource_mapping
            if held.name == GPU
            for part in held.resource_ids
        ),
        event=creation,
        actor=actor,
        retries=actor.num_restarts - not_its_own,
        calls=calls,
    )


def _progress(updates: Message) -> tuple[Stage, float | None]:
    entered = updates.state_ts_ns
    if not (states := list(entered)):
        return Stage.AWAITING_ARGUMENTS, None
    furthest = max(states)
    return _STAGES[min(furthest, SENT_TO_WORKER)], entered[furthest] / 1e9


def _environment(serialized: str) -> str:
    return "" if serialized == "{}" else serialized
