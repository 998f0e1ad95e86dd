"""One round of scaling, as a function of what was read, what is remembered and the time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from roomfor.core.decide import Report, decide
from roomfor.core.plan import plan_capacity
from roomfor.core.plan.result import Plan
from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.fleet import Action, Drain, Fleet, Terminate
from roomfor.core.scaling.hold_back import follow_backlogs, judge_trials, worth_buying_for
from roomfor.core.scaling.launches import new_launches, repeats
from roomfor.core.scaling.overlay import learn_sizes, with_fleet
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.removals import choose_removals
from roomfor.core.scaling.state import ScalerState
from roomfor.core.scaling.tracking import Matches, follow_listing, follow_nodes, give_up, match
from roomfor.model.nodes import Node, NodeState
from roomfor.model.snapshot import Snapshot

STALE_SECONDS = 60.0
_SLOW_TERMINATION_SECONDS = 600.0


@dataclass(frozen=True, slots=True)
class Step:
    report: Report
    state: ScalerState  # before any action: pass each through `outcomes.intend`
    seen: tuple[Decision, ...] = ()  # what has happened since the last round
    actions: tuple[tuple[Action, tuple[Decision, ...]], ...] = ()  # each with its reasons
    waits: tuple[Decision, ...] = ()  # why nothing is launched for some work; the same each round while it lasts


def step(snapshot: Snapshot, fleet: Fleet | None, state: ScalerState, policy: Policy, now: float) -> Step:
    """`fleet` is None when the provider could not be read. Then, as on a stale snapshot, nothing is done."""
    state = state.copy()
    if fleet is None or (snapshot.taken_at is not None and now - snapshot.taken_at > STALE_SECONDS):
        return Step(decide(as_remembered(snapshot, state, policy, now), policy.effort), state)

    seen = list(follow_listing(state, fleet, policy, now))
    live = _live(snapshot)
    matches = match(live, [machine.instance for machine in state.machines.values()])
    doubt = _doubt_about_strangers(fleet, live, matches)
    if not snapshot.partial:
        seen += follow_nodes(state, matches, policy, now)
        seen += give_up(state, matches, policy, now, spare_strangers=doubt is not None)
        state.round_at = now
    learn_sizes(state, matches, policy)
    seen += judge_trials(state, snapshot, matches, now)
    snapshot = follow_backlogs(state, with_fleet(snapshot, state, matches, policy, now), now)
    snapshot = replace(snapshot, warnings=(*snapshot.warnings, *_warnings(state, doubt)))
    report = decide(snapshot, policy.effort)

    demands = worth_buying_for(snapshot, state, policy, now) if report.plan.launch else snapshot.demands
    cut = replace(snapshot, demands=demands)
    plan = report.plan if demands == snapshot.demands else plan_capacity(cut, policy.effort)
    actions: list[tuple[Action, tuple[Decision, ...]]] = [(launch, ()) for launch in repeats(state, policy, now)]
    actions += [(launch, (reason,)) for launch, reason in new_launches(cut, plan, state, policy, now)]
    if not snapshot.partial:
        actions += _removal_actions(report, state, matches, policy, now)
    return Step(report, state, tuple(seen), tuple(actions), tuple(_waits(report, cut, plan, now)))


def as_remembered(snapshot: Snapshot, state: ScalerState, policy: Policy, now: float) -> Snapshot:
    """A source's snapshot with the fleet laid over it, without a new listing."""
    matches = match(_live(snapshot), [machine.instance for machine in state.machines.values()])
    return with_fleet(snapshot, state, matches, policy, now)


def _live(snapshot: Snapshot) -> list[Node]:
    return [node for node in snapshot.nodes if node.state is not NodeState.STARTING]


def _doubt_about_strangers(fleet: Fleet, live: Sequence[Node], matches: Matches) -> str | None:
    """Why a machine that seems to have no node may be at work all the same."""
    if fleet.head is not None and not matches and not match(live, [fleet.head]):
        return "nor does its head. Check that the Ray address and the config are of the same cluster"
    matched = {node.name for nodes in matches.values() for node in nodes}
    for node in live:
        if not (node.head or node.instance_id or node.name in matched):
            return f"but it may be the node at {node.address}, which has no instance id"
    return None


def _warnings(state: ScalerState, doubt: str | None) -> Iterator[str]:
    for machine_id, machine in state.machines.items():
        if machine.ending and machine.overdue_seconds >= _SLOW_TERMINATION_SECONDS:
            yield f"{machine_id} is slow to terminate. It counts against the caps until the provider lets go of it."
        elif doubt and machine.stranger and machine.overdue_seconds:
            yield f"{machine_id} is left alone: it matches no Ray node, {doubt}."


def _removal_actions(
    report: Report, state: ScalerState, matches: Matches, policy: Policy, now: float
) -> Iterator[tuple[Action, tuple[Decision, ...]]]:
    unneeded = {removal.node.name for removal in report.retention.remove}
    chosen = choose_removals(state, matches, unneeded, policy, now)
    if chosen.drain:
        yield Drain(tuple(chosen.drain)), tuple(each for each in chosen.decisions if each.kind == "drain")
    if chosen.terminate:
        yield Terminate(tuple(chosen.terminate)), tuple(each for each in chosen.decisions if each.kind != "drain")


def _waits(report: Report, cut: Snapshot, plan: Plan, now: float) -> Iterator[Decision]:
    snapshot = report.snapshot
    if (spared := sum(report.plan.launch.values()) - sum(plan.launch.values())) > 0:
        pairs = zip(snapshot.demands, cut.demands, strict=True)
        yield Decision(
            now, "hold", count=spared, work=tuple((full.name, full.count) for full, less in pairs if full != less)
        )
    for unplaced in plan.unplaced:
        if limit := unplaced.limit:
            work = ((snapshot.work[unplaced.work].name, unplaced.count),)
            yield Decision(now, "blocked", limit.type, work=work, reason=limit.setting)
