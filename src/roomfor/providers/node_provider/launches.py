"""Makes `create_node` safe to repeat, although it takes no idempotency token.

Each machine is tagged with its launch's token, and a file records that the call was made. A token that has a file is
never sent again until the listing has had time to show what the first call made.
"""

import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

from ray.autoscaler.node_launch_exception import NodeLaunchException

from roomfor.core.scaling.fleet import Instance, Launch, Launched, Refused
from roomfor.providers.base import ProviderError, prepare_folder
from roomfor.providers.node_provider.calls import cause, in_background


class Launches:
    def __init__(self, folder: Path, listing: Callable[[], Sequence[Instance]]) -> None:
        self._folder, self._listing = folder, listing
        self._calls: dict[str, Future[Any]] = {}

    def error_of(self, token: str | None) -> BaseException | None:
        """With which a launch's call has ended, if this process made it."""
        call = self._calls.get(token or "")
        return call.exception() if call is not None and call.done() else None

    def launch(
        self, launch: Launch, create: Callable[[], Any], listing_lag: float, wait_seconds: float | None
    ) -> Launched | Refused:
        record = self._folder / launch.token
        if launch.token not in self._calls:
            ids = self._made_by(launch)
            if len(ids) < launch.count and _age(record) < listing_lag:
                raise ProviderError("an earlier run began this launch, and its machines may not be listed yet")
            if ids:
                return Launched(len(ids), tuple(ids))
            try:
                prepare_folder(self._folder)
                record.touch()
            except OSError as error:
                return Refused(f"cannot record the launch in {self._folder}: {error.strerror}", "type")
            self._calls = {token: call for token, call in self._calls.items() if (self._folder / token).exists()}
            self._calls[launch.token] = in_background(lambda: _recorded(create, record))
            wait([self._calls[launch.token]], wait_seconds)
        return self._outcome(launch, self._calls[launch.token], may_be_late=_age(record) < listing_lag)

    def _outcome(self, launch: Launch, call: Future[Any], *, may_be_late: bool) -> Launched | Refused:
        if not call.done():
            raise ProviderError("the provider is still creating the machines")
        error = call.exception()
        # The names that the call returns need not be those of the listing: for a TPU, that has the whole path.
        returned = call.result() if error is None else None
        names = set(map(str, returned)) if isinstance(returned, dict) else set()
        ids = self._made_by(launch, names)
        refused = isinstance(error, NodeLaunchException)  # any other error may have come after the cloud acted
        if len(ids) < (len(names) or launch.count) and may_be_late and not refused:
            raise ProviderError(cause(error) if error else "the provider does not list the new machines yet")
        if ids:
            return Launched(len(ids), tuple(ids))
        return Refused(cause(error) if error else "the provider has no machine left to give")

    def _made_by(self, launch: Launch, names: Collection[str] = ()) -> list[str]:
        running = (machine for machine in self._listing() if not machine.is_down)
        return [machine.id for machine in running if machine.token == launch.token or machine.id in names]


def _recorded(create: Callable[[], Any], record: Path) -> Any:
    try:
        return create()
    finally:
        record.touch()  # the listing's lag counts from the end of the call


def _age(record: Path) -> float:
    return max(time.time() - record.stat().st_mtime, 0.0) if record.exists() else float("inf")
