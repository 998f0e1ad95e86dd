"""What keeps a job from starting, in the cluster as it was read or as a remedy would leave it.

`why`, `fit` and the check of every remedy all ask here.
"""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from roomfor.core.explain.causes import Cause, Unhealthy, UnknownResource
from roomfor.core.placement.node_table import Ints, Mask
from roomfor.core.schedulers.slurm import causes
from roomfor.core.schedulers.slurm.backfill import BackfillPass, Kept
from roomfor.core.schedulers.slurm.cluster import LAST_TURN, Cluster, Turn, array_of, length_of
from roomfor.core.schedulers.slurm.limits import Bound, Breach, is_exact
from roomfor.core.schedulers.slurm.reasons import Stated, stated
from roomfor.core.schedulers.slurm.shortage import shortage
from roomfor.core.schedulers.slurm.timeline import Timeline
from roomfor.model.slurm import RunningJob, WaitingJob
from roomfor.spelling import nearest


class Situation:
    def __init__(self, cluster: Cluster, cancelled: Sequence[RunningJob] = (), resumed: Sequence[str] = ()) -> None:
        self.cluster, self.cancelled, self._is_as_read = cluster, cancelled, not (cancelled or resumed)
        self._cancelled_arrays = [array_of(job.id) for job in cancelled]
        nodes = cluster.nodes
        in_service = nodes.in_service | np.isin(nodes.rows, nodes.rows_named(resumed))
        self.timeline = Timeline(nodes, cluster.shares, [cluster.position_of[job.id] for job in cancelled], in_service)
        self.backfill = BackfillPass(cluster, self.timeline, self._competes, self._is_as_read)
        # Most waiting jobs are like many others.
        self._breaches: dict[Hashable, list[Breach]] = {}
        self._shortages: dict[Hashable, Cause | None] = {}
        self._time_causes: dict[Hashable, Cause | None] = {}

    def gates(self, job: WaitingJob) -> Iterator[Cause]:
        """What keeps it out of the line. Its dependencies are not followed here."""
        if job.is_held:
            yield causes.OnHold()
        if job.dependencies:
            yield causes.Dependent()
        if job.begins_at:
            yield causes.BeginsLater(job.begins_at)
        if self._is_throttled(job):
            yield causes.Throttled(self.cluster.tasks_running[array_of(job.id)])

    def obstacles(self, job: WaitingJob, partition: str) -> list[Cause]:
        """All that would stop it in this partition once it is in the line."""
        found = [*self._rules(job, partition), *map(causes.OverLimit, self.breaches(job, partition, at_worst=False))]
        of_nodes = self._shortage(job, partition) or self._time_cause(job, partition)
        return [*found, of_nodes] if of_nodes else found

    def starts(self, job: WaitingJob, spare_seconds: float = 0) -> bool:
        """Whether it is sure to, even if it is a while before anyone acts."""
        if any(self.gates(job)):
            return False
        length = length_of(job) + self.cluster.margin + spare_seconds
        room = {name: self._sure_room(job, name, length) for name in job.partitions}
        for name, tasks in room.items():
            if tasks is None:
                continue
            # Where it cannot start now, backfill may book nodes for it, and that keeps it off them here too.
            for other in job.partitions:
                if room[other] is None and self.cluster.turn(job, other) <= self.cluster.turn(job, name):
                    tasks = tasks * (self.backfill.earliest(job, other)[1] >= length)
            if self.cluster.nodes.fits(job.ask, tasks):
                return True
        return False

    def _sure_room(self, job: WaitingJob, partition: str, length: float) -> Ints | None:
        """The tasks that each node could take now, for so long. None if that is not enough, or a rule forbids it."""
        if any(self._rules(job, partition)) or self.breaches(job, partition, at_worst=True):
            return None
        nodes, turn = self.cluster.nodes, self.cluster.turn(job, partition)
        tasks = self.tasks_now(job, partition) * ~self._reserved(job, length)
        if not nodes.fits(job.ask, tasks):
            return None
        if not all(nodes.fits(job.ask, tasks * (kept.starts >= length)) for kept in self.backfill.advance_to(turn)):
            return None
        tasks *= self._left_by_those_ahead(job, partition, length)
        return tasks if nodes.fits(job.ask, tasks) and not self._may_lose_its_limit(job, partition, turn) else None

    def open_nodes(self, job: WaitingJob, partition: str) -> Mask:
        """Those that it may use for all of its time limit, whatever they have free."""
        length = length_of(job) + self.cluster.margin
        allowed = self.cluster.allowed(job, partition) & self.timeline.in_service
        return allowed & ~self._reserved(job, length) & self._left_by_those_ahead(job, partition, length)

    def tasks_now(self, job: WaitingJob, partition: str) -> Ints:
        return self.timeline.tasks_now(job.ask) * (self.cluster.allowed(job, partition) & self.timeline.in_service)

    def breaches(self, job: WaitingJob, partition: str, at_worst: bool) -> list[Breach]:
        """`at_worst` adds those that depend on the nodes that Slurm picks, or on what cannot be read."""
        key = job.submitter, partition, job.ask, job.minutes, bool(job.id), at_worst
        if key not in self._breaches:
            charge = self.cluster.charge(job, partition, at_worst)
            self._breaches[key] = [
                breach
                for breach in self.cluster.accounting.breaches(job.submitter, partition, charge, self.cancelled)
                if at_worst or is_exact(breach.bound.limit)
                if not (job.id and breach.bound.limit.measure == "submitted")
            ]
            if at_worst:  # a job that is charged more than it asks for may still ask for less than a minimum
                self._breaches[key] = self._breaches[key] or self.breaches(job, partition, at_worst=False)
        return self._breaches[key]

    def _rules(self, job: WaitingJob, name: str) -> Iterator[Cause]:
        partition = self.cluster.accounting.partition(name)
        # A draining partition starts what it has, and takes nothing new.
        if partition.state != "UP" and not (partition.state == "DRAIN" and job.id):
            yield causes.PartitionClosed(partition)
        account, qos = job.submitter.account, job.submitter.qos
        if account and not self.cluster.accounting.admits_account(partition, account):
            yield causes.NotAllowed(name, "account", account)
        if qos and (qos in partition.denied_qos or qos not in (partition.allowed_qos or (qos,))):
            yield causes.NotAllowed(name, "QOS", qos)
        if (own := self.cluster.reservations.get(job.reservation or "")) and own.starts_at > self.cluster.now:
            yield causes.AwaitsItsReservation(own)

    def _is_throttled(self, job: WaitingJob) -> bool:
        if not (job.array and job.array.throttle):
            return False
        array = array_of(job.id)
        return self.cluster.tasks_running[array] - self._cancelled_arrays.count(array) >= job.array.throttle

    def _competes(self, job: WaitingJob, partition: str) -> bool:
        """Whether a job in the line may start, or have nodes booked for it."""
        if self._is_throttled(job) or any(self._rules(job, partition)):
            return False
        if job.dependencies:  # the end of a cancelled job may be what it waits for
            is_freed = any(
                each.kind == "singleton" or array_of(each.job) in self._cancelled_arrays for each in job.dependencies
            )
            return bool(self.cancelled) and is_freed
        if self._is_as_read and stated(job.reason) is Stated.ROOM and job.planned_nodes:
            return True
        return not self.breaches(job, partition, at_worst=False)

    def _shortage(self, job: WaitingJob, partition: str) -> Cause | None:
        key = job.ask, partition, job.reservation
        if key not in self._shortages:
            self._shortages[key] = self._find_shortage(job, partition)
        return self._shortages[key]

    def _find_shortage(self, job: WaitingJob, partition: str) -> Cause | None:
        nodes, ask, allowed = self.cluster.nodes, job.ask, self.cluster.allowed(job, partition)
        if unknown := sorted(ask.total.keys() - nodes.column_of.keys()):
            return UnknownResource(unknown[0], nearest(unknown[0], nodes.column_of))
        when_empty = nodes.tasks_that_fit(ask, nodes.total, nodes.rows) * allowed
        if not nodes.fits(ask, when_empty):
            largest = nodes.as_resources(nodes.total[allowed].max(axis=0, initial=0))
            return causes.NeverFits(partition, int(allowed.sum()), int(np.count_nonzero(when_empty)), largest)
        in_service = self.timeline.in_service
        if not nodes.fits(ask, when_empty * in_service):
            return Unhealthy(tuple(nodes.nodes[row] for row in (when_empty * ~in_service).nonzero()[0].tolist()))
        tasks = self.tasks_now(job, partition)
        if nodes.fits(ask, tasks):
            return None
        return shortage(nodes, ask, (when_empty > 0) & in_service, int(np.count_nonzero(tasks)))

    def _reserved(self, job: WaitingJob, length: float) -> Mask:
        bookings = self.cluster.reserved(job.reservation)
        return np.isin(self.cluster.nodes.rows, bookings.rows[bookings.starts < length])

    def _left_by_those_ahead(self, job: WaitingJob, partition: str, length: float) -> Mask:
        turn = self.cluster.turn(job, partition)
        _, kept = self.backfill.kept_before(turn)
        if self.backfill.reaches(job, partition, turn):
            return kept.starts >= length
        # The main scheduler gives up on a partition's nodes at the first of its jobs that cannot start.
        left = np.ones(len(kept.starts), bool)
        for name in self._partitions_with_jobs_before(turn):
            left &= ~self.cluster.nodes.in_partition(name)
        return left

    def _partitions_with_jobs_before(self, turn: Turn) -> tuple[str, ...]:
        return tuple(name for name, turns in self.cluster.turns_by_partition.items() if turns[0] < turn)

    def _may_lose_its_limit(self, job: WaitingJob, partition: str, turn: Turn) -> bool:
        """To another job that a remedy lets start too, on whichever nodes."""
        cluster, accounting = self.cluster, self.cluster.accounting

        def shared_limits(of_job: WaitingJob, names: Sequence[str]) -> set[Bound]:
            bounds = (bound for name in names for bound in accounting.bounds(of_job.submitter, name))
            return {bound for bound in bounds if bound.limit.scope not in ("job", "node")}

        def sharing(bounds: set[Bound], before: Turn) -> list[WaitingJob]:
            self.backfill.kept_before(before)
            others = (other for other in self.backfill.may_start_now(before) if other.id != job.id)
            return [other for other in others if bounds & shared_limits(other, other.partitions)]

        if self._is_as_read or not (own := shared_limits(job, [partition])):
            return False
        if sharing(own, turn):
            return True
        over_now = accounting.breaches(job.submitter, partition, cluster.charge(job, partition, at_worst=True))
        freed = {breach.bound for breach in over_now}
        if not freed or not (behind := sharing(freed, LAST_TURN)):
            return False
        # Even a job behind it may be first: from another partition's line, or in the while between a cancelled job's
        # giving up its part of the limit and its leaving its nodes.
        as_read = cluster.nodes.tasks_that_fit(job.ask, cluster.nodes.free, cluster.nodes.rows)
        has_room = cluster.nodes.fits(job.ask, as_read * self.open_nodes(job, partition))
        return len(self.cancelled) > 1 or not has_room or any(other.partitions != (partition,) for other in behind)

    def _time_cause(self, job: WaitingJob, partition: str) -> Cause | None:
        """Of a job that fits what is free."""
        turn = self.cluster.turn(job, partition)
        claims, kept = self.backfill.kept_before(turn)
        is_reached = self.backfill.reaches(job, partition, turn)
        ahead = claims if is_reached else self._partitions_with_jobs_before(turn)
        key = job.ask, partition, job.reservation, job.minutes, ahead
        if key not in self._time_causes:
            self._time_causes[key] = self._find_time_cause(job, partition, kept if is_reached else None)
        return self._time_causes[key]

    def _find_time_cause(self, job: WaitingJob, partition: str, kept: Kept | None) -> Cause | None:
        cluster, nodes, tasks = self.cluster, self.cluster.nodes, self.tasks_now(job, partition)
        length = length_of(job) + cluster.margin
        for reservation in sorted(cluster.reservations_against(job.reservation), key=lambda each: each.starts_at):
            if reservation.starts_at - cluster.now < length:
                lost = cluster.reserved_nodes(reservation) & (tasks > 0)
                tasks = tasks * ~lost
                if not nodes.fits(job.ask, tasks):
                    return causes.RunsIntoReservation(reservation, nodes.names(lost))
        left = self._left_by_those_ahead(job, partition, length)
        if nodes.fits(job.ask, tasks * left):
            return None
        if kept is None:
            return causes.BeyondBackfill()
        # The claim to name is the one that decides how long the job could run.
        lost = (tasks > 0) & ~left
        moments = np.unique(kept.starts[lost])[::-1].tolist()
        moment = next(at for at in moments if nodes.fits(job.ask, tasks * (kept.starts >= at)))
        position = kept.by[lost & (kept.starts == moment)][0]
        claim, its_nodes = self.backfill.claims[position], lost & (kept.by == position)
        idle = nodes.as_resources(self.timeline.free_now[its_nodes].sum(axis=0))
        at = cluster.now + moment
        return causes.KeptForAnother(claim.job, at, claim.booking is not None, nodes.names(its_nodes), idle)
