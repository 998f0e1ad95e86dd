"""The cutting-stock linear program: how many nodes of each known pattern, if nodes could be cut."""

from typing import NamedTuple, Self

import highspy
import numpy as np

from roomfor.core.placement.node_table import Ints, Mask
from roomfor.core.plan.limits import Allowance
from roomfor.core.plan.solver.candidates import filled_cells
from roomfor.core.plan.solver.problem import Floats, Problem

_LEFT_OVER_PENALTY = 1000  # for each request, in dearest nodes
_PRIMAL_SIMPLEX = 4


class Patterns(NamedTuple):
    """Ways to fill one node, one in each row."""

    offers: Ints
    counts: Ints
    devices: Ints

    def only(self, rows: Ints | Mask) -> Self:
        return type(self)(self.offers[rows], self.counts[rows], self.devices[rows])

    def joined(self, more: Self) -> Self:
        return type(self)(*(np.concatenate(pair) for pair in zip(self, more, strict=True)))


class Solution(NamedTuple):
    cost: float
    nodes: Floats  # of each pattern
    value: Floats  # what one more of each item would cost
    price: Floats  # what one node of each offer costs, with its part of every binding limit
    left_over: float


def quiet_solver() -> highspy.Highs:
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    for option, setting in (("output_flag", False), ("threads", 1), ("presolve", "off")):
        solver.setOptionValue(option, setting)
    return solver


class Relaxation:
    """Rows: each item, each offer's cap or stock, the worker cap, the budget. First come columns for left-overs."""

    def __init__(self, problem: Problem, left: Ints, stock: Ints, allowance: Allowance, patterns: Patterns) -> None:
        self._items, types = len(left), problem.types
        existing = np.zeros(len(stock) - types)
        unit = problem.cost.max()
        self._cost = np.concatenate((problem.cost / unit, existing))
        most = np.array([allowance.most(kind) for kind in range(types)] + stock[types:].tolist(), float)
        self._open: Mask = most > 0
        spare = np.array([allowance.launched(kind) - allowance.used[kind] for kind in range(types)])
        prices = np.array([each.price or 0 for each in allowance.types])
        budget = np.inf if allowance.budget is None else max(allowance.budget, 0) + spare @ prices
        workers = max(allowance.workers, 0) + spare.sum()

        # Only limits that could bind get a row.
        requests = float(left.sum())
        self._capped = np.flatnonzero(
            self._open & (most < np.minimum(requests, np.where(self._cost > 0, workers, np.inf)))
        )
        self._row_of = np.full(len(most), -1)
        self._row_of[self._capped] = self._items + 2 + np.arange(len(self._capped))
        self._shared = np.array([np.concatenate((each, existing)) for each in (np.ones(types), prices)])
        self._shared *= np.array([[workers < requests], [budget < np.inf]])
        upper = np.concatenate((np.full(self._items, np.inf), [min(workers, requests), budget], most[self._capped]))
        lower = np.concatenate((left.astype(float), np.full(len(upper) - self._items, -np.inf)))

        self._solver = quiet_solver()
        self._solver.setOptionValue("simplex_scale_strategy", 0)
        nothing = np.zeros(0, np.int32)
        self._solver.addRows(len(lower), lower, upper, 0, nothing, nothing, np.zeros(0))
        each = np.arange(self._items)
        self._add_columns(np.full(self._items, float(_LEFT_OVER_PENALTY)), each, each, np.ones(self._items))
        self.patterns = patterns.only(np.zeros(0, np.int64))
        self.add(patterns)
        self.work = 0

    def add(self, patterns: Patterns) -> None:
        columns, rows = filled_cells(patterns.counts)
        shared = self._shared[:, patterns.offers]
        limits, limited = shared.nonzero()
        capped = np.flatnonzero(self._row_of[patterns.offers] >= 0)
        entries = np.concatenate((patterns.counts[columns, rows], shared[limits, limited], np.ones(len(capped))))
        rows = np.concatenate((rows, self._items + limits, self._row_of[patterns.offers[capped]]))
        self._add_columns(
            self._cost[patterns.offers], np.concatenate((columns, limited, capped)), rows, entries.astype(float)
        )
        self.patterns = self.patterns.joined(patterns)

    def keep(self, patterns: Mask) -> None:
        gone = self._items + np.flatnonzero(~patterns)
        self._solver.deleteCols(len(gone), gone.astype(np.int32))
        self.patterns = self.patterns.only(patterns)

    def solve(self) -> Solution | None:
        """None when the solver gives up, as it may on extreme numbers."""
        solver = self._solver
        solver.setOptionValue("simplex_iteration_limit", 50 * solver.getNumRow() + 1000)
        solver.run()
        if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        solver.setOptionValue("simplex_strategy", _PRIMAL_SIMPLEX)  # new columns leave the basis feasible
        self.work += 300_000 + solver.getInfo().simplex_iteration_count * (
            10_000 + 2 * solver.getNumNz() + 30 * solver.getNumRow()
        )
        solution = solver.getSolution()
        nodes, duals = np.array(solution.col_value), np.array(solution.row_dual)
        price = self._cost - duals[self._items : self._items + 2] @ self._shared
        price[self._capped] -= duals[self._items + 2 :]
        price[~self._open] = np.inf
        value = np.maximum(duals[: self._items], 0)
        return Solution(solver.getObjectiveValue(), nodes[self._items :], value, price, nodes[: self._items].sum())

    def _add_columns(self, cost: Floats, columns: Ints, rows: Ints, entries: Floats) -> None:
        order = columns.argsort(kind="stable")
        starts = np.searchsorted(columns[order], np.arange(len(cost))).astype(np.int32)
        bounds = np.zeros(len(cost)), np.full(len(cost), np.inf)
        self._solver.addCols(len(cost), cost, *bounds, len(order), starts, rows[order].astype(np.int32), entries[order])
