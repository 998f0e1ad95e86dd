"""Runs over time, and curves of the bill against the wait, as SVG files."""

from collections.abc import Sequence
from html import escape
from itertools import cycle

import numpy as np

from roomfor.simulation.ledger import Sample
from roomfor.simulation.replay import Outcome
from roomfor.views import words
from roomfor.views.simulation import Simulation

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_LEFT, _WIDTH, _HEIGHT, _GAP, _LINE = 70, 700, 170, 65, 18
_LABEL_WIDTH, _LABEL_HEIGHT = 36, 13  # a point that is closer to a labelled one gets no label
_TIME_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60))


def plot(outcomes: Sequence[tuple[str, Outcome]]) -> str:
    priced = all(outcome.ledger.usd() is not None for _, outcome in outcomes)
    panels = (("Cost, $/h", "usd_per_hour") if priced else ("Nodes", "nodes"), ("Tasks waiting", "waiting"))
    end = max(outcome.ledger.samples[-1].seconds for _, outcome in outcomes) or 1.0
    unit, size = next((each for each in _TIME_UNITS if end >= 3 * each[1]), ("seconds", 1))
    parts = [
        _text(_LEFT, _LINE * line, name, f'fill="{colour}"')
        for line, ((name, _), colour) in enumerate(zip(outcomes, cycle(_COLOURS)), start=1)
    ]
    bottom = _LINE * len(outcomes) - 20
    for title, figure in panels:
        bottom += _GAP + _HEIGHT
        lines = [_peaks(outcome.ledger.samples, figure, end) for _, outcome in outcomes]
        top = max(map(max, lines)) or 1.0
        parts.append(_text(_LEFT, bottom - _HEIGHT - 12, title, 'font-weight="bold"'))
        for tick in _ticks(top):
            y = bottom - _HEIGHT * tick / top
            parts.append(f'<path d="M{_LEFT} {y:.1f}h{_WIDTH}" stroke="#ddd"/>')
            parts.append(_text(_LEFT - 8, y + 4, words.number(tick), 'text-anchor="end"'))
        for tick in _ticks(end / size):
            parts.append(_text(_LEFT + _WIDTH * tick * size / end, bottom + _LINE, f"{tick:g}", 'text-anchor="middle"'))
        for line, colour in zip(lines, cycle(_COLOURS)):
            points = " ".join(f"{_LEFT + x},{bottom - _HEIGHT * value / top:.1f}" for x, value in enumerate(line))
            parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.5"/>')
    parts.append(_text(_LEFT + _WIDTH / 2, bottom + 2 * _LINE, unit, 'text-anchor="middle"'))
    return _document(parts, bottom)


def plot_curves(simulation: Simulation, title: str = "Cost, $, at each waiting_usd_per_hour") -> str:
    """Each point has its `waiting_usd_per_hour` beside it, and a ring marks the config as it is written."""
    curves = list(zip(simulation.runs, simulation.curves or (), cycle(_COLOURS)))
    spots = [(run.wait_seconds["mean"], run.usd or 0) for run, _, _ in curves]
    spots += [(point.mean_wait_seconds, point.usd) for _, curve, _ in curves for point in curve.points]
    longest = 1.05 * max(wait for wait, _ in spots) or 1.0
    least, most = 0.98 * min(usd for _, usd in spots), 1.02 * max(usd for _, usd in spots)
    height = 2 * _HEIGHT
    bottom = _LINE * len(curves) - 20 + _GAP + height

    def place(wait: float, usd: float) -> tuple[float, float]:
        return _LEFT + _WIDTH * wait / longest, bottom - height * (usd - least) / (most - least)

    parts = [_text(_LEFT, bottom - height - 12, title, 'font-weight="bold"')]
    for tick in _ticks(most, least):
        _, y = place(0, tick)
        parts.append(f'<path d="M{_LEFT} {y:.1f}h{_WIDTH}" stroke="#ddd"/>')
        parts.append(_text(_LEFT - 8, y + 4, words.number(tick), 'text-anchor="end"'))
    parts += [_text(place(tick, 0)[0], bottom + _LINE, f"{tick:g}", 'text-anchor="middle"') for tick in _ticks(longest)]
    labelled: list[tuple[float, float]] = []
    for line, (run, curve, colour) in enumerate(curves, start=1):
        parts.append(_text(_LEFT, _LINE * line, f"{curve.config} (ringed: as written)", f'fill="{colour}"'))
        places = [place(point.mean_wait_seconds, point.usd) for point in curve.points]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>')
        for point, (x, y) in zip(curve.points, places, strict=True):
            weight = "bold" if point.waiting_usd_per_hour == curve.waiting_usd_per_hour else "normal"
            parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{colour}"/>')
            if not any(abs(x - left) < _LABEL_WIDTH and abs(y - top) < _LABEL_HEIGHT for left, top in labelled):
                labelled.append((x, y))
                parts.append(_text(x + 6, y - 6, f"{point.waiting_usd_per_hour:g}", f'font-weight="{weight}"'))
        x, y = place(run.wait_seconds["mean"], run.usd or 0)
        parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="7" fill="none" stroke="{colour}"/>')
    parts.append(_text(_LEFT + _WIDTH / 2, bottom + 2 * _LINE, "mean wait, seconds", 'text-anchor="middle"'))
    return _document(parts, bottom)


def _document(parts: Sequence[str], bottom: int) -> str:
    box = f'viewBox="0 0 {_LEFT + _WIDTH + 30} {bottom + 3 * _LINE}" font-family="sans-serif" font-size="13"'
    ground = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join((f'<svg xmlns="http://www.w3.org/2000/svg" {box}>', ground, *parts, "</svg>\n"))


def _peaks(samples: Sequence[Sample], figure: str, end: float) -> list[float]:
    """The highest value within each pixel, so that no burst is lost however long the run."""
    columns = (np.array([each.seconds for each in samples]) / end * _WIDTH).astype(int)
    values = np.array([0, *(getattr(each, figure) for each in samples)], float)
    peaks = values[np.searchsorted(columns, np.arange(_WIDTH + 1))]
    np.maximum.at(peaks, columns, values[1:])
    return [float(peak) for peak in peaks[: columns[-1] + 1]]


def _ticks(top: float, least: float = 0) -> list[float]:
    power = 10.0 ** float(np.floor(np.log10((top - least) / 5)))
    step = next(power * factor for factor in (1, 2, 5, 10) if (top - least) / (power * factor) <= 6)
    return [step * index for index in range(int(np.ceil(least / step)), int(top / step) + 1)]


def _text(x: float, y: float, text: str, style: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words.printable(text))}</text>'
