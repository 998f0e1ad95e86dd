"""The verdict on a waiting job, held against the reason that Slurm gives."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from roomfor.core.explain.awaited import Awaited
from roomfor.core.explain.causes import Cause, Fits
from roomfor.core.explain.changes import Remedy
from roomfor.core.explain.verdict import Verdict
from roomfor.core.schedulers.slurm import causes
from roomfor.core.schedulers.slurm.causes import SlurmVerdict
from roomfor.core.schedulers.slurm.copies import copies_that_start
from roomfor.core.schedulers.slurm.dependencies import Dependencies
from roomfor.core.schedulers.slurm.reasons import Stated, stated
from roomfor.core.schedulers.slurm.remedies import Remedies
from roomfor.core.schedulers.slurm.shortage import funnel
from roomfor.core.schedulers.slurm.situation import Situation
from roomfor.core.schedulers.slurm.start_time import latest_start
from roomfor.lazy import Lazy
from roomfor.model.holders import Holder
from roomfor.model.nodes import Node
from roomfor.model.reasons import Group, Reason
from roomfor.model.resources import CPU, GPU, MAX_AMOUNT
from roomfor.model.slurm import WaitingJob

_MOST_WITH_REMEDIES = 100  # in one answer. A job that is asked about by name always gets them
_MOST_HOLDERS = 5
_NODES_NAMED = 5
_STALE_PLAN_SECONDS = 300


class SlurmExplainer:
    def __init__(self, situation: Situation) -> None:
        self._cluster, self._situation = situation.cluster, situation
        self._given_evidence = 0

    def verdicts(self, index: int, job: WaitingJob, count: int, with_evidence: bool) -> Iterator[Verdict]:
        partition, found = self._causes(job)
        if not found:
            starting, breach = copies_that_start(self._situation, job, partition) if count > 1 else ({}, None)
            copies = min(max(sum(starting.values()), 1), count)
            with_room = self._situation.tasks_now(job, partition) * self._situation.open_nodes(job, partition)
            yield Verdict(index, copies, Fits(self._cluster.nodes.names(with_room > 0)[:_NODES_NAMED], False))
            if copies < count:
                yield Verdict(index, count - copies, causes.NoRoomForMore(copies, breach))
            return
        if with_evidence and job.dependencies:
            followed = causes.Dependent(producers=self._awaited.producers(index), roots=self._dependencies.roots(job))
            found = [followed if isinstance(cause, causes.Dependent) else cause for cause in found]
        if with_evidence:
            found = [self._with_members(cause) if isinstance(cause, causes.OverLimit) else cause for cause in found]
        verdict = SlurmVerdict(index, count, found[0], tuple(found[1:]))
        self._given_evidence += with_evidence
        if with_evidence and self._given_evidence <= _MOST_WITH_REMEDIES:
            yield self._with_evidence(verdict, job, partition, found)
        else:
            yield replace(verdict, remedies_skipped=True) if with_evidence else verdict

    def _causes(self, job: WaitingJob) -> tuple[str, list[Cause]]:
        """In the one of its partitions where the least is in its way."""
        situation, partition = self._situation, job.partitions[0]
        found = situation.obstacles(job, partition)
        for other in job.partitions[1:]:
            if _gravity(there := situation.obstacles(job, other)) < _gravity(found):
                partition, found = other, there
        gates = list(situation.gates(job))
        if gates:  # its priority, and so who will be ahead of it, is not settled
            found = [cause for cause in found if cause.reason is not Reason.QUEUED]
        found = self._held_against_slurm(job, partition, [*gates, *found]) if job.id else found
        return partition, sorted(found, key=lambda cause: cause.reason.precedence)

    def _held_against_slurm(self, job: WaitingJob, partition: str, found: list[Cause]) -> list[Cause]:
        """Where Slurm's word and these findings disagree, it is the findings that are wrong or incomplete."""
        said = stated(job.reason)
        if job.is_held:
            return found
        if said is Stated.ROOM:
            has_plan = bool(job.planned_nodes) and (job.expected_at or 0) > self._cluster.now
            if has_plan and any(Group.NEVER in cause.reason.groups for cause in found):
                return [causes.Unexplained()]
            is_put_off = has_plan and (job.expected_at or 0) > self._cluster.now + _STALE_PLAN_SECONDS
            is_in_doubt = self._cluster.snapshot.partial or job.unmodelled or is_put_off
            is_about_to_start = job.reason in ("None", "Resources", "Priority") and not is_in_doubt
            return found if found or is_about_to_start else [causes.Unexplained(has_room=True)]
        if said is Stated.LIMIT and not any(isinstance(cause, causes.OverLimit) for cause in found):
            likely = self._situation.breaches(job, partition, at_worst=True)
            known = [causes.OverLimit(breach) for breach in likely if max(breach.wanted, breach.used) < MAX_AMOUNT // 2]
            return [*known, *found] if known else [causes.Unexplained(), *found]
        is_accounted_for = {
            Stated.LIMIT: True,
            Stated.GATE: any(self._situation.gates(job)),
            Stated.NEVER: any(Group.NEVER in cause.reason.groups or cause.reason is Reason.HELD for cause in found),
        }
        return found if is_accounted_for.get(said) else [causes.Unexplained(), *found]

    def _with_evidence(self, verdict: SlurmVerdict, job: WaitingJob, partition: str, found: list[Cause]) -> Verdict:
        cluster, situation = self._cluster, self._situation
        is_understood = not (
            cluster.snapshot.partial or job.unmodelled or any(cause.reason is Reason.UNKNOWN for cause in found)
        )
        remedies = Remedies(situation, job, partition, found)
        spared = self._dependencies.all_awaited(job) if job.dependencies else set()
        changes = remedies.changes(spared) if is_understood else []
        verdict = replace(
            verdict,
            remedies=tuple(Remedy(change, starts=1) for change in changes),
            first_step=None if changes else remedies.first_step,
        )
        if Group.CROWDED in verdict.reason.groups:
            nodes = funnel(cluster.nodes, job.ask, cluster.allowed(job, partition))
            cancelled = (running for each in changes if isinstance(each, causes.CancelJobs) for running in each.jobs)
            holders = [holder for running in cancelled for holder in cluster.holders[running.id]]
            verdict = replace(
                verdict,
                funnel=None if job.ask.exclusive else nodes,  # which is short of whole nodes, not of any resource
                holders=tuple(holders[:_MOST_HOLDERS]) or self._largest_on(nodes.closest),
            )
        if any(situation.gates(job)) or any(Group.NEVER in cause.reason.groups for cause in found):
            return verdict
        if job.id and not cluster.snapshot.partial:
            turns = cluster.turns_by_partition[partition]
            verdict = replace(verdict, place=(bisect_left(turns, cluster.turn(job, partition)) + 1, len(turns)))
        if is_understood and (latest := latest_start(situation, job, partition)):
            expected = min(latest.at, max(job.expected_at or latest.at, cluster.now))
            span = (expected - cluster.now, latest.at - cluster.now) if latest.is_sure else None
            verdict = replace(verdict, latest_start=latest, starts_in_seconds=span)
        return verdict

    def _with_members(self, cause: causes.OverLimit) -> causes.OverLimit:
        accounting, (pool, limit) = self._cluster.accounting, cause.breach.bound
        members = () if cause.breach.is_lasting or limit.measure == "submitted" else accounting.members(pool)
        shares = [(job, share) for job in members if (share := accounting.share(job, limit))]
        return causes.OverLimit(cause.breach, tuple(sorted(shares, key=lambda pair: -pair[1])))

    def _largest_on(self, node: Node | None) -> tuple[Holder, ...]:
        there = [holder for holder in self._cluster.snapshot.holders if node and holder.node == node.name]
        there.sort(key=lambda holder: (holder.resources.of(GPU), holder.resources.of(CPU)), reverse=True)
        return tuple(there[:_MOST_HOLDERS])

    @Lazy
    def _dependencies(self) -> Dependencies:
        return Dependencies(self._cluster.waiting)

    @Lazy
    def _awaited(self) -> Awaited:
        return Awaited(self._cluster.snapshot)


def _gravity(found: Sequence[Cause]) -> tuple[bool, int]:
    return any(Group.NEVER in cause.reason.groups or cause.reason is Reason.HELD for cause in found), len(found)
