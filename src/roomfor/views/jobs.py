"""The answer to `jobs`."""

from roomfor.core.decide import Report
from roomfor.core.reporting.jobs import ORDERS, STATES, JobRow, chosen, job_rows
from roomfor.core.reporting.selection import Selection
from roomfor.errors import InputError
from roomfor.views import words
from roomfor.views.answer import Answer, Numbers
from roomfor.views.inquiry import unknown_user
from roomfor.views.page import Page
from roomfor.views.warnings import warnings_about

_ROWS_SHOWN = 50


class JobEntry(Answer, frozen=True):
    id: str
    name: str | None
    state: str  # waiting, partly_waiting, running, or idle (it has asked for nothing)
    user: str | None
    queue: str | None
    priority: int | None
    age_seconds: float | None
    holds: Numbers
    usd_per_hour: float | None  # of what it holds
    waiting: int  # requests
    reasons: list[str]
    waiting_seconds: float | None


class Jobs(Answer, frozen=True):
    jobs: list[JobEntry]
    warnings: list[str]


def jobs_answer(
    report: Report, selection: Selection, state: str | None = None, name: str | None = None, sort: str = "-waiting"
) -> Jobs:
    """`sort` is a column, with a minus sign for the largest first."""
    state = state and state.replace("_", " ")
    if state and state not in STATES:
        raise InputError(f"The state is '{state}', but must be {words.listed(STATES, 'or')}.")
    if (order := ORDERS.get(sort.removeprefix("-"))) is None:
        raise InputError(f"Jobs cannot be sorted by '{sort}'. Give one of: {', '.join(ORDERS)}.")
    rows = sorted(chosen(job_rows(report), selection, state, name), key=order, reverse=sort.startswith("-"))
    return Jobs([_entry(row) for row in rows], [*warnings_about(report.snapshot), *unknown_user(selection)])


def _entry(row: JobRow) -> JobEntry:
    job = row.job
    return JobEntry(
        job.id,
        job.name,
        row.state.replace(" ", "_"),
        job.user,
        job.queue,
        row.priority,
        job.age_seconds,
        row.held.numbers(),
        row.usd_per_hour,
        row.waiting,
        row.reasons,
        row.waiting_seconds,
    )


def jobs_text(answer: Jobs, verbose: bool = False) -> str:
    page = Page()
    rows = [_cells(job) for job in answer.jobs[: None if verbose else _ROWS_SHOWN]]
    if rows:
        titles = [title for title in rows[0] if any(row[title] for row in rows)]
        numbers = [index for index, title in enumerate(titles) if title in ("Priority", "Age", "Cost")]
        page.table(([row[title] for title in titles] for row in rows), header=titles, right=numbers, indent=0)
    else:
        page.line("No such job is known.")
    if rest := len(answer.jobs) - len(rows):
        page.line(f"And {words.counted(rest, 'more job')}. Add -v to see all.")
    page.warnings(answer.warnings)
    return str(page)


def _cells(job: JobEntry) -> dict[str, str]:
    waited = "" if job.waiting_seconds is None else f" for {words.duration(job.waiting_seconds)}"
    return {
        "Job": f"{job.name} ({job.id})" if job.name and job.name != job.id else job.id,
        "State": job.state.replace("_", " "),
        "User": job.user or "",
        "Queue": job.queue or "",
        "Priority": str(job.priority or ""),
        "Age": "" if job.age_seconds is None else words.duration(job.age_seconds),
        "Holds": words.shown_resources(job.holds) if job.holds else "",
        "Cost": "" if job.usd_per_hour is None else words.price(job.usd_per_hour),
        "Waiting": f"{job.waiting:,}{waited}: {', '.join(job.reasons)}" if job.waiting else "",
    }
