"""Removal in stages: not needed, drained by the scheduler, terminated, and gone from the listing."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.fleet import Instance
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import Machine, ScalerState
from roomfor.core.scaling.tracking import Matches
from roomfor.model.nodes import Node, NodeState

_RETRY_SECONDS = 30.0
_DRAIN_TIMEOUT_SECONDS = 300.0


@dataclass
class Removals:
    drain: list[tuple[str, str]] = field(default_factory=list)
    terminate: list[Instance] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)


def choose_removals(
    state: ScalerState, matches: Matches, unneeded: Collection[str], policy: Policy, now: float
) -> Removals:
    """`unneeded` names nodes."""
    groups = defaultdict(list)
    for machine_id, machine in state.machines.items():
        groups[machine.instance.group or machine_id].append(machine)
    removals = Removals()
    for hosts in groups.values():
        live = [
            (host, node) for host in hosts for node in matches.get(host.instance.id, ()) if not _spent(host, node, now)
        ]
        finished = [host for host in hosts if _finished(host, matches.get(host.instance.id, ()), now)]
        if not live:
            if finished:
                _terminate(removals, hosts, finished, now)
        elif finished or all(_unneeded(host, node, unneeded, policy) for host, node in live):
            _drain(removals, live, now)
    return removals


def _spent(host: Machine, node: Node, now: float) -> bool:
    """It accepted a drain, so it takes no work, and it holds none, yet it has not left."""
    stuck = host.drain_asked_at is not None and now - host.drain_asked_at >= _DRAIN_TIMEOUT_SECONDS
    return stuck and node.state is NodeState.DRAINING and node.available == node.resources


def _finished(host: Machine, nodes: Sequence[Node], now: float) -> bool:
    if nodes:
        return all(_spent(host, node, now) for node in nodes)
    return host.fault is not None or host.ending or host.drain_asked_at is not None


def _unneeded(host: Machine, node: Node, unneeded: Collection[str], policy: Policy) -> bool:
    if host.instance.type in policy.offerings:
        return node.name in unneeded
    # The planner knows nothing of a type that has left the config.
    return node.idle_seconds is not None and node.idle_seconds >= policy.idle_timeout_minutes * 60


def _drain(removals: Removals, live: Sequence[tuple[Machine, Node]], now: float) -> None:
    for host, node in live:
        asked = host.drain_asked_at or host.drain_refused_at
        if node.head or (node.usable and node.idle_seconds is None) or (asked and now - asked < _RETRY_SECONDS):
            return
    for host, node in live:
        if node.usable and node.id:
            machine_id, type_name = host.instance.id, host.instance.type
            removals.drain.append((machine_id, node.id))
            removals.decisions.append(Decision(now, "drain", type_name, nodes=(machine_id,), seconds=node.idle_seconds))


def _terminate(removals: Removals, hosts: Sequence[Machine], finished: Sequence[Machine], now: float) -> None:
    for host in hosts:
        instance = host.instance
        if instance.state == "terminating" or (host.terminated_at and now - host.terminated_at < _RETRY_SECONDS):
            continue
        if host.terminated_at is not None:
            reason = "it is still there after an earlier request"
        elif host not in finished:
            reason = "another host of its group has gone"
        else:
            reason = "it has failed" if host.fault else "Ray has drained it"
        removals.terminate.append(instance)
        removals.decisions.append(Decision(now, "terminate", instance.type, nodes=(instance.id,), reason=reason))
