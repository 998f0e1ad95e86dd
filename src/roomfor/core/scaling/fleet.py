"""The machines that a provider lists as ours, and what can be asked of it."""

from dataclasses import dataclass
from typing import Literal

from roomfor.core.scaling.decisions import Decision
from roomfor.model.record import Record

InstanceState = Literal["requested", "up", "failed", "terminating", "stopped", "gone"]

# Restarts have a back-off of their own, under this name, so that a machine which cannot start holds up no new one.
RESTART_POOL = "stopped machines"


class Instance(Record, frozen=True):
    """A `requested` one stands for a machine that the provider has yet to create and name.

    A `stopped` one keeps its disk and its id, but holds no work and counts against no cap.
    """

    id: str
    type: str
    state: InstanceState = "up"
    token: str | None = None  # of the launch that made it
    address: str | None = None  # private, and only where it tells machines apart
    launched_at: float | None = None
    group: str | None = None  # hosts of one group are removed together
    outdated: bool = False  # made from an earlier definition of its type
    note: str | None = None  # its boot stage, or why it failed or went
    stoppable: bool = False  # asked to terminate it, the provider only stops it
    restartable: bool = False  # it is stopped, and can serve as a new machine of its type

    @property
    def is_down(self) -> bool:
        return self.state in ("stopped", "gone")


@dataclass(frozen=True, slots=True)
class Fleet:
    workers: tuple[Instance, ...] = ()
    head: Instance | None = None
    rival: str | None = None  # if the provider sees another autoscaler at work, how to switch that off
    busy: bool = False  # the provider is still carrying out earlier changes, and asks for no more


class Launch(Record, frozen=True):
    """Sent again unchanged until its outcome is known. The token makes that safe."""

    token: str
    type: str
    count: int
    pool: str = ""
    needs: tuple[str, ...] = ()  # what the nodes are bought for, as `need_key` gives it
    restart: tuple[str, ...] = ()  # if given, exactly these stopped machines are started, and no new one is made


@dataclass(frozen=True, slots=True)
class Drain:
    """Ask the scheduler to give up nodes. It refuses those that are not idle."""

    nodes: tuple[tuple[str, str], ...]  # a machine's id, and the scheduler's id of a node on it


@dataclass(frozen=True, slots=True)
class Close:
    """Have the scheduler start nothing more on nodes that may be busy, and give each up once it is empty.

    It cannot be undone.
    """

    nodes: tuple[tuple[str, str], ...]  # as in `Drain`
    to_consolidate: bool = False  # else an operator has asked for it


@dataclass(frozen=True, slots=True)
class Terminate:
    instances: tuple[Instance, ...]


Action = Launch | Drain | Close | Terminate
Reasoned = tuple[Action, tuple[Decision, ...]]  # an action, with what is logged if it is taken


@dataclass(frozen=True, slots=True)
class Launched:
    count: int  # at least one, but may be fewer than were asked for
    ids: tuple[str, ...] = ()  # none if the provider names its machines later


@dataclass(frozen=True, slots=True)
class Refused:
    """This call launched nothing. `pool`: another pool may have room. `type`: none will."""

    reason: str
    scope: Literal["pool", "type"] = "pool"


@dataclass(frozen=True, slots=True)
class Unknown:
    """The call failed in a way that may have launched machines."""

    reason: str
