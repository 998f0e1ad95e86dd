"""Pods that do not run yet, and pods that could not be created, as demand."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from roomfor.model.nodes import Node
from roomfor.model.resources import ONE_POD, PODS, UNIT, Resources
from roomfor.model.work import Demand
from roomfor.sources.kubernetes import pods
from roomfor.sources.kubernetes.gpus import GpuNames
from roomfor.sources.kubernetes.inventory import NAMESPACE, Inventory
from roomfor.sources.kubernetes.jobs import Jobs
from roomfor.sources.kubernetes.neighbours import Neighbours
from roomfor.sources.kubernetes.objects import Condition, Pod, PodStatus, condition
from roomfor.sources.kubernetes.pods import PodSummary
from roomfor.sources.kubernetes.quotas import Quotas, refuses
from roomfor.sources.kubernetes.requests import is_sidecar
from roomfor.sources.kubernetes.selectors import node_selectors, tolerations
from roomfor.sources.kubernetes.workloads import Admission, Wanted


def age(created_at: float | None, now: float) -> float | None:
    return now - created_at if created_at is not None and created_at < now else None


class Demands:
    def __init__(self, inventory: Inventory, gpus: GpuNames, jobs: Jobs, now: float) -> None:
        self._inventory, self._gpus, self._jobs, self._now = inventory, gpus, jobs, now
        namespaces = {each.metadata.name: each.metadata.labels for each in inventory.kept[NAMESPACE]}
        self._neighbours = Neighbours(inventory.nodes, inventory.pods, namespaces)

    def of_pods(self) -> Iterator[Demand]:
        """Pods of one workload that ask for the same form one entry."""
        alike: defaultdict[Demand, list[PodSummary]] = defaultdict(list)
        said: dict[Demand, str | None] = {}
        for pod in self._inventory.pods:
            if pod.pending and self._inventory.shows(pod.namespace):
                demand = self._of_pod(pod, pod.pending)
                # The scheduler words its message anew at each attempt, so equal pods may differ in it.
                key = replace(demand, note=None) if demand.state == "waiting" else demand
                alike[key].append(pod)
                said[key] = demand.note or said.get(key)
        for demand, members in alike.items():
            ages = [seconds for pod in members if (seconds := age(pod.created_at, self._now)) is not None]
            names = [pod.full_name for pod in members]
            yield replace(
                demand,
                name=names[0] if len(names) == 1 else demand.name,
                count=len(members),
                note=said[demand],
                ids=(*names, *(alias for pod in members for alias in (pod.name, f"pod/{pod.name}"))),
                waiting_seconds=max(ages, default=None),
            )

    def of_workloads(self, workloads: Iterable[Wanted], quotas: Quotas) -> Iterator[Demand]:
        """Pods that are missing for no known cause are left out: their controller is about to create them."""
        admission = Admission(self._inventory)
        for parent, workload, missing, refusal in workloads:
            if not missing or (pod := pods.summary(whole := admission.pod(workload))) is None:
                continue
            binding, charge = quotas.binding(parent.namespace, whole.spec), quotas.charge(whole.spec)
            demand = self._constrained(replace(pod, parent=parent), whole)
            started = workload.status.replicas or workload.status.active or workload.status.succeeded
            since = None if started else pod.created_at  # nothing records when a started workload came to want more
            demand = replace(demand, count=missing, waiting_seconds=age(since, self._now))
            if workload.spec.suspend:
                yield replace(demand, state="held", note=f"its {parent.kind} to be resumed: spec.suspend is true")
            elif any(refuses(quota, charge) for quota in binding):
                yield replace(demand, quotas=tuple(quota.name for quota in binding), charge=charge)
            elif refusal:
                note = f'its {parent.kind} to create it. The last try was refused: "{refusal}"'
                yield replace(demand, state="held", note=note)

    def _of_pod(self, pod: PodSummary, whole: Pod) -> Demand:
        if pod.node:
            return replace(self._bare(pod), state="starting", note=_starting_note(whole))
        scheduled = condition(whole.status.conditions, "PodScheduled") or Condition()
        demand = self._constrained(pod, whole)
        if gates := [gate.name for gate in whole.spec.scheduling_gates]:
            note = f"the removal of its scheduling gate{'s' * (len(gates) > 1)} {', '.join(gates)}"
            return replace(demand, state="held", note=note)
        if not self._inventory.nodes:
            said = f'. The scheduler says: "{scheduled.message.rstrip(".")}"' if scheduled.message else ""
            return replace(demand, state="held", note=f"a node. No node was read, so roomfor cannot tell why{said}")
        return replace(demand, note=scheduled.message or None, passed_over=scheduled.reason == "Unschedulable")

    def _bare(self, pod: PodSummary) -> Demand:
        job = self._jobs.id(pod.parent)
        return Demand(job or pod.full_name, self._gpus.unified(pod.requests), kind="pod", job=job, queue=pod.namespace)

    def _constrained(self, pod: PodSummary, whole: Pod) -> Demand:
        selector, *fallbacks = node_selectors(whole.spec)
        unseen = () if self._inventory.all_pods else ("the requests of pods that cannot be seen",)
        return replace(
            self._bare(pod),
            selector=selector,
            fallbacks=tuple(fallbacks),
            priority=whole.spec.priority,
            tolerations=tolerations(whole.spec),
            rules=self._neighbours.rules(pod, whole.spec),
            unmodelled=(*_unmodelled(whole), *self._neighbours.unmodelled(pod, whole.spec), *unseen),
        )


def with_pod_slots(demands: Sequence[Demand], nodes: Iterable[Node]) -> tuple[Demand, ...]:
    """Every pod takes one of its node's `pods`. That is spelled out only where some node could run out of them."""
    waiting = [demand for demand in demands if demand.state == "waiting"]
    count = sum(demand.count for demand in waiting)
    least = Resources(
        {name: min(each.resources.of(name) for each in waiting) for w in waiting[:1] for name in w.resources}
    )

    def could_run_out(node: Node) -> bool:
        most = min([count, *(node.available.of(name) // amount for name, amount in least.items())])
        return PODS in node.resources and node.available.of(PODS) < max(most, 1) * UNIT

    if not any(map(could_run_out, nodes)):
        return tuple(demands)
    return tuple(replace(d, resources=d.resources + ONE_POD) if d.state == "waiting" else d for d in demands)


def _unmodelled(pod: Pod) -> Iterator[str]:
    spec = pod.spec
    for volume in spec.volumes:
        if volume.persistent_volume_claim or volume.ephemeral:
            yield f"the claim of its volume {volume.name}"
    yield from (f"its device claim {claim.name}" for claim in spec.resource_claims)
    yield from (f"its {each.operator} toleration" for each in spec.tolerations if each.operator in ("Gt", "Lt"))
    if spec.scheduler_name not in ("", "default-scheduler"):
        yield f"the rules of the scheduler {spec.scheduler_name}"
    if pod.status.nominated_node_name:
        yield f"preemption (pods on {pod.status.nominated_node_name} are being ended for it)"


def _starting_note(pod: Pod) -> str | None:
    status: PodStatus = pod.status
    sidecars = {container.name for container in pod.spec.init_containers if is_sidecar(container)}
    for each in status.init_container_statuses + status.container_statuses:
        if each.state.running and each in status.init_container_statuses and each.name not in sidecars:
            return f"init container {each.name} is running"
        if (waiting := each.state.waiting) and waiting.reason not in ("", "PodInitializing"):
            detail = f" ({waiting.message.rstrip('.')})" if waiting.message else ""
            return f"container {each.name} is in {waiting.reason}{detail}"
    return None
