"""Cohorts, ClusterQueues and LocalQueues as one tree of queues."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec.structs import replace

from roomfor.model.constraints import Labels, Taint
from roomfor.model.facts import Fact
from roomfor.model.kueue import AdmittedWorkload, Flavor, KueueQueue, Policy
from roomfor.model.queues import Queue
from roomfor.model.resources import Limits, Resources
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.kueue.configuration import configuration_of
from roomfor.sources.kubernetes.kueue.objects import (
    ClusterQueue,
    FlavorQuotas,
    FlavorSpec,
    LocalQueue,
    QueueStatus,
)
from roomfor.sources.kubernetes.objects.core import condition
from roomfor.sources.kubernetes.objects.quantities import limits, quantity, resource_name
from roomfor.sources.kubernetes.objects.selectors import label_selector, matches, tolerations
from roomfor.sources.kubernetes.reading.inventory import (
    ADMISSION_CHECK,
    CLUSTER_QUEUE,
    COHORT,
    FLAVOR,
    LOCAL_QUEUE,
    NAMESPACE,
    TOPOLOGY,
)

_WITHIN: dict[str, Literal["lower", "lower_or_newer"]] = {
    "LowerPriority": "lower",
    "LowerOrNewerEqualPriority": "lower_or_newer",
}
_RECLAIM: dict[str, Literal["lower", "any"]] = {"LowerPriority": "lower", "Any": "any"}
_LARGEST_WEIGHT = 1e18
_NAMESPACE_NAME = "kubernetes.io/metadata.name"


class KueueQueues:
    def __init__(self, context: Context, admitted: Mapping[str, Sequence[AdmittedWorkload]]) -> None:
        self._context, self._admitted, inventory = context, admitted, context.inventory
        self._cluster_queues: dict[str, ClusterQueue] = inventory.by_name(CLUSTER_QUEUE)
        self._cohorts: dict[str, ClusterQueue] = inventory.by_name(COHORT)
        self._flavors: dict[str, FlavorSpec] = {name: flavor.spec for name, flavor in inventory.by_name(FLAVOR).items()}
        self._namespaces = inventory.by_name(NAMESPACE)
        self._topologies, self._checks = inventory.by_name(TOPOLOGY), inventory.by_name(ADMISSION_CHECK)
        self._configuration = configuration_of(context)
        self._held_in: defaultdict[str | None, list[Resources]] = defaultdict(list)
        queue_of = {context.jobs.id(parent): queue for parent, queue in context.jobs.queues.items()}
        for job in (job for jobs in admitted.values() for job in jobs):
            self._held_in[queue_of.get(job.job)] += [held for _, held in job.holds]

    def queues(self) -> Iterator[Queue]:
        cluster_queues = {
            name: self._cluster_queue(name, cluster_queue) for name, cluster_queue in self._cluster_queues.items()
        }
        yield from cluster_queues.values()
        # A cohort exists as soon as something names it.
        named = {
            cluster_queue.spec.parent for cluster_queue in (*self._cluster_queues.values(), *self._cohorts.values())
        }
        for name in sorted((named | set(self._cohorts)) - {""}):
            cohort = self._cohorts.get(name)
            own = KueueQueue(tuple(self._flavors_of(cohort, {})), weight=_weight(cohort)) if cohort else KueueQueue()
            yield Queue(self._context.queues.cohort(name), self._parent(cohort), kind="cohort", kueue=own)
        for name, queue in self._context.inventory.by_name(LOCAL_QUEUE).items():
            yield self._local_queue(name, queue, cluster_queues.get(queue.spec.cluster_queue))

    def _cluster_queue(self, name: str, queue: ClusterQueue) -> Queue:
        admitted = self._admitted.get(name, ())
        used: defaultdict[str, Resources] = defaultdict(Resources)
        for flavor, held in (part for job in admitted for part in job.holds):
            used[flavor] += held
        sees_all = len(admitted) >= queue.status.reserving_workloads
        if not sees_all:
            used |= self._reserved(queue.status)
        flavors = tuple(self._flavors_of(queue, used))
        selectors = tuple(dict.fromkeys(flavor.selector for flavor in flavors))
        made = Queue(
            name,
            self._parent(queue),
            selectors=selectors if all(selectors) else (),
            kind="ClusterQueue",
            kueue=KueueQueue(flavors, self._policy(queue, sees_all), tuple(admitted), weight=_weight(queue)),
        )
        if queue.spec.stop_policy != "None":
            return _stopped(made, queue.spec.stop_policy)
        absent = [
            other.name for other in flavors if other.name not in self._flavors and self._context.inventory.has(FLAVOR)
        ]
        active = condition(queue.status.conditions, "Active")
        if absent:
            return replace(made, note="inactive", closed=Fact("flavor_missing", queue=name, flavor=absent[0]))
        if active and active.status == "False":
            return replace(made, note="inactive", closed=Fact("inactive", queue=name, said=active.message))
        return made

    def _local_queue(self, name: str, queue: LocalQueue, above: Queue | None) -> Queue:
        used = Resources.total((held, 1) for held in self._held_in[name] or self._reserved(queue.status).values())
        made = Queue(
            name,
            above.name if above else None,
            used=used,
            selectors=above.selectors if above else (),
            kind="LocalQueue",
            unlisted=not self._context.inventory.shows(queue.metadata.namespace),
        )
        target, namespace = queue.spec.cluster_queue, queue.metadata.namespace
        if queue.spec.stop_policy != "None":
            return _stopped(made, queue.spec.stop_policy)
        if above is None:
            if self._context.inventory.has(CLUSTER_QUEUE):
                return replace(made, note="inactive", closed=Fact("cluster_queue_missing", queue=name, target=target))
            return replace(made, note="inactive", closed=Fact("cluster_queue_not_read", queue=name, target=target))
        if not self._is_open_to(self._cluster_queues[target], namespace):
            closed = Fact("namespace_left_out", queue=target, namespace=namespace)
            opened_by = Fact("match_namespace", queue=target, namespace=namespace)
            return replace(made, note="not allowed", closed=closed, kueue=KueueQueue(opened_by=opened_by))
        return made

    def _is_open_to(self, queue: ClusterQueue, namespace: str) -> bool:
        """No selector at all matches no namespace. Labels that were not read are taken to match."""
        selector = label_selector(queue.spec.namespace_selector)
        if namespace in self._namespaces:
            return matches(selector, {**self._namespaces[namespace].metadata.labels, _NAMESPACE_NAME: namespace})
        return selector is not None and all(
            term.accepts(namespace) for term in selector.terms if term.key == _NAMESPACE_NAME
        )

    def _parent(self, queue: ClusterQueue | None) -> str | None:
        return self._context.queues.cohort(queue.spec.parent) if queue and queue.spec.parent else None

    def _flavors_of(self, queue: ClusterQueue, used: Mapping[str, Resources]) -> Iterator[Flavor]:
        rules = queue.spec.admission_checks_strategy.admission_checks
        for number, group in enumerate(queue.spec.resource_groups):
            for quotas in group.flavors:
                spec = self._flavors.get(quotas.name, FlavorSpec())
                yield Flavor(
                    quotas.name,
                    self._column(quotas, "nominal_quota"),
                    self._column(quotas, "borrowing_limit"),
                    self._column(quotas, "lending_limit"),
                    used.get(quotas.name, Resources()),
                    number,
                    Labels(spec.node_labels),
                    tuple(Taint(t.key, t.value, t.effect) for t in spec.node_taints if t.effect != "PreferNoSchedule"),
                    tolerations(spec.tolerations),
                    bool(spec.topology_name),
                    tuple(
                        (self._context.gpus.exact(resource_name(resource_quota.name)), resource_quota.name)
                        for resource_quota in quotas.resources
                    ),
                    self._levels(spec.topology_name),
                    tuple(rule.name for rule in rules if rule.on_flavors and quotas.name not in rule.on_flavors),
                )

    def _levels(self, name: str) -> tuple[str, ...]:
        if topology := self._topologies.get(name):
            return tuple(level.node_label for level in topology.spec.levels)
        if name and not self._context.inventory.has(TOPOLOGY):
            self._context.unread.add(TOPOLOGY.plural)
        return ()

    def _policy(self, queue: ClusterQueue, sees_all: bool) -> Policy:
        spec, preemption, fungibility = queue.spec, queue.spec.preemption, queue.spec.flavor_fungibility
        checks = tuple(check.name for check in spec.admission_checks_strategy.admission_checks) + spec.admission_checks
        return Policy(
            spec.queueing_strategy == "StrictFIFO",
            _WITHIN.get(preemption.within_cluster_queue, "never"),
            _RECLAIM.get(preemption.reclaim_within_cohort, "never"),
            preemption.borrow_within_cohort.policy != "Never",
            preemption.borrow_within_cohort.max_priority_threshold,
            fungibility.when_can_borrow == "TryNextFlavor",
            fungibility.when_can_preempt == "TryNextFlavor",
            fungibility.preference == "PreemptionOverBorrowing",
            tuple(_unmodelled(queue, sees_all)),
            checks,
            tuple((name, self._checks[name].spec.controller_name) for name in checks if name in self._checks),
            self._configuration,
        )

    def _reserved(self, status: QueueStatus) -> dict[str, Resources]:
        return {
            flavor_quotas.name: Resources(self._column(flavor_quotas, "total"))
            for flavor_quotas in status.flavors_reservation
        }

    def _column(self, quotas: FlavorQuotas, field: str) -> Limits:
        written = {
            resource_quota.name: value
            for resource_quota in quotas.resources
            if (value := getattr(resource_quota, field)) is not None
        }
        return Limits({self._context.gpus.exact(name): amount for name, amount in limits(written).items()})


def _stopped(queue: Queue, policy: str) -> Queue:
    closed = Fact("stopped", kind=queue.kind, queue=queue.name, policy=policy)
    opened_by = Fact("clear_stop_policy", kind=queue.kind, queue=queue.name)
    return replace(queue, note="stopped", closed=closed, kueue=replace(queue.kueue, opened_by=opened_by))


def _weight(queue: ClusterQueue) -> float:
    return min(float(quantity(queue.spec.fair_sharing.weight)), _LARGEST_WEIGHT)


def _unmodelled(queue: ClusterQueue, sees_all: bool) -> Iterable[Fact]:
    if queue.spec.admission_scope.admission_mode.startswith("UsageBased"):
        yield Fact("fair_sharing")
    if not sees_all:
        yield Fact("unseen_workloads")
