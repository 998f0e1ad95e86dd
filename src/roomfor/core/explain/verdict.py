"""One waiting entry's explanation: its causes, the evidence, and what would start it."""

from collections.abc import Mapping

from msgspec import Struct, field

from roomfor.core.explain.causes import Cause
from roomfor.core.explain.changes import Remedy
from roomfor.core.plan.result import Limit
from roomfor.model.constraints import DomainRule, Selector, Taint, Term
from roomfor.model.holders import Holder, Reservation
from roomfor.model.nodes import Node, NodeState
from roomfor.model.reasons import Reason
from roomfor.model.resources import NOTHING, Resources
from roomfor.model.work import Work

MOST_AHEAD_NAMED = 10

Filter = NodeState | Term | tuple[Selector, ...] | Taint | DomainRule


class Funnel(Struct, frozen=True):
    """Each node falls out at the first filter that it fails. One that passes all may be short of several resources."""

    seen: int
    excluded: tuple[tuple[Filter, int], ...]
    short: tuple[tuple[str, int], ...]
    with_room: int
    closest: Node | None = None
    shortfall: Resources = NOTHING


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
    judged_as: Work | None = None  # the work as it reaches the nodes, if a queue in front of them changes it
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
    def reason(self) -> Reason:
        return self.cause.reason
