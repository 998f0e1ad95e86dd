"""Turns a plan into launches: paced, within the caps, and repeated until their outcome is known."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from roomfor.core.plan.limits import Allowance
from roomfor.core.plan.result import Plan
from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.fleet import RESTART_POOL, Launch, Reasoned
from roomfor.core.scaling.headroom import spare_nodes
from roomfor.core.scaling.hold_back import settling
from roomfor.core.scaling.outcomes import new_token
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import ScalerState
from roomfor.core.scaling.tracking import UNCONFIRMED_SECONDS
from roomfor.model.holders import Job
from roomfor.model.nodes import NodeState
from roomfor.model.record import MAX_COUNT
from roomfor.model.snapshot import Snapshot
from roomfor.model.stuck import need_key

_FEWEST_AT_ONCE = 5  # Ray's: this many may be starting whatever `upscaling_speed` says
_LONGEST_RETRY_SECONDS = 30.0


def repeats(state: ScalerState, policy: Policy, now: float) -> Iterator[Reasoned]:
    """Launches of unknown outcome are sent again, at growing intervals, until they are given up."""
    for intent in state.intents.values():
        pause = min(2 ** (intent.attempts - 1) - 1, _LONGEST_RETRY_SECONDS)
        worth_repeating = intent.launch.type in policy.offerings and now - intent.first_sent < UNCONFIRMED_SECONDS
        if worth_repeating and now - intent.last_sent >= pause:
            yield intent.launch, ()


def new_launches(
    snapshot: Snapshot, plan: Plan, missing: Counter[str], state: ScalerState, policy: Policy, now: float
) -> Iterator[Reasoned]:
    """`missing` has the spare nodes that would be worth their price."""
    if not (plan.launch or missing):
        return
    # The plan keeps to the limits too. They are checked once more because this is where money is spent.
    allowance = Allowance(snapshot, snapshot.node_types)
    may_start, unsettled = _may_start_now(snapshot, policy), settling(state, now)
    spare = spare_nodes(snapshot, plan)
    ahead = _within_what_is_left(missing - spare, spare + Counter(plan.launch), allowance.fork(), may_start)
    for kind, node_type in enumerate(snapshot.node_types):
        name, planned = node_type.name, plan.launch.get(node_type.name, 0)
        wanted = planned + spare[name]
        if not (wanted or ahead[name]):
            continue
        purpose = _purpose(snapshot, plan, name)
        # As in Ray, a minimum and a requested size are not paced.
        unpaced = max(plan.minimum.get(name, 0) + plan.for_floor.get(name, 0), 0 if purpose.needs else planned)
        paced = max(wanted - unpaced - unsettled[name], 0)
        # Work that is counted twice as a node of one type joins must not be bought again as another.
        if any(other != name and set(purpose.needs) <= set(state.last_needs.get(other, ())) for other in unsettled):
            paced = 0
        count = min(
            node_type.in_whole_groups(unpaced + min(paced + ahead[name], max(may_start, 0))), allowance.most(kind)
        )
        if not count:
            continue
        allowance.use(kind, count)
        may_start -= count
        decision = Decision(
            now,
            "launch",
            name,
            count,
            work=purpose.work,
            reason=None if purpose.work else _standing_reason(snapshot, plan, name, count, bool(spare[name])),
            spare=max(count - planned, 0) if wanted else 0,
            usd_per_hour=None if node_type.price is None else node_type.price * count,
            jobs=purpose.jobs,
        )
        launch = Launch(f"{new_token(state.launches, now)}-{kind}", name, count, needs=purpose.needs)
        yield from stopped_machines_first(launch, decision, state, policy, now)


def _within_what_is_left(wanted: Counter[str], first: Counter[str], left: Allowance, may_start: int) -> Counter[str]:
    """Nodes for work that has yet to come take at most half of what the limits leave after those that come `first`."""
    granted = Counter[str]()
    if not wanted:
        return granted
    for kind, node_type in enumerate(left.types):
        left.use(kind, first[node_type.name])
    for kind, node_type in enumerate(left.types):
        count = min(wanted[node_type.name], left.most(kind) // 2, max(may_start - first.total() - granted.total(), 0))
        granted[node_type.name] = count - count % node_type.step
        left.use(kind, granted[node_type.name])
    return granted


def stopped_machines_first(
    launch: Launch, decision: Decision, state: ScalerState, policy: Policy, now: float, taken: Collection[str] = ()
) -> Iterator[Reasoned]:
    """Splits a launch into a restart of stopped machines, other than those `taken`, and new machines for the rest.

    The restart names its machines, so that the journal has them and a repeat cannot start others.
    """
    stopped = [each for each in state.stopped if each.restartable and each.type == launch.type and each.id not in taken]
    if not state.open_pools(launch.type, (RESTART_POOL,), now):
        stopped = []
    # The one started longest ago goes first, so that one which starts but never joins is not chosen every time.
    stopped.sort(key=lambda each: (each.launched_at or 0, each.id))
    restart = tuple(each.id for each in stopped[: launch.count])
    reasons: tuple[Decision, ...] = (replace(decision, nodes=restart),)
    if restart:
        yield (
            replace(launch, token=f"{launch.token}-r", count=len(restart), pool=RESTART_POOL, restart=restart),
            reasons,
        )
        reasons = ()
    if len(restart) < launch.count:
        pool = state.open_pools(launch.type, policy.offerings[launch.type].pools, now)[0]
        yield replace(launch, count=launch.count - len(restart), pool=pool), reasons


class _Purpose(NamedTuple):
    work: tuple[tuple[str, int], ...]
    needs: tuple[str, ...]
    jobs: tuple[tuple[str, str | None], ...]


def _purpose(snapshot: Snapshot, plan: Plan, type_name: str) -> _Purpose:
    counts: Counter[int] = Counter()
    for placement in plan.placements:
        for hold in placement.holds if placement.type == type_name else ():
            counts[hold.work] += hold.count * placement.count
    everything, known_jobs = snapshot.work, {job.id: job for job in snapshot.jobs}
    names: Counter[str] = Counter()
    needs: dict[str, None] = {}
    jobs: dict[tuple[str, str | None], None] = {}
    for index, count in counts.most_common():
        work = everything[index]
        names[work.name] += count
        needs |= dict.fromkeys(need_key(need) for need, _ in work.members)
        if work.job is not None:
            job = known_jobs.get(work.job, Job(work.job))
            jobs[job.name or job.id, job.user] = None
    return _Purpose(tuple(names.most_common()), tuple(needs), tuple(jobs))


def _standing_reason(snapshot: Snapshot, plan: Plan, type_name: str, count: int, for_a_burst: bool) -> str:
    if type_name not in plan.launch:
        return "for a burst" if for_a_burst else "for work that is likely to come"
    if count <= plan.minimum.get(type_name, 0) or type_name not in plan.for_floor:
        return "for min_workers"
    asking = (
        each for index, each in enumerate(snapshot.floor) if each.wants_a_node and index not in plan.floor_mirrors
    )
    caller = next((request.owner.name for request in asking if request.owner), None)
    return f"for request_resources(){f', probably called by {caller}' if caller else ''}"


def _may_start_now(snapshot: Snapshot, policy: Policy) -> int:
    """How many more nodes `upscaling_speed` lets boot."""
    if policy.upscaling_speed is None:
        return MAX_COUNT
    in_state: Counter[NodeState] = Counter()
    for node in snapshot.workers:
        in_state[node.state] += node.count
    at_once = max(_FEWEST_AT_ONCE, int(policy.upscaling_speed * max(in_state[NodeState.READY], 1)))
    return at_once - in_state[NodeState.STARTING]
