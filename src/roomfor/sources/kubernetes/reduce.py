"""From all that was read of a cluster to its snapshot."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from roomfor.model.holders import each_with
from roomfor.model.kubernetes import KubernetesCluster, PriorityClass
from roomfor.model.nodes import Node
from roomfor.model.resources import ONE_POD, UNIT, Resources
from roomfor.model.snapshot import SchedulerName, Snapshot
from roomfor.model.work import Demand, Gang, Work
from roomfor.sources.kubernetes.autoscalers.reduce import Autoscalers
from roomfor.sources.kubernetes.constraints.devices import Devices
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.gangs.kai import with_cards_passed_on
from roomfor.sources.kubernetes.gangs.pod_groups import PodGroups
from roomfor.sources.kubernetes.gpus import divided_cards
from roomfor.sources.kubernetes.kueue.links import Links
from roomfor.sources.kubernetes.kueue.queues import KueueQueues
from roomfor.sources.kubernetes.kueue.unlisted import operated_jobs
from roomfor.sources.kubernetes.kueue.workloads import Workloads
from roomfor.sources.kubernetes.namespaces.limit_ranges import LimitRanges
from roomfor.sources.kubernetes.namespaces.queues import namespace_queues
from roomfor.sources.kubernetes.namespaces.quotas import Quotas
from roomfor.sources.kubernetes.namespaces.refusals import Refusals, priority_classes
from roomfor.sources.kubernetes.objects.core import seconds
from roomfor.sources.kubernetes.pods.demands import Demands, needs_pod_slots, with_pod_slot
from roomfor.sources.kubernetes.pods.holders import Owners, holders
from roomfor.sources.kubernetes.pods.interruptions import interruptions
from roomfor.sources.kubernetes.pods.summary import PodSummary, parent_of
from roomfor.sources.kubernetes.reading.inventory import KUEUE, LIMIT_RANGE, PRIORITY_CLASS, QUOTA, Inventory
from roomfor.sources.kubernetes.workloads.missing_pods import Wanted, wanted_pods
from roomfor.sources.kubernetes.workloads.podless import awaiting_predecessors, refused_work
from roomfor.sources.kubernetes.workloads.users import name_users, with_users_pods_as_jobs


def snapshot_of(inventory: Inventory, now: float) -> Snapshot:
    return _Reduction(inventory, now).snapshot()


class _Reduction:
    def __init__(self, read: Inventory, now: float) -> None:
        devices = Devices(read)
        self._links = Links(with_users_pods_as_jobs(devices.counted()))
        self._inventory = inventory = self._links.inventory
        self._context = context = Context(inventory, now)
        self._ranges = LimitRanges(inventory.kept[LIMIT_RANGE], context.gpus)
        shown_quotas = (each for each in inventory.kept[QUOTA] if inventory.shows(each.namespace))
        self._quotas = Quotas(shown_quotas, inventory.pods, context.gpus)
        self._kueue = Workloads(context, self._links, self._ranges)
        self._groups = PodGroups(context)
        self._owners = Owners(inventory)
        self._demands = Demands(context, devices, self._owners)

    def snapshot(self) -> Snapshot:
        context, inventory = self._context, self._inventory
        nodes, running = _nodes(context), with_cards_passed_on(tuple(holders(context, self._owners)), inventory.pods)
        pending = list(self._demands.of_pods(pod for pod in inventory.pods if self._is_listed(pod)))
        refused = list(Refusals(context, self._demands, self._quotas, self._ranges).of(self._unqueued_workloads()))
        refused += [*refused_work(context, self._quotas), *awaiting_predecessors(context)]
        if needs_pod_slots([*(demand for demand, _ in pending), *refused], nodes):
            pending = [(with_pod_slot(demand), pods) for demand, pods in pending]
            refused, running = list(map(with_pod_slot, refused)), each_with(running, ONE_POD)
        everywhere = [
            *self._ganged(pending),
            *self._kueue.waiting(),
            *self._groups.without_pods(),
            *operated_jobs(context, self._links.owners),
        ]
        shown = [work for namespace, work in everywhere if inventory.shows(namespace)] + refused
        unshown = [work for namespace, work in everywhere if not inventory.shows(namespace)]
        queues = (
            *KueueQueues(context, self._kueue.admitted()).queues(),
            *self._groups.volcano.queues(),
            *namespace_queues(context, running, shown, self._quotas, self._ranges),
        )
        name_users(context, self._links.workloads.values())
        unseen = {holder.node for holder in running} - {node.name for node in nodes}
        maxima = (quota for namespace in sorted(self._ranges.namespaces) for quota in self._ranges.maxima(namespace))
        classes = tuple(
            PriorityClass(name, read.value, read.preemption_policy != "Never")
            for name, read in priority_classes(inventory.kept[PRIORITY_CLASS]).items()
        )
        autoscalers = Autoscalers(context)
        interrupted = (found for found in interruptions(context) if inventory.shows(found.name.partition("/")[0]))
        has_kueue = any(inventory.kept[kind] for kind in KUEUE)
        return Snapshot(
            scheduler=SchedulerName.KUEUE if has_kueue else SchedulerName.KUBERNETES,
            nodes=autoscalers.with_new_nodes(nodes),
            demands=tuple(work for work in shown if isinstance(work, Demand)),
            gangs=tuple(work for work in shown if isinstance(work, Gang)),
            unshown_demands=tuple(work for work in unshown if isinstance(work, Demand)),
            unshown_gangs=tuple(work for work in unshown if isinstance(work, Gang)),
            jobs=context.jobs.all(context.queues.namespace, inventory.shows),
            holders=running,
            interruptions=tuple(interrupted),
            queues=queues,
            quotas=(*self._quotas.all, *maxima, *self._groups.volcano.quotas()),
            aliases=(*context.gpus.aliases, *self._demands.devices.aliases(context.gpus)),
            kubernetes=KubernetesCluster(classes, autoscaling=autoscalers.autoscaling),
            partial=bool(unseen) or not (inventory.all_pods and inventory.all_limits and inventory.knows_its_nodes),
            warnings=(*inventory.warnings, *_warnings(context, nodes, unseen), *autoscalers.warnings),
        )

    def _since_submission(self, demand: Demand, workload: str, submitted_at: float | None) -> Demand:
        """A job that Kueue has admitted goes on with the same wait, until a pod of it has run."""
        age = self._context.age(submitted_at)
        if age is None or not all(pod.pending for pod in self._links.pods[workload]):
            return demand
        return replace(demand, waiting_seconds=max(age, demand.waiting_seconds or 0))

    def _is_listed(self, pod: PodSummary) -> bool:
        return bool(pod.pending or pod.crashing) and pod.full_name not in self._kueue.held_pods

    def _unqueued_workloads(self) -> Iterator[Wanted]:
        """A suspended one that has a Workload, or whose owner has, is listed through that."""
        context, queued = self._context, self._links.owners
        for wanted in wanted_pods(context):
            metadata = wanted.workload.metadata
            if self._inventory.shows(metadata.namespace):
                context.jobs.id(wanted.parent)
                context.jobs.ages[wanted.parent] = context.age(seconds(metadata.creation_timestamp))
                if not (wanted.workload.spec.suspend and (wanted.parent in queued or parent_of(metadata) in queued)):
                    yield wanted

    def _ganged(self, pending: Iterable[tuple[Demand, list[PodSummary]]]) -> Iterator[tuple[str, Work]]:
        """Each with its namespace."""
        groups, workloads = defaultdict(list), defaultdict(list)
        for demand, (pod, *_) in pending:
            if queued := self._links.workloads.get(pod.workload):
                demand = self._since_submission(demand, pod.workload, seconds(queued.metadata.creation_timestamp))
            if self._groups.binds(pod) and not pod.node:
                groups[pod.namespace, f"{pod.namespace}/{pod.group}"].append(demand)
            elif pod.workload in self._links.workloads and not pod.node:
                workloads[pod.namespace, pod.workload].append(demand)
            else:
                yield pod.namespace, demand
        for together, members in ((self._groups.together, groups), (self._kueue.together, workloads)):
            for (namespace, key), entries in members.items():
                yield from ((namespace, work) for work in together(key, entries))


def _warnings(context: Context, nodes: Sequence[Node], unseen: set[str]) -> Iterator[str]:
    inventory = context.inventory
    yield from _withdrawn(nodes)
    yield from divided_cards([node.empty for node in inventory.nodes])
    if unseen and nodes:
        yield f"Pods run on nodes that were not read ({len(unseen):,}, such as {min(unseen)})."
    if lost := [pod.full_name for pod in inventory.pods if not (pod.node or pod.pending or pod.terminating)]:
        yield f"Pods that run but name no node are not counted ({len(lost):,}, such as {lost[0]})."
    if context.unread and inventory.is_dump:
        kinds = ",".join(sorted(context.unread))
        yield f"The input lacks kinds that some answers need. Add: kubectl get {kinds} -A -o json"


def _nodes(context: Context) -> tuple[Node, ...]:
    held = defaultdict(list)
    for pod in context.inventory.pods:
        held[pod.node].append((pod.requests, 1))
    nodes = []
    for node in (each.empty for each in context.inventory.nodes):
        used = Resources.total([*held[node.name], (ONE_POD, len(held[node.name]))])
        total, free, withdrawn = (
            context.gpus.on(node.name, size) for size in (node.resources, node.available - used, node.withdrawn)
        )
        nodes.append(replace(node, resources=total, available=free, withdrawn=withdrawn))
    return tuple(nodes)


def _withdrawn(nodes: Iterable[Node]) -> Iterator[str]:
    if short := [node for node in nodes if node.withdrawn]:
        counts = [f"{max(node.withdrawn.values()) // UNIT} on {node.name}" for node in short[:3]]
        more = f" and more on {len(short) - 3:,} other nodes" if len(short) > 3 else ""
        yield f"GPUs are withdrawn (in capacity, but not allocatable): {', '.join(counts)}{more}."
