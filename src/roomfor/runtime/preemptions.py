"""The work that has just lost its place to other work."""

from roomfor.core.reporting.news import Subject, subject_of
from roomfor.model.snapshot import Snapshot
from roomfor.views.story import describe_interruption

_NEWS_FOR_SECONDS = 120  # the cluster remembers a preemption for an hour


def preempted(snapshot: Snapshot) -> list[tuple[Subject, str]]:
    """Each with what is known of the cause."""
    jobs, now = {job.id: job for job in snapshot.jobs}, snapshot.taken_at or 0
    return [
        (subject_of(found, jobs), describe_interruption(found))
        for found in snapshot.interruptions
        if found.kind == "preempted" and now - (found.at or now) < _NEWS_FOR_SECONDS
    ]
