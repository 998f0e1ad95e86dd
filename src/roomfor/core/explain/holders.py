"""Who holds what waiting work lacks, and the fewest of them whose ending would make room."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations_with_replacement, islice
from typing import NamedTuple

from msgspec.structs import replace

from roomfor.core.explain.cluster import Cluster, hosts
from roomfor.core.explain.funnel import Sieve
from roomfor.core.explain.verdict import End
from roomfor.model.holders import Holder, Owner, Reservation
from roomfor.model.resources import GPU, UNIT, Resources
from roomfor.model.work import Gang

_NODES_SEARCHED = 50
_SETS_TRIED = 500  # for each node; past it, the greedy answer stands
_MOST_LISTED = 10


class _Candidate(NamedTuple):
    who: Holder | Reservation
    frees: Resources
    times: int


def largest_holders(cluster: Cluster, sieve: Sieve) -> tuple[Holder | Reservation, ...]:
    """Those on the closest nodes first."""
    found: dict[int, tuple[tuple[float, float], Holder | Reservation]] = {}
    for position in _searched(cluster, sieve)[:_MOST_LISTED]:
        short = sieve.shortfall(position)
        for who, frees, times in _candidates(cluster, cluster.node_at(sieve.rows[position]).name, short):
            share = times * sum(frees.of(name) / sieve.need.resources[name] for name in short)
            found.setdefault(id(who), ((sieve.distance[position], -share), who))
    return tuple(who for _, who in sorted(found.values(), key=lambda pair: pair[0])[:_MOST_LISTED])


def fewest_to_end(cluster: Cluster, sieve: Sieve) -> End | None:
    best: list[_Candidate] = []
    for position in _searched(cluster, sieve):
        node, short = cluster.node_at(sieve.rows[position]), sieve.shortfall(position)
        candidates = [each for each in _candidates(cluster, node.name, short) if not is_sibling(each.who, sieve.owner)]
        if GPU in short and any(each.frees.of(GPU) % UNIT for each in candidates):
            chosen = _with_shared_gpus(candidates, short, sieve.need.resources)
        else:
            chosen = _smallest_cover(candidates, short, len(best) or None)
        if chosen and (not best or len(chosen) < len(best)):
            best = chosen
        if len(best) == 1:
            break
    if not best:
        return None
    times = Counter(id(each.who) for each in best)
    distinct = {id(each.who): each.who for each in best}
    return End(
        tuple(replace(who, count=times[key]) for key, who in distinct.items() if isinstance(who, Holder)),
        tuple(who for who in distinct.values() if isinstance(who, Reservation)),
    )


def smallest_cover(holders: Sequence[Holder], short: Resources, beat: int | None) -> list[Holder]:
    """Empty if all of them together are not enough, or it is clear that no fewer than `beat` are."""
    whole = (each.resources if each.count == 1 else each.resources * each.count for each in holders)
    chosen = _smallest_cover([_Candidate(*each, 1) for each in zip(holders, whole, strict=True)], short, beat)
    return [each.who for each in chosen if isinstance(each.who, Holder)]


def is_sibling(holder: Holder | Reservation, owner: Owner | None) -> bool:
    """Stopping one replica or pool member to start another of the same owner gains nothing."""
    return owner is not None and owner.is_same(holder.owner)


def short_in_total(cluster: Cluster, gang: Gang) -> Resources:
    return gang.resources - cluster.free_on(cluster.allowed_rows(need for need, _ in gang.members), gang.resources)


def holding_back(cluster: Cluster, gang: Gang) -> list[Holder]:
    """For a gang that no one node's room would start: the largest holders of what it lacks, one by one."""
    if not cluster.holders_on:
        return []
    short = short_in_total(cluster, gang) or gang.resources
    able = islice((node for node in hosts(cluster.emptied, gang) if node.name in cluster.holders_on), _NODES_SEARCHED)
    # Nobody says which device a fraction is on, so ending one may free no whole GPU.
    holders = [
        each
        for node in able
        for each in cluster.holders_on[node.name]
        if each.resources.keys() & short.keys() and not each.resources.of(GPU) % UNIT
        if not is_sibling(each, gang.owner)
    ]
    holders.sort(key=lambda each: _usefulness(each.resources, short), reverse=True)
    singly = (replace(each, count=1) for each in holders for _ in range(each.count))
    return list(islice(singly, _MOST_LISTED))


def ending_of(holders: Sequence[Holder]) -> End:
    return End(tuple(replace(holder, count=times) for holder, times in Counter(holders).items()))


def _searched(cluster: Cluster, sieve: Sieve) -> list[int]:
    if not (cluster.holders_on or cluster.reservations_on):
        return []
    return [at for at in sieve.nearest(_NODES_SEARCHED) if sieve.distance[at] and not sieve.too_small[at]]


def _candidates(cluster: Cluster, node: str, short: Resources) -> list[_Candidate]:
    found = [_Candidate(holder, holder.resources, holder.count) for holder in cluster.holders_on.get(node, ())]
    found += [_Candidate(reservation, slot.resources, 1) for reservation, slot in cluster.reservations_on.get(node, ())]
    return [each for each in found if any(name in each.frees for name in short)]


def _smallest_cover(candidates: Sequence[_Candidate], short: Resources, beat: int | None) -> list[_Candidate]:
    if beat and not all(_could_cover(candidates, name, amount, beat - 1) for name, amount in short.items()):
        return []
    greedy = _greedy_cover(candidates, short)
    if len(short) == 1 or len(greedy) < 2:  # with one resource, largest first is the smallest set
        return greedy
    sizes = range(2, min(len(greedy), beat or len(greedy)))
    sets = (chosen for size in sizes for chosen in combinations_with_replacement(candidates, size))
    for chosen in islice(sets, _SETS_TRIED):
        exist = all(sum(other is each for other in chosen) <= each.times for each in chosen)
        if exist and not short - Resources.total((each.frees, 1) for each in chosen):
            return list(chosen)
    return greedy


def _could_cover(candidates: Sequence[_Candidate], resource: str, amount: int, most: int) -> bool:
    sizes = [size for each in candidates for size in [each.frees.of(resource)] * min(each.times, most)]
    return sum(sorted(sizes, reverse=True)[:most]) >= amount


def _greedy_cover(candidates: Sequence[_Candidate], short: Resources) -> list[_Candidate]:
    if short - Resources.total((each.frees, each.times) for each in candidates):
        return []
    chosen: list[_Candidate] = []
    left = {index: each.times for index, each in enumerate(candidates) if each.times}
    while short:
        index = max(left, key=lambda index: _usefulness(candidates[index].frees, short))
        chosen.append(candidates[index])
        short -= candidates[index].frees
        left[index] -= 1
        if not left[index]:
            del left[index]
    return chosen


def _usefulness(frees: Resources, short: Resources) -> tuple[float, float]:
    """How much of the shortfall it covers, and then how little else is lost with it."""
    shares = [frees.of(name) / amount for name, amount in short.items()]
    return sum(min(share, 1) for share in shares), -sum(shares)


def _with_shared_gpus(candidates: Sequence[_Candidate], short: Resources, need: Resources) -> list[_Candidate]:
    """Nobody says which device a fraction is on, so a fraction counts only if it is enough alone, or all go."""
    enough = Resources({**short, GPU: need[GPU] if need[GPU] < UNIT else -(-short[GPU] // UNIT) * UNIT})
    sure = [each for each in candidates if not 0 < each.frees.of(GPU) % UNIT < enough[GPU]]
    if chosen := _greedy_cover(sure, enough):
        return chosen
    sharers = [each for each in candidates for _ in range(each.times) if each.frees.of(GPU) % UNIT]
    rest = short - Resources.total((each.frees, 1) for each in sharers)
    return sharers + _greedy_cover([each for each in candidates if not each.frees.of(GPU) % UNIT], rest)
