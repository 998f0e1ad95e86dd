"""What a pod asks for, counted as the scheduler counts it."""

from collections.abc import Callable

from roomfor.model.resources import CPU, MEMORY, NOTHING, Resources
from roomfor.sources.kubernetes.objects.core import Container, PodSpec, PodStatus, Requirements, condition
from roomfor.sources.kubernetes.objects.quantities import resources

_NO_STATUS = PodStatus()


def requests_of(spec: PodSpec, status: PodStatus = _NO_STATUS) -> Resources:
    total = _over_containers(spec, lambda container: _while_resized(container, status))
    if spec.resources:
        # The pod's own limit stands in for a request only where no container has made one.
        limits = {name: amount for name, amount in resources(spec.resources.limits).items() if name not in total}
        total = _overridden(_overridden(total, Resources(limits)), resources(spec.resources.requests))
    return total + resources(spec.overhead) if spec.overhead else total


def limits_of(spec: PodSpec) -> Resources:
    total = _over_containers(spec, lambda container: resources(container.resources.limits))
    if spec.resources:
        total = _overridden(total, resources(spec.resources.limits))
    if not spec.overhead:
        return total
    overhead = resources(spec.overhead)
    return total + Resources({name: overhead.of(name) for name in total})


def is_sidecar(container: Container) -> bool:
    return container.restart_policy == "Always"


def _over_containers(spec: PodSpec, of: Callable[[Container], Resources]) -> Resources:
    """The peak: an init container runs beside the sidecars listed before it, and the others beside all sidecars."""
    if len(spec.containers) == 1 and not spec.init_containers:
        return of(spec.containers[0])
    running, peaks = [], []
    for container in spec.init_containers:
        if is_sidecar(container):
            running.append((of(container), 1))
        else:
            peaks.append(Resources.total([*running, (of(container), 1)]))
    running += [(of(container), 1) for container in spec.containers]
    return _largest(Resources.total(running), *peaks)


def _while_resized(container: Container, status: PodStatus) -> Resources:
    """A container holds the larger of what it has and what it asks for, unless the kubelet has refused the latter."""
    asked = _asked(container.resources)
    for reported in status.container_statuses + status.init_container_statuses:
        if reported.name == container.name and reported.resources:
            has, allocated = reported.resources.requests, reported.allocated_resources or reported.resources.requests
            if container.resources.requests == has == allocated:
                break
            pending = condition(status.conditions, "PodResizePending")
            refused = (pending.reason if pending else status.resize) == "Infeasible"
            return _largest(NOTHING if refused else asked, resources(has), resources(allocated))
    return asked


def _asked(requirements: Requirements) -> Resources:
    """A limit with no request is the request. The API server fills that in for pods, but not for templates."""
    requests, limits = requirements.requests, requirements.limits
    return resources(requests if limits.keys() <= requests.keys() else limits | requests)


def _overridden(total: Resources, pod_level: Resources) -> Resources:
    counted = {
        name: amount for name, amount in pod_level.items() if name in (CPU, MEMORY) or name.startswith("hugepages-")
    }
    return Resources({**total, **counted})


def _largest(first: Resources, *others: Resources) -> Resources:
    most = dict(first.items())
    for other in others:
        for name, amount in other.items():
            most[name] = max(most.get(name, 0), amount)
    return Resources(most) if others else first
