"""EC2 as Ray's updater sees it. All machines of one set-up process share its calls, so that EC2 does not throttle."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from ray.autoscaler.node_provider import NodeProvider

from roomfor.providers.aws import ec2

_LISTING_SECONDS, _BATCH_SECONDS = 5.0, 0.5
_MOST_IN_A_BATCH = 200


def node_provider(cluster: Mapping[str, Any], addresses: Mapping[str, str]) -> "Ec2Machines":
    return Ec2Machines(ec2.client(cluster["provider"]), str(cluster["cluster_name"]), addresses)


class Ec2Machines(NodeProvider):  # type: ignore[misc]
    def __init__(self, client: Any, cluster_name: str, addresses: Mapping[str, str]) -> None:
        super().__init__({}, cluster_name)
        self._client, self._addresses = client, addresses
        self._listing_lock, self._batches_lock = threading.Lock(), threading.Lock()
        self._listed: dict[str, ec2.Described] = {}
        self._listed_at = float("-inf")
        self._batches: dict[frozenset[tuple[str, str]], tuple[list[str], Future[None]]] = {}

    def internal_ip(self, node_id: str) -> str:
        return self._addresses[node_id]

    def is_terminated(self, node_id: str) -> bool:
        return self._described(node_id)["State"]["Name"] not in ("pending", "running")

    def node_tags(self, node_id: str) -> dict[str, str]:
        return ec2.tags_of(self._described(node_id))

    def set_node_tags(self, node_id: str, tags: Mapping[str, str]) -> None:
        """The first thread with some tags waits for others with the same, and writes for them all."""
        key = frozenset(tags.items())
        with self._batches_lock:
            first = key not in self._batches
            ids, written = self._batches.setdefault(key, ([], Future()))
            ids.append(node_id)
        if first:
            time.sleep(_BATCH_SECONDS)
            with self._batches_lock:
                del self._batches[key]
            try:
                for start in range(0, len(ids), _MOST_IN_A_BATCH):
                    self._client.create_tags(Resources=ids[start : start + _MOST_IN_A_BATCH], Tags=ec2.as_tags(tags))
                written.set_result(None)
            except Exception as error:
                written.set_exception(error)
        written.result()

    def _described(self, node_id: str) -> ec2.Described:
        """`KeyError` while EC2 does not list it yet."""
        with self._listing_lock:
            if time.monotonic() - self._listed_at >= _LISTING_SECONDS:
                try:
                    listed = ec2.instances(self._client, {ec2.CLUSTER_TAG: self.cluster_name})
                    self._listed |= {each["InstanceId"]: each for each in listed}
                finally:
                    self._listed_at = time.monotonic()
            return self._listed[node_id]
