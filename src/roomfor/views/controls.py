"""Operators' controls, in words."""

from datetime import UTC, datetime

from roomfor.core.disruption.harm import Harm
from roomfor.model.controls import Control
from roomfor.model.snapshot import Snapshot
from roomfor.views.answer import Answer


class ControlEntry(Answer, frozen=True):
    order: str  # pause_launches, pause_removals, drain or keep
    message: str
    node: str | None = None
    reason: str | None = None
    by: str | None = None
    until: float | None = None  # seconds since the epoch


def control_entries(snapshot: Snapshot) -> list[ControlEntry]:
    """Those about a node that has gone are left out."""
    return [
        ControlEntry(each.order, describe_control(each), each.node, each.reason, each.by, each.until)
        for each in snapshot.controls or ()
        if each.node is None or any(map(each.names, snapshot.nodes))
    ]


def describe_control(control: Control) -> str:
    by = f" by {control.by}" if control.by else ""
    end = datetime.fromtimestamp(control.until, UTC).astimezone() if control.until else None
    until = f"until {end:%Y-%m-%d %H:%M %Z}" if end else ""
    sentence = {
        "pause_launches": f"Launches are paused{by} {until or 'until `roomfor resume`'}",
        "pause_removals": f"Removals are paused{by} {until or 'until `roomfor resume`'}",
        "drain": f"{control.node} is being drained{by}, and goes once it is empty",
        "keep": f"{control.node} is kept{by} {until or 'until it is released'}",
    }[control.order]
    return f"{sentence}: {control.reason.rstrip('.')}." if control.reason else f"{sentence}."


def describe_lifting(control: Control) -> str:
    if control.node is not None:
        return f"{control.node} is no longer kept."
    return f"{'Launches' if control.order == 'pause_launches' else 'Removals'} are resumed."


def describe_harm(harm: Harm) -> str:
    return {
        "reservation": f"placement group {harm.name} has a bundle there: its new tasks would hang, and Train restarts",
        "pool": f"{harm.name} has an actor there, which Ray Data would neither feed nor replace",
        "pinned": f"{harm.name} is pinned to it, and would never start",
        "replica": f"{harm.name} has a replica there, which Serve does not move before Ray 2.60: the node would stay",
        "unseen": "what runs there could not be read",
    }[harm.kind]
