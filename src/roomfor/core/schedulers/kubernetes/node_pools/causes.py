"""The causes and changes that only a cluster with a node autoscaler has."""

from dataclasses import dataclass

from roomfor.core.explain.causes import Cause, InDoubt
from roomfor.core.explain.changes import Change, Payer
from roomfor.core.schedulers.kubernetes.node_pools.prospects import Prospect
from roomfor.model.constraints import Taint, Term
from roomfor.model.node_pools import NewNode, NodePool
from roomfor.model.reasons import Reason
from roomfor.model.resources import Resources


@dataclass(frozen=True, slots=True)
class NodeComing(Cause):
    reason = Reason.LAUNCHING
    nodes: tuple[NewNode, ...] = ()  # none where only the autoscaler's promise could be read


class NodeStuck(NodeComing):
    reason = Reason.NODE_STUCK


class NodeRefused(NodeComing):
    reason = Reason.CLOUD_REFUSED


@dataclass(frozen=True, slots=True)
class PoolsSay(Cause):
    prospects: tuple[Prospect, ...] = ()  # none where only the autoscaler's words could be read


class PoolAdds(PoolsSay):
    reason = Reason.NEEDS_NODE


class PoolMayAdd(PoolsSay):
    """Beside a reason that holds for today's nodes. Without one, it is `PoolsInDoubt`."""

    reason = Reason.NEEDS_NODE


class CloudRefuses(PoolsSay):
    reason = Reason.CLOUD_REFUSED


class AtPoolLimit(PoolsSay):
    reason = Reason.POOL_LIMIT


class NoPool(PoolsSay):
    reason = Reason.NO_POOL


@dataclass(frozen=True, slots=True)
class PoolsInDoubt(InDoubt):
    prospects: tuple[Prospect, ...] = ()


class RaisePoolLimit(Change, frozen=True):
    action, payer = "raise_pool_limit", Payer.OPERATOR
    pool: NodePool
    to: Resources
    whole_nodes: bool  # False: the node's size is not known, so `to` is an estimate
    others: int = 0  # other pods that wait at this limit, for which `to` has room too


class WidenPool(Change, frozen=True):
    action, payer = "widen_pool", Payer.OPERATOR
    pool: NodePool
    requirement: int  # its position in the pool's list
    value: str


class SuitPool(Change, frozen=True):
    """Several changes to a pod, of which none alone would do."""

    action = "suit_pool"
    pool: NodePool
    drop: tuple[Term, ...]
    tolerate: tuple[Taint, ...]


class FitType(Change, frozen=True):
    action = "ask_for_less"
    pool: NodePool
    type: str
    resources: Resources


class MendNode(Change, frozen=True):
    action, payer = "restore_nodes", Payer.OPERATOR
    nodes: tuple[NewNode, ...]
