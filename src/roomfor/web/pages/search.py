"""One search over users, queues, jobs, work and nodes."""

from collections import Counter
from typing import Any

from roomfor.spelling import mentions
from roomfor.web.answers import Answers
from roomfor.web.listing import FEW_ROWS, Address, Listing, listing
from roomfor.web.pages.history import decisions_with
from roomfor.web.pages.jobs import job_listing, job_rows
from roomfor.web.pages.nodes import columns_of, node_listing, node_mentions, why_nodes_stay
from roomfor.web.pages.page import Page
from roomfor.web.pages.running import running_listing, running_rows
from roomfor.web.pages.waiting import work_mentions
from roomfor.web.readings import Readings
from roomfor.web.rendering import notice, render


def search_page(readings: Readings, latest: Answers, address: Address) -> Page:
    if not (text := address.typed("q")):
        return Page("Search", notice("Search", "Type part of the name or id of a job, task, user, queue or node."))
    snapshot, jobs = latest.report.snapshot, latest.jobs()
    users = Counter(job.user for job in snapshot.jobs if job.user and mentions(text, job.user))
    queues = [queue for queue in latest.queues().queues if mentions(text, queue.name)]
    waiting = [entry for entry in latest.why().waiting if work_mentions(text, entry, jobs)]
    holders = [each for each in snapshot.holders if mentions(text, each.name, each.id, *each.ids)]
    reservations = [each for each in snapshot.reservations if mentions(text, each.name, each.id)]
    job_matches = [row for row in job_rows(latest) if row.mentions(text)]
    nodes = [node for node in latest.status().nodes if node_mentions(text, node)]
    still_waiting = {(entry.name, entry.job) for entry in waiting}
    earlier = [wait for wait in readings.past_waits(text) if (wait.name, wait.job) not in still_waiting]
    gone = _gone_nodes(readings, latest, text)
    found: dict[str, Listing[Any]] = {
        "gone": listing(gone, address, name="gone_", size=FEW_ROWS),
        "users": listing(sorted(users.items()), address, name="users_", size=FEW_ROWS),
        "queues": listing(queues, address, name="queues_", size=FEW_ROWS),
        "job_rows": job_listing(job_matches, address, "jobs_", FEW_ROWS),
        "waiting": listing(waiting, address, name="waiting_", size=FEW_ROWS),
        "running": running_listing(list(running_rows(snapshot, [*holders, *reservations])), address, FEW_ROWS),
        "nodes": node_listing(nodes, address, "name", "nodes_", FEW_ROWS),
        "earlier": listing(earlier, address, name="earlier_", size=FEW_ROWS),
    }
    content = render(
        "search",
        text=text,
        jobs=jobs,
        columns=columns_of(latest),
        stays=why_nodes_stay(latest) if nodes else {},
        found_any=any(found_list.total for found_list in found.values()),
        **found,
    )
    return Page(f"Search for {text}", content)


def _gone_nodes(readings: Readings, latest: Answers, text: str) -> list[tuple[str, str | None, float]]:
    """Each one's name, type and last trace. One that the scaler never dealt with is found only by its whole name."""
    found: dict[str, tuple[str, str | None, float]] = {}
    if life := readings.if_recorded(lambda history: history.life_of(text), None):
        found[life.name] = life.name, life.type, life.last
    for decision in decisions_with(readings, text):
        for name in decision.nodes:
            if mentions(text, name, decision.type):
                found.setdefault(name, (name, decision.type, decision.at))
    present = {name for node in latest.report.snapshot.nodes for name in (node.name, node.instance_id)}
    return [node for name, node in found.items() if name not in present]
