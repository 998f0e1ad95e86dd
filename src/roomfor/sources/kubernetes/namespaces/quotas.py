"""ResourceQuotas: which pods they bind, and what a pod costs them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from heapq import nlargest

from msgspec import Struct

from roomfor.model.queues import Quota, UserUse
from roomfor.model.resources import CPU, MEMORY, ONE_POD, PODS, Limits, Resources, is_bytes
from roomfor.sources.kubernetes.gpus import GpuNames
from roomfor.sources.kubernetes.objects.core import ResourceQuota, Scope
from roomfor.sources.kubernetes.objects.quantities import Quantities, amount
from roomfor.sources.kubernetes.pods.summary import PodSummary, ScopeFacts

_SHORT_NAMES = {
    "cpu": CPU,
    "memory": MEMORY,
    "ephemeral-storage": "ephemeral-storage",
    "pods": PODS,
    "count/pods": PODS,
}
_ORDINARY = ScopeFacts("", has_deadline=False, looks_across_namespaces=False)
_HOLDERS_KEPT = 5  # for each resource
_REQUESTED = re.compile(r"exceeded quota: ([^,]+), requested: (\S+), used:")
MUST_BE_NAMED = (CPU, MEMORY, "limits.cpu", "limits.memory")  # by every container, once a quota bounds them


class QuotaSummary(Struct, frozen=True):
    namespace: str
    name: str
    hard: Limits
    used: Resources | None  # None until the controller manager has counted
    scopes: tuple[Scope, ...]
    keys: tuple[tuple[str, str], ...]  # as in the model's Quota


def summary(quota: ResourceQuota) -> QuotaSummary:
    spec, status = quota.spec, quota.status
    keys = [(name, key) for key, value in spec.hard.items() for name in _about_pods({key: value})]
    times = Counter(name for name, _ in keys)  # cpu and requests.cpu may both be there
    return QuotaSummary(
        quota.metadata.namespace,
        quota.metadata.name,
        _about_pods(spec.hard if status.hard is None else status.hard),
        None if status.used is None else Resources(_about_pods(status.used)),
        (*map(Scope, spec.scopes), *spec.scope_selector.match_expressions),
        tuple((name, key) for name, key in keys if times[name] == 1),
    )


class Quotas:
    def __init__(self, quotas: Iterable[QuotaSummary], pods: Sequence[PodSummary], gpus: GpuNames) -> None:
        self._gpus = gpus
        summaries = list(quotas)
        members: dict[str, list[PodSummary]] = {quota.namespace: [] for quota in summaries}
        for pod in pods if summaries else ():
            if pod.namespace in members:
                members[pod.namespace].append(pod)
        self._in: defaultdict[str, list[tuple[Quota, tuple[Scope, ...]]]] = defaultdict(list)
        for each in summaries:
            self._in[each.namespace].append((self._quota(each, members[each.namespace]), each.scopes))
        self.all = tuple(quota for quotas in self._in.values() for quota, _ in quotas)
        self.namespaces = set(self._in)

    def binding(self, namespace: str, pod: PodSummary | None = None) -> list[Quota]:
        """Without a pod, those that bind an ordinary one."""
        return [quota for quota, scopes in self._in.get(namespace, ()) if _covers(scopes, pod)]

    def charge(self, requests: Resources, limits: Resources) -> Resources:
        bounded = {f"limits.{name.lower()}": size for name, size in limits.items() if name == CPU or is_bytes(name)}
        return Resources(self._renamed(requests) | bounded) + ONE_POD

    def charge_in(self, refusal: str) -> Resources:
        """What the API server says that the pod asked for. Webhooks may have added to its template."""
        match = _REQUESTED.search(refusal)
        pairs = (pair.partition("=") for pair in (match[2].split(",") if match else ()))
        try:
            return Resources(self._renamed(_about_pods({name: value for name, _, value in pairs})))
        except ValueError:
            return Resources()

    def named_in(self, namespace: str, refusal: str) -> Quota | None:
        match = _REQUESTED.search(refusal)
        name = match and f"ResourceQuota {namespace}/{match[1]}"
        return next((quota for quota, _ in self._in.get(namespace, ()) if quota.name == name), None)

    def _quota(self, summary: QuotaSummary, pods: Sequence[PodSummary]) -> Quota:
        """A pod uses its quota from when it is made, whether or not it has a node."""
        hard = Limits(self._renamed(summary.hard))
        held = _held((pod for pod in pods if _covers(summary.scopes, pod)), self.charge)
        counted = Resources.total((part, 1) for part in held.values())
        used = counted if summary.used is None else Resources(self._renamed(summary.used))
        largest = {name for resource in hard for name in _largest_holders(held, resource)}
        return Quota(
            f"ResourceQuota {summary.namespace}/{summary.name}",
            hard,
            "resource_quota",
            used.only(hard.__contains__),
            held_by=tuple(UserUse(name, held[name].only(hard.__contains__)) for name in sorted(largest)),
            keys=tuple((self._gpus.exact(name), key) for name, key in summary.keys),
        )

    def _renamed(self, amounts: Limits | Resources) -> dict[str, int]:
        return {self._gpus.exact(name): size for name, size in amounts.items()}


def refuses(quota: Quota, charge: Resources) -> bool:
    return any(quota.used.of(name) + charge[name] > quota.limit[name] for name in charge if name in quota.limit)


def _about_pods(written: Quantities) -> Limits:
    """A quota may also count services, claims and the like, which keep no pod waiting."""
    amounts: dict[str, int] = {}
    for key, value in written.items():
        short = key.removeprefix("requests.")
        if short in _SHORT_NAMES or key.startswith(("limits.", "hugepages-")) or short not in (key, "storage"):
            name = _SHORT_NAMES.get(short, short)
            most = amount(name, value)
            amounts[name] = min(most, amounts.get(name, most))
    return Limits(amounts)


def _held(pods: Iterable[PodSummary], charge: Callable[[Resources, Resources], Resources]) -> dict[str, Resources]:
    """By workload, or by pod where it has none. Pods that have no node are told apart, since they only wait."""
    counts: defaultdict[tuple[str, Resources, Resources], int] = defaultdict(int)
    for pod in pods:
        name = f"{pod.parent.kind} {pod.namespace}/{pod.parent.name}" if pod.parent else f"pod {pod.full_name}"
        counts[name if pod.node else f"pending {name}", pod.requests, pod.limits] += 1
    parts = defaultdict(list)
    for (name, requests, limits), count in counts.items():
        parts[name].append((charge(requests, limits), count))
    return {name: Resources.total(charges) for name, charges in parts.items()}


def _largest_holders(held: Mapping[str, Resources], resource: str) -> list[str]:
    return nlargest(
        _HOLDERS_KEPT, (name for name in held if resource in held[name]), key=lambda name: held[name][resource]
    )


def _covers(scopes: Iterable[Scope], pod: PodSummary | None) -> bool:
    return all(_in_scope(scope, pod) for scope in scopes)


def _in_scope(scope: Scope, pod: PodSummary | None) -> bool:
    facts = pod.scopes if pod else _ORDINARY
    match scope.scope_name:
        case "Terminating" | "NotTerminating":
            return facts.has_deadline == (scope.scope_name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            is_best_effort = pod is not None and pod.requests.keys().isdisjoint((CPU, MEMORY))
            return is_best_effort == (scope.scope_name == "BestEffort")
        case "PriorityClass":
            name = facts.priority_class
            found = name in scope.values if scope.operator in ("In", "NotIn") else bool(name)
            return found == (scope.operator in ("In", "Exists"))
        case "CrossNamespacePodAffinity":
            return facts.looks_across_namespaces
    return False
