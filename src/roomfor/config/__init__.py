"""Ray's cluster YAML and KubeRay's manifests, read into one form."""

import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from roomfor.config import ray_yaml
from roomfor.config.prices import LivePrices
from roomfor.core.scaling.overlay import with_policy
from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.snapshot import Snapshot
from roomfor.providers import registry
from roomfor.providers.schema import Config, WorkerType

__all__ = ["Config", "WorkerType", "apply", "applying", "load"]


def load(path: str | Path) -> Config:
    """For AWS this asks EC2 what each instance type has, unless the answer is cached."""
    document = Document.read(path)
    try:
        values = document.values
    except InputError as error:
        raise ray_yaml.blame_template(document, error) from error
    is_manifest = any(isinstance(value, dict) and "kind" in value for value in values)
    return registry.read_manifest(document) if is_manifest else ray_yaml.read(document)


def apply(config: Config, snapshot: Snapshot) -> Snapshot:
    """The snapshot, with the config's node types, caps and budget in place of its own."""
    applied = with_policy(snapshot, config.policy)
    if not config.suspension:
        return applied
    # Not in the policy: `autoscale` reads the live cluster, which may have been admitted since the file was saved.
    types = tuple(replace(each, unavailable="the cluster is suspended") for each in applied.node_types)
    return replace(applied, node_types=types, warnings=(*applied.warnings, config.suspension))


def applying(config: Config) -> Callable[[Snapshot], Snapshot]:
    """`apply` for a series of snapshots, with the cloud's prices kept up to date."""
    prices = LivePrices()

    def apply_latest(snapshot: Snapshot) -> Snapshot:
        applied = apply(prices.applied_to(config, time.time()), snapshot)
        return replace(applied, warnings=(*applied.warnings, *prices.warnings))

    return apply_latest
