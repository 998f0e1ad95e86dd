"""Replaces the predicted size of a node type with what its nodes really advertise."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from roomfor.core.scaling.policy import Offering, Policy
from roomfor.core.scaling.state import Size
from roomfor.model.constraints import Labels
from roomfor.model.nodes import Node, NodeType
from roomfor.model.resources import CPU, GPU, MEMORY, OBJECT_STORE, Resources

ACCELERATOR_LABEL = "ray.io/accelerator-type"
_OF_THE_HARDWARE = (CPU, GPU, MEMORY)


def measure(offering: Offering, nodes: Sequence[Node], *, launched_as_written: bool = False) -> Size:
    """The least that any of `nodes` has of each resource, since equal machines differ a little in memory.

    What the user wrote stands, unless nodes launched from that very text came up with something else.
    """
    predicted = offering.node_type.resources
    real = dict(Resources.least({node.resources for node in nodes}).without_markers())
    if offering.node_type.step > 1 or offering.node_type.first_host:
        # The hosts of a slice also have a resource named for that slice, which the next slice will not have.
        real = {name: amount for name, amount in real.items() if name in predicted or _is_hardware(name)}
    if not launched_as_written:
        real |= {name: predicted.of(name) for name in offering.written}
    model = nodes[0].labels.value(ACCELERATOR_LABEL)
    return Size(predicted, Resources(real), Labels({ACCELERATOR_LABEL: model} if model else {}))


def _is_hardware(resource: str) -> bool:
    return resource in (*_OF_THE_HARDWARE, OBJECT_STORE) or resource.startswith("accelerator_type:")


def sized_types(policy: Policy, sizes: Mapping[str, Size]) -> list[NodeType]:
    known = {
        name: size
        for name, size in sizes.items()
        if name in policy.offerings and size.predicted == policy.offerings[name].node_type.resources
    }
    of_hardware: dict[str | None, dict[str, int]] = {}
    for name, size in known.items():
        offering = policy.offerings[name]
        if offering.hardware is not None:
            shared = of_hardware.setdefault(offering.hardware, {})
            for resource in set(_OF_THE_HARDWARE) - offering.written:
                shared[resource] = min(size.real.of(resource), shared.get(resource, size.real.of(resource)))
    types = []
    for name, offering in policy.offerings.items():
        predicted = offering.node_type
        size = known.get(name) or Size(predicted.resources, predicted.resources)
        shared = of_hardware.get(offering.hardware, {})
        if size.real == predicted.resources and not size.labels and not shared:
            types.append(predicted)
            continue
        resources = dict(size.real) | {key: shared[key] for key in shared.keys() - offering.written}
        labels = Labels({**predicted.labels, **size.labels})
        types.append(replace(predicted, resources=Resources(resources), labels=labels))
    return types
