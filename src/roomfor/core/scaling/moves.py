"""Carries out consolidations: room first, then the node is closed, then its work moves, and then it is terminated.

Closing cannot be undone, so everything is checked again in the round that closes.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from roomfor.core.decide import Report
from roomfor.core.disruption.consolidation import Consolidation, Review
from roomfor.core.plan.limits import Allowance
from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.fleet import Close, Launch, Reasoned, Terminate
from roomfor.core.scaling.hold_back import boot_seconds
from roomfor.core.scaling.machines import Phase
from roomfor.core.scaling.outcomes import new_token
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import Move, ScalerState
from roomfor.model.nodes import Node

# A move costs a boot, so its work must have run, and its gain have lasted, for several.
_BOOTS_OF_PATIENCE = 5
_LEAST_PATIENCE_SECONDS = 30.0
_QUIET_REVIEW_SECONDS = 3600.0  # where nothing happens, only the ages of the work change
_SETTLING_SECONDS = 10.0  # after a node is closed, for the records to show what started there just before
_LANDING_SECONDS = 60.0  # after the work has left, for the scheduler to notice and start it again
_REST_SECONDS = 6 * 3600.0  # before the same work or machine is tried again


def patience(state: ScalerState, policy: Policy) -> float:
    slowest = max((boot_seconds(state, policy, name) for name in policy.offerings), default=0)
    return max(_BOOTS_OF_PATIENCE * slowest, _LEAST_PATIENCE_SECONDS)


def seconds_until_review(state: ScalerState, policy: Policy, now: float) -> float:
    """For a simulation, which skips the rounds in which nothing can happen."""
    if not policy.consolidate:
        return math.inf
    if any(move.began_at is not None for move in state.moves):
        return _SETTLING_SECONDS * 3
    return patience(state, policy) if state.moves else _QUIET_REVIEW_SECONDS


class Mover:
    """One round of it. It changes `state.moves`, and leaves what is to be done in `actions` and `spared`."""

    def __init__(self, report: Report, state: ScalerState, policy: Policy, now: float) -> None:
        self._report, self._state, self._policy, self._now = report, state, policy, now
        self.actions: list[Reasoned] = []
        self.spared: set[str] = set()  # idle nodes that are about to take work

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
        state, now = self._state, self._now
        state.moved_at = {name: at for name, at in state.moved_at.items() if now - at < _REST_SECONDS}
        first_seen = {move.machines: move.seen_at for move in watched}
        budget = max(int(self._policy.disruption_budget * len(state.machines)), 1)
        budget -= sum(len(move.machines) for move in under_way if move.closed_at is None)
        budget -= sum(machine.consolidating for machine in state.machines.values())
        allowance = Allowance(self._report.snapshot, self._report.snapshot.node_types)
        for found in self._review.consolidations(self._nodes_in(under_way), only_feasible=True):
            machines = tuple(str(node.instance_id) for node in found.nodes)
            involved = [*machines, *(holder.id for holder in found.holders if holder.id)]
            if any(name in state.moved_at for name in involved) or not all(map(self._is_running, machines)):
                continue
            move = Move(machines, first_seen.get(machines, now))
            if now - move.seen_at >= self._patience and budget > 0 and _pay(allowance, found.plan.launch):
                budget -= len(machines)
                state.moved_at |= dict.fromkeys(involved, now)
                self.actions += list(self._launches(found))
                move = replace(move, began_at=now, targets=_targets(found))
            yield move

    def _launches(self, found: Consolidation) -> Iterator[Reasoned]:
        reason = f"to take the work of {', '.join(node.name for node in found.nodes)}"
        for kind, (name, count) in enumerate(found.plan.launch.items()):
            offering = self._policy.offerings[name]
            token = f"{new_token(self._state.launches, self._now)}-m{len(self.actions)}-{kind}"
            pool = self._state.open_pools(name, offering.pools, self._now)[0]
            price = (offering.node_type.price or 0) * count
            decision = Decision(self._now, "launch", name, count, reason=reason, usd_per_hour=price)
            yield Launch(token, name, count, pool), (decision,)

    def _advance(self, move: Move) -> Move | None:
        """None once it is done or given up."""
        if move.closed_at is not None:
            return self._empty(move)
        if not self._policy.consolidate or not all(map(self._is_running, move.machines)):
            return None
        nodes = [self._node_of[machine] for machine in move.machines]
        found = self._evaluate(move, nodes)
        if found is None or found.blocker is not None:
            return None
        move = replace(move, targets=_targets(found))
        if not self._has_room_now(found):
            return move
        work = tuple((holder.name, holder.count) for holder in found.holders)
        saved = found.saved_usd_per_hour
        decisions = tuple(
            Decision(self._now, "consolidate", node.type, nodes=(node.name,), work=work, usd_per_hour=saved)
            for node in nodes
        )
        closing = tuple((str(node.instance_id), str(node.id)) for node in nodes)
        self.actions.append((Close(closing, to_consolidate=True), decisions))
        return replace(move, closed_at=self._now)

    def _empty(self, move: Move) -> Move | None:
        """Serve moves its replicas off a closed node by itself. An actor moves only when its machine is ended."""
        phases = {name: each.phase for name in move.machines if (each := self._state.machines.get(name))}
        closed = [self._node_of[name] for name in phases if phases[name] is Phase.CLOSED and name in self._node_of]
        occupied = [node for node in closed if self._review.holders_on(node)]
        waited = self._now - (move.closed_at or 0)
        if not occupied:
            left_at = move.left_at or self._now
            return replace(move, left_at=left_at) if self._now - left_at < _LANDING_SECONDS else None
        if any(self._review.work_that_must_stay(node) for node in occupied):
            return replace(move, targets=())  # it started in the last instant, and runs to its end
        due = [node for node in occupied if self._review.only_actors_are_left(node)]
        if due and waited >= _SETTLING_SECONDS:
            found = self._evaluate(move, due)
            if found is None or found.blocker == "kept" or not self._has_room_now(found):
                return replace(move, targets=())  # other work has taken the room, so the actors stay for now
            machines = [self._state.machines[str(node.instance_id)].instance for node in due]
            reason = "its actors restart on cheaper nodes"
            decisions = tuple(
                Decision(self._now, "terminate", each.type, nodes=(each.id,), reason=reason) for each in machines
            )
            self.actions.append((Terminate(tuple(machines)), decisions))
            return replace(move, targets=_targets(found))
        return move

    def _evaluate(self, move: Move, nodes: list[Node]) -> Consolidation | None:
        others = self._nodes_in([each for each in self._state.moves if each is not move and each.began_at is not None])
        return self._review.evaluate(
            nodes, others - set(move.targets), may_launch=False, any_gain=move.closed_at is not None
        )

    def _has_room_now(self, found: Consolidation) -> bool:
        ready = {node.name for node in self._report.snapshot.nodes if node.usable}
        return ready.issuperset(_targets(found))

    def _is_running(self, machine_id: str) -> bool:
        machine = self._state.machines.get(machine_id)
        return machine is not None and machine.phase is Phase.RUNNING and machine_id in self._node_of

    def _nodes_in(self, moves: list[Move]) -> set[str]:
        sources = (self._node_of.get(machine) for move in moves for machine in move.machines)
        return {node.name for node in sources if node} | {name for move in moves for name in move.targets}


def _pay(allowance: Allowance, launch: Mapping[str, int]) -> bool:
    """Each move was planned as if it were the only one, but together they too must keep to the limits."""
    for kind, node_type in enumerate(allowance.types):
        if launch.get(node_type.name, 0) > allowance.most(kind):
            return False
        allowance.use(kind, launch.get(node_type.name, 0))
    return True


def _targets(found: Consolidation) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.node for each in found.plan.placements if each.node))
