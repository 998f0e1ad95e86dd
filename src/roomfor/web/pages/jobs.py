"""Every unfinished job, whether it waits or runs."""

from collections.abc import Sequence

from roomfor.core.reporting import jobs
from roomfor.core.reporting.idle import holdings
from roomfor.core.reporting.idle_jobs import Idleness, idle_jobs
from roomfor.core.reporting.jobs import ORDERS, STATES, JobRow, chosen
from roomfor.core.reporting.selection import Selection
from roomfor.model.resources import GPU
from roomfor.parsing.spans import parse_span
from roomfor.views.inquiry import unknown_user, whose
from roomfor.views.jobs import jobs_answer
from roomfor.web.answers import Answers
from roomfor.web.listing import ROWS, Address, Listing, listing
from roomfor.web.pages.page import Page
from roomfor.web.readings import Readings
from roomfor.web.rendering import render

IDLE_SPANS = ("10min", "1h", "6h", "24h")


def jobs_page(_: Readings, latest: Answers, address: Address) -> Page:
    snapshot, everything = latest.report.snapshot, job_rows(latest)
    selection, state = Selection(snapshot, address.get("user"), address.get("queue")), address.get("state")
    rows = chosen(everything, selection, state, address.typed("q"))
    idle = None
    if span := address.typed("idle"):
        idle = jobs_answer(latest.report, selection, state, address.typed("q"), idle=span)
        long_idle = {entry.id for entry in idle.jobs}
        rows = [row for row in rows if row.job.id in long_idle]
    title = f"Jobs {whose(selection)}".strip()
    content = render(
        "jobs",
        title=title,
        address=address,
        rows=job_listing(rows, address),
        in_all=len(everything),
        warnings=latest.besides_pauses(idle.warnings) if idle else [*snapshot.warnings, *unknown_user(selection)],
        idle=idle,
        idle_spans=IDLE_SPANS if any(GPU in row.held for row in everything) else (),
        idleness=idleness(latest),
        jobs=latest.jobs(),
        choices={
            "user": selection.users,
            "queue": sorted({row.job.queue for row in everything if row.job.queue}),
            "state": STATES,
        },
    )
    return Page(title, content)


def job_rows(latest: Answers) -> list[JobRow]:
    return latest.once("job rows", lambda: jobs.job_rows(latest.report))


def idleness(latest: Answers) -> dict[str, Idleness]:
    return latest.once("idleness", lambda: idle_jobs(job_rows(latest), holdings(latest.report.snapshot)))


def long_idle_gpus(latest: Answers) -> float:
    """Of the jobs that the shortest of the spans lists."""
    least = parse_span(IDLE_SPANS[0]) or 0
    return sum(idle.gpu_hours * 3600 / idle.seconds for idle in idleness(latest).values() if idle.seconds >= least)


def job_listing(rows: Sequence[JobRow], address: Address, name: str = "", size: int = ROWS) -> Listing[JobRow]:
    return listing(rows, address, ORDERS, "-waiting", name=name, size=size)
