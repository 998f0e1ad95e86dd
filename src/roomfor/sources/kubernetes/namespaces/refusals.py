"""Pods that do not exist because the API server refuses them, or their workload is suspended, as demand."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from roomfor.model.facts import Fact
from roomfor.model.queues import Quota
from roomfor.model.resources import CPU, MEMORY
from roomfor.model.work import Demand
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.kueue.unlisted import suspension
from roomfor.sources.kubernetes.namespaces.limit_ranges import LimitRanges
from roomfor.sources.kubernetes.namespaces.quotas import Quotas, refuses
from roomfor.sources.kubernetes.objects.core import Pod, PodSpec, PriorityClass, Workload
from roomfor.sources.kubernetes.pods.demands import Demands, with_pod
from roomfor.sources.kubernetes.pods.summary import PodSummary, summarize_pod
from roomfor.sources.kubernetes.reading.inventory import PRIORITY_CLASS
from roomfor.sources.kubernetes.workloads.missing_pods import Wanted


class Refusals:
    def __init__(self, context: Context, demands: Demands, quotas: Quotas, ranges: LimitRanges) -> None:
        self._context, self._demands, self._quotas, self._ranges = context, demands, quotas, ranges
        self._classes = priority_classes(context.inventory.kept[PRIORITY_CLASS])

    def of(self, workloads: Iterable[Wanted]) -> Iterator[Demand]:
        """Pods that are missing for no known cause are left out: their controller is about to create them."""
        for parent, workload, missing, refusal in workloads:
            if not missing or (pod := summarize_pod(whole := self._pod(workload))) is None:
                continue
            pod = self._demands.devices.added(replace(pod, parent=parent))
            started = workload.status.replicas or workload.status.active or workload.status.succeeded
            since = None if started else pod.created_at  # nothing records when a started workload came to want more
            of_one = self._demands.constrained(pod, whole)
            demand = replace(with_pod(of_one, imminent=False), count=missing, waiting_seconds=self._context.age(since))
            if workload.spec.suspend:
                yield demand.held(suspension(self._context, parent.kind, workload.metadata))
            elif refused := self._refused(demand, pod, whole.spec, refusal or ""):
                yield refused

    def _refused(self, demand: Demand, pod: PodSummary, spec: PodSpec, said: str) -> Demand | None:
        """In the API server's order: LimitRanges, then quotas. Where it has given another cause, that one stands."""
        owner = pod.parent.kind if pod.parent else "owner"
        exceeded = self._ranges.exceeded(pod.namespace, spec)
        if exceeded and (not said or "maximum" in said):
            return replace(demand, quotas=(exceeded[0].name,), charge=exceeded[1])
        binding = self._quotas.binding(pod.namespace, pod)
        unnamed = _unnamed(binding, spec)
        if not said and (objection := self._ranges.objection(pod.namespace, spec) or unnamed):
            return demand.held(Fact("will_be_refused", owner=owner, cause=objection))
        charge = self._quotas.charge(pod.requests, pod.limits)
        charge += self._quotas.charge_in(said) - charge
        if (not said or "exceeded quota" in said) and any(refuses(quota, charge) for quota in binding):
            return replace(demand, quotas=tuple(quota.name for quota in binding), charge=charge)
        if not said:
            return None
        # The quota has room by now, so its controller's next try will do.
        imminent = "exceeded quota" in said and bool(binding) and demand.wants_a_node
        refused = Fact("was_refused", owner=owner, cause=unnamed if "must specify" in said else None, refusal=said)
        return with_pod(demand, imminent=imminent).held(refused)

    def _pod(self, workload: Workload) -> Pod:
        """As the API server would fill it in. The claims of ephemeral volumes are made only with the pod."""
        template = workload.spec.template
        spec = self._ranges.filled(workload.metadata.namespace, template.spec)
        spec = replace(spec, volumes=tuple(volume for volume in spec.volumes if not volume.ephemeral))
        if rank := self._classes.get(spec.priority_class_name):
            name, policy = rank.metadata.name, rank.preemption_policy
            spec = replace(spec, priority=rank.value, priority_class_name=name, preemption_policy=policy)
        return Pod(replace(workload.metadata, labels=template.metadata.labels), spec=spec)


def priority_classes(classes: Sequence[PriorityClass]) -> dict[str, PriorityClass]:
    """The default one is also under the empty name."""
    named = {priority_class.metadata.name: priority_class for priority_class in classes}
    if default := next((priority_class for priority_class in classes if priority_class.global_default), None):
        named[""] = default
    return named


def _unnamed(quotas: Iterable[Quota], spec: PodSpec) -> Fact | None:
    """A quota on CPU or memory admits no container that leaves them out, unless the pod states its own."""
    for container in () if spec.resources else spec.containers + spec.init_containers:
        limits = container.resources.limits
        requests = limits | container.resources.requests
        left_out = {name: f"{key} request" for name, key in ((CPU, "cpu"), (MEMORY, MEMORY)) if key not in requests}
        left_out |= {f"limits.{key}": f"{key} limit" for key in ("cpu", MEMORY) if key not in limits}
        for quota in quotas:
            if required := [what for name, what in left_out.items() if name in quota.limit]:
                return Fact("must_specify", quota=quota.name, setting=required[0], container=container.name)
    return None
