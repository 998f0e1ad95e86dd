"""The loop of `serve` and `autoscale`: observe, decide, and with a scaler, act."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from roomfor.core.decide import Report, decide
from roomfor.core.reporting.estimates import Estimator
from roomfor.core.reporting.idle import with_idle_holders
from roomfor.core.scaling.decisions import Decision
from roomfor.errors import RoomforError
from roomfor.masking import mask
from roomfor.model.masked import masked
from roomfor.runtime.measurements import Measurements
from roomfor.runtime.scaler import RoundResult, Scaler
from roomfor.sources.base import Source

DEFAULT_INTERVAL_SECONDS = 3.0
_DECISIONS_KEPT = 200

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Reading:
    report: Report | None = None  # the last good one
    at: float | None = None  # when that was taken, in seconds since the epoch
    loop_seconds: float = 0.0
    error: str | None = None  # what is wrong now
    fresh: bool = False  # the latest round read the cluster, so the report is its own
    standby: str | None = None  # who leads instead. That is no error
    rounds: int = 0
    failed_rounds: int = 0
    decisions: tuple[Decision, ...] = ()  # recent ones, oldest first
    new_decisions: tuple[Decision, ...] = ()  # those of the latest round
    nodes_by_decision: Mapping[tuple[str, str], int] = field(default_factory=dict)  # by kind and type, since the start


class Monitor:
    """`latest` is replaced whole after each round, so other threads read it without a lock."""

    def __init__(
        self, source: Source, scaler: Scaler | None = None, interval: float = DEFAULT_INTERVAL_SECONDS
    ) -> None:
        self._source, self.interval, self._scaler = source, interval, scaler
        self.measurements, self._estimator = Measurements(), Estimator()
        self.latest = Reading()
        self.listeners: list[Callable[[Reading], None]] = []

    def run(self, stop: threading.Event) -> None:
        if not stop.is_set():
            self.round()
        # A slow round still leaves the cluster, and this process's other threads, some of each interval.
        while not stop.wait(max(self.interval - self.latest.loop_seconds, self.interval / 2)):
            self.round()

    def round(self) -> Reading:
        """Never raises: a failure is the reading's `error`, and the next round starts afresh."""
        started, earlier, done = time.monotonic(), self.latest, None
        try:
            done = self._observe_and_act()
            error = done.error
            _ = done.report.verdicts, done.report.retention  # now that the scaler has acted, and not in a reader's time
        except RoomforError as failure:
            error = str(failure)
        except Exception as bug:
            error = f"A fault in roomfor ended this round: {mask(repr(bug))}. Please report it, with the log."
            if error != earlier.error:
                _log.exception("A round failed")
        decisions = (*_change_of_health(earlier.error, error), *(done.decisions if done else ()))
        counts = Counter(earlier.nodes_by_decision)
        for decision in decisions:
            if decision.type is not None and not decision.dry_run:
                counts[decision.kind, decision.type] += decision.count
        reading = Reading(
            earlier.report,
            earlier.at,
            time.monotonic() - started,
            error,
            standby=done.standby if done else earlier.standby,
            rounds=earlier.rounds + 1,
            failed_rounds=earlier.failed_rounds + (error is not None),
            decisions=(*earlier.decisions, *decisions)[-_DECISIONS_KEPT:],
            new_decisions=decisions,
            nodes_by_decision=dict(counts),
        )
        self.latest = replace(reading, report=done.report, at=time.time(), fresh=True) if done else reading
        for listener in self.listeners:
            try:
                listener(self.latest)
            except Exception:
                _log.exception("A listener failed")
        return self.latest

    def _observe_and_act(self) -> RoundResult:
        observed, now = masked(self._source.observe(names=True)), time.time()
        # What only a long-running process knows: agents' measurements, boot times and the rate at which work starts.
        snapshot = with_idle_holders(self.measurements.annotate(self._estimator.annotate(observed, now), now))
        return self._scaler.round(snapshot) if self._scaler else RoundResult(decide(snapshot, "fast"))


def _change_of_health(before: str | None, now: str | None) -> tuple[Decision, ...]:
    return () if now == before else (Decision(time.time(), "paused" if now else "resumed", reason=now),)
