"""Changes that would start waiting work. Each is tried with the fit rule before it is offered."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec.structs import replace

from roomfor.core.admission.quotas import QuotaUsage
from roomfor.core.explain import causes
from roomfor.core.explain.changes import (
    Change,
    ChangeStrategy,
    DropTerm,
    EaseRule,
    End,
    FreeUp,
    RaiseQuotas,
    Remedy,
    Respell,
    Restore,
    Shrink,
    Tolerate,
)
from roomfor.core.explain.cluster import Cluster, how_many
from roomfor.core.explain.funnel import NodeFilter
from roomfor.core.explain.holders import Holdings, ending_of, is_kin, short_in_total
from roomfor.core.explain.new_nodes import by_adding_nodes
from roomfor.core.explain.resizing import by_asking_for_fewer
from roomfor.core.explain.verdict import Verdict
from roomfor.core.placement.node_table import untolerated
from roomfor.core.placement.room import Room
from roomfor.model.constraints import Selector, Toleration
from roomfor.model.holders import Holder
from roomfor.model.nodes import Node
from roomfor.model.reasons import Group, Reason
from roomfor.model.resources import GPU, UNIT, Resources
from roomfor.model.work import Demand, Gang, Strategy, Work


class Remedies:
    """Each `by_` method is one kind of remedy, for a scheduler that gives freed room to the work that it was meant for.

    A scheduler that does otherwise overrides them.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.holdings = cluster, Holdings(cluster)

    def added_to(self, verdict: Verdict, quotas: QuotaUsage, nodes: NodeFilter) -> Verdict:
        work, found = self.cluster.allocation.work[verdict.work], (verdict.cause, *verdict.blockers)
        offers = []
        for change in self.by_editing_the_request(work, nodes, found):
            edited = edit(work, change)
            offers.append(Remedy(change, quotas.admits(edited, how_many(self.cluster.room, edited, verdict.count))))
        ahead: tuple[Work, ...] = ()
        if admitted := quotas.admits(work, verdict.count):
            could_fit = not any(
                Group.NEVER in cause.reason.groups or cause.reason is Reason.NEEDS_NODE for cause in found
            )
            ailing = next((cause.nodes for cause in found if isinstance(cause, causes.Unhealthy)), None)
            if could_fit and ailing:
                offers.insert(0, Remedy(Restore(ailing), self.starts_once_mended(work, admitted, ailing)))
            # Where a rule that is not modelled may be the cause, stopping others might be for nothing.
            elif could_fit and not work.unmodelled:
                stopping, ahead = self.by_stopping_others(work, admitted, nodes, found)
                offers = stopping + offers
            offers += self.by_adding_nodes(verdict, admitted, misspelt=any(map(_is_misspelt, found)))
        else:
            offers += self.by_raising_quotas(work, quotas)
        offers += self.by_asking_for_fewer(verdict)
        return replace(verdict, remedies=tuple(offer for offer in offers if offer.starts), ahead=ahead)

    def by_editing_the_request(self, work: Work, nodes: NodeFilter, found: Sequence[causes.Cause]) -> list[Change]:
        return [change for change in _edits(self.cluster, nodes, work, found) if _leaves_its_rules_alone(work, change)]

    def by_stopping_others(
        self, work: Work, count: int, nodes: NodeFilter, found: Sequence[causes.Cause]
    ) -> tuple[list[Remedy], tuple[Work, ...]]:
        """With the waiting work that may take the freed room first."""
        return list(_by_making_room(self.cluster, self.holdings, nodes, work, count, found)), ()

    def by_adding_nodes(self, verdict: Verdict, count: int, misspelt: bool) -> list[Remedy]:
        return by_adding_nodes(self.cluster, verdict, count, misspelt)

    def by_raising_quotas(self, work: Work, quotas: QuotaUsage) -> list[Remedy]:
        return [Remedy(RaiseQuotas(tuple(quotas.shortfalls(work))), how_many(self.cluster.room, work))]

    def by_asking_for_fewer(self, verdict: Verdict) -> list[Remedy]:
        return list(by_asking_for_fewer(self.cluster, verdict))

    def starts_once_mended(self, work: Work, count: int, ailing: Sequence[Node]) -> int:
        return how_many(self.room_once_mended(work, ailing), work, count)

    def room_once_mended(self, work: Work, ailing: Sequence[Node]) -> Room:
        names = {node.name for node in ailing}
        sound = [node for node in self.cluster.as_left(work) if not node.withdrawn]
        return Room.of(sound + [node for node in self.cluster.mended if node.name in names])


def edit(work: Work, change: Change) -> Work:
    """The work as it would be submitted after a change to the request itself."""
    match change, work:
        case Respell(wrong, right), Demand():
            return replace(work, resources=_renamed(work.resources, wrong, right))
        case Respell(wrong, right), Gang():
            return replace(work, bundles=tuple(_renamed(bundle, wrong, right) for bundle in work.bundles))
        case Shrink(resources), Demand():
            charge = None if work.charge is None else work.charge - (work.resources - resources)
            return replace(work, resources=resources, charge=charge)
        case EaseRule(rule), _:
            eased = replace(rule, room=rule.eased_room, default=rule.default if rule.eased_room else 0)
            return replace(work, rules=tuple(eased if each == rule else each for each in work.rules))
        case Tolerate(taints), _:
            more = (Toleration(taint.key, taint.value, taint.effect) for taint in taints)
            return replace(work, tolerations=(*work.tolerations, *more))
        case DropTerm(term), _:
            work = replace(work, selector=Selector(set(work.selector.terms) - {term}))
            if isinstance(work, Demand):
                return work
            return replace(work, bundle_selectors=tuple(Selector(set(s.terms) - {term}) for s in work.bundle_selectors))
        case ChangeStrategy(strategy), Gang():
            return replace(work, strategy=strategy)
    return work


def _leaves_its_rules_alone(work: Work, change: Change) -> bool:
    """A spread is measured over the nodes that the work may use, so its room after such a change is not known."""
    changed = "selector" if isinstance(change, DropTerm) else "tolerations" if isinstance(change, Tolerate) else None
    return not any(changed in rule.follows for rule in work.rules)


def _edits(cluster: Cluster, nodes: NodeFilter, work: Work, found: Sequence[causes.Cause]) -> Iterator[Change]:
    easable = [rule for rule in work.rules if rule.eased_by]
    if easable and not any(isinstance(cause, causes.NoMatchingNode) and cause.taints for cause in found):
        yield from (Tolerate((taint,)) for taint in untolerated(list(cluster.without_taint), work.tolerations)[:3])
    yield from map(EaseRule, easable)
    for cause in found:
        if isinstance(cause, causes.UnknownResource) and cause.near:
            yield Respell(cause.resource, cause.near)
        elif isinstance(cause, causes.NoMatchingNode) and cause.taints:
            yield from (Tolerate((taint,)) for taint in cause.taints[:3])
        elif isinstance(cause, causes.TooLarge) and cause.quota:
            yield Shrink(Resources({**work.resources, **work.resources.capped(cause.largest)}))
    if isinstance(work, Gang):
        if work.strategy in (Strategy.STRICT_PACK, Strategy.STRICT_SPREAD):
            yield ChangeStrategy(Strategy(work.strategy.removeprefix("STRICT_")))
    elif smaller := nodes.largest_that_fits():
        yield Shrink(smaller)
    yield from map(DropTerm, nodes.need.selectors[0].terms)


def _by_making_room(
    cluster: Cluster, holdings: Holdings, nodes: NodeFilter, work: Work, count: int, found: Sequence[causes.Cause]
) -> Iterator[Remedy]:
    ending = holdings.fewest_to_end(nodes)
    if ending and (starts := _starts_after(cluster, work, count, _freed_by(ending))):
        yield Remedy(ending, starts)
        return
    if reserved := next((cause.reservations for cause in found if isinstance(cause, causes.Reserved)), None):
        ending = End(reservations=reserved)
        yield Remedy(ending, _starts_after(cluster, work, count, _freed_by(ending)))
        return
    if isinstance(work, Gang) and (remedy := _across_nodes(cluster, holdings.holding_back(work), work, count)):
        yield remedy
        return
    if miss := nodes.closest_miss():
        node, short = miss.node, Resources(miss.short)
        if any(is_kin(holder, work.owner, work.ancestors) for holder in cluster.holders_on.get(node.name, ())):
            return
        # Room that waiting work has just been given is not held by anything that could be stopped.
        if not (short.of(GPU) % UNIT or short - (node.resources - node.available)):
            yield Remedy(FreeUp(node.name, short), min(_starts_after(cluster, work, 1, {node.name: short}), 1))


def _across_nodes(cluster: Cluster, holders: Sequence[Holder], gang: Gang, count: int) -> Remedy | None:
    """A trial placement is costly, so sums come first, and few sets are tried."""
    short = short_in_total(cluster, gang)
    freed = accumulate(holder.resources for holder in holders)
    enough = [ended for ended, total in enumerate(freed, start=1) if not short - total]
    for ended in dict.fromkeys(enough[:2] + enough[-1:]):
        ending = ending_of(holders[:ended])
        if starts := _starts_after(cluster, gang, count, _freed_by(ending)):
            return Remedy(ending, starts)
    return None


def _freed_by(ending: End) -> dict[str, Resources]:
    freed: dict[str, Resources] = {}
    parts = [(holder.node, holder.resources * holder.count) for holder in ending.holders]
    parts += [(slot.node, slot.resources) for reservation in ending.reservations for slot in reservation.per_node]
    for node, resources in parts:
        freed[node] = freed.get(node, Resources()) + resources
    return freed


def _starts_after(cluster: Cluster, work: Work, count: int, freed: dict[str, Resources]) -> int:
    return how_many(Room.of(cluster.as_left(work, freed, count)), work, count)


def _is_misspelt(cause: causes.Cause) -> bool:
    return isinstance(cause, causes.UnknownResource) and cause.near is not None


def _renamed(resources: Resources, wrong: str, right: str) -> Resources:
    # Memory is counted in bytes and all else in ten-thousandths, so the number is carried over, not the amount.
    return Resources.parse({right if name == wrong else name: number for name, number in resources.numbers().items()})
