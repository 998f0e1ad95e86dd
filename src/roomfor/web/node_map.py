"""The map of where the free room is."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from roomfor.views.status.answer import NodeAnswer

MOST_TILES = 400
_MOST_CELLS = 16
_MOST_NODES_APART = 100


class Tile(NamedTuple):
    """Nodes that look alike on the map. A cell is one device or core: used, reserved, shared or free."""

    look: str
    nodes: list[str]
    nodes_in_all: int
    state: str
    free: float  # on the one with least
    varies: bool  # others have more
    total: float
    cells: list[str]


def node_map(nodes: Sequence[NodeAnswer], resource: str) -> list[Tile]:
    """Most free first. A large cluster has one tile for all the nodes that look alike."""
    shown = [node for node in nodes if resource in node.resources]
    alike: defaultdict[tuple[str, str | None], list[NodeAnswer]] = defaultdict(list)
    for node in shown:
        alike[look_of(node, resource), node.name if len(shown) <= _MOST_NODES_APART else None].append(node)
    tiles = [
        Tile(
            look,
            [node.name for node in same],
            sum(node.count for node in same),
            same[0].state,
            min(node.available[resource] for node in same),
            len({node.available[resource] for node in same}) > 1,
            same[0].resources[resource],
            _cells(same[0], resource),
        )
        for (look, _), same in alike.items()
    ]
    return sorted(tiles, key=lambda tile: (tile.state != "ready", -tile.free, tile.nodes[0]))


def look_of(node: NodeAnswer, resource: str) -> str:
    """The same for nodes that share a tile, and short enough for an address."""
    if resource not in node.resources:
        return ""
    return f"{node.state}-{node.resources[resource]}-{''.join(cell[0] for cell in _cells(node, resource))}"


def _cells(node: NodeAnswer, resource: str) -> list[str]:
    total = node.resources[resource]
    cells = max(1, min(_MOST_CELLS, round(total)))
    free, reserved = (
        amount * cells / total for amount in (node.available[resource], (node.unused_reserved or {}).get(resource, 0))
    )
    tail = ["reserved"] * int(reserved) + ["shared"] * (free % 1 > 1e-6) + ["free"] * int(free)
    return ["used"] * (cells - len(tail)) + tail
