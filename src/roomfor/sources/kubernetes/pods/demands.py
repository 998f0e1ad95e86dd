"""Pods that do not run yet, as demand."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from roomfor.model.constraints import ANYWHERE, Selector
from roomfor.model.facts import Fact
from roomfor.model.kubernetes import PendingPod
from roomfor.model.nodes import Node
from roomfor.model.resources import ONE_POD, PODS, UNIT, Resources
from roomfor.model.work import Demand, Trouble
from roomfor.sources.kubernetes.autoscalers.notes import autoscaler_note
from roomfor.sources.kubernetes.constraints.devices import Devices
from roomfor.sources.kubernetes.constraints.findings import Findings, only_on
from roomfor.sources.kubernetes.constraints.neighbours import Neighbours
from roomfor.sources.kubernetes.constraints.volumes import Volumes
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.objects.core import Condition, Pod, condition
from roomfor.sources.kubernetes.objects.selectors import NODE_NAME, node_selectors, tolerations
from roomfor.sources.kubernetes.pods.holders import Owners, replica_of
from roomfor.sources.kubernetes.pods.kin import Kin
from roomfor.sources.kubernetes.pods.summary import PodSummary
from roomfor.sources.kubernetes.pods.troubles import start_stage, trouble_of
from roomfor.sources.kubernetes.reading.inventory import NAMESPACE

_UNSEEN = Fact("unseen_pods")
_LONGEST_WAIT_FOR_A_VOLUME = 120  # seconds; a pod that has been held for longer is no longer expected at any moment


class Demands:
    def __init__(self, context: Context, devices: Devices, owners: Owners) -> None:
        self._context, self.devices, self._owners = context, devices, owners
        self._inventory = inventory = context.inventory
        namespaces = {each.metadata.name: each.metadata.labels for each in inventory.kept[NAMESPACE]}
        self._neighbours = Neighbours(inventory.nodes, inventory.pods, namespaces)
        self._kin = Kin(inventory, owners)
        self._volumes = Volumes(inventory, context.events)

    def of_pods(self, pods: Iterable[PodSummary]) -> Iterator[tuple[Demand, list[PodSummary]]]:
        """Pods of one workload that ask for the same form one entry."""
        alike: defaultdict[tuple[Demand, str, str], list[PodSummary]] = defaultdict(list)
        said: dict[Demand, str | None] = {}
        for pod in pods:
            if whole := pod.pending or pod.crashing:
                demand = self._of_pod(pod, whole)
                # The scheduler words its message anew at each attempt, so equal pods may differ in it.
                key = replace(demand, note=None) if demand.state == "waiting" else demand
                alike[key, pod.group, pod.workload].append(pod)
                said[key] = demand.note or said.get(key)
        for (demand, _, _), members in alike.items():
            ages = [seconds for pod in members if (seconds := self._context.age(pod.created_at)) is not None]
            name = members[0].full_name if len(members) == 1 else demand.name
            oldest = max(ages, default=None)
            entry = replace(demand, name=name, count=len(members), note=said[demand], waiting_seconds=oldest)
            yield (
                replace(entry, ids=names_of(members), autoscaler_note=autoscaler_note(self._context, members)),
                members,
            )

    def constrained(self, pod: PodSummary, whole: Pod) -> Demand:
        spec = whole.spec
        scheduled = condition(whole.status.conditions, "PodScheduled") or Condition()
        found = Findings(list(self._neighbours.rules(pod, spec)), [], list(self._neighbours.unmodelled(pod, spec)))
        self._volumes.examine(pod, scheduled.message, found)
        self.devices.examine(pod, found)
        self._context.unread |= found.unread
        found.unmodelled += [
            Fact("toleration", operator=toleration.operator)
            for toleration in spec.tolerations
            if toleration.operator in ("Gt", "Lt")
        ]
        if pod.scheduler:
            found.unmodelled.append(Fact("other_scheduler", scheduler=pod.scheduler))
        if pod.scheduler and (whole.metadata.annotations.gpu_fraction or whole.metadata.annotations.gpu_memory):
            found.unmodelled.append(Fact("card_fraction"))
        selector, *fallbacks = node_selectors(spec)
        if pod.is_daemon and (node := _pinned_to(selector)):
            found.rules.append(only_on(Fact("pinned_daemon", node=node), [node]))
            selector, fallbacks = ANYWHERE, []
        passed_over = scheduled.reason == "Unschedulable"
        is_new = pod.created_at is not None and self._context.now - pod.created_at <= _LONGEST_WAIT_FOR_A_VOLUME
        pending = PendingPod(
            # The scheduler preempts nothing to free a claimed device.
            preempts=spec.preemption_policy != "Never" and not self.devices.are_claimed_by(pod) and not pod.scheduler,
            waiters=self._kin.waiters(pod),
            rollout=self._kin.rollout(pod),
            replica=replica_of(pod),
            nominated=whole.status.nominated_node_name or None,
            ignored=bool(found.unmodelled and passed_over and not pod.scheduler),
            imminent=is_new and found.all_is_on_its_way and not spec.scheduling_gates and not pod.scheduler,
        )
        return replace(
            self._bare(pod),
            state="held" if found.waits_for else "waiting",
            awaiting=tuple(found.waits_for),
            note=None if found.waits_for else scheduled.message or None,
            passed_over=passed_over,
            selector=selector,
            fallbacks=tuple(fallbacks),
            priority=pod.priority,
            kubernetes=pending,
            ancestors=self._kin.ancestors(pod),
            tolerations=tolerations(spec.tolerations),
            rules=tuple(found.rules),
            unmodelled=(*found.unmodelled, *(() if self._inventory.all_pods else (_UNSEEN,))),
        )

    def _of_pod(self, pod: PodSummary, whole: Pod) -> Demand:
        if pod.node:
            trouble = self._with_old_pod_named(pod, trouble_of(pod, self._context.events))
            return replace(self._bare(pod), state="starting", awaiting=start_stage(whole), trouble=trouble)
        demand = self.constrained(pod, whole)
        if gates := tuple(gate.name for gate in whole.spec.scheduling_gates):
            return demand.held(Fact("gate", gate=gates[0]) if len(gates) == 1 else Fact("gates", gates=gates))
        if demand.state == "held":
            return demand
        if not self._inventory.knows_its_nodes:
            return demand.held(Fact("no_node_read", said=demand.note))
        if pod.scheduler and pod.scheduler not in self._schedulers_at_work:
            if pod.group:  # what its gang lacks is worth telling all the same
                doubt = Fact("whether_scheduler_runs", scheduler=pod.scheduler)
                return replace(with_pod(demand, ignored=True), unmodelled=(*demand.unmodelled, doubt))
            return demand.held(Fact("silent_scheduler", scheduler=pod.scheduler))
        return demand

    def _with_old_pod_named(self, pod: PodSummary, trouble: Trouble | None) -> Trouble | None:
        """For a volume that one node at a time can attach, and that the pod's predecessor has elsewhere."""
        if trouble is None or "Multi-Attach error" not in trouble.detail.values.get("said", ""):
            return trouble
        for old in self._kin.old_pods(pod):
            if old.node != pod.node and (shared := set(old.volume_claims).intersection(pod.volume_claims)):
                detail = Fact("old_pod_has_volume", pod=old.full_name, claim=min(shared), node=old.node)
                return replace(trouble, detail=detail, advice=(Fact("ease_rollout"),))
        return trouble

    def _bare(self, pod: PodSummary) -> Demand:
        context = self._context
        job = context.jobs.id(pod.parent)
        return Demand(
            job or pod.full_name,
            context.gpus.on(pod.node, pod.requests) if pod.node else context.gpus.unified(pod.requests),
            kind="pod",
            job=job,
            owner=self._owners.of(pod.parent, pod.full_name in context.queues.of_pod),
            queue=context.queues.of(pod),
        )

    @cached_property
    def _schedulers_at_work(self) -> set[str]:
        others = (pod for pod in self._inventory.pods if pod.scheduler)
        return {pod.scheduler for pod in others if pod.node or (pod.pending and pod.pending.status.conditions)}


def with_pod(demand: Demand, **changes: bool) -> Demand:
    return replace(demand, kubernetes=replace(demand.kubernetes, **changes))


def names_of(pods: Sequence[PodSummary]) -> tuple[str, ...]:
    return (*(pod.full_name for pod in pods), *(alias for pod in pods for alias in (pod.name, f"pod/{pod.name}")))


def needs_pod_slots(demands: Sequence[Demand], nodes: Iterable[Node]) -> bool:
    """Every pod takes one of its node's `pods`. That is spelled out only where some node could run out of them."""
    waiting = [demand for demand in demands if demand.state == "waiting"]
    count = sum(demand.count for demand in waiting)
    least = Resources(
        {name: min(demand.resources.of(name) for demand in waiting) for w in waiting[:1] for name in w.resources}
    )

    def could_run_out(node: Node) -> bool:
        most = min([count, *(node.available.of(name) // amount for name, amount in least.items())])
        return PODS in node.resources and node.available.of(PODS) < max(most, 1) * UNIT

    return bool(waiting) and any(map(could_run_out, nodes))


def with_pod_slot(demand: Demand) -> Demand:
    return replace(demand, resources=demand.resources + ONE_POD) if demand.state == "waiting" else demand


def _pinned_to(selector: Selector) -> str | None:
    pins = (term for term in selector.terms if term.key == NODE_NAME and term.lists_values)
    return next((term.values[0] for term in pins), None)
