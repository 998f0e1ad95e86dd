"""Tasks and actors that die at every attempt."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from roomfor.clients.ray.gcs import Message
from roomfor.model.facts import Fact
from roomfor.sources.ray.libraries.owners import REPLICA, Deployment
from roomfor.sources.ray.reading.clock import Clock
from roomfor.sources.ray.reading.details import Details
from roomfor.sources.ray.reading.records import ACTOR_DEAD, FAILED, SENT_TO_WORKER, SUBMITTED, Stage, Tables, Unit

_FEWEST_FAILURES = 2
_LONGEST_ACTOR_LIFE_SECONDS = 600  # an actor that lives longer between deaths does useful work
_GRACE_SECONDS = 10
_WORKER_DIED, _EXCEPTION, _OUT_OF_MEMORY = 0, 3, 22  # a task's errors. Others, such as a lost node, are not its own.
_PROCESS_DIED, _PROCESS_RAISED, _PROCESS_OUT_OF_MEMORY = 0, 2, 4  # a worker's exits, likewise
_EXCEPTION_NAME = re.compile(r"^([A-Za-z_][\w.]*(?:Error|Exception))\b", re.MULTILINE)


class Death(NamedTuple):
    cause: Fact
    advice: tuple[Fact, ...]


_READ_THE_LOG = Fact("read_worker_log")
_ASK_FOR_MEMORY = Fact("ask_for_memory")
_KILLED_FOR_MEMORY = Death(Fact("killed_for_memory"), (_ASK_FOR_MEMORY,))
_DIED = Death(
    Fact("process_died"),
    (_READ_THE_LOG, Fact("read_dmesg")),
)
_UNRECORDED = Death(Fact("death_unrecorded"), (_READ_THE_LOG,))


class CrashLoop(NamedTuple):
    units: list[Unit]
    failures: int
    last: Death
    began: float | None


class _Pattern(NamedTuple):
    failures: int
    last: Death
    began: float | None
    lives_seconds: float  # the longest of the last attempts
    ended: float = 0  # when the last one did, where the work's own record may not say


def crash_loops(units: Iterable[Unit], tables: Tables, details: Details, clock: Clock) -> Iterator[CrashLoop]:
    """Equal work is judged by the copy that has failed most, since each history takes a call."""
    dead_replicas = _recently_dead_replicas(tables, clock)
    suspects: defaultdict[tuple[object, ...], list[Unit]] = defaultdict(list)
    for unit in units:
        if unit.retries >= _FEWEST_FAILURES or (unit.kind == REPLICA and unit.name in dead_replicas):
            suspects[unit.kind, unit.name, unit.job, unit.shape].append(unit)
    for same in suspects.values():
        worst = max(same, key=lambda unit: unit.retries)
        if worst.kind == REPLICA:
            pattern = _of_replicas(dead_replicas[worst.name], details)
        elif worst.actor is not None:
            pattern = _of_actor(worst.actor, worst.retries, details)
        else:
            pattern = _of_task(details.attempts(bytes.fromhex(worst.id)), details)
        if pattern and (still := [unit for unit in same if not _has_outlived(unit, pattern, clock)]):
            yield CrashLoop(still, pattern.failures, pattern.last, pattern.began)


def _has_outlived(unit: Unit, pattern: _Pattern, clock: Clock) -> bool:
    """Whether this attempt is faring better than the last ones, or now waits for room, which is another story."""
    since = unit.actor.timestamp / 1000 if unit.actor is not None and unit.stage is Stage.RUNNING else unit.since
    since = max(since or 0, pattern.ended)
    if unit.stage is Stage.AWAITING_NODE:
        return clock.passed(_GRACE_SECONDS, since)
    return unit.has_a_process and clock.passed(2 * pattern.lives_seconds + _GRACE_SECONDS, since)


def _of_task(attempts: Sequence[Message], details: Details) -> _Pattern | None:
    ended = [each for each in attempts if FAILED in each.state_updates.state_ts_ns]
    last = [each.state_updates for each in ended[-_FEWEST_FAILURES:]]
    own = [each for each in last if each.error_info.error_type in (_WORKER_DIED, _EXCEPTION, _OUT_OF_MEMORY)]
    if len(own) < _FEWEST_FAILURES:
        return None
    error = last[-1].error_info
    if error.error_type == _EXCEPTION:
        # An exception's text may hold secrets, so only its class is kept.
        names = _EXCEPTION_NAME.findall(error.error_message)
        death = Death(Fact("raised", exception=names[-1]) if names else Fact("raised_something"), (_READ_THE_LOG,))
    elif error.error_type == _OUT_OF_MEMORY:
        death = _KILLED_FOR_MEMORY
    else:
        death = _death_of(details.worker(last[-1].worker_id)) or _DIED
    times = [each.state_ts_ns for each in last]
    lives = max(each[FAILED] - each.get(SENT_TO_WORKER, each[FAILED]) for each in times) / 1e9
    began = ended[0].state_updates.state_ts_ns.get(SUBMITTED, 0) / 1e9
    return _Pattern(ended[-1].attempt_number + 1, death, began, lives)


def _of_actor(actor: Message, restarts: int, details: Details) -> _Pattern | None:
    if actor.previous_incarnations:
        workers = [details.worker(each.worker_id) for each in actor.previous_incarnations[-_FEWEST_FAILURES:]]
        first = None if actor.start_time else details.worker(actor.previous_incarnations[0].worker_id)
        return _of_workers(workers, restarts, (actor.start_time if first is None else first.start_time_ms) / 1000)
    if not actor.start_time:  # it has never left its constructor, and nothing says when it last died there
        return None
    mean_life = (actor.timestamp - actor.start_time) / 1000 / restarts
    if mean_life > _LONGEST_ACTOR_LIFE_SECONDS:
        return None
    return _Pattern(restarts, _UNRECORDED, actor.start_time / 1000, mean_life)


def _of_replicas(dead: Sequence[Message], details: Details) -> _Pattern | None:
    """Serve replaces a replica rather than restart it, so its history is that of the deployment's dead ones."""
    workers = [details.worker(each.address.worker_id) for each in dead[-_FEWEST_FAILURES:]]
    return _of_workers(workers, len(dead), dead[0].start_time / 1000)


def _of_workers(workers: Sequence[Message], failures: int, began: float) -> _Pattern | None:
    deaths = [death for worker in workers if (death := _death_of(worker))]
    if len(deaths) < _FEWEST_FAILURES:
        return None
    lives = max(worker.end_time_ms - worker.start_time_ms for worker in workers) / 1000
    if lives > _LONGEST_ACTOR_LIFE_SECONDS:
        return None
    return _Pattern(failures, deaths[-1], began, lives, workers[-1].end_time_ms / 1000)


def _death_of(worker: Message | None) -> Death | None:
    """None if it was ended on purpose."""
    if worker is None or not worker.HasField("exit_type"):
        return None
    return {
        _PROCESS_DIED: _DIED,
        _PROCESS_RAISED: Death(Fact("raised_something"), (_READ_THE_LOG,)),
        _PROCESS_OUT_OF_MEMORY: _KILLED_FOR_MEMORY,
    }.get(worker.exit_type)


def _recently_dead_replicas(tables: Tables, clock: Clock) -> dict[str, list[Message]]:
    """By deployment, oldest first."""
    dead: defaultdict[str, list[Message]] = defaultdict(list)
    for actor in tables.actors:
        deployment = Deployment.of(actor.name) if actor.state == ACTOR_DEAD and actor.address.worker_id else None
        if deployment and not clock.passed(2 * _LONGEST_ACTOR_LIFE_SECONDS, actor.end_time / 1000):
            dead[str(deployment)].append(actor)
    return {
        name: sorted(actors, key=lambda actor: actor.end_time)
        for name, actors in dead.items()
        if len(actors) >= _FEWEST_FAILURES
    }
