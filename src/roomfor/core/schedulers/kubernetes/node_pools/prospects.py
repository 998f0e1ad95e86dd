"""What one pool would do for some pods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from roomfor.core.placement.node_table import untolerated
from roomfor.core.schedulers.kubernetes.node_pools import requirements
from roomfor.model.constraints import ANYWHERE, Labels, Selector, Taint, Term
from roomfor.model.node_pools import KARPENTER, NODES, ONE_NODE, InstanceType, NodeAutoscaling, NodePool
from roomfor.model.resources import CPU, GPU, NOTHING, ONE_POD, PODS, Resources, ceil_div
from roomfor.model.work import Need, Refusal


class Outcome(IntEnum):
    """Of all pools, the first of these decides."""

    ADDS = 0  # a type that has been seen holds the pod, within the limits
    MAY_ADD = 1  # nothing that can be seen is against it
    CLOUD_REFUSES = 2
    AT_LIMIT = 3
    LIMIT_OR_SIZE = 4  # no type is large enough, among those that the limits leave room for
    NO_TYPE = 5
    RULED_OUT = 6  # by its taints or requirements
    CLOSED = 7


@dataclass(frozen=True, slots=True)
class Prospect:
    pool: NodePool
    outcome: Outcome
    taints: tuple[Taint, ...] = ()  # this and the next rule the pod out
    terms: tuple[Term, ...] = ()
    type: InstanceType | None = None  # the smallest that has been seen to hold the pod
    nodes: int = 1
    adds: Resources = NOTHING  # to the pool's use, with those nodes. Where `type` is not known, at the least
    daemons: Resources = NOTHING
    refusal: Refusal | None = None  # the autoscaler's
    place_seen: bool = True  # False: no node shows that the cloud has the zone, or the like, that the pod asks for

    @property
    def over(self) -> tuple[str, ...]:
        """The resources whose limits those nodes would pass."""
        return over_limits(self.pool, self.adds)


def over_limits(pool: NodePool, adds: Resources) -> tuple[str, ...]:
    return tuple(name for name, limit in pool.limits.items() if pool.used.of(name) + adds.of(name) > limit)


class Pools:
    def __init__(self, autoscaling: NodeAutoscaling, seen: Sequence[Labels]) -> None:
        """`seen` are the labels of today's nodes."""
        self.autoscaling, self._seen = autoscaling, seen

    def prospects(self, need: Need, pods: int, refusals: Sequence[tuple[str, Refusal]]) -> tuple[Prospect, ...]:
        """One for each pool, the best first."""
        found = [self.prospect(pool, need, pods, refusals) for pool in self.autoscaling.pools]
        # What is too much for each of two pools may fit both together.
        if pods > 1 and not refusals:
            singly = [self.prospect(pool, need, 1, ()) for pool in self.autoscaling.pools]
            if sum(prospect.outcome <= Outcome.MAY_ADD for prospect in singly) > 1:
                found = [
                    replace(all_of_them, outcome=Outcome.MAY_ADD)
                    if one.outcome <= Outcome.MAY_ADD < all_of_them.outcome
                    else all_of_them
                    for one, all_of_them in zip(singly, found, strict=True)
                ]
        return tuple(sorted(found, key=lambda prospect: prospect.outcome))

    def prospect(self, pool: NodePool, need: Need, pods: int, refusals: Sequence[tuple[str, Refusal]]) -> Prospect:
        if pool.closed:
            return Prospect(pool, Outcome.CLOSED)
        if pool.autoscaler != KARPENTER:
            return self._of_group(pool, {refusal for _, refusal in refusals})
        refusal = next((refusal for name, refusal in refusals if name == pool.name), "other" if refusals else None)
        choices = (self._of_node_pool(pool, need, selector, pods, refusal) for selector in need.selectors)
        return min(choices, key=lambda prospect: (prospect.outcome, len(prospect.terms)))

    def room_on(self, pool: NodePool, instance_type: InstanceType) -> Resources:
        return instance_type.allocatable - self._daemons(pool, instance_type)

    def types_of(self, pool: NodePool, selector: Selector = ANYWHERE) -> list[InstanceType]:
        return [known for known in self.autoscaling.types if requirements.allows(pool, selector, known)]

    def _of_node_pool(
        self, pool: NodePool, need: Need, selector: Selector, pods: int, refusal: Refusal | None
    ) -> Prospect:
        taints, terms = tuple(untolerated(pool.taints, need.tolerations)), requirements.conflicts(pool, selector)
        if taints or terms:
            return Prospect(pool, Outcome.RULED_OUT, taints, terms)
        types, listed = self.types_of(pool, selector), requirements.listed_types(pool, selector)
        unseen = None if listed is None else listed - {known.name for known in self.autoscaling.types}
        knows_all_types = unseen is not None and not unseen
        daemons = self._daemons(pool, None)
        at_least = need.resources * pods + daemons + ONE_NODE
        seen = [prospect for known in types if (prospect := self._with_type(pool, known, need, pods))]
        best = min(seen, key=_size, default=Prospect(pool, Outcome.MAY_ADD, adds=at_least, daemons=daemons))
        best = replace(best, refusal=refusal, place_seen=requirements.has_been_seen(pool, selector, self._seen))

        if refusal == "offering" or (pool.unavailable and refusal != "limit" and best.type and not best.over):
            outcome = Outcome.CLOUD_REFUSES if pool.unavailable else Outcome.NO_TYPE
        elif best.type is None and knows_all_types:
            outcome = Outcome.NO_TYPE
        elif (refusal == "limit" and pool.limits) or over_limits(pool, at_least):
            outcome = Outcome.AT_LIMIT
        elif best.over:  # a smaller type, that has not been seen, may do
            outcome = Outcome.AT_LIMIT if knows_all_types or refusal in ("size", "labels") else Outcome.MAY_ADD
        elif refusal in ("size", "labels") and best.type is None:
            outcome = Outcome.LIMIT_OR_SIZE if pool.limits.keys() - {NODES} else Outcome.NO_TYPE
        else:
            is_sure = best.type and best.place_seen and not refusal and not _has_rules_on_new_nodes(need)
            outcome = Outcome.ADDS if is_sure else Outcome.MAY_ADD
        return replace(best, outcome=outcome)

    def _with_type(self, pool: NodePool, instance_type: InstanceType, need: Need, pods: int) -> Prospect | None:
        room = self.room_on(pool, instance_type)
        asked = need.resources if PODS in need.resources or PODS not in room else need.resources + ONE_POD
        per_node = min((room.of(name) // amount for name, amount in asked.items()), default=pods)
        per_node = min([per_node, *(rule.default for rule in need.rules if rule.default and rule.label is None)])
        if not per_node:
            return None
        nodes = ceil_div(pods, per_node)
        adds, daemons = (instance_type.capacity + ONE_NODE) * nodes, self._daemons(pool, instance_type)
        return Prospect(pool, Outcome.ADDS, type=instance_type, nodes=nodes, adds=adds, daemons=daemons)

    def _daemons(self, pool: NodePool, instance_type: InstanceType | None) -> Resources:
        pinned = (term for term in pool.requirements if term.lists_values)
        labels = {"kubernetes.io/os": "linux"} | {term.key: term.values[0] for term in pinned if len(term.values) == 1}
        labels |= {**pool.labels, **(instance_type.labels if instance_type else {})}
        return self.autoscaling.daemons_on(Labels(labels), pool.taints)

    def _of_group(self, group: NodePool, refusals: set[Refusal]) -> Prospect:
        """Only the autoscaler's words tell whether a group suits a pod, and they count groups without naming them."""
        groups = [pool for pool in self.autoscaling.pools if pool.autoscaler != KARPENTER]
        # An event outlives its cause.
        is_outdated = ("limit" in refusals and not any(over_limits(other, ONE_NODE) for other in groups)) or (
            "cloud" in refusals and not any(other.unavailable for other in groups)
        )
        if over_limits(group, ONE_NODE) and (not refusals or "limit" in refusals):
            outcome = Outcome.AT_LIMIT
        elif group.unavailable and (not refusals or "cloud" in refusals):
            outcome = Outcome.CLOUD_REFUSES
        else:
            outcome = Outcome.NO_TYPE if refusals and not is_outdated else Outcome.MAY_ADD
        return Prospect(group, outcome, adds=ONE_NODE)


def _size(prospect: Prospect) -> tuple[bool, float, list[int]]:
    """Within the limits first, then what takes the least of them."""
    limits = prospect.pool.limits
    share = max((prospect.adds.of(name) / max(limit, 1) for name, limit in limits.items()), default=0)
    return bool(prospect.over), share, [prospect.adds.of(name) for name in (GPU, CPU)]


def _has_rules_on_new_nodes(need: Need) -> bool:
    """A rule that any new node meets, such as a free host port, decides nothing. Others are left to the autoscaler."""
    return any(rule.label is not None or not rule.default or rule.levels for rule in need.rules)
