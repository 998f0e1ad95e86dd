"""The map and the list of nodes, and each node's own page."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from roomfor.core.reporting.gpu_models import UNKNOWN_MODEL, models_on
from roomfor.model.nodes import Node
from roomfor.model.resources import CPU, GPU
from roomfor.model.snapshot import Snapshot
from roomfor.spelling import mentions
from roomfor.views.controls import describe_control
from roomfor.views.node_fates import fates_clause, node_fates
from roomfor.views.status.answer import NodeAnswer
from roomfor.web.answers import Answers
from roomfor.web.listing import FEW_ROWS, ROWS, Address, Listing, listing
from roomfor.web.node_map import MOST_TILES, free_shares, look_of, node_map
from roomfor.web.pages.history import decisions, launch_of
from roomfor.web.pages.page import Page
from roomfor.web.pages.running import running_listing, running_work
from roomfor.web.pages.slurm import timeline_of
from roomfor.web.readings import Readings
from roomfor.web.rendering import MAIN_RESOURCES, notice, render


def nodes_page(_: Readings, latest: Answers, address: Address) -> Page:
    status = latest.status()
    resource = address.get("resource") or (GPU if any(GPU in node.resources for node in status.nodes) else CPU)
    shares = latest.once("GPU shares", lambda: free_shares(latest.report.snapshot.nodes))
    tiles = latest.once(("map", resource), lambda: node_map(status.nodes, shares, resource))
    label, model = address.get("label"), address.get("model")
    of_model = {node.name for node in latest.report.snapshot.nodes if model and model in _models(node)}
    state, node_type, tile = address.get("state"), address.get("type"), address.get("tile")
    nodes = [
        node
        for node in status.nodes
        if state in ("", node.state) and node_type in ("", node.type) and node_mentions(address.typed("name"), node)
        if not tile or look_of(node, shares.get(node.name), resource) == tile
        if not model or node.name in of_model
        if not label or any(f"{key}={value}" == label for key, value in node.labels.items())
    ]
    content = render(
        "nodes",
        address=address,
        status=status,
        warnings=latest.besides_pauses(status.warnings),
        resource=resource,
        columns=columns_of(latest),
        tiles=tiles[:MOST_TILES],
        tiles_left_out=tiles[MOST_TILES:],
        most_free=max((_free(resource, node) for node in status.nodes), default=0),
        nodes=node_listing(nodes, address, f"-{resource}" if resource in MAIN_RESOURCES else "name"),
        stays=why_nodes_stay(latest),
        timeline=timeline_of(latest, address, {node.name for node in nodes}),
        choices={key: sorted({getattr(node, key) for node in status.nodes}) for key in ("type", "state")}
        | {"model": known_models(latest)},
    )
    return Page("Nodes", content)


def node_page(readings: Readings, latest: Answers, address: Address) -> Page:
    name, snapshot = address.get("name"), latest.report.snapshot
    node = next((node for node in latest.status().nodes if node.name == name), None)
    life = readings.if_recorded(lambda history: history.life_of(name), None)
    about_it = decisions(readings, address, node=name, size=FEW_ROWS)
    if node is None and life is None and not about_it.total:
        return Page(
            "No such node", notice("No such node", f"No node is called '{name}', or is known to have been."), 404
        )
    content = render(
        "node",
        name=name,
        node=node,
        life=life,
        price=snapshot.node_prices().get(name),
        stays=why_nodes_stay(latest).get(name),
        running=running_listing(running_work(snapshot, node=name), address),
        decisions=about_it,
        launch=launch_of(readings, name, life),
        warnings=snapshot.warnings,
        controls=_controls_of(snapshot, name),
    )
    return Page(name, content)


def node_mentions(text: str, node: NodeAnswer) -> bool:
    labels = (f"{key}={value}" for key, value in node.labels.items())
    return not text or mentions(text, node.name, node.type, node.id, node.address, node.gpu_model, *labels)


def columns_of(latest: Answers) -> list[str]:
    return [name for name in MAIN_RESOURCES if any(name in node.resources for node in latest.status().nodes)]


def node_listing(
    nodes: Sequence[NodeAnswer], address: Address, order: str, name: str = "", size: int = ROWS
) -> Listing[NodeAnswer]:
    columns: dict[str, Callable[[NodeAnswer], Any]] = {"name": lambda node: node.name, "state": lambda node: node.state}
    columns |= {resource: partial(_free, resource) for resource in MAIN_RESOURCES}
    return listing(nodes, address, columns, order, name=name, size=size)


def why_nodes_stay(latest: Answers) -> dict[str, str]:
    return latest.once("why nodes stay", lambda: _stays(latest))


def known_models(latest: Answers) -> list[str]:
    return [entry.model for entry in latest.status().gpu_models or () if entry.model != UNKNOWN_MODEL]


def _models(node: Node) -> list[str]:
    return [model for model, _, _ in models_on(node)]


def _controls_of(snapshot: Snapshot, name: str) -> list[str]:
    nodes = [node for node in snapshot.nodes if node.name == name]
    return [describe_control(control) for control in snapshot.controls or () if any(map(control.names, nodes))]


def _stays(latest: Answers) -> dict[str, str]:
    snapshot = latest.report.snapshot
    if snapshot.kubernetes.autoscaling and not snapshot.node_types:
        return {node.name: f"{latest.scaler()} or an operator decides" for node in snapshot.nodes}
    fates = node_fates(latest.plan(), bool(snapshot.autoscaler))
    return {name: fates_clause(own) for name, own in fates.items()}


def _free(resource: str, node: NodeAnswer) -> float:
    """A node that takes no work, or has none of the resource, comes after one that is full."""
    return node.available.get(resource, -1) if node.state == "ready" else -1
