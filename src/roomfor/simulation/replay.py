"""Runs an autoscaler against the virtual world until the work is done."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from roomfor.core.placement.room import Room
from roomfor.core.scaling.fleet import Close, Drain, Launch, Launched
from roomfor.core.scaling.moves import seconds_until_review
from roomfor.core.scaling.outcomes import intend, note_drain, note_launch
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import ScalerState
from roomfor.core.scaling.step import step
from roomfor.model.work import Need
from roomfor.simulation.ledger import Ledger
from roomfor.simulation.workload import Tasks
from roomfor.simulation.world import World

# Rounds in which nothing has changed are skipped, but for no longer than this while work waits with no node on its way.
QUIET_SECONDS = 30.0
_GIVE_UP_SECONDS = 3600.0
_A_MOMENT = 1e-3

Autoscaler = Callable[[World], float]  # one round; it returns the seconds after which it wants another, news or not


@dataclass(frozen=True, slots=True)
class Outcome:
    ledger: Ledger
    impossible: Sequence[Tasks]  # no node type holds them
    unstarted: int  # a limit kept them waiting to the end


class Roomfor:
    """The step that `autoscale` runs, with its actions applied to the world."""

    def __init__(self) -> None:
        self._state = ScalerState()

    def __call__(self, world: World) -> float:
        chosen = step(world.snapshot(), world.fleet(), self._state, world.policy, world.now)
        state = chosen.state
        for action, _ in chosen.actions:
            state = intend(state, action, world.now)
            if isinstance(action, Launch):
                ids = tuple(world.launch(action.type, action.token) for _ in range(action.count))
                state = note_launch(state, action, Launched(len(ids), ids), world.policy, world.now).state
            elif isinstance(action, Drain):
                refusals = {machine: "it is busy" for machine, _ in action.nodes if not world.drain(machine)}
                state = note_drain(state, refusals, world.now).state
            elif isinstance(action, Close):
                for machine, _ in action.nodes:
                    world.close(machine)
            else:
                for instance in action.instances:
                    world.terminate(instance.id)
        self._state = state
        report = chosen.report
        timeouts = ((each.name, each.idle_timeout_minutes) for each in report.snapshot.node_types)
        world.learnt_timeouts = {name: 60 * minutes for name, minutes in timeouts if minutes is not None}
        launched = Counter[str]()
        for launch in (action for action, _ in chosen.actions if isinstance(action, Launch)):
            launched[launch.type] += launch.count
        if Counter(report.plan.launch) - launched or any(
            isinstance(action, Drain | Close) for action, _ in chosen.actions
        ):
            return 0
        due = [each.seconds_left + _A_MOMENT for each in report.retention.kept if each.seconds_left is not None]
        if report.plan.unplaced or any(backlog.fits_since for backlog in state.backlogs.values()):
            due.append(QUIET_SECONDS)
        return min([*due, seconds_until_review(state, world.policy)])


def replay(
    workload: Sequence[Tasks],
    policy: Policy,
    autoscaler: Autoscaler,
    interval: float = 5.0,
    progress: Callable[[int], None] = lambda newly_done: None,
) -> Outcome:
    empty = Room.of([each.node_type.new_nodes() for each in policy.offerings.values()])
    possible = {shape: empty.copies(Need(shape)).any() for shape in {tasks.resources for tasks in workload}}
    shared = {shape: shape for shape in possible if possible[shape]}  # equal shapes are then one object, found sooner
    world = World(
        [tasks._replace(resources=shared[tasks.resources]) for tasks in workload if possible[tasks.resources]], policy
    )
    world.run(interval, 0)
    last_motion = 0.0
    while True:
        pause = autoscaler(world)
        if any(machine.tasks for machine in world.machines.values()) or not world.waiting:
            last_motion = world.now
        patient = world.waiting and world.now - last_motion < _GIVE_UP_SECONDS
        if world.at_rest and not patient and (world.waiting or pause):
            break
        done = world.ledger.done
        world.run(interval, max(min(pause, _GIVE_UP_SECONDS if patient else math.inf), interval))
        progress(world.ledger.done - done)
    for machine_id in list(world.machines):
        world.terminate(machine_id)
    unstarted = sum(tasks.copies for queue in world.waiting.values() for tasks in queue)
    return Outcome(world.ledger, [tasks for tasks in workload if not possible[tasks.resources]], unstarted)
