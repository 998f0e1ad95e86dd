"""Why work that Ray has given a node is getting nowhere there."""

from collections.abc import Container, Sequence
from functools import cached_property

from roomfor.model.facts import Fact
from roomfor.model.reasons import Reason
from roomfor.model.work import Trouble
from roomfor.sources.ray.demands import environments
from roomfor.sources.ray.demands.crashes import CrashLoop
from roomfor.sources.ray.reading.clock import Clock
from roomfor.sources.ray.reading.details import Details
from roomfor.sources.ray.reading.records import Tables, Unit
from roomfor.sources.ray.reading.state import ClusterState

_SLOW_SECONDS = 10.0
_SLOW_SETUP_SECONDS = 20.0


class Troubles:
    def __init__(
        self,
        state: ClusterState,
        tables: Tables,
        units: Sequence[Unit],
        jobs: Container[str],
        details: Details,
        clock: Clock,
    ) -> None:
        self._state, self._units, self._clock = state, units, clock
        self.failed_setups = environments.failed_setups(tables, jobs, details, clock)
        for unit in units if self.failed_setups else ():
            failures = self.failed_setups.get((unit.job, unit.name))
            if failures and unit.has_a_process and (unit.since or 0) > max(failure.failed for failure in failures):
                del self.failed_setups[unit.job, unit.name]  # it has been mended

    def crashing(self, loop: CrashLoop) -> Trouble:
        detail = Fact("dies_every_time", cause=loop.last.cause)
        return Trouble(
            Reason.CRASHING, detail, self._node(loop.units), loop.failures, _calls(loop.units), loop.last.advice
        )

    def in_constructor(self, same: Sequence[Unit]) -> Trouble | None:
        if not self._clock.passed(_SLOW_SECONDS, same[0].since):
            return None
        advice = (Fact("wait_or_read_stack"),)
        detail = Fact("slow_constructor")
        return Trouble(Reason.INITIALIZING, detail, self._node(same), calls_waiting=_calls(same), advice=advice)

    def before_its_process(self, same: Sequence[Unit]) -> Trouble | None:
        """For work that Ray no longer reports as demand, and has not started."""
        first = same[0]
        if failures := self.failed_setups.get((first.job, first.name)):
            return environments.failing_setup(failures)
        # In a queue that moves, the records of the copies that have just started still say that they wait.
        if not self._clock.passed(_SLOW_SECONDS, first.since) or (first.job, first.name) in self._starting_lately:
            return None
        if (first.job, first.environment) not in self._built and environments.slow_parts(first.environment):
            slow = self._clock.passed(_SLOW_SETUP_SECONDS, first.since)
            return environments.slow_setup(first.environment, first.job) if slow else None
        return self._store_full(first)

    def _store_full(self, unit: Unit) -> Trouble | None:
        """Ray reports what a store holds of its own, but not the copies that running work has pinned in it."""
        for node in self._state.nodes:
            could_be_there = not unit.shape.resources - node.resources and unit.shape.selectors[0].matches(node.labels)
            crowded = node.name in self._state.spilling or node.name in self._running_on.get((unit.job, unit.name), ())
            if node.name in self._state.fetching and could_be_there and crowded:
                detail = Fact("fetching_arguments")
                advice = (Fact("ease_the_store"),)
                return Trouble(Reason.STORE_FULL, detail, node.name, advice=advice)
        return None

    def _node(self, same: Sequence[Unit]) -> str | None:
        nodes = {self._state.node_names.get(unit.node) for unit in same}
        return nodes.pop() if len(nodes) == 1 else None

    @cached_property
    def _running(self) -> list[Unit]:
        return [unit for unit in self._units if unit.has_a_process]

    @cached_property
    def _starting_lately(self) -> set[tuple[str, str]]:
        return {(unit.job, unit.name) for unit in self._running if not self._clock.passed(_SLOW_SECONDS, unit.since)}

    @cached_property
    def _built(self) -> set[tuple[str, str]]:
        return {(unit.job, unit.environment) for unit in self._running}

    @cached_property
    def _running_on(self) -> dict[tuple[str, str], set[str | None]]:
        nodes: dict[tuple[str, str], set[str | None]] = {}
        for unit in self._running:
            nodes.setdefault((unit.job, unit.name), set()).add(self._state.node_names.get(unit.node))
        return nodes


def _calls(actors: Sequence[Unit]) -> int | None:
    return sum(unit.calls for unit in actors) or None
