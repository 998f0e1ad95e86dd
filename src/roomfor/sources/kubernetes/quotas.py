"""ResourceQuotas: which pods they bind, and what a pod costs them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from roomfor.model.queues import Quota
from roomfor.model.resources import CPU, MEMORY, ONE_POD, PODS, Limits, Resources, is_bytes
from roomfor.sources.kubernetes.gpus import GpuNames
from roomfor.sources.kubernetes.objects import Container, PodSpec, Requirements, ResourceQuota, Scope
from roomfor.sources.kubernetes.pods import PodSummary
from roomfor.sources.kubernetes.quantities import Quantities, amount
from roomfor.sources.kubernetes.requests import limits_of, requests_of

_SHORT_NAMES = {
    "cpu": CPU,
    "memory": MEMORY,
    "ephemeral-storage": "ephemeral-storage",
    "pods": PODS,
    "count/pods": PODS,
}
_ORDINARY_POD = PodSpec(containers=(Container(resources=Requirements({"cpu": 1})),))


class QuotaSummary(Struct, frozen=True):
    namespace: str
    name: str
    hard: Limits
    used: Resources | None  # None until the controller manager has counted
    scopes: tuple[Scope, ...]


def summary(quota: ResourceQuota) -> QuotaSummary:
    spec, status = quota.spec, quota.status
    return QuotaSummary(
        quota.metadata.namespace,
        quota.metadata.name,
        _about_pods(spec.hard if status.hard is None else status.hard),
        None if status.used is None else Resources(_about_pods(status.used)),
        (*map(Scope, spec.scopes), *spec.scope_selector.match_expressions),
    )


class Quotas:
    def __init__(self, quotas: Iterable[QuotaSummary], pods: Sequence[PodSummary], gpus: GpuNames) -> None:
        self._gpus = gpus
        self._in: defaultdict[str, list[tuple[Quota, tuple[Scope, ...]]]] = defaultdict(list)
        for each in quotas:
            used = _counted(each, pods) if each.used is None else each.used
            name = f"ResourceQuota {each.namespace}/{each.name}"
            quota = Quota(name, Limits(self._renamed(each.hard)), "resource_quota", Resources(self._renamed(used)))
            self._in[each.namespace].append((quota, each.scopes))
        self.all = tuple(quota for quotas in self._in.values() for quota, _ in quotas)
        self.namespaces = set(self._in)

    def binding(self, namespace: str, spec: PodSpec = _ORDINARY_POD) -> list[Quota]:
        scoped = self._in.get(namespace, ())
        return [quota for quota, scopes in scoped if all(_in_scope(scope, spec) for scope in scopes)]

    def charge(self, spec: PodSpec) -> Resources:
        limits = {f"limits.{name.lower()}": n for name, n in limits_of(spec).items() if name == CPU or is_bytes(name)}
        return Resources(self._renamed(requests_of(spec)) | limits) + ONE_POD

    def maximum(self, namespace: str) -> Limits | None:
        """The most that the namespace's ordinary pods may request together."""
        most = Limits.least(quota.limit for quota in self.binding(namespace))
        return Limits({name: amount for name, amount in most.items() if not name.startswith("limits.")}) or None

    def _renamed(self, amounts: Limits | Resources) -> dict[str, int]:
        return {self._gpus.exact(name): n for name, n in amounts.items()}


def refuses(quota: Quota, charge: Resources) -> bool:
    return any(quota.used.of(name) + charge[name] > quota.limit[name] for name in charge if name in quota.limit)


def _about_pods(written: Quantities) -> Limits:
    """A quota may also count services, claims and the like, which keep no pod waiting."""
    amounts: dict[str, int] = {}
    for key, value in written.items():
        short = key.removeprefix("requests.")
        if short in _SHORT_NAMES or key.startswith(("limits.", "hugepages-")) or short not in (key, "storage"):
            name = _SHORT_NAMES.get(short, short)
            amounts[name] = min(n := amount(name, value), amounts.get(name, n))
    return Limits(amounts)


def _counted(quota: QuotaSummary, pods: Iterable[PodSummary]) -> Resources:
    members = (pod for pod in pods if pod.namespace == quota.namespace and not quota.scopes)
    total = Resources.total((part, 1) for pod in members for part in (pod.requests, ONE_POD))
    return Resources({name: total.of(name) for name in quota.hard})


def _in_scope(scope: Scope, spec: PodSpec) -> bool:
    match scope.scope_name:
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            return requests_of(spec).keys().isdisjoint((CPU, MEMORY)) == (scope.scope_name == "BestEffort")
        case "PriorityClass":
            name = spec.priority_class_name
            found = name in scope.values if scope.operator in ("In", "NotIn") else bool(name)
            return found == (scope.operator in ("In", "Exists"))
        case "CrossNamespacePodAffinity":
            terms = spec.affinity.pod_affinity.required + spec.affinity.pod_anti_affinity.required
            return any(term.namespaces or term.namespace_selector for term in terms)
    return False
