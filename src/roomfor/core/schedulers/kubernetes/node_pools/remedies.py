"""Changes to a pod or a pool after which an autoscaler adds a node. Each is judged again before it is offered."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from roomfor.core.explain.changes import Change, DropTerm, Remedy, Tolerate
from roomfor.core.schedulers.kubernetes.node_pools import requirements
from roomfor.core.schedulers.kubernetes.node_pools.causes import FitType, RaisePoolLimit, SuitPool, WidenPool
from roomfor.core.schedulers.kubernetes.node_pools.prospects import Outcome, Pools, Prospect, over_limits
from roomfor.model.constraints import Selector, Toleration
from roomfor.model.node_pools import KARPENTER, NodePool
from roomfor.model.resources import CPU, GPU, MEMORY, PODS, UNIT, Limits, Resources, ceil_div, scale
from roomfor.model.work import Need

_MOST_OFFERED = 4
_GIB = 2**30
# Of the machines that clouds commonly offer. Where a pool's types have not been seen, remedies go by these.
_MOST_GPUS = 8 * UNIT
_FOR_EACH_GPU = {CPU: 12 * UNIT, MEMORY: 96 * _GIB}

# What all waiting pods that are at a pool's limit would add to it, and how many they are.
Backlog = Callable[[NodePool], tuple[Resources, int]]


def pool_remedies(
    pools: Pools, prospects: Sequence[Prospect], need: Need, pods: int, starts: int, backlog: Backlog
) -> list[Remedy]:
    """One that may need a type which the cloud lacks is offered only if there is no other."""
    remedies: dict[Change, Remedy] = {}
    for prospect in prospects:
        # A limit that the autoscaler has named still binds after a change to the pod.
        refusals = [(prospect.pool.name, prospect.refusal)] if prospect.refusal == "limit" else []
        for change, pool, changed in _trials(pools, prospect, need, pods, backlog):
            after = pools.prospect(pool, changed, pods, () if isinstance(change, RaisePoolLimit) else refusals)
            if after.outcome is Outcome.ADDS:
                remedies[change] = Remedy(change, starts)
            elif after.outcome is Outcome.MAY_ADD and not over_limits(pool, likely_adds(after)):
                if after.type is None and changed.resources.of(GPU) > _MOST_GPUS:
                    continue
                remedies.setdefault(change, Remedy(change, starts, uncertain=True))
    sure = [remedy for remedy in remedies.values() if not remedy.uncertain]
    return (sure or list(remedies.values()))[:_MOST_OFFERED]


def likely_adds(prospect: Prospect) -> Resources:
    """Limits count whole nodes. One that has not been seen is taken to have a usual size, with something to spare."""
    adds = prospect.adds
    if prospect.type or prospect.pool.autoscaler != KARPENTER:
        return adds
    usual = {}
    for name, for_each_gpu in _FOR_EACH_GPU.items():
        steps = adds.of(name) // _step(name)
        usual[name] = max(_step(name) << max(steps.bit_length(), 2), for_each_gpu * ceil_div(adds.of(GPU), UNIT))
    return Resources({**adds, **usual})


def _trials(
    pools: Pools, prospect: Prospect, need: Need, pods: int, backlog: Backlog
) -> Iterator[tuple[Change, NodePool, Need]]:
    """Each change, with the pool and the pod as they are after it."""
    pool = prospect.pool
    if prospect.outcome in (Outcome.AT_LIMIT, Outcome.LIMIT_OR_SIZE) and (raised := _raised(prospect, pods, backlog)):
        yield raised, replace(pool, limits=Limits({**pool.limits, **raised.to})), need
    if prospect.outcome is Outcome.RULED_OUT:
        yield from _suiting(prospect, need)
    if prospect.outcome in (Outcome.NO_TYPE, Outcome.LIMIT_OR_SIZE) and prospect.refusal in (None, "size"):
        yield from _smaller(pools, pool, need)


def _raised(prospect: Prospect, pods: int, backlog: Backlog) -> RaisePoolLimit | None:
    """Whichever pod the autoscaler takes first gets the room, so the limit must grow for all that wait at it."""
    pool = prospect.pool
    for_all, waiting = backlog(pool)
    own = likely_adds(prospect)
    adds = own + (for_all - own)  # the larger of the two, for each resource
    to = {name: _rounded_up(name, pool.used.of(name) + adds.of(name)) for name in over_limits(pool, adds)}
    whole_nodes = prospect.type is not None or pool.autoscaler != KARPENTER
    return RaisePoolLimit(pool, Resources(to), whole_nodes, max(waiting - pods, 0)) if to else None


def _suiting(prospect: Prospect, need: Need) -> Iterator[tuple[Change, NodePool, Need]]:
    pool, taints, terms = prospect.pool, prospect.taints, prospect.terms
    suited = need._replace(
        selectors=tuple(Selector(set(selector.terms) - set(terms)) for selector in need.selectors),
        tolerations=(*need.tolerations, *(Toleration(taint.key, taint.value, taint.effect) for taint in taints)),
    )
    if not terms:
        yield Tolerate(taints), pool, suited
    elif len(terms) > 1 or taints:
        yield SuitPool(pool, terms, taints), pool, suited
    else:
        yield DropTerm(terms[0]), pool, suited
        yield from ((change, widened, need) for change, widened in _widened(prospect))


def _widened(prospect: Prospect) -> Iterator[tuple[WidenPool, NodePool]]:
    """Only a longer list of values is offered: a new label or taint would have Karpenter replace the pool's nodes."""
    pool, (term,) = prospect.pool, prospect.terms
    if not term.lists_values:
        return
    for position, requirement in enumerate(pool.requirements):
        if requirement.key == requirements.label_of(term) and requirement.lists_values:
            changed = list(pool.requirements)
            changed[position] = requirements.widened(requirement, term.values[0])
            yield WidenPool(pool, position, term.values[0]), replace(pool, requirements=tuple(changed))


def _smaller(pools: Pools, pool: NodePool, need: Need) -> Iterator[tuple[Change, NodePool, Need]]:
    """To the seen type that keeps the most of the request. It must keep some of each resource."""
    options = []
    for known in pools.types_of(pool, need.selectors[0]) if pool.autoscaler == KARPENTER else ():
        room = pools.room_on(pool, known)
        whole = Resources({name: amount - amount % _step(name) for name, amount in room.items()})
        size = Resources(
            {name: amount if amount <= room.of(name) else whole.of(name) for name, amount in need.resources.items()}
        )
        if size.keys() == need.resources.keys() and size != need.resources:
            options.append((sum(size[name] / need.resources[name] for name in size), known.name, size))
    if options:
        _, name, size = max(options, key=lambda option: option[:2])
        yield FitType(pool, name, size.only(lambda name: name != PODS)), pool, need._replace(resources=size)


def _step(resource: str) -> int:
    """A whole core or device, or a GiB."""
    return _GIB if scale(resource) == 1 else scale(resource)


def _rounded_up(resource: str, amount: int) -> int:
    return ceil_div(amount, _step(resource)) * _step(resource)
