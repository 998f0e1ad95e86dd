"""The answer to `jobs`."""

from roomfor.core.decide import Report
from roomfor.core.reporting.idle import Holding, devices_of, holdings, unattributed
from roomfor.core.reporting.idle_jobs import Idleness, idle_jobs, started_by_ending
from roomfor.core.reporting.jobs import ORDERS, STATES, JobRow, chosen, job_rows
from roomfor.core.reporting.selection import Selection
from roomfor.errors import InputError
from roomfor.model.resources import GPU, UNIT
from roomfor.model.snapshot import Snapshot
from roomfor.parsing.spans import parse_span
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
    idle_seconds: float | None = None  # of all its GPUs, at the least. None: it has none, or that is not known
    idle_gpu_hours: float | None = None
    idle_usd: float | None = None


class IdleGpus(Answer, frozen=True):
    """Held and idle, but not known to be all of any one job's."""

    node: str
    gpus: int
    jobs: list[str]  # that hold GPUs there


class Starts(Answer, frozen=True):
    name: str
    job: str | None
    count: int


class Jobs(Answer, frozen=True):
    jobs: list[JobEntry]
    warnings: list[str]
    would_start: list[Starts] | None = None  # this and the next: only where idle jobs were asked for
    unattributed: list[IdleGpus] | None = None


def jobs_answer(
    report: Report,
    selection: Selection,
    state: str | None = None,
    name: str | None = None,
    sort: str = "-waiting",
    idle: str | None = None,
) -> Jobs:
    """`sort` is a column, with a minus sign for the largest first. `idle` is a span, such as 1h."""
    state = state and state.replace("_", " ")
    if state and state not in STATES:
        raise InputError(f"The state is '{state}', but must be {words.listed(STATES, 'or')}.")
    if (order := ORDERS.get(sort.removeprefix("-"))) is None:
        raise InputError(f"Jobs cannot be sorted by '{sort}'. Give one of: {', '.join(ORDERS)}.")
    rows = sorted(chosen(job_rows(report), selection, state, name), key=order, reverse=sort.startswith("-"))
    snapshot = report.snapshot
    held = holdings(snapshot)
    idleness = idle_jobs(rows, held)
    warnings = [*warnings_about(snapshot), *unknown_user(selection)]
    if idle is None:
        return Jobs([_entry(row, idleness.get(row.job.id)) for row in rows], warnings)
    if not (seconds := parse_span(idle, needs_unit=True)):
        raise InputError(f"--idle is '{idle}', but must be a span such as 30min or 1h.")
    long_idle = {job: found for job, found in idleness.items() if found.seconds >= seconds}
    entries = [_entry(row, long_idle[row.job.id]) for row in rows if row.job.id in long_idle]
    shown = {row.job.id for row in rows}
    return Jobs(
        sorted(entries, key=lambda entry: -(entry.idle_gpu_hours or 0)) if sort == "-waiting" else entries,
        [*warnings, *_unread(snapshot, held)],
        [Starts(work.name, work.job, count) for work, count in started_by_ending(report, long_idle)],
        [
            IdleGpus(found.node, found.gpus, list(found.jobs))
            for found in unattributed(snapshot, held, seconds, long_idle)
            if shown.intersection(found.jobs)
        ],
    )


def _unread(snapshot: Snapshot, held: list[Holding]) -> list[str]:
    holding = {one.node for one in held}
    nodes = [node for node in snapshot.nodes if node.name in holding]
    unread = [node.name for node in nodes if len(devices_of(node)) * UNIT < node.resources.of(GPU)]
    if nodes and not any(map(devices_of, nodes)):
        return ["No GPU has a reading, so none is known to be idle. Give --prometheus, or a --server that has agents."]
    return (
        [f"Not every GPU has a reading on {words.listed(unread)}, so idle jobs there may be missed."] if unread else []
    )


def _entry(row: JobRow, idle: Idleness | None) -> JobEntry:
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
        idle.seconds if idle else None,
        round(idle.gpu_hours, 2) if idle else None,
        round(idle.usd, 2) if idle and idle.usd is not None else None,
    )


def jobs_text(answer: Jobs, verbose: bool = False) -> str:
    page = Page()
    rows = [_cells(job) for job in answer.jobs[: None if verbose else _ROWS_SHOWN]]
    if rows:
        titles = [title for title in rows[0] if any(row[title] for row in rows)]
        numbers = [index for index, title in enumerate(titles) if title in ("Priority", "Age", "Cost", "GPUs idle")]
        page.table(([row[title] for title in titles] for row in rows), header=titles, right=numbers, indent=0)
    else:
        page.line("No such job is known." if answer.would_start is None else "No job is known to be idle for so long.")
    if rest := len(answer.jobs) - len(rows):
        page.line(f"And {words.counted(rest, 'more job')}. Add -v to see all.")
    if answer.jobs and answer.would_start is not None:
        hours = words.number(sum(job.idle_gpu_hours or 0 for job in answer.jobs), 1)
        priced = [job.idle_usd for job in answer.jobs if job.idle_usd is not None]
        more = "" if len(priced) == len(answer.jobs) else "at least "
        page.heading(f"Lost so far: {hours} GPU hours{f' and {more}${sum(priced):,.2f}' if priced else ''}.")
        starts = words.listed((f"{one.name} ({one.count:,})" for one in answer.would_start), most=8)
        page.line(
            f"If they ended, this would start: {starts}." if starts else "No waiting work would start if they ended."
        )
    if answer.unattributed:
        page.heading("Held GPUs that are idle too:")
    for found in (answer.unattributed or [])[: None if verbose else _ROWS_SHOWN]:
        whose = (
            f"of {found.jobs[0]}"
            if len(found.jobs) == 1
            else f"of {words.listed(found.jobs, 'or')}: which is not known"
        )
        page.line(f"{found.gpus:,} on {found.node}, {whose}.", 1)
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
        "GPUs idle": words.duration(job.idle_seconds) if job.idle_seconds else "",
        "Lost": _lost(job),
        "Waiting": f"{job.waiting:,}{waited}: {', '.join(job.reasons)}" if job.waiting else "",
    }


def _lost(job: JobEntry) -> str:
    usd = "" if job.idle_usd is None else f", ${job.idle_usd:,.2f}"
    return f"{words.number(job.idle_gpu_hours, 1)} GPU hours{usd}" if job.idle_gpu_hours else ""
