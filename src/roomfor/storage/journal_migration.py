"""From format 1 of the journal, in which a machine's phase was implied and work was known only by its size."""

from typing import Any

from roomfor.core.scaling.machines import Phase
from roomfor.model.resources import Resources
from roomfor.model.stuck import need_key
from roomfor.model.work import Need

Plain = dict[str, Any]


def from_version_1(stored: Plain) -> Plain:
    state = {**stored}
    state["last_needs"] = {name: _needs(shapes) for name, shapes in state.pop("last_shapes", {}).items()}
    state["machines"] = {name: _machine(dict(each)) for name, each in state.get("machines", {}).items()}
    state["avoidances"] = [_avoidance(dict(each)) for each in state.get("avoidances", ())]
    for intent in state.get("intents", {}).values():
        intent["launch"]["needs"] = _needs(intent["launch"].pop("shapes", ()))
    return state


def _needs(shapes: list[Plain]) -> list[str]:
    return [need_key(Need(Resources.parse(shape))) for shape in shapes]


def _machine(old: Plain) -> Plain:
    booting, joined = old.pop("booting", False), "joined_at" in old
    terminated, drained, refused = (
        old.pop(f"{name}_at", None) for name in ("terminated", "drain_asked", "drain_refused")
    )
    if terminated is not None:
        phase = Phase.TERMINATING
    elif drained is not None:
        phase = Phase.DRAINING
    elif "fault" in old:
        phase = Phase.FAILED
    elif joined:
        phase = Phase.RUNNING
    else:
        phase = Phase.STARTING if booting else Phase.FOUND
    bought_for = _needs(old.pop("shapes", ()))
    asked_at = terminated or drained or refused
    return old | {"phase": phase, "asked_at": asked_at, "bought_for": bought_for, "boot_was_seen": booting and joined}


def _avoidance(old: Plain) -> Plain:
    """The reason of its back-off was the work's name."""
    (need,) = _needs([old.pop("shape")])
    return old | {"work": {"need": need, "name": old["backoff"]["reason"]}}
