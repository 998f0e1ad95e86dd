"""roomfor from Python. Each function returns the object that its command prints with --json.

`source` is the address of a Ray head, a `Path` to a saved file, or a `Source`. Left out, it is the cluster
that this process's Ray is connected to, else ROOMFOR_SERVER, else RAY_ADDRESS, else a Ray on this machine.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike, fspath
from typing import Any

from roomfor.core.decide import decide, decide_about
from roomfor.core.plan.result import Effort
from roomfor.core.reporting.room_for import in_queue, room_for
from roomfor.core.reporting.selection import Selection
from roomfor.errors import InputError
from roomfor.model.snapshot import Snapshot
from roomfor.parsing.requests import parse_request
from roomfor.parsing.slurm_terms import SlurmTerms
from roomfor.runtime.past import recall_cost, recall_story, recall_waits
from roomfor.runtime.sources import SourceChoice as Source
from roomfor.views.answer import Answer, to_json
from roomfor.views.cost import Cost
from roomfor.views.fit import Fit, fit_answer
from roomfor.views.inquiry import Inquiry as Why
from roomfor.views.inquiry import inquire
from roomfor.views.jobs import Jobs, jobs_answer
from roomfor.views.plan.answer import PlanAnswer as Plan
from roomfor.views.plan.answer import plan_answer
from roomfor.views.queues.answer import Queues, queues_answer
from roomfor.views.status.answer import Status, status_answer

__all__ = [
    "Cost",
    "Fit",
    "Jobs",
    "Plan",
    "Queues",
    "Source",
    "Status",
    "Why",
    "cost",
    "fit",
    "jobs",
    "plan",
    "queues",
    "status",
    "to_dict",
    "why",
]

Where = str | PathLike[str] | Source | None
Wanted = Mapping[str, float | str]


def status(source: Where = None) -> Status:
    """What the cluster has, uses and lacks."""
    return status_answer(decide(_observe(source, names=False), "fast", evidence=False))


def why(who: str | None = None, source: Where = None, *, user: str | None = None, queue: str | None = None) -> Why:
    """Why work is waiting: all of it, a user's, a queue's, or what has this name, id or start of an id."""
    snapshot = _observe(source)
    recalls = partial(recall_waits, _choice(source), None), partial(recall_story, _choice(source), None)
    return inquire(decide_about(snapshot, who), who, Selection(snapshot, user, queue), *recalls)


def fit(
    resources: Wanted | Sequence[Wanted],
    source: Where = None,
    *,
    count: int = 1,
    selector: Mapping[str, str] | None = None,
    strategy: str | None = None,
    queue: str | None = None,
    priority: int | str | None = None,
    time: int | str | None = None,
    nodes: int | None = None,
    partition: str | None = None,
    account: str | None = None,
    qos: str | None = None,
    user: str | None = None,
) -> Fit:
    """Whether there is room for {"GPU": 1, "memory": "16Gi"}, or for a gang given as a list of such bundles.

    `time` and the arguments after it are Slurm's, as sbatch takes them.
    """
    single, bundles = (
        (_pairs(resources), [])
        if isinstance(resources, Mapping)
        else ([], [" ".join(_pairs(each)) for each in resources])
    )
    length, node_count = (None if value is None else str(value) for value in (time, nodes))
    terms = SlurmTerms(time=length, nodes=node_count, partition=partition, account=account, qos=qos, user=user)
    work = parse_request(single, count, _pairs(selector or {}), bundles, strategy, terms=terms)
    snapshot = _observe(source)
    return fit_answer(room_for(snapshot, in_queue(work, queue, snapshot, priority)))


def plan(source: Where = None, *, config: str | PathLike[str] | None = None, effort: Effort = "best") -> Plan:
    """What would be launched and removed. Changes nothing."""
    if effort not in ("fast", "best"):
        raise InputError(f"effort is {effort!r}, but must be 'fast' or 'best'.")
    return plan_answer(decide(_observe(source, config=config), effort, evidence=False))


def queues(name: str | None = None, source: Where = None) -> Queues:
    """What waits in each queue and which is starved, or one queue in depth."""
    return queues_answer(decide(_observe(source), "fast", evidence=False), name)


def jobs(
    source: Where = None,
    *,
    name: str | None = None,
    user: str | None = None,
    queue: str | None = None,
    state: str | None = None,
    sort: str = "-waiting",
    idle: str | None = None,
) -> Jobs:
    """Running and waiting jobs, with what they hold and what that costs."""
    snapshot = _observe(source)
    return jobs_answer(
        decide(snapshot, "fast", evidence=False), Selection(snapshot, user, queue), state, name, sort, idle
    )


def cost(
    source: Where = None,
    *,
    by: str = "job",
    since: str | None = None,
    until: str | None = None,
    history: str | PathLike[str] | None = None,
) -> Cost:
    """What the fleet cost, from a server or from the history that one recorded."""
    if history is not None:
        return recall_cost(Source(), fspath(history), by, since, until)
    return recall_cost(_choice(source), None, by, since, until)


def to_dict(answer: Answer) -> dict[str, Any]:
    """As plain lists and dicts, equal to the parsed output of --json."""
    return dict(json.loads(to_json(answer, one_line=True)))


def _pairs(values: Mapping[str, object]) -> list[str]:
    return [f"{name}={value}" for name, value in values.items()]


def _observe(source: Where, *, names: bool = True, config: str | PathLike[str] | None = None) -> Snapshot:
    return _choice(source).read(names=names, config_path=None if config is None else fspath(config))


def _choice(source: Where) -> Source:
    if isinstance(source, PathLike):
        return Source(files=[fspath(source)])
    return (source if isinstance(source, Source) else Source(ray=source or _connected_ray())).or_default_server()


def _connected_ray() -> str | None:
    ray = sys.modules.get("ray")
    return str(ray.get_runtime_context().gcs_address) if ray and ray.is_initialized() else None
