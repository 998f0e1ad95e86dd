"""Carries out consolidations: room first, then the node is closed, then its work moves, and then it is terminated.

Closing cannot be undone, so everything is checked again in the round that closes.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from roomfor.core.decide import Report
from roomfor.core.disruption.consolidation import Consolidation, Review
from roomfor.core.plan.costs import hourly_price
from roomfor.core.plan.limits import Allowance
from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.fleet import Close, Launch, Reasoned, Terminate
from roomfor.core.scaling.hold_back import boot_seconds
from roomfor.core.scaling.launches import stopped_machines_first
from roomfor.core.scaling.lifetimes import size_key
from roomfor.core.scaling.machines import Phase
from roomfor.core.scaling.outcomes import new_token
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import STUCK, Move, ScalerState
from roomfor.core.scaling.tracking import RETRY_SECONDS
from roomfor.model.nodes import Failure, Node

# A move costs a boot, so its work must have run, and its gain have lasted, for several.
_BOOTS_OF_PATIENCE = 5
_LEAST_PATIENCE_SECONDS = 30.0
_REJECTED_SECONDS = 3 * 3600.0  # before a node that was not worth emptying is planned for again, with the same load
_SETTLING_SECONDS = 10.0  # after a node is closed, for the records to show what started there just before
_LANDING_SECONDS = 60.0  # after the work has left, for the scheduler to notice and start it again
_LEAVING_SECONDS = 1800.0  # for the work to leave a closed node. A replica may have to load a large model first
_REST_SECONDS = 6 * 3600.0  # before the same work or machine is tried again


def patience(state: ScalerState, policy: Policy) -> float:
    slowest = max((boot_seconds(state, policy, name) for name in policy.offerings), default=0)
    return max(_BOOTS_OF_PATIENCE * slowest, _LEAST_PATIENCE_SECONDS)


def seconds_until_review(state: ScalerState, policy: Policy) -> float:
    """For a simulation, which skips the rounds in which nothing can happen."""
    if not policy.consolidate:
        return math.inf
    if any(move.closed_at is not None and move.left_at is None and move.targets for move in state.moves):
        return _SETTLING_SECONDS
    if any(move.left_at is not None for move in state.moves):
        return _LANDING_SECONDS
    if state.moves:
        return patience(state, policy)
    # Where nothing else happens, only the ages of the work change.
    youngest = max((starts[-1] for starts in state.started.values()), default=0)
    is_young = (state.reviewed_at or 0) < youngest + patience(state, policy)
    return patience(state, policy) if is_young else _REST_SECONDS


class Mover:
    """One round of it. It changes `state.moves`, and leaves its results in `actions`, `spared` and `seen`."""

    def __init__(self, report: Report, state: ScalerState, policy: Policy, now: float) -> None:
        self._report, self._state, self._policy, self._now = report, state, policy, now
        self.actions: list[Reasoned] = []
        self.spared: set[str] = set()  # idle nodes that are about to take work
        self.seen: list[Decision] = []

    def run(self, *, may_begin: bool) -> None:
        state = self._state
        watched = [move for move in state.moves if move.began_at is None]
        under_way = [later for move in state.moves if move.began_at is not None if (later := self._advance(move))]
        self.spared = {name for move in under_way for name in move.targets}
        state.moves = (*under_way, *watched) if self._policy.consolidate else tuple(under_way)
        if may_begin and self._policy.consolidate and self._now - (state.reviewed_at or 0) >= self._patience:
            state.reviewed_at = self._now
            state.moves = (*under_way, *self._review_anew(under_way, watched))

    @cached_property
    def _patience(self) -> float:
        return patience(self._state, self._policy)

    @cached_property
    def _review(self) -> Review:
        return Review(self._report.snapshot, self._report.plan, self._patience)

    @cached_property
    def _node_of(self) -> dict[str | None, Node]:
        return {node.instance_id: node for node in self._report.snapshot.nodes if node.id}

    def _review_anew(self, under_way: list[Move], watched: list[Move]) -> Iterator[Move]:
        state, now, snapshot = self._state, self._now, self._report.snapshot
        state.moved_at = {name: at for name, at in state.moved_at.items() if now - at < _REST_SECONDS}
        first_seen = {move.machine: move.seen_at for move in watched}
        closing = {move.machine for move in under_way if move.closed_at is None}
        closing |= {name for name, machine in state.machines.items() if machine.consolidating}
        budget = max(int(self._policy.disruption_budget * len(state.machines)), 1) - len(closing)
        allowance = Allowance(snapshot, snapshot.node_types)
        state.rejected_at = {key: at for key, at in state.rejected_at.items() if now - at < _REJECTED_SECONDS}

        def was_rejected(node: Node) -> bool:
            return _with_its_load(node) in state.rejected_at

        for found in self._review.consolidations(self._nodes_in(under_way), was_rejected, only_feasible=True):
            machine = str(found.node.instance_id)
            involved = [machine, *(holder.id for holder in found.holders if holder.id)]
            if not self._is_running(machine) or any(name in state.moved_at for name in involved):
                continue
            move = Move(machine, first_seen.get(machine, now))
            if now - move.seen_at >= self._patience and budget > 0 and _pay(allowance, found.plan.launch):
                budget -= 1
                state.moved_at |= dict.fromkeys(involved, now)
                self._launch_for(found)
                move = replace(move, began_at=now, targets=found.targets)
            yield move
        state.rejected_at |= dict.fromkeys(map(_with_its_load, self._review.rejected), now)

    def _launch_for(self, found: Consolidation) -> None:
        for name, count in found.plan.launch.items():
            launch = Launch(f"{new_token(self._state.launches, self._now)}-m{len(self.actions)}", name, count)
            price = hourly_price([(self._policy.offerings[name].node_type, count)])
            reason = f"to take the work of {found.node.name}"
            decision = Decision(self._now, "launch", name, count, reason=reason, usd_per_hour=price)
            taken = {each for action, _ in self.actions if isinstance(action, Launch) for each in action.restart}
            self.actions += stopped_machines_first(launch, decision, self._state, self._policy, self._now, taken)

    def _advance(self, move: Move) -> Move | None:
        """None once it is done or given up."""
        # A machine that still runs after its closing was noted never got the request, and is closed again.
        if move.closed_at is not None and not self._is_running(move.machine):
            return self._empty(move, self._now - move.closed_at)
        if not self._policy.consolidate or not self._is_running(move.machine):
            return None
        node = self._node_of[move.machine]
        found = self._evaluate(move, node)
        if found is None or found.blocker is not None or not found.holders:  # an idle node goes in the usual way
            return None
        if not self._has_room_now(found):
            if self._now - (move.began_at or 0) >= self._policy.join_timeout_seconds + self._patience:
                self._report_failure(node, "the room for its work did not come, so it stays as it is")
                return None
            return replace(move, targets=found.targets, closed_at=None)
        work, saved = tuple((holder.name, holder.count) for holder in found.holders), found.saved_usd_per_hour
        decision = Decision(self._now, "consolidate", node.type, nodes=(move.machine,), work=work, usd_per_hour=saved)
        self.actions.append((Close(((move.machine, str(node.id)),), to_consolidate=True), (decision,)))
        return replace(move, targets=found.targets, closed_at=self._now)

    def _empty(self, move: Move, closed_for: float) -> Move | None:
        """Serve moves its replicas off a closed node by itself. An actor moves only when its machine is ended."""
        machine, node = self._state.machines.get(move.machine), self._node_of.get(move.machine)
        if machine is None or node is None or machine.instance.state != "up" or not self._review.holders_on(node):
            left_at = move.left_at or self._now
            return replace(move, left_at=left_at) if self._now - left_at < _LANDING_SECONDS else None
        if closed_for >= max(_LEAVING_SECONDS, self._patience) and not move.overdue:
            self._report_failure(node, f"{STUCK}. Any room that was bought for that work goes once it is idle")
            move = replace(move, targets=(), overdue=True)
        just_asked = machine.phase is Phase.TERMINATING and self._now - (machine.asked_at or 0) < RETRY_SECONDS
        if just_asked or closed_for < _SETTLING_SECONDS or not self._review.only_actors_are_left(node):
            return move
        found = self._evaluate(move, node)
        if found is None or found.blocker not in (None, "minimum", "young") or not self._has_room_now(found):
            # Other work has taken the room, or started on this node in the last instant. The actors stay for now.
            return replace(move, targets=())
        reason = "its actors restart on cheaper nodes"
        stopped = machine.instance.stoppable
        decision = Decision(self._now, "terminate", node.type, nodes=(move.machine,), reason=reason, stopped=stopped)
        self.actions.append((Terminate((machine.instance,)), (decision,)))
        return replace(move, targets=found.targets)

    def _report_failure(self, node: Node, reason: str) -> None:
        machine = str(node.instance_id)
        self._state.fail(Failure(node.type, f"its move failed: {reason}", node=machine), self._now)
        self.seen.append(Decision(self._now, "move_failed", node.type, nodes=(machine,), reason=reason))

    def _evaluate(self, move: Move, node: Node) -> Consolidation | None:
        others = [each for each in self._state.moves if each is not move and each.began_at is not None]
        taken = self._nodes_in(others) - set(move.targets)
        return self._review.evaluate(node, taken, may_launch=False, any_gain=move.closed_at is not None)

    def _has_room_now(self, found: Consolidation) -> bool:
        return {node.name for node in self._report.snapshot.nodes if node.usable}.issuperset(found.targets)

    def _is_running(self, machine_id: str) -> bool:
        machine = self._state.machines.get(machine_id)
        return machine is not None and machine.phase is Phase.RUNNING and machine_id in self._node_of

    def _nodes_in(self, moves: list[Move]) -> set[str]:
        sources = (self._node_of[move.machine].name for move in moves if move.machine in self._node_of)
        return {*sources, *(name for move in moves for name in move.targets)}


def _with_its_load(node: Node) -> str:
    return f"{node.name} {size_key(node.available)}"


def _pay(allowance: Allowance, launch: Mapping[str, int]) -> bool:
    """Each move was planned as if it were the only one, but together they too must keep to the limits."""
    for kind, node_type in enumerate(allowance.types):
        if launch.get(node_type.name, 0) > allowance.most(kind):
            return False
        allowance.use(kind, launch.get(node_type.name, 0))
    return True
