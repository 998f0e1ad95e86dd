"""The answer to `simulate`."""

from collections.abc import Callable, Iterator, Sequence
from string import ascii_lowercase

from roomfor.views import words
from roomfor.views.answer import Answer
from roomfor.views.page import Page

_WAITS = {
    "mean": "Wait, mean",
    "p50": "Wait, median",
    "p95": "Wait, 95th percentile",
    "p99": "Wait, 99th percentile",
    "max": "Wait, longest",
}
_CHART_LINES, _CHART_COLUMNS = 10, 56
UNPACED = 100.0  # an `upscaling_speed` that holds nothing back


class Run(Answer, frozen=True):
    config: str
    tasks: int  # those that ran
    never_started: int
    usd: float | None  # None: a type that ran has no price, or no task ran
    node_hours: float
    wait_seconds: dict[str, float]
    utilisation: dict[str, float]  # of what was paid for, from 0 to 1
    launches: dict[str, int]
    peak_nodes: int
    finished_seconds: float
    moves: int
    same_work: bool  # it ran the very tasks that the first config ran, so that the two can be compared


class Point(Answer, frozen=True):
    waiting_usd_per_hour: float
    usd: float
    mean_wait_seconds: float
    p95_wait_seconds: float


class Curve(Answer, frozen=True):
    config: str
    points: list[Point]
    waiting_usd_per_hour: float | None  # the one to use. None: no point meets the aim
    most_wait_seconds: float | None  # the aim, if one was given
    to_remove: list[str]  # what the config has, and the points do not
    unpaced: Point | None = None  # the config as written but for `upscaling_speed`, if that shortens the wait


class Simulation(Answer, frozen=True):
    runs: list[Run]
    warnings: list[str]
    curves: list[Curve] | None = None  # one for each run


def simulation_text(simulation: Simulation) -> str:
    runs, page = simulation.runs, Page()

    def row(label: str, cell: Callable[[Run], str]) -> tuple[str, ...]:
        return label, *map(cell, runs)

    rows = [
        row("Cost", lambda run: _cost(run, runs[0])),
        row("Node hours", lambda run: words.number(run.node_hours, 1)),
    ]
    for key, label in _WAITS.items():
        rows.append((label, *(words.duration(run.wait_seconds[key]) if run.tasks else "-" for run in runs)))
    for resource in dict.fromkeys(resource for run in runs for resource in run.utilisation):
        rows.append((f"Utilisation, {resource}", *(f"{run.utilisation.get(resource, 0):.0%}" for run in runs)))
    rows += [
        row("Tasks run", lambda run: f"{run.tasks:,}"),
        row("Tasks moved", lambda run: f"{run.moves:,}"),
        row("Last task ends after", lambda run: words.duration(run.finished_seconds)),
        row("Nodes launched", lambda run: f"{sum(run.launches.values()):,}"),
        row("Most nodes at once", lambda run: f"{run.peak_nodes:,}"),
    ]
    page.table(rows, header=row("", lambda run: run.config), right=range(1, len(runs) + 1), indent=0)
    for run in runs[1:]:
        if not run.same_work:
            page.heading(f"{run.config} and {runs[0].config} did not run the same tasks, so they are not compared.")
        elif run.usd is not None and runs[0].usd is not None:
            page.heading(_trade(run, runs[0], runs[0].usd - run.usd))
    for run, curve in zip(runs, simulation.curves or (), strict=False):
        _write_curve(page, run, curve)
    page.warnings(simulation.warnings)
    return str(page)


def _write_curve(page: Page, written: Run, curve: Curve) -> None:
    usd, wait = written.usd or 0, written.wait_seconds["mean"]
    page.heading(f"The bill against the wait, for {curve.config}")
    waits = map(_seconds, (wait, written.wait_seconds["p95"]))
    rows = [("*", "as written", f"${usd:,.2f}", "", *waits)]
    marks = [("*", usd, wait)]
    for letter, point in zip(ascii_lowercase, curve.points, strict=False):
        waits = map(_seconds, (point.mean_wait_seconds, point.p95_wait_seconds))
        rows.append(
            (letter, f"{point.waiting_usd_per_hour:g}", f"${point.usd:,.2f}", f"{point.usd / usd - 1:+.1%}", *waits)
        )
        marks.append((letter, point.usd, point.mean_wait_seconds))
    header = "", "waiting_usd_per_hour", "Cost", "Change", "Mean wait", "95th percentile"
    page.table(rows, header=header, right=range(1, len(header)))
    page.line()
    for line in _chart(marks):
        page.line(line, 1)
    advice, *reasons = _advice(curve, usd, wait)
    page.heading(advice)
    for reason in reasons:
        page.line(reason, 1)
    if curve.unpaced:
        page.heading("The pace of launches makes tasks wait, and spare nodes do little against that.")
        page.line(
            f"With `upscaling_speed: {UNPACED:g}` (on KubeRay, `upscalingMode: Default`) and no other change, "
            f"it costs ${curve.unpaced.usd:,.2f}, and the mean wait is {_seconds(curve.unpaced.mean_wait_seconds)}.",
            1,
        )


def _seconds(wait: float) -> str:
    """Rounded to minutes, neighbouring points would look equal."""
    return f"{wait:,.0f} s"


def _chart(marks: Sequence[tuple[str, float, float]]) -> Iterator[str]:
    """Marks that fall on one spot stand side by side."""
    least, most = min(usd for _, usd, _ in marks), max(usd for _, usd, _ in marks)
    longest = max(wait for _, _, wait in marks)
    grid = [[" "] * (_CHART_COLUMNS + len(marks)) for _ in range(_CHART_LINES)]
    for mark, usd, wait in marks:
        line = grid[round((most - usd) / (most - least or 1) * (_CHART_LINES - 1))]
        line[line.index(" ", round(wait / (longest or 1) * (_CHART_COLUMNS - 1)))] = mark
    labels = [f"${most:,.2f}", *[""] * (_CHART_LINES - 2), f"${least:,.2f}"]
    margin = len(labels[0])
    for label, line in zip(labels, grid, strict=True):
        yield f"{label:>{margin}} |{''.join(line)}".rstrip()
    yield f"{'':{margin}} +{'-' * _CHART_COLUMNS}"
    yield f"{'':{margin}}  0{f'mean wait {_seconds(longest)}':>{_CHART_COLUMNS - 1}}"


def _advice(curve: Curve, usd: float, wait: float) -> tuple[str, ...]:
    point = next((point for point in curve.points if point.waiting_usd_per_hour == curve.waiting_usd_per_hour), None)
    if point is None:
        return (f"No setting that was tried {'waits so little' if curve.points else 'ran the same tasks'}.",)
    setting = f"Use `waiting_usd_per_hour: {point.waiting_usd_per_hour:g}`"
    if not point.waiting_usd_per_hour:
        setting = "Do without `waiting_usd_per_hour`"
    without = f", and remove {' and '.join(curve.to_remove)}" if curve.to_remove else ""
    if curve.most_wait_seconds is None:
        why = "about the shortest wait for no more than the present bill, or 2% over the lowest"
    else:
        why = f"the lowest bill with a mean wait of at most {_seconds(curve.most_wait_seconds)}"
    return (
        f"{setting}{without}.",
        f"Of these values, that has {why}.",
        f"It costs ${point.usd:,.2f} in place of ${usd:,.2f}, "
        f"and the mean wait is {_seconds(point.mean_wait_seconds)} in place of {_seconds(wait)}.",
    )


def _trade(run: Run, first: Run, saved: float) -> str:
    longer = run.wait_seconds["mean"] - first.wait_seconds["mean"]
    money = f"{'saves' if saved >= 0 else 'costs a further'} ${abs(saved):,.2f}"
    wait = f"{words.duration(abs(longer))} {'longer' if longer >= 0 else 'less'}"
    return f"{run.config} {money}, and its tasks wait {wait} on average."


def _cost(run: Run, first: Run) -> str:
    if run.usd is None:
        return "no prices" if run.tasks else "-"
    change = f" ({run.usd / first.usd - 1:+.1%})" if first.usd and run.same_work and run is not first else ""
    return f"${run.usd:,.2f}{change}"
