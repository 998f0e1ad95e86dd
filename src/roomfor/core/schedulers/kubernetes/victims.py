"""The pods to stop so that a waiting pod starts, and stays, whoever else waits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from roomfor.core.explain.changes import Remedy
from roomfor.core.explain.cluster import Cluster
from roomfor.core.explain.holders import fewest_entries, is_kin
from roomfor.core.schedulers.kubernetes.competitors import Competitors, Outcome, Spot, others_among
from roomfor.core.schedulers.kubernetes.preemption import KubeAllocation
from roomfor.core.schedulers.kubernetes.stoppable import Stoppable, StopPods
from roomfor.core.schedulers.kubernetes.vacating import Reclaimable, Rules, domain_of, overdraft
from roomfor.lazy import latest_remembered
from roomfor.model.constraints import DomainRule
from roomfor.model.holders import Holder, Owner, held_by
from roomfor.model.nodes import Node
from roomfor.model.resources import Resources
from roomfor.model.work import Gang, Need, Work

_NODES_SEARCHED = 20  # at each priority
_MOST_COMPETITORS_SERVED = 8  # a remedy makes room for so many pods ahead, at most
_MOST_HELD_BACK = 5
_LARGEST_GANG = 64


Team = tuple[str, str]  # whose work is one's own: a user's where users are known, and otherwise a namespace's


class _Harm(NamedTuple):
    priority: float  # the highest among the pods that end
    pods: int
    working: int  # those of them that are neither stuck nor idle


class _Step(NamedTuple):
    """One more place, on one node."""

    harm: _Harm
    node: Node
    victims: list[Holder]


class Victims:
    """What the searches for all waiting work share."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.rules = cluster, Rules(cluster.snapshot)
        assert isinstance(cluster.allocation, KubeAllocation)
        self.preemptions = cluster.allocation.preemptions
        self._overdrafts: dict[str, Resources] = {}

    @cached_property
    def competitors(self) -> Competitors:
        return Competitors(self.cluster.allocation, self.rules)

    @cached_property
    def stoppable(self) -> Stoppable:
        return Stoppable(self.cluster.snapshot.holders, self.preemptions.evicted)

    @cached_property
    def reclaimable(self) -> Reclaimable:
        holders = self.cluster.snapshot.holders
        return Reclaimable(
            self.cluster.table, (pod for pod in holders if pod.kubernetes.leaving or self.stoppable.allows(pod))
        )

    @cached_property
    def with_idle_pods(self) -> list[int]:
        """Entries of the node table."""
        nodes = {pod.node for pod in self.cluster.snapshot.holders if pod.idle_seconds}
        return [entry for name, entry in self.cluster.entry_named.items() if name in nodes]

    def team_of(self, entry: Work | Holder) -> Team:
        if user := self._users.get(entry.job or ""):
            return "user", user
        # A request to `fit` has no namespace but that of its queue.
        return "namespace", (entry.name if "/" in entry.name else entry.queue or "").partition("/")[0]

    @latest_remembered
    def reclaimable_from(self, team: Team) -> Reclaimable:
        return Reclaimable(self.cluster.table, filter(self.stoppable.allows, self._pods_by_team[team]))

    @cached_property
    def _users(self) -> dict[str, str]:
        return {job.id: job.user for job in self.cluster.snapshot.jobs if job.user}

    @cached_property
    def _pods_by_team(self) -> Mapping[Team, list[Holder]]:
        of_job, pods = defaultdict(list), defaultdict[Team, list[Holder]](list)
        for pod in self.cluster.snapshot.holders:
            of_job[pod.job or pod.name].append(pod)
        for members in of_job.values():
            pods[self.team_of(members[0])] += members
        return dict(pods)

    def overdraft(self, node: Node) -> Resources:
        if node.name not in self._overdrafts:
            holders = (*self.stoppable.staying[node.name], *self.stoppable.leaving[node.name])
            self._overdrafts[node.name] = overdraft(node, holders)
        return self._overdrafts[node.name]

    def remedy(self, work: Work, count: int) -> tuple[Remedy | None, tuple[Work, ...]]:
        """With the waiting work that may take freed room first, which is known even where no remedy is found."""
        if isinstance(work, Gang) and len(work.bundles) > _LARGEST_GANG:
            return None, ()
        own = _Search(self, work, count, (), only_own=True)
        if self.team_of(work) in self._pods_by_team and (found := own.run()):
            return found, own.ahead
        search = _Search(self, work, count, ())
        found, ahead = search.run(), search.ahead
        # Work of the same priority is ahead only by chance, so it is fair to ask it to wait.
        if not found and 0 < len(ahead) <= _MOST_HELD_BACK and all(entry.priority <= work.priority for entry in ahead):
            found = _Search(self, work, count, ahead).run()
        return found, ahead

    def starts_without(self, work: Work, count: int, ended: Sequence[Holder], held_back: tuple[Work, ...] = ()) -> int:
        """How many pods are sure of a place once just these have gone."""
        return _Search(self, work, count, held_back).places_without(ended)


class _Search:
    """Adds the least harmful victims for one more place until the places are sure, then spares whom it can."""

    def __init__(
        self, shared: Victims, work: Work, count: int, held_back: tuple[Work, ...], only_own: bool = False
    ) -> None:
        self._team, self._only_own = shared.team_of(work), only_own
        self._shared, self._cluster, self._stoppable = shared, shared.cluster, shared.stoppable
        self._work, self._count, self._held_back = work, count, held_back
        self._anchors = [shared.rules.member_names(rule) for rule in work.rules if rule.effect == "anchor"]
        self.ahead: tuple[Work, ...] = ()
        self._nodes: dict[str, Node] = {}  # where it may go
        if isinstance(work, Gang):
            room = self._cluster.room
            rows = np.flatnonzero(sum(room.copies(need) for need, _ in work.members))[: 2 * _LARGEST_GANG]
            self._nodes = {node.name: node for node in map(self._cluster.node_at, rows.tolist())}

    def run(self) -> Remedy | None:
        victims: list[Holder] = []
        for _ in range(sum(count for _, count in self._work.members) + _MOST_COMPETITORS_SERVED + 1):
            if (lacking := self._lacking(victims)) is None:
                return self._remedy(self._fewest(victims))
            need, outcome = lacking
            self.ahead = others_among(outcome.ahead, self._work) or self.ahead
            if victims and sum(competitor.copies for competitor in outcome.ahead) > _MOST_COMPETITORS_SERVED:
                return None
            if (step := self._next_step(need, outcome.left or {}, victims)) is None:
                return None
            victims += step.victims
            self._nodes[step.node.name] = step.node
        return None

    def places_without(self, ended: Sequence[Holder]) -> int:
        cluster, need = self._cluster, self._work.members[0][0]
        allowed = cluster.table.allows(need) & cluster.table.ready
        entries = dict.fromkeys(cluster.entry_named[pod.node] for pod in ended if pod.node in cluster.entry_named)
        nodes = [cluster.table.nodes[entry] for entry in entries if allowed[entry]][:_NODES_SEARCHED]
        spots = [self._spot(node, ended) for node in nodes]
        return self._shared.competitors.worst(self._work, need, self._count, spots, ended, self._held_back).places

    def _lacking(self, victims: Sequence[Holder]) -> tuple[Need, Outcome] | None:
        for need, wanted in self._work.members:
            if (outcome := self._outcome(need, wanted, victims)).places < wanted:
                return need, outcome
        return None

    def _outcome(self, need: Need, wanted: int, victims: Sequence[Holder]) -> Outcome:
        ended, allowed = self._ended(victims), self._cluster.table.allows(need)
        usable = (node for name, node in self._nodes.items() if allowed[self._cluster.entry_named[name]])
        spots = [self._spot(node, ended) for node in usable]
        return self._shared.competitors.worst(self._work, need, wanted, spots, ended, self._held_back)

    def _spot(self, node: Node, ended: Sequence[Holder]) -> Spot:
        names = {holder.name for holder in ended}
        staying = [pod for pod in self._stoppable.staying[node.name] if pod.name not in names]
        return Spot(node, self._free(node, ended), staying)

    def _sets_off_preemption(self, ended: Sequence[Holder]) -> bool:
        """On any node that the remedy touches. Where the pods that are then evicted would go is not foreseen."""
        entries = {self._cluster.entry_named.get(holder.node) for holder in ended}
        nodes = (self._cluster.table.nodes[entry] for entry in entries if entry is not None)
        return any(
            self._shared.competitors.would_displace(self._work, self._spot(node, ended), ended) for node in nodes
        )

    def _ended(self, victims: Sequence[Holder]) -> list[Holder]:
        leaving = (holder for name in self._nodes for holder in self._stoppable.leaving[name])
        return [*self._stoppable.with_followers(victims), *leaving]

    def _free(self, node: Node, ended: Sequence[Holder]) -> Resources:
        row, room = self._cluster.entry_named[node.name], self._cluster.room
        now = Resources({name: int(room.free(name)[row]) for name in node.resources})
        spare = self._shared.preemptions.spare.get(node.name, Resources())
        freed = held_by(holder for holder in ended if holder.node == node.name)
        return now + spare + freed - self._shared.overdraft(node)

    def _fewest(self, victims: list[Holder]) -> list[Holder]:
        for holder in sorted(victims, key=lambda pod: -pod.priority) if len(victims) > 1 else ():
            fewer = [pod for pod in victims if pod is not holder]
            if self._lacking(fewer) is None:
                victims = fewer
        return victims

    def _remedy(self, victims: Sequence[Holder]) -> Remedy | None:
        ended = self._ended(victims)
        if self._sets_off_preemption(ended):
            return None
        need, per_copy = self._work.members[0]
        outcome = self._outcome(need, per_copy if isinstance(self._work, Gang) else self._count, victims)
        if not self._held_back:
            self.ahead = others_among(outcome.ahead, self._work)
        scale_downs = tuple(self._stoppable.scale_downs(ended))
        # Waiting pods go with an owner that is deleted.
        deleted = {step.owner for step in scale_downs if step.owner.setting is None}
        deleted |= {Owner("Pod", pod.name) for pod in ended}
        held_back = tuple(work for work in self._held_back if work.owner not in deleted)
        change = StopPods(tuple(ended), scale_downs=scale_downs, held_back=held_back)
        return Remedy(change, 1 if isinstance(self._work, Gang) else outcome.places) if ended else None

    def _next_step(self, need: Need, left: Mapping[str, Mapping[str, int]], victims: Sequence[Holder]) -> _Step | None:
        best: _Step | None = None
        ended = self._ended(victims)
        for level, nodes in self._candidates(need, [name for name in self._nodes if name in left]):
            for node in nodes:
                step = self._step_on(node, need, left.get(node.name), victims, ended, best)
                if step and (best is None or step.harm < best.harm):
                    best = step
                if best and best.harm <= (level, 1, 0 if self._shared.with_idle_pods else 1):
                    return best
            if best and best.harm.priority <= level:
                break
        return best

    def _candidates(self, need: Need, tried: Sequence[str]) -> Iterator[tuple[float, list[Node]]]:
        """The nodes that have been chosen, then for each priority those that its holders and lower ones could clear."""
        cluster, shared = self._cluster, self._shared
        reclaimable = shared.reclaimable_from(self._team) if self._only_own else shared.reclaimable
        room, size = cluster.room, len(cluster.table.nodes)
        allowed = cluster.table.allows(need) & cluster.table.ready
        is_open = np.ones(size, bool)
        for rule in need.rules:
            is_open &= room.left_by(rule)[:size] > 0
            if not rule.members or rule.effect == "anchor":
                allowed &= room.left_by(rule)[:size] > 0
        distance = np.zeros(size)
        for name, amount in need.resources.items():
            distance += np.maximum(amount - room.free(name)[:size], 0) / amount
        distance[shared.with_idle_pods] -= 1e-6  # first among equally near nodes
        yield -np.inf, [self._nodes[name] for name in tried]
        allowed[[cluster.entry_named[name] for name in tried]] = False
        for level in reclaimable.levels:
            enough = allowed.copy()
            for name, amount in need.resources.items():
                enough &= room.free(name)[:size] + reclaimable.up_to(level, name) >= amount
            nearest = []
            for entries in map(np.flatnonzero, (enough & is_open, enough & ~is_open)):
                nearest += entries[np.argsort(distance[entries], kind="stable")[:_NODES_SEARCHED]].tolist()
            allowed[nearest] = False
            yield level, [cluster.table.nodes[entry] for entry in nearest]

    def _step_on(
        self,
        node: Node,
        need: Need,
        left: Mapping[str, int] | None,
        earlier: Sequence[Holder],
        ended: Sequence[Holder],
        best: _Step | None,
    ) -> _Step | None:
        if left is None:
            ended = [*ended, *self._stoppable.leaving[node.name]]
            left = self._free(node, ended)
        gone = {holder.name for holder in ended}
        places = 0  # that are counted on already
        if node.name in self._nodes:
            places = max(min((left.get(name, 0) // amount for name, amount in need.resources.items()), default=0), 0)
        barring: list[Holder] = []
        for rule in need.rules:
            if (more := self._barring(rule, node, places + 1, [*ended, *barring])) is None:
                return None
            barring += more
        freed = held_by(holder for holder in barring if holder.node == node.name)
        lacking = {name: amount * (places + 1) - left.get(name, 0) for name, amount in need.resources.items()}
        short = Resources(lacking) - freed
        gone |= {holder.name for holder in barring}
        useful = (pod for pod in self._stoppable.staying[node.name] if any(name in pod.resources for name in short))
        candidates = [pod for pod in useful if pod.name not in gone and self._may_stop(pod)]
        if (cover := self._cover(candidates, short, [*earlier, *barring], best)) is None:
            return None
        victims = [*barring, *cover]
        if not victims and node.name in self._nodes:
            return None
        lost = self._stoppable.with_followers(victims)
        highest = max((holder.priority for holder in lost), default=-np.inf)
        return _Step(_Harm(highest, len(lost), sum(map(_is_working, lost))), node, victims)

    def _barring(self, rule: DomainRule, node: Node, wanted: int, ended: Sequence[Holder]) -> list[Holder] | None:
        """The holders that must end for the rule to allow so many copies on the node."""
        rules, gone = self._shared.rules, {holder.name for holder in ended}
        if (lacking := wanted - rules.room(rule, node, ended)) <= 0:
            return []
        members = [pod for pod in rules.members(rule).get(domain_of(rule, node), ()) if pod.name not in gone]
        stoppable = sorted((pod for pod in members if pod.kubernetes.leaving or self._may_stop(pod)), key=self._tier)
        chosen = stoppable[:lacking] if rule.effect == "fill" else stoppable
        return chosen if rules.room(rule, node, [*ended, *chosen]) >= wanted else None

    def _cover(
        self, candidates: list[Holder], short: Resources, others: Sequence[Holder], best: _Step | None
    ) -> list[Holder] | None:
        """From the lowest priorities that are enough, and within every budget."""
        if not short:
            return [] if self._is_permitted(others) else None
        candidates.sort(key=_is_working)
        tiers = {id(pod): self._tier(pod) for pod in candidates}
        for tier in sorted(set(tiers.values())):
            if best and tier[0] > best.harm.priority:
                break
            beat = best.harm.pods if best and tier[0] == best.harm.priority else None
            if beat and best and best.harm.working and not _is_working(candidates[0]):
                beat += 1  # as many will do, if they do no work
            while cover := fewest_entries([pod for pod in candidates if tiers[id(pod)] <= tier], short, beat):
                refused = next(
                    (pod for count, pod in enumerate(cover, 1) if not self._is_permitted([*others, *cover[:count]])),
                    None,
                )
                if refused is None:
                    return cover
                candidates = [pod for pod in candidates if pod is not refused]
        return None

    def _tier(self, holder: Holder) -> tuple[int, bool]:
        return holder.priority, not self._stoppable.goes_alone(holder)

    def _may_stop(self, holder: Holder) -> bool:
        # Nobody can ask another team to give up work of a higher priority.
        may_be_anyones = holder.priority <= self._work.priority and not self._only_own
        if not (may_be_anyones or self._shared.team_of(holder) == self._team):
            return False
        is_anchor = any(holder.name in names for names in self._anchors)
        return self._stoppable.allows(holder) and not is_anchor and not self._ends_the_work(holder)

    def _ends_the_work(self, holder: Holder) -> bool:
        """A pod's owner may be another pod, which would have to be deleted to keep it from coming back."""
        work, owner = self._work, holder.owner
        if work.ancestors and owner and owner.kind == "Pod" and owner.name in work.ancestors:
            return True
        return is_kin(holder, work.owner, work.ancestors)

    def _is_permitted(self, victims: Sequence[Holder]) -> bool:
        ended = self._stoppable.with_followers(victims)
        if self._work.ancestors and any(pod.name in self._work.ancestors for pod in ended):
            return False
        return self._stoppable.is_permitted(ended) and not any(
            pod.name in names for names in self._anchors for pod in ended
        )


def _is_working(pod: Holder) -> bool:
    return not (pod.kubernetes.stuck or pod.idle_seconds)
