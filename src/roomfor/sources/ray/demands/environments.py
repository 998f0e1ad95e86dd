"""Runtime environments that are slow to build, or that fail to."""

import json
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple

from roomfor.model.facts import Fact
from roomfor.model.reasons import Reason
from roomfor.model.work import Trouble
from roomfor.sources.ray.libraries.owners import Deployment
from roomfor.sources.ray.reading.clock import Clock
from roomfor.sources.ray.reading.details import Details
from roomfor.sources.ray.reading.records import FAILED, SUBMITTED, Tables, is_plain_task
from roomfor.sources.ray.reading.shapes import Shape, record_shape

_SHOWN_SECONDS = 300
_SLOW_PARTS = ("pip", "uv", "conda", "image_uri", "container", "working_dir", "py_modules")
_ERROR_LINE = re.compile(r"^[ \t]*((?:ERROR|error|[\w.]*(?:Error|Exception))\b.*)$", re.MULTILINE)
_URL = re.compile(r"\b\w++://\S+")
_LONGEST_CAUSE = 200


class FailedSetup(NamedTuple):
    """Work that Ray has given up on. Its caller hears of that only when it asks for the result."""

    kind: str
    name: str
    job: str
    shape: Shape
    id: str
    message: str
    submitted: float | None
    failed: float


def slow_parts(environment: str) -> list[str]:
    """The parts of an environment that Ray must download or install."""
    parts = json.loads(environment or "{}")
    return [name for name in _SLOW_PARTS if parts.get(name)]


def slow_setup(environment: str, job: str) -> Trouble:
    detail = Fact("slow_environment", parts=tuple(slow_parts(environment)))
    return Trouble(Reason.SLOW_SETUP, detail, advice=(Fact("read_setup_log", job=job),))


def failing_setup(failures: list[FailedSetup]) -> Trouble:
    last = max(failures, key=lambda failure: failure.failed)
    detail = Fact("environment_failed", error=_cause(last.message))
    advice = (Fact("read_setup_log", job=last.job), Fact("correct_environment"))
    return Trouble(Reason.SETUP_FAILING, detail, attempts=len(failures), advice=advice)


def failed_setups(
    tables: Tables, jobs: Container[str], details: Details, clock: Clock
) -> dict[tuple[str, str], list[FailedSetup]]:
    """The recent ones, by job and name."""
    found = defaultdict(list)
    for failure in _failed_setups(tables, details):
        if (failure.job in jobs or failure.kind == "replica") and not clock.passed(_SHOWN_SECONDS, failure.failed):
            found[failure.job, failure.name].append(failure)
    return dict(found)


def _failed_setups(tables: Tables, details: Details) -> Iterator[FailedSetup]:
    for event in details.recent_failures():
        info, updates = event.task_info, event.state_updates
        if updates.error_info.HasField("runtime_env_setup_failed_error") and is_plain_task(info):
            message = updates.error_info.runtime_env_setup_failed_error.error_message
            submitted, failed = (updates.state_ts_ns.get(state, 0) / 1e9 for state in (SUBMITTED, FAILED))
            shape = record_shape(info)
            yield FailedSetup(
                "task", info.name, info.job_id.hex(), shape, event.task_id.hex(), message, submitted, failed
            )
    for actor in tables.actors:
        if actor.death_cause.HasField("runtime_env_failed_context"):
            deployment = Deployment.of(actor.name)
            kind, name = ("replica", str(deployment)) if deployment else ("actor", actor.class_name)
            message, failed = actor.death_cause.runtime_env_failed_context.error_message, actor.timestamp / 1000
            yield FailedSetup(
                kind, name, actor.job_id.hex(), record_shape(actor), actor.actor_id.hex(), message, None, failed
            )


def _cause(message: str) -> str:
    """The last line that states an error. An address may hold a password or a signature, so none is kept."""
    lines = _ERROR_LINE.findall(message[-5000:])
    return _URL.sub("<address>", lines[-1]).removeprefix("ERROR: ")[:_LONGEST_CAUSE] if lines else ""
