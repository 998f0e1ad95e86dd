"""Which flavors a queue gives a job, and whether it then fits, must preempt, or must wait."""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from roomfor.core.placement.node_table import untolerated
from roomfor.core.schedulers.kueue.preemption import Claimant, Victim, most_reclaimable, victims_for
from roomfor.core.schedulers.kueue.quota_tree import Key, Usage
from roomfor.model.constraints import Selector, Taint, Term
from roomfor.model.queues import Flavor, Policy, Queue
from roomfor.model.resources import PODS, UNIT, Amount
from roomfor.model.work import Demand, PodSet, Work

_MOST_ATTEMPTS = 20


class Shortfall(NamedTuple):
    flavor: str
    resource: str
    needed: Amount
    available: Amount  # with what may be borrowed. It may be negative
    potential: Amount  # if nothing ran
    own_unused: Amount  # of the queue's nominal quota

    @property
    def key(self) -> Key:
        return self.flavor, self.resource

    @property
    def is_lasting(self) -> bool:
        return self.needed > self.potential


class Offer(NamedTuple):
    usage: Usage
    flavors: tuple[tuple[Flavor, ...], ...]  # for each pod set
    borrows: int  # how far up the cohorts it reaches
    victims: Sequence[Victim] = ()
    counts: tuple[int, ...] = ()  # of each pod set, where it is admitted with fewer pods than it asks for


class Refusal(NamedTuple):
    shortfalls: tuple[Shortfall, ...] = ()  # in each flavor that it could use
    uncovered: str | None = None  # a resource for which the queue has no quota at all
    excluded: tuple[tuple[str, Taint | None], ...] = ()  # flavors that a taint, or else its selector, rules out
    is_lasting: bool = False
    claim: Offer | None = None  # the quota that it would take once that is free, and that Kueue keeps others from


class _Mode(IntEnum):
    NO_FIT = 0
    NO_VICTIMS = 1
    PREEMPT = 2
    RECLAIM = 3
    FIT = 4


class _Prospect(NamedTuple):
    mode: _Mode
    borrows: int


class _Choice(NamedTuple):
    """Of a flavor, for one pod set and one group of resources."""

    flavor: Flavor | None
    prospect: _Prospect
    next_start: int  # where Kueue goes on with its search, should the job not be admitted
    refusal: Refusal


class Assigner:
    """What it remembers holds only until `forget` says that quota has been taken or given back."""

    def __init__(self) -> None:
        self._answers: dict[tuple[Claimant, tuple[PodSet, ...]], Offer | Refusal] = {}
        self._reclaimable: dict[tuple[Claimant, Key], Amount] = {}
        self._within_reach: dict[tuple[Claimant, str], Amount] = {}
        self._prospects: dict[tuple[Claimant, Key, Amount], _Prospect] = {}

    def forget(self) -> None:
        self._answers, self._reclaimable, self._within_reach, self._prospects = {}, {}, {}, {}

    def assign(self, claimant: Claimant, pod_sets: tuple[PodSet, ...]) -> Offer | Refusal:
        if (answer := self._answers.get((claimant, pod_sets))) is None:
            answer = self._with_every_start(claimant, pod_sets, [each.count for each in pod_sets])
            if isinstance(answer, Refusal):
                answer = self._in_part(claimant, pod_sets) or answer
            self._answers[claimant, pod_sets] = answer
        return answer

    def is_hopeless(self, claimant: Claimant, pod_sets: Sequence[PodSet]) -> bool:
        """A quick test that is right when it says yes. Most of a long queue fails it."""
        for pod_set in pod_sets:
            count = pod_set.count if pod_set.least is None else min(pod_set.least, pod_set.count)
            for name, amount in pod_set.resources.items():
                if (most := self._within_reach.get((claimant, name))) is None:
                    keys = [(flavor.name, name) for flavor in claimant.account.groups.get(name, ())]
                    reach = (claimant.account.available(key) + self._most_reclaimable(claimant, key) for key in keys)
                    most = self._within_reach[claimant, name] = max([0, *reach])
                if amount * count > most:
                    return True
        return False

    def _most_reclaimable(self, claimant: Claimant, key: Key) -> Amount:
        if (most := self._reclaimable.get((claimant, key))) is None:
            most = self._reclaimable[claimant, key] = most_reclaimable(claimant, key)
        return most

    def _in_part(self, claimant: Claimant, pod_sets: Sequence[PodSet]) -> Offer | None:
        """With the most pods that fit. Each pod set gives up the same part of what it can spare."""
        spare = [0 if each.least is None else max(each.count - each.least, 0) for each in pod_sets]
        best, low, high = None, 1, sum(spare)
        while low <= high:
            given_up = (low + high) // 2
            counts = [each.count - n * given_up // sum(spare) for each, n in zip(pod_sets, spare, strict=True)]
            if isinstance(answer := self._with_every_start(claimant, pod_sets, counts), Offer):
                best, high = answer._replace(counts=tuple(counts)), given_up - 1
            else:
                low = given_up + 1
        return best

    def _with_every_start(
        self, claimant: Claimant, pod_sets: Sequence[PodSet], counts: Sequence[int]
    ) -> Offer | Refusal:
        """After a failure Kueue tries again, with each search going on from the flavor at which it had stopped."""
        first, starts = self._attempt(claimant, pod_sets, counts, {})
        for _ in range(_MOST_ATTEMPTS if isinstance(first, Refusal) and len(pod_sets) > 1 else 0):
            if not any(starts.values()):
                break
            answer, starts = self._attempt(claimant, pod_sets, counts, starts)
            if isinstance(answer, Offer):
                return answer
        return first

    def _attempt(
        self, claimant: Claimant, pod_sets: Sequence[PodSet], counts: Sequence[int], starts: dict[tuple[int, int], int]
    ) -> tuple[Offer | Refusal, dict[tuple[int, int], int]]:
        account = claimant.account
        usage: defaultdict[Key, Amount] = defaultdict(int)
        choices: dict[tuple[int, int], _Choice] = {}
        for position, (pod_set, count) in enumerate(zip(pod_sets, counts, strict=True)):
            asked = {name: amount * count for name, amount in pod_set.resources.items() if count}
            if PODS in account.groups:
                asked[PODS] = count * UNIT
            if uncovered := [name for name in asked if name not in account.groups]:
                return Refusal(uncovered=min(uncovered), is_lasting=True), {}
            for group, flavors in {account.groups[name][0].group: account.groups[name] for name in asked}.items():
                part = {name: amount for name, amount in asked.items() if account.groups[name][0].group == group}
                choice = self._choose(claimant, pod_set, flavors, starts.get((position, group), 0), part, usage)
                if choice.flavor is None:
                    return choice.refusal, {
                        place: each.next_start for place, each in choices.items() if place[0] < position
                    }
                choices[position, group] = choice
                for name, amount in part.items():
                    usage[choice.flavor.name, name] += amount
        given = tuple(
            tuple(each.flavor for (at, _), each in choices.items() if at == position and each.flavor)
            for position in range(len(pod_sets))
        )
        offer = Offer(dict(usage), given, max((each.prospect.borrows for each in choices.values()), default=0))
        if not (lacking := [key for key, amount in usage.items() if amount > max(account.available(key), 0)]):
            return offer, {}
        is_hopeless = any(each.prospect.mode is _Mode.NO_VICTIMS for each in choices.values()) and len(lacking) == 1
        if not is_hopeless and (victims := victims_for(claimant, usage, lacking)):
            return offer._replace(victims=victims), {}
        short = tuple(
            one for each in choices.values() if each.prospect.mode is not _Mode.FIT for one in each.refusal.shortfalls
        )
        return Refusal(short, claim=offer), {place: each.next_start for place, each in choices.items()}

    def _choose(
        self,
        claimant: Claimant,
        pod_set: PodSet,
        flavors: Sequence[Flavor],
        start: int,
        asked: dict[str, Amount],
        taken: Usage,
    ) -> _Choice:
        account, policy = claimant.account, claimant.account.policy
        best: tuple[Flavor | None, _Prospect] = None, _Prospect(_Mode.NO_FIT, 0)
        shortfalls, excluded, is_lasting, next_start = [], [], True, 0
        for position, flavor in enumerate(flavors[start:], start):
            taints = flavor.taints and untolerated(flavor.taints, (*pod_set.tolerations, *flavor.tolerations))
            if taints or not _suits(pod_set, flavor, flavors):
                excluded.append((flavor.name, taints[0] if taints else None))
                continue
            prospects, short = [], []
            for name, amount in asked.items():
                key = flavor.name, name
                needed = taken.get(key, 0) + amount
                prospects.append(self._prospect(claimant, key, needed))
                if prospects[-1].mode is not _Mode.FIT:
                    unused = max(account.quota[key] - account.used[key], 0)
                    short.append(Shortfall(*key, needed, account.available(key), account.potential(key), unused))
            shortfalls += short
            is_lasting = is_lasting and any(each.is_lasting for each in short)
            prospect = min(prospects, key=lambda each: _merit(each, policy))
            if _ends_the_search(prospect, policy):
                best, next_start = (flavor, prospect), (position + 1) % len(flavors)
                break
            if prospect.mode and _merit(prospect, policy) > _merit(best[1], policy):
                best = flavor, prospect
        return _Choice(*best, next_start, Refusal(tuple(shortfalls), None, tuple(excluded), is_lasting))

    def _prospect(self, claimant: Claimant, key: Key, needed: Amount) -> _Prospect:
        if (known := self._prospects.get((claimant, key, needed))) is None:
            known = self._prospects[claimant, key, needed] = self._new_prospect(claimant, key, needed)
        return known

    def _new_prospect(self, claimant: Claimant, key: Key, needed: Amount) -> _Prospect:
        account = claimant.account
        if needed > account.potential(key):
            return _Prospect(_Mode.NO_FIT, 0)
        available, lender = account.available(key), account.lender(key, needed)
        borrows = (lender or account.root).height
        if needed <= max(available, 0):
            return _Prospect(_Mode.FIT, borrows)
        is_owed = needed <= account.quota[key] or (lender is not None and lender.parent is not None)
        if not (is_owed or account.policy.preempts_to_borrow):
            return _Prospect(_Mode.NO_FIT, borrows)
        could_help = needed <= available + self._most_reclaimable(claimant, key)
        if not (victims := victims_for(claimant, {key: needed}, [key]) if could_help else []):
            return _Prospect(_Mode.NO_VICTIMS, borrows)
        for each in victims:
            each.account.charge(each.usage, -1)
        borrows = (account.lender(key, needed) or account.root).height
        for each in victims:
            each.account.charge(each.usage)
        return _Prospect(_Mode.PREEMPT if any(each.account is account for each in victims) else _Mode.RECLAIM, borrows)


def doubts_about(queue: Queue, offer: Offer) -> tuple[str, ...]:
    """What is not modelled, and could keep the queue from making this offer."""
    topology = ("topology-aware placement",) if any(each.topology for given in offer.flavors for each in given) else ()
    return (*topology, *(queue.policy.unmodelled if queue.policy and offer.victims else ()))


def in_flavors(work: Work, offer: Offer) -> Work:
    """As it reaches the nodes: Kueue gives its pods the labels and tolerations of their flavors."""
    selectors = [
        Selector(Term(key, "in", (value,)) for flavor in given for key, value in flavor.labels.items())
        for given in offer.flavors
    ]
    gained = (each for given in offer.flavors for flavor in given for each in flavor.tolerations)
    pod_sets = work.ticket.pod_sets if work.ticket else ()
    own = (each for pod_set in pod_sets for each in pod_set.tolerations)
    work = replace(work, state="waiting", ticket=None, note=None, tolerations=tuple(dict.fromkeys((*own, *gained))))
    selectors = [selector & pod_set.selectors[0] for selector, pod_set in zip(selectors, pod_sets, strict=True)]
    if isinstance(work, Demand) or len(selectors) == 1:
        return replace(work, selector=selectors[0])
    if sum(each.count for each in pod_sets) != len(work.bundles):
        return work
    each_bundle = [
        selector for selector, pod_set in zip(selectors, pod_sets, strict=True) for _ in range(pod_set.count)
    ]
    return replace(work, bundle_selectors=tuple(each_bundle))


def _suits(pod_set: PodSet, flavor: Flavor, group: Sequence[Flavor]) -> bool:
    """Only the labels that some flavor of the group sets are held against a selector."""
    return not all(pod_set.selectors) or any(
        all(
            term.accepts(flavor.labels.value(term.key))
            for term in selector.terms
            if any(term.key in each.labels for each in group)
        )
        for selector in pod_set.selectors
    )


def _merit(prospect: _Prospect, policy: Policy) -> tuple[bool, int, int]:
    if policy.prefers_preempting:
        return bool(prospect.mode), -prospect.borrows, prospect.mode
    return bool(prospect.mode), prospect.mode, -prospect.borrows


def _ends_the_search(prospect: _Prospect, policy: Policy) -> bool:
    if prospect.mode <= _Mode.NO_VICTIMS or (prospect.borrows and policy.next_flavor_before_borrowing):
        return False
    return prospect.mode is _Mode.FIT or not policy.next_flavor_before_preempting
