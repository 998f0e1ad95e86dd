"""The work that a snapshot shows to be losing its place to other work."""

from roomfor.core.reporting.news import Subject, subject_of
from roomfor.model.snapshot import Snapshot


def preempted(snapshot: Snapshot) -> list[tuple[Subject, str]]:
    """Each with what is known of the cause."""
    jobs, found = {job.id: job for job in snapshot.jobs}, []
    waiting = (*snapshot.work, *snapshot.unshown_demands)
    nominees = {work.kubernetes.nominated: work for work in sorted(waiting, key=lambda work: work.priority)}
    for holder in snapshot.holders:
        nominee = nominees.get(holder.node) if holder.kubernetes.leaving else None
        if nominee and nominee.priority > holder.priority:
            cause = f"At priority {holder.priority}, it leaves {holder.node} to {nominee.name}, at {nominee.priority}."
            found.append((subject_of(holder, jobs), cause))
    for work in snapshot.work:
        if work.kueue.workload and (said := work.kueue.workload.evicted or "").startswith("Preempted"):
            found.append((subject_of(work, jobs), f'Kueue says: "{said.rstrip(".")}".'))
    return found
