"""The changes that a remedy can make. A scheduler's folder adds those that only it has."""

from enum import StrEnum
from typing import ClassVar

from msgspec import Struct

from roomfor.core.plan.result import Limit
from roomfor.model.constraints import DomainRule, Taint, Term
from roomfor.model.holders import Holder, Owner, Reservation
from roomfor.model.nodes import Node, NodeType
from roomfor.model.queues import Quota
from roomfor.model.resources import NOTHING, Resources
from roomfor.model.work import Strategy, Work


class Payer(StrEnum):
    """Who gives something up for a change."""

    REQUESTER = "requester"  # the work asks for less, or for something else
    OTHERS = "others"  # other work is stopped or held back
    OPERATOR = "operator"  # whoever runs the cluster pays for nodes, or changes a limit or a queue


class Change(Struct, frozen=True):
    action: ClassVar[str]  # its code in JSON
    payer: ClassVar[Payer] = Payer.REQUESTER


class Remedy(Struct, frozen=True):
    change: Change
    starts: int  # how many of the waiting copies fit once it is made
    admits_only: bool = False  # its queue then admits it, but the nodes have no room for it yet
    uncertain: bool = False  # it needs a kind of node that an autoscaler may not have


class Respell(Change, frozen=True):
    action = "rename_resource"
    wrong: str
    right: str


class Shrink(Change, frozen=True):
    action = "ask_for_less"
    resources: Resources


class DropTerm(Change, frozen=True):
    action = "drop_selector"
    term: Term


class Tolerate(Change, frozen=True):
    action = "tolerate"
    taints: tuple[Taint, ...]


class EaseRule(Change, frozen=True):
    action = "ease_rule"
    rule: DomainRule


class ChangeStrategy(Change, frozen=True):
    action = "change_strategy"
    strategy: Strategy


class Resize(Change, frozen=True):
    """Have an owner ask for fewer."""

    action = "ask_for_fewer"
    owner: Owner
    to: int


class End(Change, frozen=True):
    """Stop these, each holder's `count` times."""

    action, payer = "stop", Payer.OTHERS
    holders: tuple[Holder, ...] = ()
    reservations: tuple[Reservation, ...] = ()
    held_back: tuple[Work, ...] = ()  # waiting work that must not be let take the room


class FreeUp(Change, frozen=True):
    """As `End`, where the holders are not known."""

    action, payer = "free_up", Payer.OTHERS
    node: str
    resources: Resources


class Restore(Change, frozen=True):
    action, payer = "restore_nodes", Payer.OPERATOR
    nodes: tuple[Node, ...]


class RaiseQuotas(Change, frozen=True):
    action, payer = "raise_quota", Payer.OPERATOR
    by: tuple[tuple[Quota, Resources], ...]


class AddNodes(Change, frozen=True):
    action, payer = "add_nodes", Payer.OPERATOR
    type: NodeType
    count: int
    listed: bool = True  # False: the type is made up to suit the work, since no listed one does
    raised: tuple[tuple[Limit, float], ...] = ()  # each limit that forbids them, with the value that would not
    overhead: Resources = NOTHING  # the part of a made-up type's size that is for what runs on every node
    for_others: int = 0  # the part of `count` that work ahead of it may take
