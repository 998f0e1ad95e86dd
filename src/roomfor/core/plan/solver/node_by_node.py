"""Buy the best-filled node for each of the dearest shapes, as often as demand lasts, and go on."""

from collections.abc import Sequence

import numpy as np

from roomfor.core.placement.node_table import Ints
from roomfor.core.plan.limits import Allowance
from roomfor.core.plan.solver.candidates import Dice, Trials, as_batch
from roomfor.core.plan.solver.first_fit import dearest_first
from roomfor.core.plan.solver.problem import Batch, Floats, Packing, Problem

_WINDOW = 300  # how many shapes one round looks at
_FEWEST_TRIALS = 128
_NEARLY_AS_GOOD = 0.99


def thrifty(problem: Problem, start: Sequence[Batch], work: float, value: Floats) -> Packing:
    """Add nodes to `start` for the most `value` per cost, until the `work` is spent."""
    order, dice = dearest_first(problem), Dice()
    order = order[problem.copies[order].any(axis=1)]
    packing, left, allowance = list(start), problem.wanted - problem.placed(start), problem.spent(start)
    while work > 0 and len(order := order[left[order] > 0]):
        seeds = min(len(order), 4 + len(order) // 30, _WINDOW // 4)
        items = _window(order, seeds, dice)
        cost = _open_cost(allowance, problem.cost)
        trials, seed_of = _seeded(problem, items, np.arange(seeds), left, cost)
        if not len(seed_of):
            order = order[seeds:]
            continue
        trials.put(np.arange(len(seed_of)), seed_of, np.ones_like(seed_of))
        trials.fill(value[items], left[items], dice, whim=0.3)
        trials.shrink(cost)
        merit = trials.counts @ value[items] / cost[trials.offers]
        best = np.zeros(seeds)
        np.maximum.at(best, seed_of, merit)
        rows = np.flatnonzero(merit >= best[seed_of] * _NEARLY_AS_GOOD)
        packing += _buy(trials, items, rows[np.lexsort((-merit[rows], seed_of[rows]))], left, allowance)
        work -= trials.work
    return packing


def as_paid(problem: Problem, packing: Packing, value: Floats) -> Floats:
    """Items that ended on poorly used nodes are worth more next time, so that they are placed with more care."""
    paid, placed = np.zeros(len(value)), np.zeros(len(value))
    for offer, nodes, pattern, _ in packing:
        if offer < problem.types:
            rate = problem.cost[offer] / sum([value[item] * count for item, count in pattern])
            for item, count in pattern:
                paid[item] += nodes * count * value[item] * rate
                placed[item] += nodes * count
    return np.where(placed > 0, paid / np.maximum(placed, 1), value)


def crowded(problem: Problem, start: Sequence[Batch], work: float) -> Packing:
    """Add nodes to `start` for the most starving shapes, then the most requests, per part of the limits used."""
    order, dice = problem.bulk.argsort(kind="stable"), Dice()
    order = order[problem.copies[order].any(axis=1)]
    packing, left, allowance = list(start), problem.wanted - problem.placed(start), problem.spent(start)
    while work > 0:
        cost = _open_cost(allowance, problem.strain(allowance))
        order = order[(left[order] > 0) & (problem.copies[order] @ np.isfinite(cost) > 0)]
        if not len(order):
            break
        starving = np.maximum(problem.vital - problem.wanted + left, 0)
        items = order[np.argsort(starving[order] == 0, kind="stable")][:_WINDOW]
        needy = np.count_nonzero(starving[items]) or len(items)
        seeds = np.unique(np.linspace(0, needy - 1, 8).astype(np.int64))
        trials, seed_of = _seeded(problem, items, seeds, left, cost)
        trials.put(np.arange(len(seed_of)), seed_of, np.ones_like(seed_of))
        for limit in (starving[items], left[items]):
            trials.fill(np.ones(len(items)), limit, dice, whim=0.1)
        trials.shrink(cost)
        spend, fed = cost[trials.offers], np.minimum(trials.counts, starving[items]).sum(axis=1)
        # While the limits leave a node for every starving shape, there is no need to crowd them together.
        hurry = fed * (starving[order].sum() * max(map(allowance.share_of_limits, trials.offers.tolist())) >= 1)
        row = np.lexsort((-trials.counts.sum(axis=1) / spend, -np.round(hurry / spend, 3)))[:1]
        packing += _buy(trials, items, row, left, allowance, most=1 if fed[row] else None)
        work -= trials.work
    return packing


def _window(order: Ints, seeds: int, dice: Dice) -> Ints:
    if len(order) <= _WINDOW:
        return order
    stride = -(-(len(order) - seeds) // (_WINDOW - seeds))
    return np.concatenate((order[:seeds], order[seeds + int(dice.below(stride, 1)[0]) :: stride]))


def _open_cost(allowance: Allowance, cost: Floats) -> Floats:
    return np.where([allowance.most(kind) > 0 for kind in range(len(cost))], cost, np.inf)


def _seeded(problem: Problem, items: Ints, seeds: Ints, left: Ints, cost: Floats) -> tuple[Trials, Ints]:
    """Trial nodes of the types that suit each seed, and the seed of each."""
    kinds = problem.promising(items[seeds], left, cost)
    which, choice = np.nonzero((problem.copies[items[seeds, None], kinds] > 0) & np.isfinite(cost[kinds]))
    times = -(-_FEWEST_TRIALS // max(len(which), 1))
    return Trials(problem, items, kinds[which, choice].repeat(times)), seeds[which].repeat(times)


def _buy(trials: Trials, items: Ints, rows: Ints, left: Ints, allowance: Allowance, most: int | None = None) -> Packing:
    bought = []
    for row in rows.tolist():
        batch = as_batch(int(trials.offers[row]), 0, items, trials.counts[row], trials.devices[row])
        lasts = min([left.item(item) // count for item, count in batch.pattern])
        if nodes := min(most or lasts, lasts, allowance.most(batch.offer)):
            allowance.use(batch.offer, nodes)
            for item, count in batch.pattern:
                left[item] -= count * nodes
            bought.append(batch._replace(nodes=nodes))
    return bought
