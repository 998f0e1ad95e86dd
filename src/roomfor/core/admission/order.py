"""Who is offered a free place first."""

from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Work


def turn(work: Work) -> tuple[int, bool, float]:
    """Lower goes first: by priority, then work for which room is being made, and then the oldest."""
    return -work.priority, work.nominated is None, -(work.waiting_seconds or 0)


def in_turn(snapshot: Snapshot) -> dict[int, Work]:
    """The work that waits for a node, by its position in Snapshot.work."""
    waiting = ((index, work) for index, work in enumerate(snapshot.work) if work.count and work.wants_a_node)
    if snapshot.node_types:  # so that a plan does not depend on the order in which work is listed
        return dict(sorted(waiting, key=lambda entry: (turn(entry[1]), entry[1].name)))
    return dict(sorted(waiting, key=lambda entry: turn(entry[1])))
