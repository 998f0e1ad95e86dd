"""Who holds what waiting work lacks, and the fewest of them whose ending would make room."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from heapq import nlargest
from itertools import accumulate, islice

from msgspec.structs import replace

from roomfor.core.explain.cluster import Cluster, hosts
from roomfor.core.explain.covers import Candidate, Shortfall, cover_with_shared_gpus, smallest_cover, usefulness
from roomfor.core.explain.funnel import NODES_SEARCHED, Miss, Sieve
from roomfor.core.explain.verdict import End
from roomfor.core.lazy import remembered
from roomfor.model.holders import Holder, Owner, Reservation
from roomfor.model.resources import GPU, UNIT, Amount, Resources
from roomfor.model.work import Gang

_MOST_LISTED = 10
_MOST_SUMMED = 32


class Holdings:
    """What is held on each node. The same nodes are the closest for much of the work, so each is looked at once."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._last_gang: tuple[Gang, list[Holder]] | None = None

    def largest(self, sieve: Sieve) -> tuple[Holder | Reservation, ...]:
        """Those on the closest nodes first."""
        found: dict[int, tuple[tuple[float, float], Holder | Reservation]] = {}
        reached = 0.0
        for node, short, distance in self._misses(sieve)[:_MOST_LISTED]:
            if len(found) >= _MOST_LISTED and distance > reached:
                break
            reached, needed = distance, [(name, sieve.need.resources[name]) for name in short]
            for who, frees, times in self._candidates(node.name, short):
                share = times * sum([frees.of(name) / amount for name, amount in needed])
                found.setdefault(id(who), ((distance, -share), who))
        return tuple(who for _, who in sorted(found.values(), key=lambda pair: pair[0])[:_MOST_LISTED])

    def fewest_to_end(self, sieve: Sieve) -> End | None:
        """On one node: of those that need equally few, the closest."""
        best: list[Candidate] = []
        best_rank, hopes = 0, []
        for rank, miss in enumerate(self._misses(sieve)):
            if (least := self._at_least(miss)) == 1 and len(only := self._cover(miss, sieve, 2)) == 1:
                return _ending(only)
            hopes.append((max(least, 2), rank, miss))
        for least, rank, miss in sorted(hopes):
            if best and (least, rank) > (len(best), best_rank):
                break
            chosen = self._cover(miss, sieve, len(best) + (rank < best_rank) if best else None)
            if chosen and (not best or (len(chosen), rank) < (len(best), best_rank)):
                best, best_rank = chosen, rank
        return _ending(best) if best else None

    def holding_back(self, gang: Gang) -> list[Holder]:
        """For a gang that no one node's room would start: the largest holders of what it lacks, one by one."""
        if self._last_gang is None or self._last_gang[0] is not gang:
            self._last_gang = gang, self._holding_back(gang) if self._cluster.holders_on else []
        return self._last_gang[1]

    def _holding_back(self, gang: Gang) -> list[Holder]:
        cluster = self._cluster
        short = short_in_total(cluster, gang) or gang.resources
        able = (node.name for node in hosts(cluster.emptied, gang) if node.name in cluster.holders_on)
        names, amounts = tuple(short), list(short.values())
        held = [each for node in islice(able, NODES_SEARCHED) for each in self._holders_of(node, names)]
        if gang.owner:
            held = [each for each in held if not is_sibling(each[0], gang.owner)]
        largest = nlargest(_MOST_LISTED, held, key=lambda each: usefulness(each[1], amounts))
        singly = (replace(holder, count=1) for holder, _ in largest for _ in range(holder.count))
        return list(islice(singly, _MOST_LISTED))

    @remembered
    def _holders_of(self, node: str, resources: tuple[str, ...]) -> list[tuple[Holder, list[Amount]]]:
        # Nobody says which device a fraction is on, so ending one may free no whole GPU.
        whole = (each for each in self._cluster.holders_on[node] if each.count and not each.resources.of(GPU) % UNIT)
        held = ((each, [each.resources.of(name) for name in resources]) for each in whole)
        return [(holder, amounts) for holder, amounts in held if any(amounts)]

    def _misses(self, sieve: Sieve) -> list[Miss]:
        return sieve.misses if self._cluster.holders_on or self._cluster.reservations_on else []

    def _cover(self, miss: Miss, sieve: Sieve, beat: int | None) -> list[Candidate]:
        candidates = self._candidates(miss.node.name, miss.short)
        if sieve.owner:
            candidates = [each for each in candidates if not is_sibling(each.who, sieve.owner)]
        if GPU in miss.short and any(each.frees.of(GPU) % UNIT for each in candidates):
            return cover_with_shared_gpus(candidates, miss.short, sieve.need.resources)
        return smallest_cover(candidates, miss.short, beat)

    def _at_least(self, miss: Miss) -> int:
        """No fewer holders than this make up what the node lacks."""
        least = 0
        for name, amount in miss.short.items():
            least = max(least, bisect_left(self._largest_summed(miss.node.name, name), amount))
        return least + 1

    @remembered
    def _largest_summed(self, node: str, resource: str) -> list[Amount]:
        """What the largest holder has, the two largest together, and so on."""
        sizes = [frees.of(resource) for _, frees, times in self._on(node) for _ in range(min(times, _MOST_SUMMED))]
        return list(accumulate(sorted(sizes, reverse=True)[:_MOST_SUMMED]))

    def _candidates(self, node: str, short: Shortfall) -> list[Candidate]:
        return [each for each in self._on(node) if not each.frees.keys().isdisjoint(short)]

    def _on(self, node: str) -> list[Candidate]:
        holders, slots = self._cluster.holders_on.get(node, ()), self._cluster.reservations_on.get(node, ())
        found = [Candidate(holder, holder.resources, holder.count) for holder in holders]
        return found + [Candidate(reservation, slot.resources, 1) for reservation, slot in slots]


def fewest_entries(holders: Sequence[Holder], short: Resources, beat: int | None) -> list[Holder]:
    """As `smallest_cover`, where a holder goes with its whole `count` or not at all."""
    whole = (each.resources if each.count == 1 else each.resources * each.count for each in holders)
    chosen = smallest_cover([Candidate(*each, 1) for each in zip(holders, whole, strict=True)], short, beat)
    return [each.who for each in chosen if isinstance(each.who, Holder)]


def is_sibling(holder: Holder | Reservation, owner: Owner | None) -> bool:
    """Stopping one replica or pool member to start another of the same owner gains nothing."""
    return owner is not None and owner.is_same(holder.owner)


def short_in_total(cluster: Cluster, gang: Gang) -> Resources:
    return gang.resources - cluster.pool(gang).free_in_total(gang.resources)


def ending_of(holders: Iterable[Holder]) -> End:
    return End(tuple(replace(holder, count=times) for holder, times in Counter(holders).items()))


def _ending(chosen: Sequence[Candidate]) -> End:
    times = Counter(id(each.who) for each in chosen)
    distinct = {id(each.who): each.who for each in chosen}
    return End(
        tuple(replace(who, count=times[key]) for key, who in distinct.items() if isinstance(who, Holder)),
        tuple(who for who in distinct.values() if isinstance(who, Reservation)),
    )
