"""The jobs that wait in the queues of one cohort, admitted in cycles as Kueue admits them."""

from bisect import insort
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from roomfor.core.schedulers.kueue.flavor_assigner import Assigner, Offer, Refusal
from roomfor.core.schedulers.kueue.preemption import Claimant
from roomfor.core.schedulers.kueue.quota_tree import Account, Usage, accounts_of
from roomfor.model.queues import AdmittedJob, Queue
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import PodSet, Work


class Applicant(NamedTuple):
    number: int  # its position in Snapshot.work
    work: Work
    queue: str  # the one that has the quota
    pod_sets: tuple[PodSet, ...]

    @property
    def turn(self) -> tuple[int, float, bool, int]:
        is_unsubmitted = not self.work.ids
        return -self.work.priority, -(self.work.waiting_seconds or 0), is_unsubmitted, self.number


class Line:
    """`offers` has the applicants that are admitted. It takes its own copy of the queues' accounts."""

    def __init__(self, queues: Iterable[Queue], applicants: Iterable[Applicant]) -> None:
        self.accounts = accounts_of(queues)
        self.waiting: defaultdict[str, list[Applicant]] = defaultdict(list)  # by queue, in turn
        for applicant in sorted(applicants, key=lambda each: each.turn):
            self.waiting[applicant.queue].append(applicant)
        self.offers: dict[int, Offer] = {}
        self.kept_for: dict[int, Applicant] = {}  # would fit, but for the quota that is kept for this other one
        self._assigner = Assigner()
        self._admitted_as: dict[int, AdmittedJob] = {}  # one that is then preempted does not apply again

    def answer(self, applicant: Applicant) -> Offer | Refusal:
        """As the quota stands now."""
        return self._assigner.assign(Claimant.of(self.accounts[applicant.queue], applicant.work), applicant.pod_sets)

    def _is_hopeless(self, applicant: Applicant) -> bool:
        return self._assigner.is_hopeless(
            Claimant.of(self.accounts[applicant.queue], applicant.work), applicant.pod_sets
        )

    def join(self, applicant: Applicant) -> None:
        insort(self.waiting[applicant.queue], applicant, key=lambda each: each.turn)

    def end(self, job: AdmittedJob) -> None:
        for account in self.accounts.values():
            for position, (other, usage) in enumerate(account.jobs):
                if other is job:
                    account.charge(usage, -1)
                    del account.jobs[position]
                    self.offers = {n: offer for n, offer in self.offers.items() if self._admitted_as[n] is not job}
                    self._assigner.forget()
                    return

    def admit(self, only: Collection[str] | None = None) -> None:
        """Until nothing more can be. A preemption may free more than it needs, so all are then tried again."""
        for _ in range(sum(map(len, self.waiting.values()))):
            lines = {
                name: deque(each for each in applicants if each.number not in self._admitted_as)
                for name, applicants in self.waiting.items()
                if only is None or name in only
            }
            has_preempted, has_moved = False, True
            while has_moved:
                has_moved, preempted = self._cycle(lines)
                has_preempted |= preempted
            if not has_preempted:
                return

    def _cycle(self, lines: Mapping[str, deque[Applicant]]) -> tuple[bool, bool]:
        """Each head is heard once, first those that do not borrow. Says whether any moved, and any preempted."""
        first = [line[0] for line in lines.values() if line]
        if all(self._is_hopeless(head) or isinstance(self.answer(head), Refusal) for head in first):
            passable = [head for head in first if not self.accounts[head.queue].policy.strict]
            for head in passable:
                lines[head.queue].popleft()
            return bool(passable), False
        heads = sorted(
            ((self.answer(head), head) for head in first), key=lambda head: (_borrows(head[0]), head[1].turn)
        )
        kept: list[tuple[Account, Usage, Applicant]] = []
        offers_left = sum(isinstance(answer, Offer) for answer, _ in heads)
        has_moved = has_preempted = has_admitted = False
        for answer, head in heads:
            account = self.accounts[head.queue]
            if isinstance(answer, Offer):
                offers_left -= 1
                if self._take(head, answer):
                    lines[head.queue].popleft()
                    has_moved = has_admitted = True
                    has_preempted |= bool(answer.victims)
                elif keepers := [keeper for _, usage, keeper in kept if usage.keys() & answer.usage.keys()]:
                    self.kept_for[head.number] = keepers[0]
                continue
            if offers_left and answer.claim and account.policy.reclaim != "any":
                # It could not take back what others borrow meanwhile, so for this cycle they may not.
                kept.append((account, _kept_for(account, answer.claim), head))
                account.charge(kept[-1][1])
            if not account.policy.strict:
                lines[head.queue].popleft()
                has_moved = True
        for account, usage, _ in kept:
            account.charge(usage, -1)
        if has_admitted:
            self._assigner.forget()
        return has_moved, has_preempted

    def _take(self, applicant: Applicant, offer: Offer) -> bool:
        account, work = self.accounts[applicant.queue], applicant.work
        if not all(any(job is each.job for job, _ in each.account.jobs) for each in offer.victims):
            return False
        for each in offer.victims:
            each.account.charge(each.usage, -1)
        fits = all(amount <= max(account.available(key), 0) for key, amount in offer.usage.items())
        for each in offer.victims:
            each.account.charge(each.usage)
        if fits:
            for each in offer.victims:
                self.end(each.job)
            account.charge(offer.usage)
            job = AdmittedJob(work.name, (), work.job, work.priority, work.waiting_seconds or 0)
            account.jobs.append((job, dict(offer.usage)))
            self.offers[applicant.number], self._admitted_as[applicant.number] = offer, job
        return fits


def _borrows(answer: Offer | Refusal) -> int:
    claim = answer if isinstance(answer, Offer) else answer.claim
    return claim.borrows if claim else 0


def _kept_for(account: Account, claim: Offer) -> Usage:
    """Up to its nominal quota, or if it would borrow, up to its borrowing limit."""
    kept = {}
    for key, amount in claim.usage.items():
        limit = account.borrowing_limit.get(key) if claim.borrows else 0
        kept[key] = amount if limit is None else max(min(amount, account.quota[key] + limit - account.used[key]), 0)
    return kept


class Lines:
    """All of a snapshot's applicants, by cohort. Those outside the view have positions past Snapshot.work."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.queues = {queue.name: queue for queue in snapshot.queues}
        accounts = accounts_of(snapshot.queues)
        self._root_of = {name: account.root.name for name, account in accounts.items()}
        self._members: defaultdict[str, list[Queue]] = defaultdict(list)
        for name, root in self._root_of.items():
            self._members[root].append(self.queues[name])
        self._applicants: defaultdict[str, list[Applicant]] = defaultdict(list)
        self.applicants: dict[int, Applicant] = {}
        self.kept_out: defaultdict[str, list[Applicant]] = defaultdict(list)  # by the one queue that is closed to them
        for index, work in enumerate((*snapshot.work, *snapshot.unshown_gangs)):
            ticket = work.ticket
            if not (ticket and work.count and ticket.active and (queue := self.target(ticket.queue))):
                continue
            applicant, closed = Applicant(index, work, queue.name, ticket.pod_sets), self.closed(ticket.queue)
            if not closed:
                self.applicants[index] = applicant
                self._applicants[self._root_of[queue.name]].append(applicant)
            elif len(closed) == 1:
                self.kept_out[closed[0].name].append(applicant)
        self._lines: dict[str, Line] = {}

    def target(self, name: str) -> Queue | None:
        """The queue whose quota a job gets by naming this one."""
        return next((queue for queue in self._path(name) if queue.policy), None)

    def closed(self, name: str) -> list[Queue]:
        return [queue for queue in self._path(name) if queue.closed]

    def members(self, queue: str) -> Sequence[Queue]:
        return self._members[self._root_of[queue]]

    def rivals(self, queue: str) -> Sequence[Applicant]:
        return self._applicants[self._root_of[queue]]

    def line(self, queue: str) -> Line:
        """Once all that can be admitted in the queue's cohort has been."""
        if (root := self._root_of[queue]) not in self._lines:
            self._lines[root] = Line(self._members[root], self._applicants[root])
            self._lines[root].admit()
        return self._lines[root]

    def _path(self, name: str) -> list[Queue]:
        queue = self.queues.get(name)
        above = self.queues.get(queue.parent or "") if queue and not queue.policy else None
        return [each for each in (queue, above) if each]
