"""A live ResourceManager as a source."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import UNSET
from msgspec.structs import replace

from roomfor.errors import InputError, SourceError
from roomfor.model.snapshot import Snapshot
from roomfor.sources.yarn.applications import UNFINISHED, attempt_id
from roomfor.sources.yarn.client import Client
from roomfor.sources.yarn.replies import AppInfo, Reply
from roomfor.sources.yarn.state import to_snapshot

# Containers are listed one application at a time, so only the largest applications are asked about.
_APPLICATIONS_OPENED = 50
_SECONDS_FOR_CONTAINERS = 2.0


class YarnSource:
    def __init__(
        self, urls: Sequence[str], *, user: str | None = None, ca: str | None = None, kerberos: bool = False
    ) -> None:
        self._client = Client(urls, user, ca, kerberos)

    def observe(self, *, names: bool = False) -> Snapshot:
        client, taken_at = self._client, time.time()
        scheduler = client.find_active("scheduler")
        nodes, apps = client.get("nodes"), client.get("apps", {"states": ",".join(UNFINISHED)})
        if scheduler.scheduler is None or nodes.nodes is UNSET or apps.apps is UNSET:
            raise SourceError(f"{client.address} answers with JSON that is not a ResourceManager's. Check the URL.")
        replies = [scheduler, nodes, apps]
        for path in ("get-node-labels", "scheduler-overview"):
            with suppress(SourceError):  # older versions have neither, and they only refine the answer
                replies.append(client.get(path))
        if names:
            replies += self._containers(apps.app_list)
        try:
            return replace(to_snapshot(replies), source=f"YARN at {client.address}", taken_at=taken_at)
        except InputError as error:
            raise SourceError(f"{client.address}: {error}") from error

    def close(self) -> None:
        self._client.close()

    def _containers(self, apps: Sequence[AppInfo]) -> Iterator[Reply]:
        deadline = time.monotonic() + _SECONDS_FOR_CONTAINERS
        for app in sorted(apps, key=lambda app: -app.allocated_mb)[:_APPLICATIONS_OPENED]:
            if (attempt := attempt_id(app)) and app.id.isidentifier() and time.monotonic() < deadline:
                with suppress(SourceError):  # it has just ended, or this user may not see it
                    yield self._client.get(f"apps/{app.id}/appattempts/{attempt}/containers")
