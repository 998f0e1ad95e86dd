"""Packs all work together where that suits everyone, and otherwise the higher priorities first."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from roomfor.core.placement.loads import Placement
from roomfor.core.plan.fitting import fit_work
from roomfor.core.plan.limits import Allowance
from roomfor.core.plan.result import Effort
from roomfor.core.plan.slices import complete_groups
from roomfor.core.plan.solver.problem import Packing, Problem
from roomfor.core.plan.stranding import unsuited_types
from roomfor.core.plan.supply import Supply
from roomfor.model.lifetimes import Lifetimes
from roomfor.model.nodes import Node
from roomfor.model.resources import Resources
from roomfor.model.work import Work


@dataclass(frozen=True, eq=False)
class Draft:
    """A plan so far."""

    spent: Allowance
    placements: tuple[Placement, ...]
    placed: Counter[int] = field(default_factory=Counter)  # copies of each entry, beyond those of the allocation
    only_packing: tuple[Problem, Packing] | None = None  # set if one unrestricted packing made all of it


class Packer:
    def __init__(
        self, nodes: Sequence[Node], work: Mapping[int, Work], effort: Effort, lifetimes: Sequence[Lifetimes] | None
    ) -> None:
        self._nodes, self._work, self._effort, self._lifetimes = nodes, work, effort, lifetimes
        self._supplies: dict[Draft, Supply] = {}

    def supply(self, draft: Draft) -> Supply:
        """What a draft leaves. It is shared, so nothing may be placed on it."""
        if draft not in self._supplies:
            self._supplies[draft] = Supply(self._nodes, draft.spent)
            self._supplies[draft].occupy(draft.placements, self._work)
        return self._supplies[draft]

    def by_priority(self, draft: Draft, counts: Mapping[int, int]) -> Draft:
        """The draft, with up to so many more copies of each entry."""
        together = self._for_lifetimes(draft, counts)
        if not self._may_have_displaced(draft, together, counts):
            return together
        priorities = sorted({self._work[index].priority for index in counts})
        middle = priorities[len(priorities) // 2]
        higher = {index: count for index, count in counts.items() if self._work[index].priority >= middle}
        lower = {index: count for index, count in counts.items() if index not in higher}
        apart = self.by_priority(self.by_priority(draft, higher), lower)
        return apart if self._served(apart, counts) > self._served(together, counts) else together

    def _may_have_displaced(self, before: Draft, after: Draft, counts: Mapping[int, int]) -> bool:
        """Whether work was left out while work of a lower priority was placed."""
        gained = after.placed - before.placed
        if not gained:
            return False
        lowest = min(self._work[index].priority for index in gained)
        left_out = (self._work[index] for index, count in counts.items() if gained[index] < count)
        return any(work.priority > lowest and self.supply(before).could_hold(work) for work in left_out)

    def _served(self, draft: Draft, counts: Mapping[int, int]) -> list[tuple[int, int]]:
        """From the highest priority down: how many entries got a copy, and how many copies were placed."""
        entries, copies = Counter[int](), Counter[int]()
        for index in counts:
            entries[self._work[index].priority] += draft.placed[index] > 0
            copies[self._work[index].priority] += draft.placed[index]
        return [(entries[priority], copies[priority]) for priority in sorted(entries, reverse=True)]

    def _for_lifetimes(self, draft: Draft, counts: Mapping[int, int]) -> Draft:
        """On types that the work will not strand, unless that leaves some of it out or uses up the limits."""
        if self._lifetimes is None or sum(counts.values()) == 1:  # one copy gets the cheapest type anyway
            return self._pack(draft, counts, {})
        unsuited = unsuited_types(self._lifetimes, self.supply(draft), self._work, counts)
        lasting = self._pack(draft, counts, unsuited)
        places_all = (lasting.placed - draft.placed).total() == sum(counts.values())
        # Small nodes use up a cap on workers sooner, and work that is yet to come may need what is left of it.
        leaves_room = 2 * lasting.spent.workers >= draft.spent.workers
        if not unsuited or (places_all and leaves_room):
            return lasting
        cheapest = self._pack(draft, counts, {})
        if lasting.placed == cheapest.placed and (leaves_room or lasting.spent.workers >= cheapest.spent.workers):
            return lasting
        return cheapest

    def _pack(self, draft: Draft, counts: Mapping[int, int], unsuited: Mapping[Resources, list[int]]) -> Draft:
        asking = Counter(counts)
        while asking := +asking:
            work = dict(self._work)
            work |= {index: replace(work[index], count=n) for index, n in asking.items() if n != work[index].count}
            supply = self.supply(draft).fork()
            supply.unsuited = unsuited
            fitted = fit_work(supply, work, asking, self._effort)
            if (excess := complete_groups(fitted.spent, fitted.placements)) is None:
                only_packing = None if draft.placed or unsuited else (fitted.problem, fitted.packing)
                return Draft(fitted.spent, fitted.placements, draft.placed + fitted.placed, only_packing)
            index = excess if fitted.placed[excess] else max(+fitted.placed)
            asking[index] = fitted.placed[index] - 1
        return draft
