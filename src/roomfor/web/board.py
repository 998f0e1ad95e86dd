"""What the server shows: the loop's latest reading, and the history."""

import asyncio
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

from roomfor.core.decide import decide
from roomfor.core.plan.costs import hourly_price
from roomfor.errors import InputError, RoomforError
from roomfor.parsing.times import parse_time
from roomfor.runtime.monitor import Monitor, Reading
from roomfor.storage.history import Event, History, HistoryError
from roomfor.views import words
from roomfor.views.decisions import describe
from roomfor.web.answers import Answers
from roomfor.web.recorder import Recorder

_ROUNDS_UNTIL_STALE = 4
_LEAST_STALE_SECONDS = 15

Built = TypeVar("Built")


class Board:
    def __init__(self, monitor: Monitor, history: History | None) -> None:
        self.monitor, self._history = monitor, history
        self.recorder = Recorder(history, self._to_record) if history else None
        self._latest: Answers | None = None
        self._previous: Answers | None = None
        self._last_was_fresh = False
        self._rebuilding: dict[Hashable, asyncio.Task[None]] = {}
        # One builder at a time, so that the control loop competes with one thread, not with every reader.
        self._builders = CapacityLimiter(1)
        monitor.listeners.append(self._follow)
        self._follow(monitor.latest)

    def latest(self) -> Answers:
        if self._latest is None:
            raise RoomforError(self.monitor.latest.error or "The cluster is being read for the first time.")
        return self._latest

    async def cached(self, key: Hashable, build: Callable[[Answers], Built]) -> Built:
        """An answer that was asked for in the round before is given as it was while the new one is built."""
        latest, previous = self.latest(), self._previous
        built: Built | None = latest.ready(key)
        if built is not None:
            return built

        async def build_now() -> Built:
            return await to_thread.run_sync(latest.once, key, lambda: build(latest), limiter=self._builders)

        async def build_behind() -> None:
            try:
                with suppress(RoomforError):  # such as a job that has ended; the next round's request is told
                    await build_now()
            finally:
                del self._rebuilding[key]

        older: Built | None = previous.ready(key) if previous and self.is_fresh() else None
        if older is None:
            return await build_now()
        if key not in self._rebuilding:
            self._rebuilding[key] = asyncio.create_task(build_behind())
        return older

    def age(self) -> float | None:
        at = self.monitor.latest.at
        return None if at is None else max(time.time() - at, 0)

    def is_fresh(self) -> bool:
        reading = self.monitor.latest
        patience = _ROUNDS_UNTIL_STALE * max(self.monitor.interval, reading.loop_seconds)
        return reading.fresh and (self.age() or 0) < max(patience, _LEAST_STALE_SECONDS)

    def staleness(self) -> str | None:
        if (age := self.age()) is None or self.is_fresh():
            return None
        cause = self.monitor.latest.error or "The cluster is slow to answer."
        return f"Stale: the cluster was last read {words.duration(age)} ago. {cause}"

    def problems(self) -> list[str]:
        """What is wrong although the data is fresh."""
        scaling = self.monitor.latest.error if self.is_fresh() else None
        return [each for each in (scaling, self.recorder and self.recorder.problem) if isinstance(each, str)]

    @property
    def history(self) -> History:
        if self._history is None:
            raise InputError("This server keeps no history, since it was started with --history-days 0.")
        return self._history

    def recalled(self, at: str) -> Answers:
        return Answers(decide(self.history.snapshot_at(parse_time(at, time.time())), "fast"))

    def series(self, name: str, seconds: float, buckets: int) -> list[tuple[float, float]]:
        with suppress(HistoryError):  # the recorder's banner says what is wrong
            return self._history.series(name, time.time() - seconds, time.time(), buckets) if self._history else []
        return []

    def events(self, most: int) -> list[Event]:
        """Newest first, and from before a restart too."""
        events = set(self._recent_events())
        with suppress(HistoryError):
            events.update(self._history.events(most) if self._history else ())
        return sorted(events, reverse=True)[:most]

    @staticmethod
    def fleet_price(latest: Answers) -> float | None:
        snapshot = latest.report.snapshot
        types = {each.name: each for each in snapshot.node_types}
        if not any(each.price is not None for each in types.values()):
            return None
        return hourly_price((types[node.type or ""], node.count) for node in snapshot.workers)

    def _follow(self, reading: Reading) -> None:
        if reading.report is not None and reading.fresh:
            self._previous = self._latest if self._last_was_fresh else None
            self._latest = Answers(reading.report)
        self._last_was_fresh = reading.fresh

    def _recent_events(self) -> list[Event]:
        return [(each.at, each.kind, describe(each)) for each in self.monitor.latest.decisions]

    def _to_record(self) -> tuple[Answers, Sequence[Event]] | None:
        return (self._latest, self._recent_events()) if self._latest and self.is_fresh() else None
