"""Every unfinished job, with what it holds and what it waits for."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from roomfor.core.decide import Report
from roomfor.core.reporting.cost import hourly_cost
from roomfor.core.reporting.selection import Selection
from roomfor.model.holders import Holder, Job
from roomfor.model.resources import CPU, GPU, MEMORY, Resources
from roomfor.model.work import Work
from roomfor.spelling import mentions

STATES = ("waiting", "partly waiting", "running", "idle")


class JobRow(NamedTuple):
    job: Job
    held: Resources
    waiting: int
    reasons: list[str]
    waiting_seconds: float | None  # of the request that has waited longest
    priority: int | None  # the highest of its work
    usd_per_hour: float | None  # None: it holds a part of a node that has no price, or no node has one

    @property
    def state(self) -> str:
        if self.waiting:
            return "partly waiting" if self.job.running or self.held else "waiting"
        return "running" if self.job.running or self.held else "idle"

    def mentions(self, text: str) -> bool:
        return mentions(text, self.job.name, self.job.id, self.job.user, self.job.queue, *self.job.ids)


def _unknown_first(figure: float | None) -> float:
    return float("-inf") if figure is None else figure


ORDERS: dict[str, Callable[[JobRow], Any]] = {
    "job": lambda row: (row.job.name or row.job.id).lower(),
    "user": lambda row: (row.job.user or "").lower(),
    "queue": lambda row: row.job.queue or "",
    "priority": lambda row: _unknown_first(row.priority),
    "held": lambda row: (row.held.of(GPU), row.held.of(CPU), row.held.of(MEMORY)),
    "cost": lambda row: _unknown_first(row.usd_per_hour),
    "waiting": lambda row: row.waiting,
    "wait": lambda row: _unknown_first(row.waiting_seconds),
    "age": lambda row: _unknown_first(row.job.age_seconds),
}


def job_rows(report: Report) -> list[JobRow]:
    snapshot, work = report.snapshot, report.snapshot.work
    held: defaultdict[str | None, list[tuple[Resources, int]]] = defaultdict(list)
    priorities: defaultdict[str | None, set[int]] = defaultdict(set)
    alone: dict[str, Job] = {}  # a pod that has no owner is a job of its own
    for holder in snapshot.holders:
        if holder.job is None and holder.kind == "pod":
            alone[holder.name] = _job_of(holder, 1, holder.age_seconds)
        key = holder.job or holder.name
        priorities[key].add(holder.priority)
        if holder.group is None:
            held[key].append((holder.resources, holder.count))
    for reservation in snapshot.reservations:
        held[reservation.job] += [(slot.resources, 1) for slot in reservation.per_node]
    reasons: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    waits: defaultdict[str | None, list[float]] = defaultdict(list)
    for verdict in report.verdicts:
        waiting = work[verdict.work]
        if waiting.job is None and waiting.kind == "pod":
            alone.setdefault(waiting.name, _job_of(waiting, 0, waiting.waiting_seconds))
        key = waiting.job or waiting.name
        reasons[key][verdict.reason] += verdict.count
        priorities[key].add(waiting.priority)
        if waiting.waiting_seconds is not None:
            waits[key].append(waiting.waiting_seconds)
    prices = _prices(report)
    return [
        JobRow(
            job,
            Resources.total(held[job.id]).without_markers(),
            reasons[job.id].total(),
            list(reasons[job.id]),
            max(waits[job.id], default=None),
            max(priorities[job.id], default=None),
            prices.get(job.id),
        )
        for job in (*snapshot.jobs, *alone.values())
    ]


def _job_of(pod: Holder | Work, running: int, age_seconds: float | None) -> Job:
    return Job(pod.name, kind=pod.kind, ids=pod.ids, queue=pod.queue, running=running, age_seconds=age_seconds)


def chosen(rows: Iterable[JobRow], selection: Selection, state: str | None, text: str | None) -> list[JobRow]:
    return [
        row
        for row in rows
        if selection.has(row.job.id, row.job.queue) and (state or row.state) == row.state and row.mentions(text or "")
    ]


def _prices(report: Report) -> dict[str, float]:
    if all(price is None for price in report.snapshot.node_prices().values()):
        return {}
    return {
        account.id: round(spend.usd, 6)
        for account, spend in hourly_cost(report.snapshot).accounts.items()
        if account.by == "job" and spend.priced_node_hours >= spend.node_hours
    }
