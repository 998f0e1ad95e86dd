"""Changes that would get a job admitted. Each is tried on the whole cohort, with all that waits in it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from roomfor.core.admission.allocation import Allocation
from roomfor.core.explain import causes
from roomfor.core.explain.cluster import how_many
from roomfor.core.explain.verdict import (
    Activate,
    EndJobs,
    FewerPods,
    OpenQueue,
    QueueChange,
    RaiseFlavors,
    RelaxOrder,
    Remedy,
    Requeue,
)
from roomfor.core.schedulers.kubernetes.vacating import without_holders
from roomfor.core.schedulers.kueue.admission import Applicant, Line, Lines
from roomfor.core.schedulers.kueue.flavor_assigner import Offer, Refusal, Shortfall, doubts_about, in_flavors
from roomfor.core.schedulers.kueue.quota_tree import Key
from roomfor.model.holders import Holder
from roomfor.model.queues import AdmittedJob, Queue
from roomfor.model.resources import Amount, Limits
from roomfor.model.work import Gang, Work

# Applicants and queues heard in trials, after which no further job's remedies are looked for.
_EFFORT, _EFFORT_WHEN_CROWDED = 150_000, 10_000
_CROWDED = 1000  # applicants, whose reasons alone then take long
_TRIAL_OVERHEAD = 20
_MOST_ENDED = 8
_MOST_RAISES = 12
_MOST_WITHDRAWN = 3


class _Trial(NamedTuple):
    """A cohort after a change."""

    mine: Applicant
    queues: Sequence[Queue]
    rivals: Sequence[Applicant]
    ended: Sequence[AdmittedJob] = ()
    is_resubmitted: bool = False  # the job leaves its queue for a moment, in which others may pass

    def with_queue(self, queue: Queue) -> "_Trial":
        return self._replace(queues=[queue if each.name == queue.name else each for each in self.queues])


class TicketRemedies:
    def __init__(self, lines: Lines, allocation: Allocation) -> None:
        self._lines, self._allocation = lines, allocation
        self._spent = 0
        self._pods_of: defaultdict[str | None, list[Holder]] = defaultdict(list)
        for holder in allocation.snapshot.holders:
            self._pods_of[holder.job].append(holder)

    @property
    def is_exhausted(self) -> bool:
        return self._spent > (_EFFORT_WHEN_CROWDED if len(self._lines.applicants) > _CROWDED else _EFFORT)

    def of(self, index: int, work: Work, cause: causes.Cause) -> tuple[Remedy, ...]:
        found = []
        for change, trial in self._changes(index, work, cause):
            queue = self._lines.queues[trial.mine.queue]
            offer = self._sure_offer(trial)
            if offer and not doubts_about(queue, offer):
                found.append(Remedy(change, work.count, admits_only=not self._has_nodes(trial, offer)))
        return tuple(found)

    def _changes(self, index: int, work: Work, cause: causes.Cause) -> Iterator[tuple[QueueChange, _Trial]]:
        if isinstance(cause, causes.NoQueue):
            yield from self._getting_in_line(index, work, cause)
            return
        if not isinstance(cause, causes.ShortOfShare | causes.Behind):
            return
        queue, mine = cause.turn.queue, self._lines.applicants[index]
        if queue.policy is None or any(
            each.policy and each.policy.unmodelled for each in self._lines.members(queue.name)
        ):
            return  # who would get the quota is not known
        trial = self._trial(mine)
        if isinstance(cause, causes.Behind):
            yield from self._passing(trial, cause)
        elif not cause.refusal.is_lasting:
            yield from self._ending_jobs(trial)
        yield from self._raising(trial, queue, "borrowing_limit")
        yield from self._raising(trial, queue, "nominal")
        yield from self._with_fewer_pods(trial)

    def _trial(self, mine: Applicant) -> _Trial:
        """Kueue dates a job to the second, so the job in question is taken to be the last of its equals."""
        rivals = [each for each in self._lines.rivals(mine.queue) if each.number != mine.number]
        return _Trial(mine._replace(number=2**62), self._lines.members(mine.queue), rivals)

    def _getting_in_line(self, index: int, work: Work, cause: causes.NoQueue) -> Iterator[tuple[QueueChange, _Trial]]:
        lines, ticket = self._lines, work.ticket
        assert ticket is not None
        name = cause.near or ticket.queue
        obstacles = len(lines.closed(name)) + cause.missing + (not ticket.active)
        if (target := lines.target(name)) is None or obstacles > 1:
            return  # no one change is enough
        trial = self._trial(Applicant(index, work, target.name, ticket.pod_sets))
        if cause.near:
            yield Requeue(cause.near), trial
        elif cause.closed and cause.closed.opened_by:
            released = (each for each in lines.kept_out[cause.closed.name] if each.number != index)
            opened = trial.with_queue(replace(cause.closed, closed=None))
            yield OpenQueue(cause.closed), opened._replace(rivals=[*trial.rivals, *released])
        elif not cause.closed:
            yield Activate(), trial

    def _passing(self, trial: _Trial, cause: causes.Behind) -> Iterator[tuple[QueueChange, _Trial]]:
        head = next(each for each in trial.rivals if each.work is cause.head)
        blocked = self._lines.queues[head.queue]
        if blocked.policy and blocked.policy.strict:
            yield (
                RelaxOrder(blocked.name),
                trial.with_queue(replace(blocked, policy=replace(blocked.policy, strict=False))),
            )
        ahead = sorted(
            (each for each in trial.rivals if each.queue == head.queue and each.turn < trial.mine.turn),
            key=lambda each: each.turn,
        )
        gone = ahead if head.queue == trial.mine.queue else [head]
        if len(gone) <= _MOST_WITHDRAWN:
            rest = [each for each in trial.rivals if all(each is not other for other in gone)]
            yield EndJobs(waiting=tuple(each.work for each in gone)), trial._replace(rivals=rest)

    def _ending_jobs(self, trial: _Trial) -> Iterator[tuple[QueueChange, _Trial]]:
        """For each flavor that it could use, jobs are ended until it is admitted. The fewest win."""
        answer = self._lines.line(trial.mine.queue).answer(trial.mine)
        flavors = _by_flavor(answer.shortfalls) if isinstance(answer, Refusal) else {}
        possible = (name for name, short in flavors.items() if not any(each.is_lasting for each in short))
        found = [jobs for flavor in possible if (jobs := self._enough_jobs(trial, flavor))]
        found.sort(key=lambda jobs: (max(job.priority for job in jobs), len(jobs)))
        if jobs := next((jobs for jobs in found if self._sure_offer(trial._replace(ended=jobs))), []):
            yield EndJobs(tuple(jobs)), trial._replace(ended=jobs)

    def _enough_jobs(self, trial: _Trial, flavor: str) -> list[AdmittedJob]:
        jobs: list[AdmittedJob] = []
        while trial.mine.number not in (line := self._line(trial._replace(ended=jobs))).offers:
            answer = line.answer(trial.mine)
            flavors = _by_flavor(answer.shortfalls) if isinstance(answer, Refusal) else {}
            short = flavors.get(flavor) or next(iter(flavors.values()), None)
            if len(jobs) == _MOST_ENDED or not short or (job := _least_harmful(line, trial.mine, short[0])) is None:
                return []
            jobs.append(job)
        for job in jobs[:-1]:
            fewer = [each for each in jobs if each is not job]
            if self._sure_offer(trial._replace(ended=fewer)):
                jobs = fewer
        return jobs

    def _raising(
        self, trial: _Trial, queue: Queue, setting: Literal["nominal", "borrowing_limit"]
    ) -> Iterator[tuple[QueueChange, _Trial]]:
        """By what it lacks, and again by as much as jobs ahead of it would take."""
        raised: dict[Key, Amount] = {}
        line = self._lines.line(queue.name)
        for _ in range(_MOST_RAISES):
            blocked = next(
                iter(each for each in line.waiting[queue.name] if each.number not in line.offers), trial.mine
            )
            answer = line.answer(blocked if queue.policy and queue.policy.strict else trial.mine)
            if isinstance(answer, Offer) or not answer.shortfalls:
                return
            flavors = _by_flavor(answer.shortfalls)
            chosen = min(flavors, key=lambda name: (all(key[0] != name for key in raised), _lack(flavors[name])))
            limits = dict(getattr(next(each for each in queue.flavors if each.name == chosen), setting).items())
            for each in flavors[chosen]:
                account = line.accounts[queue.name]
                is_the_bound = (
                    each.resource in limits and account.borrowed(each.key, each.needed) > limits[each.resource]
                )
                if setting == "borrowing_limit" and not is_the_bound:
                    return
                lacking = each.needed - each.available
                limits[each.resource] = raised[each.key] = limits.get(each.resource, 0) + lacking
            changed = (
                replace(each, **{setting: Limits(limits)}) if each.name == chosen else each for each in queue.flavors
            )
            queue = replace(queue, flavors=tuple(changed))
            trial = trial.with_queue(queue)
            if trial.mine.number in (line := self._line(trial)).offers:
                to = {name: Limits({key[1]: n for key, n in raised.items() if key[0] == name}) for name, _ in raised}
                yield RaiseFlavors(queue.name, setting, tuple(to.items())), trial
                return

    def _with_fewer_pods(self, trial: _Trial) -> Iterator[tuple[QueueChange, _Trial]]:
        """The job must be submitted again, and is then the newest."""
        work = trial.mine.work
        if len(trial.mine.pod_sets) != 1 or not isinstance(work, Gang) or work.ticket is None:
            return
        (pod_set,) = trial.mine.pod_sets
        line, low, high = self._lines.line(trial.mine.queue), 0, pod_set.count - 1
        while low < high:
            middle = (low + high + 1) // 2
            answer = line.answer(trial.mine._replace(pod_sets=(replace(pod_set, count=middle),)))
            low, high = (middle, high) if isinstance(answer, Offer) and not answer.victims else (low, middle - 1)
        if low:
            fewer = (replace(pod_set, count=low),)
            smaller = replace(
                work, bundles=work.bundles[:low], waiting_seconds=None, ticket=replace(work.ticket, pod_sets=fewer)
            )
            yield (
                FewerPods(low),
                trial._replace(mine=trial.mine._replace(work=smaller, pod_sets=fewer), is_resubmitted=True),
            )

    def _line(self, trial: _Trial, *, one_by_one: bool = False, strict_first: bool = False) -> Line:
        line = Line(trial.queues, trial.rivals)
        if one_by_one and trial.is_resubmitted:
            line.admit()
        line.join(trial.mine)
        strict = {each.name for each in trial.queues if each.policy and each.policy.strict}
        batches = [[job] for job in trial.ended] if one_by_one and trial.ended else [trial.ended]
        for batch in batches:
            for job in batch:
                line.end(job)
            if strict_first:
                line.admit(strict)
            line.admit()
            self._spent += len(trial.rivals) + 3 * len(trial.queues) + _TRIAL_OVERHEAD
        return line

    def _sure_offer(self, trial: _Trial) -> Offer | None:
        """Kueue may see changes one at a time. It also retries the head of a strict queue before it wakes others."""
        has_strict = any(each.policy and each.policy.strict for each in trial.queues)
        offer = None
        for one_by_one in (False, True) if len(trial.ended) > 1 or trial.is_resubmitted else (False,):
            for strict_first in (False, True) if has_strict and len(trial.queues) > 1 else (False,):
                offer = self._line(trial, one_by_one=one_by_one, strict_first=strict_first).offers.get(
                    trial.mine.number
                )
                if offer is None:
                    return None
        return offer

    def _has_nodes(self, trial: _Trial, offer: Offer) -> bool:
        """Whether its pods then fit, in the room that is free and that the ended jobs leave."""
        allocation = self._allocation
        if allocation.snapshot.partial and not allocation.usable:
            return True  # nothing is known against it
        work = in_flavors(trial.mine.work, offer)
        if how_many(allocation.room, work):
            return True
        ended = [*trial.ended, *(victim.job for victim in offer.victims)]
        pods = [pod for job in ended for pod in self._pods_of[job.job]]
        return bool(pods and how_many(Allocation(without_holders(allocation.snapshot, pods)).room, work))


def _by_flavor(shortfalls: Sequence[Shortfall]) -> dict[str, list[Shortfall]]:
    flavors = defaultdict(list)
    for each in {each.key: each for each in shortfalls}.values():
        flavors[each.flavor].append(each)
    return flavors


def _lack(shortfalls: Sequence[Shortfall]) -> float:
    return sum((each.needed - each.available) / each.needed for each in shortfalls)


def _least_harmful(line: Line, mine: Applicant, short: Shortfall) -> AdmittedJob | None:
    """Of the jobs whose end gives it more: the lowest priority, a borrower's, and the closest to what it lacks.

    The jobs of another queue that stays within its own quota come last.
    """
    own, lacking = line.accounts[mine.queue], short.needed - short.available
    options = []
    for account in own.root.subtree():
        is_within_its_right = account is not own and not account.borrowed(short.key)
        for job, usage in account.jobs:
            if job.holds and short.key in usage:  # one without holds is admitted only in this trial
                account.charge(usage, -1)
                gain = own.available(short.key) - short.available
                account.charge(usage)
                if gain > 0:
                    options.append(
                        (
                            (is_within_its_right, job.priority, -min(gain, lacking), account is own, usage[short.key]),
                            job,
                        )
                    )
    return min(options, key=lambda option: option[0])[1] if options else None
