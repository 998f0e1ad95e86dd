"""Ray's records of tasks and actors, reduced to what waits and what runs."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from roomfor.clients.ray.gcs import Gcs, Message
from roomfor.model.resources import GPU
from roomfor.sources.ray.shapes import Shape, record_shape

_TIMEOUT_SECONDS = 30.0  # 100,000 task records are 30 MB
_NOT_EQUAL = 1
_ACTOR_CREATION, _ACTOR_METHOD, _DRIVER = 1, 2, 3
_ACTOR_UNREADY, _ACTOR_ALIVE, _ACTOR_RESTARTING, _ACTOR_DEAD = 0, 2, 3, 4
_AWAITING_ARGUMENTS, _AWAITING_NODE, _SENT_TO_WORKER = 1, 2, 5
_DRIVER_ID = b"\xff" * 20
_GROUP_PROBE = "bundle_reservation_check_func"


class Tables(NamedTuple):
    tasks: Message
    actors: Iterable[Message]
    groups: Iterable[Message]
    jobs: Iterable[Message]


def fetch(gcs: Gcs) -> Tables:
    unfinished = [{"predicate": _NOT_EQUAL, "state": state} for state in ("FINISHED", "FAILED")]
    # Without the skips, the GCS asks every driver a question and waits for it.
    quickly = {"skip_submission_job_info_field": True, "skip_is_running_tasks_field": True}
    return Tables(
        gcs.call("GetTaskEvents", timeout=_TIMEOUT_SECONDS, filters={"state_filters": unfinished}),
        gcs.call("GetAllActorInfo", timeout=_TIMEOUT_SECONDS).actor_table_data,
        gcs.call("GetAllPlacementGroup", timeout=_TIMEOUT_SECONDS).placement_group_table_data,
        gcs.call("GetAllJobInfo", timeout=_TIMEOUT_SECONDS, **quickly).job_info_list,
    )


class Stage(Enum):
    AWAITING_ARGUMENTS = auto()
    AWAITING_NODE = auto()
    RUNNING = auto()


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
    has_environment: bool
    alias: str | None = None  # an actor's own name
    devices: tuple[tuple[int, float], ...] = ()  # the GPUs that it sits on, which Ray records only for actors
    orphan: bool = False  # its submitter has ended. If that was a crash, Ray never closes this record.
    actor: Message | None = None  # its row in Ray's table of actors


def units(tables: Tables) -> Iterator[Unit]:
    """Finished tasks and actor methods are left out: a method needs and holds nothing beyond its actor."""
    latest: dict[bytes, Message] = {}
    for event in tables.tasks.events_by_task:
        earlier = latest.get(event.task_id)
        if event.HasField("task_info") and (earlier is None or event.attempt_number > earlier.attempt_number):
            latest[event.task_id] = event
    runs_on = {
        task: (event.task_info.actor_id or task).hex()
        for task, event in latest.items()
        if not task.startswith(_DRIVER_ID)
    }
    actors = {actor.actor_id: actor for actor in tables.actors if actor.state != _ACTOR_DEAD}
    creations: dict[bytes, Message] = {}
    shapes: dict[tuple[object, ...], Shape] = {}
    for task, event in latest.items():
        info = event.task_info
        if info.type == _ACTOR_CREATION:
            creations[info.actor_id] = event
        elif info.type not in (_ACTOR_METHOD, _DRIVER) and info.name != _GROUP_PROBE:
            key = (*info.required_resources.items(), *info.label_selector.items(), str(info.fallback_strategy))
            if key not in shapes:
                shapes[key] = record_shape(info)
            stage, since = _progress(event)
            yield Unit(
                task.hex(),
                "task",
                info.name,
                info.job_id.hex(),
                shapes[key],
                stage,
                since,
                event.state_updates.node_id,
                runs_on.get(info.parent_task_id) or _actor_of(info.parent_task_id, actors),
                _has_environment(info.runtime_env_info.serialized_runtime_env),
                orphan=not _still_there(info.parent_task_id, latest, actors),
            )
    for key, actor in actors.items():
        creation = creations.get(key)
        submitter = None if creation is None else runs_on.get(creation.task_info.parent_task_id)
        yield _actor(actor, creation, submitter)


def _actor_of(method: bytes, actors: Container[bytes]) -> str | None:
    """The record of a method that has returned is not read, but its id ends with its actor's."""
    return method[8:].hex() if method[8:] in actors else None


def _still_there(submitter: bytes, tasks: Container[bytes], actors: Container[bytes]) -> bool:
    """The id of a driver is all ones but for its job."""
    return submitter in tasks or submitter[8:] in actors or submitter.startswith(_DRIVER_ID)


def _actor(actor: Message, creation: Message | None, parent: str | None) -> Unit:
    stage, since = (Stage.AWAITING_NODE, None) if creation is None else _progress(creation)
    if actor.state == _ACTOR_ALIVE:
        stage, since = Stage.RUNNING, actor.start_time / 1000
    elif actor.state == _ACTOR_UNREADY:
        stage = Stage.AWAITING_ARGUMENTS
    elif actor.state == _ACTOR_RESTARTING or stage is Stage.AWAITING_ARGUMENTS:
        stage = Stage.AWAITING_NODE
    return Unit(
        actor.actor_id.hex(),
        "actor",
        actor.class_name,
        actor.job_id.hex(),
        record_shape(actor),
        stage,
        since,
        actor.node_id or (creation.state_updates.node_id if creation is not None else b""),
        parent,
        _has_environment(actor.serialized_runtime_env),
        actor.name or None,
        tuple(
            (part.index, part.quantity)
            for held in actor.resource_mapping
            if held.name == GPU
            for part in held.resource_ids
        ),
        actor=actor,
    )


def _progress(event: Message) -> tuple[Stage, float | None]:
    entered = event.state_updates.state_ts_ns
    furthest = max(entered, default=_AWAITING_ARGUMENTS)
    if furthest >= _SENT_TO_WORKER:
        stage = Stage.RUNNING
    else:
        stage = Stage.AWAITING_NODE if furthest >= _AWAITING_NODE else Stage.AWAITING_ARGUMENTS
    return stage, entered[furthest] / 1e9 if furthest in entered else None


def _has_environment(serialized: str) -> bool:
    return serialized not in ("", "{}")
