"""Finding one's way in KubeRay's manifests."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from roomfor.documents import Document
from roomfor.errors import InputError

Object = Mapping[str, Any]
Patch = list[dict[str, Any]]

_SPEC_PATHS = ((), ("rayClusterSpec",), ("rayClusterConfig",), ("jobTemplate", "rayClusterSpec"))
_KINDS = ("RayCluster", "RayJob", "RayService", "RayCronJob")


class Owner(NamedTuple):
    kind: str
    name: str


def at(value: object, *keys: str) -> dict[str, Any]:
    """The mapping at a path, without its empty keys, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return {key: inner for key, inner in value.items() if inner is not None} if isinstance(value, dict) else {}


def entries(value: object, key: str) -> list[dict[str, Any]]:
    """The mappings in a list, or none."""
    listed = at(value).get(key)
    return [at(each) for each in listed] if isinstance(listed, list) else []


def ray_container(pod_spec: object) -> dict[str, Any]:
    return next(iter(entries(pod_spec, "containers")), {})


def owner_of(manifest: Object) -> Owner | None:
    """The RayService or RayJob that made this RayCluster, or that the manifest itself is."""
    metadata = at(manifest, "metadata")
    for each in ({"kind": manifest.get("kind"), "name": metadata.get("name")}, *entries(metadata, "ownerReferences")):
        if each.get("kind") in ("RayService", "RayJob"):
            return Owner(str(each["kind"]), str(each.get("name")))
    return None


def find_cluster(document: Document) -> tuple[dict[str, Any], dict[str, Any]]:
    """The one Ray object in a file, and the RayCluster spec within it."""
    path = document.name
    objects: list[Any] = []
    for value in document.values:
        objects += value["items"] if isinstance(at(value).get("items"), list) else [value]
    found = [each for each in objects if at(each).get("kind") in _KINDS]
    if len(found) != 1:
        names = ", ".join(
            f"{at(each).get('kind')} {at(each, 'metadata').get('name')}" for each in (found or objects)[:8]
        )
        cause = f"{len(found)} Ray clusters" if found else "no RayCluster, RayJob or RayService"
        raise InputError(f"{path} holds {cause}: {names}. Give a file with exactly one.")
    (manifest,) = found
    if str(manifest.get("apiVersion")).startswith("cluster.ray.io/"):
        raise InputError(
            f"{path}: cluster.ray.io/v1 is the RayCluster of Ray's legacy operator, which roomfor has no provider for. "
            "It scales KubeRay's ray.io/v1."
        )
    for keys in _SPEC_PATHS:
        if (spec := at(manifest, "spec", *keys)).keys() & {"headGroupSpec", "workerGroupSpecs"}:
            for key in spec.keys() - {"workerGroupSpecs"}:
                if re.fullmatch("worker_?group_?(spec)?s?", str(key), re.IGNORECASE):
                    raise InputError(f"{path}: unknown key '{key}'. Did you mean 'workerGroupSpecs'?")
            return manifest, spec
    selects = "clusterSelector" in at(manifest, "spec")
    cause = (
        "uses an existing cluster (clusterSelector) and has no rayClusterSpec" if selects else "has no headGroupSpec"
    )
    raise InputError(
        f"{path}: this {manifest['kind']} {cause}. Give the RayCluster: kubectl get raycluster NAME -o yaml."
    )
