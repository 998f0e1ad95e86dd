"""From all that was read of a cluster to its snapshot."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from roomfor.model.holders import Holder
from roomfor.model.nodes import Node
from roomfor.model.queues import Queue
from roomfor.model.resources import ONE_POD, PODS, UNIT, Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand
from roomfor.sources.kubernetes.demands import Demands, age, with_pod_slots
from roomfor.sources.kubernetes.gpus import GpuNames
from roomfor.sources.kubernetes.inventory import NAMESPACE, QUOTA, Inventory
from roomfor.sources.kubernetes.jobs import Jobs
from roomfor.sources.kubernetes.objects import seconds
from roomfor.sources.kubernetes.quotas import Quotas
from roomfor.sources.kubernetes.workloads import wanted_pods


def snapshot_of(inventory: Inventory, now: float) -> Snapshot:
    gpus = GpuNames(part for node in inventory.nodes for part in (node.empty.resources, node.empty.withdrawn))
    quotas = Quotas((each for each in inventory.kept[QUOTA] if inventory.shows(each.namespace)), inventory.pods, gpus)
    jobs = Jobs()
    holders = tuple(_holders(inventory, gpus, jobs, now))
    workloads = [each for each in wanted_pods(inventory) if inventory.shows(each.parent.namespace)]
    for each in workloads:
        jobs.id(each.parent)
        jobs.ages[each.parent] = age(seconds(each.workload.metadata.creation_timestamp), now)
    nodes = _nodes(inventory, gpus)
    demands = Demands(inventory, gpus, jobs, now)
    waiting = with_pod_slots([*demands.of_pods(), *demands.of_workloads(workloads, quotas)], nodes)
    unseen = {holder.node for holder in holders} - {node.name for node in nodes}
    warnings = [*inventory.warnings, *_withdrawn(nodes)]
    if unseen and nodes:
        warnings.append(f"Pods run on nodes that were not read ({len(unseen):,}, such as {min(unseen)}).")
    if lost := [pod.full_name for pod in inventory.pods if not (pod.node or pod.pending or pod.terminating)]:
        warnings.append(f"Pods that run but name no node are not counted ({len(lost):,}, such as {lost[0]}).")
    return Snapshot(
        nodes=nodes,
        demands=waiting,
        jobs=jobs.all(),
        holders=holders if all(PODS not in each.resources for each in waiting) else _with_slots(holders),
        queues=tuple(_queues(inventory, holders, waiting, quotas)),
        quotas=quotas.all,
        partial=bool(unseen) or not inventory.all_pods or not nodes,
        warnings=tuple(warnings),
    )


def _holders(inventory: Inventory, gpus: GpuNames, jobs: Jobs, now: float) -> Iterator[Holder]:
    for pod in inventory.pods:
        if not pod.node:
            continue
        jobs.running[pod.parent] += not (pod.pending or pod.terminating)
        yield Holder(
            pod.full_name,
            pod.node,
            gpus.unified(pod.requests),
            "terminating pod" if pod.terminating else "starting pod" if pod.pending else "pod",
            ids=(pod.name, f"pod/{pod.name}"),
            job=jobs.id(pod.parent),
            queue=pod.namespace,
            age_seconds=age(pod.created_at, now),
        )


def _with_slots(holders: Sequence[Holder]) -> tuple[Holder, ...]:
    more = {resources: resources + ONE_POD for resources in {holder.resources for holder in holders}}
    return tuple(replace(holder, resources=more[holder.resources]) for holder in holders)


def _nodes(inventory: Inventory, gpus: GpuNames) -> tuple[Node, ...]:
    held = defaultdict(list)
    for pod in inventory.pods:
        held[pod.node].append((pod.requests, 1))
    nodes = []
    for node in (each.empty for each in inventory.nodes):
        used = Resources.total([*held[node.name], (ONE_POD, len(held[node.name]))])
        total, free, withdrawn = map(gpus.unified, (node.resources, node.resources - used, node.withdrawn))
        nodes.append(replace(node, resources=total, available=free, withdrawn=withdrawn))
    return tuple(nodes)


def _withdrawn(nodes: Iterable[Node]) -> Iterator[str]:
    if short := [node for node in nodes if node.withdrawn]:
        counts = [f"{max(node.withdrawn.values()) // UNIT} on {node.name}" for node in short[:3]]
        more = f" and more on {len(short) - 3:,} other nodes" if len(short) > 3 else ""
        yield f"GPUs are withdrawn (in capacity, but not allocatable): {', '.join(counts)}{more}."


def _queues(
    inventory: Inventory, holders: Iterable[Holder], demands: Iterable[Demand], quotas: Quotas
) -> Iterator[Queue]:
    held: defaultdict[str | None, Counter[Resources]] = defaultdict(Counter)
    for holder in holders:
        held[holder.queue][holder.resources] += 1
    pending = {demand.queue for demand in demands}
    names = quotas.namespaces | {each.metadata.name for each in inventory.kept[NAMESPACE]}
    for name in sorted(filter(inventory.shows, names | {name for name in (*held, *pending) if name})):
        maximum = quotas.maximum(name)
        slots = [(ONE_POD, held[name].total())] if maximum and PODS in maximum else []
        yield Queue(
            name,
            maximum=maximum,
            used=Resources.total([*held[name].items(), *slots]),
            quotas=tuple(quota.name for quota in quotas.binding(name)),
        )
