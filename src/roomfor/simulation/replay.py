"""Runs an autoscaler against the virtual world until the work is done."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from roomfor.core.placement.room import Room
from roomfor.core.scaling.fleet import Drain, Launch, Launched, Terminate
from roomfor.core.scaling.outcomes import intend, note_drain, note_launch
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import ScalerState
from roomfor.core.scaling.step import step
from roomfor.model.work import Need
from roomfor.simulation.ledger import Ledger
from roomfor.simulation.workload import Tasks
from roomfor.simulation.world import World

# Rounds in which nothing has changed are skipped, but never for longer than this while work waits.
_LONGEST_QUIET_SECONDS = 30.0
_GIVE_UP_SECONDS = 3600.0

Autoscaler = Callable[[World], bool]  # one round; True asks for the next at the usual interval


@dataclass(frozen=True, slots=True)
class Outcome:
    ledger: Ledger
    impossible: Sequence[Tasks]  # no node type holds them
    unstarted: int  # a limit kept them waiting to the end


class Roomfor:
    """The step that `autoscale` runs, with its actions applied to the world."""

    def __init__(self) -> None:
        self._state = ScalerState()

    def __call__(self, world: World) -> bool:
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
            elif isinstance(action, Terminate):
                for instance in action.instances:
                    world.terminate(instance.id)
        self._state = state
        unmet = bool(chosen.report.plan.launch)
        return unmet or any(not isinstance(action, Launch) for action, _ in chosen.actions)


def replay(
    workload: Sequence[Tasks],
    policy: Policy,
    autoscaler: Autoscaler,
    interval: float = 5.0,
    progress: Callable[[int], None] = lambda newly_done: None,
) -> Outcome:
    empty = Room.of([each.node_type.new_nodes() for each in policy.offerings.values()])
    possible = {shape: empty.copies(Need(shape)).any() for shape in {tasks.resources for tasks in workload}}
    world = World([tasks for tasks in workload if possible[tasks.resources]], policy)
    world.run(interval, 0)
    last_motion = 0.0
    while True:
        eager = autoscaler(world)
        if any(machine.tasks for machine in world.machines.values()) or not world.waiting:
            last_motion = world.now
        patient = world.waiting and world.now - last_motion < _GIVE_UP_SECONDS
        if world.at_rest and not patient and (world.waiting or not eager):
            break
        done = world.ledger.done
        world.run(interval, interval if eager else max(_LONGEST_QUIET_SECONDS, interval) if patient else math.inf)
        progress(world.ledger.done - done)
    for machine_id in list(world.machines):
        world.terminate(machine_id)
    unstarted = sum(tasks.copies for queue in world.waiting.values() for tasks in queue)
    return Outcome(world.ledger, [tasks for tasks in workload if not possible[tasks.resources]], unstarted)
