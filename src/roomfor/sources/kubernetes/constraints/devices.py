"""Devices that are claimed (DRA), counted as one resource for each DeviceClass."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace as with_fields
from typing import NamedTuple

from msgspec.structs import replace

from roomfor.model.facts import Fact
from roomfor.model.resources import NOTHING, UNIT, Resources
from roomfor.sources.kubernetes.constraints.findings import Findings, only_where
from roomfor.sources.kubernetes.gpus import GpuNames
from roomfor.sources.kubernetes.objects.core import DeviceClaim
from roomfor.sources.kubernetes.objects.dra import ClaimSpec, DeviceSelector, Features, ResourceClaim
from roomfor.sources.kubernetes.objects.selectors import alternatives
from roomfor.sources.kubernetes.pods.summary import PodSummary
from roomfor.sources.kubernetes.reading.inventory import (
    CLAIM_TEMPLATE,
    DEVICE_CLAIM,
    DEVICE_CLASS,
    NODE,
    POD,
    SLICE,
    Inventory,
)

# The part of CEL that drivers' own classes use: the driver or a text attribute equals something, joined by &&.
_COMPARISON = re.compile(
    r"""\s*device\.(?:driver|attributes\[["']([\w./-]+)["']\]\.(\w+))\s*==\s*["']([^"'\\]*)["']\s*"""
)
_BY_CLASS = "deviceclass.resource.kubernetes.io/"  # with a class's name, an extended resource that every class has

DeviceKey = tuple[str, str, str]  # driver, pool and name


class _Device(NamedTuple):
    driver: str
    node: str  # empty: it is reached over the network
    features: Features


class Devices:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._claims: dict[str, ResourceClaim] = inventory.by_name(DEVICE_CLAIM)
        self._templates = inventory.by_name(CLAIM_TEMPLATE)
        self._devices = dict(_published(inventory))
        selectors = {name: each.spec.selectors for name, each in inventory.by_name(DEVICE_CLASS).items()}
        self._members = {name: self._selected(each) for name, each in selectors.items()}
        if not inventory.has(DEVICE_CLASS):  # a driver's main class has its name
            for driver in {device.driver for device in self._devices.values()}:
                self._members[driver] = {key for key in self._devices if key[0] == driver}
        classes = inventory.by_name(DEVICE_CLASS).items()
        self._extended: dict[str, str] = {
            name: read.spec.extended_resource_name for name, read in classes if read.spec.extended_resource_name
        }
        # Where a device plug-in offers such a name, pods get that plug-in's devices.
        offered = {name for node in inventory.nodes for name in node.empty.resources} if self._extended else set()
        self._only_claimed = set(self._extended.values()) - offered
        bound = (pod for pod in inventory.pods if pod.node)
        self._users = Counter(_claim_key(pod, device_claim) for pod in bound for device_claim in pod.device_claims)

    def counted(self) -> Inventory:
        """The inventory, with the devices in its nodes' sizes and its pods' requests."""
        inventory = self._inventory
        if not (self._devices or any(pod.device_claims for pod in inventory.pods)):
            return inventory
        on_node, taken = defaultdict(list), defaultdict(list)
        # The scheduler makes a claim for a pod that asks by an extended name. That pod's requests count it already.
        claims = (
            (name, claim)
            for name, claim in self._claims.items()
            if not claim.metadata.annotations.extended_resource_claim
        )
        unowned = {key for name, claim in claims if self._users[name] != 1 for key in _allocated(claim)}
        for key, device in self._devices.items():
            on_node[device.node].append(key)
            if key in unowned:  # shared by several pods or kept for none, so that no one pod's end frees it
                taken[device.node].append(key)
        nodes = []
        for node in inventory.nodes:
            size = Resources({**self._amounts(on_node[node.empty.name]), **node.empty.resources})
            free = size - self._amounts(taken[node.empty.name])
            nodes.append(replace(node, empty=replace(node.empty, resources=size, available=free)))
        return with_fields(inventory, kept=inventory.kept | {NODE: nodes, POD: list(map(self.added, inventory.pods))})

    def added(self, pod: PodSummary) -> PodSummary:
        if any(name.startswith(_BY_CLASS) for name in pod.requests):
            named = ((self._resource_of(name.removeprefix(_BY_CLASS)), amount) for name, amount in pod.requests.items())
            pod = replace(pod, requests=Resources.total((Resources({name: amount}), 1) for name, amount in named))
        if not pod.device_claims:
            return pod
        parts = [(self._amount_for(pod, device_claim), 1) for device_claim in pod.device_claims]
        return replace(pod, requests=Resources.total([(pod.requests, 1), *parts]))

    def aliases(self, gpus: GpuNames) -> list[tuple[str, str]]:
        """The name of a class stands for its extended resource."""
        return [
            (name, gpus.exact(extended)) for name, extended in self._extended.items() if extended in self._only_claimed
        ]

    def are_claimed_by(self, pod: PodSummary) -> bool:
        return bool(pod.device_claims) or any(
            name in self._only_claimed or name in self._members for name in pod.requests
        )

    def examine(self, pod: PodSummary, found: Findings) -> None:
        for class_name, extended in self._extended.items():
            if extended in pod.requests and not self._inventory.has(SLICE):
                found.cannot_tell(Fact("extended_resource", resource=extended), SLICE.plural)
            elif extended in pod.requests and not self._is_counted(class_name):
                found.unmodelled.append(Fact("extended_resource", resource=extended))
        for device_claim in pod.device_claims:
            claim, spec = self._claims.get(_claim_key(pod, device_claim)), self._spec(pod, device_claim)
            if claim and (allocation := claim.status.allocation):
                if allocation.node_selector:
                    description = Fact("devices_allocated", claim=claim.metadata.name)
                    nodes = [node.empty for node in self._inventory.nodes]
                    found.rules.append(only_where(description, alternatives(allocation.node_selector), nodes))
            elif spec:
                self._examine_requests(device_claim.name, spec, found)
            else:
                kind = DEVICE_CLAIM if device_claim.resource_claim_name else CLAIM_TEMPLATE
                if self._inventory.has(kind):
                    name = device_claim.resource_claim_name or device_claim.resource_claim_template_name
                    found.waits_for.append(Fact("object_missing", kind=kind.name, name=name, namespace=pod.namespace))
                else:
                    found.cannot_tell(Fact("device_claim", claim=device_claim.name), kind.plural)

    def _examine_requests(self, name: str, spec: ClaimSpec, found: Findings) -> None:
        if not self._inventory.has(SLICE):
            found.cannot_tell(Fact("device_claim", claim=name), SLICE.plural)
            return
        if not self._inventory.has(DEVICE_CLAIM) and self._users:
            found.cannot_tell(Fact("claimed_devices"), DEVICE_CLAIM.plural)
        for request in (device_request.exactly or device_request for device_request in spec.devices.requests):
            class_name = request.device_class_name
            if class_name and class_name not in self._members and self._inventory.has(DEVICE_CLASS):
                found.waits_for.append(Fact("device_class_missing", claim=name, device_class=class_name))
            elif not self._is_counted(class_name) or request.allocation_mode != "ExactCount" or request.admin_access:
                found.unmodelled.append(Fact("device_claim", claim=name))
            elif spec.devices.constraints or (
                request.selectors and not self._narrows_nothing(class_name, request.selectors)
            ):
                found.unmodelled.append(Fact("device_selectors", claim=name))

    def _narrows_nothing(self, class_name: str, selectors: Sequence[DeviceSelector]) -> bool:
        return (self._members[class_name] or set()) <= (self._selected(selectors) or set())

    def _is_counted(self, class_name: str) -> bool:
        """Whether its devices are known, and each is on one node and goes whole to one claim."""
        members = self._members.get(class_name)
        return members is not None and all(_is_plain(self._devices[key]) for key in members)

    def _amount_for(self, pod: PodSummary, named: DeviceClaim) -> Resources:
        key = _claim_key(pod, named)
        if (claim := self._claims.get(key)) and claim.status.allocation:
            return self._amounts(_allocated(claim)) if pod.node and self._users[key] == 1 else NOTHING
        if (spec := self._spec(pod, named)) is None or not self._inventory.has(SLICE):
            return NOTHING
        requests = (device_request.exactly or device_request for device_request in spec.devices.requests)
        return Resources.total(
            (Resources({self._resource_of(request.device_class_name): UNIT}), request.count)
            for request in requests
            if self._is_counted(request.device_class_name) and not request.admin_access
        )

    def _spec(self, pod: PodSummary, named: DeviceClaim) -> ClaimSpec | None:
        if claim := self._claims.get(_claim_key(pod, named)):
            return claim.spec
        template = self._templates.get(f"{pod.namespace}/{named.resource_claim_template_name}")
        return template.spec.spec if template else None

    def _amounts(self, keys: Iterable[DeviceKey]) -> Resources:
        held = set(keys)
        counts = ((name, len(held & members)) for name, members in self._members.items() if members)
        return Resources({self._resource_of(name): count * UNIT for name, count in counts if count})

    def _resource_of(self, class_name: str) -> str:
        return self._extended.get(class_name, class_name)

    def _selected(self, selectors: Sequence[DeviceSelector]) -> set[DeviceKey] | None:
        """None for an expression that is not understood."""
        comparisons = []
        for part in (part for device_selector in selectors for part in device_selector.cel.expression.split("&&")):
            if (match := _COMPARISON.fullmatch(part)) is None:
                return None
            comparisons.append(match.groups())
        return {
            key
            for key, device in self._devices.items()
            if all(_value(device, domain, name) == wanted for domain, name, wanted in comparisons)
        }


def _published(inventory: Inventory) -> Iterator[tuple[DeviceKey, _Device]]:
    """Only the newest generation of each pool counts."""
    specs = sorted((each.spec for each in inventory.kept[SLICE]), key=lambda spec: spec.pool.generation)
    newest = {(spec.driver, spec.pool.name): spec.pool.generation for spec in specs}
    for spec in specs:
        for device in spec.devices if spec.pool.generation == newest[spec.driver, spec.pool.name] else ():
            yield (
                (spec.driver, spec.pool.name, device.name),
                _Device(spec.driver, spec.node_name, device.basic or device),
            )


def _value(device: _Device, domain: str | None, name: str | None) -> object:
    if name is None:
        return device.driver
    attributes = device.features.attributes
    short = attributes.get(name, {}) if domain == device.driver else {}
    return attributes.get(f"{domain}/{name}", short).get("string")


def _is_plain(device: _Device) -> bool:
    features = device.features
    return bool(device.node) and not (
        features.taints or features.consumes_counters or features.allow_multiple_allocations
    )


def _allocated(claim: ResourceClaim) -> list[DeviceKey]:
    results = claim.status.allocation.devices.results if claim.status.allocation else ()
    return [(result.driver, result.pool, result.device) for result in results if not result.admin_access]


def _claim_key(pod: PodSummary, named: DeviceClaim) -> str:
    return f"{pod.namespace}/{named.resource_claim_name}"
