"""Further questions to the GCS, asked only about work that waits or fails."""

import time
from collections.abc import Sequence
from typing import Any

from roomfor.clients.ray.gcs import Gcs, Message
from roomfor.errors import SourceError
from roomfor.sources.ray.libraries.serve_targets import Target, read_targets
from roomfor.sources.ray.reading.version import NEWEST, RayVersion

_CALLS_PER_READ = 100
_SECONDS_PER_READ = 3.0
_FAILURES_READ = 500
_FAILURES_KEPT_SECONDS = 10.0  # the GCS goes through all its task records to find them
_ROWS_KEPT = 10_000
_SERVE_CHECKPOINT = b"serve-deployment-state-checkpoint"


class Details:
    """An answer is missing if the GCS fails or this read has asked enough, and no read fails for that.

    What cannot change is kept, so that later reads of a long-running process get further.
    """

    def __init__(self, gcs: Gcs | None = None) -> None:
        self._gcs, self._version = gcs, NEWEST
        self._calls_left, self._seconds_left = 0, 0.0
        self._all_tasks: Sequence[Message] = ()
        self._failures: Sequence[Message] = ()
        self._failures_due = 0.0
        self._created: dict[bytes, float] = {}

    def begin_read(self, version: RayVersion, tasks: Sequence[Message]) -> None:
        self._version = version
        self._calls_left, self._seconds_left = _CALLS_PER_READ, _SECONDS_PER_READ
        self._all_tasks = () if version.filters_tasks else tasks
        if len(self._created) > _ROWS_KEPT:
            self._created.clear()

    def created_at(self, actor: Message) -> float | None:
        """Serve and the job server turn task records off, but Ray keeps the request that made a named actor."""
        if actor.name and actor.actor_id not in self._created:
            reply = self._ask("GetNamedActorInfo", name=actor.name, ray_namespace=actor.ray_namespace)
            if reply is not None:
                self._created[actor.actor_id] = reply.task_spec.dependency_resolution_timestamp_ms / 1000
        return self._created.get(actor.actor_id) or None

    def worker(self, worker_id: bytes) -> Message | None:
        reply = self._ask("GetWorkerInfo", worker_id=worker_id) if worker_id else None
        return reply.worker_table_data if reply is not None and reply.HasField("worker_table_data") else None

    def attempts(self, task_id: bytes) -> list[Message]:
        """Oldest first."""
        if self._version.filters_tasks:
            reply = self._ask("GetTaskEvents", filters={"task_filters": [{"task_id": task_id}]})
            events = () if reply is None else reply.events_by_task
        else:
            events = self._all_tasks if self._may_ask() else ()
        return sorted((each for each in events if each.task_id == task_id), key=lambda each: each.attempt_number)

    def recent_failures(self) -> Sequence[Message]:
        """Attempts that may have failed: an old Ray cannot pick them out."""
        if not self._version.filters_tasks:
            return self._all_tasks
        if time.monotonic() >= self._failures_due:
            reply = self._ask("GetTaskEvents", limit=_FAILURES_READ, filters={"state_filters": [{"state": "FAILED"}]})
            self._failures = () if reply is None else reply.events_by_task
            self._failures_due = time.monotonic() + _FAILURES_KEPT_SECONDS
        return self._failures

    def serve_targets(self) -> dict[str, Target]:
        keys = [key for key in self._keys(b"ray-serve-", b"serve") if key.endswith(_SERVE_CHECKPOINT)]
        # A controller that was killed leaves its checkpoint behind, and nothing says which is the live one.
        reply = self._ask("InternalKVGet", key=keys[0], namespace=b"serve") if len(keys) == 1 else None
        return {} if reply is None else read_targets(reply.value)

    def trainables(self) -> dict[str, list[str]]:
        """By job, the names that it has given Tune to run."""
        found: dict[str, list[str]] = {}
        for key in sorted(self._keys(b"TuneRegistry:", b"")):
            registry, _, name = key.decode(errors="replace").partition(":trainable_class/")
            if name:
                found.setdefault(registry.removeprefix("TuneRegistry:"), []).append(name)
        return found

    def submission(self, submission_id: str) -> bytes | None:
        """The job server's JSON record of it."""
        reply = self._ask("InternalKVGet", key=f"_ray_internal_job_info_{submission_id}".encode(), namespace=b"job")
        return None if reply is None else reply.value

    def _keys(self, prefix: bytes, namespace: bytes) -> Sequence[bytes]:
        reply = self._ask("InternalKVKeys", prefix=prefix, namespace=namespace)
        return () if reply is None else reply.results

    def _may_ask(self) -> bool:
        self._calls_left -= 1
        return self._calls_left >= 0 and self._seconds_left > 0

    def _ask(self, method: str, **fields: Any) -> Message | None:
        if self._gcs is None or not self._may_ask():
            return None
        started = time.monotonic()
        try:
            return self._gcs.call(method, **fields)
        except SourceError:
            return None
        finally:
            self._seconds_left -= time.monotonic() - started
