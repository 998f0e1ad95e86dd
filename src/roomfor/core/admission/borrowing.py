"""Queues that cannot get their guarantee, and those that hold more than theirs."""

from collections.abc import Mapping

from roomfor.core.admission.headroom import Headroom
from roomfor.model.queues import Queue
from roomfor.model.resources import NOTHING, Resources


def starved_of(queue: Queue, asked: Mapping[str, int], room: Headroom) -> Resources:
    """What it waits for and is guaranteed, but is not free for it."""
    if queue.guarantee is None or room.free_guaranteed is None:
        return NOTHING
    owed = Resources(asked).capped(Resources(queue.guarantee) - queue.used)
    return owed - room.free_guaranteed


def over_guarantee(queue: Queue) -> Resources:
    """A resource that a guarantee leaves out is not shared out, so no amount of it is too much."""
    guarantee = queue.guarantee or NOTHING
    return queue.used.only(lambda name: name in guarantee) - guarantee
