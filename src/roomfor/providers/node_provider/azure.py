"""Ray's Azure provider, with the additions of `Cloud`."""

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from azure.core.exceptions import HttpResponseError
from ray.autoscaler._private._azure.config import get_azure_sdk_function
from ray.autoscaler._private._azure.node_provider import AzureNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException

from roomfor.providers.node_provider.cloud import Cloud
from roomfor.providers.ssh import tags


class AzureMachines(Cloud, AzureNodeProvider):  # type: ignore[misc]
    def create_node(self, node_config: Mapping[str, Any], new_tags: Mapping[str, str], count: int) -> None:
        with _naming_refusals():
            self._create_node(node_config, new_tags, count)

    def terminate_node(self, node_id: str) -> None:
        deleting = copy.copy(self)
        deleting.cache_stopped_nodes = False
        AzureNodeProvider.terminate_node(self if self.can_stop(node_id) else deleting, node_id)

    def stopped_machines(self) -> dict[str, Mapping[str, str]]:
        return {
            name: machine["tags"]
            for name, machine in self.cached_nodes.items()
            if machine["status"].startswith("deallocat")
            if (machine["tags"] or {}).get(tags.CLUSTER) == self.cluster_name
        }

    def can_stop(self, node_id: str) -> bool:
        """What a refused launch leaves behind has never run, so it has nothing to keep."""
        machine = self.cached_nodes.get(node_id)
        never_ran = self.has_failed(node_id) and not machine["status"] and tags.SET_UP_HASH not in machine["tags"]
        return bool(self.cache_stopped_nodes) and not never_ran

    def restart(self, node_ids: Sequence[str], new_tags: Mapping[str, str]) -> None:
        machines, group = self.compute_client.virtual_machines, self.provider_config["resource_group"]
        update, start = (get_azure_sdk_function(client=machines, function_name=name) for name in ("update", "start"))
        with _naming_refusals():
            operations = []
            for node_id in node_ids:
                merged = {**self.node_tags(node_id), **new_tags}
                # Ray's `set_node_tags` does not wait, and Azure may refuse a start while an update runs.
                update(resource_group_name=group, vm_name=node_id, parameters={"tags": merged}).wait()
                operations.append(start(resource_group_name=group, vm_name=node_id))
            for operation in operations:
                operation.wait()

    def has_failed(self, node_id: str) -> bool:
        machine = self.cached_nodes.get(node_id)
        return machine is not None and machine["failed"] and machine["status"] not in ("starting", "running")

    def _extract_metadata(self, vm: Any) -> dict[str, Any]:
        return {**super()._extract_metadata(vm), "failed": str(vm.provisioning_state).lower() == "failed"}


@contextlib.contextmanager
def _naming_refusals() -> Iterator[None]:
    """An operation that Azure has rejected, or has ended in failure, will make no more machines."""
    try:
        yield
    except HttpResponseError as error:
        if (error.status_code or 0) >= 500:
            raise
        # A deployment's own message only says that some part of it failed.
        cause = error.error
        while cause is not None and cause.details:
            cause = cause.details[0]
        code, message = (cause.code, cause.message) if cause else (error.status_code, error.message)
        raise NodeLaunchException(str(code), str(message), None) from error
