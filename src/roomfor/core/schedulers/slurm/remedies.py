"""The changes that start a job. Each is tried out before it is offered."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from roomfor.core.explain.causes import Cause, Unhealthy
from roomfor.core.explain.changes import Change
from roomfor.core.schedulers.slurm.causes import (
    AdministratorsUpdate,
    CancelJobs,
    Resubmit,
    ResumeNodes,
    Throttled,
    UpdateJob,
)
from roomfor.core.schedulers.slurm.cluster import Cluster, array_of
from roomfor.core.schedulers.slurm.situation import Situation
from roomfor.core.schedulers.slurm.victims import VictimSearch
from roomfor.model.nodes import NodeState
from roomfor.model.resources import GPU, MEMORY, UNIT, Resources
from roomfor.model.slurm import MIB, WaitingJob

_SECONDS_TO_ACT = 240  # a remedy must still work when its user has read it and typed it
_STEP_MINUTES = 5
_LONGEST_MINUTES = 365 * 24 * 60
_LEAST_PART_OF_MEMORY = 4  # a job is not offered less than a quarter of its memory


def updated(update: UpdateJob) -> WaitingJob:
    job, ask = update.job, update.job.ask
    if update.memory is not None and ask.memory_per_cpu:
        ask = replace(ask, memory_per_cpu=update.memory)
    elif update.memory is not None:
        ask = replace(ask, per_node=Resources({**ask.per_node, MEMORY: update.memory * MIB}))
    if update.gpus is not None:
        ask = replace(ask, per_node=ask.per_node.only(lambda name: not name.startswith(GPU)) + update.gpus)
    return replace(
        job,
        ask=ask,
        minutes=update.minutes or job.minutes,
        is_held=job.is_held and not update.release,
        dependencies=() if update.clear_dependencies else job.dependencies,
        begins_at=None if update.begin_now else job.begins_at,
        array=replace(job.array, throttle=update.throttle) if job.array and update.throttle else job.array,
    )


def longest_allowed(cluster: Cluster, job: WaitingJob, partition: str) -> int | None:
    """In minutes, by the limits on each job."""
    total = cluster.charge(job, partition, at_worst=False).total
    limits = (bound.limit for bound in cluster.accounting.bounds(job.submitter, partition))
    on_time = [limit for limit in limits if (limit.scope, limit.measure) == ("job", "minutes")]
    return min((limit.amount // total[limit.resource] for limit in on_time if limit.resource in total), default=None)


class Remedies:
    def __init__(self, situation: Situation, job: WaitingJob, partition: str, found: Sequence[Cause]) -> None:
        self._situation, self._cluster, self._job, self._partition = situation, situation.cluster, job, partition
        self._found = found
        # A list of tasks that was cut off cannot be named, and the array's own id would change its running tasks too.
        self._may_update = job.array is None or bool(job.array.tasks)
        longest = longest_allowed(self._cluster, job, partition)
        throttled = next((cause for cause in found if isinstance(cause, Throttled)), None)
        self._needed = (AdministratorsUpdate if job.is_held and job.reason != "JobHeldUser" else UpdateJob)(
            job,
            release=job.is_held,
            clear_dependencies=bool(job.dependencies),
            begin_now=bool(job.begins_at),
            throttle=throttled.running + 1 if throttled else None,
            minutes=longest if longest and longest < (job.minutes or _LONGEST_MINUTES) else None,
        )

    @property
    def first_step(self) -> UpdateJob | None:
        """What must change, whatever else does."""
        return self._needed if self._may_update and self._needed != UpdateJob(self._job) else None

    def changes(self, spared: set[str]) -> list[Change]:
        """Those that cost only the job's owner come first. `spared` are jobs that must not be cancelled."""
        if self.first_step and self._starts(self._needed):
            return [self._needed]
        updates = [self._shorter(self._situation), self._less_memory(), *self._other_gpus()] if self._may_update else []
        return [*filter(None, updates), *self._cancelling(spared | {array_of(self._job.id)}), *self._resuming()]

    def _starts(self, update: UpdateJob, situation: Situation | None = None) -> bool:
        return (situation or self._situation).starts(updated(update), _SECONDS_TO_ACT)

    def _largest(
        self, values: range, update_to: Callable[[int], UpdateJob], situation: Situation | None = None
    ) -> UpdateJob | None:
        """The update with the largest of these values that starts the job."""
        if not values or not self._starts(update_to(values[0]), situation):
            return None
        too_large = bisect_left(values, True, lo=1, key=lambda value: not self._starts(update_to(value), situation))
        return update_to(values[too_large - 1])

    def _shorter(self, situation: Situation) -> UpdateJob | None:
        lengths = range(_STEP_MINUTES, updated(self._needed).minutes or _LONGEST_MINUTES, _STEP_MINUTES)
        return self._largest(lengths, lambda minutes: replace(self._needed, minutes=minutes), situation)

    def _less_memory(self) -> UpdateJob | None:
        asked = self._job.ask.memory_per_cpu or self._job.ask.per_node.of(MEMORY) // MIB
        sizes = range(max(asked // _LEAST_PART_OF_MEMORY, 1), asked)
        return self._largest(sizes, lambda memory: replace(self._needed, memory=memory))

    def _other_gpus(self) -> Iterator[UpdateJob | None]:
        ask = self._job.ask
        names = [name for name in ask.per_node if name.startswith(GPU)]
        if not ask.gres_is_gpus_per_node or len(names) > 2:
            return
        counts = range(1, ask.per_node[GPU] // UNIT)
        yield self._largest(
            counts, lambda count: replace(self._needed, gpus=Resources(dict.fromkeys(names, count * UNIT)))
        )
        if len(names) == 1 or self._job.array or any(self._situation.gates(self._job)):
            return
        # Slurm refuses to drop the model from a job that it has accepted. A new job goes to the end of the line.
        anew = replace(self._job, id="", priority=0, submitted_at=self._cluster.now + 1) if self._job.id else self._job
        kind = Resubmit if self._job.id else UpdateJob
        of_any_model = kind(anew, minutes=self._needed.minutes, gpus=Resources({GPU: ask.per_node[GPU]}))
        if self._starts(of_any_model):
            yield of_any_model

    def _cancelling(self, spared: set[str]) -> Iterator[CancelJobs]:
        if not self._may_update and self._needed != UpdateJob(self._job):
            return
        with_less_time = None
        for victims in VictimSearch(self._situation, updated(self._needed), self._partition, spared).guesses():
            situation = Situation(self._cluster, victims)
            if self._starts(self._needed, situation):
                yield CancelJobs(victims, self.first_step)
                return
            if self._may_update and not with_less_time and (shorter := self._shorter(situation)):
                with_less_time = CancelJobs(victims, shorter)
        if with_less_time:
            yield with_less_time

    def _resuming(self) -> Iterator[ResumeNodes]:
        """A node that is down or reserved does not come back just because it is told to."""
        out = (node for cause in self._found if isinstance(cause, Unhealthy) for node in cause.nodes)
        drained = [node.name for node in out if node.state is NodeState.DRAINING and "DRAIN" in (node.note or "")]
        for names in (drained[: self._job.ask.nodes], drained) if drained and not self.first_step else ():
            if self._starts(self._needed, Situation(self._cluster, resumed=names)):
                yield ResumeNodes(tuple(names))
                return
