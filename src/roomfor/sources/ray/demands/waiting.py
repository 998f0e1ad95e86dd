"""Ray's nameless report of demand, joined to the records of the tasks and actors that wait.

The report has the right counts and no names; the records have names and lag by a second or so.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from roomfor.clients.ray.gcs import Message
from roomfor.model.constraints import ANYWHERE
from roomfor.model.facts import Fact
from roomfor.model.ray import NO_WAITING_TASK, WaitingTask
from roomfor.model.reasons import Reason
from roomfor.model.resources import CPU, UNIT, Resources
from roomfor.model.work import Demand
from roomfor.sources.ray.demands import producers
from roomfor.sources.ray.demands.crashes import CrashLoop
from roomfor.sources.ray.demands.environments import failing_setup
from roomfor.sources.ray.demands.troubles import Troubles
from roomfor.sources.ray.reading.clock import Clock
from roomfor.sources.ray.reading.records import Stage, Unit
from roomfor.sources.ray.reading.shapes import Shape
from roomfor.sources.ray.reading.state import ClusterState
from roomfor.sources.ray.reading.version import RayVersion

REPORT_LAG_SECONDS = 3.0
_ONE_CPU = Resources({CPU: UNIT})
_STORE_LIMIT = Fact("store_limit")


class NamedDemand:
    def __init__(
        self, state: ClusterState, jobs: Container[str], troubles: Troubles, version: RayVersion, clock: Clock
    ) -> None:
        self._state, self._jobs, self._troubles, self._version, self._clock = state, jobs, troubles, version, clock
        self.unclaimed = state.waiting.copy()  # the part of the report that no record has been matched to
        self._reported: defaultdict[tuple[object, ...], list[Shape]] = defaultdict(list)
        for shape in state.waiting:
            self._reported[shape.resources, shape.group, shape.bundle].append(shape)

    def of(self, units: Iterable[Unit], loops: Sequence[CrashLoop], latest: Mapping[bytes, Message]) -> list[Demand]:
        loops = [loop for loop in loops if not self._may_be_gone(loop.units[0])]
        crashing = {unit.id for loop in loops for unit in loop.units}
        equals: defaultdict[tuple[Any, ...], list[Unit]] = defaultdict(list)
        for unit in units:
            if unit.stage is not Stage.RUNNING and unit.id not in crashing:
                node = unit.node if unit.stage is Stage.CONSTRUCTING else None
                key = unit.stage, unit.kind, unit.name, unit.job, unit.shape, bool(unit.environment), unit.orphan
                equals[*key, unit.owner, node].append(unit)
        by_stage: defaultdict[Stage, list[list[Unit]]] = defaultdict(list)
        for same in equals.values():
            same.sort(key=lambda unit: unit.since or self._clock.now)
            by_stage[same[0].stage].append(same)

        demands = [self._crashing(loop) for loop in loops]
        for same in sorted(by_stage[Stage.AWAITING_NODE], key=lambda same: self._claim_order(same[0])):
            demands += self._awaiting_a_node(same)
        demands += self._constructing(by_stage[Stage.CONSTRUCTING])
        demands += self._held(by_stage[Stage.AWAITING_ARGUMENTS], latest)
        return demands + list(self._given_up({(demand.job, demand.name) for demand in demands}))

    def _claim_order(self, unit: Unit) -> tuple[bool, bool, float]:
        """Last come records that may be left over, and before them work that may be building its environment."""
        return self._may_be_gone(unit), bool(unit.environment), unit.since or self._clock.now

    def _may_be_gone(self, unit: Unit) -> bool:
        return unit.actor is None and (unit.orphan or unit.job not in self._jobs)

    def _crashing(self, loop: CrashLoop) -> Demand:
        """Between two attempts it is in Ray's report for a moment, and no node should be bought for that."""
        for unit in loop.units:
            if unit.stage is Stage.AWAITING_NODE and self.unclaimed[shape := self._as_reported(unit)]:
                self.unclaimed[shape] -= 1
        fields = {
            "state": "starting",
            "trouble": self._troubles.crashing(loop),
            "waiting_seconds": self._clock.age(loop.began),
        }
        return self._demand(loop.units, loop.units[0].shape, **fields)

    def _awaiting_a_node(self, same: list[Unit]) -> Iterator[Demand]:
        first = same[0]
        alive = not self._may_be_gone(first)
        shape = self._as_reported(first)
        reported = min(len(same), self.unclaimed[shape])
        self.unclaimed[shape] -= reported
        unreported = [unit for unit in same[: len(same) - reported] if alive and self._past_the_lag(unit)]
        waiting = same[len(same) - reported :]
        if self._state.shapes_capped and shape not in self._state.waiting:
            waiting, unreported = unreported, []
        trouble = self._troubles.before_its_process(unreported) if unreported else None
        if waiting:
            store_full = trouble is not None and trouble.reason is Reason.STORE_FULL
            yield self._demand(waiting, shape, unmodelled=(_STORE_LIMIT,) if store_full else ())
        if unreported:  # Ray stops reporting a request once it has a node, and records that only when it runs.
            stage = Fact("building_environment") if first.environment else Fact("starting_worker")
            yield self._demand(unreported, shape, state="starting", awaiting=(stage,), trouble=trouble)

    def _constructing(self, groups: Iterable[list[Unit]]) -> Iterator[Demand]:
        for same in groups:
            if self._clock.passed(REPORT_LAG_SECONDS, same[0].since):
                trouble = self._troubles.in_constructor(same)
                yield self._demand(
                    same, same[0].shape, state="starting", awaiting=(Fact("constructor_runs"),), trouble=trouble
                )

    def _held(self, groups: Iterable[list[Unit]], latest: Mapping[bytes, Message]) -> Iterator[Demand]:
        alive = [same for same in groups if not self._may_be_gone(same[0])]
        oldest = [same[0].event.task_id if same[0].event is not None else b"" for same in alive]
        awaited = producers.producers(latest, set(oldest))
        for same, task in zip(alive, oldest, strict=True):
            yield self._demand(same, same[0].shape, state="held", **awaited.get(task, producers.UNKNOWN))

    def _given_up(self, shown: Container[tuple[str | None, str]]) -> Iterator[Demand]:
        for (job, name), failures in self._troubles.failed_setups.items():
            if (job, name) not in shown:
                first = min(failures, key=lambda failure: failure.submitted or failure.failed)
                yield self._state.demand(
                    name,
                    first.shape,
                    len(failures),
                    kind=first.kind,
                    ids=tuple(failure.id for failure in failures),
                    job=job,
                    waiting_seconds=self._clock.age(first.submitted or first.failed),
                    state="starting",
                    trouble=failing_setup(failures),
                )

    def _as_reported(self, unit: Unit) -> Shape:
        sizes = [unit.shape.resources]
        # An actor that asks for no CPU holds none, but Ray wants one free in order to place it.
        if unit.actor is not None and CPU not in unit.shape.resources:
            sizes.append(unit.shape.resources + _ONE_CPU)
        for size in sizes:
            if self.unclaimed[exact := unit.shape._replace(resources=size)]:
                return exact
        for size in sizes:
            for shape in self._reported.get((size, unit.shape.group, unit.shape.bundle), ()):
                if self.unclaimed[shape] and self._could_be(unit.shape, shape):
                    return shape
        return unit.shape

    def _could_be(self, recorded: Shape, reported: Shape) -> bool:
        """Ray reported selectors, and then their fallbacks, some versions before it put them in its records."""
        if not self._version.records_selectors:
            return recorded.selectors == (ANYWHERE,)
        return not self._version.records_fallbacks and recorded.selectors[0] == reported.selectors[0]

    def _past_the_lag(self, unit: Unit) -> bool:
        # An actor that asks for nothing has a node at once, and that node must not be taken for idle meanwhile.
        placed_at_once = unit.actor is not None and not unit.shape.resources
        return placed_at_once or unit.since is None or self._clock.now - unit.since > REPORT_LAG_SECONDS

    def _demand(self, same: Sequence[Unit], shape: Shape, **fields: Any) -> Demand:
        first = same[0]
        named = same if first.actor is not None else [first]  # equal tasks have the same names
        names = dict.fromkeys(name for unit in named for name in unit.names)
        parents = (*dict.fromkeys(unit.parent for unit in same if unit.parent), *first.feeds)
        return self._state.demand(
            first.title if len(same) == 1 else first.name,
            shape,
            len(same),
            kind=first.kind,
            ids=(*names, *(unit.id for unit in same)),
            job=first.job,
            owner=first.owner,
            ray=WaitingTask(parents) if parents else NO_WAITING_TASK,
            **({"waiting_seconds": self._clock.age(first.since)} | fields),
        )
