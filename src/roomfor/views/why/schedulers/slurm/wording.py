"""Slurm's causes, times and remedies in sentences."""

import shlex
from functools import cached_property

from roomfor.core.explain.causes import Cause, Fits
from roomfor.core.explain.changes import Change
from roomfor.core.explain.verdict import Verdict
from roomfor.core.schedulers.slurm import causes
from roomfor.core.schedulers.slurm.cluster import array_of
from roomfor.core.schedulers.slurm.limits import Breach
from roomfor.model.gpu_models import GPU_MODEL
from roomfor.model.holders import Holder, Reservation
from roomfor.model.resources import CPU, GPU, MEMORY, UNIT, Resources, display_order
from roomfor.model.slurm import JOBS, AdvanceReservation, Dependency, RunningJob, WaitingJob
from roomfor.model.work import Need, Work
from roomfor.views import words
from roomfor.views.why.causes import describe_room
from roomfor.views.why.schedulers.slurm import terms, updates
from roomfor.views.why.wording import Command, Target, Wording

_AWAITED_EVENTS = {
    "after": "start",
    "afterany": "end",
    "afterok": "succeed",
    "afternotok": "fail",
    "aftercorr": "succeed, task by task",
    "afterburstbuffer": "end and stage out",
}


class SlurmWording(Wording):
    request_noun = "task"

    def opening(self, verdict: Verdict, work: Work) -> list[str]:
        job = work.slurm or WaitingJob()
        ask = job.ask
        nodes = words.counted(ask.nodes, "whole node" if ask.exclusive else "node")
        nodes += " or more" if ask.most_nodes > ask.nodes else ""
        length = f"for up to {terms.time_limit(job.minutes)}" if job.minutes else "with no time limit"
        memory = ", with all its memory," if ask.all_memory else ""
        return [f"It wants {nodes} of partition {words.listed(job.partitions, 'or')}{memory} {length}."]

    def cause(self, cause: Cause, work: Work) -> str | None:
        job = work.slurm or WaitingJob()
        match cause:
            case causes.OnHold():
                by = {"JobHeldUser": " by its user", "JobHeldAdmin": " by an administrator"}.get(job.reason, "")
                return f"It is held{by}, and waits until it is released."
            case causes.BeginsLater(at):
                return f"It is set to begin no sooner than {self._clock(at)}."
            case causes.Dependent():
                return self._dependent(cause, job)
            case causes.Throttled(running) if job.array:
                return f"Its array lets {job.array.throttle:,} of its tasks run at once, and {running:,} do."
            case causes.PartitionClosed(partition):
                return f"Partition {partition.name} is {partition.state}, until an administrator sets it UP."
            case causes.NotAllowed(partition, kind, name):
                return f"Partition {partition} does not take jobs of {kind} {name}."
            case causes.OverLimit(breach, members):
                return self._over_limit(breach, members)
            case causes.NeverFits():
                return _never_fits(cause, job)
            case causes.TooFewWithRoom(with_room):
                have = f"only {with_room:,} of the nodes could" if with_room else "no node could"
                return f"Enough is free in total, but {have} take {'a part of ' * (job.ask.most_nodes > 1)}it now."
            case causes.RunsIntoReservation(reservation, nodes):
                return (
                    f"There is room on {words.listed(nodes, most=3)}, but {self._reservation(reservation)} "
                    f"has {'it' if len(nodes) == 1 else 'them'} from {self._clock(reservation.starts_at)} to "
                    f"{self._clock(reservation.ends_at)}, and the job would not be done by then."
                )
            case causes.AwaitsItsReservation(reservation):
                return f"Its reservation, {reservation.name}, begins at {self._clock(reservation.starts_at)}."
            case causes.KeptForAnother():
                return self._kept(cause, job)
            case causes.BeyondBackfill():
                why = "does not look this far down the line" if self.snapshot.slurm.backfill.enabled else "is off"
                return f"There is room, but jobs ahead of it go first: backfill {why}."
            case causes.Unexplained(has_room):
                return _unexplained(job, has_room)
            case causes.NoRoomForMore(starting, breach):
                short = f"{terms.rule(breach.bound)}." if breach else "The nodes have no room for more."
                return f"Only {starting:,} would start now. {short}"
            case causes.Offer():
                return self._offer(cause, job)
            case Fits():
                seconds = self.snapshot.slurm.backfill.interval_seconds
                acts = f" Slurm has not acted yet: backfill looks every {seconds:,} s." if job.id else ""
                return describe_room(cause) + acts
        return None

    def remarks(self, verdict: Verdict, work: Work) -> list[str]:
        job, sentences = work.slurm or WaitingJob(), []
        if isinstance(verdict, causes.SlurmVerdict):
            if verdict.place and verdict.place[1] > 1:
                sentences.append(f"It is number {verdict.place[0]:,} of {verdict.place[1]:,} in its partition's line.")
            if verdict.latest_start:
                sentences.append(self._latest(verdict.latest_start))
            if verdict.first_step:
                sentences.append(f"The first step, which may not be enough: {self.change(verdict.first_step)}.")
        if job.unmodelled and job.id:
            sentences.append(f"roomfor does not model {words.listed(job.unmodelled)}, and so offers no remedy.")
        if job.id and not any(isinstance(cause, causes.Unexplained) for cause in (verdict.cause, *verdict.blockers)):
            is_ahead = job.expected_at and job.expected_at > self._now and not job.begins_at
            estimate = f", and expects it to start at {self._clock(job.expected_at or 0)}" if is_ahead else ""
            sentences.append(f'Slurm says "{job.reason}"{estimate}.')
        return sentences

    def change(self, change: Change) -> str | None:
        update = change.update if isinstance(change, causes.CancelJobs) else change
        steps = list(updates.clauses(update)) if isinstance(update, causes.UpdateJob) else []
        typed = " && ".join(map(shlex.join, updates.commands(change)))
        if isinstance(update, causes.UpdateJob) and not update.job.id:
            typed = shlex.join(updates.sbatch_flags(update))
        if isinstance(change, causes.Resubmit):
            return f"cancel it, and submit it again with `{typed}`, to {words.listed(steps)}"
        if isinstance(change, causes.CancelJobs):
            steps.append(f"cancel {words.listed((self._titled(job.id) for job in change.jobs), most=8)}")
        elif isinstance(change, causes.ResumeNodes):
            steps.append(f"have an administrator resume {words.listed(change.nodes)}")
        return words.listed(steps, most=8) + (f": `{typed}`" if typed else "")

    def commands(self, change: Change, work: Work) -> list[Command]:
        return updates.commands(change)

    def targets(self, change: Change, work: Work) -> list[Target]:
        match change:
            case causes.UpdateJob(job):
                values: dict[str, str | int] = {**updates.settings(change)}
                values |= {"ArrayTaskThrottle": change.throttle} if change.throttle else {}
                values |= {"Hold": False} if change.release else {}
                return [Target("job", work.name, id=job.id or None, setting=name, to=to) for name, to in values.items()]
            case causes.CancelJobs(jobs, update):
                names = ((job.id, self.jobs.get(array_of(job.id))) for job in jobs)
                cancelled = [self.work_target("job", job.name, job.id, key=key) for key, job in names if job]
                return [*(self.targets(update, work) if update else ()), *cancelled]
            case causes.ResumeNodes(nodes):
                return [Target("node", node) for node in nodes]
        return []

    def how_to_ask(self, need: Need) -> list[str]:
        typed = {name: amount for name, amount in need.resources.items() if name.startswith(GPU_MODEL)}
        flags = [f"--gres=gpu:{name.removeprefix(GPU_MODEL)}:{amount // UNIT}" for name, amount in typed.items()]
        return flags + [f"--constraint={term.key}" for term in need.selectors[0].terms]

    def job(self, key: str) -> str:
        return self._titled(key)

    def holder(self, holder: Holder | Reservation) -> str:
        return self._titled(str(holder.id))

    def holding(self, holder: Holder | Reservation, held: Resources, place: str) -> str:
        ends_at = running.ends_at if (running := self._running.get(str(holder.id))) else None
        until = f", until {self._clock(ends_at)} at the latest" if ends_at else ""
        return super().holding(holder, held.only(lambda name: not name.startswith(GPU_MODEL)), place) + until

    @cached_property
    def _running(self) -> dict[str, RunningJob]:
        return {job.id: job for job in self.snapshot.slurm.running}

    @property
    def _now(self) -> float:
        return self.snapshot.taken_at or 0.0

    def _clock(self, moment: float) -> str:
        return terms.clock(moment, self._now)

    def _titled(self, job_id: str) -> str:
        """job 812 (pretrain, user bob)."""
        job = self.jobs.get(array_of(job_id))
        return f"job {job_id} ({job.name}, user {job.user})" if job else f"job {job_id}"

    def _reservation(self, reservation: AdvanceReservation) -> str:
        return f"reservation {reservation.name}{' (maintenance)' if reservation.for_maintenance else ''}"

    def _dependent(self, cause: causes.Dependent, job: WaitingJob) -> str:
        awaited = words.listed(map(self._awaited, job.dependencies), "or" if job.any_dependency_will_do else "and")
        sentences = [f"It waits for {awaited}."]
        roots = cause.roots or tuple(each for each in job.dependencies if each.failed)
        if further := [root for root in roots if root not in job.dependencies]:
            sentences.append(f"That in turn waits for {words.listed(map(self._awaited, further))}.")
        for root in roots:
            running = self._running.get(root.job)
            if root.failed:
                sentences.append(f"Job {root.job} has ended otherwise, so that will never happen.")
            elif running and running.ends_at:
                sentences.append(f"Job {root.job} runs, until {self._clock(running.ends_at)} at the latest.")
        return " ".join(sentences)

    def _awaited(self, dependency: Dependency) -> str:
        if dependency.kind == "singleton":
            return "its user's earlier jobs of the same name to end"
        event = _AWAITED_EVENTS.get(dependency.kind)
        return f"{self._titled(dependency.job)} to {event}" if event else f'"{dependency.kind} {dependency.job}"'

    def _over_limit(self, breach: Breach, members: tuple[tuple[RunningJob, int], ...]) -> str:
        limit = breach.bound.limit
        wanted, used = (terms.limit_amount(limit, amount) for amount in (breach.wanted, breach.used))
        rule = terms.rule(breach.bound)
        if limit.measure == "spent":
            return f"{rule}. {used} are used or promised to running jobs, and it wants {wanted}."
        if breach.is_lasting:
            return f"{rule}, and it asks for {wanted}, so it can never start as it is."
        is_a_count = limit.resource == JOBS
        parts = (
            self._titled(job.id) + ("" if is_a_count else f" with {terms.limit_amount(limit, share)}")
            for job, share in members
        )
        by = f", by {words.listed(parts)}" if members else ""
        return f"{rule}. Taken: {used}{by}.{'' if is_a_count else f' It wants {wanted}.'}"

    def _kept(self, cause: causes.KeptForAnother, job: WaitingJob) -> str:
        scarcest = GPU if GPU in job.ask.total else CPU
        idle = f"{words.quantity(scarcest, cause.idle.of(scarcest))} idle on {words.listed(cause.nodes, most=3)}"
        when = f"is to start there at {self._clock(cause.at)}" if cause.is_planned else "may start there now"
        if not cause.is_planned and cause.at > self._now:
            when = f"may start there at {self._clock(cause.at)}"
        last = "" if job.id or job.priority else " A new job is taken to be last in line: see --priority."
        too_long = ", before this one would be done" if cause.at > self._now else ""
        return (
            f"There is room, with {idle}, but it {'is' if cause.is_planned else 'may be'} kept for "
            f"{self._titled(cause.other.id)}, which is ahead in the line and {when}{too_long}.{last}"
        )

    def _latest(self, latest: causes.LatestStart) -> str:
        match latest.after:
            case RunningJob(id=job_id):
                after = f", when {self._titled(job_id)} reaches its time limit"
            case WaitingJob(id=job_id):
                after = f", when {self._titled(job_id)} has had its turn"
            case AdvanceReservation() as reservation:
                after = f", when {self._reservation(reservation)} ends"
            case _:
                after = ""
        if latest.is_sure:
            return f"Unless another job gets ahead of it, it starts by {self._clock(latest.at)}{after}."
        return f"There is room for it by {self._clock(latest.at)}{after}, but other waiting jobs may take that first."

    def _offer(self, offer: causes.Offer, job: WaitingJob) -> str:
        length = f"for {terms.time_limit(job.minutes)}" if job.minutes else "with no time limit"
        place = f"in partition {job.partitions[0]} {length}"
        if offer.largest:
            size = words.resources(offer.largest)
            sentences = [f"The largest job of one node that would start now {place} has {size}, on {offer.node}."]
        else:
            sentences = [f"No job{' with such a GPU' if GPU in job.ask.total else ''} is sure to start now {place}."]
        if offer.sure_way and not offer.doubts:
            sentences.append(f"To be sure that yours starts, {self.change(offer.sure_way)}.")
        if flags := [doubt for doubt in offer.doubts if doubt.startswith("--")]:
            sentences.append(f"Give {words.listed(flags)}, or its limits are not known.")
        if others := [doubt for doubt in offer.doubts if doubt not in flags]:
            sentences.append(f"roomfor could not check: {words.listed(others, most=8)}.")
        if self.snapshot.slurm.preempts and not offer.largest:
            sentences.append("Slurm may preempt for it, which roomfor does not model.")
        return " ".join(sentences)


def _never_fits(cause: causes.NeverFits, job: WaitingJob) -> str:
    ask, place = job.ask, f"partition {cause.partition}"
    if not cause.matching:
        features = " or ".join("&".join(choice) for choice in ask.features)
        limited = f" with the features {features}" if features else " that it may use"
        return f"There is no node in {place}{limited}."
    if cause.large_enough:
        return f"Even when empty, {place} has only {words.counted(cause.large_enough, 'node')} that could take a part."
    need = ask.on_a_node(ask.least_tasks_per_node)
    over = sorted(need - cause.largest, key=display_order)
    if not over and ask.exclusive and (ask.memory_per_cpu or ask.memory_per_gpu):
        return f"With a whole node it needs the memory of every CPU or GPU there, and no node in {place} has that much."
    if not over:
        size = words.resources(need.only(lambda name: name != MEMORY or not ask.all_memory))
        return f"It needs {size} on one node, and no node that it may use in {place} has all of that."
    asked, most = (words.listed(words.quantity(name, size.of(name)) for name in over) for size in (need, cause.largest))
    return f"It needs {asked} on one node, but the most that it could get in {place} is {most}."


def _unexplained(job: WaitingJob, has_room: bool) -> str:
    plain = terms.meaning(job.reason)
    said = f'Slurm says "{job.reason}"{f": {plain}" if plain else ""}.'
    if has_room:
        return f"{said} roomfor sees room for it, so Slurm follows a rule or a job that roomfor cannot see."
    return f"{said} roomfor cannot confirm that from what it has read."
