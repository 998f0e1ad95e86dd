"""Removal in stages: not needed, drained by the scheduler, terminated, and gone from the listing."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from roomfor.core.decide import Report
from roomfor.core.scaling.decisions import Decision, Kind
from roomfor.core.scaling.fleet import Close, Drain, Reasoned, Terminate
from roomfor.core.scaling.machines import Event, Machine, Matches, Phase
from roomfor.core.scaling.state import ScalerState
from roomfor.core.scaling.tracking import RETRY_SECONDS
from roomfor.model.nodes import Node, NodeState
from roomfor.model.snapshot import Snapshot

_DRAIN_TIMEOUT_SECONDS = 300.0

Hosted = tuple[Machine, Node]


def closures_by_order(snapshot: Snapshot, state: ScalerState, matches: Matches, now: float) -> Iterator[Reasoned]:
    """For `roomfor drain`. The other hosts of a group are closed with the one that was named."""
    for order in snapshot.ordered("drain"):
        for hosts in _groups(state):
            nodes = _nodes_of(hosts, matches)
            if any(order.names(node) for _, node in nodes) and (
                due := [each for each in nodes if _may_close(*each, now)]
            ):
                reason = f"an operator asked for it{f' ({order.reason})' if order.reason else ''}"
                decisions = tuple(_decision(now, "close", host, reason=reason) for host, _ in due)
                yield Close(_addressed(due)), decisions


def removals(report: Report, state: ScalerState, matches: Matches, spared: set[str], now: float) -> Iterator[Reasoned]:
    """At most one drain and one termination, each of all the machines that are due for it."""
    snapshot = report.snapshot
    unneeded = {removal.node.name for removal in report.retention.remove} - spared
    kept = {control.node for control in snapshot.ordered("keep")}
    to_drain: list[Hosted] = []
    to_terminate: list[tuple[Machine, str]] = []
    at_work = {name for name, nodes in matches.items() if _is_at_work(state.machines[name], nodes, unneeded)}
    for hosts in _groups(state, but_for=at_work):
        if any(host.instance.id in kept for host in hosts):
            continue
        live = [(host, node) for host, node in _nodes_of(hosts, matches) if not _is_stuck_draining(host, node, now)]
        finished = [host for host in hosts if _is_finished(host, matches.get(host.instance.id, ()), now)]
        if live:
            # A group that has lost a host is of no further use, so the others go as soon as they are idle.
            if finished or all(node.name in unneeded for _, node in live):
                to_drain += _drainable(live, now)
        elif finished:
            to_terminate += [(host, _why_terminated(host, finished)) for host in hosts if _may_terminate(host, now)]
    if to_drain:
        decisions = tuple(_decision(now, "drain", host, seconds=node.idle_seconds) for host, node in to_drain)
        yield Drain(_addressed(to_drain)), decisions
    if to_terminate:
        decisions = tuple(_decision(now, "terminate", host, reason=reason) for host, reason in to_terminate)
        yield Terminate(tuple(host.instance for host, _ in to_terminate)), decisions


def _is_at_work(host: Machine, nodes: Sequence[Node], unneeded: Collection[str]) -> bool:
    """Nearly all machines are, and so need no closer look."""
    return host.phase is Phase.RUNNING and host.instance.group is None and nodes[0].name not in unneeded


def _groups(state: ScalerState, but_for: Collection[str] = ()) -> Collection[list[Machine]]:
    groups = defaultdict(list)
    for machine_id, machine in state.machines.items():
        if machine_id not in but_for:
            groups[machine.instance.group or machine_id].append(machine)
    return groups.values()


def _nodes_of(hosts: Sequence[Machine], matches: Matches) -> list[Hosted]:
    return [(host, node) for host in hosts for node in matches.get(host.instance.id, ())]


def _is_stuck_draining(host: Machine, node: Node, now: float) -> bool:
    """It was idle when it accepted a drain, so it holds no work and takes none, yet it has not left.

    A closed node is never taken for that: it may hold objects, or work that asks for no resources.
    """
    if host.phase not in (Phase.DRAINING, Phase.TERMINATING) or node.state is not NodeState.DRAINING:
        return False
    overdue = host.phase is Phase.TERMINATING or now - (host.asked_at or now) >= _DRAIN_TIMEOUT_SECONDS
    return overdue and node.available == node.resources


def _is_finished(host: Machine, nodes: Sequence[Node], now: float) -> bool:
    if nodes:
        return all(_is_stuck_draining(host, node, now) for node in nodes)
    return host.is_leaving or host.is_ending or host.phase is Phase.FAILED


def _drainable(live: Sequence[Hosted], now: float) -> list[Hosted]:
    """All of a group's nodes that still take work, or none of them."""
    for host, node in live:
        busy = node.usable and node.idle_seconds is None
        if node.head or busy or _was_just_asked(host, now):
            return []
    return [(host, node) for host, node in live if node.usable and node.id and host.can(Event.DRAIN_ASKED)]


def _may_close(host: Machine, node: Node, now: float) -> bool:
    takes_work = node.usable and node.id is not None and not node.head
    return takes_work and host.can(Event.CLOSE_ASKED) and not (host.is_leaving and _was_just_asked(host, now))


def _may_terminate(host: Machine, now: float) -> bool:
    just_asked = host.phase is Phase.TERMINATING and _was_just_asked(host, now)
    return host.instance.state != "terminating" and not just_asked


def _was_just_asked(host: Machine, now: float) -> bool:
    return host.asked_at is not None and now - host.asked_at < RETRY_SECONDS


def _why_terminated(host: Machine, finished: Sequence[Machine]) -> str:
    if host.phase is Phase.TERMINATING:
        return "it is still there after an earlier request"
    if host not in finished:
        return "another host of its group has gone"
    return "it has failed" if host.phase is Phase.FAILED else "Ray has drained it"


def _addressed(nodes: Sequence[Hosted]) -> tuple[tuple[str, str], ...]:
    return tuple((host.instance.id, str(node.id)) for host, node in nodes)


def _decision(
    now: float, kind: Kind, host: Machine, reason: str | None = None, seconds: float | None = None
) -> Decision:
    instance = host.instance
    stopped = kind == "terminate" and instance.stoppable
    return Decision(now, kind, instance.type, nodes=(instance.id,), reason=reason, seconds=seconds, stopped=stopped)
