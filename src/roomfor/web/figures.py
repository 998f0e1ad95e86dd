"""The geometry of the dashboard's charts. Templates draw it as inline SVG."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from roomfor.model.resources import CPU, GPU
from roomfor.storage.history import LONGEST_GAP_SECONDS
from roomfor.views.status.answer import NodeAnswer

WIDTH, HEIGHT = 600, 100
POINTS = 120
_MOST_CELLS = 16
_MOST_TILES = 400


class Line(NamedTuple):
    path: str
    peak: float
    latest: float
    since: str
    until: str


class Tile(NamedTuple):
    """Nodes that look alike on the map. A cell is one device or core: used, reserved, shared or free."""

    nodes: list[str]
    nodes_in_all: int
    state: str
    free: float
    total: float
    cells: list[str]


def line(points: Sequence[tuple[float, float]], top: float | None = None) -> Line | None:
    """Steps, broken wherever nothing was recorded."""
    if len(points) < 2:
        return None
    (first, _), (last, latest) = points[0], points[-1]
    peak = max(value for _, value in points)
    gap = max(LONGEST_GAP_SECONDS, 3 * (last - first) / POINTS)
    steps, before = [], -gap - 1
    for at, value in points:
        x, y = WIDTH * (at - first) / (last - first), HEIGHT * (1 - value / (max(top or 0, peak) or 1))
        steps.append(f"M{x:.1f} {y:.1f}h0" if at - before > gap else f"H{x:.1f}V{y:.1f}")
        before = at
    style = "%H:%M" if last - first < 20 * 3600 else "%b %d %H:%M"
    return Line("".join(steps), peak, latest, *(datetime.fromtimestamp(at).strftime(style) for at in (first, last)))


def map_resource(nodes: Sequence[NodeAnswer]) -> str:
    return GPU if any(GPU in node.resources for node in nodes) else CPU


def node_map(nodes: Sequence[NodeAnswer], resource: str) -> list[Tile]:
    """Most free first. A large cluster has one tile for all the nodes that look alike."""
    shown = [node for node in nodes if resource in node.resources]
    alike: defaultdict[tuple[object, ...], list[NodeAnswer]] = defaultdict(list)
    for node in shown:
        look = node.state, node.resources[resource], tuple(_cells(node, resource))
        alike[*look, node.name if len(shown) <= _MOST_TILES // 4 else None].append(node)
    tiles = [
        Tile(
            [node.name for node in same],
            sum(node.count for node in same),
            same[0].state,
            min(node.available[resource] for node in same),
            same[0].resources[resource],
            _cells(same[0], resource),
        )
        for same in alike.values()
    ]
    return sorted(tiles, key=lambda tile: (tile.state != "ready", -tile.free, tile.nodes[0]))[:_MOST_TILES]


def _cells(node: NodeAnswer, resource: str) -> list[str]:
    total = node.resources[resource]
    cells = max(1, min(_MOST_CELLS, round(total)))
    free, reserved = (
        amount * cells / total for amount in (node.available[resource], (node.unused_reserved or {}).get(resource, 0))
    )
    tail = ["reserved"] * int(reserved) + ["shared"] * (free % 1 > 1e-6) + ["free"] * int(free)
    return ["used"] * (cells - len(tail)) + tail
