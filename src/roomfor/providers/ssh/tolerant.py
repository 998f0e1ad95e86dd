"""Ray's updater fails a machine at any error of its provider. A throttled or late API is no fault of the machine."""

import contextlib
import random
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from roomfor.providers.ssh import tags

_PATIENCE_SECONDS, _LONGEST_PAUSE_SECONDS = 1200.0, 30.0
Result = TypeVar("Result")


class TolerantProvider:
    """One of Ray's node providers, as the updater of one machine sees it."""

    def __init__(self, provider: Any, node_id: str, token: str | None) -> None:
        self._provider, self._token = provider, token
        self._tags: dict[str, str] = dict(_retried(lambda: provider.node_tags(node_id)))
        self._unwritten: dict[str, str] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, name)

    def node_tags(self, node_id: str) -> dict[str, str]:
        return dict(self._tags)

    def is_terminated(self, node_id: str) -> bool:
        with contextlib.suppress(Exception):
            # A fixed host keeps its id when it is launched again, and that launch has its own updater.
            relaunched = self._provider.node_tags(node_id).get(tags.TOKEN) != self._token
            return bool(relaunched or self._provider.is_terminated(node_id))
        return False

    def set_node_tags(self, node_id: str, changed: Mapping[str, str]) -> None:
        """The outcome must be written, or the set-up would run again. Progress may wait for the next write."""
        self._tags |= changed
        self._unwritten |= changed
        if changed.get(tags.STATUS) in (tags.SET_UP, tags.SET_UP_FAILED):
            _retried(lambda: self._write(node_id))
        elif tags.STATUS in changed:
            with contextlib.suppress(Exception):
                self._write(node_id)

    def _write(self, node_id: str) -> None:
        if not self.is_terminated(node_id):
            self._provider.set_node_tags(node_id, dict(self._unwritten))
        self._unwritten = {}


def _retried(call: Callable[[], Result]) -> Result:
    deadline, pause = time.monotonic() + _PATIENCE_SECONDS, 1.0
    while True:
        try:
            return call()
        except Exception:
            if time.monotonic() > deadline:
                raise
        time.sleep(random.uniform(pause / 2, pause))
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
