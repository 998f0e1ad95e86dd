"""Rows of running work, which a node's page, a job's page and the search all list."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from roomfor.core.explain.lookup import look_up
from roomfor.core.reporting.cost import job_of
from roomfor.core.reporting.selection import Selection
from roomfor.model.holders import Holder, Job, Reservation
from roomfor.model.resources import CPU, GPU, MEMORY, Resources
from roomfor.model.snapshot import Snapshot
from roomfor.web.listing import ROWS, Address, Listing, listing


class Running(NamedTuple):
    name: str
    kind: str
    copies: int
    node: str
    held: Resources  # by all the copies
    job: Job | None
    queue: str | None
    age_seconds: float | None
    inside_reservation: bool = False


def running_work(
    snapshot: Snapshot, *, job: str | None = None, node: str | None = None, named: str | None = None
) -> list[Running]:
    everything: Sequence[Holder | Reservation] = (*snapshot.holders, *snapshot.reservations)
    if named:
        everything = look_up(snapshot, named).running
    chosen = [each for each in everything if job in (None, job_of(each))]
    if node is not None:
        chosen = [each for each in chosen if isinstance(each, Reservation) or each.node == node]
    return [row for row in running_rows(snapshot, chosen) if node in (None, row.node)]


def running_of(selection: Selection, rows: Sequence[Running]) -> list[Running]:
    return [row for row in rows if selection.has(row.job.id if row.job else None, row.queue)]


def running_rows(snapshot: Snapshot, holders: Sequence[Holder | Reservation]) -> Iterator[Running]:
    jobs = {job.id: job for job in snapshot.jobs}
    for each in holders:
        job = jobs.get(each.job) or Job(each.job) if each.job else None
        queue = job.queue if job else None
        if isinstance(each, Holder):
            held, queue, inside = each.resources * each.count, each.queue or queue, each.group is not None
            yield Running(each.name, each.kind, each.count, each.node, held, job, queue, each.age_seconds, inside)
        else:
            for slot in each.per_node:
                yield Running(
                    each.name or each.id, each.kind, 1, slot.node, slot.resources, job, queue, each.age_seconds
                )


def running_listing(rows: Sequence[Running], address: Address, size: int = ROWS) -> Listing[Running]:
    columns: dict[str, Callable[[Running], Any]] = {
        "name": lambda row: row.name.lower(),
        "job": lambda row: (row.job.name or row.job.id).lower() if row.job else "",
        "user": lambda row: (row.job.user or "").lower() if row.job else "",
        "queue": lambda row: row.queue or "",
        "node": lambda row: row.node,
        "held": lambda row: (row.held.of(GPU), row.held.of(CPU), row.held.of(MEMORY)),
        "age": lambda row: -1 if row.age_seconds is None else row.age_seconds,
    }
    return listing(rows, address, columns, "-held", name="running_", size=size)
