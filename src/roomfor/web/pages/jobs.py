"""Every unfinished job, whether it waits or runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from roomfor.core.decide import Report
from roomfor.core.reporting.selection import Selection
from roomfor.model.holders import Job
from roomfor.model.resources import CPU, GPU, MEMORY, Resources
from roomfor.views.inquiry import unknown_user, whose
from roomfor.web.answers import Answers
from roomfor.web.listing import ROWS, Address, Listing, listing, mentions
from roomfor.web.pages.page import Page
from roomfor.web.readings import Readings
from roomfor.web.rendering import render


class JobRow(NamedTuple):
    job: Job
    held: Resources
    waiting: int
    reasons: list[str]

    @property
    def state(self) -> str:
        if self.waiting:
            return "partly waiting" if self.job.running or self.held else "waiting"
        return "running" if self.job.running or self.held else "idle"

    def mentions(self, text: str) -> bool:
        return mentions(text, self.job.name, self.job.id, self.job.user, self.job.queue, *self.job.ids)


def jobs_page(_: Readings, latest: Answers, address: Address) -> Page:
    snapshot, everything = latest.report.snapshot, job_rows(latest)
    selection, state = Selection(snapshot, address.get("user"), address.get("queue")), address.get("state")
    rows = [
        row
        for row in everything
        if selection.has(row.job.id) and state in ("", row.state) and row.mentions(address.typed("q"))
    ]
    title = f"Jobs {whose(selection)}".strip()
    content = render(
        "jobs",
        title=title,
        address=address,
        rows=job_listing(rows, address),
        in_all=len(everything),
        warnings=[*snapshot.warnings, *unknown_user(selection)],
        choices={
            "user": selection.users,
            "queue": sorted({job.queue for job in snapshot.jobs if job.queue}),
            "state": ["waiting", "partly waiting", "running", "idle"],
        },
    )
    return Page(title, content)


def job_rows(latest: Answers) -> list[JobRow]:
    return latest.once("job rows", lambda: _rows(latest.report))


def job_listing(rows: Sequence[JobRow], address: Address, name: str = "", size: int = ROWS) -> Listing[JobRow]:
    columns: dict[str, Callable[[JobRow], Any]] = {
        "job": lambda row: (row.job.name or row.job.id).lower(),
        "user": lambda row: (row.job.user or "").lower(),
        "queue": lambda row: row.job.queue or "",
        "held": lambda row: (row.held.of(GPU), row.held.of(CPU), row.held.of(MEMORY)),
        "waiting": lambda row: row.waiting,
        "age": lambda row: -1 if row.job.age_seconds is None else row.job.age_seconds,
    }
    return listing(rows, address, columns, "-waiting", name=name, size=size)


def _rows(report: Report) -> list[JobRow]:
    snapshot, work = report.snapshot, report.snapshot.work
    held: defaultdict[str | None, list[tuple[Resources, int]]] = defaultdict(list)
    for holder in snapshot.holders:
        if holder.group is None:
            held[holder.job].append((holder.resources, holder.count))
    for reservation in snapshot.reservations:
        held[reservation.job] += [(slot.resources, 1) for slot in reservation.per_node]
    reasons: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for verdict in report.verdicts:
        reasons[work[verdict.work].job][verdict.reason] += verdict.count
    return [
        JobRow(job, Resources.total(held[job.id]).without_markers(), reasons[job.id].total(), list(reasons[job.id]))
        for job in snapshot.jobs
    ]
