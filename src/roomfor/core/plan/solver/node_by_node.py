"""Buy the best-filled node for each of the dearest shapes, as often as demand lasts, and go on."""

from collections.abc import Sequence

import numpy as np

from roomfor.core.placement.node_table import Ints
from roomfor.core.plan.limits import Allowance
from roomfor.core.plan.solver.candidates import Candidates, FixedRandom, as_batch
from roomfor.core.plan.solver.first_fit import dearest_first
from roomfor.core.plan.solver.problem import Batch, Floats, Packing, Problem

_WINDOW = 300  # how many shapes one round looks at
_FEWEST_CANDIDATES = 128
_NEARLY_AS_GOOD = 0.99
_SEEDS_UNDER_LIMITS = 8


def greedy_by_value(problem: Problem, start: Sequence[Batch], work: float, value: Floats) -> Packing:
    """Add nodes to `start` for the most `value` per cost, until the `work` is spent.

    Each round takes the dearest items that are left as seeds, fills many candidate nodes around each, and buys the
    best for each seed.
    """
    order, chance = dearest_first(problem), FixedRandom()
    order = order[problem.copies[order].any(axis=1)]
    packing, left, allowance = list(start), problem.wanted - problem.placed(start), problem.spent(start)
    while work > 0 and len(order := order[left[order] > 0]):
        seeds = min(len(order), 4 + len(order) // 30, _WINDOW // 4)
        items = _window(order, seeds, chance)
        cost = _open_cost(allowance, problem.cost)
        candidates, seed_of = _seeded(problem, items, np.arange(seeds), left, cost)
        if not len(seed_of):  # no type that may still be launched holds any of these seeds
            order = order[seeds:]
            continue
        candidates.fill(value[items], left[items], chance, value_noise=0.3)
        candidates.shrink(cost)
        value_per_cost = candidates.counts @ value[items] / cost[candidates.offers]
        best_of_seed = np.zeros(seeds)
        np.maximum.at(best_of_seed, seed_of, value_per_cost)
        good = np.flatnonzero(value_per_cost >= best_of_seed[seed_of] * _NEARLY_AS_GOOD)
        by_seed_best_first = good[np.lexsort((-value_per_cost[good], seed_of[good]))]
        packing += _buy(candidates, items, by_seed_best_first, left, allowance)
        work -= candidates.work
    return packing


def values_as_paid(problem: Problem, packing: Packing, value: Floats) -> Floats:
    """Items that ended on poorly used nodes are worth more next time, so that they are placed with more care."""
    paid, placed = np.zeros(len(value)), np.zeros(len(value))
    for offer, nodes, pattern, _ in packing:
        if offer < problem.types:
            rate = problem.cost[offer] / sum([value[item] * count for item, count in pattern])
            for item, count in pattern:
                paid[item] += nodes * count * value[item] * rate
                placed[item] += nodes * count
    return np.where(placed > 0, paid / np.maximum(placed, 1), value)


def greedy_under_limits(problem: Problem, start: Sequence[Batch], work: float) -> Packing:
    """Add nodes to `start` for the most first copies, then the most requests, per part of the limits that they use."""
    order, chance = problem.relative_size.argsort(kind="stable"), FixedRandom()
    order = order[problem.copies[order].any(axis=1)]
    packing, left, allowance = list(start), problem.wanted - problem.placed(start), problem.spent(start)
    while work > 0:
        limit_use = _open_cost(allowance, problem.limit_use(allowance))
        launchable = problem.copies[order] @ np.isfinite(limit_use) > 0
        order = order[(left[order] > 0) & launchable]
        if not len(order):
            break
        placed = problem.wanted - left
        starving = np.maximum(problem.first_copies - placed, 0)
        items = order[np.argsort(starving[order] == 0, kind="stable")][:_WINDOW]  # the starving first
        most_urgent = np.count_nonzero(starving[items]) or len(items)
        seeds = np.unique(np.linspace(0, most_urgent - 1, _SEEDS_UNDER_LIMITS).astype(np.int64))
        candidates, _ = _seeded(problem, items, seeds, left, limit_use)
        for up_to in (starving[items], left[items]):
            candidates.fill(np.ones(len(items)), up_to, chance, value_noise=0.1)
        candidates.shrink(limit_use)

        uses = limit_use[candidates.offers]
        first_copies = np.minimum(candidates.counts, starving[items]).sum(axis=1)
        # While the limits leave a node for every starving item, there is no need to crowd them together.
        largest_share = max(map(allowance.share_of_limits, candidates.offers.tolist()))
        nodes_are_scarce = starving[order].sum() * largest_share >= 1
        first_copies_per_use = np.round(first_copies * nodes_are_scarce / uses, 3)
        best = np.lexsort((-candidates.counts.sum(axis=1) / uses, -first_copies_per_use))[:1]
        packing += _buy(candidates, items, best, left, allowance, most=1 if first_copies[best] else None)
        work -= candidates.work
    return packing


def _window(order: Ints, seeds: int, chance: FixedRandom) -> Ints:
    """The seeds, and an even sample of the other items."""
    if len(order) <= _WINDOW:
        return order
    stride = -(-(len(order) - seeds) // (_WINDOW - seeds))
    return np.concatenate((order[:seeds], order[seeds + int(chance.below(stride, 1)[0]) :: stride]))


def _open_cost(allowance: Allowance, cost: Floats) -> Floats:
    """Infinite for the types of which no more may be launched."""
    return np.where([allowance.most(kind) > 0 for kind in range(len(cost))], cost, np.inf)


def _seeded(problem: Problem, items: Ints, seeds: Ints, left: Ints, cost: Floats) -> tuple[Candidates, Ints]:
    """Candidate nodes of the types that suit each seed, each with one copy of its seed; and the seed of each."""
    kinds = problem.types_to_try(items[seeds], left, cost)
    which, choice = np.nonzero((problem.copies[items[seeds, None], kinds] > 0) & np.isfinite(cost[kinds]))
    times = -(-_FEWEST_CANDIDATES // max(len(which), 1))
    candidates, seed_of = Candidates(problem, items, kinds[which, choice].repeat(times)), seeds[which].repeat(times)
    if len(seed_of):
        candidates.put(np.arange(len(seed_of)), seed_of, np.ones_like(seed_of))
    return candidates, seed_of


def _buy(
    candidates: Candidates, items: Ints, rows: Ints, left: Ints, allowance: Allowance, most: int | None = None
) -> Packing:
    """Buy each row's pattern for as long as its items last. Takes them off `left` and the nodes off `allowance`."""
    bought = []
    for row in rows.tolist():
        batch = as_batch(int(candidates.offers[row]), 0, items, candidates.counts[row], candidates.devices[row])
        lasts = min([left.item(item) // count for item, count in batch.pattern])
        if nodes := min(most or lasts, lasts, allowance.most(batch.offer)):
            allowance.use(batch.offer, nodes)
            for item, count in batch.pattern:
                left[item] -= count * nodes
            bought.append(batch._replace(nodes=nodes))
    return bought
