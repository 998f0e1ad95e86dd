"""The learnt idle time-out: for each type, the one that would have cost least over its recent idle spells.

Keeping an idle node costs its price. Removing it costs a boot, and a wait, if the type is soon needed again.
"""

from collections.abc import Sequence
from functools import lru_cache

from roomfor.core.scaling.hold_back import boot_seconds
from roomfor.core.scaling.machines import Matches
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.spares import spare_timeout_seconds
from roomfor.core.scaling.state import ScalerState
from roomfor.model.nodes import Node

_CHOICES = (5, 15, 30, 60, 120, 300, 600, 1200)  # seconds
_SPELLS_KEPT = 40
_FEWEST_SPELLS = 5
_NEVER = 10**6  # the length of a spell that no use ended
_WAITING_USD_PER_HOUR = 0.5  # what it is worth that work does not wait, so that cheap nodes are kept for longer
_BOOTS_OF_A_MISS = 2  # work that comes during a boot buys further nodes, which one that was kept would have spared
_WELL_USED = 0.5


def watch_idleness(state: ScalerState, matches: Matches, policy: Policy, now: float) -> None:
    """A spell ends when its node is used, or after the node's removal when another of the type is launched.

    A node that has run nothing has no spell. Such nodes come of a time-out that is too short, when the work that they
    were bought for takes another node first, and would then count as a reason to keep it short.
    """
    for machine_id, nodes in matches.items():
        machine, node = state.machines[machine_id], nodes[0]
        since = None if node.idle_seconds is None else now - node.idle_seconds
        if machine_id in state.idle_since:
            type_name, began = state.idle_since[machine_id]
            if since is None and node.usable:  # small work that takes a large node strands it, which is no gain
                _note_spell(state, type_name, now - began if _is_well_used(node) else _NEVER)
                del state.idle_since[machine_id]
            elif since is not None and since > began + _CHOICES[0]:  # work came and went between two readings
                _note_spell(state, type_name, since - began)
                del state.idle_since[machine_id]
        if since is not None and since > (machine.joined_at or 0) + 1:
            state.idle_since.setdefault(machine_id, (machine.instance.type, since))
    for machine_id, (type_name, since) in list(state.idle_since.items()):
        if machine_id not in state.machines and now - since > policy.idle_timeout_minutes * 60:
            del state.idle_since[machine_id]
            _note_spell(state, type_name, _NEVER)


def note_demand(state: ScalerState, type_name: str, count: int, now: float) -> None:
    """So many nodes of a type are being launched, which its removed nodes would have spared us."""
    removed = [name for name, (kind, _) in state.idle_since.items() if kind == type_name and name not in state.machines]
    for machine_id in removed[-count:]:
        _note_spell(state, type_name, now - state.idle_since.pop(machine_id)[1])


def idle_timeout_minutes(
    state: ScalerState, policy: Policy, type_name: str, idle: Sequence[Node], now: float
) -> float | None:
    """None: the cluster's. `idle` has the type's idle nodes, those that have idled least first."""
    node_type = policy.offerings[type_name].node_type
    if node_type.idle_timeout_minutes is not None:
        return node_type.idle_timeout_minutes
    as_spare, longest = spare_timeout_seconds(state, policy, type_name, idle, now), policy.idle_timeout_minutes * 60
    if not policy.learns_idle_timeout or policy.prefer == "speed":
        return as_spare / 60 if as_spare > longest else None
    boot = boot_seconds(state, policy, type_name)
    waiting = boot * _WAITING_USD_PER_HOUR / node_type.price if node_type.price else boot
    return max(_cheapest_timeout(state.idle_spells.get(type_name, ()), boot, waiting, longest), as_spare) / 60


@lru_cache(1024)
def _cheapest_timeout(spells: tuple[int, ...], boot: float, waiting: float, longest: float) -> float:
    """Launching the type again costs its `boot` and the `waiting` for that, both as seconds of its price."""
    choices = [seconds for seconds in _CHOICES if seconds < longest] + [longest]
    if len(spells) < _FEWEST_SPELLS:  # so few may be chance: they count beside one that no use ended
        spells, least = (*spells, _NEVER), min(max(waiting, _CHOICES[0]), longest)
        choices = [least, *(seconds for seconds in choices if seconds > least)]
    return min(choices, key=lambda timeout: _seconds_paid(spells, timeout, _BOOTS_OF_A_MISS * boot + waiting))


def _seconds_paid(spells: Sequence[float], timeout: float, miss: float) -> float:
    return sum(spell if spell <= timeout else timeout + miss for spell in spells)


def _is_well_used(node: Node) -> bool:
    used = node.resources - node.available
    return any(amount >= _WELL_USED * node.resources[name] for name, amount in used.without_markers().items())


def _note_spell(state: ScalerState, type_name: str, seconds: float) -> None:
    state.idle_spells[type_name] = (*state.idle_spells.get(type_name, ()), round(seconds))[-_SPELLS_KEPT:]
