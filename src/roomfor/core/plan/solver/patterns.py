"""Column generation: find patterns that the linear program wants, commit whole nodes, and solve the rest again."""

from collections.abc import Iterator, Sequence

import numpy as np

from roomfor.core.placement.node_table import Ints, Mask
from roomfor.core.plan.solver.candidates import Dice, Trials, as_batch, filled_cells
from roomfor.core.plan.solver.problem import Batch, Packing, Problem
from roomfor.core.plan.solver.relaxation import Patterns, Relaxation, Solution

_WHOLE = 1e-6
_FIRST_ROUNDS, _LATER_ROUNDS = 60, 3
_FIRST_SHARE_OF_WORK = 0.78
_LEAST_GAIN_PER_ROUND = 1e-4
_SHARE_MOVED_TO_ANOTHER_TYPE = 0.25
_SHARE_ROUNDED_UP = 0.3
_FEW_BATCHES = 50


class PatternSearch:
    def __init__(
        self, problem: Problem, start: Sequence[Batch], known: Sequence[Batch], stock: Ints, *, all_fits: bool
    ) -> None:
        """Pack what `start` leaves onto new nodes and `stock`, beginning from the patterns of `known`."""
        self._all_fits = all_fits
        self._problem, self._start, self._first_stock, self._dice = problem, start, stock, Dice()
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
        rounds, patience, allowed = (_FIRST_ROUNDS, 3, work * _FIRST_SHARE_OF_WORK) if not self._dives else (1, 1, work)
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
        self.least_cost = self._problem.score(self._start)[2] + solution.cost * self._problem.cost.max()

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
        loss = solution.price[patterns.offers] - patterns.counts @ solution.value
        keep: Mask = (solution.nodes > 0) | (loss < 1e-9)
        keep[loss.argsort(kind="stable")[: per_item * len(self._items) + np.count_nonzero(self._stock) + 30]] = True
        return keep

    def _price(self, relaxation: Relaxation, solution: Solution) -> Patterns:
        """Patterns worth more than their node: those in use with a part refilled, and some from nothing."""
        problem, dice, items = self._problem, self._dice, self._items
        used = np.flatnonzero(solution.nodes > 0)
        varied = relaxation.patterns.only(np.resize(used, 2 * len(used) + 16 * (len(used) > 0)))
        seeds = np.resize(np.flatnonzero(solution.value), len(items) + 48)
        kept = self._thinned(varied.counts)
        offers = self._types_for(seeds, solution)
        offers, seeds = offers[offers >= 0], seeds[offers >= 0]
        existing = np.flatnonzero(self._stock)
        existing = np.resize(existing, max(len(existing), 32) if len(existing) else 0)
        moved = varied.offers.copy()
        movers = np.flatnonzero(dice.roll(len(moved))[:, 0] < _SHARE_MOVED_TO_ANOTHER_TYPE)
        targets = self._types_for(varied.counts[movers].argmax(axis=1), solution)
        moved[movers] = np.where(targets >= 0, targets, moved[movers])
        trials = Trials(problem, items, np.concatenate((moved, offers, existing)))
        self._replay(trials, kept)
        trials.put(len(moved) + np.arange(len(seeds)), seeds, np.ones_like(seeds))
        trials.fill(solution.value, self._left, dice, whim=0.5, boldness=10)
        trials.shrink(solution.price[: problem.types])
        self.work += trials.work + trials.counts.size * 10

        gain = trials.counts @ solution.value - solution.price[trials.offers]
        rows = np.flatnonzero(gain > 1e-7)
        rows = rows[np.unique(gain[rows] + trials.offers[rows], return_index=True)[1]]
        merit = gain[rows] / (trials.counts[rows] @ solution.value)
        rows = rows[np.argsort(-merit, kind="stable")[: len(items) + len(existing) + 20]]
        return Patterns(trials.offers, trials.counts, trials.devices).only(rows)

    def _types_for(self, seeds: Ints, solution: Solution) -> Ints:
        """For each seed one of its promising types, or -1 if none may be launched."""
        problem = self._problem
        left = np.zeros_like(problem.wanted)
        left[self._items] = self._left
        price = solution.price[: problem.types]
        kinds = problem.promising(self._items, left, price)[seeds]
        usable = (problem.copies[self._items[seeds, None], kinds] > 0) & np.isfinite(price[kinds])
        choice = ((self._dice.roll(*kinds.shape) + 1) * usable).argmax(axis=1)
        return np.where(usable.any(axis=1), kinds[np.arange(len(seeds)), choice], -1)

    def _thinned(self, counts: Ints) -> Ints:
        rows, items = filled_cells(counts)
        sizes = np.bincount(rows, minlength=len(counts))
        starts, kept, every = sizes.cumsum() - sizes, counts.copy(), np.arange(len(counts))
        for chance in (1, 0.6, 0.2):
            victims = items[starts + self._dice.below(sizes, len(sizes))]
            hit = self._dice.roll(len(sizes))[:, 0] < chance
            kept[every, victims] = np.where(
                hit, self._dice.below(kept[every, victims], len(sizes)), kept[every, victims]
            )
        return kept

    def _replay(self, trials: Trials, counts: Ints) -> None:
        by_piece = np.argsort(-self._problem.piece[self._items], kind="stable")
        rows, places = filled_cells(counts.take(by_piece, axis=1))
        items, turn = by_piece[places], np.arange(len(rows)) - np.searchsorted(rows, rows)
        for step in range(turn.max(initial=-1) + 1):
            now = turn == step
            trials.put(rows[now], items[now], counts[rows[now], items[now]])

    def _commit(self, patterns: Patterns, solution: Solution) -> bool:
        """Take the whole nodes; if there are few, also those that the relaxation most nearly wants whole."""
        whole = np.floor(solution.nodes + _WHOLE).astype(np.int64)
        part = solution.nodes - whole
        if self._dives:
            part = part * self._dice.roll(len(part))[:, 0]
            if len(self._packing) == len(self._start):  # a node held back leaves the last few more ways to end
                whole = np.maximum(whole - self._dice.below(2, len(whole)), 0)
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
