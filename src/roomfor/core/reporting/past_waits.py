"""When work waited and why, when it ran, and when it was interrupted, followed from one snapshot to the next."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from roomfor.core.explain.verdict import Verdict
from roomfor.model.holders import Job
from roomfor.model.interruptions import SAME_INTERRUPTION_SECONDS, Interruption, with_details_of
from roomfor.model.nodes import NodeState
from roomfor.model.reasons import Group, Reason
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Work

RUNNING = "running"  # in place of a reason, for the time in which a job ran

_RUNS_WRITTEN_EVERY = 5 * 60  # seconds. Far more jobs run than wait
_A_MOMENT = 0.001  # since an entry is known by its name and its start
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
    interruption: Interruption | None = None  # set if this is no wait, but the moment at which it lost its place

    @property
    def is_a_wait(self) -> bool:
        return self.reason != RUNNING and self.interruption is None


class Waits:
    def __init__(self) -> None:
        self._open: dict[tuple[str, str | None], Wait] = {}
        self._ended: list[Wait] = []
        self._runs: dict[str, Wait] = {}
        self._runs_written_at = 0.0
        self._interruptions: dict[tuple[str, str], Interruption] = {}
        self._on_closing_nodes: dict[tuple[str, str], Interruption] = {}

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
        self._follow_runs(snapshot, jobs, {job or name for name, job in earlier}, at)
        self._follow_interruptions(snapshot, jobs, at)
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

    def _follow_runs(self, snapshot: Snapshot, jobs: Mapping[str, Job], have_waited: set[str], at: float) -> None:
        earlier, self._runs = self._runs, {}
        starting = {key for work in snapshot.work if work.state == "starting" for key in work.ids}
        for holder in snapshot.holders:
            key = holder.job or holder.name
            if key in self._runs or holder.key in starting or not (holder.job or holder.kind == "pod"):
                continue
            if (run := earlier.pop(key, None)) is None:
                # A pod's age includes its wait.
                since = at if key in have_waited else at - (holder.age_seconds or 0)
                run = _episode(key, jobs.get(key), holder.job, holder.ids, since + _A_MOMENT, RUNNING)
                self._ended.append(run)
            run.until, self._runs[key] = max(at, run.since), run
        self._ended += earlier.values()
        if at - self._runs_written_at > _RUNS_WRITTEN_EVERY:
            self._ended += self._runs.values()
            self._runs_written_at = at

    def _follow_interruptions(self, snapshot: Snapshot, jobs: Mapping[str, Job], at: float) -> None:
        known, self._interruptions, new = self._interruptions, {}, []
        for found in snapshot.interruptions:
            before = known.get((found.name, found.kind))
            if before and abs((found.at or 0) - (before.at or 0)) < SAME_INTERRUPTION_SECONDS:
                found = with_details_of(before, found)
            if found != before:
                new.append(found)
            self._interruptions[found.name, found.kind] = found
        earlier, self._on_closing_nodes = self._on_closing_nodes, _on_closing_nodes(snapshot)
        if earlier and not snapshot.partial:
            still_there = {(holder.key, holder.node) for holder in snapshot.holders}
            told = {found.name for found in snapshot.interruptions}
            gone = (found for key, found in earlier.items() if key not in still_there and found.name not in told)
            new += [replace(found, at=at) for found in gone]
        for found in new:
            episode = _episode(found.name, jobs.get(found.job or ""), found.job, found.ids, found.at or at, found.kind)
            episode.since += 2 * _A_MOMENT
            episode.interruption = found
            self._ended.append(episode)


def _on_closing_nodes(snapshot: Snapshot) -> dict[tuple[str, str], Interruption]:
    """What it will mean if each goes. Work that ends by itself may simply have finished, so it is left out."""
    closing = {node.name: node for node in snapshot.nodes if node.state is NodeState.DRAINING}
    return {
        (holder.key, holder.node): Interruption(
            holder.name,
            "moved" if holder.movable else "drained",
            job=holder.job,
            ids=tuple(filter(None, (holder.id, holder.owner.name if holder.owner else None, *holder.ids))),
            node=holder.node,
            by=snapshot.autoscaler,
            note=closing[holder.node].note,
        )
        for holder in (snapshot.holders if closing else ())
        if holder.node in closing and (holder.movable or not holder.ends)
    }


def _episode(name: str, job: Job | None, job_id: str | None, ids: Iterable[str], at: float, kind: str) -> Wait:
    job = job or Job(job_id or "")
    names = (name, job.id, job.name, *job.ids, *(ids if name != job.id else ()))
    return Wait(name, job_id, job.name, job.user, tuple(filter(None, names)), at, at, kind)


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
