"""From earlier formats of the journal."""

from typing import Any

from roomfor.core.scaling.machines import Phase
from roomfor.masking import mask
from roomfor.model.resources import Resources
from roomfor.model.stuck import need_key
from roomfor.model.work import Need

Plain = dict[str, Any]
_OUTSIDE_TEXT = ("reason", "note", "fault", "last_error")


def migrated(stored: Plain, version: int) -> Plain:
    if version == 1:
        stored = from_version_1(stored)
    if version <= 2:
        stored = _masked(stored)
    return stored


def _masked(stored: Any) -> Any:
    """Formats 1 and 2 hold providers' errors as they came."""
    if isinstance(stored, list):
        return [_masked(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    return {
        key: mask(value) if key in _OUTSIDE_TEXT and isinstance(value, str) else _masked(value)
        for key, value in stored.items()
    }


def from_version_1(stored: Plain) -> Plain:
    """There, a machine's phase was implied, and work was known only by its size."""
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
