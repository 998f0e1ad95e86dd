"""Ray's `BatchingNodeProvider`, which is told how many workers of each type to have, and keeps no tags."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from roomfor.core.scaling.fleet import Instance, Launch, Launched, Refused
from roomfor.providers.base import ProviderError, prepare_folder
from roomfor.providers.node_provider.calls import cause
from roomfor.providers.ssh import tags


class _Target(NamedTuple):
    workers: int
    until: float  # by when the listing should show them


class Batches:
    """Each listing starts a new request from the workers that it shows, and `post_process` sends that request.

    So a request must ask again for the workers that are not listed yet, or it would take them back.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._targets: dict[str, _Target] = {}  # by type

    def awaited(self, provider: Any) -> Iterator[Instance]:
        """Stand-ins for the workers that have been asked for, and that the latest listing lacks."""
        for type_name, count in self._unlisted(provider).items():
            for number in range(count):
                yield Instance(f"{type_name}-awaited-{number}", type_name, "requested", note="requested")

    def launch(self, provider: Any, launch: Launch, listing_lag: float) -> Launched | Refused:
        """A token stands for a number of workers, which a file records. Asking for that number twice does no harm."""
        self._list(provider)
        record = self._folder / launch.token
        have = provider.cur_num_workers()[launch.type] + self._unlisted(provider)[launch.type]
        try:
            prepare_folder(self._folder)
            if not (record.exists() and record.read_text()):
                record.write_text(str(have + launch.count))
            wanted = max(int(record.read_text()), have)
        except OSError as error:
            return Refused(f"cannot record the launch in {self._folder}: {error.strerror}", "type")
        unlisted = self._unlisted(provider) + Counter({launch.type: wanted - have})
        self._send(provider, unlisted, ())
        self._targets[launch.type] = _Target(wanted, time.time() + listing_lag)
        return Launched(launch.count)

    def terminate(self, provider: Any, instances: Sequence[Instance]) -> None:
        listed = {str(node_id): node_id for node_id in self._list(provider)}
        going = [each for each in instances if each.id in listed]
        withdrawn = [each for each in instances if each.state == "requested"]
        unlisted = self._unlisted(provider) - Counter(each.type for each in withdrawn)
        self._send(provider, unlisted, [listed[each.id] for each in going])
        for type_name, count in Counter(each.type for each in (*going, *withdrawn)).items():
            if target := self._targets.get(type_name):
                self._targets[type_name] = target._replace(workers=target.workers - count)

    def _unlisted(self, provider: Any) -> Counter[str]:
        listed = provider.cur_num_workers()
        self._targets = {
            name: target
            for name, target in self._targets.items()
            if target.workers > listed[name] and time.time() < target.until
        }
        return Counter({name: target.workers - listed[name] for name, target in self._targets.items()})

    def _list(self, provider: Any) -> list[Any]:
        try:
            listed, is_safe = list(provider.non_terminated_nodes({})), provider.safe_to_scale()
        except Exception as error:
            raise ProviderError(f"Cannot list the provider's machines: {cause(error)}.") from error
        if not is_safe:
            raise ProviderError("The provider is still carrying out an earlier request.")
        return listed

    def _send(self, provider: Any, more: Counter[str], going: Sequence[Any]) -> None:
        try:
            for type_name, count in more.items():
                provider.create_node({}, {tags.KIND: "worker", tags.TYPE: type_name}, count)
            provider.terminate_nodes(list(going))
            provider.post_process()
        except Exception as error:
            raise ProviderError(f"Cannot send the provider a scale request: {cause(error)}.") from error
