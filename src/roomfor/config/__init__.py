"""Ray's cluster YAML and KubeRay's manifests, read into one form."""

from pathlib import Path

from roomfor.config import ray_yaml
from roomfor.core.scaling.overlay import with_policy
from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.snapshot import Snapshot
from roomfor.providers import registry
from roomfor.providers.schema import Config, WorkerType

__all__ = ["Config", "WorkerType", "apply", "load"]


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
    return with_policy(snapshot, config.policy)
