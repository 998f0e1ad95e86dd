"""Meters cost and writes the history from a thread of its own, so that no disk ever holds up the loop."""

import logging
import time
from collections import deque
from threading import Event
from typing import NamedTuple

from roomfor.core.decide import Report
from roomfor.core.reporting import trends
from roomfor.core.reporting.metering import Meter
from roomfor.core.reporting.past_waits import Wait, Waits
from roomfor.core.scaling.decisions import Decision
from roomfor.errors import RoomforError
from roomfor.runtime.monitor import Monitor, Reading
from roomfor.storage.history_format import SNAPSHOT_SECONDS
from roomfor.storage.history_writer import HistoryWriter, TakenError

OUTAGES = "outage"  # a series with a point where observing began again, whose value is when it had stopped, or 0
DECISIONS_HELD = 5000

_POLL_SECONDS = 0.5
_SHORTEST_PAUSE_SECONDS = 2  # between two writes
_REST_PER_SECOND_OF_WORK = 9  # so that on a large cluster recording takes a tenth of the time at most
_LONGEST_REST_SECONDS = 30
_LONGEST_STEP_SECONDS = 120  # that one reading stands for, beyond the loop's interval
_FEW_MACHINES = 100
_PERIODS_HELD = 100  # while the history cannot be written; then they are merged
_log = logging.getLogger("roomfor")


class _Observed(NamedTuple):
    report: Report
    at: float
    unbroken_since: float  # every round from then to `at` read the cluster, and came on time


class Recorder:
    """Records a snapshot twice a minute, and sooner when a reason changes or something is decided."""

    def __init__(self, monitor: Monitor, writer: HistoryWriter | None) -> None:
        self._writer, self._interval = writer, monitor.interval
        self.meter, self._waits = Meter(), Waits()
        self.unwritten: deque[Decision] = deque(maxlen=DECISIONS_HELD)  # oldest first
        self._unwritten_waits: dict[tuple[str, str | None, float], Wait] = {}
        self._other_writer: str | None = None
        self.problem: str | None = None
        self._latest: _Observed | None = None
        self._last_round_failed = False
        self._metered: _Observed | None = None
        self._outage: dict[str, float] = {}
        self._written: _Observed | None = None
        self._snapshot_at = self._lives_at = 0.0
        self._is_stopping = False
        self._gist: object = None
        self._points: dict[str, float] = {}
        monitor.listeners.append(self._follow)

    def run(self, stop: Event) -> None:
        rest = _POLL_SECONDS
        while not stop.wait(rest):
            began = time.monotonic()
            self._catch_up()
            worked = time.monotonic() - began
            rest = min(max(_POLL_SECONDS, _REST_PER_SECOND_OF_WORK * worked), _LONGEST_REST_SECONDS)
        self._is_stopping = True
        self._catch_up()

    def _catch_up(self) -> None:
        """Never raises: a failure is the recorder's `problem`."""
        if (latest := self._latest) is None:
            return
        try:
            if latest is not self._metered:
                self._meter(latest)
            if self._writer is None:
                self.meter.clear()
            elif self._is_due(latest):
                self._written = latest
                try:
                    self._write(self._writer, latest)
                except TakenError as taken:
                    self._leave_to(taken.writer, self._writer)
                self.problem = None
        except Exception as error:
            is_expected = isinstance(error, RoomforError | OSError)
            cause = error if is_expected else f"A fault in roomfor stopped the recording: {error!r}."
            if self.problem != (problem := f"{cause} Monitoring goes on, and its cost is booked once that is mended."):
                _log.warning(problem, exc_info=not is_expected)
            self.problem = problem
            self.meter.coarsen(_PERIODS_HELD)

    def _follow(self, reading: Reading) -> None:
        """Runs in the loop's thread, so it only takes note."""
        self.unwritten.extend(reading.new_decisions)
        if reading.fresh and reading.report and reading.at:
            before, since = self._latest, reading.at
            patience = max(3 * self._interval, 5) + min(reading.loop_seconds, _LONGEST_STEP_SECONDS)
            if before and not self._last_round_failed and 0 <= reading.at - before.at <= patience:
                since = before.unbroken_since
            self._latest = _Observed(reading.report, reading.at, since)
        self._last_round_failed = not reading.fresh

    def _meter(self, latest: _Observed) -> None:
        before, self._metered = self._metered.at if self._metered else 0, latest
        after_gap = before < latest.unbroken_since or latest.at - before > self._interval + _LONGEST_STEP_SECONDS
        self.meter.observe(latest.report.snapshot, latest.at, after_gap=after_gap)
        if self._writer:
            self._waits.observe(latest.report.snapshot, latest.report.verdicts, latest.at)
        if after_gap:
            self._outage.setdefault(OUTAGES, before)

    def _is_due(self, latest: _Observed) -> bool:
        if self._is_stopping:
            return True
        if self._written is latest:  # the cluster cannot be read, which is itself a decision to record
            return bool(self.unwritten) and self.problem is None
        return not self._written or abs(latest.at - self._written.at) >= _SHORTEST_PAUSE_SECONDS

    def _leave_to(self, other: str, writer: HistoryWriter) -> None:
        """The other server books the same cluster's cost, so only this one's decisions are news."""
        if other != self._other_writer:
            _log.info("%s is writing the history in %s. This server takes over when that ends.", other, writer.path)
        self._other_writer = other
        self.meter.clear()
        self._unwritten_waits.clear()
        if decisions := list(self.unwritten):
            writer.add_decisions(decisions)
            self._forget(decisions)

    def _write(self, writer: HistoryWriter, latest: _Observed) -> None:
        report, decisions = latest.report, list(self.unwritten)
        work = report.snapshot.work
        gist = frozenset((work[each.work].name, work[each.work].job, each.reason) for each in report.verdicts)
        has_news = decisions or self._outage or gist != self._gist or self._is_stopping
        takes_snapshot = has_news or abs(latest.at - self._snapshot_at) >= SNAPSHOT_SECONDS
        if takes_snapshot:
            self._unwritten_waits |= {(wait.name, wait.job, wait.since): wait for wait in self._waits.take()}
        self._book(writer, latest)  # first, since it alone cannot be had again
        if takes_snapshot:
            self._points = trends.figures(report, self._points)
            writer.record(latest.at, report.snapshot, self._points | self._outage, decisions)
            self._snapshot_at, self._gist, self._outage = latest.at, gist, {}
            self._forget(decisions)

    def _book(self, writer: HistoryWriter, latest: _Observed) -> None:
        # Each machine is a row, so a large fleet's would be most of what is written.
        lives = self.meter.lives
        with_lives = (
            self._is_stopping or len(lives) <= _FEW_MACHINES or abs(latest.at - self._lives_at) >= SNAPSHOT_SECONDS
        )
        writer.book(self.meter.periods, lives if with_lives else {}, self._unwritten_waits.values())
        self.meter.periods.clear()
        self._unwritten_waits.clear()
        if with_lives:
            self.meter.clear()
            self._lives_at = latest.at if lives else 0

    def _forget(self, written: list[Decision]) -> None:
        for _ in written:
            self.unwritten.popleft()
