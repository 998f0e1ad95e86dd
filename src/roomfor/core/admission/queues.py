"""A snapshot's queues: which there are, and which one a name means."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from roomfor.core.placement.usage import usage
from roomfor.errors import InputError
from roomfor.model.queues import Queue
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from roomfor.spelling import near_spelling

DEFAULT_QUEUE = "default"


def all_queues(snapshot: Snapshot) -> dict[str, Queue]:
    """Those listed and those that work names, by name. A source without any has one, which is the whole cluster."""
    queues = {queue.name: queue for queue in snapshot.queues}
    named = {each.queue for group in (snapshot.work, snapshot.jobs, snapshot.holders) for each in group}
    if not queues and not any(named):
        uses = usage([node for node in snapshot.nodes if node.usable], snapshot.reservations)
        return {DEFAULT_QUEUE: Queue(DEFAULT_QUEUE, used=Resources({name: use.used for name, use in uses.items()}))}
    if not all(work.queue for work in snapshot.work):
        named.add(DEFAULT_QUEUE)
    queues |= {name: Queue(name) for name in sorted(filter(None, named)) if name not in queues}
    held = defaultdict(list)
    for holder in snapshot.holders:
        held[holder.queue].append((holder.resources, holder.count))
    queues = {
        name: replace(queue, used=Resources({**Resources.total(held[name]), **queue.used}))
        for name, queue in queues.items()
    }
    return _with_childrens_use(queues)


def _with_childrens_use(queues: dict[str, Queue]) -> dict[str, Queue]:
    """A typed parent may leave its use out. It uses at least what its children do of what it is bounded in."""
    below: defaultdict[str, Resources] = defaultdict(Resources)
    counted = dict(queues)
    for queue in sorted(queues.values(), key=lambda queue: -len(list(lineage(queue, queues)))):
        bounded = {*(queue.maximum or ()), *(queue.guarantee or ())}
        theirs = below[queue.name].only(bounded.__contains__) if queue.used else below[queue.name]
        if more := theirs - queue.used:
            counted[queue.name] = replace(queue, used=queue.used + more)
        if queue.parent:
            below[queue.parent] += counted[queue.name].used
    return counted


def find_queue(name: str, queues: Iterable[Queue]) -> Queue:
    """By its full path, or by the end of it."""
    known = {queue.name: queue for queue in queues}
    found = [name] if name in known else [each for each in known if each.endswith((f".{name}", f"/{name}", f":{name}"))]
    if len(found) > 1:
        raise InputError(f"Several queues are called '{name}'. Write one of: {', '.join(found)}.")
    if not found:
        advice = near_spelling(name, [*known, *(re.split("[./]", each)[-1] for each in known)])
        raise InputError(f"No queue is called '{name}'.{advice or ' `roomfor queues` lists them.'}")
    return known[found[0]]


def lineage(queue: Queue, queues: Mapping[str, Queue]) -> Iterator[Queue]:
    """The queue, then its ancestors. A typed snapshot may hold a loop."""
    seen = set()
    current: Queue | None = queue
    while current is not None and current.name not in seen:
        seen.add(current.name)
        yield current
        current = queues.get(current.parent or "")
