"""One round of scaling, as a function of what was read, what is remembered and the time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from roomfor.core.decide import Report, decide
from roomfor.core.scaling.avoidance import follow_stuck_work, with_marks
from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.fleet import Fleet, Reasoned
from roomfor.core.scaling.hold_back import boot_seconds, measure_backlogs, worth_buying_for
from roomfor.core.scaling.idle_timeouts import watch_idleness
from roomfor.core.scaling.launches import new_launches, repeats
from roomfor.core.scaling.lifetimes import lifetimes_of_waiting, watch_lifetimes
from roomfor.core.scaling.machines import Matches
from roomfor.core.scaling.moves import Mover
from roomfor.core.scaling.overlay import learn_sizes, with_fleet
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.removals import closures_by_order, removals
from roomfor.core.scaling.spares import missing_spares, spare_names, watch_use
from roomfor.core.scaling.state import STUCK, ScalerState
from roomfor.core.scaling.tracking import follow_listing, follow_nodes, give_up, match
from roomfor.model.nodes import Node, NodeState
from roomfor.model.snapshot import Snapshot

STALE_SECONDS = 60.0
_SLOW_TERMINATION_SECONDS = 600.0
_PROVIDER_IS_BUSY = "The provider says that it is not safe to scale yet, so nothing is launched or removed."


@dataclass(frozen=True, slots=True)
class Step:
    report: Report
    state: ScalerState  # before any action: pass each through `outcomes.intend`
    seen: tuple[Decision, ...] = ()  # what has happened since the last round
    actions: tuple[Reasoned, ...] = ()
    waits: tuple[Decision, ...] = ()  # why nothing is launched for some work; the same each round while it lasts


def step(snapshot: Snapshot, fleet: Fleet | None, state: ScalerState, policy: Policy, now: float) -> Step:
    """`fleet` is None when the provider could not be read. Then, as on a stale snapshot, nothing is done."""
    state = state.copy()
    if snapshot.controls is not None:
        state.controls = snapshot.controls
    if fleet is not None and fleet.busy:
        snapshot, fleet = replace(snapshot, warnings=(*snapshot.warnings, _PROVIDER_IS_BUSY)), None
    if fleet is None or (snapshot.taken_at is not None and now - snapshot.taken_at > STALE_SECONDS):
        return Step(decide(as_remembered(snapshot, state, policy, now), policy.effort), state)

    snapshot, matches, seen = _observe(snapshot, fleet, state, policy, now)
    report = decide(snapshot, policy.effort)
    to_buy = _held_back(report, state, policy, now)

    missing, spares = Counter[str](), set[str]()
    if policy.waiting_usd_per_hour and not snapshot.partial:
        missing = missing_spares(state, policy, watch_use(state, to_buy.snapshot, to_buy.plan, policy, now), now)
        spares = set(spare_names(matches, state, policy, now))

    actions: list[Reasoned] = []
    launches: list[Reasoned] = []
    if not snapshot.ordered("pause_launches"):
        launches += new_launches(to_buy.snapshot, to_buy.plan, missing, state, policy, now)
        actions += [*repeats(state, policy, now), *launches]
    if not snapshot.partial:
        # In a round in which an operator closes nodes nothing else is removed, so no machine is asked for two things.
        closures = list(closures_by_order(snapshot, state, matches, now))
        actions += closures
        if not closures and not snapshot.ordered("pause_removals"):
            mover = Mover(report, state, policy, now)
            # Each of these keeps to the caps as if it were alone, and moves have the last claim on them.
            mover.run(may_begin=not (report.plan.launch or launches))
            actions += [*mover.actions, *removals(report, state, matches, mover.spared | spares, now)]
            seen += tuple(mover.seen)
    return Step(report, state, seen, tuple(actions), tuple(_waits(report, to_buy, now)))


def as_remembered(snapshot: Snapshot, state: ScalerState, policy: Policy, now: float) -> Snapshot:
    """A source's snapshot with the fleet laid over it, without a new listing."""
    matches = match(_live(snapshot), [machine.instance for machine in state.machines.values()])
    return with_fleet(snapshot, state, matches, policy, now)


def _observe(
    snapshot: Snapshot, fleet: Fleet, state: ScalerState, policy: Policy, now: float
) -> tuple[Snapshot, Matches, tuple[Decision, ...]]:
    """Brings the state up to date, and writes what it knows into the snapshot."""
    seen = list(follow_listing(state, fleet, policy, now))
    live = _live(snapshot)
    matches = match(live, [machine.instance for machine in state.machines.values()])
    doubt = _doubt_about_strangers(fleet, live, matches)
    seen += follow_nodes(state, matches, policy, now, partial=snapshot.partial)
    if not snapshot.partial:
        seen += give_up(state, matches, policy, now, spare_strangers=doubt is not None)
        watch_lifetimes(state, snapshot, now)
        if policy.learns_idle_timeout:
            watch_idleness(state, matches, policy, now)
        state.round_at = now
    if any(each.kind in ("joined", "adopted") for each in seen) or _sizes_are_outdated(state, policy):
        learn_sizes(state, matches, policy)
    snapshot = with_fleet(snapshot, state, matches, policy, now)
    measure_backlogs(state, snapshot, now)
    seen += follow_stuck_work(state, snapshot, matches, now)
    snapshot = with_marks(snapshot, state, policy, now)
    # While spares are worth buying, the room that packed work leaves behind is as good as one, and so is not stranded.
    if policy.prefer == "cost" and snapshot.demands and not missing_spares(state, policy, Counter(), now):
        boot = min((boot_seconds(state, policy, name) for name in policy.offerings), default=0)
        snapshot = replace(snapshot, lifetimes=lifetimes_of_waiting(state, snapshot, boot, now))
    return replace(snapshot, warnings=(*snapshot.warnings, *_warnings(state, policy, doubt))), matches, tuple(seen)


def _held_back(report: Report, state: ScalerState, policy: Policy, now: float) -> Report:
    """The decision for only the work that will still be waiting when new nodes arrive."""
    demands = worth_buying_for(report.snapshot, report.plan, state, policy, now)
    if demands == report.snapshot.demands:
        return report
    return decide(replace(report.snapshot, demands=demands), policy.effort)


def _sizes_are_outdated(state: ScalerState, policy: Policy) -> bool:
    offerings = policy.offerings
    return any(
        size.predicted != offerings[name].node_type.resources for name, size in state.sizes.items() if name in offerings
    )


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


def _warnings(state: ScalerState, policy: Policy, doubt: str | None) -> Iterator[str]:
    for machine_id in sorted(state.stuck_machines):
        yield f"The move of {machine_id} failed: {STUCK}."
    unpriced = set()
    for machine_id, machine in state.machines.items():
        if machine.is_ending and machine.overdue_seconds >= _SLOW_TERMINATION_SECONDS:
            yield f"{machine_id} is slow to terminate. It counts against the caps until the provider lets go of it."
        elif doubt and machine.is_stranger and machine.overdue_seconds:
            yield f"{machine_id} is left alone: it matches no Ray node, {doubt}."
        if machine.price is None and machine.instance.type not in policy.offerings:
            unpriced.add(machine.instance.type)
    for name in sorted(unpriced) if policy.max_usd_per_hour is not None else ():
        yield f"The type {name} is not in the config, so the budget counts its machines at the dearest type's price."


def _waits(full: Report, cut: Report, now: float) -> Iterator[Decision]:
    if (spared := sum(full.plan.launch.values()) - sum(cut.plan.launch.values())) > 0:
        pairs = zip(full.snapshot.demands, cut.snapshot.demands, strict=True)
        held = tuple((whole.name, whole.count) for whole, less in pairs if whole != less)
        yield Decision(now, "hold", count=spared, work=held)
    work = cut.snapshot.work
    for unplaced in cut.plan.unplaced:
        if limit := unplaced.limit:
            yield Decision(
                now, "blocked", limit.type, work=((work[unplaced.work].name, unplaced.count),), reason=limit.setting
            )
