"""Which nodes are kept for the jobs ahead in the line, and from when.

Backfill takes the waiting jobs in turn. It books whole nodes for each, from the first time that the job could start,
and starts a later job only if that ends before the bookings on its nodes begin.

Slurm shows one booking for each job, and that is used where it is the whole story. For any other job, and whenever a
remedy would change the plan, nobody can tell which nodes Slurm will pick. So every node that the job could use counts
as kept, from the earliest time that it could. A job that still fits is then sure to start.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from roomfor.core.placement.node_table import Ints, Mask
from roomfor.core.schedulers.slurm.cluster import Cluster, Turn, length_of
from roomfor.core.schedulers.slurm.nodes import Times
from roomfor.core.schedulers.slurm.reasons import Stated, stated
from roomfor.core.schedulers.slurm.timeline import NEVER, Bookings, Timeline
from roomfor.model.slurm import WaitingJob


class Claim(NamedTuple):
    """What one job ahead does to the nodes."""

    turn: Turn
    job: WaitingJob
    booking: Bookings | None  # None: Slurm shows no plan for it that can be relied on


class Kept(NamedTuple):
    """The nodes, after some first part of the line has made its claims."""

    starts: Times  # from when each is kept
    by: Ints  # the position of the claim that keeps it
    is_unplanned: Mask  # a claim without a booking may take it


class BackfillPass:
    """It goes down the line only as far as it is asked about."""

    def __init__(
        self, cluster: Cluster, timeline: Timeline, competes: Callable[[WaitingJob, str], bool], is_as_read: bool
    ) -> None:
        self._cluster, self._timeline, self._competes, self._is_as_read = cluster, timeline, competes, is_as_read
        self._settings, node_count = cluster.slurm.backfill, len(cluster.nodes.rows)
        self.claims: list[Claim] = []
        self._kept = [Kept(np.full(node_count, NEVER), np.full(node_count, -1), np.zeros(node_count, bool))]
        self._next_entry = 0
        self._tested = Counter[Hashable]()
        self._last_tested: dict[Hashable, Turn] = {}  # where backfill stops: for all, for a user, for a partition
        self._earliest_by_shape: dict[Hashable, float] = {}
        self._starting: list[tuple[Turn, WaitingJob]] = []

    def kept_before(self, turn: Turn) -> tuple[int, Kept]:
        """With the number of claims that come before this turn."""
        for _ in self.advance_to(turn):
            pass
        count = bisect_left(self.claims, turn, key=lambda claim: claim.turn)
        return count, self._kept[count]

    def reaches(self, job: WaitingJob, partition: str, turn: Turn) -> bool:
        """The pass must have come as far as this turn."""
        stops = (self._last_tested.get(group) for group in self._caps(job, partition))
        return self._settings.enabled and all(stop is None or turn <= stop for stop in stops)

    def may_start_now(self, before: Turn) -> list[WaitingJob]:
        """The pass must have come as far as this turn."""
        return [job for turn, job in self._starting if turn < before]

    def advance_to(self, turn: Turn) -> Iterator[Kept]:
        """Yields after each new claim, so that whoever is only looking for room can give up early."""
        line = self._cluster.line
        while self._next_entry < len(line) and line[self._next_entry][0] < turn and "all" not in self._last_tested:
            its_turn, partition, job = line[self._next_entry]
            self._next_entry += 1
            if not (self.reaches(job, partition, its_turn) and self._competes(job, partition)):
                continue
            for group, most in self._caps(job, partition).items():
                self._tested[group] += 1
                if self._tested[group] == most:
                    self._last_tested[group] = its_turn
            if self._add_claim(its_turn, job, partition):
                yield self._kept[-1]

    def _caps(self, job: WaitingJob, partition: str) -> dict[Hashable, int]:
        return {
            "all": self._settings.most_jobs,
            ("user", job.submitter.user): self._settings.most_jobs_per_user,
            ("partition", partition): self._settings.most_jobs_per_partition,
        }

    def _add_claim(self, turn: Turn, job: WaitingJob, partition: str) -> bool:
        cluster, booking = self._cluster, self._booking(job)
        if booking:
            starts = np.full(len(cluster.nodes.rows), NEVER)
            starts[booking.rows] = booking.starts
        else:
            not_before = self._planned_start(job)  # some versions' JSON has Slurm's time, but not its nodes
            shape = job.ask, partition, job.minutes, job.reservation, not_before
            is_new = shape not in self._earliest_by_shape
            if is_new:
                self._earliest_by_shape[shape], starts = self.earliest(job, partition, len(self.claims), not_before)
            if self._earliest_by_shape[shape] == 0:
                self._starting.append((turn, job))
            if not is_new:  # an equal job ahead of it keeps the same nodes
                return False
        before = self._kept[-1]
        is_unplanned = before.is_unplanned if booking else before.is_unplanned | (starts < NEVER)
        is_sooner = starts < np.minimum(before.starts, self._settings.window_minutes * 60 + cluster.margin)
        if is_sooner.any():
            by = np.where(is_sooner, len(self.claims), before.by)
            before = before._replace(starts=np.where(is_sooner, starts, before.starts), by=by)
        self.claims.append(Claim(turn, job, booking))
        self._kept.append(before._replace(is_unplanned=is_unplanned))
        return True

    def earliest(self, job: WaitingJob, partition: str, claims: int = 0, not_before: float = 0) -> tuple[float, Times]:
        """The first time for which Slurm could book nodes for a job: in all, and on each node.

        Slurm avoids a reservation that the job would meet if it started now. A later booking may run into one.
        """
        reserved, length = self._cluster.reserved(job.reservation), length_of(job)
        is_met = reserved.starts < length
        avoided = Bookings(reserved.rows[is_met], reserved.starts[is_met], reserved.ends[is_met])
        allowed = self._cluster.allowed(job, partition) & self._timeline.in_service
        bookings = Bookings.joined([avoided, *self.planned(claims)])
        return self._timeline.earliest(job.ask, allowed, length, bookings, not_before)

    def _planned_start(self, job: WaitingJob) -> float:
        """0 if Slurm shows none that can be relied on.

        Backfill books nodes for several tasks of an array, and in each of a job's partitions, but shows only one.
        """
        if not self._is_as_read or job.array or len(job.partitions) > 1 or stated(job.reason) is not Stated.ROOM:
            return 0
        return max((job.expected_at or 0) - self._cluster.now, 0)

    def _booking(self, job: WaitingJob) -> Bookings | None:
        start = self._planned_start(job)
        if not (start and job.planned_nodes):
            return None
        return Bookings.of(self._cluster.nodes.in_list(job.planned_nodes).nonzero()[0], start, start + length_of(job))

    def planned(self, claims: int) -> list[Bookings]:
        """Slurm's own bookings, among the first so many claims."""
        return [claim.booking for claim in self.claims[:claims] if claim.booking]
