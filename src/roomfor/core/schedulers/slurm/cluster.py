"""A snapshot of Slurm, arranged for the questions that are asked of it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from roomfor.core.placement.node_table import Mask
from roomfor.core.schedulers.slurm.limits import Accounting, Charge
from roomfor.core.schedulers.slurm.nodes import Nodes
from roomfor.core.schedulers.slurm.timeline import NEVER, Bookings, Shares
from roomfor.lazy import Lazy, remembered
from roomfor.model.gpu_models import GPU_MODEL
from roomfor.model.holders import Holder
from roomfor.model.resources import CPU, GPU, MAX_AMOUNT, MEMORY, UNIT, Resources
from roomfor.model.slurm import BILLING, JOBS, MIB, NODES, AdvanceReservation, Ask, WaitingJob
from roomfor.model.snapshot import Snapshot

_OVERDUE_SECONDS = 60  # how much longer a job that is past its time limit is taken to run
_ONE_NODE = Resources({NODES: UNIT})

Turn = tuple[bool, int, int, float, int]  # lower goes first
LAST_TURN: Turn = (True, 1, 1, NEVER, 0)


class Cluster:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.slurm, self.now = snapshot, snapshot.slurm, snapshot.taken_at or 0.0
        self.nodes = Nodes(snapshot.nodes, self.slurm.counts_memory)
        self.holders: defaultdict[str | None, list[Holder]] = defaultdict(list)  # by the id of a running job
        for holder in snapshot.holders:
            self.holders[holder.id].append(holder)
        self.held = {job.id: _held_by(self.holders[job.id]) for job in self.slurm.running}
        work = snapshot.work + snapshot.unshown_demands
        self.waiting = [entry.slurm for entry in work if entry.slurm and entry.slurm.id]
        self.accounting = Accounting(self.slurm, self.held, work, self.now)
        self.position_of = {job.id: position for position, job in enumerate(self.slurm.running)}
        self.tasks_running = Counter(array_of(job.id) for job in self.slurm.running)
        self.reservations = {reservation.name: reservation for reservation in self.slurm.reservations}
        # Backfill rounds times, and may not look for a while. A job that ends closer to a booking may not start.
        self.margin = self.slurm.backfill.resolution_seconds + self.slurm.backfill.interval_seconds + 60

    @Lazy
    def shares(self) -> Shares:
        lines = [
            (self.nodes.row_of[holder.node], position, holder.resources, self.time_until(job.ends_at))
            for position, job in enumerate(self.slurm.running)
            for holder in self.holders[job.id]
            if holder.node in self.nodes.row_of
        ]
        rows, jobs, sizes, ends = zip(*lines, strict=True) if lines else ((), (), (), ())
        return Shares(np.array(rows, np.int64), np.array(jobs, np.int64), self.nodes.as_array(sizes), np.array(ends))

    def time_until(self, end: float | None) -> float:
        if end is None:
            return NEVER
        return end - self.now if end > self.now else _OVERDUE_SECONDS

    def turn(self, job: WaitingJob, partition: str) -> Turn:
        """A held or new job has no priority yet, and so comes last in its tier."""
        number = array_of(job.id)
        tier = self.accounting.partition(partition).tier
        return not job.reservation, -tier, -job.priority, job.submitted_at, int(number) if number.isdecimal() else 0

    @Lazy
    def line(self) -> list[tuple[Turn, str, WaitingJob]]:
        """A job stands in it once for each of its partitions."""
        entries = [
            (self.turn(job, partition), partition, job)
            for job in self.waiting
            if not (job.is_held or job.begins_at)
            for partition in job.partitions
        ]
        return sorted(entries, key=lambda entry: entry[0])

    @Lazy
    def turns_by_partition(self) -> dict[str, list[Turn]]:
        """Of the jobs that wait for no other."""
        turns = defaultdict(list)
        for turn, partition, job in self.line:
            if not job.dependencies:
                turns[partition].append(turn)
        return turns

    def allowed(self, job: WaitingJob, partition: str) -> Mask:
        allowed = self.nodes.allowed(job.ask, partition)
        own = self.reservations.get(job.reservation or "")
        return allowed & self.reserved_nodes(own) if own else allowed

    @remembered
    def reserved_nodes(self, reservation: AdvanceReservation) -> Mask:
        return self.nodes.in_list(reservation.nodes)

    def reservations_against(self, own_name: str | None) -> list[AdvanceReservation]:
        return [each for each in self.slurm.reservations if each.name != own_name and each.ends_at > self.now]

    @remembered
    def reserved(self, own_name: str | None) -> Bookings:
        """The nodes that reservations keep from a job, whose own reservation has this name."""
        parts = [
            Bookings.of(self.reserved_nodes(each).nonzero()[0], each.starts_at - self.now, each.ends_at - self.now)
            for each in self.reservations_against(own_name)
        ]
        if (own := self.reservations.get(own_name or "")) and own.starts_at > self.now:
            parts.append(Bookings.of(self.nodes.rows, 0.0, own.starts_at - self.now))
        return Bookings.joined(parts)

    def charge(self, job: WaitingJob, partition: str, at_worst: bool) -> Charge:
        total, on_one_node = self._largest_charge(job.ask, partition) if at_worst else _least_charge(job.ask)
        return Charge(total, on_one_node, job.minutes)

    @remembered
    def _largest_charge(self, ask: Ask, partition: str) -> tuple[Resources, Resources]:
        """Whole cores, whole nodes and the GPUs' model all depend on the nodes that Slurm picks."""
        nodes = self.nodes
        could_take = nodes.allowed(ask, partition) & (nodes.tasks_that_fit(ask, nodes.total, nodes.rows) > 0)
        if not could_take.any():
            return _least_charge(ask)
        most = nodes.as_resources(nodes.taken(ask, ask.most_tasks_per_node)[could_take].max(axis=0))
        if ask.exclusive or ask.all_memory or not ask.per_task:
            total = most * ask.most_nodes
        else:  # each node may add the idle threads of one core
            threads = int(nodes.core_size[could_take].max()) - UNIT
            rounding = Resources({CPU: threads, MEMORY: threads // UNIT * ask.memory_per_cpu * MIB})
            total = ask.total + ask.on_a_node(0) * (ask.most_nodes - ask.nodes) + rounding * ask.most_nodes
        if not any(name.startswith(GPU_MODEL) for name in total):
            models = (
                name for name in nodes.as_resources(nodes.total[could_take].max(axis=0)) if name.startswith(GPU_MODEL)
            )
            total += Resources(dict.fromkeys(models, total.of(GPU)))
        billing = MAX_AMOUNT if ask.billing is None or ask.exclusive else ask.billing * UNIT
        return total + Resources({JOBS: UNIT, NODES: ask.most_nodes * UNIT, BILLING: billing}), most


@lru_cache(maxsize=16384)
def _least_charge(ask: Ask) -> tuple[Resources, Resources]:
    counted = Resources({JOBS: UNIT, NODES: ask.nodes * UNIT, BILLING: (ask.billing or 0) * UNIT})
    return ask.total + counted, ask.on_a_node(ask.least_tasks_per_node)


def _held_by(holders: Sequence[Holder]) -> Resources:
    return Resources.total([*((holder.resources, 1) for holder in holders), (_ONE_NODE, len(holders))])


def array_of(job_id: str) -> str:
    """812 for 812_3. A job that is in no array is its own."""
    return job_id.partition("_")[0]


def length_of(job: WaitingJob) -> float:
    return NEVER if job.minutes is None else job.minutes * 60.0
