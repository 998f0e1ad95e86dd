"""Messages about changes in waiting work, for a webhook or a terminal."""

from collections import Counter
from html import escape
from urllib.parse import urlencode

from roomfor.core.decide import Report, decide
from roomfor.core.reporting.news import Change
from roomfor.views import words
from roomfor.views.answer import Answer
from roomfor.views.why.answer import waiting_entries

MOST_AT_ONCE = 5  # more are summed up in one message
_SUMMED_UP = {
    "cannot_start": "cannot start",
    "preempted": "preempted",
    "waiting": "waiting long",
    "started": "started",
    "ended": "no longer waiting",
}


class Notice(Answer, frozen=True):
    kind: str  # waiting, cannot_start, preempted, started, ended or summary
    at: float
    text: str
    link: str | None = None
    name: str | None = None
    job: str | None = None
    user: str | None = None
    queue: str | None = None
    reason: str | None = None
    remedy: str | None = None
    waiting_seconds: float | None = None
    counts: dict[str, int] | None = None  # of a summary, by kind


def notice_of(change: Change, report: Report, now: float, dashboard: str | None) -> Notice:
    subject, reason, remedy = change.subject, None, None
    title = f"{subject.name} (user {subject.user})" if subject.user else subject.name
    if change.kind == "preempted":
        text = f"{title} is preempted: {change.cause}"
    elif change.verdict is None:
        text = f"{title} has started." if change.kind == "started" else f"{title} no longer waits, and is not running."
    else:
        # The loop's report may leave out this one's remedies.
        whole = decide(report.snapshot, "fast", evidence=frozenset({change.verdict.work}))
        same = [
            each for each in whole.verdicts if (each.work, each.reason) == (change.verdict.work, change.verdict.reason)
        ]
        (entry,) = waiting_entries(same[:1], whole) if same else waiting_entries([change.verdict], report)
        reason, remedy = entry.reason, next(iter(entry.remedies), None)
        state = (
            "cannot start"
            if change.kind == "cannot_start"
            else f"has waited {words.duration(change.waited_seconds or 0)}"
        )
        text = f"{title} {state}: {reason}. {entry.message}{f' To start it: {remedy}.' if remedy else ''}"
    query = {"job": subject.job} if subject.job else {"who": subject.name}
    link = dashboard and f"{dashboard}/waiting?{urlencode(query)}"
    whose = subject.name, subject.job, subject.user, subject.queue
    return Notice(change.kind, now, text, link, *whose, reason, remedy, change.waited_seconds)


def summary_of(changes: list[Change], now: float, dashboard: str | None) -> Notice:
    counts = Counter[str](change.kind for change in changes)
    parts = []
    for kind, state in _SUMMED_UP.items():
        if names := [change.subject.name for change in changes if change.kind == kind]:
            parts.append(f"{len(names):,} {state} ({words.listed(names, most=3)})")
    text = f"News of {words.counted(len(changes), 'job')}: {'; '.join(parts)}."
    return Notice("summary", now, text, dashboard and f"{dashboard}/waiting", counts=dict(counts))


def for_slack(notice: Notice) -> dict[str, object]:
    """Slack reads mentions and links only between angle brackets, which are escaped in all that the cluster wrote."""
    link = f" <{escape(notice.link, quote=False)}|Details>" if notice.link else ""
    return {"text": escape(words.printable(notice.text), quote=False) + link, "unfurl_links": False}
