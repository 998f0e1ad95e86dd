"""The parts of pages that come from the history: charts and decisions."""

import re
import time
from collections.abc import Callable
from typing import NamedTuple

from markupsafe import Markup

from roomfor.core.reporting.metering import Life
from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.tracking import UNCONFIRMED_SECONDS
from roomfor.runtime.recorder import OUTAGES
from roomfor.spelling import mentions
from roomfor.storage.history import WordedDecision
from roomfor.storage.history_format import SNAPSHOT_SECONDS
from roomfor.views import words
from roomfor.views.decisions import describe
from roomfor.web.charts import Chart, chart, steps_of
from roomfor.web.links import linked
from roomfor.web.listing import ROWS, Address, Listing, first_row, link
from roomfor.web.readings import Readings

SPANS = {"1h": 3600, "24h": 86400, "7d": 7 * 86400}
_ROUNDING_SECONDS = 0.01
_MISSED_POINTS = 6  # that make a gap, where the history does not mark one


class DecisionRow(NamedTuple):
    at: float
    message: Markup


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


def decisions(
    readings: Readings, address: Address, *, text: str = "", node: str = "", size: int = ROWS
) -> Listing[DecisionRow]:
    """Newest first: those that are not yet written, and then the history's. `text` is sought in what the page shows."""

    def is_wanted(decision: Decision | WordedDecision) -> bool:
        if node:
            return node in (
                decision.nodes if isinstance(decision, Decision) else re.findall(r"[\w.-]*\w", decision.sentence)
            )
        return mentions(text, _worded(decision))

    recent: list[Decision | WordedDecision] = [each for each in readings.unwritten_decisions()[::-1] if is_wanted(each)]
    nothing: tuple[list[Decision | WordedDecision], int] = [], 0

    def stored(start: int, most: int) -> tuple[list[Decision | WordedDecision], int]:
        if not (text or node):
            return readings.if_recorded(lambda history: history.decisions(start, most), nothing)
        return matching[start : start + most], len(matching)

    candidates = (
        readings.if_recorded(lambda history: history.decisions(0, -1, node), nothing)[0] if text or node else []
    )
    matching = list(filter(is_wanted, candidates))
    total = len(recent) + stored(0, 0)[1]
    start = first_row(address, "", total, size)
    shown = recent[start : start + size]
    shown += stored(max(start - len(recent), 0), size - len(shown))[0]
    return Listing(list(map(_row, dict.fromkeys(shown))), start, total, size, address)


def decisions_with(readings: Readings, text: str) -> list[Decision]:
    """Newest first: all that have the text in any field, and perhaps some more."""
    stored: list[Decision | WordedDecision] = readings.if_recorded(
        lambda history: history.decisions(0, -1, text)[0], []
    )
    found = (*readings.unwritten_decisions()[::-1], *stored)
    return [decision for decision in found if isinstance(decision, Decision) and not decision.dry_run]


def launch_of(readings: Readings, node: str, life: Life | None) -> DecisionRow | None:
    """A launch is decided before its machines have names, so it is found by its type and its time."""
    own = [decision for decision in decisions_with(readings, node) if node in decision.nodes]
    joined = next((decision for decision in own if decision.kind == "joined"), None)
    if joined:
        node_type, asked_at = joined.type, joined.at - (joined.seconds or 0)
    elif life and not any(decision.kind == "adopted" for decision in own):
        node_type, asked_at = life.type, life.first
    else:
        return None
    launches = {
        decision.at: decision
        for decision in decisions_with(readings, node_type or "launch")
        if (decision.kind, decision.type) == ("launch", node_type)
        if -_ROUNDING_SECONDS <= asked_at - decision.at <= UNCONFIRMED_SECONDS
    }
    # A machine that has not joined may be first seen only after a later launch.
    is_certain = len(launches) == 1 or (launches and joined)
    return _row(launches[max(launches)]) if is_certain else None


def _row(decision: Decision | WordedDecision) -> DecisionRow:
    addresses = {}
    if isinstance(decision, Decision):
        addresses = {name: link("/waiting", who=name) for name, _ in decision.work}
        for name, user in decision.jobs:
            addresses[f"{name} of {user}" if user else name] = link("/waiting", who=name, user=user)
        addresses |= {node: link("/node", name=node) for node in decision.nodes}
    return DecisionRow(decision.at, linked(_worded(decision), addresses))


def _worded(decision: Decision | WordedDecision) -> str:
    return decision.sentence if isinstance(decision, WordedDecision) else describe(decision)
