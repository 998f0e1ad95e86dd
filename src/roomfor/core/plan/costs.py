"""What the planner minimises: each type's price, nudged by the preferences that break near ties."""

import re
from collections.abc import Iterable, Sequence
from statistics import median

from roomfor.model.nodes import NodeType
from roomfor.model.resources import CPU, MEMORY, UNIT, Resources, is_bytes

# The relative cost of a type without a price, in cores. An accelerator outweighs any machine without
# one, so that it is launched only for work that nothing else can hold.
GIB_PER_CORE = 8
CORES_PER_ACCELERATOR = 1000
_CORES_PER_CUSTOM_RESOURCE = 0.01
_ACCELERATOR = re.compile(r"(GPU|TPU|NPU|HPU|neuron_cores|.*/(gpu|tpu|neuron|mig-.*))")

# Just under 1, so that one node beats two at half its price by 0.14%.
_BULK_EXPONENT = 0.998
_PRIORITY_NUDGE = 1e-4
_FREE_OF_CHARGE = 1e-6


def relative_cost(resources: Resources) -> float:
    cost = _CORES_PER_CUSTOM_RESOURCE
    for name, amount in sorted(resources.items()):
        if name == CPU:
            cost += amount / UNIT
        elif name == MEMORY:
            cost += amount / 2**30 / GIB_PER_CORE
        elif _ACCELERATOR.fullmatch(name):
            cost += amount / UNIT * CORES_PER_ACCELERATOR
        elif not is_bytes(name):
            cost += _CORES_PER_CUSTOM_RESOURCE
    return cost


def is_unpriced_accelerator(node_type: NodeType) -> bool:
    """It has an accelerator, and no price to say whether using it for other work would be a bargain."""
    return node_type.price is None and any(map(_ACCELERATOR.fullmatch, node_type.resources))


def hourly_price(counted: Iterable[tuple[NodeType | None, int]]) -> float | None:
    """None when one of the nodes has no price."""
    total = 0.0
    for node_type, count in counted:
        if node_type is None or node_type.price is None:
            return None
        total += node_type.price * count
    return round(total, 6)


def weigh(types: Sequence[NodeType]) -> list[float]:
    sizes = [relative_cost(each.resources) for each in types]
    rate = median([each.price / size for each, size in zip(types, sizes, strict=True) if each.price] or [1.0])
    costs = [
        (size * rate if each.price is None else each.price or size * rate * _FREE_OF_CHARGE) ** _BULK_EXPONENT
        for each, size in zip(types, sizes, strict=True)
    ]
    # As in Ray, of types with the same resources the higher priority goes first, whatever it costs.
    ranks = sorted({each.priority for each in types}, reverse=True)
    ahead: dict[Resources, float] = {}
    for rank, priority in enumerate(ranks if len(ranks) > 1 else ()):
        level = [index for index, each in enumerate(types) if each.priority == priority]
        for index in level:
            costs[index] = max(costs[index], ahead.get(types[index].resources, 0)) * (1 + _PRIORITY_NUDGE * rank)
        ahead |= {types[index].resources: costs[index] for index in sorted(level, key=costs.__getitem__)}
    return costs
