"""Every unfinished job, whether it waits or runs."""

from collections.abc import Sequence

from roomfor.core.reporting import jobs
from roomfor.core.reporting.jobs import ORDERS, STATES, JobRow, chosen
from roomfor.core.reporting.selection import Selection
from roomfor.views.inquiry import unknown_user, whose
from roomfor.web.answers import Answers
from roomfor.web.listing import ROWS, Address, Listing, listing
from roomfor.web.pages.page import Page
from roomfor.web.readings import Readings
from roomfor.web.rendering import render


def jobs_page(_: Readings, latest: Answers, address: Address) -> Page:
    snapshot, everything = latest.report.snapshot, job_rows(latest)
    selection, state = Selection(snapshot, address.get("user"), address.get("queue")), address.get("state")
    rows = chosen(everything, selection, state, address.typed("q"))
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
            "state": STATES,
        },
    )
    return Page(title, content)


def job_rows(latest: Answers) -> list[JobRow]:
    return latest.once("job rows", lambda: jobs.job_rows(latest.report))


def job_listing(rows: Sequence[JobRow], address: Address, name: str = "", size: int = ROWS) -> Listing[JobRow]:
    return listing(rows, address, ORDERS, "-waiting", name=name, size=size)
