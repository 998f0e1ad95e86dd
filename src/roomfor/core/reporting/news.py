"""Which changes in waiting work are worth telling someone, each of them once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from roomfor.core.decide import Report
from roomfor.core.explain.verdict import Verdict
from roomfor.core.reporting.selection import Selection
from roomfor.model.holders import Job
from roomfor.model.interruptions import Interruption
from roomfor.model.reasons import Group, Reason
from roomfor.model.record import Record
from roomfor.model.work import Work

Kind = Literal["waiting", "cannot_start", "preempted", "started", "ended"]

# A crashing pod runs between its attempts, and a node type may be missing for a moment, so a change must last.
_SETTLING_SECONDS = 60


class Subject(Record, frozen=True):
    """A job, or work that has none."""

    key: str
    name: str
    job: str | None = None
    user: str | None = None
    queue: str | None = None


class Told(Record, frozen=True):
    subject: Subject
    kind: Kind
    was_preempted: bool = False


@dataclass(frozen=True)
class Change:
    subject: Subject
    kind: Kind
    verdict: Verdict | None = None  # while it waits
    waited_seconds: float | None = None
    cause: str = ""  # of a preemption


@dataclass
class _Seen:
    first: float
    last: float
    hopeless_since: float | None = None


class News:
    """`told` is all that a restart needs in order to repeat nothing."""

    def __init__(self, patience_seconds: float, told: dict[str, Told] | None = None) -> None:
        self._patience, self._settling = patience_seconds, min(patience_seconds, _SETTLING_SECONDS)
        self.told = told or {}
        self._seen: dict[str, _Seen] = {}
        self._preempted: dict[str, Change] = {}

    def changes(
        self,
        report: Report,
        now: float,
        preempted: Iterable[tuple[Subject, str]] = (),
        selection: Selection | None = None,
    ) -> list[Change]:
        """Those that have not been told. They are found again until `mark_told` is called."""
        waiting, found = _waiting(report, selection), []
        for subject, cause in preempted:
            if selection is None or selection.has(subject.job, subject.queue):
                self._seen.setdefault(subject.key, _Seen(now, now)).last = now
                if subject.key not in self._preempted:
                    self._preempted[subject.key] = Change(subject, "preempted", cause=cause)
        # A pod may have gone before its message can be sent, so these are held until then.
        found += [
            change for key, change in self._preempted.items() if not (key in self.told and self.told[key].was_preempted)
        ]
        being_told = {change.subject.key for change in found}
        for key, (subject, verdict, age) in waiting.items():
            if key in being_told:
                continue
            seen = self._seen.setdefault(key, _Seen(now, now))
            seen.last, waited = now, max(now - seen.first, age)
            is_hopeless = Group.NEEDS_A_PERSON in verdict.reason.groups
            if not is_hopeless or seen.hopeless_since is None:
                seen.hopeless_since = now if is_hopeless else None
            earlier = self.told[key].kind if key in self.told else None
            if seen.hopeless_since is not None:
                if earlier != "cannot_start" and now - seen.hopeless_since >= self._settling:
                    found.append(Change(subject, "cannot_start", verdict, waited))
            elif earlier is None and waited >= self._patience and verdict.reason is not Reason.HELD:
                found.append(Change(subject, "waiting", verdict, waited))
        if not report.snapshot.partial:  # or work that cannot be seen would seem to have gone
            found += self._departures(report, now, being_told | waiting.keys())
        return found

    def mark_told(self, changes: list[Change]) -> None:
        for change in changes:
            key = change.subject.key
            if change.kind in ("started", "ended"):
                del self.told[key]
                self._preempted.pop(key, None)
            else:
                self.told[key] = Told(change.subject, change.kind, key in self._preempted)

    def _departures(self, report: Report, now: float, waiting: set[str]) -> list[Change]:
        running = {holder.job or holder.name for holder in report.snapshot.holders}
        running |= {job.id for job in report.snapshot.jobs if job.running}
        found = []
        for key in sorted((self._seen.keys() | self.told.keys()) - waiting):
            if now - self._seen.setdefault(key, _Seen(now, now)).last < self._settling:
                continue
            if key in self.told:
                found.append(Change(self.told[key].subject, "started" if key in running else "ended"))
            else:
                del self._seen[key]
        return found


def _waiting(report: Report, selection: Selection | None) -> dict[str, tuple[Subject, Verdict, float]]:
    """Of each subject's verdicts, the one that most needs telling, and its age."""
    work, jobs = report.snapshot.work, {job.id: job for job in report.snapshot.jobs}

    def urgency(verdict: Verdict) -> tuple[bool, bool, float]:
        is_hopeless = Group.NEEDS_A_PERSON in verdict.reason.groups
        return is_hopeless, verdict.reason is not Reason.HELD, work[verdict.work].waiting_seconds or 0

    found = {}
    for verdict in sorted(report.verdicts, key=urgency):
        request = work[verdict.work]
        if selection is None or selection.has(request.job, request.queue):
            subject = subject_of(request, jobs)
            found[subject.key] = subject, verdict, request.waiting_seconds or 0
    return found


def subject_of(work: Work | Interruption, jobs: Mapping[str, Job]) -> Subject:
    job = jobs.get(work.job or "") or Job("")
    queue = job.queue if isinstance(work, Interruption) else work.queue or job.queue
    return Subject(work.job or work.name, job.name or work.job or work.name, work.job, job.user, queue)
