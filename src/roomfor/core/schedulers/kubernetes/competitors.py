"""Waiting pods that may take freed room before the one for which it was meant.

kube-scheduler retries pods of equal priority in no order that can be relied on, and puts each on any node that fits.
So room counts only if enough of it is left however the pods of the same or a higher priority are placed.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from roomfor.core.admission.allocation import Allocation
from roomfor.core.explain.holders import is_kin
from roomfor.core.explain.verdict import MOST_AHEAD_NAMED
from roomfor.core.placement.node_table import Ints, Mask, untolerated
from roomfor.core.schedulers.kubernetes.vacating import Rules, domain_of
from roomfor.lazy import remembered
from roomfor.model.constraints import DomainRule
from roomfor.model.holders import Holder, held_by
from roomfor.model.nodes import Node
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import Resources
from roomfor.model.work import Demand, Need, Work

_MOST_KINDS = 30  # with more kinds of competitor than this, no room is taken to be safe
_MOST_COPIES = 16  # with more, their orders are not searched
_MOST_STEPS = 400  # of the search for the worst order; past it, the room is not taken to be safe


class Spot(NamedTuple):
    """A node as a remedy would leave it."""

    node: Node
    free: Resources
    staying: Sequence[Holder] = ()  # its other holders, which a competitor may preempt


class Competitor(NamedTuple):
    """Waiting pods that ask for the same, at one priority."""

    need: Need
    priority: int
    preempts: bool
    copies: int
    entries: tuple[Work, ...]


class Outcome(NamedTuple):
    """Of the worst order that was found."""

    places: int  # that are left for the work
    ahead: tuple[Competitor, ...] = ()  # those that could use the room
    left: dict[str, dict[str, int]] | None = None  # by node, what they leave free. It may be negative


class Competitors:
    """All pending pods, and those that a quota refuses. Arrays have an element for each competitor in `_all`."""

    def __init__(self, allocation: Allocation, rules: Rules) -> None:
        snapshot, self._rules = allocation.snapshot, rules
        waiting = [(work, allocation.left(index)) for index, work in allocation.work.items()]
        unshown: tuple[Work, ...] = snapshot.unshown_demands + snapshot.unshown_gangs
        waiting += [(work, work.count) for work in unshown]
        waiting = [(work, count) for work, count in waiting if work.wants_a_node]
        waiting += [
            (work, work.count) for work in snapshot.demands + snapshot.unshown_demands if work.kubernetes.imminent
        ]
        alike = defaultdict(list)
        refused: list[tuple[tuple[Need, int, bool], list[tuple[Work, int]]]] = []
        for work, count in waiting:
            if count and allocation.quotas.admits(work, 1):
                for need, per_copy in work.members:
                    alike[need, work.priority, work.kubernetes.preempts].append((work, count * per_copy))
            elif count and isinstance(work, Demand):
                refused.append(((work.need, work.priority, work.kubernetes.preempts), [(work, count)]))
        groups = [*alike.items(), *refused]
        self._all = [
            Competitor(*kind, sum(count for _, count in entries), tuple(work for work, _ in entries))
            for kind, entries in groups
        ]
        self._quotas, self._admitted = allocation.quotas, len(alike)
        self._refused_in: defaultdict[str | None, list[int]] = defaultdict(list)  # by queue, their places in `_all`
        for index in range(self._admitted, len(self._all)):
            self._refused_in[self._all[index].entries[0].queue].append(index)
        self._own = {(id(work), index): count for index, (_, entries) in enumerate(groups) for work, count in entries}
        self._priorities = np.array([competitor.priority for competitor in self._all], float)
        self._preempts = np.array([competitor.preempts for competitor in self._all], bool)
        self._highest_that_preempts = self._priorities[self._preempts].max(initial=-np.inf)
        self._resources = {name for competitor in self._all for name in competitor.need.resources}
        constraints = [
            competitor.need._replace(resources=Resources(), rules=_lasting_rules(competitor.need))
            for competitor in self._all
        ]
        self._constraints = {need: code for code, need in enumerate(dict.fromkeys(constraints))}
        self._codes = np.array([self._constraints[need] for need in constraints], np.int64)

    def worst(
        self,
        work: Work,
        need: Need,
        wanted: int,
        spots: Sequence[Spot],
        ended: Collection[Holder],
        without: Collection[Work] = (),
    ) -> Outcome:
        """How many of `wanted` places for one need of the work are sure. Its other needs are competitors too."""
        trial = _TrialPlacement(
            need, spots, {rule: [self._rules.room(rule, spot.node, ended) for spot in spots] for rule in need.rules}
        )
        if not (places := min(trial.places(), wanted)):
            return Outcome(0, (), trial.left())
        reach = self._within_reach(work, need, spots, ended, without)
        if len(reach) > _MOST_KINDS:
            return Outcome(0, tuple(competitor for competitor, _ in reach), trial.left())
        return trial.worst(reach, places)

    def would_displace(self, work: Work, spot: Spot, ended: Collection[Holder]) -> bool:
        """Whether a higher priority could preempt pods there that would then come back, and be ahead of the work."""
        returning = [pod.priority for pod in spot.staying if pod.comes_back and pod.priority >= work.priority]
        if not returning:
            return False
        by_preempting = self._preempts & (self._priorities > min(returning)) & self._allowed_on(spot.node)
        by_preempting &= self._existing(self._let_in(ended))
        outright = np.ones(len(self._all), bool)
        for name in self._resources:
            outright &= self._asked(name) <= spot.free.of(name)
            by_preempting &= self._asked(name) <= spot.free.of(name) + self._preemptible(spot, name)
        return bool((by_preempting & ~outright).any())

    def on_new_node(self, work: Work, need: Need, node: Node) -> list[Competitor]:
        return [competitor for competitor, _ in self._within_reach(work, need, [Spot(node, node.resources)], (), ())]

    def _within_reach(
        self, work: Work, need: Need, spots: Sequence[Spot], ended: Collection[Holder], without: Collection[Work]
    ) -> list[tuple[Competitor, list[int]]]:
        """Each competitor that matters, with the spots that it could use."""
        # A lower priority that got there first would be preempted, unless the work never preempts.
        ranked = self._priorities >= work.priority if work.kubernetes.preempts else np.ones(len(self._all), bool)
        let_in = self._let_in(ended)
        ranked &= self._existing(let_in)
        usable: defaultdict[int, list[int]] = defaultdict(list)
        for position, spot in enumerate(spots):
            fits = ranked & self._allowed_on(spot.node)
            for name in self._resources:
                fits &= self._asked(name) <= spot.free.of(name) + self._preemptible(spot, name)
            for index in np.flatnonzero(fits).tolist():
                usable[index].append(position)
        found = []
        for index, positions in sorted(usable.items()):
            own = [work] if self._all[index].need == need else []
            if (competitor := self._without(index, [*own, *without])).copies and _competes(competitor, need):
                found.append((competitor._replace(copies=let_in.get(index, competitor.copies)), positions))
        return found

    def _let_in(self, ended: Collection[Holder]) -> dict[int, int]:
        """Pods that end give quota back, so some that it refused are then made: how many, by their place in `_all`."""
        let_in = {}
        for queue in {holder.queue for holder in ended} & self._refused_in.keys():
            gone = [holder for holder in ended if holder.queue == queue]
            given_back = held_by(gone)
            for index in self._refused_in[queue]:
                competitor = self._all[index]
                (work,) = competitor.entries
                is_scaled_down = any(is_kin(holder, work.owner, ()) for holder in gone)
                if not is_scaled_down and (copies := self._quotas.admits_after(work, competitor.copies, given_back)):
                    let_in[index] = copies
        return let_in

    def _existing(self, let_in: Collection[int]) -> Mask:
        """The competitors that no quota keeps from being made."""
        existing = np.arange(len(self._all)) < self._admitted
        existing[list(let_in)] = True
        return existing

    def _preemptible(self, spot: Spot, resource: str) -> Ints | int:
        """For each competitor, what it could take from the node's other holders."""
        if all(pod.priority >= self._highest_that_preempts for pod in spot.staying):
            return 0
        priorities = np.array([pod.priority for pod in spot.staying], float)
        held = np.array([pod.resources.of(resource) for pod in spot.staying], np.int64)
        taken: Ints = (self._priorities[:, None] > priorities) @ held * self._preempts
        return taken

    def _without(self, index: int, left_out: Iterable[Work]) -> Competitor:
        competitor = self._all[index]
        for work in left_out:
            if own := self._own.get((id(work), index)):
                entries = tuple(entry for entry in competitor.entries if entry is not work)
                competitor = competitor._replace(copies=competitor.copies - own, entries=entries)
        return competitor

    @remembered
    def _asked(self, resource: str) -> Ints:
        return np.array([competitor.need.resources.of(resource) for competitor in self._all], np.int64)

    @remembered
    def _allowed_on(self, node: Node) -> Mask:
        passes = [
            any(selector.matches(node.labels) for selector in need.selectors)
            and not untolerated(node.taints, need.tolerations)
            and all(self._rules.room(rule, node) > 0 for rule in need.rules)
            for need in self._constraints
        ]
        return np.array(passes, bool)[self._codes]


def others_among(competitors: Iterable[Competitor], work: Work) -> tuple[Work, ...]:
    """The first few, the highest priority first."""
    in_order = sorted(competitors, key=lambda competitor: -competitor.priority)
    first = islice(
        (entry for competitor in in_order for entry in competitor.entries if entry is not work), MOST_AHEAD_NAMED
    )
    return tuple({id(entry): entry for entry in first}.values())


def _lasting_rules(need: Need) -> tuple[DomainRule, ...]:
    """Its other rules may open with the remedy, so they are not relied on to keep it away."""
    return tuple(rule for rule in need.rules if rule.lasting and rule.effect != "fill")


def _would_repel(competitor: Competitor, rule: DomainRule) -> bool:
    return bool(rule.contenders) and any(
        name in rule.contenders for entry in competitor.entries for name in entry.ids[:1]
    )


def _competes(competitor: Competitor, need: Need) -> bool:
    shares_a_rule = any(rule in competitor.need.rules or _would_repel(competitor, rule) for rule in need.rules)
    return shares_a_rule or not competitor.need.resources.keys().isdisjoint(need.resources)


class _TrialPlacement:
    """The spots, as competitors are placed on them and taken off again."""

    def __init__(self, need: Need, spots: Sequence[Spot], rule_room: dict[DomainRule, list[int]]) -> None:
        self._need, self._spots = need, spots
        self._free = [dict(spot.free.items()) for spot in spots]
        self._room = {
            rule: {domain_of(rule, spot.node): room for spot, room in zip(spots, rooms, strict=True)}
            for rule, rooms in rule_room.items()
        }

    def left(self) -> dict[str, dict[str, int]]:
        return {spot.node.name: dict(free) for spot, free in zip(self._spots, self._free, strict=True)}

    def places(self) -> int:
        on_each = [self._places_on(position) for position in range(len(self._spots))]
        total = sum(on_each)
        for rule, room in self._room.items():
            in_domain = Counter[str | None]()
            for spot, places in zip(self._spots, on_each, strict=True):
                in_domain[domain_of(rule, spot.node)] += places
            allowed = [min(places, max(room[domain], 0)) for domain, places in in_domain.items()]
            total = min(total, max(allowed, default=0) if rule.gathers else sum(allowed))
        return total

    def worst(self, reach: Sequence[tuple[Competitor, list[int]]], wanted: int) -> Outcome:
        ahead = tuple(competitor for competitor, _ in reach)
        for competitor, positions in reach:  # as if each competitor went to every spot: what survives that is safe
            for position in positions:
                self._put(competitor, position, competitor.copies)
        sure = self.places()
        for competitor, positions in reach:
            for position in positions:
                self._put(competitor, position, -competitor.copies)
        if sure >= wanted:
            return Outcome(wanted, ahead)
        worst = Outcome(wanted, ahead, self.left())
        seen: set[tuple[tuple[int, int], ...]] = set()

        def search(placed: tuple[tuple[int, int], ...]) -> None:
            nonlocal worst
            if (places := self.places()) < worst.places:
                worst = Outcome(places, ahead, self.left())
            for index, (competitor, positions) in enumerate(reach):
                unplaced = competitor.copies - sum(index == other for other, _ in placed)
                for position in positions if unplaced else ():
                    further = tuple(sorted((*placed, (index, position))))
                    if worst.places <= sure or len(seen) >= _MOST_STEPS:
                        return
                    if (
                        further not in seen
                        and (self._room or self._places_on(position))
                        and self._has_room_for(competitor, position)
                    ):
                        seen.add(further)
                        self._put(competitor, position, 1)
                        search(further)
                        self._put(competitor, position, -1)

        if sum(competitor.copies for competitor in ahead) > _MOST_COPIES:
            return worst._replace(places=max(sure, 0))
        search(())
        return worst._replace(places=max(sure, 0)) if len(seen) >= _MOST_STEPS else worst

    def _places_on(self, position: int) -> int:
        free = self._free[position]
        return max(
            min((free.get(name, 0) // amount for name, amount in self._need.resources.items()), default=MAX_COUNT), 0
        )

    def _has_room_for(self, competitor: Competitor, position: int) -> bool:
        free = self._free[position]
        below = [
            pod for pod in self._spots[position].staying if competitor.preempts and pod.priority < competitor.priority
        ]
        return all(
            free.get(name, 0) + sum(pod.resources.of(name) for pod in below) >= amount
            for name, amount in competitor.need.resources.items()
        )

    def _put(self, competitor: Competitor, position: int, copies: int) -> None:
        free = self._free[position]
        for name, amount in competitor.need.resources.items():
            free[name] = free.get(name, 0) - amount * copies
        for rule, room in self._room.items():
            taken = MAX_COUNT if _would_repel(competitor, rule) else rule in competitor.need.rules
            room[domain_of(rule, self._spots[position].node)] -= taken * copies
