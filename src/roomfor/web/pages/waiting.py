"""Waiting work: the list, and one job's or one name's explanation, now or at an earlier time."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from roomfor.core.reporting.selection import Selection
from roomfor.errors import InputError
from roomfor.model.holders import Job
from roomfor.parsing.times import parse_time
from roomfor.spelling import mentions
from roomfor.views.inquiry import PastWait, inquire, narrowed, near_match_notice, whose
from roomfor.views.node_fates import fates_sentence
from roomfor.views.story import Step, story_of
from roomfor.views.why.answer import Waiting
from roomfor.web.answers import Answers
from roomfor.web.links import whose_job
from roomfor.web.listing import FEW_ROWS, Address, listing
from roomfor.web.pages.page import Page
from roomfor.web.pages.past import Past
from roomfor.web.pages.running import running_listing, running_of, running_work
from roomfor.web.pages.slurm import timeline_for
from roomfor.web.pages.story import story
from roomfor.web.readings import Readings
from roomfor.web.rendering import render
from roomfor.web.times import absolute

_EXPLANATIONS_SHOWN = 20


def waiting_page(readings: Readings, latest: Answers, address: Address) -> Page:
    """`who` is what a person typed, and may match nearly. `job` and `name` come from links, and match exactly."""
    at = None
    try:
        if address.typed("at"):
            moment = parse_time(address.typed("at"), time.time())
            latest, at = readings.recalled(moment), moment
            address = Address(address.path, {**address.query, "at": absolute(at)})
        past = Past(readings if at is None else None, latest)
        if address.get("job") or address.get("name"):
            title, template, context = _linked(latest, address, past)
        elif address.typed("who"):
            title, template, context = _typed(latest, address, past)
        else:
            title, template, context = _listed(latest, address)
        status = 200
    except InputError as error:
        title, template, context, status = "Waiting work", "waiting", {"error": str(error), "entries": None}, 400
    snapshot = latest.report.snapshot
    choices = {
        "user": Selection(snapshot).users,
        "queue": sorted({each.queue for each in snapshot.work if each.queue} | {each.name for each in snapshot.queues}),
        "reason": sorted({verdict.reason.value for verdict in latest.report.verdicts}),
    }
    if at is None:
        context["warnings"] = latest.besides_pauses(context.get("warnings", ()))
    shared = {"title": title, "address": address, "at": address.get("at"), "jobs": latest.jobs(), "choices": choices}
    return Page(title, render(template, **shared, **context), status, at)


def work_mentions(text: str, entry: Waiting, jobs: Mapping[str, Job]) -> bool:
    job = jobs.get(entry.job or "") or Job("")
    return mentions(text, entry.name, entry.job, entry.queue, job.name, job.user, *(entry.ids or ()), *job.ids)


def _listed(latest: Answers, address: Address) -> tuple[str, str, dict[str, Any]]:
    selection, jobs = _selection(latest, address), latest.jobs()
    why, reason, text = narrowed(latest.why(), selection), address.get("reason"), address.typed("q")
    entries = [entry for entry in why.waiting if reason in ("", entry.reason) and work_mentions(text, entry, jobs)]

    running = running_of(selection, running_work(latest.report.snapshot)) if selection.narrows else []

    def job(entry: Waiting) -> Job:
        return jobs.get(entry.job or "") or Job(entry.job or "")

    columns: dict[str, Callable[[Waiting], Any]] = {
        "name": lambda entry: entry.name.lower(),
        "job": lambda entry: (job(entry).name or job(entry).id).lower(),
        "user": lambda entry: (job(entry).user or "").lower(),
        "queue": lambda entry: entry.queue or job(entry).queue or "",
        "age": lambda entry: -1 if entry.waiting_seconds is None else entry.waiting_seconds,
        "reason": lambda entry: entry.reason,
    }
    context = {
        "error": None,
        "entries": listing(entries, address, columns, "-age"),
        "in_all": len(latest.why().waiting),
        "running": running_listing(running, address, FEW_ROWS),
        "warnings": why.warnings,
    }
    return f"Waiting work {whose(selection)}".strip(), "waiting", context


def _typed(latest: Answers, address: Address, past: Past) -> tuple[str, str, dict[str, Any]]:
    who = address.typed("who")
    selection = _selection(latest, address)
    answer = inquire(latest.about(who), who, selection, past.waits, past.steps)
    running = running_of(selection, running_work(latest.report.snapshot, named=who))
    entries = [entry for entry in answer.waiting if address.get("reason") in ("", entry.reason)]
    jobs = [job for job in answer.jobs if job.id in latest.jobs()]
    context = _explanations(latest, address, entries, answer.earlier or [], answer.warnings) | {
        "story": story(answer.story or [], address),
        "notice": near_match_notice(who) if answer.near_match else None,
        "job_states": listing(jobs, address, name="jobs_", size=FEW_ROWS),
        "running": running_listing(running, address),
    }
    if answer.nodes:
        context["notice"] = fates_sentence(answer.nodes)
    elif not (entries or jobs or answer.earlier or answer.running or answer.story):
        context["notice"] = f"Nothing that is called '{who}' passes these filters."
    return f"Why is {who} waiting?" if entries and not answer.near_match else who, "explained", context


def _linked(latest: Answers, address: Address, past: Past) -> tuple[str, str, dict[str, Any]]:
    job_id, name, of = address.get("job") or None, address.get("name"), address.get("of")
    job, successor = latest.jobs().get(job_id or ""), None
    if job and of not in ("", whose_job(job.id, job.name, job.user)):
        job, successor = None, job
    elif job:
        of = whose_job(job.id, job.name, job.user)

    def belongs(work: Waiting | PastWait | Step) -> bool:
        """A pod that has no owner is listed as a job of its own."""
        return job_id in (work.job, work.job or work.name)

    def is_meant(work: Waiting) -> bool:
        # A link that was made while the work had another name still has one that the work goes by.
        return not successor and belongs(work) and name in ("", work.name, work.id, *(work.ids or ()))

    def was_meant(wait: PastWait) -> bool:
        is_its_job = belongs(wait) and of in ("", whose_job(wait.job, wait.job_name, wait.user))
        return is_its_job and name in ("", wait.name)

    def is_its_step(step: Step) -> bool:
        is_the_successors = successor is not None and not past.is_before(successor, step.until)
        return belongs(step) and (not of or of.startswith(f"{step.user or ''}/")) and not is_the_successors

    snapshot, key = latest.report.snapshot, job_id or name
    why = latest.why(key) if job or any(map(is_meant, latest.why().waiting)) else latest.why()
    entries = list(filter(is_meant, why.waiting))
    earlier = [] if entries else list(filter(was_meant, past.waits(key)))
    steps = list(filter(is_its_step, story_of(snapshot, key, None, past.steps(key))))
    running = [] if successor else running_of(_selection(latest, address), running_work(snapshot, job=key))
    states = [each for each in why.jobs if each.id == job_id] if job else []
    job_names = (job.name if job else None, *(wait.job_name for wait in earlier), of.partition("/")[2], job_id)
    subject = name or next(filter(None, job_names), "")
    if entries or earlier or (steps and not (job or running)):
        notice = None
    elif job or running:
        notice = f"{name} is not waiting." if name else None
    else:
        notice = f"{subject} is not known: it does not wait or run, and the history has no wait of it."
    context = _explanations(latest, address, entries, earlier, why.warnings) | {
        "notice": notice,
        "successor": successor,
        "story": story(steps, address),
        "job_states": listing(states, address, name="jobs_"),
        "running": running_listing(running, address),
    }
    return f"Why is {subject} waiting?" if entries else subject, "explained", context


def _explanations(
    latest: Answers, address: Address, entries: list[Waiting], earlier: list[PastWait], warnings: list[str]
) -> dict[str, Any]:
    return {
        "entries": listing(entries, address, size=_EXPLANATIONS_SHOWN),
        "earlier": listing(earlier, address, name="earlier_", size=FEW_ROWS),
        "warnings": warnings,
        "successor": None,
        "timeline": timeline_for(latest, address, entries[0]) if len(entries) == 1 else None,
    }


def _selection(latest: Answers, address: Address) -> Selection:
    return Selection(latest.report.snapshot, address.get("user"), address.get("queue"))
