"""Which work produces the arguments that held work waits for. Ray does not record it, so this is a guess."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any

from roomfor.clients.ray.gcs import Message
from roomfor.sources.ray.records import ACTOR_CREATION, ACTOR_METHOD, SUBMITTED, is_plain_task

_MOST_NAMED = 3
UNKNOWN: dict[str, Any] = {"note": "its arguments, which other tasks produce"}


def producers(latest: Mapping[bytes, Message], held: Collection[bytes]) -> dict[bytes, dict[str, Any]]:
    """For each held task, the fields of its demand that say what it waits for.

    A producer is unfinished and was submitted earlier, most often just before and by the same caller.
    """
    found: dict[bytes, dict[str, Any]] = {}
    by_caller: defaultdict[bytes, dict[str, str]] = defaultdict(dict)  # name -> id, the latest submitted last
    by_job: defaultdict[bytes, dict[str, str]] = defaultdict(dict)
    for event in sorted(latest.values() if held else (), key=_submitted):
        info = event.task_info
        if event.task_id in held:
            candidates = _nearest(by_caller[info.parent_task_id], info.name) or _nearest(by_job[info.job_id], info.name)
            found[event.task_id] = _fields(candidates) if candidates else UNKNOWN
        if info.type != ACTOR_CREATION and (info.type == ACTOR_METHOD or is_plain_task(info)):
            for earlier in (by_caller[info.parent_task_id], by_job[info.job_id]):
                earlier.pop(info.name, None)
                earlier[info.name] = (info.actor_id or event.task_id).hex()
    return found


def _submitted(event: Message) -> int:
    return int(event.state_updates.state_ts_ns.get(SUBMITTED, 0))


def _nearest(earlier: dict[str, str], own_name: str) -> list[tuple[str, str]]:
    """Work of its own name comes last, since the copies in a loop seldom feed each other."""
    others = list(islice((each for each in reversed(earlier.items()) if each[0] != own_name), _MOST_NAMED + 1))
    return others or ([(own_name, earlier[own_name])] if own_name in earlier else [])


def _fields(candidates: list[tuple[str, str]]) -> dict[str, Any]:
    (name, producer), others = candidates[0], [name for name, _ in candidates[1:_MOST_NAMED]]
    note = f"its arguments, probably the result of {name}"
    if others:
        more = ", among others" if len(candidates) > _MOST_NAMED else ""
        note += f", which was submitted just before it. It could also be that of {' or '.join(others)}{more}"
    return {"note": note, "waits_for": (producer,)}
