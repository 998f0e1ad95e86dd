"""What each node has free as time passes, if every running job uses all of its time limit."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from roomfor.core.placement.node_table import Ints, Mask
from roomfor.core.schedulers.slurm.nodes import Nodes, Times
from roomfor.model.slurm import Ask

NEVER = float("inf")


class Shares(NamedTuple):
    """One line for what one running job holds on one node."""

    rows: Ints
    jobs: Ints  # positions in SlurmCluster.running
    amounts: Ints
    ends: Times


class Bookings(NamedTuple):
    """Whole nodes that are set aside for a while, one line for each node."""

    rows: Ints
    starts: Times
    ends: Times

    @classmethod
    def of(cls, rows: Ints, start: float, end: float) -> Self:
        return cls(rows, np.full(len(rows), start), np.full(len(rows), end))

    @classmethod
    def joined(cls, parts: Sequence["Bookings"]) -> Self:
        nothing = cls.of(np.zeros(0, np.int64), 0.0, 0.0)
        return cls(*(np.concatenate(column) for column in zip(nothing, *parts, strict=True)))

    def first_gap(self, not_before: Times, length: float) -> Times:
        """For each node, the first time from which it is not booked for so long."""
        gaps = not_before.copy()
        while (clashes := (self.starts < gaps[self.rows] + length) & (self.ends > gaps[self.rows])).any():
            np.maximum.at(gaps, self.rows[clashes], self.ends[clashes])
        return gaps


class Timeline:
    """Each node has a line for now and one for the end of each of its jobs, in order of time."""

    def __init__(self, nodes: Nodes, shares: Shares, cancelled: Sequence[int], in_service: Mask) -> None:
        self.nodes, self.in_service, node_count = nodes, in_service, len(nodes.rows)
        rows = np.concatenate([nodes.rows, shares.rows])
        times = np.concatenate([np.zeros(node_count), np.where(np.isin(shares.jobs, cancelled), 0, shares.ends)])
        order = np.lexsort((times, rows))
        self.rows, self.times = rows[order], times[order]
        self.jobs = np.concatenate([np.full(node_count, -1), shares.jobs])[order]  # whose end each line is
        self.first_lines = np.searchsorted(self.rows, nodes.rows)

        gained = np.concatenate([nodes.free, shares.amounts])[order]
        sums = gained.cumsum(axis=0)
        before_the_node = (sums - gained)[self.first_lines]
        self.free = np.minimum(sums - before_the_node[self.rows], nodes.total[self.rows])
        lines_now = np.bincount(self.rows[self.times <= 0], minlength=node_count)
        self.free_now = self.free[self.first_lines + lines_now - 1]

    def tasks_now(self, ask: Ask) -> Ints:
        return self.nodes.tasks_that_fit(ask, self.free_now, self.nodes.rows)

    def earliest(
        self, ask: Ask, allowed: Mask, length: float, bookings: Bookings, not_before: float = 0.0
    ) -> tuple[float, Times]:
        """When the job could first start, and for each node the first time from then on that it could be used."""
        tasks = self.nodes.tasks_that_fit(ask, self.free, self.rows) * allowed[self.rows]
        lines = tasks.nonzero()[0]
        rows, times, tasks = self.rows[lines], self.times[lines], tasks[lines]
        has_room_from = np.full(len(allowed), NEVER)
        np.minimum.at(has_room_from, rows, times)

        start = not_before
        while True:
            usable_from = bookings.first_gap(np.maximum(has_room_from, start), length)
            found = self._first_fit(ask, rows, np.maximum(times, usable_from[rows]), tasks)
            if found in (start, NEVER):
                return found, np.maximum(usable_from, found)
            start = found  # a node that was usable earlier may be booked by then, so look again

    def _first_fit(self, ask: Ask, rows: Ints, times: Times, tasks: Ints) -> float:
        def fits_at(moment: float) -> bool:
            on_each_node = np.zeros(len(self.first_lines), np.int64)
            has_come = times <= moment
            on_each_node[rows[has_come]] = tasks[has_come]  # a node's last line wins, and it has the most room
            return self.nodes.fits(ask, on_each_node)

        moments = np.unique(times).tolist()
        if moments and fits_at(moments[0]):
            return float(moments[0])
        place = bisect_left(moments, True, key=fits_at)
        return float(moments[place]) if place < len(moments) else NEVER
