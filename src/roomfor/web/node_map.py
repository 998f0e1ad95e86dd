"""The map of where the free room is."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from roomfor.model.nodes import Node
from roomfor.model.resources import GPU, UNIT
from roomfor.views.status.answer import NodeAnswer

MOST_TILES = 400
_MOST_CELLS = 16
_MOST_NODES_APART = 100

Shares = tuple[float, ...]  # the part of each GPU that is free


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


def free_shares(nodes: Iterable[Node]) -> dict[str, Shares]:
    """For nodes whose GPUs are shared. Where the layout is not known, it is the one that leaves fewest whole."""
    found = {}
    for node in nodes:
        devices, free = node.resources.of(GPU) // UNIT, node.available.of(GPU) / UNIT
        if node.gpu_free is not None:
            found[node.name] = (*node.gpu_free, *[0.0] * (devices - len(node.gpu_free)))
        elif node.gpu_layout_unknown:
            found[node.name] = (free / devices,) * devices
    return found


def node_map(nodes: Sequence[NodeAnswer], shares: Mapping[str, Shares], resource: str) -> list[Tile]:
    """Most free first. A large cluster has one tile for all the nodes that look alike."""
    shown = [node for node in nodes if resource in node.resources]
    alike: defaultdict[tuple[str, str | None], list[NodeAnswer]] = defaultdict(list)
    for node in shown:
        alike[
            look_of(node, shares.get(node.name), resource), node.name if len(shown) <= _MOST_NODES_APART else None
        ].append(node)
    tiles = [
        Tile(
            look,
            [node.name for node in same],
            sum(node.count for node in same),
            same[0].state,
            min(node.available[resource] for node in same),
            len({node.available[resource] for node in same}) > 1,
            same[0].resources[resource],
            _cells(same[0], shares.get(same[0].name), resource),
        )
        for (look, _), same in alike.items()
    ]
    return sorted(tiles, key=lambda tile: (tile.state != "ready", -tile.free, tile.nodes[0]))


def look_of(node: NodeAnswer, shares: Shares | None, resource: str) -> str:
    """The same for nodes that share a tile, and short enough for an address."""
    if resource not in node.resources:
        return ""
    return f"{node.state}-{node.resources[resource]}-{''.join(cell[0] for cell in _cells(node, shares, resource))}"


def _cells(node: NodeAnswer, shares: Shares | None, resource: str) -> list[str]:
    if resource == GPU and shares and len(shares) <= _MOST_CELLS:
        return ["free" if share == 1 else "shared" if share else "used" for share in sorted(shares)]
    total = node.resources[resource]
    cells = max(1, min(_MOST_CELLS, round(total)))
    free, reserved = (
        amount * cells / total for amount in (node.available[resource], (node.unused_reserved or {}).get(resource, 0))
    )
    tail = ["reserved"] * int(reserved) + ["shared"] * (free % 1 > 1e-6) + ["free"] * int(free)
    return ["used"] * (cells - len(tail)) + tail
