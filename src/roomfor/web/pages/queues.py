"""The queues, and each queue's own page."""

from collections.abc import Callable
from typing import Any

from roomfor.core.reporting import trends
from roomfor.spelling import mentions
from roomfor.views.queues.answer import QueueAnswer, WaitingJob
from roomfor.web.answers import Answers
from roomfor.web.listing import FEW_ROWS, Address, listing
from roomfor.web.pages.history import SPANS, span_of, trend
from roomfor.web.pages.page import Page
from roomfor.web.readings import Readings
from roomfor.web.rendering import render

_QUEUE_COLUMNS: dict[str, Callable[[QueueAnswer], Any]] = {
    "name": lambda queue: queue.name,
    "jobs": lambda queue: queue.pending_jobs,
    "containers": lambda queue: queue.pending_containers,
    "free": lambda queue: [queue.free.get(name, 0) for name in ("GPU", "CPU", "memory")],
}
_JOB_COLUMNS: dict[str, Callable[[WaitingJob], Any]] = {
    "job": lambda job: (job.name or job.id).lower(),
    "user": lambda job: (job.user or "").lower(),
    "age": lambda job: -1 if job.age_seconds is None else job.age_seconds,
    "reason": lambda job: job.reasons,
}


def queues_page(readings: Readings, latest: Answers, address: Address) -> Page:
    if address.get("name"):
        return _queue_page(readings, latest, address)
    answer = latest.queues()
    queues = [queue for queue in answer.queues if mentions(address.typed("q"), queue.name)]
    starved = [queue for queue in queues if queue.starvation and queue.leaf]
    content = render(
        "queues",
        address=address,
        answer=answer,
        usage=latest.status().usage,
        queues=listing(queues, address, _QUEUE_COLUMNS),
        starved=listing(starved, address, name="starved_", size=FEW_ROWS),
    )
    return Page("Queues", content)


def _queue_page(readings: Readings, latest: Answers, address: Address) -> Page:
    answer = latest.queues(address.get("name"))
    (queue,) = answer.queues
    jobs = [*(queue.waiting_jobs or ()), *(queue.partly_waiting_jobs or ())]
    matching = [job for job in jobs if mentions(address.typed("q"), job.name, job.id, job.user, *job.reasons)]
    jobs_series, containers_series = trends.of_queue(queue.name)
    content = render(
        "queue",
        address=address,
        queue=queue,
        has_parent=any(each.name == queue.parent for each in latest.report.snapshot.queues),
        warnings=answer.warnings,
        usage=latest.status().usage,
        jobs=listing(matching, address, _JOB_COLUMNS, "-age"),
        jobs_in_all=len(jobs),
        partly_running={job.id for job in queue.partly_waiting_jobs or ()},
        job_ids={*latest.jobs(), *(work.job for work in latest.report.snapshot.work)},
        known_users={job.user for job in latest.jobs().values()},
        users=listing(queue.users or [], address, name="users_", size=FEW_ROWS),
        spans=SPANS,
        span=span_of(address),
        charts=[
            trend(readings, address, "Jobs waiting", jobs_series, queue.pending_jobs),
            trend(readings, address, "Containers pending", containers_series, queue.pending_containers),
        ],
    )
    return Page(queue.name, content)
