"""Which running jobs might be cancelled to make way for a job. These are guesses, which the remedies then check."""

from collections.abc import Iterator, Sequence

import numpy as np

from roomfor.core.placement.node_table import Ints
from roomfor.core.schedulers.slurm.cluster import array_of
from roomfor.core.schedulers.slurm.situation import Situation
from roomfor.model.resources import CPU, GPU
from roomfor.model.slurm import NODES, RunningJob, WaitingJob

MOST_CANCELLED = 8
_MOST_GUESSES = 4

Victims = tuple[RunningJob, ...]


class VictimSearch:
    def __init__(self, situation: Situation, job: WaitingJob, partition: str, spared: set[str]) -> None:
        """`spared` are the jobs and arrays that must go on running."""
        self._situation, self._cluster, self._job, self._partition = situation, situation.cluster, job, partition
        self._running = self._cluster.slurm.running
        self._is_spared = np.array([array_of(running.id) in spared for running in self._running], bool)

    def guesses(self) -> list[Victims]:
        """The fewest jobs first, then the user's own, then the smallest."""
        for_limits = self._for_limits()
        if for_limits is None:
            return []
        situation = Situation(self._cluster, for_limits) if for_limits else self._situation
        if self._fits(situation.tasks_now(self._job, self._partition)):
            return [for_limits] if for_limits else []
        guesses = {self._without_the_needless((*for_limits, *more)) for more in self._for_room(situation)}
        return sorted((guess for guess in guesses if len(guess) <= MOST_CANCELLED), key=self._harm)

    def _harm(self, victims: Sequence[RunningJob]) -> tuple[int, int, list[int], list[str]]:
        of_others = sum(victim.submitter.user != self._job.submitter.user for victim in victims)
        sizes = [sum(self._cluster.held[victim.id].of(name) for victim in victims) for name in (GPU, NODES, CPU)]
        return len(victims), of_others, sizes, [victim.id for victim in victims]

    def _fits(self, tasks: Ints) -> bool:
        return self._cluster.nodes.fits(self._job.ask, tasks)

    def _for_limits(self) -> Victims | None:
        """None if no few jobs would do."""
        accounting, victims = self._cluster.accounting, list[RunningJob]()
        for breach in self._situation.breaches(self._job, self._partition, at_worst=True):
            (pool, limit), excess = breach.bound, breach.wanted + breach.used - breach.bound.limit.amount
            if breach.is_lasting:
                return None
            shares = {member: accounting.share(member, limit) for member in accounting.members(pool)}
            excess -= sum(shares.pop(victim, 0) for victim in victims)
            shares = {job: share for job, share in shares.items() if not self._is_spared[self._position(job)]}
            while excess > 0:
                if not shares or len(victims) == MOST_CANCELLED:
                    return None
                enough = [member for member, share in shares.items() if share >= excess]
                victim = (
                    min(enough, key=lambda job: self._harm([job])) if enough else max(shares, key=shares.__getitem__)
                )
                excess -= shares.pop(victim)
                victims.append(victim)
        return tuple(victims)

    def _position(self, job: RunningJob) -> int:
        return self._cluster.position_of[job.id]

    def _for_room(self, situation: Situation) -> Iterator[Victims]:
        """Each guess starts from another node, and adds the cheapest further nodes until the job fits."""
        cluster, shares, ask = self._cluster, self._cluster.shares, self._job.ask
        usable = cluster.allowed(self._job, self._partition) & situation.timeline.in_service
        tasks_now, free = situation.tasks_now(self._job, self._partition), situation.timeline.free_now
        is_candidate = usable[shares.rows] & ~self._is_spared[shares.jobs]
        is_candidate &= ~np.isin(shares.jobs, [self._position(job) for job in situation.cancelled])
        rows, jobs, amounts = shares.rows[is_candidate], shares.jobs[is_candidate], shares.amounts[is_candidate]

        # An option is some jobs of one node, with the tasks that the node could take without them.
        options: dict[int, list[tuple[Victims, int]]] = {}
        without_one = cluster.nodes.tasks_that_fit(ask, free[rows] + amounts, rows)
        for line in (without_one > tasks_now[rows]).nonzero()[0].tolist():
            options.setdefault(int(rows[line]), []).append(((self._running[jobs[line]],), int(without_one[line])))
        emptied = free.copy()
        np.add.at(emptied, rows, amounts)
        without_all = cluster.nodes.tasks_that_fit(ask, emptied, cluster.nodes.rows) * usable
        job_counts = np.bincount(rows, minlength=len(usable))
        worth_emptying = ((without_all > tasks_now) & (job_counts > 1)).nonzero()[0]
        for row in worth_emptying[job_counts[worth_emptying].argsort()][: _MOST_GUESSES * MOST_CANCELLED].tolist():
            everyone = tuple(self._running[position] for position in jobs[rows == row].tolist())
            options.setdefault(row, []).append((everyone, int(without_all[row])))

        ranked = [(victims, row, tasks) for row, of_node in options.items() for victims, tasks in of_node]
        ranked.sort(key=lambda option: self._harm(option[0]))
        for first in range(min(_MOST_GUESSES, len(ranked))):
            chosen, tasks = dict[RunningJob, None](), tasks_now.copy()
            for victims, row, tasks_there in [*ranked[first:], *ranked[:first]]:
                if tasks_there > tasks[row]:
                    chosen.update(dict.fromkeys(victims))
                    tasks[row] = tasks_there
                    if self._fits(tasks):
                        yield tuple(chosen)
                        break
                    if len(chosen) > 2 * MOST_CANCELLED:
                        break

    def _without_the_needless(self, victims: Victims) -> Victims:
        if not 1 < len(victims) <= 4 * MOST_CANCELLED:
            return victims
        for victim in sorted(victims, key=lambda job: self._harm([job]), reverse=True):
            others = tuple(other for other in victims if other != victim)
            situation = Situation(self._cluster, others)
            is_within_limits = not situation.breaches(self._job, self._partition, at_worst=True)
            if is_within_limits and self._fits(situation.tasks_now(self._job, self._partition)):
                victims = others
        return tuple(sorted(victims, key=self._position))
