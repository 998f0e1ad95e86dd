"""Writes the history from a thread of its own, so that a slow, full or damaged disk never holds up the loop."""

import logging
import time
from collections.abc import Callable, Sequence
from threading import Event as Flag

from roomfor.errors import RoomforError
from roomfor.storage.history import Event, History, HistoryError
from roomfor.web.answers import Answers

WAITING = "waiting"
_LONGEST_PAUSE_SECONDS = 30
_SHORTEST_PAUSE_SECONDS = 2
_QUEUES_CHARTED = 200
_log = logging.getLogger("roomfor")


def used(resource: str) -> str:
    return f"used/{resource}"


def queue_series(queue: str) -> tuple[str, str]:
    return f"jobs/{queue}", f"containers/{queue}"


class Recorder:
    """Records twice a minute, and sooner when a reason changes or something is decided."""

    def __init__(self, history: History, current: Callable[[], tuple[Answers, Sequence[Event]] | None]) -> None:
        self._history, self._current = history, current
        self._recorded_at = 0.0
        self._recorded: object = None
        self.problem: str | None = None

    def run(self, stop: Flag) -> None:
        while not stop.wait(0.5):
            if time.time() - self._recorded_at >= _SHORTEST_PAUSE_SECONDS:
                self.record_if_due()
        self.record_if_due()

    def record_if_due(self) -> None:
        if (current := self._current()) is None:
            return
        (latest, events), now = current, time.time()
        work = latest.report.snapshot.work
        gist = frozenset((work[each.work].name, each.reason) for each in latest.report.verdicts), events[-1:]
        if gist == self._recorded and now - self._recorded_at < _LONGEST_PAUSE_SECONDS:
            return
        self._recorded_at = now
        try:
            self._write(latest, events, now)
            self._recorded, self.problem = gist, None
        except (RoomforError, OSError) as error:
            if self.problem != (problem := f"{error} Monitoring goes on without it."):
                _log.warning(problem)
            self.problem = problem

    def _write(self, latest: Answers, events: Sequence[Event], now: float) -> None:
        try:
            self._history.record(now, latest.report.snapshot, _points(latest), events)
        except HistoryError as error:
            if not error.damaged:
                raise
            _log.warning("%s It is now %s, and a new one begins.", error, self._history.set_aside(now))
            self._history.record(now, latest.report.snapshot, _points(latest), events)


def _points(latest: Answers) -> dict[str, float]:
    points: dict[str, float] = {WAITING: sum(verdict.count for verdict in latest.report.verdicts)}
    points |= {
        used(name): 100 * use.used / use.total for name, use in latest.status().usage.items() if name in ("CPU", "GPU")
    }
    for queue in sorted(latest.queues().queues, key=lambda queue: -queue.pending_containers)[:_QUEUES_CHARTED]:
        points |= zip(queue_series(queue.name), (queue.pending_jobs, queue.pending_containers), strict=True)
    return points
