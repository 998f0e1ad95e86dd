"""Which work produces the arguments that held work waits for. Ray does not record it, so this is a guess."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any

from roomfor.clients.ray.gcs import Message
from roomfor.model.facts import Fact
from roomfor.sources.ray.reading.records import ACTOR_METHOD, SUBMITTED, is_plain_task

_MOST_NAMED = 3
UNKNOWN: dict[str, Any] = {"awaiting": (Fact("arguments"),)}


def producers(latest: Mapping[bytes, Message], held: Collection[bytes]) -> dict[bytes, dict[str, Any]]:
    """For each held task, the fields of its demand that say what it waits for.

    A producer is unfinished and was submitted earlier, most often just before and by the same caller.
    """
    found: dict[bytes, dict[str, Any]] = {}
    by_caller: defaultdict[bytes, dict[str, str]] = defaultdict(dict)  # name -> id, the latest submitted last
    by_job: defaultdict[bytes, dict[str, str]] = defaultdict(dict)
    for _, task in _in_order_up_to(latest, held):
        info = latest[task].task_info
        name, of_caller, of_job = info.name, by_caller[info.parent_task_id], by_job[info.job_id]
        if task in held:
            candidates = _nearest(of_caller, name) or _nearest(of_job, name)
            found[task] = _fields(candidates) if candidates else UNKNOWN
        if info.type == ACTOR_METHOD or is_plain_task(info):
            for earlier in (of_caller, of_job):
                earlier.pop(name, None)
                earlier[name] = (info.actor_id or task).hex()
    return found


def _in_order_up_to(latest: Mapping[bytes, Message], held: Collection[bytes]) -> list[tuple[int, bytes]]:
    """The tasks with their times of submission, as far as the last held one."""

    def submitted(task: bytes) -> int:
        return int(latest[task].state_updates.state_ts_ns.get(SUBMITTED, 0))

    if not (ends := [submitted(task) for task in held if task in latest]):
        return []
    last = max(ends)
    return sorted((at, task) for task in latest if (at := submitted(task)) <= last)


def _nearest(earlier: dict[str, str], own_name: str) -> list[tuple[str, str]]:
    """Work of its own name comes last, since the copies in a loop seldom feed each other."""
    others = list(islice((each for each in reversed(earlier.items()) if each[0] != own_name), _MOST_NAMED + 1))
    return others or ([(own_name, earlier[own_name])] if own_name in earlier else [])


def _fields(candidates: list[tuple[str, str]]) -> dict[str, Any]:
    (name, producer), others = candidates[0], tuple(name for name, _ in candidates[1:_MOST_NAMED])
    if len(candidates) > _MOST_NAMED:
        return {"awaiting": (Fact("one_of_many_producers", name=name, others=others),), "waits_for": (producer,)}
    return {"awaiting": (Fact("likely_producer", name=name, others=others),), "waits_for": (producer,)}
