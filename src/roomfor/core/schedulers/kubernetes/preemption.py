"""Room that a pod gets by evicting pods of lower priority, and the allocation that gives it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from msgspec.structs import replace

from roomfor.core.admission.allocation import Allocation, Eviction
from roomfor.core.placement.loads import Placement
from roomfor.core.placement.room import Room
from roomfor.core.schedulers.kubernetes.vacating import Reclaimable, Rules, overdraft
from roomfor.model.constraints import Toleration
from roomfor.model.holders import Holder, held_by
from roomfor.model.nodes import Node
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Need, Work

_NODES_COMPARED = 100  # as many as the scheduler compares at least
_THOROUGH_SEARCHES = 50  # after so many, the first node that will do is taken
_MOST_EVICTIONS = 1000  # that are foreseen for one entry
_EVERYTHING = (Toleration(),)


class KubeAllocation(Allocation):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.preemptions = Preemptions(snapshot)
        nominees = (pod for pod in snapshot.unshown_demands if pod.kubernetes.nominated)
        self._unshown_nominees = sorted(nominees, key=self.turn)

    def turn(self, work: Work) -> tuple[float, ...]:
        """By priority, then the pods for which room is being made, and then the oldest."""
        return -work.priority, work.kubernetes.nominated is None, -(work.waiting_seconds or 0)

    def before_turn(self, work: Work) -> None:
        """Only a higher priority may take the room that is being made for a pod, also one outside the view."""
        while self._unshown_nominees and self._unshown_nominees[0].priority >= work.priority:
            nominee, *self._unshown_nominees = self._unshown_nominees
            for _ in range(nominee.count):
                self.preemptions.awaited(self.room, nominee)

    def takes_room(self, work: Work) -> bool:
        return not work.kubernetes.ignored

    def may_preempt(self, work: Work) -> bool:
        return self.preemptions.is_possible_for(work)

    def preempt(self, work: Work, wanted: int) -> list[Eviction]:
        evictions: list[Eviction] = []
        while isinstance(work, Demand) and self.takes_room(work) and len(evictions) < min(wanted, _MOST_EVICTIONS):
            under_way = self.preemptions.awaited(self.room, work) if work.kubernetes.nominated else None
            eviction = under_way or self.preemptions.evict_for(self.room, work)
            if eviction is None:
                break
            evictions.append(eviction)
        return evictions

    def after(self, placements: Sequence[Placement]) -> Self:
        forked = copy(self)
        forked.preemptions = self.preemptions.fork()
        return super(KubeAllocation, forked).after(placements)


class Preemptions:
    """The evictions that have been foreseen so far, and the search for one more."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._rules = snapshot, Rules(snapshot)
        self._reclaimable: Reclaimable | None = None
        self._searches = 0
        self._placed = Counter[tuple[object, str]]()  # by rule and node
        self.spare: defaultdict[str, Resources] = defaultdict(Resources)  # by node: what victims free beyond the need
        self.evicted: set[str] = set()

    def fork(self) -> Self:
        fork = copy(self)
        fork._placed, fork.spare, fork.evicted = self._placed.copy(), self.spare.copy(), set(self.evicted)
        return fork

    def awaited(self, room: Room, work: Demand) -> Eviction | None:
        """On the node for which it is nominated, if the work that is ending there leaves it enough."""
        row = next((row for row, node in enumerate(room.table.nodes) if node.name == work.kubernetes.nominated), None)
        if row is None or not room.counts[row]:
            return None
        node = room.table.nodes[row]
        leaving = tuple(pod for pod in self._on[node.name] if pod.kubernetes.leaving)
        unpromised = [pod for pod in leaving if pod.name not in self.evicted]
        if work.resources - self._free(room, row, work) - held_by(unpromised):
            return None
        self._reserve(room, row, work, unpromised)
        return Eviction(node.name, leaving, under_way=True)

    def is_possible_for(self, work: Work) -> bool:
        return work.kubernetes.preempts and work.priority > self._lowest_priority

    def evict_for(self, room: Room, work: Demand) -> Eviction | None:
        """For one copy, on the node where it does the least harm."""
        if not self.is_possible_for(work):
            return None
        self._reclaimable = self._reclaimable or Reclaimable(room.table, self._snapshot.holders)
        self._searches += 1
        options: list[tuple[tuple[float, ...], int, list[Holder]]] = []
        for row in self._promising_rows(room, work, self._reclaimable):
            if (victims := self._victims(room, row, work)) is not None:
                options.append((_harm(victims), row, victims))
            if len(options) >= (_NODES_COMPARED if self._searches <= _THOROUGH_SEARCHES else 1):
                break
        if not options:
            return None
        _, row, victims = min(options, key=lambda option: option[0])
        self._reserve(room, row, work, victims)
        return Eviction(room.table.nodes[room.origin[row]].name, tuple(victims))

    def _promising_rows(self, room: Room, work: Demand, reclaimable: Reclaimable) -> list[int]:
        """Those with enough below its priority, the lowest priorities first."""
        allowed = room.table.allows(work.need)[room.origin] & (room.counts > 0)
        rows: list[int] = []
        for level in (level for level in reclaimable.levels if level < work.priority):
            enough = allowed.copy()
            for name, amount in work.resources.items():
                enough &= room.free(name) + reclaimable.up_to(level, name)[room.origin] >= amount
            rows += np.flatnonzero(enough).tolist()
            allowed &= ~enough
        return rows

    def _victims(self, room: Room, row: int, work: Demand) -> list[Holder] | None:
        """All of lower priority go. Then each that can be is spared: first those with a budget, the highest first."""
        node, free = room.table.nodes[room.origin[row]], self._free(room, row, work)
        victims = [pod for pod in self._on[node.name] if pod.priority < work.priority and pod.name not in self.evicted]
        owed = overdraft(node, (pod for pod in self._on[node.name] if pod.name not in self.evicted))
        work = replace(work, resources=work.resources + owed.only(work.resources.__contains__))
        if not self._makes_room(work, node, free, victims):
            return None
        victims.sort(key=lambda pod: (-pod.priority, -(pod.age_seconds or 0)))
        protected = _over_budget(victims)
        for holder in sorted(victims, key=lambda pod: pod.name not in protected):
            fewer = [pod for pod in victims if pod is not holder]
            if self._makes_room(work, node, free, fewer):
                victims = fewer
        return victims if victims or self.spare[node.name] else None

    def _makes_room(self, work: Demand, node: Node, free: Resources, victims: Sequence[Holder]) -> bool:
        for name, amount in work.resources.items():
            if free.of(name) + sum(pod.resources.of(name) * pod.count for pod in victims) < amount:
                return False
        return all(self._rules.room(rule, node, victims) > self._placed[rule, node.name] for rule in work.rules)

    def _free(self, room: Room, row: int, work: Demand) -> Resources:
        now = Resources({name: int(room.free(name)[row]) for name in work.resources})
        return now + self.spare[room.table.nodes[room.origin[row]].name]

    def _reserve(self, room: Room, row: int, work: Demand, victims: Sequence[Holder]) -> None:
        """What its victims do not cover comes out of the node's free room, which others can then not have."""
        entry = room.origin[row]
        node = room.table.nodes[entry].name
        coming = self.spare[node] + held_by(victims)
        self.spare[node] = coming - work.resources
        self.evicted.update(pod.name for pod in victims)
        self._placed.update((rule, node) for rule in work.rules)
        if rest := work.resources - coming:
            room.take(Need(rest, tolerations=_EVERYTHING), 1, among=np.arange(len(room.table.nodes)) == entry)

    @cached_property
    def _lowest_priority(self) -> float:
        return min((holder.priority for holder in self._snapshot.holders), default=np.inf)

    @cached_property
    def _on(self) -> defaultdict[str, list[Holder]]:
        holders = defaultdict(list)
        for holder in self._snapshot.holders:
            holders[holder.node].append(holder)
        return holders


def _over_budget(victims: Sequence[Holder]) -> set[str]:
    """The victims that come after their budget is spent."""
    spent, names = Counter[str](), set()
    for holder in victims:
        if holder.kubernetes.budget:
            spent[holder.kubernetes.budget.name] += 1
            if spent[holder.kubernetes.budget.name] > holder.kubernetes.budget.allowed:
                names.add(holder.name)
    return names


def _harm(victims: Sequence[Holder]) -> tuple[float, ...]:
    """Broken budgets count first, then the highest priority, the number, the sum of priorities, and lost run time."""
    highest = max((pod.priority for pod in victims), default=-np.inf)
    oldest = max((pod.age_seconds or 0 for pod in victims if pod.priority == highest), default=0)
    return len(_over_budget(victims)), highest, len(victims), sum(pod.priority for pod in victims), oldest
