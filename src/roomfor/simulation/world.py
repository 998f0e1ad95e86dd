"""A cloud and a Ray cluster in virtual time: tasks arrive, wait, run and end; machines boot and are paid for."""

import heapq
import math
import random
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count

from roomfor.core.scaling.fleet import Fleet
from roomfor.core.scaling.policy import Policy
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand
from roomfor.simulation.cluster import Machine, Task, choose, name_of
from roomfor.simulation.ledger import Ledger
from roomfor.simulation.workload import Tasks

MOVE_SECONDS = 60.0  # what a task loses when it is moved


class World:
    def __init__(self, workload: Sequence[Tasks], policy: Policy) -> None:
        self.now, self.policy, self.ledger = 0.0, policy, Ledger()
        self.machines: dict[str, Machine] = {}
        self.waiting: dict[Resources, deque[Tasks]] = {}
        self.learnt_timeouts: dict[str, float] = {}  # by type: when the autoscaler wants to look at an idle node
        self._backlog: dict[Resources, int] = {}
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._serial, self._dice = count(), random.Random(0)
        self._arrived: set[Resources] = set()  # since tasks were last placed, as are the next
        self._freed: dict[Machine, None] = {}
        self._news = False  # something that an autoscaler would act on
        for tasks in workload:
            self._at(tasks.arrival, partial(self._arrive, tasks))

    @property
    def at_rest(self) -> bool:
        """Nothing more will happen unless the autoscaler acts."""
        return not self._events

    def snapshot(self) -> Snapshot:
        live = self._live()
        demands = (Demand(name_of(shape), shape, waiting, kind="task") for shape, waiting in self._backlog.items())
        return Snapshot(
            taken_at=self.now,
            nodes=tuple(machine.node(self.now) for machine in live),
            demands=tuple(demands),
            holders=tuple(holder for machine in live for holder in machine.holders(self.now)),
        )

    def fleet(self) -> Fleet:
        return Fleet(tuple([machine.instance for machine in self.machines.values()]))

    def launch(self, type_name: str, token: str | None = None) -> str:
        offering = self.policy.offerings[type_name]
        machine = Machine(f"m{next(self._serial)}", offering.node_type, token, self.now)
        self.machines[machine.id] = machine
        self.ledger.launched(machine.type)
        self._at(self.now + offering.boot_seconds, partial(self._join, machine))
        return machine.id

    def drain(self, machine_id: str) -> bool:
        """Only an idle node accepts."""
        machine = self.machines[machine_id]
        machine.drained = not machine.tasks
        return machine.drained

    def close(self, machine_id: str) -> None:
        machine = self.machines[machine_id]
        machine.closed, machine.drained = True, not machine.tasks

    def terminate(self, machine_id: str) -> None:
        """Work that is still there starts again elsewhere, and loses some time."""
        machine = self.machines.pop(machine_id)
        machine.drained = True
        for task in list(machine.tasks):
            assert task.batch.movable, "work that may not be moved was ended"
            machine.finish(task, self.now)
            self.ledger.moved(task.batch.resources, self.now - task.started_at)
            rest = task.batch._replace(duration=task.ends_at - self.now + MOVE_SECONDS, copies=1, resumes=task.id)
            self._at(self.now, partial(self._arrive, rest))
        self.ledger.terminated(machine.type, self.now - machine.launched_at)

    def timeout_seconds(self, machine: Machine) -> float:
        if machine.type.name in self.learnt_timeouts:
            return self.learnt_timeouts[machine.type.name]
        own = machine.type.idle_timeout_minutes
        return 60 * (self.policy.idle_timeout_minutes if own is None else own)

    def run(self, interval: float, longest: float) -> None:
        """Go on to the first whole `interval` at which there is news, but for no more than `longest`."""
        start, until, self._news = self.now, self.now + longest, False
        while self._events and self._events[0][0] <= until:
            self.now = self._events[0][0]
            while self._events and self._events[0][0] == self.now:
                heapq.heappop(self._events)[2]()
            self._place()
            if self._news or not self._events:
                until = min(until, start + interval * max(math.ceil((self.now - start) / interval), 1))
        self.now = until if until < math.inf else self.now
        self.ledger.sample(self.now, sum(self._backlog.values()))

    def _live(self) -> list[Machine]:
        return [machine for machine in self.machines.values() if machine.joined and not machine.drained]

    def _at(self, time: float, event: Callable[[], None]) -> None:
        heapq.heappush(self._events, (time, next(self._serial), event))

    def _arrive(self, tasks: Tasks) -> None:
        if tasks.resources not in self.waiting:
            self._arrived.add(tasks.resources)
        self.waiting.setdefault(tasks.resources, deque()).append(tasks)
        self._backlog[tasks.resources] = self._backlog.get(tasks.resources, 0) + tasks.copies
        self._news |= tasks.resources not in self._arrived

    def _join(self, machine: Machine) -> None:
        if not machine.drained:
            machine.joined, machine.idle_since, self._news = True, self.now, True
            self._freed[machine] = None

    def _finish(self, machine: Machine, task: Task) -> None:
        if task not in machine.tasks:  # it was moved
            return
        machine.finish(task, self.now)
        self.ledger.finished(task.batch, self.now)
        self._news |= self.policy.watches_idle_nodes and not machine.tasks
        if machine.closed:
            machine.drained = not machine.tasks
        else:
            self._freed[machine] = None

    def _time_out(self, machine: Machine, idle_since: float) -> None:
        self._news |= machine.idle_since == idle_since

    def _place(self) -> None:
        """The shape that has waited longest goes first. One that was waiting already fits only where room was freed."""
        for shape in sorted(self.waiting, key=lambda shape: self.waiting[shape][0].arrival):
            is_new = shape in self._arrived
            roomy = [
                machine
                for machine in (self._live() if is_new else self._freed)
                if not machine.closed and machine.fits(shape)
            ]
            self._news |= bool(roomy) and not is_new
            while roomy and shape in self.waiting:
                machine = choose(shape, roomy, len(self.machines), self._dice)
                self._start(machine, shape)
                if not machine.fits(shape):
                    roomy.remove(machine)
            self._news |= is_new and shape in self.waiting
        for machine in self._freed:
            if machine.idle_since is not None:
                # A little late, so that rounding cannot leave it a moment short of its time-out.
                due = self.now + self.timeout_seconds(machine) + 1e-3
                self._at(due, partial(self._time_out, machine, machine.idle_since))
        self._arrived.clear()
        self._freed.clear()

    def _start(self, machine: Machine, shape: Resources) -> None:
        queue = self.waiting[shape]
        tasks = queue.popleft()
        self._news |= self.policy.watches_idle_nodes and not machine.tasks
        task = Task(
            tasks, tasks.resumes or f"t{next(self._serial)}", self.now, self.now + tasks.duration, machine.start(shape)
        )
        machine.tasks[task] = None
        self._at(task.ends_at, partial(self._finish, machine, task))
        if tasks.resumes is None:
            self.ledger.waits.append(self.now - tasks.arrival)
        self._backlog[shape] -= 1
        if tasks.copies > 1:
            queue.appendleft(tasks._replace(copies=tasks.copies - 1))
        elif not queue:
            del self.waiting[shape], self._backlog[shape]
