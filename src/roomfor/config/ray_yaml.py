"""Ray's cluster YAML, in every style that `ray up` has accepted."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from roomfor.config.ray_keys import check_keys
from roomfor.documents import Document, convert
from roomfor.errors import InputError
from roomfor.model.constraints import NO_LABELS, Labels
from roomfor.model.nodes import NodeType
from roomfor.model.record import Count, NonNegative, Record
from roomfor.model.resources import CPU, GPU, MEMORY, NOTHING, Amounts
from roomfor.providers import registry
from roomfor.providers.dialect import DEFAULT_HEAD, Dialect, PartlyRead
from roomfor.providers.placeholders import PLACEHOLDER, refuse_placeholders
from roomfor.providers.schema import (
    SETTINGS,
    Config,
    Draft,
    Settings,
    finish,
    head_offering,
    repeated_key_warnings,
)
from roomfor.spelling import near_spelling

_LEGACY_HEAD, _LEGACY_WORKER = "ray-legacy-head-node-type", "ray-legacy-worker-node-type"
_HELM_SECTIONS = ("head", "worker", "additionalWorkerGroups", "ray-cluster")
Part = TypeVar("Part", bound=Record)


class _Type(Record, frozen=True):
    resources: Amounts = NOTHING
    labels: Labels = NO_LABELS
    min_workers: Count = 0
    max_workers: Count | None = None
    idle_timeout_s: NonNegative | None = None
    priority: int = 0


class _Cluster(Record, frozen=True):
    """The defaults are Ray's."""

    cluster_name: str | int = "default"
    max_workers: Count = 2
    upscaling_speed: NonNegative = 1.0
    idle_timeout_minutes: NonNegative = 5.0


def read(document: Document) -> Config:
    written, path = _mapping(document.single(), "the file", document), document.name
    provider = _provider(written, document)
    dialect = registry.dialect(provider)
    _mapping(listed := written.get("available_node_types", {}), "available_node_types", document)
    for name, entry in listed.items():
        place = f"available_node_types.{name}"
        entry = _mapping({} if entry is None else entry, place, document)
        listed[name] = entry | {"node_config": _mapping(entry.get("node_config", {}), f"{place}.node_config", document)}
    has_timeout = "idle_timeout_minutes" in written
    written = dialect.prepare(written, path)
    ignored, warnings = check_keys(written, dialect, path), repeated_key_warnings(document)
    cluster = _part(document, written, _Cluster, "")
    in_effect = {key: written["provider"].get(key) for key in SETTINGS if f"provider.{key}" not in ignored}
    settings = _part(document, in_effect, Settings, "provider")
    written = _with_node_types(written, dialect, cluster, document) | {"cluster_name": str(cluster.cluster_name)}
    entries, head = written["available_node_types"], written["head_node_type"]

    drafts = [_draft(str(name), entry, name == head, cluster, document) for name, entry in entries.items()]
    workers = [draft for draft in drafts if draft.node_type.name != head or draft.node_type.max_workers]
    _check_caps(workers, cluster, "max_workers" in written, path, warnings)
    head_draft = next((draft for draft in drafts if draft.node_type.name == head), None)
    workers = dialect.complete(PartlyRead(path, written, settings, drafts, workers, warnings, head_draft))
    types = finish(workers, settings, path, dialect.boot_seconds)
    policy = replace(
        settings.policy(types, dialect.join_minutes, has_idle_timeout=has_timeout),
        max_workers=cluster.max_workers,
        idle_timeout_minutes=cluster.idle_timeout_minutes,
        upscaling_speed=cluster.upscaling_speed,
        listing_lag_seconds=dialect.listing_lag_seconds,
        head=head_offering(head_draft) if head_draft else None,
    )
    name, location = str(cluster.cluster_name), dialect.location(written["provider"])
    return Config(path, provider, name, types, policy, settings, written, ignored, tuple(warnings), location)


def blame_template(document: Document, error: InputError) -> InputError:
    """Placeholders often make a template invalid YAML, and then they are the cause to name."""
    if (line := re.search(r", line (\d+): not valid YAML", str(error))) is not None:
        text = document.data.decode().splitlines()[int(line[1]) - 1 :][:1]
        if found := PLACEHOLDER.search("".join(text)[:500]):
            return InputError(
                f"{document.name}, line {line[1]}: the template placeholder {found[0]} is not valid YAML. "
                "Render the template first."
            )
    return error


def _mapping(value: object, place: str, document: Document) -> dict[str, Any]:
    """A key with no value counts as absent."""
    if not isinstance(value, dict):
        refuse_placeholders(value, place, document.name)
        raise InputError(f"{document.name}: {place} must be a mapping of keys to values, not {value!r:.40}.")
    return {key: inner for key, inner in value.items() if inner is not None}


def _provider(written: dict[str, Any], document: Document) -> str:
    if "provider" not in written:
        if any(isinstance(written.get(key), dict) for key in _HELM_SECTIONS):
            raise InputError(
                f"{document.name} looks like values for KubeRay's ray-cluster chart. What they leave out depends on "
                "the chart's version, so give the RayCluster that Helm makes of them:\n"
                f"  helm template RELEASE kuberay/ray-cluster -f {shlex.quote(document.name)} > raycluster.yaml\n"
                "or, once it is installed: helm get manifest RELEASE > raycluster.yaml"
            )
        misspelt = next((key for key in written if near_spelling(str(key), ["provider"])), None)
        cause = f"unknown key '{misspelt}'. Did you mean 'provider'?" if misspelt else "'provider' is missing."
        raise InputError(f"{document.name}: {cause} A config is Ray's cluster YAML, or a RayCluster manifest.")
    written["provider"] = _mapping(written["provider"], "provider", document)
    kind = written["provider"].get("type")
    refuse_placeholders(kind, "provider.type", document.name)
    if (known := str(kind).strip().lower()) in registry.RAY_YAML_TYPES:
        written["provider"]["type"] = known
        return known
    cause = "it is missing" if kind is None else f"roomfor has no '{kind}' provider"
    raise InputError(
        f"{document.name}: provider.type: {cause}.{near_spelling(str(kind), registry.RAY_YAML_TYPES)} "
        f"The types are {', '.join(registry.RAY_YAML_TYPES)}. For KubeRay, give the RayCluster manifest itself."
    )


def _part(document: Document, written: Mapping[str, Any], kind: type[Part], place: str) -> Part:
    """The keys that `kind` has, checked."""
    needed = {key: written[key] for key in kind.__struct_fields__ if written.get(key) is not None}
    refuse_placeholders(needed | {"cluster_name": None}, place, document.name)
    return convert(needed, kind, f"{document.name}: {place}" if place else document.name)


def _with_node_types(
    written: dict[str, Any], dialect: Dialect, cluster: _Cluster, document: Document
) -> dict[str, Any]:
    types, head = written.get("available_node_types"), written.get("head_node_type")
    if types is None:
        default = dialect.default_types(document.name)
        if "head_node" in written or "worker_nodes" in written:
            limits = {"min_workers": written.get("min_workers"), "max_workers": cluster.max_workers}
            types = {
                _LEGACY_HEAD: _legacy_type(written, "head_node", {}, document) or default.head,
                _LEGACY_WORKER: _legacy_type(written, "worker_nodes", limits, document) or default.worker,
            }
            head = _LEGACY_HEAD
        else:
            types = {default.head_name: default.head, default.worker_name: default.worker}
    if head is None:
        head = next((name for name in (DEFAULT_HEAD, "ray_head_default", "head") if name in types), None)
        if head is None and dialect.has_machines:
            raise InputError(f"{document.name}: head_node_type is missing. Name one of: {', '.join(map(str, types))}.")
    elif str(head) not in map(str, types):
        advice = near_spelling(str(head), map(str, types)) or " List it under available_node_types."
        raise InputError(f"{document.name}: head_node_type: unknown node type '{head}'.{advice}")
    named = {str(name): entry for name, entry in types.items()}
    return written | {"available_node_types": named, "head_node_type": head and str(head)}


def _legacy_type(written: dict[str, Any], key: str, limits: dict[str, Any], document: Document) -> dict[str, Any]:
    node_config = _mapping(written.get(key, {}), key, document)
    return node_config and {"resources": node_config.pop("resources", {}), "node_config": node_config, **limits}


def _draft(name: str, entry: Mapping[str, Any], is_head: bool, cluster: _Cluster, document: Document) -> Draft:
    if is_head and not entry.get("max_workers"):
        return Draft(NodeType(name, NOTHING, max_workers=0), entry)  # the head's own figures come from the live node
    read = _part(document, entry, _Type, f"available_node_types.{name}")
    node_type = NodeType(
        name,
        NOTHING,
        min_workers=read.min_workers,
        max_workers=cluster.max_workers if read.max_workers is None else read.max_workers,
        labels=read.labels,
        priority=read.priority,
        idle_timeout_minutes=None if read.idle_timeout_s is None else read.idle_timeout_s / 60,
    )
    draft = Draft(node_type, entry)
    for resource, amount in read.resources.items():
        draft.offer(resource, amount, "resources", written=True)
    return draft


def _check_caps(workers: list[Draft], cluster: _Cluster, stated: bool, path: str, warnings: list[str]) -> None:
    cap = f"max_workers, {cluster.max_workers}" + ("" if stated else " (Ray's default)")
    if (least := sum(draft.node_type.min_workers for draft in workers)) > cluster.max_workers:
        raise InputError(f"{path}: the min_workers add up to {least}, which is above {cap}.")
    if not stated and sum(draft.node_type.max_workers or 0 for draft in workers) > cluster.max_workers:
        warnings.append(f"The whole cluster is held to {cap}. Set max_workers at the top of the file.")
    for draft in workers:
        for resource in draft.written - {CPU, GPU, MEMORY}:
            if meant := next(
                (each for each in (CPU, GPU, MEMORY) if resource.lower() in (each.lower(), f"{each.lower()}s")), None
            ):
                warnings.append(
                    f"{draft.node_type.name}: '{resource}' is a custom resource to Ray. Did you mean '{meant}'?"
                )
