"""Workloads: those that wait, as gangs, and those that hold quota."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from roomfor.lazy import remembered
from roomfor.model import kueue
from roomfor.model.facts import Fact
from roomfor.model.kueue import HOSTNAME, AdmittedWorkload, KueueWork, Placement, PodSet, TopologyRequest
from roomfor.model.resources import ONE_POD, Resources
from roomfor.model.work import Demand, Gang, Work
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.gangs.gang import are_alike, as_gang
from roomfor.sources.kubernetes.kueue import objects
from roomfor.sources.kubernetes.kueue.links import Links, holds_true, owner_of
from roomfor.sources.kubernetes.kueue.objects import Workload
from roomfor.sources.kubernetes.namespaces.limit_ranges import LimitRanges
from roomfor.sources.kubernetes.objects.core import condition, seconds
from roomfor.sources.kubernetes.objects.quantities import resource_name, resources
from roomfor.sources.kubernetes.objects.selectors import node_selectors, tolerations
from roomfor.sources.kubernetes.pods.demands import names_of
from roomfor.sources.kubernetes.pods.requests import requests_of
from roomfor.sources.kubernetes.pods.summary import PodSummary
from roomfor.sources.kubernetes.reading.inventory import CLUSTER_QUEUE, FLAVOR, LOCAL_QUEUE

_MOST_PODS_LISTED = 100_000  # of one pod set. Its quota is judged by its full count
_BACKS_OFF = ("PodsReadyTimeout", "AdmissionCheck")  # these evictions also send a Workload to the back of its queue
# Kueue checks these before it looks at any quota.
_REFUSALS = ("LimitRange", "resources validation failed", "PodsReady condition")
_NO_ROOM = ("couldn't assign flavors", "no longer fits")
_OUT_OF_THE_QUEUE = ("AdmissionGated", "OnHold")  # reasons of QuotaReserved
# Reasons of Requeued that the Workload's own spec, or its queue's, tells better.
_STOPPED = ("Deactivated", "InactiveWorkload", "ClusterQueueStopped", "LocalQueueStopped")


class Workloads:
    def __init__(self, context: Context, links: Links, ranges: LimitRanges) -> None:
        self._context, self._links, self._ranges = context, links, ranges
        self._local_queues = context.inventory.by_name(LOCAL_QUEUE)
        self._with_topology = {
            name for name, read in context.inventory.by_name(FLAVOR).items() if read.spec.topology_name
        }
        self._shared_pod_set = cache(PodSet)  # equal ones are then compared by identity
        self._unread = [kind.plural for kind in (CLUSTER_QUEUE, LOCAL_QUEUE, FLAVOR) if not context.inventory.has(kind)]
        self.held_pods: set[str] = set()  # their Workload's entry speaks for them
        for key, pods in links.pods.items():
            workload = links.workloads[key]
            context.queues.of_pod |= dict.fromkeys((pod.full_name for pod in pods), self._queue_of(workload))
            if not holds_true(workload, "Admitted"):
                self.held_pods |= {pod.full_name for pod in pods if not pod.node}

    def waiting(self) -> Iterator[tuple[str, Work]]:
        """Each with its namespace."""
        for key, workload in self._links.workloads.items():
            is_running = holds_true(workload, "Admitted") and not holds_true(workload, "Evicted")
            if not (is_running or workload.metadata.deletion_timestamp) and (gang := self._gang(key, workload)):
                yield workload.metadata.namespace, gang

    def admitted(self) -> dict[str, list[AdmittedWorkload]]:
        """By ClusterQueue."""
        found = defaultdict(list)
        for key, workload in self._links.workloads.items():
            reserved, admission = holds_true(workload, "QuotaReserved"), workload.status.admission
            if reserved and admission:
                owner, placed = owner_of(workload), tuple(self._placements(workload, admission))
                pods = self._links.pods.get(key, ()) if placed else ()
                found[admission.cluster_queue].append(
                    AdmittedWorkload(
                        f"{owner.kind} {owner.namespace}/{owner.name}",
                        tuple(self._holds(workload, admission).items()),
                        self._job(workload),
                        workload.spec.priority,
                        self._queued_seconds(workload) or 0,
                        self._context.age(seconds(reserved.last_transition_time)) or 0,
                        leaving=holds_true(workload, "Evicted") is not None,
                        id=key,
                        placed=placed,
                        placed_pods=tuple(pod.full_name for pod in pods if pod.node),
                    )
                )
        return found

    def together(self, key: str, entries: Sequence[Demand]) -> Iterator[Work]:
        """The pods of an admitted Workload that have no node."""
        workload = self._links.workloads[key]
        queue = workload.status.admission.cluster_queue if workload.status.admission else None
        entries = [replace(demand, kueue=KueueWork(admitted_by=queue)) for demand in entries]
        count = sum(demand.count for demand in entries)
        if (
            count > 1
            and all(demand.state == "waiting" and not demand.kubernetes.nominated for demand in entries)
            and are_alike(entries)
        ):
            yield from as_gang(entries[0].job or key, "workload", entries, count)
        else:
            yield from entries

    def _gang(self, key: str, workload: Workload) -> Gang | None:
        context, metadata, owner = self._context, workload.metadata, owner_of(workload)
        counts = self._counts(workload)
        sizes = [self._requests(workload, pod_set) for pod_set in workload.spec.pod_sets]
        bundles: list[Resources] = []
        for size, count in zip(sizes, counts, strict=True):
            bundles += [context.gpus.unified(size)] * min(count, _MOST_PODS_LISTED)
        if not bundles:
            return None
        pods: list[PodSummary] = self._links.pods.get(key, [])
        obstacle, note, pending = self._obstacle(workload), None, None
        if obstacle is None:
            said = condition(workload.status.conditions, "QuotaReserved")
            evicted = condition(workload.status.conditions, "Evicted")
            note = (said.message or None) if said else None
            pending = kueue.Workload(
                f"{metadata.namespace}/{workload.spec.queue_name}",
                tuple(
                    self._pod_set(workload, *parts) for parts in zip(workload.spec.pod_sets, sizes, counts, strict=True)
                ),
                workload.spec.active,
                (evicted.message or evicted.reason) if evicted else None,
                turned_away=any(mark in (note or "") for mark in _NO_ROOM),
            )
        return Gang(
            f"{owner.namespace}/{owner.name}",
            tuple(bundles),
            kind="workload",
            ids=(key, metadata.name, f"workload/{metadata.name}", *names_of([pod for pod in pods if not pod.node])),
            job=self._job(workload),
            state="held",
            awaiting=(obstacle,) if obstacle else (),
            note=note,
            kueue=KueueWork(pending),
            priority=workload.spec.priority,
            queue=self._queue_of(workload),
            waiting_seconds=self._queued_seconds(workload),
        )

    def _obstacle(self, workload: Workload) -> Fact | None:
        """What it waits for, if that is not its turn in the queue."""
        status = workload.status
        evicted, requeued = holds_true(workload, "Evicted"), condition(status.conditions, "Requeued")
        if holds_true(workload, "QuotaReserved"):
            if evicted:
                return Fact("being_evicted", cause=evicted.reason, said=evicted.message)
            checks = tuple(
                Fact("admission_check", name=check.name, state=check.state, message=check.message)
                for check in status.admission_checks
                if check.state != "Ready"
            )
            return Fact("admission_checks", checks=checks) if checks else Fact("quota_reserved")
        if workload.spec.active and requeued and requeued.status == "False" and requeued.reason in _BACKS_OFF:
            until = status.requeue_state.requeue_at
            return Fact(
                "back_off",
                until=f"{until:%Y-%m-%d %H:%M:%S}" if until else None,
                number=status.requeue_state.count or 1,
                cause=requeued.reason,
                said=evicted.message if evicted else None,
            )
        reserved = condition(status.conditions, "QuotaReserved")
        said = reserved.message if reserved else ""
        if workload.spec.active and (hold := _hold(workload)):
            return hold
        if any(mark in said for mark in _REFUSALS):
            return Fact("kueue_refuses", said=said)
        if self._unread:
            self._context.unread.update(self._unread)
            return Fact("queues_not_read", kinds=tuple(self._unread), said=said)
        return None

    def _counts(self, workload: Workload) -> list[int]:
        """The pods that need quota: not those that have finished, nor those of the Workload that it extends."""
        spared = {part.name: part.count or 0 for part in workload.status.reclaimable_pods}
        if earlier := self._links.workloads.get(workload.metadata.annotations.replaces):
            spared = {pod_set.name: pod_set.count for pod_set in earlier.spec.pod_sets}
        return [max(pod_set.count - spared.get(pod_set.name, 0), 0) for pod_set in workload.spec.pod_sets]

    def _requests(self, workload: Workload, pod_set: objects.PodSet) -> Resources:
        return requests_of(self._ranges.filled(workload.metadata.namespace, pod_set.template.spec))

    def _pod_set(self, workload: Workload, pod_set: objects.PodSet, size: Resources, count: int) -> PodSet:
        """Kueue's own total, where it gives one, reflects the resources that its configuration drops or converts."""
        status, spec = workload.status, pod_set.template.spec
        total = next(
            (part.resources for part in status.resource_requests if part.name == pod_set.name),
            None,
        )
        counted = size
        if total and count == pod_set.count > 0:
            counted = Resources({name: amount // count for name, amount in resources(total).items() if name != "pods"})
        return self._shared_pod_set(
            self._quota_names(counted),
            count,
            pod_set.min_count,
            node_selectors(spec),
            tolerations(spec.tolerations),
            _topology_request(pod_set.topology_request),
            None if counted == size else self._quota_names(size),
        )

    def _placements(self, workload: Workload, admission: objects.Admission) -> Iterator[Placement]:
        pod_sets = {pod_set.name: pod_set for pod_set in workload.spec.pod_sets}
        for given in admission.pod_set_assignments:
            assigned, flavors = given.topology_assignment, self._with_topology.intersection(given.flavors.values())
            if assigned and flavors and given.name in pod_sets:
                size = self._context.gpus.unified(self._requests(workload, pod_sets[given.name])) + ONE_POD
                for domain in assigned.all_domains():
                    name = domain.values[-1:] if assigned.levels[-1:] == (HOSTNAME,) else domain.values
                    yield Placement(min(flavors), name, size * domain.count)

    def _holds(self, workload: Workload, admission: objects.Admission) -> dict[str, Resources]:
        finished = {part.name: part.count or 0 for part in workload.status.reclaimable_pods}
        wanted = {pod_set.name: pod_set.count for pod_set in workload.spec.pod_sets}
        held: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        for given in admission.pod_set_assignments:
            count = given.count or wanted.get(given.name) or 1
            left = min(count, max(wanted.get(given.name, count) - finished.get(given.name, 0), 0))
            used = resources(given.resource_usage)
            for written, flavor in given.flavors.items():
                name = resource_name(written)
                held[flavor][self._context.gpus.exact(name)] += used.of(name) * left // count
        return {flavor: Resources(amounts) for flavor, amounts in held.items()}

    @remembered
    def _quota_names(self, size: Resources) -> Resources:
        return Resources({self._context.gpus.exact(name): amount for name, amount in size.items()})

    def _job(self, workload: Workload) -> str | None:
        jobs, owner = self._context.jobs, owner_of(workload)
        jobs.queues[owner] = self._queue_of(workload)
        jobs.ages[owner] = self._context.age(seconds(workload.metadata.creation_timestamp))
        return jobs.id(owner)

    def _queue_of(self, workload: Workload) -> str:
        namespace = workload.metadata.namespace
        local = f"{namespace}/{workload.spec.queue_name}"
        return local if local in self._local_queues else self._context.queues.namespace(namespace)

    def _queued_seconds(self, workload: Workload) -> float | None:
        evicted = holds_true(workload, "Evicted")
        since = evicted.last_transition_time if evicted and evicted.reason in _BACKS_OFF else None
        return self._context.age(seconds(since or workload.metadata.creation_timestamp))


def _hold(workload: Workload) -> Fact | None:
    """What keeps an active Workload out of its queue, however much quota is free."""
    conditions, gate = workload.status.conditions, workload.metadata.annotations.admission_gate
    reserved, requeued = condition(conditions, "QuotaReserved"), condition(conditions, "Requeued")
    # Where the feature is off the annotation does nothing, and Kueue gives another reason.
    if gate and (reserved is None or reserved.reason == "AdmissionGated"):
        return Fact("admission_gate", gate=gate)
    if reserved and reserved.reason in _OUT_OF_THE_QUEUE:
        return Fact("kueue_holds", cause=reserved.reason, said=reserved.message)
    if holds_true(workload, "WaitingForReplacementPods"):
        return Fact("replacement_pods")
    if blocked := holds_true(workload, "BlockedOnPreemptionGates"):
        return Fact("kueue_holds", cause=blocked.type, said=blocked.message)
    if requeued and requeued.status == "False" and not requeued.reason.startswith(_STOPPED):
        return Fact("kueue_holds", cause=requeued.reason, said=requeued.message)
    for check in workload.status.admission_checks:
        if check.state in ("Retry", "Rejected"):
            return Fact("kueue_holds", cause=f"admission check {check.name}: {check.state}", said=check.message)
    return None


def _topology_request(asked: objects.TopologyRequest) -> TopologyRequest | None:
    """Kueue also keeps the labels of pods' indexes there, which ask for nothing."""
    level = asked.required or asked.preferred
    has_slices = bool(asked.pod_set_slice_required_topology or asked.podset_slice_required_topology_constraints)
    if not (level or has_slices or asked.unconstrained is not None):
        return None
    return TopologyRequest(level, bool(asked.required), has_slices or bool(asked.pod_set_group_name))
