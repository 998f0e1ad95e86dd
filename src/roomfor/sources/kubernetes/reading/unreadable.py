"""Objects that cannot be read. Any tenant may make one, so each is named and the rest is still answered."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from roomfor.sources.kubernetes.objects import core
from roomfor.sources.kubernetes.reading.inventory import EVENT, NODE, OF_AUTOSCALERS, POD, WORKLOADS, Inventory, Kind

_MOST_NAMED = 5


class Unreadable(NamedTuple):
    title: str
    cause: str


class _Name(Struct):
    name: str
    namespace: str = "default"


class _Named(Struct):
    metadata: _Name


def read_item(item: Raw, kind: Kind) -> tuple[tuple[str, str], object]:
    """Its namespace and name, and what is kept of it. Raises ValueError if it has not even a name."""
    try:
        read = core.decode(item, kind.type)
        return (read.metadata.namespace, read.metadata.name), kind.keep(read)
    except ValueError as error:
        metadata = msgspec.json.decode(item, type=_Named).metadata
        name = f"{metadata.namespace}/{metadata.name}" if kind.namespaced else metadata.name
        cause = str(error).replace(" - at `$.", " at `")
        return (metadata.namespace, metadata.name), Unreadable(f"{kind.name} {name}", cause)


def set_aside_unreadable(inventory: Inventory) -> None:
    found: list[Unreadable] = []
    for kind, kept in inventory.kept.items():
        if unreadable := [item for item in kept if type(item) is Unreadable]:
            found += unreadable
            inventory.kept[kind] = [item for item in kept if type(item) is not Unreadable]
            inventory.unread |= {kind}
            inventory.all_pods &= kind not in (POD, NODE)
            # A workload's pods are read on their own, and neither an event nor an autoscaler limits today's nodes.
            inventory.all_limits &= kind in (*WORKLOADS, *OF_AUTOSCALERS) or kind.name == EVENT.name
    inventory.warnings += _warnings(found)


def _warnings(found: Sequence[Unreadable]) -> list[str]:
    warnings = [f"{title} cannot be read, and is left out: {cause}." for title, cause in found[:_MOST_NAMED]]
    if len(found) > _MOST_NAMED:
        warnings.append(f"Further objects that cannot be read: {len(found) - _MOST_NAMED:,}.")
    return warnings
