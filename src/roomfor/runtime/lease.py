"""One writer across machines: a Kubernetes Lease."""

import contextlib
import json
import math
import socket
import time
from datetime import UTC, datetime
from typing import Any

from roomfor.clients.kubernetes.client import ApiError, Client
from roomfor.errors import SourceError

_SHORTEST_SECONDS = 15


class LeaseLeader:
    def __init__(self, client: Client, namespace: str, name: str, identity: str, interval: float) -> None:
        self._client, self._name, self._identity = client, name, f"{socket.gethostname()}_{identity}"
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._seconds = max(_SHORTEST_SECONDS, math.ceil(6 * interval))
        self._seen: tuple[str, float] | None = None  # another's version of the Lease, and when we first saw it

    def other(self) -> str | None:
        lease = self._read()
        holder = lease["spec"].get("holderIdentity")
        if not holder or holder == self._identity or self._has_lapsed(lease):
            if self._write(lease, self._identity):
                return None
            holder = "another"
        return f"Standing by: {holder.partition('_')[0]} holds the Lease {self._name}."

    def close(self) -> None:
        with contextlib.suppress(SourceError):  # it lapses by itself
            if (lease := self._read())["spec"].get("holderIdentity") == self._identity:
                self._write(lease, None)

    def _has_lapsed(self, lease: Any) -> bool:
        """By our own clock alone, since the holder's may be set differently."""
        if self._seen is None or self._seen[0] != lease["metadata"]["resourceVersion"]:
            self._seen = lease["metadata"]["resourceVersion"], time.monotonic()
        return bool(time.monotonic() - self._seen[1] > lease["spec"].get("leaseDurationSeconds", self._seconds))

    def _read(self) -> Any:
        try:
            return {"spec": {}} | json.loads(self._client.request("GET", f"{self._leases}/{self._name}"))
        except ApiError as error:
            if error.status != 404:
                raise
            return {
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": self._name},
                "spec": {},
            }

    def _write(self, lease: Any, holder: str | None) -> bool:
        """False if another wrote first."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        lease["spec"] |= {"holderIdentity": holder, "leaseDurationSeconds": self._seconds, "renewTime": now}
        exists = "resourceVersion" in lease["metadata"]
        try:
            self._client.request(
                *(("PUT", f"{self._leases}/{self._name}") if exists else ("POST", self._leases)), lease
            )
        except ApiError as error:
            if error.status != 409:
                raise
            return False
        return True
