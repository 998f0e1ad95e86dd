"""Changes that would get a Workload admitted. Each is tried on the whole cohort, with all that is pending in it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from roomfor.core.admission.allocation import Allocation
from roomfor.core.explain.causes import Cause
from roomfor.core.explain.changes import Change, Remedy
from roomfor.core.explain.cluster import how_many
from roomfor.core.schedulers.kueue import causes
from roomfor.core.schedulers.kueue.admission import Outcomes, doubts_in
from roomfor.core.schedulers.kueue.cohort import Cohort, PendingWorkload
from roomfor.core.schedulers.kueue.flavor_assigner import Assignment, Inadmissible, Shortfall
from roomfor.core.schedulers.kueue.pods import admitted_pods, without_pods_of
from roomfor.core.schedulers.kueue.quota_tree import FlavorResource
from roomfor.core.schedulers.kueue.topology import Misfit, PodsToPlace
from roomfor.model.kueue import AdmittedWorkload, KueueWork, Placement, TopologyRequest
from roomfor.model.queues import Queue
from roomfor.model.resources import Amount, Limits
from roomfor.model.work import Gang, Work

# The most effort to spend on trials for one answer, counted in Workloads and queues. Later Workloads get no remedies.
_MOST_EFFORT = 150_000
_MOST_EFFORT_WHEN_CROWDED = 10_000
_CROWDED = 1000  # pending Workloads. With so many, their reasons alone take long
_EFFORT_OF_A_TRIAL = 20
_MOST_ADMITTED_ENDED = 8
_MOST_PENDING_ENDED = 3
_MOST_DOMAINS_TRIED = 3
_MOST_RAISES = 12
_LAST_OF_ITS_EQUALS = 2**62


class _Trial(NamedTuple):
    """A cohort after a change."""

    workload: PendingWorkload
    queues: Sequence[Queue]
    others: Sequence[PendingWorkload]
    ended: Sequence[AdmittedWorkload] = ()
    is_resubmitted: bool = False  # the Workload leaves its queue for a moment, in which others may pass

    def with_queue(self, changed: Queue) -> "_Trial":
        return self._replace(queues=[changed if queue.name == changed.name else queue for queue in self.queues])


_Proposals = Iterator[tuple[Change, _Trial]]


class WorkloadRemedies:
    def __init__(self, outcomes: Outcomes, allocation: Allocation) -> None:
        self._outcomes, self._admission, self._allocation = outcomes, outcomes.admission, allocation
        self._effort = 0
        self._runs: dict[Hashable, tuple[_Trial, Cohort]] = {}  # the trial keeps alive the objects that its key names

    @property
    def is_exhausted(self) -> bool:
        return self._effort > (_MOST_EFFORT_WHEN_CROWDED if len(self._admission.pending) > _CROWDED else _MOST_EFFORT)

    def of(self, index: int, work: Work, cause: Cause) -> tuple[Remedy, ...]:
        found = []
        for change, trial in self._proposals(index, work, cause):
            assignment = self._sure_assignment(trial)
            if assignment and not doubts_in(assignment, self._admission.before[trial.workload.cluster_queue].policy):
                found.append(Remedy(change, work.count, admits_only=not self._fits_the_nodes(trial, assignment)))
        return tuple(found)

    def _proposals(self, index: int, work: Work, cause: Cause) -> _Proposals:
        if isinstance(cause, causes.NotConsidered):
            yield from self._getting_considered(index, work, cause)
        if not isinstance(cause, causes.InsufficientQuota | causes.BehindHead | causes.NoDomain):
            return
        trial = self._trial(self._admission.pending[index])
        if any(queue.kueue.policy and queue.kueue.policy.unmodelled for queue in trial.queues):
            return  # who would get the quota is not known
        if isinstance(cause, causes.BehindHead):
            yield from self._passing_the_head(trial, cause)
        elif isinstance(cause, causes.NoDomain):
            yield from self._freeing_a_domain(trial, cause.misfit)
            yield from self._preferring_the_level(trial, cause.misfit)
        elif not cause.inadmissible.is_lasting:
            yield from self._ending_workloads(trial)
        yield from self._raising_quota(trial, cause.queue, "borrowing_limit")
        yield from self._raising_quota(trial, cause.queue, "nominal")
        yield from self._with_fewer_pods(trial)

    def _trial(self, workload: PendingWorkload) -> _Trial:
        """Kueue dates a Workload to the second, so the one in question is taken to be the last of its equals."""
        queue = workload.cluster_queue
        others = [other for other in self._admission.pending_beside(queue) if other.number != workload.number]
        place = workload.queue_order()[:2]
        if any(other.queue_order()[:2] == place for other in others):
            workload = workload._replace(number=_LAST_OF_ITS_EQUALS)
        return _Trial(workload, self._admission.queues_beside(queue), others)

    def _getting_considered(self, index: int, work: Work, cause: causes.NotConsidered) -> _Proposals:
        admission, workload = self._admission, work.kueue.workload
        assert workload is not None
        name = cause.near or workload.queue
        obstacles = len(admission.closed(name)) + [cause.missing, not workload.active].count(True)
        cluster_queue = admission.cluster_queue_of(name)
        if cluster_queue is None or obstacles > 1:
            return  # no one change is enough
        trial = self._trial(admission.as_pending(index, work, cluster_queue.name))
        if cause.near:
            yield causes.ChangeQueue(cause.near), trial
        elif cause.closed is None:
            yield causes.Activate(), trial
        elif cause.closed.kueue.opened_by:
            let_in = [other for other in admission.kept_out.get(cause.closed.name, ()) if other.number != index]
            opened = trial.with_queue(replace(cause.closed, closed=None))
            yield causes.OpenQueue(cause.closed), opened._replace(others=[*trial.others, *let_in])

    def _passing_the_head(self, trial: _Trial, cause: causes.BehindHead) -> _Proposals:
        head = next(other for other in trial.others if other.work is cause.head)
        blocked = self._admission.queues[head.cluster_queue]
        if (policy := blocked.kueue.policy) and policy.strict_fifo:
            relaxed = replace(blocked, kueue=replace(blocked.kueue, policy=replace(policy, strict_fifo=False)))
            yield causes.UseBestEffortFifo(blocked.name), trial.with_queue(relaxed)
        ahead = [head]
        if not cause.elsewhere:
            own_order = trial.workload.queue_order()
            ahead = [
                other
                for other in trial.others
                if other.cluster_queue == blocked.name and other.queue_order() < own_order
            ]
            ahead.sort(key=PendingWorkload.queue_order)
        if len(ahead) <= _MOST_PENDING_ENDED:
            gone = {other.number for other in ahead}
            rest = [other for other in trial.others if other.number not in gone]
            yield causes.Deactivate(pending=tuple(other.work for other in ahead)), trial._replace(others=rest)

    def _ending_workloads(self, trial: _Trial) -> _Proposals:
        """For each flavor that it could use, Workloads are ended until it is admitted. The least harm wins."""
        answer = self._outcomes.cohort_of(trial.workload.cluster_queue).assign(trial.workload)
        possible = [
            name for name, short in _by_flavor(answer).items() if not any(shortfall.is_lasting for shortfall in short)
        ]
        found = filter(None, [self._enough_to_end(trial, flavor) for flavor in possible])
        yield from self._first_that_works(trial, sorted(found, key=_harm))

    def _enough_to_end(self, trial: _Trial, flavor: str) -> list[AdmittedWorkload]:
        ended: list[AdmittedWorkload] = []
        cohort = self._run(trial)
        while trial.workload.number not in cohort.assignments:
            by_flavor = _by_flavor(cohort.assign(trial.workload))
            short = by_flavor.get(flavor) or next(iter(by_flavor.values()), None)
            if not short or len(ended) == _MOST_ADMITTED_ENDED:
                return []
            if (another := _least_harmful(cohort, trial.workload, short[0])) is None:
                return []
            ended.append(another)
            cohort = self._run(trial._replace(ended=ended))
        for spared in ended[:-1]:
            fewer = [workload for workload in ended if workload is not spared]
            if self._sure_assignment(trial._replace(ended=fewer)):
                ended = fewer
        return ended

    def _freeing_a_domain(self, trial: _Trial, misfit: Misfit) -> _Proposals:
        """In each domain that could hold it, Workloads of any queue are ended until it does. The least harm wins."""
        domains = self._outcomes.cohort_of(trial.workload.cluster_queue).domains
        topology, level = domains.topologies[misfit.flavor], misfit.level
        wanted = [PodsToPlace(topology.flavor, pod_set, pod_set.count) for pod_set in trial.workload.pod_sets]
        inside: defaultdict[object, list[AdmittedWorkload]] = defaultdict(list)
        for workload in (workload for queue in self._admission.queues.values() for workload in queue.kueue.admitted):
            own = (placement for placement in workload.placed if placement.flavor == misfit.flavor)
            for domain in {topology.domain_of(placement, level) for placement in own}:
                inside[domain].append(workload)
        levels = {pod_set.topology.level for pod_set in trial.workload.pod_sets if pod_set.topology}
        if misfit.is_lasting or not levels <= {None, *topology.levels}:
            return

        def fits(ended: Sequence[AdmittedWorkload]) -> bool:
            self._effort += 1
            freed: list[Placement] = [placement for workload in ended for placement in workload.placed]
            return domains.releasing(freed).misfit(wanted) is None

        found = []
        for _, ended in sorted(inside.items(), key=str):
            if fits(ended):
                for spared in sorted(ended, key=lambda workload: (-workload.priority, -workload.admitted_seconds)):
                    fewer = [workload for workload in ended if workload is not spared]
                    ended = fewer if fewer and fits(fewer) else ended
                found.append(ended)
        few = sorted((ended for ended in found if len(ended) <= _MOST_ADMITTED_ENDED), key=_harm)
        yield from self._first_that_works(trial, few[:_MOST_DOMAINS_TRIED])

    def _first_that_works(self, trial: _Trial, options: Iterable[Sequence[AdmittedWorkload]]) -> _Proposals:
        root = self._admission.root_of(trial.workload.cluster_queue)
        own = {id(workload) for queue in trial.queues for workload in queue.kueue.admitted}
        for ended in options:
            if any(workload.placed for workload in ended) and self._admission.shares_a_topology(root):
                continue
            # Kueue tries a cohort's Workloads again only when one of that cohort ends.
            if not any(id(workload) in own for workload in ended):
                continue
            # Their pods stop in any order, and another job may take what is freed before the last of them has gone.
            turns = ([*ended[first:], *ended[:first]] for first in range(len(ended)))
            if all(self._sure_assignment(trial._replace(ended=turn)) for turn in turns):
                yield causes.Deactivate(tuple(ended)), trial._replace(ended=ended)
                return

    def _preferring_the_level(self, trial: _Trial, misfit: Misfit) -> _Proposals:
        """The job must be submitted again, and is then the newest."""
        pending = trial.workload
        if misfit.level and misfit.in_all >= misfit.pods:
            strict, eased = TopologyRequest(misfit.level, required=True), TopologyRequest(misfit.level)
            pod_sets = (replace(one, topology=eased) if one.topology == strict else one for one in pending.pod_sets)
            resubmitted = pending._replace(work=replace(pending.work, waiting_seconds=None), pod_sets=tuple(pod_sets))
            yield causes.PreferLevel(misfit.level), trial._replace(workload=resubmitted, is_resubmitted=True)

    def _raising_quota(self, trial: _Trial, queue: Queue, setting: causes.QuotaSetting) -> _Proposals:
        """By what it lacks, and again by as much as the Workloads ahead of it would take."""
        raised: dict[FlavorResource, Amount] = {}
        cohort = self._outcomes.cohort_of(queue.name)
        for _ in range(_MOST_RAISES):
            node = cohort.nodes[queue.name]
            in_front = cohort.unadmitted(queue.name) if node.policy.strict_fifo else []
            by_flavor = _by_flavor(cohort.assign(in_front[0] if in_front else trial.workload))
            if not by_flavor:
                return
            raised_flavors = {flavor for flavor, _ in raised}
            chosen = min(by_flavor, key=lambda name: (name not in raised_flavors, _relative_lack(by_flavor[name])))
            limits = dict(getattr(next(flavor for flavor in node.flavors if flavor.name == chosen), setting).items())
            for short in by_flavor[chosen]:
                limit = limits.get(short.resource)
                is_the_bound = limit is not None and node.borrowed(short.key, short.needed) > limit
                if setting == "borrowing_limit" and not is_the_bound:
                    return
                limits[short.resource] = raised[short.key] = (limit or 0) + short.needed - short.available
            flavors = (
                replace(other, **{setting: Limits(limits)}) if other.name == chosen else other for other in node.flavors
            )
            trial = trial.with_queue(replace(queue, kueue=replace(queue.kueue, flavors=tuple(flavors))))
            cohort = self._run(trial)
            if trial.workload.number in cohort.assignments:
                to: defaultdict[str, dict[str, Amount]] = defaultdict(dict)
                for (flavor, resource), amount in raised.items():
                    to[flavor][resource] = amount
                yield causes.RaiseFlavorQuota(queue, setting, tuple((name, Limits(to[name])) for name in to)), trial
                return

    def _with_fewer_pods(self, trial: _Trial) -> _Proposals:
        """The job must be submitted again, and is then the newest."""
        pending = trial.workload
        if len(pending.pod_sets) != 1 or not isinstance(pending.work, Gang):
            return
        cohort = self._outcomes.cohort_of(pending.cluster_queue)

        def is_too_many(count: int) -> bool:
            answer = cohort.assign(pending._replace(pod_sets=(replace(pending.pod_sets[0], count=count),)))
            return isinstance(answer, Inadmissible) or bool(answer.targets)

        if most := bisect_left(range(1, pending.pod_sets[0].count), True, key=is_too_many):
            smaller = with_pod_count(pending, most)
            resubmitted = smaller._replace(work=replace(smaller.work, waiting_seconds=None))
            yield causes.FewerPods(most), trial._replace(workload=resubmitted, is_resubmitted=True)

    def _run(self, trial: _Trial, *, one_by_one: bool = False, strict_first: bool = False) -> Cohort:
        """Many Workloads are helped by the same change, so each trial is run once."""
        pending = frozenset((one.number, id(one.work), id(one.pod_sets)) for one in (trial.workload, *trial.others))
        resubmitted = trial.is_resubmitted and trial.workload.number
        ended = tuple(map(id, trial.ended)) if one_by_one else frozenset(map(id, trial.ended))
        key = pending, tuple(map(id, trial.queues)), ended, resubmitted, one_by_one, strict_first
        if key not in self._runs:
            self._runs[key] = trial, self._scheduled(trial, one_by_one, strict_first)
        return self._runs[key][1]

    def _scheduled(self, trial: _Trial, one_by_one: bool, strict_first: bool) -> Cohort:
        cohort = Cohort(trial.queues, trial.others, self._admission.domains)
        if one_by_one and trial.is_resubmitted:
            cohort.schedule()
        cohort.add(trial.workload)
        batches = [[workload] for workload in trial.ended] if one_by_one and trial.ended else [trial.ended]
        for batch in batches:
            for workload in batch:
                cohort.finish(workload)
            if strict_first:
                cohort.schedule(only={name for name, node in cohort.nodes.items() if node.policy.strict_fifo})
            cohort.schedule()
            self._effort += len(trial.others) + 3 * len(trial.queues) + _EFFORT_OF_A_TRIAL
        return cohort

    def _sure_assignment(self, trial: _Trial) -> Assignment | None:
        """Kueue may see changes one at a time. It also retries the head of a strict queue before it wakes others."""
        has_steps = len(trial.ended) > 1 or trial.is_resubmitted
        has_strict = any(queue.kueue.policy and queue.kueue.policy.strict_fifo for queue in trial.queues)
        assignment = None
        readings = self._admission.readings(trial.queues, [trial.workload, *trial.others])
        steps = (False, True) if has_steps else (False,)
        orders = (False, True) if has_strict and len(trial.queues) > 1 else (False,)
        sizings = [trial]
        root = self._admission.root_of(trial.workload.cluster_queue)
        if self._admission.depends_on_sizes(root, [trial.workload, *trial.others]):
            others = [other.by_quota_sizes() for other in trial.others]
            sizings.insert(0, trial._replace(workload=trial.workload.by_quota_sizes(), others=others))
        for sized, queues, one_by_one, strict_first in product(sizings, readings, steps, orders):
            cohort = self._run(sized._replace(queues=queues), one_by_one=one_by_one, strict_first=strict_first)
            if (assignment := cohort.assignments.get(trial.workload.number)) is None:
                return None
        return assignment

    def _fits_the_nodes(self, trial: _Trial, assignment: Assignment) -> bool:
        """In the room that is free, and that the ended Workloads leave."""
        allocation = self._allocation
        policy = self._admission.before[trial.workload.cluster_queue].policy
        has_checks = policy.checks_on([flavor for flavors in assignment.flavors for flavor in flavors])
        if has_checks or (allocation.snapshot.partial and not allocation.usable):
            return True  # nothing is known against it
        pods = admitted_pods(trial.workload.work, assignment, trial.workload.cluster_queue)
        if how_many(allocation.room, pods):
            return True
        after = without_pods_of(
            allocation.snapshot, [*trial.ended, *(target.workload for target in assignment.targets)]
        )
        return after is not allocation.snapshot and how_many(Allocation(after).room, pods) > 0


def with_pod_count(pending: PendingWorkload, count: int) -> PendingWorkload:
    """For a Workload of one pod set."""
    work, pod_sets = pending.work, (replace(pending.pod_sets[0], count=count),)
    assert isinstance(work, Gang) and work.kueue.workload is not None
    work = replace(
        work, bundles=work.bundles[:1] * count, kueue=KueueWork(replace(work.kueue.workload, pod_sets=pod_sets))
    )
    return pending._replace(work=work, pod_sets=pod_sets)


def _by_flavor(answer: Assignment | Inadmissible) -> dict[str, list[Shortfall]]:
    """What it lacks. Of several pod sets, the last needs the most."""
    by_flavor = defaultdict(list)
    if isinstance(answer, Inadmissible):
        for shortfall in {shortfall.key: shortfall for shortfall in answer.shortfalls}.values():
            by_flavor[shortfall.flavor].append(shortfall)
    return by_flavor


def _harm(ended: Sequence[AdmittedWorkload]) -> tuple[int, int]:
    return max(workload.priority for workload in ended), len(ended)


def _relative_lack(shortfalls: Sequence[Shortfall]) -> float:
    return sum((short.needed - short.available) / short.needed for short in shortfalls)


def _least_harmful(cohort: Cohort, pending: PendingWorkload, short: Shortfall) -> AdmittedWorkload | None:
    """Of the Workloads whose end gives it more: the lowest priority, the closest to what it lacks, and a borrower's.

    Those of another queue that stays within its own quota come last.
    """
    own, lacking = cohort.nodes[pending.cluster_queue], short.needed - short.available
    options = []
    for queue in own.root.subtree():
        is_within_its_quota = queue is not own and not queue.borrowed(short.key)
        for workload, usage in queue.admitted:
            if not workload.holds or short.key not in usage:  # one without holds is admitted only in this trial
                continue
            queue.remove_usage(usage)
            gain = own.available(short.key) - short.available
            queue.add_usage(usage)
            if gain > 0:
                harm = is_within_its_quota, workload.priority, -min(gain, lacking), queue is own, usage[short.key]
                options.append((harm, workload))
    return min(options, key=lambda option: option[0])[1] if options else None
