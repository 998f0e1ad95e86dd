"""Changes that would start waiting work. Each is tried with the fit rule before it is offered."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec.structs import replace

from roomfor.core.admission.quotas import QuotaUsage
from roomfor.core.explain import causes
from roomfor.core.explain.cluster import Cluster, how_many
from roomfor.core.explain.funnel import Sieve
from roomfor.core.explain.holders import Holdings, ending_of, is_sibling, short_in_total
from roomfor.core.explain.new_nodes import by_adding_nodes
from roomfor.core.explain.resizing import by_asking_for_fewer
from roomfor.core.explain.verdict import (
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
    Verdict,
)
from roomfor.core.placement.gangs import place
from roomfor.core.placement.node_table import untolerated
from roomfor.core.placement.room import Room
from roomfor.core.schedulers.kubernetes.competitors import Spot
from roomfor.core.schedulers.kubernetes.victims import Victims
from roomfor.core.schedulers.ray.deadlock import out_of_deadlock
from roomfor.model.constraints import Selector, Toleration
from roomfor.model.holders import Holder
from roomfor.model.nodes import Node
from roomfor.model.resources import GPU, UNIT, Resources
from roomfor.model.work import Demand, Gang, Strategy, Work


def with_remedies(victims: Victims, holdings: Holdings, ledger: QuotaUsage, sieve: Sieve, verdict: Verdict) -> Verdict:
    cluster = victims.cluster
    ahead: tuple[Work, ...] = ()
    work, count, found = cluster.allocation.work[verdict.work], verdict.count, (verdict.cause, *verdict.blockers)
    offers = [
        Remedy(change, ledger.admits(edited, how_many(cluster.room, edited, count)))
        for change in _edits(cluster, sieve, work, found)
        # A queue's shares always choose the nodes: with no selector, work goes to the first of them.
        if not (isinstance(change, DropTerm) and change.term in cluster.share_terms)
        if _leaves_its_rules_alone(work, change)
        for edited in (edit(work, change),)
    ]
    if admitted := ledger.admits(work, count):
        could_fit = not any(isinstance(cause, (*causes.NEVER, causes.NeedsNode)) for cause in found)
        # Where a rule that is not modelled may be the cause, stopping others might be for nothing.
        may_stop_others = could_fit and not work.unmodelled
        ailing = next((cause.nodes for cause in found if isinstance(cause, causes.Unhealthy)), None)
        if could_fit and ailing:
            offers.insert(0, _by_restoring(victims, work, admitted, ailing))
        elif may_stop_others and work.is_contested:
            stopping, ahead = victims.remedy(work, admitted)
            offers = [stopping, *offers] if stopping else offers
        elif may_stop_others:
            offers = [*_by_making_room(cluster, holdings, sieve, work, admitted, found), *offers]
        offers += by_adding_nodes(victims, verdict, admitted, misspelt=any(_is_misspelt(cause) for cause in found))
    else:
        offers += _by_raising_quotas(cluster, ledger, work)
    if not work.is_contested:  # asking for fewer replicas starts no pod
        offers += by_asking_for_fewer(cluster, verdict)
    if isinstance(verdict.cause, causes.Deadlock):
        offers = out_of_deadlock(cluster, verdict, offers)
    return replace(verdict, remedies=tuple(offer for offer in offers if offer.starts), ahead=ahead)


def _by_raising_quotas(cluster: Cluster, ledger: QuotaUsage, work: Work) -> Iterator[Remedy]:
    """Controllers retry refused pods in no order, so a namespace's quota must grow for all of them."""
    room = cluster.room
    if work.is_contested:
        ledger, room = ledger.fork(), room.fork()
        for other, count in cluster.refused_with(work):
            ledger.charge(other, count)
            room, placed = place(room, other, count)
            if placed < count and other.preempts and other.priority > work.priority and cluster.fits_emptied(other):
                return  # once the quota lets it be made, it would take its room by preempting
    shortfalls = tuple(ledger.shortfalls(work))
    yield Remedy(RaiseQuotas(shortfalls), how_many(room, work))


def _by_restoring(victims: Victims, work: Work, count: int, ailing: tuple[Node, ...]) -> Remedy:
    cluster, names = victims.cluster, {each.name for each in ailing}
    mended = [node for node in cluster.mended if node.name in names]
    others = [node for node in cluster.as_left(work) if not node.withdrawn]
    room = Room.of(others + mended)
    starts = how_many(room, work, count)
    if starts and work.is_contested:
        for need, each in work.members:
            usable = (room.table.nodes[row] for row in room.copies(need).nonzero()[0].tolist())
            spots = [Spot(node, node.available, victims.stoppable.staying[node.name]) for node in usable]
            starts = min(starts, victims.rivals.worst(work, need, starts * each, spots, ()).places // each)
    return Remedy(Restore(ailing), starts)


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


def _edits(cluster: Cluster, sieve: Sieve, work: Work, found: Sequence[causes.Cause]) -> Iterator[Change]:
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
    elif smaller := sieve.largest_that_fits():
        yield Shrink(smaller)
    yield from map(DropTerm, sieve.need.selectors[0].terms)


def _by_making_room(
    cluster: Cluster, holdings: Holdings, sieve: Sieve, work: Work, count: int, found: Sequence[causes.Cause]
) -> Iterator[Remedy]:
    ending = holdings.fewest_to_end(sieve)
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
    if miss := sieve.closest_miss():
        node, short = miss.node, Resources(miss.short)
        if any(is_sibling(holder, work.owner) for holder in cluster.holders_on.get(node.name, ())):
            return
        if not short.of(GPU) % UNIT:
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
    parts += [(slot.node, slot.resources) for each in ending.reservations for slot in each.per_node]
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
