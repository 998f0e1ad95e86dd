"""Who is offered a free place first."""

from roomfor.model.work import Work


def turn(work: Work) -> tuple[float, ...]:
    """Lower goes first: by priority, and then the oldest."""
    return -work.priority, -(work.waiting_seconds or 0)
