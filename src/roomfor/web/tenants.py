"""Readers who come with their own Kubernetes token, and see only the namespaces in which they may list pods."""

import hashlib
import json
import time
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from anyio import CapacityLimiter, to_thread
from starlette.types import ASGIApp

from roomfor.core.decide import Report, decide
from roomfor.core.scaling.decisions import Decision
from roomfor.errors import InputError
from roomfor.lazy import Lazy
from roomfor.runtime.redaction import namespaces_in, redacted
from roomfor.storage.history import History
from roomfor.web.answers import Answers
from roomfor.web.readings import Readings

if TYPE_CHECKING:
    from roomfor.clients.kubernetes.client import Client

_BELIEVED_SECONDS = 60  # so a right that is withdrawn lasts this much longer
_TOKENS_REMEMBERED, _VIEWS_KEPT, _REVIEWS_AT_ONCE = 1000, 32, 2


class Tenants:
    """Each set of namespaces gets an application of its own, in which no route can reach the whole snapshot."""

    def __init__(self, client: "Client", readings: Readings, make_app: Callable[[Readings], ASGIApp]) -> None:
        self._client, self._readings = client, readings
        self._reviewed: dict[bytes, tuple[float, frozenset[str] | None]] = {}
        self._limiter = CapacityLimiter(_REVIEWS_AT_ONCE)
        self._app_of = lru_cache(_VIEWS_KEPT)(lambda namespaces: make_app(_TenantReadings(readings, namespaces)))

    async def app_for(self, token: str) -> ASGIApp | None:
        """None if the API server does not know the token, or it may list pods in no namespace."""
        key = hashlib.sha256(token.encode()).digest()
        if key not in self._reviewed or time.monotonic() - self._reviewed[key][0] > _BELIEVED_SECONDS:
            found = await to_thread.run_sync(self._namespaces_of, token, limiter=self._limiter)
            if len(self._reviewed) >= _TOKENS_REMEMBERED:
                self._reviewed.clear()
            self._reviewed[key] = time.monotonic(), found
        namespaces = self._reviewed[key][1]
        return self._app_of(namespaces) if namespaces else None

    def _namespaces_of(self, token: str) -> frozenset[str] | None:
        review = self._review("authentication", "tokenreviews", {"token": token})
        if not review.get("authenticated"):
            return None
        user = review["user"]
        who = {"user": user["username"], **{key: user[key] for key in ("uid", "groups", "extra") if key in user}}

        def may_list_pods(namespace: str) -> bool:
            attributes = {"verb": "list", "resource": "pods", "namespace": namespace}
            spec = who | {"resourceAttributes": attributes}
            return bool(self._review("authorization", "subjectaccessreviews", spec)["allowed"])

        known = namespaces_in(self._readings.latest().report.snapshot)
        return frozenset(known if may_list_pods("") else filter(may_list_pods, known))

    def _review(self, group: str, resource: str, spec: dict[str, Any]) -> Any:
        return json.loads(self._client.request("POST", f"/apis/{group}.k8s.io/v1/{resource}", {"spec": spec}))["status"]


class _TenantAnswers(Answers):
    def __init__(self, whole: Answers, namespaces: frozenset[str], readings: Readings) -> None:
        super().__init__(whole.report, readings.workers)
        del self.report  # the one below takes its place, and is worked out in a lane
        self.whole, self._namespaces = whole, namespaces

    @Lazy
    def report(self) -> Report:
        return decide(redacted(self.whole.report.snapshot, self._namespaces), "fast")


class _TenantReadings(Readings):
    """The history, the bill and the metrics are of the whole cluster, so a tenant has none of them."""

    shows_metrics = False

    def __init__(self, whole: Readings, namespaces: frozenset[str]) -> None:
        self.monitor, self.recorder, self.workers = whole.monitor, whole.recorder, whole.workers
        self.lanes = whole.lanes.apart()
        self._whole, self._namespaces = whole, namespaces
        self._history, self._latest, self._previous = None, None, None

    def latest(self) -> Answers:
        whole = self._whole.latest()
        if not (isinstance(self._latest, _TenantAnswers) and self._latest.whole is whole):
            self._latest = _TenantAnswers(whole, self._namespaces, self)
        return self._latest

    def pauses(self) -> list[str]:
        return []

    def staleness(self) -> str | None:
        """Without its cause, which may quote an object of any namespace."""
        return super().staleness() and "Stale: the cluster cannot be read just now."

    def problems(self) -> list[str]:
        return []

    def unwritten_decisions(self) -> list[Decision]:
        return []

    @property
    def history(self) -> History:
        raise InputError("The history and the bill cover every namespace, so they need the server's own token.")
