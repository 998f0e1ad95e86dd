"""Why work waits, as data. Views turn it into words. A scheduler's folder adds the causes that only it has."""

from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from roomfor.core.admission.allocation import Eviction
from roomfor.model.constraints import DomainRule, Taint, Term
from roomfor.model.holders import Holder, Reservation
from roomfor.model.nodes import Node, NodeType
from roomfor.model.queues import Quota
from roomfor.model.reasons import Reason
from roomfor.model.resources import Amount, Resources
from roomfor.model.work import Need, Trouble


class Cause:
    __slots__ = ()
    reason: ClassVar[Reason]


@dataclass(frozen=True, slots=True)
class Starting(Cause):
    reason = Reason.STARTING


@dataclass(frozen=True, slots=True)
class Stuck(Cause):
    """It has a node, and gets nowhere there."""

    trouble: Trouble

    @property
    def reason(self) -> Reason:  # type: ignore[override]
        return self.trouble.reason


@dataclass(frozen=True, slots=True)
class Held(Cause):
    reason = Reason.HELD
    gang: int | None = None  # the position in Snapshot.work of the group that it waits for
    producers: tuple[int, ...] = ()  # the positions of the waiting work whose results it needs


@dataclass(frozen=True, slots=True)
class UnknownResource(Cause):
    reason = Reason.UNKNOWN_RESOURCE
    resource: str
    near: str | None
    models: tuple[str, ...] = ()  # for an accelerator type, those that nodes do have


@dataclass(frozen=True, slots=True)
class NoMatchingNode(Cause):
    """One of: no node has the labels, all that are large enough are tainted, or a lasting rule excludes them."""

    reason = Reason.NO_MATCHING_NODE
    need: Need
    term: Term | None = None  # one that no node satisfies even on its own
    values: tuple[str, ...] = ()  # those that nodes do have for that label
    near_key: str | None = None
    taints: tuple[Taint, ...] = ()
    rule: DomainRule | None = None


@dataclass(frozen=True, slots=True)
class TooLarge(Cause):
    reason = Reason.TOO_LARGE
    need: Resources
    largest: Resources  # of each needed resource, the most that any allowed node or type has
    quota: Quota | None = None  # set when a per-request maximum is the bound
    overhead: bool = False  # `largest` is what a node has beside the work that never leaves it


@dataclass(frozen=True, slots=True)
class TooFewNodes(Cause):
    reason = Reason.TOO_FEW_NODES
    nodes: int  # present or launchable, that could hold one of its bundles
    most: Resources  # what they have together, or for STRICT_PACK the most that one has


@dataclass(frozen=True, slots=True)
class Unhealthy(Cause):
    reason = Reason.UNHEALTHY
    nodes: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class OverQuota(Cause):
    reason = Reason.QUOTA
    quota: Quota  # with what earlier waiting work was given counted as used
    short: Resources  # for one more copy


class OverReserved(OverQuota):
    """A limit that exists only because of reservations."""

    reason = Reason.RESERVED


@dataclass(frozen=True, slots=True)
class Fits(Cause):
    reason = Reason.FITS
    nodes: tuple[str, ...]
    uncertain: bool  # it counts on shared GPUs whose per-device use is not known


@dataclass(frozen=True, slots=True)
class Preempting(Cause):
    reason = Reason.PREEMPTING
    evictions: tuple[Eviction, ...]


@dataclass(frozen=True, slots=True)
class Launching(Cause):
    reason = Reason.LAUNCHING
    nodes: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Reserved(Cause):
    reason = Reason.RESERVED
    reservations: tuple[Reservation, ...]


@dataclass(frozen=True, slots=True)
class Fragmented(Cause):
    reason = Reason.FRAGMENTED
    need: Resources
    resource: str | None  # None: each resource is free on some node, but never all of them on one
    free_in_total: Amount = 0
    most_on_one_node: Amount = 0  # for GPUs, in whole devices or on one device, as the need counts them


@dataclass(frozen=True, slots=True)
class Full(Cause):
    reason = Reason.FULL
    short: tuple[str, ...]
    free: Resources
    total: Resources
    rule: DomainRule | None = None  # set when resources are free, and other work's presence is the obstacle
    lasting: bool = False  # what holds the room does not end by itself


@dataclass(frozen=True, slots=True)
class NeedsNode(Cause):
    reason = Reason.NEEDS_NODE
    types: tuple[NodeType, ...]


class Doubt(StrEnum):
    SCHEDULER_DISAGREES = "scheduler_disagrees"  # it has turned away work that seems to fit
    LIKE_ADMITTED = "like_admitted"  # it has placed the like of work that seems impossible
    NODES_MAY_COME = "nodes_may_come"
    PARTLY_READ = "partly_read"


DISAGREEMENTS = (Doubt.SCHEDULER_DISAGREES, Doubt.LIKE_ADMITTED)  # these show that roomfor's model lacks something


@dataclass(frozen=True, slots=True)
class InDoubt(Cause):
    reason = Reason.UNKNOWN
    ours: Cause  # what roomfor's own model gives
    doubt: Doubt
    like: Holder | None = None
