"""Which flavors a ClusterQueue gives a Workload, and whether it then fits, must preempt, or must wait."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from roomfor.core.placement.node_table import untolerated
from roomfor.core.schedulers.kueue.fair_sharing import find_fair_targets
from roomfor.core.schedulers.kueue.preemption import Preemption, Preemptor, Target, without
from roomfor.core.schedulers.kueue.quota_tree import FlavorResource, QuotaNode, Usage
from roomfor.core.schedulers.kueue.topology import Domains, Misfit, PodsToPlace
from roomfor.lazy import remembered
from roomfor.model.constraints import Taint
from roomfor.model.facts import Fact
from roomfor.model.kueue import MULTIKUEUE, PROVISIONING, Flavor, Placement, PodSet, Policy
from roomfor.model.resources import PODS, UNIT, Amount

_MOST_RETRIES = 20

# For a pod set's position and a resource group, the position of the flavor at which the next search starts.
_NextFlavors = dict[tuple[int, int], int]


class Shortfall(NamedTuple):
    flavor: str
    resource: str
    needed: Amount
    available: Amount  # with what may be borrowed. It may be negative
    potential: Amount  # if nothing ran
    own_unused: Amount  # of the queue's nominal quota

    @property
    def key(self) -> FlavorResource:
        return self.flavor, self.resource

    @property
    def is_lasting(self) -> bool:
        return self.needed > self.potential


class Assignment(NamedTuple):
    usage: Usage
    flavors: tuple[tuple[Flavor, ...], ...]  # for each pod set
    borrowing: int  # the height of the cohort that it borrows in. Zero: it does not borrow
    targets: Sequence[Target] = ()  # that it preempts
    counts: tuple[int, ...] = ()  # of each pod set, after a partial admission
    placed: Sequence[Placement] = ()
    doubts: tuple[Fact, ...] = ()  # what is not modelled, and could keep Kueue from making it


class Inadmissible(NamedTuple):
    shortfalls: tuple[Shortfall, ...] = ()  # in each flavor that it could use
    uncovered: str | None = None  # a resource for which the queue has no quota at all
    excluded: tuple[tuple[str, Taint | Fact | None], ...] = ()  # flavors that are ruled out. None: by its selector
    is_lasting: bool = False
    awaited: Assignment | None = None  # the quota that it would take once that is free
    misfit: Misfit | None = None  # in the topology of the flavor that it would get


class _Mode(IntEnum):
    NO_FIT = 0
    NO_CANDIDATES = 1  # it may preempt, but that would not be enough
    PREEMPT = 2
    RECLAIM = 3
    FIT = 4


class _Fit(NamedTuple):
    mode: _Mode
    borrowing: int


class _FlavorChoice(NamedTuple):
    """For one pod set and one resource group."""

    flavor: Flavor | None
    fit: _Fit
    next_flavor: int  # where Kueue goes on with its search, should the Workload not be admitted
    inadmissible: Inadmissible


class FlavorAssigner:
    """It remembers its answers, so it holds only until quota is taken or given back."""

    def __init__(self, domains: Domains) -> None:
        self._domains, self._preemption = domains, Preemption()

    @remembered
    def assign(self, preemptor: Preemptor, pod_sets: tuple[PodSet, ...]) -> Assignment | Inadmissible:
        whole = self._with_retries(preemptor, pod_sets, [pod_set.count for pod_set in pod_sets])
        return whole if isinstance(whole, Assignment) else self._partial_admission(preemptor, pod_sets) or whole

    def is_hopeless(self, preemptor: Preemptor, pod_sets: Sequence[PodSet]) -> bool:
        """A quick test that is right when it says yes. Most of a long queue fails it."""
        for pod_set in pod_sets:
            count = pod_set.count if pod_set.min_count is None else min(pod_set.min_count, pod_set.count)
            for resource, amount in pod_set.resources.items():
                if not self._could_get(preemptor, resource, amount * count):
                    return True
        return False

    def _could_get(self, preemptor: Preemptor, resource: str, amount: Amount) -> bool:
        """In any one flavor."""
        for flavor in preemptor.queue.resource_groups.get(resource, ()):
            lacking = amount - preemptor.queue.available(key := (flavor.name, resource))
            if lacking <= 0 or lacking <= self._most_reclaimable(preemptor, key):
                return True
        return not amount

    @remembered
    def _most_reclaimable(self, preemptor: Preemptor, key: FlavorResource) -> Amount:
        return self._preemption.most_reclaimable(preemptor, key)

    def _search_of(self, policy: Policy) -> Callable[..., list[Target]]:
        return find_fair_targets if policy.configuration.fair_sharing else self._preemption.find_targets

    def _partial_admission(self, preemptor: Preemptor, pod_sets: Sequence[PodSet]) -> Assignment | None:
        """With the most pods that fit. Each pod set gives up the same part of what it can spare."""
        spare = [0 if pod_set.min_count is None else max(pod_set.count - pod_set.min_count, 0) for pod_set in pod_sets]
        if not (all_spare := sum(spare)):
            return None

        def with_fewer(given_up: int) -> Assignment | None:
            counts = [
                pod_set.count - its_spare * given_up // all_spare
                for pod_set, its_spare in zip(pod_sets, spare, strict=True)
            ]
            answer = self._with_retries(preemptor, pod_sets, counts)
            return answer._replace(counts=tuple(counts)) if isinstance(answer, Assignment) else None

        fewest = bisect_left(range(all_spare + 1), True, lo=1, key=lambda given_up: with_fewer(given_up) is not None)
        return with_fewer(fewest) if fewest <= all_spare else None

    def _with_retries(
        self, preemptor: Preemptor, pod_sets: Sequence[PodSet], counts: Sequence[int]
    ) -> Assignment | Inadmissible:
        """After a failure Kueue tries again, with each search going on from the flavor at which it had stopped."""
        first, next_flavors = self._attempt(preemptor, pod_sets, counts, {})
        if isinstance(first, Assignment) or (len(pod_sets) == 1 and not self._domains.topologies):
            return first
        for _ in range(_MOST_RETRIES):
            if not any(next_flavors.values()):
                break
            answer, next_flavors = self._attempt(preemptor, pod_sets, counts, next_flavors)
            if isinstance(answer, Assignment):
                return answer
            if first.is_lasting and not answer.is_lasting:
                first = answer
        return first

    def _attempt(
        self, preemptor: Preemptor, pod_sets: Sequence[PodSet], counts: Sequence[int], next_flavors: _NextFlavors
    ) -> tuple[Assignment | Inadmissible, _NextFlavors]:
        queue, groups = preemptor.queue, preemptor.queue.resource_groups
        usage: defaultdict[FlavorResource, Amount] = defaultdict(int)
        choices: dict[tuple[int, int], _FlavorChoice] = {}
        given: list[tuple[Flavor, ...]] = []
        for position, (pod_set, count) in enumerate(zip(pod_sets, counts, strict=True)):
            asked = {resource: amount * count for resource, amount in pod_set.resources.items() if count}
            if PODS in groups:
                asked[PODS] = count * UNIT
            if uncovered := [resource for resource in asked if resource not in groups]:
                return Inadmissible(uncovered=min(uncovered), is_lasting=True), {}
            given.append(())
            for group, flavors in {groups[resource][0].group: groups[resource] for resource in asked}.items():
                part = {resource: amount for resource, amount in asked.items() if groups[resource][0].group == group}
                start = next_flavors.get((position, group), 0)
                choice = self._find_flavor(preemptor, pod_set, flavors, start, part, usage)
                if choice.flavor is None:
                    earlier = {place: made.next_flavor for place, made in choices.items() if place[0] < position}
                    return choice.inadmissible, earlier
                choices[position, group] = choice
                given[-1] += (choice.flavor,)
                for resource, amount in part.items():
                    usage[choice.flavor.name, resource] += amount
        borrowing = max((choice.fit.borrowing for choice in choices.values()), default=0)
        assignment = Assignment(dict(usage), tuple(given), borrowing)
        unfit = [choice for choice in choices.values() if choice.fit.mode is not _Mode.FIT]
        shortfalls = tuple(chain.from_iterable(choice.inadmissible.shortfalls for choice in unfit))
        lacking = [key for key, amount in usage.items() if amount > max(queue.available(key), 0)]
        next_flavors = {place: choice.next_flavor for place, choice in choices.items()}
        wanted = self._pods_to_place(queue.policy, pod_sets, counts, given)
        if isinstance(wanted, Fact):
            assignment = assignment._replace(doubts=(wanted,))
        elif wanted:
            return self._in_topology(preemptor, assignment, wanted, lacking, shortfalls), next_flavors
        if not lacking:
            return assignment, {}
        was_searched = len(lacking) == 1 and any(choice.fit.mode is _Mode.NO_CANDIDATES for choice in unfit)
        if not was_searched and (targets := self._search_of(queue.policy)(preemptor, usage, lacking)):
            return assignment._replace(targets=targets), {}
        return Inadmissible(shortfalls, awaited=assignment), next_flavors

    def _pods_to_place(
        self, policy: Policy, pod_sets: Sequence[PodSet], counts: Sequence[int], given: Sequence[Sequence[Flavor]]
    ) -> list[PodsToPlace] | Fact:
        """Those that have been given a flavor with a topology, or why their placement cannot be told."""
        wanted = []
        for pod_set, count, flavors in zip(pod_sets, counts, given, strict=True):
            with_topology = [flavor for flavor in flavors if flavor.topology]
            # Where the nodes come later, or are another cluster's, so does the placement.
            if not with_topology or {PROVISIONING, MULTIKUEUE} & {*policy.checks_on(with_topology).values()}:
                continue
            if len(with_topology) > 1 or None in policy.checks_on(with_topology).values():
                return Fact("topology")
            if with_topology[0].name not in self._domains.topologies:
                return Fact("topology", case=Fact("topology_not_seen"))
            if pod_set.topology and pod_set.topology.unmodelled:
                return Fact("topology", case=Fact("in_slices"))
            wanted.append(PodsToPlace(with_topology[0], pod_set, count))
        return wanted

    def _in_topology(
        self,
        preemptor: Preemptor,
        assignment: Assignment,
        wanted: Sequence[PodsToPlace],
        lacking: Sequence[FlavorResource],
        shortfalls: tuple[Shortfall, ...],
    ) -> Assignment | Inadmissible:
        """It needs room in the topology as well as quota, and may preempt for either."""
        now = self._domains.place(wanted)
        misfit = now if isinstance(now, Misfit) else None
        if not (lacking or isinstance(now, Misfit)):
            return assignment._replace(placed=now)
        at_best = self._domains.without_workloads().place(wanted)
        if isinstance(at_best, Misfit):
            if lasting := self._domains.bare().misfit(wanted):
                return Inadmissible(is_lasting=True, misfit=lasting._replace(is_lasting=True))
            return Inadmissible(shortfalls, misfit=misfit or at_best)

        def after(ended: Sequence[Target]) -> Domains:
            return self._domains.releasing([placement for target in ended for placement in target.workload.placed])

        flavors = {pods.flavor.name for pods in wanted}
        contested = [key for key in assignment.usage if key in lacking or key[0] in flavors]
        search = self._search_of(preemptor.queue.policy)
        if targets := search(preemptor, assignment.usage, contested, lambda ended: not after(ended).misfit(wanted)):
            placed = after(targets).place(wanted)
            assert not isinstance(placed, Misfit)
            return assignment._replace(targets=targets, placed=placed)
        return Inadmissible(shortfalls, awaited=assignment._replace(placed=at_best), misfit=misfit)

    def _find_flavor(
        self,
        preemptor: Preemptor,
        pod_set: PodSet,
        flavors: Sequence[Flavor],
        start: int,
        asked: dict[str, Amount],
        of_earlier_pod_sets: Usage,
    ) -> _FlavorChoice:
        queue, policy = preemptor.queue, preemptor.queue.policy
        own_labels_only = policy.configuration.matches_own_labels
        best_flavor, best_fit = None, _Fit(_Mode.NO_FIT, 0)
        shortfalls, is_lasting, next_flavor = [], True, 0
        excluded: list[tuple[str, Taint | Fact | None]] = []
        for position, flavor in enumerate(flavors[start:], start):
            taints = flavor.taints and untolerated(flavor.taints, (*pod_set.tolerations, *flavor.tolerations))
            obstacle = _topology_mismatch(pod_set, flavor, queue) or (taints[0] if taints else None)
            if obstacle or not matches_selector(pod_set, flavor, [flavor] if own_labels_only else flavors):
                excluded.append((flavor.name, obstacle))
                continue
            fits, short = [], []
            for resource, amount in asked.items():
                key = flavor.name, resource
                fit, shortfall = self._check(preemptor, key, of_earlier_pod_sets.get(key, 0) + amount)
                fits.append(fit)
                if shortfall:
                    short.append(shortfall)
            shortfalls += short
            is_lasting = is_lasting and any(shortfall.is_lasting for shortfall in short)
            worst = min(fits, key=lambda fit: _preference(fit, policy))
            if not _should_try_next_flavor(worst, policy):
                best_flavor, best_fit, next_flavor = flavor, worst, (position + 1) % len(flavors)
                break
            if worst.mode is not _Mode.NO_FIT and _preference(worst, policy) > _preference(best_fit, policy):
                best_flavor, best_fit = flavor, worst
        inadmissible = Inadmissible(tuple(shortfalls), None, tuple(excluded), is_lasting)
        return _FlavorChoice(best_flavor, best_fit, next_flavor, inadmissible)

    @remembered
    def _check(self, preemptor: Preemptor, key: FlavorResource, needed: Amount) -> tuple[_Fit, Shortfall | None]:
        available, potential, own_unused = self._figures(preemptor.queue, key)
        fit = _Fit(_Mode.NO_FIT, 0) if needed > potential else self._fit(preemptor, key, needed, available)
        return fit, None if fit.mode is _Mode.FIT else Shortfall(*key, needed, available, potential, own_unused)

    @remembered
    def _figures(self, queue: QuotaNode, key: FlavorResource) -> tuple[Amount, Amount, Amount]:
        return queue.available(key), queue.potential_available(key), max(queue.quota[key] - queue.used[key], 0)

    def _fit(self, preemptor: Preemptor, key: FlavorResource, needed: Amount, available: Amount) -> _Fit:
        queue = preemptor.queue
        lender = queue.lender(key, needed)
        borrowing = (lender or queue.root).height
        if needed <= max(available, 0):
            return _Fit(_Mode.FIT, borrowing)
        may_reclaim = needed <= queue.quota[key] or (lender is not None and lender.parent is not None)
        shares_fairly = queue.policy.configuration.fair_sharing and queue.policy.reclaim_within_cohort != "never"
        if not (may_reclaim or queue.policy.borrow_within_cohort or shares_fairly):
            return _Fit(_Mode.NO_FIT, borrowing)
        could_be_enough = needed <= available + self._most_reclaimable(preemptor, key)
        targets = self._search_of(queue.policy)(preemptor, {key: needed}, [key]) if could_be_enough else []
        if not targets:
            return _Fit(_Mode.NO_CANDIDATES, borrowing)
        if borrowing:
            with without(targets):
                borrowing = (queue.lender(key, needed) or queue.root).height
        return _Fit(_Mode.PREEMPT if any(target.queue is queue for target in targets) else _Mode.RECLAIM, borrowing)


def _topology_mismatch(pod_set: PodSet, flavor: Flavor, queue: QuotaNode) -> Fact | None:
    """In a queue whose flavors all have a topology, pods that ask for none are placed as if unconstrained."""
    request = pod_set.topology
    if request is None:
        return Fact("topology_only") if flavor.levels and not all(other.topology for other in queue.flavors) else None
    if not flavor.topology:
        return Fact("no_topology")
    is_missing = request.level and flavor.levels and request.level not in flavor.levels
    return Fact("no_such_level", level=request.level) if is_missing else None


def matches_selector(pod_set: PodSet, flavor: Flavor, group: Sequence[Flavor]) -> bool:
    """Only the labels that some flavor of the group sets are held against a selector."""
    return not all(pod_set.selectors) or any(
        all(
            term.accepts(flavor.labels.value(term.key))
            for term in selector.terms
            if any(term.key in other.labels for other in group)
        )
        for selector in pod_set.selectors
    )


def _preference(fit: _Fit, policy: Policy) -> tuple[bool, int, int]:
    """Higher is better."""
    is_possible = fit.mode is not _Mode.NO_FIT
    if policy.prefers_preempting:
        return is_possible, -fit.borrowing, fit.mode
    return is_possible, fit.mode, -fit.borrowing


def _should_try_next_flavor(fit: _Fit, policy: Policy) -> bool:
    if fit.mode <= _Mode.NO_CANDIDATES or (fit.borrowing and policy.next_flavor_before_borrowing):
        return True
    return fit.mode is not _Mode.FIT and policy.next_flavor_before_preempting
