"""LimitRanges: what they fill in for a pod, and which pods they refuse."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from roomfor.model.facts import Fact
from roomfor.model.kubernetes import Namespace
from roomfor.model.queues import Quota
from roomfor.model.resources import Limits, Resources, scale
from roomfor.sources.kubernetes.gpus import GpuNames
from roomfor.sources.kubernetes.objects.core import Container, LimitRange, LimitRangeItem, PodSpec, Requirements
from roomfor.sources.kubernetes.objects.quantities import limits, resources
from roomfor.sources.kubernetes.pods.requests import limits_of, requests_of


class LimitRanges:
    def __init__(self, ranges: Iterable[LimitRange], gpus: GpuNames) -> None:
        self._gpus = gpus
        self._in: defaultdict[str, list[tuple[str, LimitRangeItem]]] = defaultdict(list)
        for limit_range in ranges:
            name = f"LimitRange {limit_range.metadata.namespace}/{limit_range.metadata.name}"
            self._in[limit_range.metadata.namespace] += [
                (name, item) for item in limit_range.spec.limits if item.type in ("Container", "Pod")
            ]
        self.namespaces = set(self._in)

    def filled(self, namespace: str, spec: PodSpec) -> PodSpec:
        """As the API server would store it."""
        items = self._for_containers(namespace)
        if not items:
            return spec
        return replace(
            spec,
            containers=tuple(_filled(container, items) for container in spec.containers),
            init_containers=tuple(_filled(container, items) for container in spec.init_containers),
        )

    def maxima(self, namespace: str) -> list[Quota]:
        return [self._maximum(name, item) for name, item in self._in.get(namespace, ()) if item.max]

    def defaults(self, namespace: str) -> Namespace:
        """For a pod of one container."""
        blank = _filled(Container(), self._for_containers(namespace)).resources
        least = Resources()
        for _, item in self._in.get(namespace, ()):
            least += resources(item.min) - least
        unified = self._gpus.unified
        return Namespace(unified(resources(blank.requests)), unified(resources(blank.limits)), unified(least))

    def exceeded(self, namespace: str, spec: PodSpec) -> tuple[Quota, Resources] | None:
        """A maximum, and the container or pod that is over it. The limit counts as well as the request."""
        for name, item in self._in.get(namespace, ()):
            maximum = self._maximum(name, item)
            for _, requests, bounds in _sizes(item, spec):
                size = self._gpus.unified(requests + (bounds - requests))
                if any(size.of(resource) > most for resource, most in maximum.limit.items()):
                    return maximum, size
        return None

    def objection(self, namespace: str, spec: PodSpec) -> Fact | None:
        """Any other cause to refuse the pod."""
        for name, item in self._in.get(namespace, ()):
            for subject, requests, bounds in _sizes(item, spec):
                if short := resources(item.min) - requests:
                    return Fact("under_minimum", subject=subject, resource=min(short), rule=name)
                if over := [resource for resource in bounds if requests.of(resource) > bounds[resource]]:
                    return Fact("over_default_limit", subject=subject, resource=over[0], rule=name)
                unbounded = [resource for resource in limits(item.max) if resource not in bounds]
                if unbounded and item.type == "Pod":
                    return Fact("no_limit", subject=subject, resource=unbounded[0], rule=name)
                for resource, ratio in resources(item.max_limit_request_ratio).items():
                    if resource not in bounds or bounds[resource] * scale(resource) > ratio * requests.of(resource):
                        return Fact("over_ratio", subject=subject, resource=resource, rule=name)
        return None

    def _for_containers(self, namespace: str) -> list[LimitRangeItem]:
        return [item for _, item in self._in.get(namespace, ()) if item.type == "Container"]

    def _maximum(self, name: str, item: LimitRangeItem) -> Quota:
        most = Limits({self._gpus.exact(resource): amount for resource, amount in limits(item.max).items()})
        return Quota(f"the {item.type.lower()} maximum of {name}", most, "container_maximum", per_request=True)


def _sizes(item: LimitRangeItem, spec: PodSpec) -> Iterator[tuple[Fact, Resources, Resources]]:
    """What the item bounds, each with its requests and its limits."""
    if item.type == "Pod":
        yield Fact("whole_pod"), requests_of(spec), limits_of(spec)
        return
    for container in spec.containers + spec.init_containers:
        yield (
            Fact("container", name=container.name),
            resources(container.resources.requests),
            resources(container.resources.limits),
        )


def _filled(container: Container, items: Sequence[LimitRangeItem]) -> Container:
    bounds = container.resources.limits
    requests = bounds | container.resources.requests
    for item in items:
        # The API server derives the defaults that a LimitRange leaves out in this way.
        default = item.max | item.default
        bounds, requests = default | bounds, item.min | default | item.default_request | requests
    return replace(container, resources=Requirements(requests, bounds))
