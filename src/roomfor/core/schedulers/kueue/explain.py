"""Why a job that its queue admits whole, such as a Kueue Workload, has not been admitted."""

from collections.abc import Callable, Iterator

from roomfor.core.admission.allocation import Allocation
from roomfor.core.explain import causes
from roomfor.core.explain.verdict import Verdict
from roomfor.core.schedulers.kueue.admission import Applicant, Line, Lines
from roomfor.core.schedulers.kueue.flavor_assigner import Offer, Refusal, doubts_about
from roomfor.core.schedulers.kueue.quota_tree import Account, Key
from roomfor.core.schedulers.kueue.remedies import TicketRemedies
from roomfor.lazy import remembered
from roomfor.model.holders import Holder
from roomfor.model.resources import Resources
from roomfor.model.work import Ticket
from roomfor.spelling import nearest

_HOLDERS_LISTED = 5
_BORROWERS_NAMED = 3


def judge_tickets(allocation: Allocation, wants_evidence: Callable[[int], bool]) -> Iterator[Verdict]:
    """The longest waiting are first to have their remedies looked for."""
    everything = allocation.snapshot.work
    tickets = {
        index: work.ticket
        for index, work in enumerate(everything)
        if work.ticket and work.count and work.state == "held"
    }
    if not tickets:
        return
    lines = Lines(allocation.snapshot)
    judge, remedies = _Judge(lines), TicketRemedies(lines, allocation)
    for index in sorted(tickets, key=lambda index: -(everything[index].waiting_seconds or 0)):
        cause, *blockers = judge.causes_of(index, tickets[index])
        work, has_evidence = everything[index], wants_evidence(index) and not isinstance(cause, causes.Admissible)
        is_skipped = has_evidence and remedies.is_exhausted
        yield Verdict(
            index,
            work.count,
            cause,
            tuple(blockers),
            holders=judge.holders(cause) if has_evidence and isinstance(cause, causes.ShortOfShare) else (),
            remedies=remedies.of(index, work, cause) if has_evidence and not is_skipped else (),
            remedies_skipped=is_skipped,
        )


class _Judge:
    def __init__(self, lines: Lines) -> None:
        self._lines = lines

    def causes_of(self, index: int, ticket: Ticket) -> list[causes.Cause]:
        lines = self._lines
        if (applicant := lines.applicants.get(index)) is None:
            if ticket.queue not in lines.queues:
                return [causes.NoQueue(missing=True, near=self._near(ticket.queue))]
            return [causes.NoQueue(next(iter(lines.closed(ticket.queue)), None) if ticket.active else None)]
        queue, line = lines.queues[applicant.queue], lines.line(applicant.queue)
        turn = causes.Turn(queue, self._positions(queue.name)[index], len(line.waiting[queue.name]))
        if offer := line.offers.get(index):
            return [_admissible(turn, offer)]
        answer, head = line.answer(applicant), self._unadmitted(queue.name)[0]
        found: list[causes.Cause] = [self._refused(turn, line, answer)] if isinstance(answer, Refusal) else []
        blocker = head if queue.policy and queue.policy.strict and head is not applicant else line.kept_for.get(index)
        if blocker and (blocker is head or not found):
            behind = causes.Behind(turn, blocker.work, blocker.queue != queue.name)
            is_lasting = isinstance(answer, Refusal) and answer.is_lasting
            found = [*found, behind] if is_lasting else [behind, *found]
        if not found and isinstance(answer, Offer):  # it would be admitted, and then preempted at once
            return [causes.AdmissibleInDoubt(turn, answer)]
        return found

    def holders(self, cause: causes.ShortOfShare) -> tuple[Holder, ...]:
        passing = [each for each in cause.refusal.shortfalls if not each.is_lasting]
        if cause.refusal.is_lasting or not passing:
            return ()
        return self._holding(cause.turn.queue.name, passing[0].key)

    def _refused(self, turn: causes.Turn, line: Line, refusal: Refusal) -> causes.ShortOfShare:
        if refusal.is_lasting:
            return causes.BeyondShare(turn, refusal)
        keys = tuple(each.key for each in refusal.shortfalls if not each.is_lasting)
        return causes.ShortOfShare(turn, refusal, self._borrowers(line.accounts[turn.queue.name], keys))

    @remembered
    def _borrowers(self, own: Account, keys: tuple[Key, ...]) -> tuple[tuple[str, Resources], ...]:
        found = []
        for account in own.root.subtree():
            if account.queue.policy and account is not own and any(map(account.borrowed, keys)):
                parts = ((Resources({key[1]: account.borrowed(key)}), 1) for key in keys)
                found.append((account.name, Resources.total(parts)))
        return tuple(sorted(found, key=lambda each: -sum(each[1].values()))[:_BORROWERS_NAMED])

    @remembered
    def _holding(self, queue: str, key: Key) -> tuple[Holder, ...]:
        """The largest in its own queue and in those that borrow. Each stands on its queue, as a pod does on a node."""
        own = self._lines.line(queue).accounts[queue]
        accounts = (each for each in own.root.subtree() if each is own or each.borrowed(key))
        jobs = [(usage[key], job, account) for account in accounts for job, usage in account.jobs if key in usage]
        jobs.sort(key=lambda each: -each[0])
        return tuple(
            Holder(
                job.name,
                account.name,
                Resources({key[1]: held}),
                "admitted job",
                job=job.job,
                age_seconds=job.admitted_seconds,
            )
            for held, job, account in jobs[:_HOLDERS_LISTED]
        )

    @remembered
    def _unadmitted(self, queue: str) -> list[Applicant]:
        line = self._lines.line(queue)
        return [each for each in line.waiting[queue] if each.number not in line.offers]

    @remembered
    def _positions(self, queue: str) -> dict[int, int]:
        return {each.number: position for position, each in enumerate(self._lines.line(queue).waiting[queue], start=1)}

    @remembered
    def _near(self, wanted: str) -> str | None:
        namespace, _, name = wanted.partition("/")
        beside = [each.partition("/")[2] for each in self._lines.queues if each.startswith(f"{namespace}/")]
        near = nearest(name, beside) or (beside[0] if len(beside) == 1 else None)
        return near and f"{namespace}/{near}"


def _admissible(turn: causes.Turn, offer: Offer) -> causes.Admissible:
    if doubts_about(turn.queue, offer):
        return causes.AdmissibleInDoubt(turn, offer)
    return causes.AdmissibleByPreempting(turn, offer) if offer.victims else causes.Admissible(turn, offer)
