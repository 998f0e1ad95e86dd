"""Which admitted jobs Kueue preempts to admit another, where fair sharing is off."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Self

from roomfor.core.schedulers.kueue.quota_tree import Account, Key, Usage
from roomfor.model.queues import AdmittedJob
from roomfor.model.resources import Amount
from roomfor.model.work import Work


class Claimant(NamedTuple):
    account: Account
    priority: int
    age_seconds: float

    @classmethod
    def of(cls, account: Account, work: Work) -> Self:
        """With only what its queue's policy looks at, so that more jobs are equal."""
        policy = account.policy
        priority = 0 if policy.within == policy.reclaim == "never" else work.priority
        return cls(account, priority, (work.waiting_seconds or 0) if policy.within == "lower_or_newer" else 0)


class Victim(NamedTuple):
    account: Account
    job: AdmittedJob
    usage: Usage


class _Candidate(NamedTuple):
    victim: Victim
    meeting: Account  # the lowest account above both it and the claimant
    is_owed: bool  # the claimant's side of that account stays within its own quota
    while_borrowing: bool  # it may be preempted even if the claimant then borrows


def most_reclaimable(claimant: Claimant, key: Key) -> Amount:
    """An upper bound, which spares most searches."""
    own = claimant.account
    accounts = own.root.subtree() if own.policy.reclaim != "never" else [own]
    borrowing = (each for each in accounts if each is own or (each.jobs and each.borrowed(key)))
    return sum(usage.get(key, 0) for each in borrowing for job, usage in each.jobs if _may_preempt(claimant, each, job))


def victims_for(claimant: Claimant, wanted: Usage, lacking: Collection[Key]) -> list[Victim]:
    """Empty if preempting cannot admit it."""
    own = claimant.account
    candidates = sorted(_candidates(claimant, wanted, lacking), key=lambda each: _rank(each, own))
    is_under_nominal = all(own.used[key] < own.quota[key] for key in lacking)
    if all(each.victim.account is own for each in candidates) or not (
        own.policy.preempts_to_borrow or is_under_nominal
    ):
        attempts = [True]
    elif own.policy.preempts_to_borrow or any(each.is_owed for each in candidates):
        attempts = [True, False]
    else:
        attempts = [False, True]
    for may_borrow in attempts if candidates else ():
        if victims := _attempt(own, candidates, wanted, lacking, may_borrow):
            return victims
    return []


def _attempt(
    own: Account, candidates: Sequence[_Candidate], wanted: Usage, lacking: Collection[Key], may_borrow: bool
) -> list[Victim]:
    """Takes candidates in order until it fits, and then gives back each that was not needed. Leaves all as it was."""

    def fits() -> bool:
        return all(n <= own.available(key) and (may_borrow or not own.borrowed(key, n)) for key, n in wanted.items())

    taken: list[Victim] = []
    for victim, meeting, _, while_borrowing in candidates:
        if victim.account is own or (
            (while_borrowing or not may_borrow) and _borrows(victim.account, meeting, lacking)
        ):
            victim.account.charge(victim.usage, -1)
            taken.append(victim)
            if fits():
                break
    needed = []
    is_enough = fits()
    for victim in reversed(taken):
        victim.account.charge(victim.usage)
        if is_enough and not fits():
            victim.account.charge(victim.usage, -1)
            needed.append(victim)
    for victim in needed:
        victim.account.charge(victim.usage)
    return needed


def _candidates(claimant: Claimant, wanted: Usage, lacking: Collection[Key]) -> Iterator[_Candidate]:
    own, policy = claimant.account, claimant.account.policy
    is_owed, rest, below = False, dict(wanted), None
    for meeting in own.lineage() if policy.reclaim != "never" else (own,):
        others = [each for child in meeting.children if child is not below for each in child.subtree()]
        for account in [own] if meeting is own else (each for each in others if _borrows(each, meeting, lacking)):
            for job, usage in account.jobs:
                if any(key in usage for key in lacking) and _may_preempt(claimant, account, job):
                    ceiling = policy.preempts_to_borrow_up_to
                    is_low = job.priority < claimant.priority and (ceiling is None or job.priority <= ceiling)
                    yield _Candidate(
                        Victim(account, job, usage), meeting, is_owed, is_owed or (policy.preempts_to_borrow and is_low)
                    )
        is_owed = is_owed or not any(meeting.borrowed(key, amount) for key, amount in rest.items())
        rest = {key: max(amount - meeting.kept_unused(key), 0) for key, amount in rest.items()}
        below = meeting


def _may_preempt(claimant: Claimant, account: Account, job: AdmittedJob) -> bool:
    if account.queue.closed:  # Kueue leaves an inactive queue's jobs alone
        return False
    policy = claimant.account.policy
    rule = policy.within if account is claimant.account else policy.reclaim
    if rule == "lower_or_newer" and job.priority == claimant.priority:
        return job.age_seconds < claimant.age_seconds
    return rule == "any" or (rule != "never" and job.priority < claimant.priority)


def _borrows(account: Account, meeting: Account, keys: Collection[Key]) -> bool:
    """Whether it, and each cohort between it and the meeting, is over its own quota."""
    for each in account.lineage():
        if each is meeting:
            break
        if not any(each.borrowed(key) for key in keys):
            return False
    return True


def _rank(candidate: _Candidate, own: Account) -> tuple[bool, bool, bool, int, float]:
    """Those that are leaving anyway, then borrowers, the lowest priority, and the one admitted last."""
    job = candidate.victim.job
    return not job.leaving, candidate.victim.account is own, not candidate.is_owed, job.priority, job.admitted_seconds
