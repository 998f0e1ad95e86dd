"""The geometry of charts over time. Templates draw it as SVG, and charts.js adds the time axis and the read-out."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

WIDTH, HEIGHT = 600, 100
_MOST_STEPS = 200
_LEAST_GAP = 0.003  # of the width; a shorter outage could not be seen


class Step(NamedTuple):
    """What held from one time to another. `part` is a share of `value` that is drawn over it."""

    since: float
    until: float
    value: float
    part: float | None = None


class Chart(NamedTuple):
    title: str
    since: float
    until: float
    axis: list[str]  # from the top down
    line: str  # this and the next two are SVG paths
    area: str
    part: str
    gaps: list[tuple[float, float]]  # where each begins, and its width
    summary: str
    read_out: str  # JSON: each step's two times and its words


def steps_of(
    points: Sequence[tuple[float, float]], outages: Mapping[float, float], until: float, longest: float
) -> Iterator[Step]:
    """A point holds until the next. `outages` maps the time at which observing began again to when it had stopped."""
    for (at, value), (following, _) in zip(points, [*points[1:], (until, 0)], strict=False):
        if following in outages:
            yield Step(at, min(max(outages[following], at), at + longest), value)
        else:
            yield Step(at, max(following, at) if following - at <= longest else at, value)


def chart(
    title: str,
    steps: Sequence[Step],
    until: float,
    worded: Callable[[float], str],
    *,
    now: float | None = None,
    top: float | None = None,
    peak: float = 0,
    part_name: str = "",
) -> Chart | None:
    """`now` is the present value, since the last step may be old. Steps that are means hide the true `peak`."""
    if not steps or until <= (since := steps[0].since):
        return None
    runs = _runs(steps, until - since)
    peak = max(peak, now or 0, *(step.value for step in steps))
    ceiling = top or _round_up(peak)

    def x(at: float) -> float:
        return round(WIDTH * (at - since) / (until - since), 1)

    def outline(run: Sequence[Step], height: Callable[[Step], float]) -> str:
        levels = [f"{HEIGHT * (1 - height(step) / ceiling):.1f}" for step in run]
        edges = "".join(f"V{level}H{x(step.until)}" for step, level in zip(run, levels, strict=True))
        return f"M{x(run[0].since)} {levels[0]}{edges}"

    def filled(height: Callable[[Step], float]) -> str:
        return "".join(f"{outline(run, height)}V{HEIGHT}H{x(run[0].since)}Z" for run in runs)

    def words_of(step: Step) -> str:
        return worded(step.value) + ("" if step.part is None else f"\n{worded(step.part)} {part_name}")

    ends = zip((run[-1].until for run in runs), [*(run[0].since for run in runs[1:]), until], strict=True)
    return Chart(
        title,
        since,
        until,
        [worded(ceiling * share) for share in (1, 0.5, 0)],
        "".join(outline(run, lambda step: step.value) for run in runs),
        filled(lambda step: step.value),
        filled(lambda step: step.part or 0) if part_name else "",
        [(x(end), round(x(next_) - x(end), 1)) for end, next_ in ends if next_ - end > _LEAST_GAP * (until - since)],
        ("" if now is None else f"now {worded(now)}, ") + f"peak {worded(peak)}",
        json.dumps([(round(step.since, 1), round(step.until, 1), words_of(step)) for run in runs for step in run]),
    )


def _runs(steps: Sequence[Step], span: float) -> list[list[Step]]:
    """Broken at each gap. Steps too narrow to see are merged into their peak, so that a short queue still shows."""
    runs = [[steps[0]]]
    for step in steps[1:]:
        last = runs[-1][-1]
        if step.since - last.until > _LEAST_GAP * span:
            runs.append([step])
        elif step.until - last.since < span / _MOST_STEPS:
            runs[-1][-1] = max(last, step, key=lambda each: each.value)._replace(since=last.since, until=step.until)
        else:
            runs[-1].append(step)
    return runs


def _round_up(peak: float) -> float:
    """To a figure whose half is round too."""
    if peak <= 0 or peak == 1:
        return 2
    power: float = 10 ** math.floor(math.log10(peak))
    multiples = (1, 2, 4, 6, 8, 10) if power == 1 else (1, 2, 3, 4, 5, 6, 8, 10)  # half of 3 is no count
    return next(power * times for times in multiples if power * times >= peak)
