"""Machines that run tasks, placed as Ray's scheduler would place them and not as any plan did."""

import random
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache, cached_property

from msgspec.structs import replace

from roomfor.core.scaling.fleet import Instance
from roomfor.model.holders import Holder
from roomfor.model.nodes import Node, NodeState, NodeType
from roomfor.model.resources import CPU, GPU, MEMORY, UNIT, Resources
from roomfor.simulation.workload import Tasks

# Ray's hybrid policy: nodes under this use are equally good, and a task goes to any of the best fifth.
_SPREAD_THRESHOLD = 0.5
_TOP_SHARE = 0.2


@dataclass(eq=False, slots=True)
class Task:
    batch: Tasks
    id: str
    started_at: float
    ends_at: float
    devices: list[int]


@dataclass(eq=False)
class Machine:
    id: str
    type: NodeType
    token: str | None
    launched_at: float
    joined: bool = False
    closed: bool = False  # it takes no new work
    drained: bool = False  # it has left the cluster
    idle_since: float | None = None
    tasks: dict[Task, None] = field(default_factory=dict)  # oldest first
    free: dict[str, int] = field(init=False)
    devices: list[int] = field(init=False)
    load: float = 0.0  # as the scheduler scores it

    @cached_property
    def instance(self) -> Instance:
        return Instance(self.id, self.type.name, token=self.token, launched_at=self.launched_at)

    def __post_init__(self) -> None:
        self.free = dict(self.type.resources)
        self.devices = [UNIT] * (self.type.resources.of(GPU) // UNIT)

    def fits(self, shape: Resources) -> bool:
        for name, amount in shape.items():
            if self.free.get(name, 0) < amount:
                return False
        gpu = shape.of(GPU)
        return not gpu or (
            max(self.devices, default=0) >= gpu if gpu < UNIT else self.devices.count(UNIT) * UNIT >= gpu
        )

    def start(self, shape: Resources) -> list[int]:
        """Returns the devices taken. A fraction goes to the fullest device that has room."""
        piece = min(shape.of(GPU), UNIT)
        roomy = sorted((free, device) for device, free in enumerate(self.devices) if free >= piece) if piece else []
        devices = [device for _, device in roomy[: -(-shape.of(GPU) // UNIT)]]
        self._change(shape, devices, -1)
        self.idle_since = None
        return devices

    def finish(self, task: Task, now: float) -> None:
        del self.tasks[task]
        self._change(task.batch.resources, task.devices, 1)
        if not self.tasks:
            self.idle_since = now

    def node(self, now: float) -> Node:
        """As Ray reports it: with a total of free GPU, and nothing on single devices."""
        if self.closed:
            return replace(self._node, state=NodeState.DRAINING)
        return self._node if self.idle_since is None else replace(self._node, idle_seconds=now - self.idle_since)

    def holders(self, now: float) -> list[Holder]:
        """As Ray's records give them: work that may move is an actor each, and equal tasks are counted together."""
        return [replace(holder, age_seconds=now - started_at) for holder, started_at in self._counted]

    @cached_property
    def _counted(self) -> list[tuple[Holder, float]]:
        """Each with the start of its oldest task."""
        equals: defaultdict[object, list[Task]] = defaultdict(list)
        for task in self.tasks:
            equals[task if task.batch.movable else task.batch.resources].append(task)
        counted = []
        for task, *others in equals.values():
            resources, movable = task.batch.resources, task.batch.movable
            holder = Holder(name_of(resources), self.id, resources, count=1 + len(others), id=task.id, movable=movable)
            counted.append((holder, task.started_at))
        return counted

    @cached_property
    def _node(self) -> Node:
        return replace(
            self.type.new_nodes(),
            name=self.id,
            id=self.id,
            instance_id=self.id,
            available=Resources(self.free),
            gpus_shared=any(0 < free < UNIT for free in self.devices),
        )

    def _change(self, shape: Resources, devices: list[int], sign: int) -> None:
        for name, amount in shape.items():
            self.free[name] += sign * amount
        for device in devices:
            self.devices[device] += sign * min(shape[GPU], UNIT)
        total = self.type.resources
        load = max((1 - self.free[name] / total[name] for name in (CPU, MEMORY) if name in total), default=0.0)
        self.load = load if load >= _SPREAD_THRESHOLD else 0.0
        self.__dict__.pop("_node", None)
        self.__dict__.pop("_counted", None)


@cache
def name_of(shape: Resources) -> str:
    return repr(shape)


def choose(shape: Resources, roomy: list[Machine], nodes: int, dice: random.Random) -> Machine:
    """One of the machines with room, in a cluster of `nodes`. Work without GPUs keeps off GPU nodes if it can."""
    if GPU not in shape:
        roomy = [machine for machine in roomy if not machine.devices] or roomy
    return dice.choice(sorted(roomy, key=lambda machine: machine.load)[: max(1, int(nodes * _TOP_SHARE))])
