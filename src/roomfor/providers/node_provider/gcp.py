"""Ray's GCP provider, with the additions of `Cloud`."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from googleapiclient.errors import HttpError
from ray.autoscaler._private.gcp.node import GCPComputeNode, GCPNodeType, GCPTPUNode
from ray.autoscaler._private.gcp.node_provider import GCPNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException

from roomfor.providers.node_provider.cloud import Cloud
from roomfor.providers.ssh import tags

_STOPPED = ("TERMINATED", "STOPPED")  # Compute Engine's word for it, and that of the TPU API


class GcpMachines(Cloud, GCPNodeProvider):  # type: ignore[misc]
    def __init__(self, provider_config: dict[str, Any], cluster_name: str) -> None:
        super().__init__(provider_config | {"cache_stopped_nodes": False}, cluster_name)
        self._stops = bool(provider_config.get("cache_stopped_nodes"))  # unlike on AWS and Azure, off by default
        self._stopped: dict[str, Any] = {}

    def non_terminated_nodes(self, tag_filters: Mapping[str, str]) -> list[str]:
        """Ray's own reads only the first page, of 500 machines."""
        with self.lock:
            ours = [node for node in self._all_machines() if node.get_labels().get(tags.CLUSTER) == self.cluster_name]
            self._stopped = {node["name"]: node for node in ours if node.get(node.STATUS_FIELD) in _STOPPED}
            self.cached_nodes = {node["name"]: node for node in ours if not node.is_terminated()}
            return [
                name for name, node in self.cached_nodes.items() if tag_filters.items() <= node.get_labels().items()
            ]

    def create_node(self, base_config: Mapping[str, Any], new_tags: Mapping[str, str], count: int) -> Any:
        with _naming_refusals():
            return super().create_node(base_config, new_tags, count)

    def terminate_node(self, node_id: str) -> None:
        resource = self._get_resource_depending_on_node_name(node_id)
        self.non_terminated_nodes({})
        if node_id in self.cached_nodes:
            (resource.stop_instance if self.can_stop(node_id) else resource.delete_instance)(node_id=node_id)

    def stopped_machines(self) -> dict[str, Mapping[str, str]]:
        return {name: node.get_labels() for name, node in self._stopped.items()}

    def can_stop(self, node_id: str) -> bool:
        """GCP stops neither a TPU slice of several hosts nor a spot TPU."""
        node = self.cached_nodes.get(node_id) or self._stopped.get(node_id)
        if isinstance(node, GCPTPUNode):
            scheduling = node.get("schedulingConfig", {})
            return (
                self._stops and node.num_workers <= 1 and not (scheduling.get("preemptible") or scheduling.get("spot"))
            )
        return self._stops

    def restart(self, node_ids: Sequence[str], new_tags: Mapping[str, str]) -> None:
        with _naming_refusals():
            operations = []
            for node_id in node_ids:
                resource = self._get_resource_depending_on_node_name(node_id)
                resource.set_labels(resource.get_instance(node_id), dict(new_tags))
                operations.append((resource, resource.start_instance(node_id, wait_for_operation=False)))
            for resource, operation in operations:
                resource.wait_for_operation(operation)

    def _all_machines(self) -> Iterator[Any]:
        compute = self.resources[GCPNodeType.COMPUTE]
        # The hosts of a TPU also show as machines of Compute Engine, with this label.
        wanted = f"(labels.{tags.CLUSTER} = {self.cluster_name}) AND (NOT labels.tpu_cores:*)"
        query = {"project": compute.project_id, "zone": compute.availability_zone, "filter": wanted}
        for page in _pages(compute, compute.resource.instances(), query):
            yield from (GCPComputeNode(item, compute) for item in page.get("items", ()))
        if tpus := self.resources.get(GCPNodeType.TPU):
            for page in _pages(tpus, tpus.resource.projects().locations().nodes(), {"parent": tpus.path}):
                yield from (GCPTPUNode(item, tpus) for item in page.get("nodes", ()))


def _pages(resource: Any, collection: Any, query: Mapping[str, str]) -> Iterator[Mapping[str, Any]]:
    while True:
        page = collection.list(**query).execute(http=resource.get_new_authorized_http(resource.resource._http))
        yield page
        if not page.get("nextPageToken"):
            return
        query = {**query, "pageToken": page["nextPageToken"]}


@contextlib.contextmanager
def _naming_refusals() -> Iterator[None]:
    """A request that GCP has rejected, or an operation that has ended in failure, will make no more machines."""
    try:
        yield
    except HttpError as error:
        if error.resp.status >= 500:
            raise
        raise NodeLaunchException(str(error.resp.status), error.reason, None) from error
    except Exception as error:
        if not (error.args and isinstance(error.args[0], dict)):  # Ray raises a failed operation's `error` as it is
            raise
        cause = error.args[0].get("errors", error.args)[0]
        raise NodeLaunchException(str(cause.get("code")), str(cause.get("message")), None) from error
