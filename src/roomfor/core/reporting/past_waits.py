"""When work waited and why, followed from one snapshot to the next."""

from collections.abc import Iterable
from dataclasses import dataclass

from roomfor.core.explain.verdict import Verdict
from roomfor.model.holders import Job
from roomfor.model.reasons import Group, Reason
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Work

_IDS_KEPT = 20
_NAMES_KEPT = 200  # of one wait, whose pods may come and go for days


@dataclass
class Wait:
    name: str
    job: str | None
    job_name: str | None
    user: str | None
    names: tuple[str, ...]  # all by which a user may ask for it
    since: float
    until: float  # when it was last seen waiting
    reason: str | None = None  # the last that kept it waiting, rather than that it was about to start
    reason_at: float = 0  # when that was last seen


class Waits:
    def __init__(self) -> None:
        self._open: dict[tuple[str, str | None], Wait] = {}
        self._ended: list[Wait] = []

    def observe(self, snapshot: Snapshot, verdicts: Iterable[Verdict], at: float) -> None:
        everything, jobs = snapshot.work, {job.id: job for job in snapshot.jobs}
        earlier, self._open = self._open, {}
        for work in (work for work in everything if work.count):
            key = snapshot.identity(work), work.job
            wait = self._open.get(key) or earlier.pop(key, None) or _begin(key[0], work, jobs.get(work.job or ""), at)
            wait.until = at
            if work.name not in wait.names and len(wait.names) < _NAMES_KEPT:
                wait.names += (work.name, *work.ids[:_IDS_KEPT])
            self._open[key] = wait
        self._ended += earlier.values()
        for verdict in verdicts:
            work = everything[verdict.work]
            if (waiting := self._open.get((snapshot.identity(work), work.job))) and _tells_more(
                verdict.reason, waiting.reason
            ):
                waiting.reason, waiting.reason_at = verdict.reason.value, at

    def take(self) -> list[Wait]:
        """Those that go on, and those that have ended since the last call."""
        ended, self._ended = self._ended, []
        return [*ended, *self._open.values()]


def _begin(identity: str, work: Work, job: Job | None, at: float) -> Wait:
    job = job or Job(work.job or "")
    owner = work.owner.name if work.owner else None
    names = (work.name, job.id, job.name, owner, *job.ids, *work.ids[:_IDS_KEPT])
    since = at - (work.waiting_seconds or 0)
    return Wait(identity, work.job, job.name, job.user, tuple(filter(None, names)), since, at, reason_at=at)


def _tells_more(reason: Reason, earlier: str | None) -> bool:
    return earlier is None or _is_about_to_start(Reason(earlier)) or not _is_about_to_start(reason)


def _is_about_to_start(reason: Reason) -> bool:
    """That it had to preempt is worth remembering."""
    return Group.ON_ITS_WAY in reason.groups and reason is not Reason.PREEMPTING
