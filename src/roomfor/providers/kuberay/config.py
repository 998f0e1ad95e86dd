"""KubeRay's manifests: a RayCluster, or the one inside a RayJob, RayService or RayCronJob."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import yaml
from msgspec import Struct

from roomfor.documents import Document, convert
from roomfor.errors import InputError
from roomfor.model.constraints import NO_LABELS, Labels
from roomfor.model.nodes import NodeType
from roomfor.model.record import MAX_COUNT, NonNegative
from roomfor.model.resources import CPU, GPU, MEMORY, NOTHING, OBJECT_STORE, UNIT, parse_amount, scale
from roomfor.providers.kuberay.accelerators import add_accelerators
from roomfor.providers.kuberay.hazards import SUSPENDED, is_suspended, warnings_about
from roomfor.providers.kuberay.manifest import at, find_cluster, ray_container
from roomfor.providers.placeholders import refuse_placeholders
from roomfor.providers.schema import Config, Draft, Settings, apply_settings, finish, repeated_key_warnings
from roomfor.spelling import near_spelling

SETTINGS_ANNOTATION = "roomfor/settings"
_START_PARAMETERS = {"num-cpus": CPU, "num-gpus": GPU, "memory": MEMORY, "object-store-memory": OBJECT_STORE}
_ACCELERATORS = {"google.com/tpu": "TPU", "aws.amazon.com/neuroncore": "neuron_cores"}
_GPU = re.compile(r".*gpu|nvidia\.com/mig-\d+g\.\d+gb")
_OTHER_GROUP_KEYS = ("replicas", "scaleStrategy", "template")
_BOOT_SECONDS, _JOIN_MINUTES = 60.0, 20.0
Part = TypeVar("Part", bound=Struct)


class _Group(Struct, frozen=True, rename="camel"):
    group_name: str
    min_replicas: int = 0
    max_replicas: int | None = None
    num_of_hosts: int = 1
    idle_timeout_seconds: NonNegative | None = None
    priority: int = 0
    suspend: bool = False
    labels: Labels = NO_LABELS
    resources: dict[str, Any] = {}
    ray_start_params: dict[str, Any] = {}


class _Options(Struct, frozen=True, rename="camel"):
    idle_timeout_seconds: NonNegative = 60
    upscaling_mode: str = "Default"


def read(document: Document) -> Config:
    manifest, spec = find_cluster(document)
    path, warnings = document.name, repeated_key_warnings(document)
    metadata = at(manifest, "metadata")
    settings = _settings(at(metadata, "annotations").get(SETTINGS_ANNOTATION), path)
    groups = spec.get("workerGroupSpecs") or []
    if not isinstance(groups, list):
        raise InputError(f"{path}: workerGroupSpecs must be a list of groups.")
    drafts = [_draft(group, f"{path}: workerGroupSpecs[{index}]", warnings) for index, group in enumerate(groups)]
    names = [draft.node_type.name for draft in drafts]
    for name in {name for name in names if names.count(name) > 1}:
        raise InputError(f"{path}: workerGroupSpecs: the groupName '{name}' is used more than once.")
    if not drafts:
        warnings.append("It has no workerGroupSpecs, so there is nothing to scale.")
    warnings += warnings_about(manifest, spec)
    suspension = f"The cluster is {SUSPENDED}" if is_suspended(manifest, spec) else None
    apply_settings(drafts, settings, f"{path}: {SETTINGS_ANNOTATION}")
    types = finish(drafts, settings, path, _BOOT_SECONDS)
    written = at(spec, "autoscalerOptions")
    options = _checked(written, _Options, f"{path}: autoscalerOptions")
    policy = replace(
        settings.policy(types, _JOIN_MINUTES, has_idle_timeout=written.get("idleTimeoutSeconds") is not None),
        default_idle_timeout_minutes=_Options().idle_timeout_seconds / 60,
        idle_timeout_minutes=options.idle_timeout_seconds / 60,
        upscaling_speed=1.0 if options.upscaling_mode == "Conservative" else None,
    )
    unused = (key for key, value in written.items() if value and key not in _Options.__struct_encode_fields__)
    ignored = {f"autoscalerOptions.{key}": "it configures Ray's own autoscaler container" for key in unused}
    if settings.agent:
        ignored[f"{SETTINGS_ANNOTATION}: agent"] = "on Kubernetes, the chart's DaemonSet runs the agent"
    name = str(metadata.get("name") or metadata.get("generateName") or "")
    namespace = str(metadata["namespace"]) if metadata.get("namespace") else None
    return Config(
        path, "kuberay", name, types, policy, settings, manifest, ignored, tuple(warnings), None, namespace, suspension
    )


def _settings(text: object, path: str) -> Settings:
    annotation = Document(
        f"{path}: {SETTINGS_ANNOTATION}", (text if isinstance(text, str) else yaml.dump(text)).encode()
    )
    return convert(annotation.single(), Settings, annotation.name) if annotation.values else Settings()


def _checked(written: Mapping[str, Any], kind: type[Part], place: str) -> Part:
    needed = {key: written[key] for key in kind.__struct_encode_fields__ if key in written}
    parameters = at(needed, "rayStartParams")
    used = {key: parameters[key] for key in (*_START_PARAMETERS, "resources") if key in parameters}
    refuse_placeholders(needed | {"rayStartParams": used}, "", place)
    return convert(needed, kind, place)


def _draft(written: object, place: str, warnings: list[str]) -> Draft:
    entry = at(written)
    for key in entry.keys() - {*_Group.__struct_encode_fields__, *_OTHER_GROUP_KEYS}:
        if advice := near_spelling(str(key), _Group.__struct_encode_fields__):
            raise InputError(f"{place}: unknown key '{key}'.{advice}")
    group = _checked(entry, _Group, place)
    for key, least in (("minReplicas", 0), ("maxReplicas", 0), ("numOfHosts", 1)):
        if not least <= int(entry.get(key, least)) < 2**31:
            raise InputError(f"{place}: {key} is {entry[key]}, but must be at least {least} and fit in 32 bits.")
    hosts = group.num_of_hosts
    # The API server fills in the largest 32-bit number for an absent maxReplicas.
    most = None if group.max_replicas is None or group.max_replicas * hosts > MAX_COUNT else group.max_replicas * hosts
    node_type = NodeType(
        group.group_name,
        NOTHING,
        min_workers=0 if group.suspend else min(group.min_replicas * hosts, MAX_COUNT),
        max_workers=most,
        labels=Labels({**_parameter_labels(group), **group.labels}),
        priority=group.priority,
        idle_timeout_minutes=None if group.idle_timeout_seconds is None else group.idle_timeout_seconds / 60,
        step=hosts,
        unavailable="its group is suspended" if group.suspend else None,
    )
    draft, pod = Draft(node_type, entry), at(entry, "template", "spec")
    for resource, value, origin, stated in _figures(group, pod, place):
        if resource not in draft.amounts:
            refuse_placeholders(value, origin, place)
            try:
                amount = parse_amount(resource, value)
            except ValueError as error:
                raise InputError(f"{place}: {origin}: {error}.") from error
            whole = math.ceil(amount / scale(resource)) * scale(resource)
            if whole or stated:
                draft.offer(resource, whole if resource in (CPU, GPU) else amount, origin, written=stated)
            if resource == CPU and whole != amount:
                warnings.append(
                    f"{group.group_name}: Ray rounds {value} CPU up to {whole // UNIT}, more than a pod has: "
                    f"4 pods hold only {4 * amount / UNIT:g} real cores."
                )
    if CPU not in draft.amounts:
        draft.offer(CPU, UNIT, "assumed, until a pod has joined")
        warnings.append(
            f"{group.group_name} states no CPU, so 1 is assumed until a pod has joined. Set a limit or num-cpus."
        )
    if group.suspend:
        warnings.append(f"{group.group_name} is suspended, so it has no pods. Set its suspend to false to use it.")
    add_accelerators(draft, pod, warnings)
    return draft


def _figures(group: _Group, pod: Mapping[str, Any], place: str) -> Iterator[tuple[str, object, str, bool]]:
    """Each resource, value, origin and whether it is stated for Ray, in the operator's order of precedence."""
    for resource, value in group.resources.items():
        yield _standard_name(resource.lower()) or resource, value, "resources", True
    for parameter, resource in _START_PARAMETERS.items():
        if group.ray_start_params.get(parameter) is not None:
            yield resource, group.ray_start_params[parameter], f"rayStartParams.{parameter}", True
    for resource, value in _custom_resources(group.ray_start_params.get("resources"), place).items():
        yield resource, value, "rayStartParams.resources", True
    for section in ("limits", "requests"):
        for key, value in at(ray_container(pod), "resources", section).items():
            name = _standard_name(str(key)) or _ACCELERATORS.get(key)
            if name is not None:
                yield name, value, f"{section}.{key}", False


def _standard_name(key: str) -> str | None:
    return GPU if _GPU.fullmatch(key) else {"cpu": CPU, "memory": MEMORY}.get(key)


def _custom_resources(written: object, place: str) -> dict[str, Any]:
    """JSON, in as many layers of quotes as a shell would need."""
    if written is None or isinstance(written, dict):
        return at(written)
    try:
        return dict(json.loads(str(written).strip().strip("'\"").replace("\\", "") or "{}"))
    except (ValueError, TypeError) as error:
        example = r"""'"{\"a\": 2}"'"""
        raise InputError(f"{place}: rayStartParams.resources is not quoted JSON such as {example}.") from error


def _parameter_labels(group: _Group) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in str(group.ray_start_params.get("labels") or "").strip("'\" ").split(","))
    return {key.strip(): value.strip() for key, equals, value in pairs if equals}
