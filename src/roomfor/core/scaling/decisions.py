"""What the autoscaler did or saw, as data. `views.decisions` puts it into words."""

from typing import Literal

from roomfor.model.record import Record

Kind = Literal[
    "launch",
    "unconfirmed",
    "refused",
    "joined",
    "adopted",
    "drain",
    "drain_refused",
    "terminate",
    "removed",
    "failed",
    "avoid",
    "hold",
    "blocked",
    "paused",  # this and the next are about a fault, and `control` is about an operator's pause
    "resumed",
    "close",
    "consolidate",
    "move_failed",
    "standby",
    "leading",
    "control",
    "config",
]


class Decision(Record, frozen=True):
    at: float
    kind: Kind
    type: str | None = None
    count: int = 1
    nodes: tuple[str, ...] = ()
    work: tuple[tuple[str, int], ...] = ()  # the name and count of each thing that it concerns
    reason: str | None = None
    seconds: float | None = None  # taken to join, spent idle, or until the next attempt
    usd_per_hour: float | None = None
    dry_run: bool = False
    jobs: tuple[tuple[str, str | None], ...] = ()  # of a launch: the name and the user of each job that it is for
    spare: int = 0  # of a launch: the nodes beyond the plan, since Ray places work less tightly
    usd: float | None = None  # of a removal: what the machine cost over its life, which is in `seconds`
    stopped: bool = False  # of a termination or a removal: the machine is only stopped, and keeps its disk
