"""A price that no plan can beat, from totals that every plan must cover."""

from itertools import product

import numpy as np

from roomfor.core.placement.node_table import Ints
from roomfor.core.plan.solver.problem import Floats, Problem
from roomfor.core.plan.solver.relaxation import quiet_solver

_MOST_GROUPS = 24


def lower_bound(problem: Problem, placed: Ints) -> float | None:
    """USD per hour for launches that place the same work. None when a type that could help has no price."""
    useful = np.flatnonzero(problem.copies[placed > 0].any(axis=0))
    prices = [price for kind in useful.tolist() if (price := problem.allowance.types[kind].price) is not None]
    if not prices or len(prices) < len(useful):
        return None
    cover = _covers(problem, placed)[:, useful]
    solver = quiet_solver()
    solver.addVars(len(useful), np.zeros(len(useful)), np.full(len(useful), np.inf))
    solver.changeColsCost(len(useful), np.arange(len(useful), dtype=np.int32), np.array(prices))
    rows, columns = cover.nonzero()
    starts = np.searchsorted(rows, np.arange(len(cover))).astype(np.int32)
    bounds = np.ones(len(cover)), np.full(len(cover), np.inf)
    solver.addRows(len(cover), *bounds, len(rows), starts, columns.astype(np.int32), cover[rows, columns])
    solver.run()
    return float(solver.getObjectiveValue()) if solver.getInfo().primal_solution_status == 2 else None


def _covers(problem: Problem, placed: Ints) -> Floats:
    """The program's rows: totals that new nodes must supply, each with the part that a node of each type does."""
    holds, capacity = problem.copies > 0, problem.capacity[: problem.types].astype(float)
    free = problem.stock.astype(float) @ _usable(problem)
    dearest = np.argsort(-problem.value * placed, kind="stable")[:_MOST_GROUPS]

    # The work that only some set of types can hold needs its resources from those types.
    type_sets = np.vstack((holds[dearest], holds.any(axis=0), holds[problem.piece > 0].any(axis=0)))
    fits_outside = ~type_sets @ holds.T  # set × item
    short = (~fits_outside * placed.astype(float)) @ problem.sizes - free  # set × resource
    sets, resources = np.nonzero(short > 0)
    by_resource = type_sets[sets] * capacity[:, resources].T / short[sets, resources, None]

    # And each dear item needs so many places, beyond the most that existing nodes could have.
    sizes = problem.sizes[dearest]
    lacking = placed[dearest] - np.where(sizes > 0, free / np.maximum(sizes, 1), np.inf).min(axis=1)
    by_copies = problem.copies[dearest[lacking > 0]] / lacking[lacking > 0, None]

    covers = np.minimum(np.vstack((by_resource, by_copies)), 1)  # one whole node is the least that covers anything
    significant: Floats = covers[covers.max(axis=1) > 1e-8]
    return significant


def _usable(problem: Problem) -> Floats:
    """Each offer's free amounts, less what no work could use for lack of another resource there."""
    free = problem.capacity.astype(float)
    common = np.flatnonzero(problem.common & problem.sizes.any(axis=0)).tolist()
    for column, other in product(common, common):
        sizes = problem.sizes[problem.sizes[:, column] > 0]
        if least := sizes[:, other].min():
            most = problem.capacity[:, other] * (sizes[:, column] / sizes[:, other]).max()
            free[:, column] = np.minimum(free[:, column], most * (problem.capacity[:, other] >= least))
    return free
