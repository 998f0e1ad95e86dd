"""What the server shows: the loop's latest reading, and what the recorder has kept."""

import asyncio
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import TypeVar

from roomfor.core.decide import decide
from roomfor.core.reporting.metering import Bill
from roomfor.core.scaling.decisions import Decision
from roomfor.errors import InputError, RoomforError
from roomfor.lazy import Lazy
from roomfor.model.snapshot import Snapshot
from roomfor.runtime.monitor import Monitor, Reading
from roomfor.runtime.past import JobPage, JobPages, parse_since, parse_until, past_waits
from roomfor.runtime.recorder import Recorder
from roomfor.storage.history import History
from roomfor.storage.history_file import HistoryError
from roomfor.storage.ledger import JobsWanted
from roomfor.views import words
from roomfor.views.inquiry import PastWait
from roomfor.web.answers import Answers
from roomfor.web.lanes import BusyError, Lane, Lanes
from roomfor.web.what_if import Workers

_ROUNDS_UNTIL_STALE = 4
_LEAST_STALE_SECONDS = 15

Built = TypeVar("Built")


class Readings:
    shows_metrics = True

    def __init__(self, monitor: Monitor, recorder: Recorder, history: History | None) -> None:
        self.monitor, self.recorder, self.lanes = monitor, recorder, Lanes()
        self.workers, self._history = Workers(), history
        self._latest: Answers | None = None
        self._previous: Answers | None = None
        self._last_was_fresh = False
        monitor.listeners.append(self._follow)
        self._follow(monitor.latest)

    def latest(self) -> Answers:
        if self._latest is None:
            raise RoomforError(self.monitor.latest.error or "The cluster is being read for the first time.")
        return self._latest

    def or_empty(self) -> Answers:
        return self._latest or Answers(decide(Snapshot(), "fast"), self.workers)

    async def cached(self, lane: Lane, key: Hashable, build: Callable[[Answers], Built], patience: float = 0) -> Built:
        """If the new answer takes more seconds than `patience`, that of the round before is given while it is built."""
        latest, previous = self.latest(), self._previous
        built: Built | None = latest.ready(key)
        if built is not None:
            return built

        def build_once() -> Built:
            return latest.once(key, lambda: build(latest))

        older: Built | None = previous.ready(key) if previous and self.is_fresh() else None
        if older is None:
            return await self.lanes.run(lane, key, build_once)
        with suppress(BusyError):
            building = self.lanes.start(lane, key, build_once)
            if patience and (await asyncio.wait([building], timeout=patience))[0]:
                return building.result()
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
        return [each for each in (scaling, self.recorder.problem) if each]

    def unwritten_decisions(self) -> list[Decision]:
        return list(self.recorder.unwritten)

    def pauses(self) -> list[str]:
        """While the cluster cannot be read, a pause may have been lifted or have run out."""
        return self._latest.pauses() if self._latest and self.is_fresh() else []

    @property
    def keeps_history(self) -> bool:
        return self._history is not None

    @property
    def history(self) -> History:
        if self._history is None:
            raise InputError("This server keeps no history, since it was started with --history-days 0.")
        return self._history

    def if_recorded(self, ask: Callable[[History], Built], otherwise: Built) -> Built:
        """For what a page can do without. The recorder's banner says what is wrong with the history."""
        with suppress(HistoryError):
            return ask(self._history) if self._history else otherwise
        return otherwise

    def recalled(self, at: float) -> Answers:
        return Answers(decide(self.history.snapshot_at(at), "fast"), self.workers)

    def past_waits(self, who: str) -> list[PastWait]:
        return self.if_recorded(lambda history: past_waits(history, who), [])

    def bill(self, by: str, since: str | None, until: str | None = None) -> Bill:
        now = time.time()
        start = parse_since(since, now)
        end = parse_until(until, start, now)
        if not self.history.path.exists() and self.recorder.problem is None:  # the first record is yet to be written
            return Bill(start or now, now, 0, {}, [])
        return self.history.bill(by, start, now, end)

    def page_of_jobs(self, wanted: JobsWanted, since: str | None, until: str | None) -> JobPage:
        return self._job_pages.page(wanted, since, until)

    @Lazy
    def _job_pages(self) -> JobPages:
        return JobPages(self.history)

    def _follow(self, reading: Reading) -> None:
        if reading.report is not None and reading.fresh:
            self._previous = self._latest if self._last_was_fresh else None
            self._latest = Answers(reading.report, self.workers)
        self._last_was_fresh = reading.fresh
