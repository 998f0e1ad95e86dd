"""The parts of pages that come from the history: charts and decisions."""

import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from roomfor.core.scaling.decisions import Decision
from roomfor.runtime.recorder import OUTAGES
from roomfor.storage.history import WordedDecision
from roomfor.storage.history_format import SNAPSHOT_SECONDS
from roomfor.views import words
from roomfor.views.decisions import describe
from roomfor.web.charts import Chart, chart, steps_of
from roomfor.web.listing import ROWS, Address, Listing, first_row
from roomfor.web.readings import Readings

SPANS = {"1h": 3600, "24h": 86400, "7d": 7 * 86400}
_MISSED_POINTS = 6  # that make a gap, where the history does not mark one


class DecisionRow(NamedTuple):
    at: float
    message: str


def span_of(address: Address) -> str:
    return address.get("span") if address.get("span") in SPANS else "1h"


def points_of(readings: Readings, address: Address, series: str) -> list[tuple[float, float]]:
    now = time.time()
    return readings.if_recorded(lambda history: history.series(series, now - SPANS[span_of(address)], now), [])


def trend(
    readings: Readings, address: Address, title: str, series: str, now: float, *, is_percent: bool = False
) -> tuple[str, Chart | None]:
    present = time.time()
    is_fresh = readings.is_fresh()
    last_read = present if is_fresh else readings.monitor.latest.at or present
    longest = _MISSED_POINTS * max(SNAPSHOT_SECONDS, readings.monitor.interval)
    outages = dict(points_of(readings, address, OUTAGES))
    steps = list(steps_of(points_of(readings, address, series), outages, last_read, longest))
    worded: Callable[[float], str] = (lambda value: f"{value:.0f}%") if is_percent else words.number
    return title, chart(title, steps, present, worded, now=now if is_fresh else None, top=100 if is_percent else None)


def decisions(readings: Readings, address: Address, containing: str, *, size: int = ROWS) -> Listing[DecisionRow]:
    """Newest first: those that are not yet written, and then the history's, which go back past restarts."""
    wanted = containing.lower()
    recent: list[Decision | WordedDecision] = [
        each for each in list(readings.recorder.unwritten)[::-1] if wanted in msgspec.json.encode(each).decode().lower()
    ]
    nothing: tuple[list[Decision | WordedDecision], int] = [], 0

    def stored(start: int, most: int) -> tuple[list[Decision | WordedDecision], int]:
        return readings.if_recorded(lambda history: history.decisions(start, most, containing), nothing)

    total = len(recent) + stored(0, 0)[1]
    start = first_row(address, "", total, size)
    shown = recent[start : start + size]
    shown += stored(max(start - len(recent), 0), size - len(shown))[0]
    rows = [
        DecisionRow(each.at, each.sentence if isinstance(each, WordedDecision) else describe(each))
        for each in dict.fromkeys(shown)
    ]
    return Listing(rows, start, total, size, address)
