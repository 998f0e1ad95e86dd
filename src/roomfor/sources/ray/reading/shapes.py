"""Ray's resource maps and label selectors, in the model's terms."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from roomfor.clients.ray.gcs import Message
from roomfor.model.constraints import ANYWHERE, Selector, Term
from roomfor.model.resources import Resources, countable, from_number

# A placement group renames what it holds: CPU_group_ID in all, CPU_group_INDEX_ID per bundle.
_IN_GROUP = re.compile(r"(.+?)_group_(?:(\d+)_)?([0-9a-f]{36})")
_GROUP_MARKER = "bundle"
# Every node has one of each of these without saying so; Serve limits replicas per node with them.
IMPLICIT_PREFIX = "node:__internal_implicit_resource_"
_NOT_IN = 2

Part = tuple[str | None, int | None]  # a group and one of its bundles; (None, None) is the node itself
OUTSIDE_GROUPS: Part = (None, None)


class Shape(NamedTuple):
    """What Ray's report of demand and its task records have in common."""

    resources: Resources
    selectors: tuple[Selector, ...] = (ANYWHERE,)
    group: str | None = None
    bundle: int | None = None


def by_part(amounts: Mapping[str, float]) -> dict[Part, Resources]:
    parts: dict[Part, dict[str, int]] = {OUTSIDE_GROUPS: {}}
    for name, number in amounts.items():
        part = OUTSIDE_GROUPS
        if match := _IN_GROUP.fullmatch(name):
            name, part = match[1], (match[3], int(match[2]) if match[2] else None)
        held = parts.setdefault(part, {})
        if part == OUTSIDE_GROUPS or name != _GROUP_MARKER:
            held[name] = countable(name, from_number(name, number))
    return {part: Resources(held) for part, held in parts.items()}


def shape_of(amounts: Mapping[str, float], selectors: Iterable[Selector]) -> Shape:
    parts = by_part(amounts)
    group, bundle = max(parts, key=lambda part: (part[0] is not None, part[1] is not None))
    resources = parts[group, bundle] if group else parts[OUTSIDE_GROUPS]
    return Shape(resources, tuple(selectors) or (ANYWHERE,), group, bundle)


def request_shape(request: Message) -> Shape:
    return shape_of(request.resources_bundle, map(selector_of, request.label_selectors))


def record_shape(record: Message) -> Shape:
    """Of a task's or an actor's record."""
    fallbacks = (selector_of(option.label_selector) for option in record.fallback_strategy.options)
    return shape_of(record.required_resources, (written_selector(record.label_selector), *fallbacks))


def selector_of(selector: Message) -> Selector:
    return Selector(
        Term(each.label_key, "in", tuple(sorted(set(each.label_values))), negated=each.operator == _NOT_IN)
        for each in selector.label_constraints
    )


def written_selector(labels: Mapping[str, str]) -> Selector:
    return Selector(Term.parse(key, value) for key, value in labels.items())
