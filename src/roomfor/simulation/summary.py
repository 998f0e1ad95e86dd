"""A run's figures."""

from collections.abc import Iterator, Sequence

import numpy as np

from roomfor.model.resources import display_order
from roomfor.simulation.replay import Outcome
from roomfor.views import words
from roomfor.views.simulation import Run, Simulation

_PERCENTILES = {"p50": 50, "p95": 95, "p99": 99, "max": 100}


def summarise(outcomes: Sequence[tuple[str, Outcome]], warnings: Sequence[str] = ()) -> Simulation:
    own = [warning for name, outcome in outcomes for warning in _warnings(name, outcome)]
    return Simulation([_run(name, outcome, outcomes[0][1]) for name, outcome in outcomes], [*warnings, *own])


def _run(name: str, outcome: Outcome, first: Outcome) -> Run:
    ledger = outcome.ledger
    resources = sorted({resource for shape in ledger.task_seconds for resource in shape}, key=display_order)
    usd, waits = ledger.usd(), _PERCENTILES if ledger.waits else {}
    mean = {"mean": round(float(np.mean(ledger.waits)), 3)} if ledger.waits else {}
    return Run(
        config=name,
        tasks=ledger.done,
        never_started=outcome.unstarted + sum(tasks.copies for tasks in outcome.impossible),
        usd=None if usd is None or not ledger.done else round(usd, 4),
        node_hours=round(sum(ledger.node_seconds.values()) / 3600, 4),
        wait_seconds={key: round(float(np.percentile(ledger.waits, rank)), 3) for key, rank in waits.items()} | mean,
        utilisation={resource: round(ledger.utilisation(resource) or 0, 4) for resource in resources},
        launches=dict(ledger.launches.most_common()),
        peak_nodes=max(sample.nodes for sample in ledger.samples),
        finished_seconds=round(ledger.last_finish, 3),
        moves=ledger.moves,
        same_work=outcome is first
        or (outcome.impossible == first.impossible and not (outcome.unstarted or first.unstarted)),
    )


def _warnings(name: str, outcome: Outcome) -> Iterator[str]:
    if outcome.impossible:
        tasks = words.counted(sum(each.copies for each in outcome.impossible), "task")
        example = words.resources(outcome.impossible[0].resources)
        yield f"{name}: left out {tasks} that no node type holds, such as one of {example}."
    if outcome.unstarted:
        yield f"{name}: {words.counted(outcome.unstarted, 'task')} never started, under its caps or budget."
