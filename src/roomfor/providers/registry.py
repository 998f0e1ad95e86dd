"""The providers by name. Each is a folder, imported only when it is used, since most need an extra.

In the folder, `config` reads the provider's part of a config, and `provider.connect` gives the `Provider`.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.providers.base import Provider, Surroundings
from roomfor.providers.dialect import Dialect
from roomfor.providers.schema import Config


class _Entry(NamedTuple):
    folder: str
    dialect: str | None  # its class in `config`, if its configs are Ray's cluster YAML


_MANIFESTS = "kuberay"
_PROVIDERS = {
    "aws": _Entry("aws", "Aws"),
    "azure": _Entry("node_provider", "Azure"),
    "external": _Entry("node_provider", "External"),
    "gcp": _Entry("node_provider", "Gcp"),
    "local": _Entry("node_provider", "Local"),
    "process": _Entry("process", "Process"),
    _MANIFESTS: _Entry("kuberay", None),
}
RAY_YAML_TYPES = tuple(name for name, entry in _PROVIDERS.items() if entry.dialect)


def dialect(name: str) -> Dialect:
    """`name` is one of `RAY_YAML_TYPES`."""
    found: Dialect = getattr(_module(name, "config"), str(_PROVIDERS[name].dialect))()
    return found


def read_manifest(document: Document) -> Config:
    config: Config = _module(_MANIFESTS, "config").read(document)
    return config


def on_kubernetes(config: Config) -> bool:
    return config.provider == _MANIFESTS


def connect(config: Config, surroundings: Surroundings) -> Provider:
    provider: Provider = _module(config.provider, "provider").connect(config, surroundings)
    return provider


def reconfigure(provider: Provider, old: Config, new: Config) -> None:
    """`InputError`, and no change, if `new` cannot be used or is for another fleet, whose machines we do not know."""
    identities = {
        "provider": (old.provider, new.provider),
        "cluster's name": (old.cluster_name, new.cluster_name),
        "location": (old.location, new.location),
        "namespace": (old.namespace, new.namespace),
    }
    for what, (before, after) in identities.items():
        if before != after:
            raise InputError(
                f"{new.path}: the {what} has changed from {before} to {after}, which is another fleet. "
                "Undo that, or restart `roomfor autoscale`."
            )
    provider.reconfigure(new)


def _module(name: str, part: str) -> ModuleType:
    return import_module(f"roomfor.providers.{_PROVIDERS[name].folder}.{part}")
