"""Makes the NodeProvider that a config names. The set-up process makes its own in the same way."""

import copy
from collections.abc import Mapping
from typing import Any

from ray.autoscaler._private.local.node_provider import LocalNodeProvider
from ray.autoscaler._private.providers import _get_node_provider_cls

from roomfor.providers.ssh import tags


def create(cluster: Mapping[str, Any]) -> Any:
    kind = _get_node_provider_cls(cluster["provider"])
    return (_FixedHosts if kind is LocalNodeProvider else kind)(
        copy.deepcopy(cluster["provider"]), str(cluster["cluster_name"])
    )


def node_provider(cluster: Mapping[str, Any], addresses: Mapping[str, str]) -> Any:
    provider = create(cluster)
    provider.non_terminated_nodes({})  # many answer for a node only from their latest listing
    return provider


class _FixedHosts(LocalNodeProvider):  # type: ignore[misc]
    """Ray's always takes the first free host, so one that is broken would keep all those after it unused."""

    def create_node(self, node_config: Mapping[str, Any], new_tags: Mapping[str, str], count: int) -> None:
        def last_failure(host: str) -> tuple[bool, str]:
            old = hosts[host]["tags"]
            failed = old.get(tags.STATUS, tags.SET_UP) != tags.SET_UP
            return failed, old.get(tags.TOKEN, "") if failed else ""  # a token begins with its time

        with self.state.lock, self.state.file_lock:
            hosts = self.state.get()
            free = [host for host in self.provider_config["worker_ips"] if hosts[host]["state"] == "terminated"]
            for host in sorted(free, key=last_failure)[:count]:
                self.state.put(host, {"tags": dict(new_tags), "state": "running"})
