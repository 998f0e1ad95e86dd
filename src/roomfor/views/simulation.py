"""The answer to `simulate`."""

from collections.abc import Callable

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


class Simulation(Answer, frozen=True):
    runs: list[Run]
    warnings: list[str]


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
    page.warnings(simulation.warnings)
    return str(page)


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
