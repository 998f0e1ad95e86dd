"""A cloud and a scheduler in virtual time, around the real scaler. They assert the safety rules on every call."""

import random
from collections import Counter
from dataclasses import dataclass, field

from roomfor.config import ray_yaml
from roomfor.core.scaling.fleet import Fleet, Instance, Launched, Refused
from roomfor.documents import Document
from roomfor.errors import SourceError
from roomfor.model.controls import Control, in_force
from roomfor.model.holders import Holder
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import NOTHING, Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang
from roomfor.providers.base import ProviderError
from roomfor.runtime.scaler import Scaler
from roomfor.storage.journal import Journal, JournalUnavailableError

NEVER = float("inf")


def policy(text):
    """From Ray's cluster YAML, without its `provider` if no setting is needed."""
    provider = "" if "provider:" in text else "\nprovider: {type: process}"
    lines = "\n".join(line.removeprefix("    ").removeprefix("    ") for line in text.splitlines())
    return ray_yaml.read(Document("test", (lines + provider).encode())).policy


@dataclass
class Machine:
    id: str
    type: str
    token: str | None
    resources: Resources
    launched_at: float
    joins_at: float
    listed_at: float
    pool: str = ""
    group: str | None = None
    ended_at: float = NEVER
    node_left_at: float = NEVER
    idle_since: float = 0.0
    pinned: bool = False  # holds something that uses no resource, and that the snapshot does not show
    closed: bool = False
    price: float | None = None
    stopped: bool = False  # once it has ended, it can be started again
    refused: bool = False  # a launch that failed has left it behind, and it will never run
    as_listed_late: Instance | None = None  # what the listing shows until `listed_at`, if not nothing
    tasks: list = field(default_factory=list)  # pairs of an end time and a shape

    @property
    def free(self):
        return self.resources - Resources.total((shape, 1) for _, shape in self.tasks)


class World:
    def __init__(self, policy, *, boot=60, seed=0, faults=None):
        self.policy, self.boot, self.random, self.faults = policy, boot, random.Random(seed), faults or {}
        self.now, self.outage_until, self.disk_full_until = 1e6, 0, 0
        self.machines, self.launches, self.decisions = {}, {}, []
        self.queue, self.gangs, self.floor = [], [], []
        self.refusals = {}  # by type, or by type and pool
        self.real_sizes, self.stubborn = {}, set()  # what types truly advertise; shapes that are never placed
        self.head, self.tagged_head, self.rival_message, self.partial = NOTHING, None, None, False
        self.finished, self.names = 0, False  # with `names`, a snapshot says what runs where
        self.stuck = []  # demands that obey a rule which no snapshot shows, and so never start
        self.movable = set()  # shapes of actors that may be restarted elsewhere
        self.stops = False  # the cloud stops a machine that it is asked to terminate
        self.replicas = set()  # shapes that are said to leave a closed node by themselves, and never do
        self.restarts = 0
        self.controls = None  # as in the scheduler, which forgets them when it restarts

    # What a test does and asks

    def scaler(self, journal=None, leader=None):
        """It follows changes of `policy`, as it would those of a config."""
        return Scaler(self.policy, self, self, journal or FlakyJournal(self), leader or self, lambda: self.now, self)

    warnings = ()

    def look(self, now):
        return []

    def submit(self, count, seconds=NEVER, **resources):
        self.queue += [(Resources.parse(resources), seconds)] * count

    def add(self, type_name, *, age=0, joins_in=0, token=None, pool="", group=None, name=None):
        resources = self.real_sizes.get(type_name) or self.policy.offerings[type_name].node_type.resources
        lag = self.random.uniform(0, self.policy.listing_lag_seconds) if token and self._strikes("late") else 0
        name, joins = name or f"m{len(self.machines) + 1}", self.now + joins_in
        machine = Machine(name, type_name, token, resources, self.now - age, joins, self.now + lag, pool, group)
        machine.idle_since = joins if token else self.now - age
        machine.price = self.policy.offerings[type_name].node_type.price
        self.machines[name] = machine
        return machine

    def run(self, scaler, seconds, step=5):
        for _ in range(int(seconds / step)):
            self.round(scaler)
            self.advance(step)
        return self.last

    def round(self, scaler):
        if self.now < self.outage_until:
            return None
        self.last = scaler.round(self.snapshot())
        self.decisions += self.last.decisions
        return self.last

    def order(self, order, node=None, seconds=None):
        until = None if seconds is None else self.now + seconds
        self.controls = (*(self.controls or ()), Control(order, node, reason="a test", until=until))

    def is_ordered(self, order, node=None):
        return any((each.order, each.node) == (order, node) for each in in_force(self.controls or (), self.now))

    def running(self):
        return Counter(machine.type for machine in self._paid())

    def bought(self):
        return Counter(machine.type for machine in self.machines.values() if machine.token)

    def said(self, kind):
        return [decision for decision in self.decisions if decision.kind == kind]

    def advance(self, seconds):
        self.now += seconds
        if self._strikes("outage"):
            self.outage_until = self.now + self.random.uniform(10, 400)
        if self._strikes("disk"):
            self.disk_full_until = self.now + self.random.uniform(10, 200)
        for machine in self._live():
            if machine.closed and not machine.tasks and not machine.pinned:
                machine.node_left_at = self.now
            elif self._strikes("preempt"):
                machine.ended_at = machine.node_left_at = self.now
                self.queue += [(shape, end - self.now) for end, shape in machine.tasks]
            elif machine.tasks:
                left = [task for task in machine.tasks if task[0] > self.now]
                self.finished += len(machine.tasks) - len(left)
                machine.tasks, machine.idle_since = left, self.now
        self._schedule()

    def snapshot(self):
        head = Node("head", self.head, self.head, head=True, id="head")
        counts, named = Counter(shape for shape, _ in self.queue), self._live() if self.names else ()
        return Snapshot(
            taken_at=self.now,
            nodes=(head, *map(self._node, self._live())),
            demands=(*(Demand("task", shape, count) for shape, count in counts.items()), *self.stuck),
            gangs=tuple(Gang("group", bundles) for bundles in self.gangs),
            holders=tuple(self._holder(each, shape) for each in named for _, shape in each.tasks),
            floor=tuple(self.floor),
            partial=self.partial or self._strikes("records"),
            controls=self.controls and in_force(self.controls, self.now),
        )

    # The provider

    def fleet(self):
        self.point()
        if self._strikes("listing"):
            raise ProviderError("the listing timed out")
        listed = [
            self._instance(each) if each.listed_at <= self.now else each.as_listed_late
            for each in self.machines.values()
        ]
        self.point()
        return Fleet(tuple(filter(None, listed)), self.tagged_head, busy=self._strikes("busy"))

    def _instance(self, machine):
        state = "failed" if machine.refused else "up"
        if machine.ended_at <= self.now:
            state = "stopped" if machine.stopped else "gone"
        fields = machine.id, machine.type, state, machine.token, None, machine.launched_at, machine.group
        return Instance(*fields, stoppable=self.stops, restartable=state == "stopped")

    def launch(self, launch):
        assert not self.is_ordered("pause_launches"), "launched during a pause"
        self.point()
        if self._strikes("timeout"):
            raise ProviderError("timed out before the cloud heard")
        if self._strikes("throttle"):
            return Refused("RequestLimitExceeded", "type")
        if launch.token not in self.launches:
            reason = self.refusals.get(launch.type) or self.refusals.get((launch.type, launch.pool))
            if reason or self._strikes("capacity"):
                return Refused(reason or "InsufficientInstanceCapacity")
            count = self.random.randint(1, launch.count) if self._strikes("partial") else launch.count
            step = self.policy.offerings[launch.type].node_type.step
            ids = []
            for index in range(count):
                refused = self._strikes("leftover")
                joins_in = NEVER if refused or self._strikes("dud") else self.boot
                group = f"{launch.token}/{index // step}" if step > 1 else None
                name = launch.restart[index] if launch.restart else None
                stopped = name and self._instance(self.machines[name])
                assert not stopped or (stopped.state, stopped.type) == ("stopped", launch.type), (
                    f"{name} is not stopped"
                )
                machine = self.add(
                    launch.type, joins_in=joins_in, token=launch.token, pool=launch.pool, group=group, name=name
                )
                machine.refused, machine.as_listed_late = refused, stopped
                self.restarts += bool(stopped)
                ids.append(machine.id)
            self.launches[launch.token] = launch, tuple(ids)
            self._check_limits()
        first, ids = self.launches[launch.token]
        assert first == launch, "a token was used for two different requests"
        self.point()
        if self._strikes("timeout"):
            raise ProviderError("timed out after the cloud acted")
        return Launched(len(ids), ids)

    def terminate(self, instances):
        self.point()
        if self._strikes("timeout"):
            raise ProviderError("timed out")
        for machine in (self.machines[instance.id] for instance in instances):
            if machine in self._live():
                assert machine.closed, f"{machine.id} was terminated without a drain"
                assert not any(shape in self.replicas for _, shape in machine.tasks), "a replica was ended"
                assert all(shape in self.movable for _, shape in machine.tasks), f"work on {machine.id} was ended"
                self.queue += [(shape, end - self.now) for end, shape in machine.tasks]
                machine.tasks = []
            self._check_removal(machine)
            machine.stopped |= self.stops and machine.ended_at > self.now
            machine.ended_at = min(machine.ended_at, self.now + 10)
            machine.node_left_at = min(machine.node_left_at, self.now)
        self.point()

    def tend(self, booting):
        pass

    # The scheduler, and the leader

    def drain(self, node_id):
        self.point()
        self._reach()
        self._check_removal(machine := self.machines[node_id])
        if self._strikes("race") and machine in self._live() and not machine.tasks:
            machine.tasks.append((self.now + 20, NOTHING))  # work that arrived after the snapshot
            self.finished -= 1
        if machine in self._live() and (machine.tasks or machine.pinned):
            return "the node is no longer idle"
        machine.node_left_at = min(machine.node_left_at, self.now)
        self.point()
        self._reach()
        return None

    def close_node(self, node_id):
        self.point()
        self._reach()
        machine = self.machines[node_id]
        if self._strikes("race") and not machine.closed and machine in self._live():
            machine.tasks.append((self.now + 90, NOTHING))  # work that arrived after the snapshot
            self.finished -= 1
        machine.closed = True
        self.point()
        self._reach()

    def restore(self, controls):
        self._reach()
        self.controls = controls

    def nodes(self):
        self._reach()
        return self.snapshot().nodes

    def rival(self):
        return self.rival_message

    def report(self, snapshot):
        self._reach()

    def other(self):
        return None

    def point(self):
        """A place at which the autoscaler may be killed."""

    def _check_removal(self, machine):
        assert not self.is_ordered("pause_removals"), "removed during a pause"
        assert not self.is_ordered("keep", machine.id), f"{machine.id} was to be kept"

    def _reach(self):
        if self._strikes("gcs"):
            raise SourceError("the GCS did not answer")

    def _strikes(self, fault):
        return fault in self.faults and self.random.random() < self.faults[fault]

    def _paid(self):
        return [machine for machine in self.machines.values() if machine.ended_at > self.now]

    def _live(self):
        return [machine for machine in self._paid() if machine.joins_at <= self.now < machine.node_left_at]

    def _holder(self, machine, shape):
        survival = {"movable": shape in self.movable | self.replicas, "comes_back": shape in self.replicas}
        return Holder("task", machine.id, shape, age_seconds=self.now - machine.joins_at, **survival)

    def _node(self, machine):
        idle = None if machine.tasks else self.now - machine.idle_since
        names = {"id": machine.id, "instance_id": machine.id}
        state = NodeState.DRAINING if machine.closed else NodeState.READY
        return Node(machine.id, machine.resources, machine.free, machine.type, 1, state, idle_seconds=idle, **names)

    def _schedule(self):
        live, waiting, hopeless = [each for each in self._live() if not each.closed], [], set(self.stubborn)
        for shape, seconds in self.queue:
            if shape not in hopeless and (found := next((each for each in live if not shape - each.free), None)):
                found.tasks.append((self.now + seconds, shape))
            else:
                waiting.append((shape, seconds))
                hopeless.add(shape)
        self.queue = waiting
        for bundles in list(self.gangs):  # one bundle to a node
            if len(empty := [each for each in live if not each.tasks and not bundles[0] - each.free]) >= len(bundles):
                self.gangs.remove(bundles)
                for machine, bundle in zip(empty, bundles, strict=False):
                    machine.tasks.append((NEVER, bundle))

    def _check_limits(self):
        running, types = self.running(), {name: each.node_type for name, each in self.policy.offerings.items()}
        assert running.total() <= self.policy.max_workers, f"over max_workers: {running}"
        assert all(running[name] <= each.max_workers for name, each in types.items()), f"over a type's cap: {running}"
        if self.policy.max_usd_per_hour is not None:
            bill = sum(machine.price for machine in self._paid())
            assert bill <= self.policy.max_usd_per_hour + 1e-9, f"over budget: {running}"


class FlakyJournal(Journal):
    def __init__(self, world, path=":memory:"):
        super().__init__(path)
        self.world = world

    def load(self):
        if self.world.now < self.world.disk_full_until:
            raise JournalUnavailableError("database or disk is full")
        return super().load()

    def save(self, memory):
        self.world.point()
        if self.world.now < self.world.disk_full_until:
            raise JournalUnavailableError("database or disk is full")
        super().save(memory)
        self.world.point()
