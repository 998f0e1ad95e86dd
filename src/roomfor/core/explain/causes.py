"""Why work waits, as data. Views turn it into words. The classes stand in the order of precedence."""

from dataclasses import dataclass
from typing import ClassVar, get_args

from roomfor.core.schedulers.kubernetes.preemption import Eviction
from roomfor.core.schedulers.kueue.flavor_assigner import Offer, Refusal
from roomfor.model.constraints import DomainRule, Taint, Term
from roomfor.model.holders import Holder, Reservation
from roomfor.model.nodes import Node, NodeType
from roomfor.model.queues import Queue, Quota
from roomfor.model.resources import Amount, Resources
from roomfor.model.work import Need, Trouble, Work


@dataclass(frozen=True, slots=True)
class Starting:
    reason: ClassVar[str] = "starting"


@dataclass(frozen=True, slots=True)
class Stuck:
    """It has a node, and gets nowhere there."""

    trouble: Trouble

    @property
    def reason(self) -> str:
        return self.trouble.reason


@dataclass(frozen=True, slots=True)
class Held:
    reason: ClassVar[str] = "held"
    gang: int | None = None  # the position in Snapshot.work of the group that it waits for
    producers: tuple[int, ...] = ()  # the positions of the waiting work whose results it needs


@dataclass(frozen=True, slots=True)
class UnknownResource:
    reason: ClassVar[str] = "unknown_resource"
    resource: str
    near: str | None
    models: tuple[str, ...] = ()  # for an accelerator type, those that nodes do have


@dataclass(frozen=True, slots=True)
class NoMatchingNode:
    """One of: no node has the labels, all that are large enough are tainted, or a lasting rule excludes them."""

    reason: ClassVar[str] = "no_matching_node"
    need: Need
    term: Term | None = None  # one that no node satisfies even on its own
    values: tuple[str, ...] = ()  # those that nodes do have for that label
    near_key: str | None = None
    taints: tuple[Taint, ...] = ()
    rule: DomainRule | None = None


@dataclass(frozen=True, slots=True)
class TooLarge:
    reason: ClassVar[str] = "too_large"
    need: Resources
    largest: Resources  # of each needed resource, the most that any allowed node or type has
    quota: Quota | None = None  # set when a per-request maximum is the bound
    daemons: bool = False  # `largest` is what a node has beside its daemons


@dataclass(frozen=True, slots=True)
class TooFewNodes:
    reason: ClassVar[str] = "too_few_nodes"
    nodes: int  # present or launchable, that could hold one of its bundles
    most: Resources  # what they have together, or for STRICT_PACK the most that one has


@dataclass(frozen=True, slots=True)
class Unhealthy:
    reason: ClassVar[str] = "unhealthy"
    nodes: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class OverQuota:
    reason: ClassVar[str] = "quota"
    quota: Quota  # with what earlier waiting work was given counted as used
    short: Resources  # for one more copy


class OverReserved(OverQuota):
    """A limit that exists only because of reservations."""

    reason: ClassVar[str] = "reserved"


@dataclass(frozen=True, slots=True)
class NoQueue:
    """The queue that it names does not exist, or admits nothing; or it has been taken out of it."""

    reason: ClassVar[str] = "held"
    closed: Queue | None = None
    missing: bool = False
    near: str | None = None


@dataclass(frozen=True, slots=True)
class Turn:
    """A job's place in its queue."""

    queue: Queue
    position: int  # from 1
    of: int


@dataclass(frozen=True, slots=True)
class ShortOfShare:
    """Its queue does not have enough unused quota, with what it could borrow."""

    reason: ClassVar[str] = "quota"
    turn: Turn
    refusal: Refusal
    borrowers: tuple[tuple[str, Resources], ...] = ()  # other queues, with what they have borrowed of what it lacks


class BeyondShare(ShortOfShare):
    """Its queue could not admit it even if nothing else ran."""

    reason: ClassVar[str] = "too_large"


@dataclass(frozen=True, slots=True)
class Behind:
    reason: ClassVar[str] = "queued"
    turn: Turn
    head: Work  # it cannot be admitted, and no job may pass it
    elsewhere: bool = False  # it heads another queue of the cohort, and the quota to borrow is kept for it


@dataclass(frozen=True, slots=True)
class Admissible:
    """Its queue has the quota for it."""

    reason: ClassVar[str] = "fits"
    turn: Turn
    offer: Offer


class AdmissibleByPreempting(Admissible):
    reason: ClassVar[str] = "preempting"


class AdmissibleInDoubt(Admissible):
    """What is not modelled decides."""

    reason: ClassVar[str] = "held"


@dataclass(frozen=True, slots=True)
class Fits:
    reason: ClassVar[str] = "fits"
    nodes: tuple[str, ...]
    uncertain: bool  # it counts on shared GPUs whose per-device use is not known


@dataclass(frozen=True, slots=True)
class Preempting:
    reason: ClassVar[str] = "preempting"
    evictions: tuple[Eviction, ...]


@dataclass(frozen=True, slots=True)
class Launching:
    reason: ClassVar[str] = "launching"
    nodes: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Deadlock:
    reason: ClassVar[str] = "deadlock"
    holders: tuple[Holder, ...]


@dataclass(frozen=True, slots=True)
class Reserved:
    reason: ClassVar[str] = "reserved"
    reservations: tuple[Reservation, ...]


@dataclass(frozen=True, slots=True)
class Fragmented:
    reason: ClassVar[str] = "fragmented"
    need: Resources
    resource: str | None  # None: each resource is free on some node, but never all of them on one
    free_in_total: Amount = 0
    most_on_one_node: Amount = 0  # for GPUs, in whole devices or on one device, as the need counts them


@dataclass(frozen=True, slots=True)
class Full:
    reason: ClassVar[str] = "full"
    short: tuple[str, ...]
    free: Resources
    total: Resources
    rule: DomainRule | None = None  # set when resources are free, and other work's presence is the obstacle
    lasting: bool = False  # what holds the room does not end by itself


@dataclass(frozen=True, slots=True)
class NeedsNode:
    reason: ClassVar[str] = "needs_node"
    types: tuple[NodeType, ...]


Cause = (
    Starting
    | Stuck
    | Held
    | UnknownResource
    | NoMatchingNode
    | TooLarge
    | TooFewNodes
    | Unhealthy
    | OverQuota
    | NoQueue
    | ShortOfShare
    | Behind
    | Fits
    | Admissible
    | Preempting
    | Launching
    | Deadlock
    | Reserved
    | Fragmented
    | Full
    | NeedsNode
)

TROUBLES: tuple[str, ...] = get_args(Trouble.__annotations__["reason"])
REASONS: tuple[str, ...] = tuple(
    dict.fromkeys(reason for cause in get_args(Cause) for reason in (TROUBLES if cause is Stuck else (cause.reason,)))
)
NEVER = (UnknownResource, NoMatchingNode, TooLarge, TooFewNodes)
