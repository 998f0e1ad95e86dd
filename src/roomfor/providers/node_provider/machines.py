"""Makes the NodeProvider that a config names. The set-up process makes its own in the same way."""

import copy
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from ray.autoscaler._private.providers import _get_node_provider_cls

# roomfor's subclasses of Ray's own providers. Each is imported only when it is used, since it needs its cloud's SDK.
_SUBCLASSES = {
    "LocalNodeProvider": ("fixed_hosts", "FixedHosts"),
    "AzureNodeProvider": ("azure", "AzureMachines"),
    "GCPNodeProvider": ("gcp", "GcpMachines"),
}


def create(cluster: Mapping[str, Any]) -> Any:
    kind = _get_node_provider_cls(cluster["provider"])
    if kind.__module__.startswith("ray.") and kind.__name__ in _SUBCLASSES:
        module, name = _SUBCLASSES[kind.__name__]
        kind = getattr(import_module(f"roomfor.providers.node_provider.{module}"), name)
    return kind(copy.deepcopy(cluster["provider"]), str(cluster["cluster_name"]))


def node_provider(cluster: Mapping[str, Any], addresses: Mapping[str, str]) -> Any:
    provider = create(cluster)
    provider.non_terminated_nodes({})  # many answer for a node only from their latest listing
    return provider
