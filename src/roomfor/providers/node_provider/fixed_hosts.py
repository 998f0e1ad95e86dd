"""Ray's `local` provider. It keeps which hosts are in use in a file, which Ray's own autoscaler reads too."""

import json
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock
from ray.autoscaler._private.local.config import get_lock_path, get_state_path
from ray.autoscaler._private.local.node_provider import ClusterState, LocalNodeProvider
from ray.autoscaler.node_provider import NodeProvider

from roomfor.providers.ssh import tags


class FixedHosts(LocalNodeProvider):  # type: ignore[misc]
    def __init__(self, provider_config: dict[str, Any], cluster_name: str) -> None:
        NodeProvider.__init__(self, provider_config, cluster_name)
        self.state, self.use_coordinator = _Record(provider_config, cluster_name), False

    def create_node(self, node_config: Mapping[str, Any], new_tags: Mapping[str, str], count: int) -> None:
        """Ray's always takes the first free host, so one that is broken would keep all those after it unused."""

        def last_failure(host: str) -> tuple[bool, str]:
            old = hosts[host]["tags"]
            failed = old.get(tags.STATUS, tags.SET_UP) != tags.SET_UP
            return failed, old.get(tags.TOKEN, "") if failed else ""  # a token begins with its time

        with self.state.lock, self.state.file_lock:
            hosts = self.state.get()
            free = [host for host in self.provider_config["worker_ips"] if hosts[host]["state"] == "terminated"]
            for host in sorted(free, key=last_failure)[:count]:
                self.state.put(host, {"tags": dict(new_tags), "state": "running"})


class _Record(ClusterState):  # type: ignore[misc]
    """Ray's class rewrites the file as it opens it, without the hosts that its config lacks, even if they are at work.

    This one writes only when a host is taken or freed, so a dry run changes nothing, and it drops no host.
    """

    def __init__(self, provider_config: Mapping[str, Any], cluster_name: str) -> None:
        self.save_path = get_state_path(cluster_name)
        Path(self.save_path).parent.mkdir(parents=True, exist_ok=True)
        self.lock, self.file_lock = threading.RLock(), FileLock(get_lock_path(cluster_name))
        self._head = provider_config["head_ip"]
        self._kinds = dict.fromkeys(provider_config["worker_ips"], "worker") | {self._head: "head"}

    def get(self) -> dict[str, Any]:
        with self.lock, self.file_lock:
            recorded = json.loads(Path(self.save_path).read_text()) if Path(self.save_path).exists() else {}
        if recorded.get(self._head, {}).get("tags", {}).get(tags.KIND) != "head":
            recorded = {}  # as in Ray: with another head, it is the record of an earlier cluster
        free = {host: {"tags": {tags.KIND: kind}, "state": "terminated"} for host, kind in self._kinds.items()}
        return {**free, **recorded}
