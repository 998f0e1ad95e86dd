"""One waiting entry's explanation: its causes, the evidence, and what would start it."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, field

from roomfor.core.explain.causes import Cause
from roomfor.core.plan.result import Limit
from roomfor.model.constraints import DomainRule, Selector, Taint, Term
from roomfor.model.holders import Holder, Owner, Reservation
from roomfor.model.nodes import Node, NodeState, NodeType
from roomfor.model.queues import AdmittedJob, Queue, Quota
from roomfor.model.resources import NOTHING, Limits, Resources
from roomfor.model.work import Strategy, Work

Filter = NodeState | Term | tuple[Selector, ...] | Taint | DomainRule


class Funnel(Struct, frozen=True):
    """Each node falls out at the first filter that it fails. One that passes all may be short of several resources."""

    seen: int
    excluded: tuple[tuple[Filter, int], ...]
    short: tuple[tuple[str, int], ...]
    with_room: int
    closest: Node | None = None
    shortfall: Resources = NOTHING


class Respell(Struct, frozen=True):
    wrong: str
    right: str


class Shrink(Struct, frozen=True):
    resources: Resources


class DropTerm(Struct, frozen=True):
    term: Term


class Tolerate(Struct, frozen=True):
    taints: tuple[Taint, ...]


class EaseRule(Struct, frozen=True):
    rule: DomainRule


class ChangeStrategy(Struct, frozen=True):
    strategy: Strategy


class Restore(Struct, frozen=True):
    nodes: tuple[Node, ...]


class RaiseQuotas(Struct, frozen=True):
    by: tuple[tuple[Quota, Resources], ...]


class Shrinking(Struct, frozen=True):
    """An owner that would replace what is stopped, and the size at which it does not."""

    owner: Owner
    to: int
    first: tuple[Holder, ...] = ()  # those that it must be told to give up, since it could choose others


class End(Struct, frozen=True):
    """Stop these, each holder's `count` times."""

    holders: tuple[Holder, ...] = ()
    reservations: tuple[Reservation, ...] = ()
    shrinks: tuple[Shrinking, ...] = ()  # how those of the holders that have an owner are stopped
    held_back: tuple[Work, ...] = ()  # waiting work that must not be let take the room


class FreeUp(Struct, frozen=True):
    """As `End`, where the holders are not known."""

    node: str
    resources: Resources


class AddNodes(Struct, frozen=True):
    type: NodeType
    count: int
    listed: bool = True  # False: the type is made up to suit the work, since no listed one does
    raised: tuple[tuple[Limit, float], ...] = ()  # each limit that forbids them, with the value that would not
    daemons: Resources = NOTHING  # the part of a made-up type's size that is for them
    for_others: int = 0  # the part of `count` that work ahead of it may take


class Resize(Struct, frozen=True):
    """Have the work's owner ask for fewer."""

    owner: Owner
    to: int


class EndJobs(Struct, frozen=True):
    jobs: tuple[AdmittedJob, ...] = ()
    waiting: tuple[Work, ...] = ()


class RaiseFlavors(Struct, frozen=True):
    queue: str
    setting: Literal["nominal", "borrowing_limit"]
    to: tuple[tuple[str, Limits], ...]  # by flavor


class RelaxOrder(Struct, frozen=True):
    """Let jobs pass one that cannot be admitted."""

    queue: str


class Requeue(Struct, frozen=True):
    queue: str


class OpenQueue(Struct, frozen=True):
    queue: Queue


class Activate(Struct, frozen=True):
    pass


class FewerPods(Struct, frozen=True):
    count: int


QueueChange = EndJobs | RaiseFlavors | RelaxOrder | Requeue | OpenQueue | Activate | FewerPods
RequestChange = Respell | Shrink | DropTerm | Tolerate | EaseRule | ChangeStrategy | Resize
Change = RequestChange | Restore | RaiseQuotas | End | FreeUp | AddNodes | QueueChange


class Remedy(Struct, frozen=True):
    change: Change
    starts: int  # how many of the waiting copies fit once it is made
    admits_only: bool = False  # its queue then admits it, but the nodes have no room for it yet


class Scaling(Struct, frozen=True):
    launch: Mapping[str, int] = field(default_factory=dict)  # new nodes that would hold it, maybe beside other work
    usd_per_hour: float | None = None
    limit: Limit | None = None
    blocked: int = 0  # copies that the limit leaves waiting


class Verdict(Struct, frozen=True):
    work: int  # its position in Snapshot.work
    count: int
    cause: Cause
    blockers: tuple[Cause, ...] = ()
    within: Reservation | None = None  # the group whose bundles it was judged against
    funnel: Funnel | None = None
    holders: tuple[Holder | Reservation, ...] = ()  # the largest holders of what it lacks
    remedies: tuple[Remedy, ...] = ()
    ahead: tuple[Work, ...] = ()  # waiting work that may take freed room first
    remedies_skipped: bool = False  # too much waits to look for everyone's; they are found if it is asked about
    bought: int = 0  # the copies that the plan launches nodes for
    scaling: Scaling | None = None
    starts_in_seconds: tuple[float, float] | None = None
    overdue: bool = False  # there was an estimate, and its time has passed

    @property
    def reason(self) -> str:
        return self.cause.reason
