"""Which packers to try for each effort, and which result to keep.

Effort is counted in cells of arithmetic, about two nanoseconds each, and never read from a clock.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from roomfor.core.plan.result import Effort
from roomfor.core.plan.solver.first_fit import dearest_first, first_fit, per_copy, per_mix
from roomfor.core.plan.solver.narrowing import most_wasteful_type, only_type, single_types, with_cap
from roomfor.core.plan.solver.node_by_node import greedy_by_value, greedy_under_limits, values_as_paid
from roomfor.core.plan.solver.problem import Packing, Problem
from roomfor.core.plan.solver.shrink import shrink

_FAST_WORK = 13e6
_BEST_WORK = 85e6
_WORK_PER_PAIR_OF_REQUESTS = 60
_MOST_PASSES = 3
_MOST_DIVES = 6
_CLOSE_ENOUGH = 1.003
_WORK_PER_SHAPE = 500_000  # what `greedy_by_value` needs to get through a shape
_MOST_SHAPES_IN_PROGRAM = 600
_MOST_GROUPS_IN_PROGRAM = 500
_MOST_SHAPES_PACKED_AGAIN = 60  # over all tries with fewer types
_FEWEST_TRIES_FOR_GROUPS = 3
_WORTH_A_SEARCH = 0.02  # a single type that cannot save this share of the cost gets only one first fit
_NOISE = 1e-9
_CHEAP_FIRST_FIT = 200_000  # shapes × offers


def pack(problem: Problem, effort: Effort) -> Packing:
    if problem.wanted.sum() == 1 and not problem.allowance.has_steps:  # the commonest case, with nothing to weigh
        return first_fit(problem, preference=np.where(problem.copies > 0, problem.cost, np.inf))
    tried = list(_quick_packings(problem))
    quick = _with_other_types(problem, _best_of(problem, tried))
    if effort == "fast" or not _launches_something(problem, quick):
        return quick
    improved = (each for each in _thorough_packings(problem, quick, tried) if _may_replace(problem, each, quick))
    return min((quick, *improved), key=problem.score)


def _best_of(problem: Problem, packings: list[Packing]) -> Packing:
    return min([each for each in packings if not problem.wastes_accelerators(each)] or packings, key=problem.score)


def _with_other_types(problem: Problem, best: Packing) -> Packing:
    """The packers choose a type for each node, and do not see what the last node, or the rest of its group, wastes.

    So the work is packed again without the groups that are partly empty, and on each single type that might be cheaper.
    """
    if not _launches_something(problem, best):
        return best

    def pack_again(narrower: Problem, most_packings: int | None = None) -> Packing:
        nonlocal best
        other = _best_of(narrower, list(islice(_quick_packings(narrower), most_packings)))
        if problem.score(other) < problem.score(best) and not problem.wastes_accelerators(other):
            best = other
        return other

    tries = _MOST_SHAPES_PACKED_AGAIN // len(problem.wanted)
    narrowed, latest = problem, best
    # It goes on from a dearer packing too, since the next type to be chosen may also come in groups that are too large.
    for _ in range(max(tries, _FEWEST_TRIES_FOR_GROUPS)):
        if (waste := most_wasteful_type(problem, latest)) is None:
            break
        kind, in_full_groups = waste
        if in_full_groups:
            pack_again(with_cap(narrowed, kind, 0))
        narrowed = with_cap(narrowed, kind, in_full_groups)
        latest = pack_again(narrowed)
    for least_cost, kind in single_types(problem, _on_existing(problem, best))[:tries] if tries else ():
        possible_gain = 1 - least_cost / problem.score(best).cost
        if possible_gain < _NOISE:
            break
        pack_again(only_type(problem, kind), None if possible_gain >= _WORTH_A_SEARCH else 1)
    return best


def _may_replace(problem: Problem, packing: Packing, quick: Packing) -> bool:
    """The preference for fewer nodes may not make the best plan dearer than the fast one, unless it places more."""
    if problem.wastes_accelerators(packing):
        return False
    price = problem.spent(quick).price()
    places_more = problem.score(packing)[:2] < problem.score(quick)[:2]
    return price is None or places_more or (problem.spent(packing).price() or 0) <= price


def _quick_packings(problem: Problem) -> Iterator[Packing]:
    first = shrink(problem, first_fit(problem))
    yield first
    if problem.score(first).left_over:
        yield from _under_limits(problem, first)
    if not _launches_something(problem, first):
        return
    shapes = len(problem.wanted)
    if problem.stock.any() and 1 < shapes <= _CHEAP_FIRST_FIT / len(problem.stock):
        matched = shrink(problem, first_fit(problem, matching=True))
        yield matched
        first = min(first, matched, key=problem.score)
        if not _launches_something(problem, first):
            return
    existing = _on_existing(problem, first)
    if shapes > 1:
        yield shrink(problem, first_fit(problem, existing, preference=per_mix(problem, existing)))
    # Small backlogs are the common case, and there even a few milliseconds would be most of the time.
    affordable = min(_WORK_PER_PAIR_OF_REQUESTS * float(problem.wanted.sum()) ** 2, _FAST_WORK)
    if shapes * _WORK_PER_SHAPE <= affordable:
        value = problem.value
        for _ in range(min(_MOST_PASSES, shapes, int(_FAST_WORK / _WORK_PER_SHAPE / shapes))):
            packing = _finish(problem, greedy_by_value(problem, existing, _FAST_WORK, value))
            yield packing
            value = values_as_paid(problem, packing, value)


def _under_limits(problem: Problem, first: Packing) -> Iterator[Packing]:
    """Something was left over, so try to place more before trying to pay less."""
    order, smallest = dearest_first(problem), problem.relative_size.argsort(kind="stable")
    can_launch, cheap = problem.copies.any(), len(order) * len(problem.stock) <= _CHEAP_FIRST_FIT
    limit_use = problem.limit_use(problem.allowance)
    least_limit_use = per_copy(problem, limit_use)
    yield (most_numerous := shrink(problem, first_fit(problem, turns=(smallest, smallest))))
    if can_launch:
        start = _on_existing(problem, most_numerous)
        yield _finish(problem, start)
        yield shrink(problem, first_fit(problem, start, (smallest, smallest), least_limit_use))
        filled = greedy_under_limits(problem, start, 2 * _FAST_WORK)
        yield shrink(problem, first_fit(problem, filled, (smallest, smallest), least_limit_use))
    if cheap and can_launch:
        for weight_of_limits in (0.1, 1, 100):
            cost = problem.cost / problem.cost.max() + weight_of_limits * limit_use
            yield shrink(problem, first_fit(problem, preference=per_copy(problem, cost)))
    for _ in range(2 if cheap else 0):
        # What was left over may have had few places to go, and lost them to work that had many.
        order = order[np.argsort(problem.placed(first)[order] == problem.wanted[order], kind="stable")]
        yield (first := shrink(problem, first_fit(problem, turns=(order,))))
        if not problem.score(first).left_over:
            break


def _thorough_packings(problem: Problem, quick: Packing, tried: list[Packing]) -> Iterator[Packing]:
    shapes, groups = len(problem.wanted), np.count_nonzero(problem.stock)
    work = _BEST_WORK * (1 + min(problem.types, 60) / 100) / (1 + shapes * groups / 5e6)
    existing = _on_existing(problem, quick)
    # The linear program gains by using a pattern many times, which takes items that repeat.
    repeats = problem.wanted.sum() >= 2 * shapes or shapes <= _MOST_SHAPES_IN_PROGRAM // 4
    if shapes > _MOST_SHAPES_IN_PROGRAM or not repeats:
        yield _finish(problem, greedy_by_value(problem, existing, 4 * work, problem.value))
        return

    from roomfor.core.plan.solver.patterns import PatternSearch  # HiGHS takes a while to import

    start = existing if groups > _MOST_GROUPS_IN_PROGRAM else []
    if problem.score(quick).left_over:
        start = _with_first_copies(problem, start, quick)
    stock = problem.stock * (groups <= _MOST_GROUPS_IN_PROGRAM)
    for batch in start:
        stock[batch.offer] = max(stock[batch.offer] - batch.nodes, 0)
    known = [batch for packing in tried for batch in packing if batch.offer < problem.types or stock[batch.offer]]
    best = problem.score(quick)
    search = PatternSearch(problem, start, known, stock, all_fits=not best.left_over)
    for _ in range(_MOST_DIVES):
        for packing in search.dive(work):
            yield (finished := _finish(problem, packing))
            best = min(best, problem.score(finished))
        if search.work > 0.8 * work or (not best.left_over and best.cost <= search.least_cost * _CLOSE_ENOUGH):
            break


def _with_first_copies(problem: Problem, start: Packing, packing: Packing) -> Packing:
    """`start`, and enough nodes of `packing` that no more shapes starve than in it."""
    chosen, lacking = list(start), (problem.first_copies - problem.placed(start)).tolist()
    for batch in packing:
        needed = max([-(-lacking[item] // count) for item, count in batch.pattern])
        if needed > 0 and not (start and batch.offer >= problem.types):
            chosen.append(batch._replace(nodes=min(needed, batch.nodes)))
            for item, count in batch.pattern:
                lacking[item] -= count * chosen[-1].nodes
    return chosen


def _launches_something(problem: Problem, packing: Packing) -> bool:
    return any(batch.offer < problem.types for batch in packing)


def _on_existing(problem: Problem, packing: Packing) -> Packing:
    return [batch for batch in packing if batch.offer >= problem.types]


def _finish(problem: Problem, packing: Packing) -> Packing:
    if (problem.placed(packing) < problem.wanted).any():
        packing = first_fit(problem, packing)
    return shrink(problem, packing)
