"""Ray's jobs: drivers, and submissions whose driver has not started."""

import json
import re
from collections.abc import Iterable, Mapping

from roomfor.clients.ray.gcs import Message
from roomfor.model.holders import Job
from roomfor.sources.ray.reading.clock import Clock
from roomfor.sources.ray.reading.details import Details
from roomfor.sources.ray.reading.records import Tables, Unit

ENTRYPOINT = "entrypoint"
_SUPERVISOR_PREFIX = "_ray_internal_job_actor_"
_USER_KEYS = ("user", "username", "owner", "submitted_by")
_SCRIPT = re.compile(
    r"""\S*python[\d.]*(?: -[A-Zbdiqsuv]+)* (?:-m ([\w.]+)|(?:[^\s"-][^\s"]*/|/)?([\w.-]+\.py))(?: |$)"""
)


def live_jobs(tables: Tables, units: Iterable[Unit], details: Details, clock: Clock) -> dict[str, Job]:
    """A submitted job begins as a supervisor actor, which Ray files under the job server's own job.

    Those units are renamed for their submissions here.
    """
    jobs = {job.job_id.hex(): _driver(job, clock) for job in tables.jobs if not job.is_dead}
    submitted = {name: job for job in jobs.values() for name in job.ids}
    for unit in units:
        if unit.alias and unit.alias.startswith(_SUPERVISOR_PREFIX):
            submission = unit.alias.removeprefix(_SUPERVISOR_PREFIX)
            if unit.since is None:
                unit.since = details.created_at(unit.actor)
            job = submitted.get(submission) or _without_driver(submission, details, clock.age(unit.since))
            jobs[job.id] = job
            unit.kind, unit.name, unit.job, unit.alias = ENTRYPOINT, submission, job.id, None
    return jobs


def _driver(job: Message, clock: Clock) -> Job:
    metadata, script = job.config.metadata, _script(job.entrypoint)
    submission = metadata.get("job_submission_id")
    return Job(
        job.job_id.hex(),
        metadata.get("job_name") or submission or script,
        ids=tuple(filter(None, (submission, script))),
        user=_user(metadata),
        age_seconds=clock.age(job.start_time / 1000),
    )


def _without_driver(submission: str, details: Details, age: float | None) -> Job:
    metadata = json.loads(details.submission(submission) or "{}").get("metadata") or {}
    return Job(submission, submission, ids=(submission,), user=_user(metadata), age_seconds=age)


def _user(metadata: Mapping[str, str]) -> str | None:
    return next((str(metadata[key]) for key in _USER_KEYS if metadata.get(key)), None)


def _script(command_line: str) -> str | None:
    """The file or module that a driver runs. Its arguments may hold secrets, so nothing else is kept."""
    match = _SCRIPT.match(command_line[:1000])
    return match and (match[1] or match[2])
