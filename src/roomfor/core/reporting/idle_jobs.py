"""The jobs whose GPUs have all been idle for some time, what that has cost, and what waits for them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from roomfor.core.decide import Report, decide
from roomfor.core.explain.causes import InDoubt
from roomfor.core.reporting.idle import Holding
from roomfor.core.reporting.jobs import JobRow
from roomfor.model.endings import without_jobs
from roomfor.model.reasons import Reason
from roomfor.model.resources import UNIT
from roomfor.model.work import Work


class Idleness(NamedTuple):
    seconds: float  # for which all of the job's GPUs have been idle, at the least
    gpu_hours: float
    usd: float | None  # of all that the job has held meanwhile


def idle_jobs(rows: Sequence[JobRow], held: Sequence[Holding]) -> dict[str, Idleness]:
    """Of those jobs that hold GPUs, and whose every GPU has a reading that is known to be its own."""
    of_job = defaultdict(list)
    for holding in held:
        of_job[holding.job].append(holding)
    found = {}
    for row in rows:
        own = of_job[row.job.id]
        if own and all(holding.idle_seconds is not None for holding in own):
            seconds = min(holding.idle_seconds or 0 for holding in own)
            hours, gpus = seconds / 3600, sum(holding.gpus for holding in own) / UNIT
            usd = None if row.usd_per_hour is None else row.usd_per_hour * hours
            found[row.job.id] = Idleness(seconds, gpus * hours, usd)
    return found


def started_by_ending(report: Report, jobs: Collection[str]) -> list[tuple[Work, int]]:
    """The waiting work that would then start, each with its copies."""
    if not jobs:
        return []
    after = decide(without_jobs(report.snapshot, jobs), "fast", evidence=False)
    work = report.snapshot.work
    return [(work[index], count) for index, count in (_with_room(after) - _with_room(report)).items()]


def _with_room(report: Report) -> Counter[int]:
    """Work that the scheduler has turned away is in doubt once it seems to fit, but here that is to be expected."""
    counts = Counter[int]()
    for verdict in report.verdicts:
        cause = verdict.cause.ours if isinstance(verdict.cause, InDoubt) else verdict.cause
        if cause.reason is Reason.FITS:
            counts[verdict.work] += verdict.count
    return counts
