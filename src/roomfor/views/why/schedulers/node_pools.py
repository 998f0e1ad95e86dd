"""The wording for Karpenter and the Cluster Autoscaler."""

from collections.abc import Sequence

from roomfor.core.explain.causes import Cause
from roomfor.core.explain.changes import Change
from roomfor.core.explain.verdict import Verdict
from roomfor.core.schedulers.kubernetes.node_pools import causes
from roomfor.core.schedulers.kubernetes.node_pools.growth import is_late
from roomfor.core.schedulers.kubernetes.node_pools.prospects import Outcome, Prospect
from roomfor.core.schedulers.kubernetes.node_pools.requirements import bounds, label_of
from roomfor.model.constraints import Term
from roomfor.model.node_pools import KARPENTER, NODES, NewNode, NodeAutoscaling, NodePool, Stage
from roomfor.model.resources import PODS, UNIT, Amount
from roomfor.model.work import Work
from roomfor.views import words
from roomfor.views.why.wording import PoolOutcome, Target

_POOLS_DESCRIBED = 6
_STAGES: dict[Stage, str] = {
    "launching": "has not been launched",
    "registering": "has not registered",
    "not_ready": "is not ready",
    "startup_taint": "still has a start-up taint",
    "no_devices": "has not announced its GPUs or other devices",
    "initializing": "is not initialized",
}
_LOOK_AT: dict[Stage, str] = {
    "launching": "the autoscaler's log",
    "registering": "the machine's boot log, and its network and credentials",
    "not_ready": "its kubelet and network plug-in",
    "startup_taint": "the daemon that should remove that taint",
    "no_devices": "its device plug-in and driver",
    "initializing": "the NodeClaim's conditions",
}
_CLOSED = {"not_ready": "is not ready", "static": "has a fixed number of nodes", "deleted": "is being deleted"}


def describe_cause(cause: Cause, work: Work, autoscaling: NodeAutoscaling) -> str | None:
    autoscaler = work.autoscaler_note.autoscaler if work.autoscaler_note else autoscaling.autoscaler
    match cause:
        case causes.NodeStuck(nodes):
            stuck = " ".join(f"{autoscaler} launched {_new_node(new)}, which {_stage(new)}." for new in nodes[:3])
            return f"{stuck} It counts on that, so no other node is coming."
        case causes.NodeRefused(nodes):
            return f'{autoscaler} asked for a node ({nodes[0].name}), and was refused: "{nodes[0].unavailable}"'
        case causes.NodeComing(nodes):
            return _coming(nodes, autoscaler, autoscaling)
        case causes.CloudRefuses(()):
            return f"{autoscaler} asked for a node, and the cloud refused."
        case causes.AtPoolLimit(()):
            return f"{autoscaler} adds no node for it, because of a limit."
        case causes.PoolAdds(prospects):
            return f"There is no room on today's nodes, and {autoscaler} should add some. {_sentences(prospects[:1])}"
        case causes.NoPool(prospects):
            is_too_large = any(prospect.refusal == "size" for prospect in prospects) and not any(
                prospect.type or prospect.outcome is Outcome.RULED_OUT for prospect in prospects
            )
            advice = " Ask for less: the API does not show how large the types are." if is_too_large else ""
            return f"{autoscaler} has no node to add for it. {_sentences(prospects)}{advice}".strip()
        case causes.PoolMayAdd(prospects):
            return describe_doubt(prospects, work, autoscaler)
        case causes.PoolsSay(prospects):
            return f"{autoscaler} adds no node for it now. {_sentences(prospects)}"
    return None


def describe_doubt(prospects: Sequence[Prospect], work: Work, autoscaler: str) -> str:
    if not prospects:
        return f"{autoscaler} may add other nodes, and roomfor cannot tell which."
    possible = [prospect for prospect in prospects if prospect.outcome <= Outcome.MAY_ADD]
    if work.autoscaler_note and work.autoscaler_note.refusals:
        return f"{autoscaler} has refused it a node, and roomfor cannot be sure why. {_sentences(prospects)}"
    if prospects[0].outcome is Outcome.ADDS and is_late(work) and not work.unmodelled:
        return f"{_sentences(possible[:1])} Yet {autoscaler} has made no NodeClaim for it: see whether it is running."
    names = words.listed((prospect.pool.name for prospect in possible), "or")
    return (
        f"{autoscaler} may add a node from {_noun(prospects[0].pool)} {names}. "
        "That cannot be known beforehand, since the API does not show which machines the cloud offers."
    )


def pool_outcomes(verdict: Verdict) -> list[PoolOutcome]:
    for cause in (verdict.cause, *verdict.blockers):
        if isinstance(cause, causes.NodeComing):
            outcome = cause.reason.value
            return [
                PoolOutcome(new.pool, outcome, f"{words.capitalised(_new_node(new))}.", new.type) for new in cause.nodes
            ]
        if isinstance(cause, causes.PoolsSay | causes.PoolsInDoubt):
            return [
                PoolOutcome(
                    prospect.pool.name,
                    prospect.outcome.name.lower(),
                    _sentences([prospect]),
                    prospect.type.name if prospect.type else None,
                )
                for prospect in cause.prospects
            ]
    return []


def describe_change(change: Change) -> str | None:
    match change:
        case causes.RaisePoolLimit(pool, to, whole_nodes, others):
            setting = "limit" if pool.autoscaler == KARPENTER else "maximum"
            amounts = words.listed(limited(name, amount) for name, amount in to.items())
            notes = [] if whole_nodes else ["or further if its node is larger"]
            notes += [f"with room for {words.counted(others, 'other waiting pod')}"] if others else []
            return ", ".join([f"raise the {setting} of {_title(pool)} to {amounts}", *notes])
        case causes.WidenPool(pool, position, value):
            return f"allow {pool.requirements[position].key}={value} in {_title(pool)}"
        case causes.SuitPool(pool, drop, tolerate):
            steps = [f"drop {words.listed(map(str, drop))} from its selector"]
            steps += [f"tolerate {words.listed(map(str, tolerate))}"] if tolerate else []
            return f"{' and '.join(steps)}, to suit {_title(pool)}"
        case causes.FitType(pool, name, resources):
            return f"ask for {words.resources(resources)}, which a new {name} of {_title(pool)} would hold"
        case causes.MendNode(nodes):
            names = words.listed(new.node or new.name for new in nodes)
            return f"mend {names}: look at {_LOOK_AT[nodes[0].stage]}"
    return None


def change_targets(change: Change, work: Work) -> list[Target]:
    match change:
        case causes.RaisePoolLimit(pool, to):
            setting = "limits" if pool.autoscaler == KARPENTER else "maxSize"
            return [Target(_kind(pool), pool.name, setting=setting, to=to.numbers())]
        case causes.WidenPool(pool, position, value):
            return [Target(_kind(pool), pool.name, setting=pool.requirements[position].key, to=value)]
        case causes.SuitPool(_, drop, tolerate):
            return [*(Target("selector", str(term)) for term in drop), *(Target("taint", str(one)) for one in tolerate)]
        case causes.FitType(_, _, resources):
            return [Target(work.kind, work.name, to=resources.numbers())]
        case causes.MendNode(nodes):
            return [Target("node", new.node or new.name) for new in nodes]
    return []


def limited(resource: str, amount: Amount) -> str:
    """8 GPU, or 2 nodes."""
    return words.counted(amount // UNIT, "node") if resource == NODES else words.quantity(resource, amount)


def _coming(nodes: Sequence[NewNode], autoscaler: str, autoscaling: NodeAutoscaling) -> str:
    if not nodes:
        return "A node is on its way for it, so nothing need be done."
    sentences = [f"{autoscaler} is adding {words.listed(map(_new_node, nodes), most=3)}."]
    pool = next((pool for pool in autoscaling.pools if pool.name == nodes[0].pool), None)
    if pool and pool.boot_seconds:
        spans = " to ".join(dict.fromkeys(map(words.duration, pool.boot_seconds)))
        sentences.append(f"That pool's other nodes took {spans}.")
    if nodes[0].note and nodes[0].node is None:
        sentences.append(f'It says: "{nodes[0].note}"')
    return " ".join([*sentences, "Nothing need be done."])


def _new_node(new: NewNode) -> str:
    since = "" if new.age_seconds is None else f"asked for {words.duration(new.age_seconds)} ago"
    if new.name.startswith("ProvisioningRequest "):
        facts, title = [since], f"the nodes of {new.name}"
    elif new.name == new.pool:
        facts, title = [since], f"{words.counted(new.count, 'node')} of group {new.pool}"
    else:
        facts = [f"NodeClaim {new.name}", f"node {new.node}" if new.node not in (None, new.name) else "", since]
        title = f"a {new.type or 'node'} of pool {new.pool}"
    return f"{title} ({', '.join(filter(None, facts))})" if any(facts) else title


def _stage(new: NewNode) -> str:
    return _STAGES[new.stage] + (f': "{new.note}"' if new.note else "")


def _sentences(prospects: Sequence[Prospect]) -> str:
    sentences = [f"{words.capitalised(_title(one.pool))} {_outcome(one)}." for one in prospects[:_POOLS_DESCRIBED]]
    if more := len(prospects[_POOLS_DESCRIBED:]):
        sentences.append(f"--json has {words.counted(more, 'more pool')}.")
    return " ".join(sentences)


def _outcome(prospect: Prospect) -> str:
    pool = prospect.pool
    beside = prospect.daemons.only(lambda name: name != PODS)
    daemons = f" beside the {words.resources(beside)} of its DaemonSets" if beside else ""
    match prospect.outcome:
        case Outcome.CLOSED:
            return _CLOSED[pool.closed or "not_ready"] + (f': "{pool.note}"' if pool.note else "")
        case Outcome.RULED_OUT:
            causes_found = [f"has the taint {taint}" for taint in prospect.taints]
            return words.listed([*causes_found, *dict.fromkeys(_bound(pool, term) for term in prospect.terms)])
        case Outcome.NO_TYPE if pool.autoscaler != KARPENTER:
            return "does not suit it"
        case Outcome.NO_TYPE if prospect.refusal == "offering":
            return "has no type for it on offer in that zone or capacity type"
        case Outcome.NO_TYPE if prospect.refusal == "labels":
            return "has no type with the labels that it asks for"
        case Outcome.NO_TYPE:
            return f"has no type large enough for it{daemons}, and no limit is to blame"
        case Outcome.LIMIT_OR_SIZE:
            use = _use(pool, tuple(name for name in pool.limits if name != NODES))
            return f"has no type that holds it{daemons}, or none that its limit leaves room for ({use})"
        case Outcome.CLOUD_REFUSES:
            return f'is backing off after the cloud refused a node: "{pool.unavailable}"'
        case Outcome.AT_LIMIT:
            return _at_limit(prospect)
        case Outcome.ADDS if prospect.type:
            return f"has room for {words.counted(prospect.nodes, f'{prospect.type.name} node')}, which would hold it"
    return "shows nothing against it"


def _at_limit(prospect: Prospect) -> str:
    pool, over = prospect.pool, prospect.over
    if pool.autoscaler != KARPENTER:
        return f"is at its maximum of {limited(NODES, pool.limits[NODES])}"
    nodes = pool.used.of(NODES) // UNIT
    filled = f", on {words.counted(nodes, 'node')}" if nodes and NODES not in over else ""
    sentence = f"has {_use(pool, over or tuple(pool.limits))}{filled}"
    if not over:
        return f"{sentence}, which leaves room for none of its types"
    more = words.listed(limited(name, prospect.adds.of(name)) for name in over)
    if prospect.type is None:
        return f"{sentence}, and a node for it adds at least {more}"
    return f"{sentence}, and {words.counted(prospect.nodes, f'{prospect.type.name} node')} would add {more}"


def _use(pool: NodePool, resources: Sequence[str]) -> str:
    return words.listed(
        f"{words.amount(name, pool.used.of(name))} of its limit of {limited(name, pool.limits[name])}"
        for name in resources
    )


def _bound(pool: NodePool, term: Term) -> str:
    allowed = bounds(pool, label_of(term))
    if not allowed:
        return f"does not set the label {term.key}"
    if len(allowed) == 1 and allowed[0].lists_values:
        return f"allows only {allowed[0].key}={words.listed(allowed[0].values, 'or', most=8)}"
    return f"requires {words.listed(map(str, allowed))}"


def _noun(pool: NodePool) -> str:
    return "pool" if pool.autoscaler == KARPENTER else "group"


def _kind(pool: NodePool) -> str:
    return "NodePool" if pool.autoscaler == KARPENTER else "node group"


def _title(pool: NodePool) -> str:
    return f"{_noun(pool)} {pool.name}"
