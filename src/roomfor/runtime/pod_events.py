"""Writes the reason and the remedy as an Event on each waiting pod or Job, where `kubectl describe` shows it."""

import hashlib
import json
import logging
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from threading import Event
from typing import Any

from roomfor.clients.kubernetes.client import ApiError, Client
from roomfor.core.decide import decide
from roomfor.errors import SourceError
from roomfor.model.reasons import Group, Reason
from roomfor.model.snapshot import Snapshot
from roomfor.runtime.monitor import Monitor
from roomfor.runtime.namespaces import namespace_of
from roomfor.runtime.redaction import redacted
from roomfor.views.why.answer import Waiting, why_answer

_SECONDS_PER_EVENT = 0.5
_PODS_PER_ENTRY = 3
_ENTRIES_PER_TURN = 20  # so that one busy namespace does not keep the others waiting
_RENEWED_SECONDS = 3000  # the API server forgets an Event after an hour
_REST_PER_SECOND_OF_WORK = 9
_LONGEST_MESSAGE = 1024
_log = logging.getLogger("roomfor")


class PodEvents:
    """Namespaces take turns. Each is explained from a snapshot that has no other namespace's names."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._written: dict[str, dict[str, str]] = {}  # by namespace and entry: the gist of its last Event

    def run(self, monitor: Monitor, stop: Event) -> None:
        rest, last = monitor.interval, ""
        while not stop.wait(rest):
            reading, began = monitor.latest, time.thread_time()
            if reading.report is None or not reading.fresh:
                continue
            waiting = sorted({namespace_of(work.name) for work in reading.report.snapshot.work})
            self._written = {namespace: self._written.get(namespace, {}) for namespace in waiting}
            try:
                if waiting:
                    last = next((namespace for namespace in waiting if namespace > last), waiting[0])
                    self._write_for(last, reading.report.snapshot, stop)
                rest = max(monitor.interval, _REST_PER_SECOND_OF_WORK * (time.thread_time() - began))
            except SourceError as error:
                _log.warning("No Event was written in %s: %s", last, error)
                rest = 10 * monitor.interval
            except Exception:
                _log.exception("A fault in roomfor kept an Event from being written")

    def _write_for(self, namespace: str, snapshot: Snapshot, stop: Event) -> None:
        entries: dict[str, Waiting] = {}
        for entry in why_answer(decide(redacted(snapshot, [namespace]), "fast")).waiting:
            if entry.reason not in (Reason.FITS, Reason.STARTING):
                entries.setdefault(entry.name, entry)
        written = self._written[namespace] = {
            name: gist for name, gist in self._written[namespace].items() if name in entries
        }
        changed = [entry for entry in entries.values() if written.get(entry.name) != _gist(entry)]
        for entry in changed[:_ENTRIES_PER_TURN]:
            for subject in self._subjects(namespace, entry):
                self._post(subject, entry)
                if stop.wait(_SECONDS_PER_EVENT):
                    return
            written[entry.name] = _gist(entry)

    def _subjects(self, namespace: str, entry: Waiting) -> Iterator[dict[str, str]]:
        """`kubectl describe` finds an object's Events by its uid, which a snapshot does not have."""
        pods = [name.removeprefix("pod/") for name in entry.ids or () if name.startswith("pod/")]
        wanted = [("v1", "Pod", "/api/v1", name) for name in pods[:_PODS_PER_ENTRY]]
        if entry.job:
            wanted.append(("batch/v1", "Job", "/apis/batch/v1", entry.job.partition("/")[2]))
        for version, kind, group, name in wanted:
            path, chosen = f"{group}/namespaces/{namespace}/{kind.lower()}s", {"fieldSelector": f"metadata.name={name}"}
            for found in json.loads(self._client.request("GET", path, params=chosen))["items"]:
                yield {
                    "apiVersion": version,
                    "kind": kind,
                    "namespace": namespace,
                    "name": name,
                    "uid": found["metadata"]["uid"],
                }

    def _post(self, subject: dict[str, str], entry: Waiting) -> None:
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        remedy = f" To start it: {entry.remedies[0]:.400}." if entry.remedies else ""
        # The name is the same after a restart, so that the API server refuses a repeat.
        digest = hashlib.sha256(f"{subject['uid']} {_gist(entry)}".encode()).hexdigest()[:20]
        event: dict[str, Any] = {
            "metadata": {"name": f"roomfor.{digest}"},
            "involvedObject": subject,
            "type": "Normal" if Group.ON_ITS_WAY in Reason(entry.reason).groups else "Warning",
            "reason": entry.reason.title().replace("_", ""),
            "message": entry.message[: _LONGEST_MESSAGE - len(remedy)] + remedy,
            "source": {"component": "roomfor"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._client.request("POST", f"/api/v1/namespaces/{subject['namespace']}/events", event)
        except ApiError as error:
            if error.status != 409:
                raise


def _gist(entry: Waiting) -> str:
    """Without ages, which change all the time, and stand-in names, which change at a restart."""
    remedy = re.sub(r"other-[0-9a-f/]+|\d+ (?:s|min|h|d)\b", "", entry.remedies[0] if entry.remedies else "")
    return f"{entry.reason} {remedy} {time.time() // _RENEWED_SECONDS}"
