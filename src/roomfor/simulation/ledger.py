"""What a simulated run paid for, what it used, and how long its tasks waited."""

from array import array
from collections import Counter, defaultdict
from typing import NamedTuple

from roomfor.model.nodes import NodeType
from roomfor.model.resources import Resources
from roomfor.simulation.workload import Tasks


class Sample(NamedTuple):
    seconds: float
    nodes: int
    usd_per_hour: float
    waiting: int


class Ledger:
    def __init__(self) -> None:
        self.waits = array("d")
        self.done, self.moves, self.last_finish = 0, 0, 0.0
        self.launches: Counter[str] = Counter()
        self.node_seconds: defaultdict[NodeType, float] = defaultdict(float)
        self.task_seconds: defaultdict[Resources, float] = defaultdict(float)
        self.samples = [Sample(0, 0, 0, 0)]
        self._nodes, self._usd_per_hour = 0, 0.0

    def launched(self, node_type: NodeType) -> None:
        self.launches[node_type.name] += 1
        self._nodes += 1
        self._usd_per_hour += node_type.price or 0

    def terminated(self, node_type: NodeType, lifetime: float) -> None:
        self.node_seconds[node_type] += lifetime
        self._nodes -= 1
        self._usd_per_hour -= node_type.price or 0

    def finished(self, tasks: Tasks, now: float) -> None:
        self.task_seconds[tasks.resources] += tasks.duration
        self.done, self.last_finish = self.done + 1, now

    def moved(self, resources: Resources, seconds_run: float) -> None:
        self.task_seconds[resources] += seconds_run
        self.moves += 1

    def sample(self, now: float, waiting: int) -> None:
        """The fleet is as it has been since the last sample."""
        fleet = self._nodes, max(round(self._usd_per_hour, 6), 0)
        self.samples[-1] = Sample(self.samples[-1].seconds, *fleet, self.samples[-1].waiting)
        self.samples.append(Sample(now, *fleet, waiting))

    def usd(self) -> float | None:
        """None when a type that ran has no price."""
        if any(node_type.price is None for node_type in self.node_seconds):
            return None
        return sum((node_type.price or 0) * seconds / 3600 for node_type, seconds in self.node_seconds.items())

    def utilisation(self, resource: str) -> float | None:
        """The part of what was paid for, from launch to termination, that tasks held."""
        paid = sum(node_type.resources.of(resource) * seconds for node_type, seconds in self.node_seconds.items())
        used = sum(shape.of(resource) * seconds for shape, seconds in self.task_seconds.items())
        return used / paid if paid else None
