"""Column generation: find patterns that the linear program wants, commit whole nodes, and solve the rest again."""

from collections.abc import Iterator, Sequence

import numpy as np

from roomfor.core.placement.node_table import Ints, Mask
from roomfor.core.plan.solver.candidates import Candidates, FixedRandom, as_batch, filled_cells
from roomfor.core.plan.solver.problem import Batch, Packing, Problem
from roomfor.core.plan.solver.relaxation import Patterns, Relaxation, Solution

_WHOLE = 1e-6
_FIRST_ROUNDS, _LATER_ROUNDS = 60, 3
_FIRST_SHARE_OF_WORK = 0.78
_LEAST_GAIN_PER_ROUND = 1e-4
_SHARE_MOVED_TO_ANOTHER_TYPE = 0.25
_SHARE_ROUNDED_UP = 0.3
_FEW_BATCHES = 50
_CHANCES_OF_A_CUT = (1, 0.6, 0.2)  # a pattern loses copies of one item, and perhaps of a second and a third


class PatternSearch:
    def __init__(
        self, problem: Problem, start: Sequence[Batch], known: Sequence[Batch], stock: Ints, *, all_fits: bool
    ) -> None:
        """Pack what `start` leaves onto new nodes and `stock`, beginning from the patterns of `known`."""
        self._all_fits = all_fits
        self._problem, self._start, self._first_stock, self._chance = problem, start, stock, FixedRandom()
        self._known = _as_patterns(problem, known)
        self._dives = 0
        self.work = 0
        self.least_cost = 0.0  # of a whole packing, if nodes could be cut

    def dive(self, work: float) -> Iterator[Packing]:
        """Packings to finish: the fullest, and before it those that leave only a node or two open.

        Each further dive starts from the patterns that the last one found, and rounds in another way.
        """
        problem, start = self._problem, self._start
        self._packing, self._allowance, self._stock = list(start), problem.spent(start), self._first_stock.copy()
        self._items, self._left = np.arange(len(problem.wanted)), problem.wanted - problem.placed(start)
        self._patterns = self._known
        # Most effort goes into the first program. Later ones start from its patterns, and need few more.
        if self._dives:
            rounds, patience, allowed = 1, 1, work
        else:
            rounds, patience, allowed = _FIRST_ROUNDS, 3, work * _FIRST_SHARE_OF_WORK
        while self.work < work and self._narrow():
            allowance = self._allowance.fork()
            if self._all_fits:  # whole nodes take more of a binding cap than cut ones
                allowance.workers -= min(len(self._items) // 4, max(allowance.workers, 0) // 10)
            relaxation = Relaxation(problem, self._left, self._stock, allowance, self._patterns)
            if (solution := self._generate(relaxation, rounds, patience, allowed)) is None:
                break
            self._patterns = relaxation.patterns.only(self._worth_keeping(relaxation.patterns, solution, 2))
            if len(self._packing) == len(start):
                self._remember(solution)
            if solution.nodes.sum() < 2 and len(self._packing) < _FEW_BATCHES:
                yield list(self._packing)
            if not self._commit(relaxation.patterns, solution):
                break
            rounds, patience, allowed = _LATER_ROUNDS, 1, self.work + (work - self.work) / 4
        self._dives += 1
        yield list(self._packing)

    def _remember(self, solution: Solution) -> None:
        counts = np.zeros((len(self._patterns.counts), len(self._problem.wanted)), np.int64)
        counts[:, self._items] = self._patterns.counts
        self._known = self._patterns._replace(counts=counts)
        self.least_cost = self._problem.score(self._start).cost + solution.cost * self._problem.cost.max()

    def _narrow(self) -> bool:
        """Forget the items that are placed, and the offers that are used up."""
        wanted = np.flatnonzero(self._left)
        self._items, self._left = self._items[wanted], self._left[wanted]
        offers, counts, devices = self._patterns
        patterns = Patterns(offers, np.minimum(counts[:, wanted], self._left), devices)
        open_offers = [offer for offer in np.unique(offers).tolist() if self._most(offer)]
        self._patterns = patterns.only(patterns.counts.any(axis=1) & np.isin(offers, open_offers))
        return len(wanted) > 0

    def _generate(self, relaxation: Relaxation, rounds: int, patience: int, allowed: float) -> Solution | None:
        """Solve and add patterns in turn, until `patience` rounds gain little or the work `allowed` is spent."""
        costs: list[float] = []
        while (solution := relaxation.solve()) is not None:
            self.work, relaxation.work = self.work + relaxation.work, 0
            costs.append(solution.cost)
            stalled = (
                len(costs) > patience
                and costs[-patience - 1] - solution.cost < _LEAST_GAIN_PER_ROUND * solution.cost * patience
            )
            if stalled or len(costs) > rounds or self.work > allowed or not solution.value.any():
                break
            found = self._price(relaxation, solution)
            if len(solution.nodes) > 6 * len(self._items) + 2 * np.count_nonzero(self._stock) + 100:
                relaxation.keep(self._worth_keeping(relaxation.patterns, solution, 3))
            relaxation.add(found)
        return solution

    def _worth_keeping(self, patterns: Patterns, solution: Solution, per_item: int) -> Mask:
        """Those in use, and those with the lowest reduced cost."""
        reduced_cost = solution.price[patterns.offers] - patterns.counts @ solution.value
        keep: Mask = (solution.nodes > 0) | (reduced_cost < 1e-9)
        keep[
            reduced_cost.argsort(kind="stable")[: per_item * len(self._items) + np.count_nonzero(self._stock) + 30]
        ] = True
        return keep

    def _price(self, relaxation: Relaxation, solution: Solution) -> Patterns:
        """The pricing step: new patterns with a negative reduced cost, found by filling candidate nodes greedily."""
        problem, chance, items = self._problem, self._chance, self._items
        # Three kinds of candidate. The first are patterns in use with a part taken out, some moved to another type.
        used = np.flatnonzero(solution.nodes > 0)
        varied = relaxation.patterns.only(np.resize(used, 2 * len(used) + 16 * (len(used) > 0)))
        kept = self._thinned(varied.counts)
        # The second are new nodes, each around one valuable item.
        seeds = np.resize(np.flatnonzero(solution.value), len(items) + 48)
        seed_types = self._types_for(seeds, solution)
        seed_types, seeds = seed_types[seed_types >= 0], seeds[seed_types >= 0]
        # The third are existing nodes.
        existing = np.flatnonzero(self._stock)
        existing = np.resize(existing, max(len(existing), 32) if len(existing) else 0)

        varied_types = varied.offers.copy()
        movers = np.flatnonzero(chance.uniform(len(varied_types))[:, 0] < _SHARE_MOVED_TO_ANOTHER_TYPE)
        targets = self._types_for(varied.counts[movers].argmax(axis=1), solution)
        varied_types[movers] = np.where(targets >= 0, targets, varied_types[movers])
        candidates = Candidates(problem, items, np.concatenate((varied_types, seed_types, existing)))
        self._replay(candidates, kept)
        candidates.put(len(varied_types) + np.arange(len(seeds)), seeds, np.ones_like(seeds))
        candidates.fill(solution.value, self._left, chance, value_noise=0.5, size_blindness=10)
        candidates.shrink(solution.price[: problem.types])
        self.work += candidates.work + candidates.counts.size * 10

        gain = candidates.counts @ solution.value - solution.price[candidates.offers]
        rows = np.flatnonzero(gain > 1e-7)
        # The same gain on the same offer is taken for the same pattern.
        rows = rows[np.unique(gain[rows] + candidates.offers[rows], return_index=True)[1]]
        relative_gain = gain[rows] / (candidates.counts[rows] @ solution.value)
        rows = rows[np.argsort(-relative_gain, kind="stable")[: len(items) + len(existing) + 20]]
        return Patterns(candidates.offers, candidates.counts, candidates.devices).only(rows)

    def _types_for(self, seeds: Ints, solution: Solution) -> Ints:
        """For each seed one of its promising types, or -1 if none may be launched."""
        problem = self._problem
        left = np.zeros_like(problem.wanted)
        left[self._items] = self._left
        price = solution.price[: problem.types]
        kinds = problem.types_to_try(self._items, left, price)[seeds]
        usable = (problem.copies[self._items[seeds, None], kinds] > 0) & np.isfinite(price[kinds])
        choice = ((self._chance.uniform(*kinds.shape) + 1) * usable).argmax(axis=1)
        return np.where(usable.any(axis=1), kinds[np.arange(len(seeds)), choice], -1)

    def _thinned(self, counts: Ints) -> Ints:
        """Each pattern, with a random part of a few of its items taken out."""
        rows, items = filled_cells(counts)
        distinct = np.bincount(rows, minlength=len(counts))
        starts, kept, every = distinct.cumsum() - distinct, counts.copy(), np.arange(len(counts))
        for likelihood in _CHANCES_OF_A_CUT:
            chosen = items[starts + self._chance.below(distinct, len(counts))]
            is_cut = self._chance.uniform(len(counts))[:, 0] < likelihood
            fewer = self._chance.below(kept[every, chosen], len(counts))
            kept[every, chosen] = np.where(is_cut, fewer, kept[every, chosen])
        return kept

    def _replay(self, candidates: Candidates, counts: Ints) -> None:
        """Put these counts on the first candidates: every row's first item at once, then the second, and so on."""
        by_piece = np.argsort(-self._problem.piece[self._items], kind="stable")
        rows, places = filled_cells(counts.take(by_piece, axis=1))
        items, turn = by_piece[places], np.arange(len(rows)) - np.searchsorted(rows, rows)
        for step in range(turn.max(initial=-1) + 1):
            now = turn == step
            candidates.put(rows[now], items[now], counts[rows[now], items[now]])

    def _commit(self, patterns: Patterns, solution: Solution) -> bool:
        """Take the whole nodes; if there are few, also those that the relaxation most nearly wants whole."""
        whole = np.floor(solution.nodes + _WHOLE).astype(np.int64)
        part = solution.nodes - whole
        if self._dives:
            part = part * self._chance.uniform(len(part))[:, 0]
            if len(self._packing) == len(self._start):  # a node held back leaves the last few more ways to end
                whole = np.maximum(whole - self._chance.below(2, len(whole)), 0)
                part = part + (solution.nodes > _WHOLE) * 2 * _WHOLE
        taken = sum(self._take(patterns, row, int(whole[row])) for row in np.flatnonzero(whole).tolist())
        wanted = int(max(part.sum() * _SHARE_ROUNDED_UP, 1)) - taken
        for row in np.argsort(-part, kind="stable")[: np.count_nonzero(part > _WHOLE)].tolist():
            if wanted <= 0:
                break
            if (patterns.counts[row] <= self._left).all():
                bought = self._take(patterns, row, 1)
                wanted, taken = wanted - bought, taken + bought
        return taken > 0

    def _take(self, patterns: Patterns, row: int, wanted: int) -> int:
        offer, taken = int(patterns.offers[row]), 0
        while taken < wanted and (counts := np.minimum(patterns.counts[row], self._left)).any():
            lasts = int((self._left[counts > 0] // counts[counts > 0]).min())
            if not (nodes := min(wanted - taken, lasts, self._most(offer))):
                break
            if offer < self._problem.types:
                self._allowance.use(offer, nodes)
            else:
                self._stock[offer] -= nodes
            self._left -= counts * nodes
            self._packing.append(as_batch(offer, nodes, self._items, counts, patterns.devices[row]))
            taken += nodes
        return taken

    def _most(self, offer: int) -> int:
        return self._allowance.most(offer) if offer < self._problem.types else int(self._stock[offer])


def _as_patterns(problem: Problem, batches: Sequence[Batch]) -> Patterns:
    counts = np.zeros((len(batches), len(problem.wanted)), np.int64)
    devices = np.zeros((len(batches), problem.devices.shape[1]), np.int64)
    for row, batch in enumerate(batches):
        for item, count in batch.pattern:
            counts[row, item] += count
        devices[row, : len(batch.devices)] = batch.devices
    return Patterns(np.array([batch.offer for batch in batches], np.int64), counts, devices)
