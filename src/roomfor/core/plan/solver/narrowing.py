"""The same problem with fewer types to choose from. A packing of it is also a packing of the whole problem."""

from dataclasses import replace

import numpy as np

from roomfor.core.plan.solver.problem import Packing, Problem


def with_cap(problem: Problem, kind: int, nodes: int) -> Problem:
    """At most so many new nodes of one type."""
    return replace(problem, allowance=problem.allowance.capped(kind, nodes))


def only_type(problem: Problem, kind: int) -> Problem:
    """The nodes that exist, and new ones of one type."""
    usable = np.arange(len(problem.stock)) >= problem.types
    usable[kind] = True
    masks = {id(mask): mask & usable for mask in problem.allowed}  # equal masks stay shared
    return replace(problem, allowed=[masks[id(mask)] for mask in problem.allowed])


def most_wasteful_type(problem: Problem, packing: Packing) -> tuple[int, int] | None:
    """The type whose last group has the dearest unused hosts, and how many of its new hosts are in full groups."""
    if not problem.allowance.has_steps:
        return None
    before, after = problem.allowance, problem.spent(packing)
    waste = {
        kind: (after.launched(kind) - after.used[kind]) * problem.cost[kind]
        for kind in range(problem.types)
        if after.launched(kind) > max(after.used[kind], before.launched(kind))
    }
    if not waste:
        return None
    kind = max(waste, key=waste.__getitem__)
    return kind, after.launched(kind) - after.types[kind].step - before.launched(kind)


def single_types(problem: Problem, on_existing: Packing) -> list[tuple[float, int]]:
    """The least cost and the index of each type that could alone hold what `on_existing` leaves, cheapest first."""
    left = problem.wanted - problem.placed(on_existing)
    copies = problem.copies[left > 0]
    kinds = np.flatnonzero(copies.all(axis=0))
    for_totals = (left.astype(float) @ problem.sizes) / np.maximum(problem.capacity[kinds], 1)
    for_copies = left[left > 0, None] / copies[:, kinds]
    fewest_nodes = np.ceil(np.maximum(for_totals.max(axis=1), for_copies.max(axis=0)) - 1e-9)
    allowance, already_spent = problem.allowance, problem.score([]).cost
    found = []
    for kind, nodes in zip(kinds.tolist(), fewest_nodes.astype(int).tolist(), strict=True):
        if nodes <= allowance.most(kind):
            launched = allowance.types[kind].in_whole_groups(allowance.used[kind] + nodes) - allowance.launched(kind)
            found.append((already_spent + launched * float(problem.cost[kind]), kind))
    return sorted(found)
