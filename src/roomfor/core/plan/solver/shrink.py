"""Move each new node's load to the cheapest type that holds it."""

import numpy as np

from roomfor.core.plan.limits import Allowance
from roomfor.core.plan.solver.problem import GPU_COLUMN, Batch, Packing, Problem
from roomfor.model.resources import UNIT


def shrink(problem: Problem, packing: Packing) -> Packing:
    new = [batch for batch in packing if batch.offer < problem.types]
    if not new:
        return packing
    items, counts = np.array([pair for batch in new for pair in batch.pattern]).T
    starts = np.cumsum([0, *(len(batch.pattern) for batch in new[:-1])])
    gpus = (problem.capacity[: problem.types, GPU_COLUMN] // UNIT).tolist()
    better = problem.types_that_hold(
        np.add.reduceat(problem.sizes[items] * counts[:, None], starts),
        np.array([_touched(problem, batch) for batch in new]),
        np.add.reduceat(problem.pieces[items] * counts, starts),
    )
    better &= np.logical_and.reduceat(problem.allowed_types[items], starts)
    better &= problem.cost < problem.cost[[batch.offer for batch in new], None]
    if not better.any():
        return packing

    shrunk = [batch for batch in packing if batch.offer >= problem.types]
    allowance, by_cost = problem.spent(packing), problem.cost.argsort(kind="stable")
    for batch, kinds, options in zip(new, better[:, by_cost], better.sum(axis=1).tolist(), strict=True):
        left = batch.nodes
        for kind in by_cost[kinds].tolist() if options else ():
            if moved := _move(allowance, batch.offer, kind, left):
                spare = gpus[kind] - _touched(problem, batch)
                devices = (*(free for free in batch.devices if free < UNIT), *(UNIT,) * spare) if spare >= 0 else ()
                shrunk.append(Batch(kind, moved, batch.pattern, devices))
            if not (left := left - moved):
                break
        if left:
            shrunk.append(batch._replace(nodes=left))
    return min(shrunk, packing, key=problem.score) if allowance.has_steps else shrunk


def _touched(problem: Problem, batch: Batch) -> int:
    return -(-problem.capacity.item(batch.offer, GPU_COLUMN) // UNIT) - batch.devices.count(UNIT)


def _move(allowance: Allowance, source: int, target: int, nodes: int) -> int:
    allowance.use(source, -nodes)
    moved = min(nodes, allowance.most(target))
    allowance.use(target, moved)
    if allowance.most(source) < nodes - moved:  # those that stay behind are paid for in whole steps
        allowance.use(target, -moved)
        moved = 0
    allowance.use(source, nodes - moved)
    return moved
