"""What only Ray has: work that submits other work, and may then wait for it."""

from roomfor.model.record import Record


class WaitingTask(Record, frozen=True):
    """Of a task or an actor that waits."""

    parents: tuple[str, ...] = ()  # the holders that submitted it, and so may be waiting for it
    default_cpu: bool = False  # of a request to `fit`: it names no CPU, so it gets what Ray gives a task


class RunningTask(Record, frozen=True, gc=False):
    """Of a task or an actor that runs."""

    parent: str | None = None  # the holder that submitted it
    blocked: bool | None = None  # whether it is waiting for other work. None: that cannot be told


NO_WAITING_TASK = WaitingTask()
NO_RUNNING_TASK = RunningTask()
