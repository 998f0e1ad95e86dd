"""Ray's cluster YAML of type local, gcp, azure or external. No cloud is asked: sizes are written, or learnt."""

import copy
import importlib.util
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from roomfor.documents import Document, convert
from roomfor.errors import InputError, MissingExtraError
from roomfor.model.record import Count
from roomfor.model.resources import CPU, GPU, UNIT, Resources
from roomfor.providers.dialect import DefaultTypes, Dialect, PartlyRead
from roomfor.providers.placeholders import refuse_placeholders
from roomfor.providers.schema import Config, Draft, apply_settings
from roomfor.providers.ssh.head import HEADS_CONFIG

_LOCAL_TYPE = "local.cluster.node"
_SLICES = (
    "As in Ray, a TPU slice is planned and launched as one node with the written resources. "
    "Once it has joined, each of its hosts counts against the caps."
)


class NodeProviderDialect(Dialect):
    used_keys = None
    locks_during_calls: ClassVar[bool] = False  # its NodeProvider answers nothing while it creates or terminates

    def complete(self, file: PartlyRead) -> list[Draft]:
        for draft in file.drafts:
            draft.hardware = self.hardware(draft.definition["node_config"])
        apply_settings(file.drafts, file.settings, f"{file.path}: provider")
        for draft in file.workers:
            self.size(draft, file.warnings)
            if CPU not in draft.amounts:
                draft.offer(CPU, UNIT, "assumed, until a worker has joined")
                if not draft.node_type.min_workers:
                    file.warnings.append(
                        f"{draft.node_type.name} states no CPU, so until a worker has joined it is taken to have one, "
                        "and no GPU unless that is stated. Write its resources under available_node_types."
                    )
        return file.workers

    def hardware(self, node_config: Mapping[str, Any]) -> str | None:
        return None

    def size(self, draft: Draft, warnings: list[str]) -> None:
        """Adds what the names in `node_config` give away."""

    def as_on_head(self, config: Config) -> dict[str, Any]:
        """The config that the NodeProvider gets."""
        return dict(config.written)


class External(NodeProviderDialect):
    listing_lag_seconds = 60.0

    def prepare(self, written: dict[str, Any], path: str) -> dict[str, Any]:
        if not re.fullmatch(r"\w+(\.\w+)+", str(written["provider"].get("module"))):
            raise InputError(f"{path}: provider.module must name a NodeProvider class, such as my_cloud.Provider.")
        return written


class _Hosts(Struct):
    head_ip: str
    worker_ips: list[str]


class _Limits(Struct):
    min_workers: Count | None = None
    max_workers: Count | None = None


class Local(NodeProviderDialect):
    boot_seconds = 30.0

    def prepare(self, written: dict[str, Any], path: str) -> dict[str, Any]:
        """All hosts are of one type. As in Ray, all of them run unless min_workers says otherwise."""
        limits = convert(written, _Limits, path)
        if "coordinator_address" in written["provider"]:
            if limits.max_workers is None:
                raise InputError(f"{path}: max_workers is needed with provider.coordinator_address.")
            most, least = limits.max_workers, limits.min_workers or 0
        else:
            hosts = _host_count(written["provider"], path)
            most = hosts if limits.max_workers is None else min(limits.max_workers, hosts)
            least = most if limits.min_workers is None else min(limits.min_workers, hosts)
        types = written.get("available_node_types") or {_LOCAL_TYPE: {"node_config": {}}}
        if _LOCAL_TYPE not in types:
            raise InputError(f"{path}: available_node_types: fixed hosts are all of one type, named {_LOCAL_TYPE}.")
        only = {"min_workers": least, "max_workers": most} | types[_LOCAL_TYPE]
        written = {key: value for key, value in written.items() if key != "min_workers"}
        return written | {
            "max_workers": most,
            "available_node_types": {_LOCAL_TYPE: only},
            "head_node_type": _LOCAL_TYPE,
        }

    def location(self, provider: Mapping[str, Any]) -> str:
        return str(provider.get("coordinator_address") or provider["head_ip"])


def _host_count(provider: Mapping[str, Any], path: str) -> int:
    if not provider.keys() & {"head_ip", "worker_ips"}:
        raise InputError(
            f"{path}: provider: Ray's 'local' means fixed hosts over SSH, and needs head_ip and worker_ips. "
            "For workers on this machine, write 'process'."
        )
    hosts = convert(provider, _Hosts, f"{path}: provider")
    refuse_placeholders({"head_ip": hosts.head_ip, "worker_ips": hosts.worker_ips}, "provider", path)
    if len({hosts.head_ip, *hosts.worker_ips}) <= len(hosts.worker_ips):
        raise InputError(f"{path}: provider: a host is listed twice among head_ip and worker_ips.")
    return len(hosts.worker_ips)


class _Cloud(NodeProviderDialect):
    """`ray up` creates networks and identities, and notes them only in the head's copy of the config."""

    name: ClassVar[str]
    location_keys: ClassVar[tuple[str, ...]]
    filled_in_provider: ClassVar[tuple[str, ...]]
    filled_in_node_config: ClassVar[tuple[tuple[str, ...], ...]]  # paths

    def default_types(self, path: str) -> DefaultTypes:
        if (ray := importlib.util.find_spec("ray")) is None or ray.origin is None:
            raise MissingExtraError(f"{path} lists no node types, so reading Ray's default ones", "ray")
        defaults = Document.read(Path(ray.origin).parent / "autoscaler" / self.name / "defaults.yaml").single()
        types, head = defaults["available_node_types"], defaults["head_node_type"]
        return DefaultTypes(head, types.pop(head), *types.popitem())

    def location(self, provider: Mapping[str, Any]) -> str:
        return "/".join(str(provider.get(key)) for key in self.location_keys)

    def as_on_head(self, config: Config) -> dict[str, Any]:
        cluster = copy.deepcopy(dict(config.written))
        if "no_restart" in cluster:  # `ray up` adds this key to the head's copy
            return cluster
        heads = _heads_copy(config)
        for key in self.filled_in_provider:
            _fill(cluster["provider"], heads["provider"], (key,))
        for name in config.types:
            if (theirs := heads["available_node_types"].get(name)) is None:
                raise InputError(f"{config.path}: `ray up` has not seen the type {name}. Run `ray up --no-restart`.")
            for keys in self.filled_in_node_config:
                _fill(cluster["available_node_types"][name]["node_config"], theirs["node_config"], keys)
        return cluster


def _heads_copy(config: Config) -> Any:
    path = Path(HEADS_CONFIG).expanduser()
    heads = Document.read(path).single() if path.exists() else {}
    if (heads.get("cluster_name"), heads.get("provider", {}).get("type")) != (config.cluster_name, config.provider):
        raise InputError(
            f"{config.path} lacks the network and identity that `ray up` fills in, and this machine has no "
            f"{HEADS_CONFIG} of this cluster to take them from. Run `autoscale` on the head, or give it that file."
        )
    return heads


def _fill(ours: dict[str, Any], theirs: Mapping[str, Any], keys: tuple[str, ...]) -> None:
    key, *deeper = keys
    if key in theirs and deeper:
        _fill(ours.setdefault(key, {}), theirs[key], tuple(deeper))
    elif key in theirs and ours.get(key) is None:
        ours[key] = theirs[key]


class Gcp(_Cloud):
    name = "gcp"
    listing_lag_seconds = 30.0
    locks_during_calls = True
    location_keys = ("project_id", "availability_zone")
    filled_in_provider = ("project_id", "_has_tpus")
    filled_in_node_config = (("networkInterfaces",), ("networkConfig",))

    def hardware(self, node_config: Mapping[str, Any]) -> str | None:
        # Machines of one type differ in the GPUs that are attached, so these share no size or price.
        if node_config.get("guestAccelerators") or "machineType" not in node_config:
            return None
        return str(node_config["machineType"])

    def size(self, draft: Draft, warnings: list[str]) -> None:
        node_config = draft.definition["node_config"]
        machine = str(node_config.get("machineType"))
        if cores := re.search(r"(?:standard|highmem|highcpu|megamem|ultramem|custom)-(\d{1,4})(?:-|$)", machine):
            draft.offer(CPU, int(cores[1]) * UNIT, machine)
        attached = node_config.get("guestAccelerators")
        for gpu in attached[:1] if isinstance(attached, list) else ():
            if isinstance(gpu, dict) and re.fullmatch(r"\d{1,2}", count := str(gpu.get("acceleratorCount"))):
                draft.offer(GPU, int(count) * UNIT, "guestAccelerators")
        if "machineType" not in node_config and (slice_type := node_config.get("acceleratorType")):
            head = f"TPU-{slice_type}-head"
            if head not in draft.amounts:
                draft.node_type = replace(draft.node_type, first_host=Resources({head: UNIT}))
                draft.origins[head] = "acceleratorType"
            if _SLICES not in warnings:
                warnings.append(_SLICES)


class Azure(_Cloud):
    name = "azure"
    listing_lag_seconds = 120.0
    location_keys = ("resource_group",)
    filled_in_provider = ("subscription_id", "unique_id", "msi", "nsg", "subnet")
    filled_in_node_config = (("azure_arm_parameters", "adminUsername"), ("azure_arm_parameters", "publicKey"))

    def hardware(self, node_config: Mapping[str, Any]) -> str | None:
        parameters = node_config.get("azure_arm_parameters")
        return str(parameters["vmSize"]) if isinstance(parameters, dict) and "vmSize" in parameters else None


DIALECTS: Mapping[str, NodeProviderDialect] = {"local": Local(), "gcp": Gcp(), "azure": Azure(), "external": External()}
