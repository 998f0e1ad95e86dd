"""Who holds what waiting work lacks, and the fewest of them whose ending would make room."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec.structs import replace

from roomfor.core.explain.changes import End
from roomfor.core.explain.cluster import Cluster, hosts
from roomfor.core.explain.covers import Candidate, Candidates
from roomfor.core.explain.funnel import NODES_SEARCHED, Miss, NodeFilter
from roomfor.lazy import Lazy, latest_remembered, remembered
from roomfor.model.holders import Holder, Owner, Reservation
from roomfor.model.resources import GPU, UNIT, Resources
from roomfor.model.work import Gang

_MOST_LISTED = 10


class Holdings:
    """What is held on each node. The same nodes are the closest for much of the work, so each is looked at once."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def largest(self, nodes: NodeFilter) -> tuple[Holder | Reservation, ...]:
        """Those on the closest nodes first."""
        found: dict[int, tuple[tuple[float, float], Holder | Reservation]] = {}
        reached = 0.0
        for node, short, distance in islice(self._misses(nodes), _MOST_LISTED):
            if len(found) >= _MOST_LISTED and distance > reached:
                break
            reached, needed = distance, [(name, nodes.need.resources[name]) for name in short]
            for who, frees, times in self._on(node.name).holding(short):
                share = times * sum([frees.of(name) / amount for name, amount in needed])
                found.setdefault(id(who), ((distance, -share), who))
        return tuple(who for _, who in sorted(found.values(), key=lambda pair: pair[0])[:_MOST_LISTED])

    def fewest_to_end(self, nodes: NodeFilter) -> End | None:
        """On one node: of those that need equally few, one whose GPUs are idle, or else the closest."""
        fewest = self._fewest_to_end(nodes)
        if fewest is None or not self._idle_on:
            return fewest
        most = sum(holder.count for holder in fewest.holders) + len(fewest.reservations)
        for miss in self._misses(nodes):
            idle = self._idle_on.get(miss.node.name, ())
            others = (holder for holder in idle if not is_kin(holder, nodes.owner, nodes.ancestors))
            candidates = Candidates(Candidate(holder, holder.resources, holder.count) for holder in others)
            if idle and 0 < len(chosen := candidates.smallest_cover(miss.short, most + 1)) <= most:
                return _ending(chosen)
        return fewest

    @Lazy
    def _idle_on(self) -> dict[str, list[Holder]]:
        """Holders of whole GPUs only, since nobody says which device a fraction is on."""
        idle = {}
        for node, holders in self._cluster.holders_on.items():
            idle[node] = [holder for holder in holders if holder.idle_seconds and not holder.resources.of(GPU) % UNIT]
        return {node: holders for node, holders in idle.items() if holders}

    def _fewest_to_end(self, nodes: NodeFilter) -> End | None:
        best: list[Candidate] = []
        best_rank, hopes = 0, []
        for rank, miss in enumerate(self._misses(nodes)):
            if (least := self._on(miss.node.name).at_least(miss.short)) == 1 and len(
                only := self._cover(miss, nodes, 2)
            ) == 1:
                return _ending(only)
            hopes.append((max(least, 2), rank, miss))
        for least, rank, miss in sorted(hopes):
            if best and (least, rank) > (len(best), best_rank):
                break
            chosen = self._cover(miss, nodes, len(best) + (rank < best_rank) if best else None)
            if chosen and (not best or (len(chosen), rank) < (len(best), best_rank)):
                best, best_rank = chosen, rank
        return _ending(best) if best else None

    def holding_back(self, gang: Gang) -> list[Holder]:
        """For a gang that no one node's room would start: the largest holders of what it lacks, one by one."""
        cluster = self._cluster
        if not cluster.holders_on:
            return []
        able = (node.name for node in hosts(cluster.emptied, gang) if node.name in cluster.holders_on)
        candidates = self._whole_holders(tuple(islice(able, NODES_SEARCHED)), gang.owner, gang.ancestors)
        largest = candidates.most_useful(short_in_total(cluster, gang) or gang.resources, _MOST_LISTED)
        singly = (replace(who, count=1) for who, _, times in largest if isinstance(who, Holder) for _ in range(times))
        return list(islice(singly, _MOST_LISTED))

    @latest_remembered
    def _whole_holders(self, nodes: tuple[str, ...], owner: Owner | None, ancestors: tuple[str, ...]) -> Candidates:
        """Nobody says which device a fraction is on, so ending one may free no whole GPU."""
        return Candidates(
            Candidate(holder, holder.resources, holder.count)
            for node in nodes
            for holder in self._cluster.holders_on[node]
            if holder.count and not holder.resources.of(GPU) % UNIT and not is_kin(holder, owner, ancestors)
        )

    def _misses(self, nodes: NodeFilter) -> Iterable[Miss]:
        return nodes.misses() if self._cluster.holders_on or self._cluster.reservations_on else []

    def _cover(self, miss: Miss, nodes: NodeFilter, beat: int | None) -> list[Candidate]:
        candidates = self._on(miss.node.name)
        if nodes.owner or nodes.ancestors:
            candidates = Candidates(
                candidate for candidate in candidates.each if not is_kin(candidate.who, nodes.owner, nodes.ancestors)
            )
        if GPU in miss.short and any(candidate.frees.of(GPU) % UNIT for candidate in candidates.each):
            return candidates.cover_with_shared_gpus(miss.short, nodes.need.resources)
        return candidates.smallest_cover(miss.short, beat)

    @remembered
    def _on(self, node: str) -> Candidates:
        holders, slots = self._cluster.holders_on.get(node, ()), self._cluster.reservations_on.get(node, ())
        found = [Candidate(holder, holder.resources, holder.count) for holder in holders]
        return Candidates(found + [Candidate(reservation, slot.resources, 1) for reservation, slot in slots])


def fewest_entries(holders: Sequence[Holder], short: Resources, beat: int | None) -> list[Holder]:
    """As `Candidates.smallest_cover`, where a holder goes with its whole `count` or not at all."""
    whole = (holder.resources if holder.count == 1 else holder.resources * holder.count for holder in holders)
    chosen = Candidates(Candidate(*each, 1) for each in zip(holders, whole, strict=True)).smallest_cover(short, beat)
    return [candidate.who for candidate in chosen if isinstance(candidate.who, Holder)]


def is_kin(holder: Holder | Reservation, owner: Owner | None, ancestors: tuple[str, ...]) -> bool:
    """Stopping one replica to start another of the same owner gains nothing, and stopping an ancestor ends the work."""
    if ancestors and isinstance(holder, Holder) and holder.key in ancestors:
        return True
    return owner is not None and owner.is_same(holder.owner)


def short_in_total(cluster: Cluster, gang: Gang) -> Resources:
    return gang.resources - cluster.pool(gang).free_in_total(gang.resources)


def ending_of(holders: Iterable[Holder]) -> End:
    return End(tuple(replace(holder, count=times) for holder, times in Counter(holders).items()))


def _ending(chosen: Sequence[Candidate]) -> End:
    times = Counter(id(candidate.who) for candidate in chosen)
    distinct = {id(candidate.who): candidate.who for candidate in chosen}
    return End(
        tuple(replace(who, count=times[key]) for key, who in distinct.items() if isinstance(who, Holder)),
        tuple(who for who in distinct.values() if isinstance(who, Reservation)),
    )
