"""`why` as people ask it: for one user or queue, by a name that is nearly right, after the wait, or of a node."""

import time
from collections.abc import Callable
from datetime import datetime

from msgspec.structs import asdict, replace

from roomfor.core.decide import Report
from roomfor.core.explain.lookup import look_up
from roomfor.core.reporting.selection import Selection
from roomfor.spelling import near_spelling
from roomfor.views import words
from roomfor.views.answer import Answer
from roomfor.views.node_fates import NodeFate, fates_sentence, node_fates
from roomfor.views.page import Page
from roomfor.views.plan.answer import plan_answer
from roomfor.views.story import Step, add_story, story_of
from roomfor.views.warnings import warnings_about
from roomfor.views.why.answer import Why, why_answer
from roomfor.views.why.text import why_text

PAST_WAITS_SHOWN = 3


class PastWait(Answer, frozen=True):
    name: str
    since: float
    until: float  # when it was last seen waiting
    waiting_seconds: float
    reason: str | None  # the last one that held it up
    message: str | None = None  # only for the latest few, and while the history has a snapshot of that time
    explained_at: float | None = None  # the time that `message` is about, for `--at`
    job: str | None = None
    job_name: str | None = None
    user: str | None = None


class PastWaits(Answer, frozen=True):
    earlier: list[PastWait]  # the latest first


class Inquiry(Why, frozen=True):
    earlier: list[PastWait] | None = None  # when what WHO names no longer waits
    near_match: bool = False  # nothing is called exactly WHO
    nodes: list[NodeFate] | None = None  # when WHO is a node: why it stays, or that it goes
    story: list[Step] | None = None  # of what WHO names, the oldest step first


def inquire(
    report: Report,
    who: str | None,
    selection: Selection,
    recall: Callable[[str], list[PastWait]] | None = None,
    recall_story: Callable[[str], list[Step]] | None = None,
) -> Inquiry:
    """`recall` gives the last waits of what has a name, and `recall_story` all that is recorded of it."""
    found = None if who is None else look_up(report.snapshot, who)
    if who and not (found and found.exact) and (fates := _fates_of(report, who)):
        return Inquiry([], [], [], warnings_about(report.snapshot), nodes=fates)
    near_match = bool(found and not found.exact)
    waits_now = found is not None and bool(found.work) and not near_match
    earlier = recall(who) if who and recall and not waits_now else []
    earlier = [each for each in earlier if selection.user in (None, each.user)]
    story = story_of(report.snapshot, who, found, recall_story(who) if recall_story else ()) if who else []
    story = [step for step in story if selection.user in (None, step.user)]
    if waits_now and all(step.what == "waited" for step in story):  # the answer already says that
        story = []
    is_gone = not found and (earlier or story)
    why = Why([], [], [], warnings_about(report.snapshot)) if is_gone else why_answer(report, who)
    return Inquiry(
        **asdict(narrowed(why, selection)), earlier=earlier or None, near_match=near_match, story=story or None
    )


def _fates_of(report: Report, who: str) -> list[NodeFate] | None:
    snapshot = report.snapshot
    node = next((node for node in snapshot.nodes if who in (node.name, node.instance_id, node.id)), None)
    return node_fates(plan_answer(report), bool(snapshot.autoscaler)).get(node.name) if node else None


def narrowed(why: Why, selection: Selection) -> Why:
    if not selection.narrows:
        return why
    waiting = [entry for entry in why.waiting if selection.has(entry.job, entry.queue)]
    jobs = {entry.job for entry in waiting}
    return replace(
        why,
        waiting=waiting,
        jobs=[job for job in why.jobs if job.id in jobs or selection.has(job.id)],
        running=[holder for holder in why.running if selection.has(holder.job)],
        warnings=[*why.warnings, *unknown_user(selection)],
    )


def unknown_user(selection: Selection) -> list[str]:
    if selection.user is None or selection.user in selection.users:
        return []
    if selection.users:
        return [f"No job belongs to '{selection.user}'.{near_spelling(selection.user, selection.users)}"]
    return [
        "No job here has a known user. On Ray, submit jobs with a `user` in their metadata. "
        "On Kubernetes, name the pods' label with --user-label."
    ]


def inquiry_text(inquiry: Inquiry, who: str | None, selection: Selection, verbose: bool = False) -> str:
    past, present = Page(), Page()
    if inquiry.nodes:
        present.line(fates_sentence(inquiry.nodes))
        present.warnings(inquiry.warnings)
        return str(present)
    shown = (inquiry.earlier or [])[: None if verbose else PAST_WAITS_SHOWN]
    for wait in shown:
        past.heading(f"{past_title(wait)} no longer waits.")
        until = f"{datetime.fromtimestamp(wait.until).astimezone():%Y-%m-%d %H:%M:%S %Z}"
        ago, length = words.duration(max(time.time() - wait.until, 0)), words.duration(wait.waiting_seconds)
        past.line(f"It last did at {until}, {ago} ago, for at least {length}: {wait.reason or 'reason unknown'}.", 2)
        if wait.message:
            past.line(f"At that time: {wait.message}", 2)
    if rest := len(inquiry.earlier or []) - len(shown):
        past.heading(f"And {words.counted(rest, 'earlier wait')}. Add -v to see all.")

    told = Page()
    if inquiry.story and any(step.what != "waited" for step in inquiry.story):
        add_story(told, inquiry.story, verbose)
        if not (inquiry.waiting or inquiry.jobs or inquiry.running or inquiry.partial):
            told.line("It neither waits nor runs now.", 2)

    if inquiry.near_match:
        present.line(near_match_notice(who), colour="yellow")
    if (
        inquiry.waiting
        or inquiry.jobs
        or inquiry.running
        or not (inquiry.earlier or inquiry.story or selection.narrows)
    ):
        now = "\n".join(filter(None, (str(present), why_text(inquiry, verbose))))
    else:
        if not (inquiry.earlier or inquiry.story):
            present.line(f"Nothing {whose(selection)}{' that roomfor can see' if inquiry.partial else ''} is waiting.")
        present.warnings(inquiry.warnings)
        now = str(present)
    return "\n\n".join(filter(None, (str(past), str(told), now)))


def near_match_notice(who: str | None) -> str:
    name = f"exactly '{who}'" if who else "exactly that"
    return f"Nothing that waits or runs is called {name}. This is a near match, and may be someone else's."


def past_title(wait: PastWait) -> str:
    job = wait.job_name or wait.job
    facts = [f"job {job}"] if job and job != wait.name else []
    facts += [f"user {wait.user}"] if wait.user else []
    return f"{wait.name} ({', '.join(facts)})" if facts else wait.name


def whose(selection: Selection) -> str:
    """of ann in research."""
    parts = (selection.user and f"of {selection.user}", selection.queue and f"in {selection.queue}")
    return " ".join(filter(None, parts))
