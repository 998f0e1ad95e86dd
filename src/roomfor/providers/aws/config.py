"""Sizes, prices and places of AWS node types, before any node of them exists."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any, ClassVar

from roomfor.errors import InputError, RoomforError
from roomfor.model.resources import CPU, GPU, MEMORY, OBJECT_STORE, UNIT
from roomfor.providers.aws.catalog import Catalog, CatalogError
from roomfor.providers.dialect import DEFAULT_HEAD, DefaultTypes, Dialect, MarketPrices, PartlyRead
from roomfor.providers.placeholders import refuse_placeholders
from roomfor.providers.schema import Config, Draft, apply_settings
from roomfor.sources.ray.sizing import for_tasks

_OBJECT_STORE_FLAG = re.compile(r"--object-store-memory[= ]+['\"]?(\d+)\b")


class Aws(Dialect):
    listing_lag_seconds = 300.0  # EC2 advises allowing up to five minutes
    used_keys = frozenset(
        {
            "region",
            "availability_zone",
            "use_internal_ips",
            "aws_credentials",
            "disable_node_updaters",
            "cache_stopped_nodes",
        }
    )
    ignored_keys: ClassVar = {
        "disable_launch_config_check": "a running worker is never replaced for having an older node_config",
        "cloudwatch": "the CloudWatch agent is not installed on new workers",
        **dict.fromkeys(("security_group", "key_pair"), "`ray up` creates it, and workers then use it"),
    }

    def default_types(self, path: str) -> DefaultTypes:
        machine = {"InstanceType": "m5.large"}
        spot = machine | {"InstanceMarketOptions": {"MarketType": "spot"}}
        return DefaultTypes(DEFAULT_HEAD, {"node_config": machine}, "ray.worker.default", {"node_config": spot})

    def complete(self, file: PartlyRead) -> list[Draft]:
        return _complete(file)

    def market_prices(self, config: Config) -> MarketPrices:
        provider, prices = config.written["provider"], {}
        catalog, problem = Catalog(provider), None
        for offering in config.policy.priced_by_market():
            with contextlib.suppress(CatalogError):  # the catalog notes it
                price = _look_up(str(offering.hardware), offering.market == "spot", catalog, _zones(provider))
                if price is not None:
                    prices[offering.node_type.name] = price
            if offering.node_type.price is not None:  # a role that may not read prices never had any to go stale
                problem = problem or catalog.problem_with(str(offering.market))
        return MarketPrices(prices, problem)

    def location(self, provider: Mapping[str, Any]) -> str:
        return str(provider["region"])


def _complete(file: PartlyRead) -> list[Draft]:
    """Leaves out the workers that the region does not offer."""
    written, workers, path, warnings = file.written, file.workers, file.path, file.warnings
    provider = written["provider"]
    refuse_placeholders(provider.get("region"), "provider.region", path)
    if not re.fullmatch(r"[a-z]+(-[a-z]+)+-\d+", str(provider.get("region"))):
        raise InputError(f"{path}: provider.region must be an AWS region, such as us-west-2.")
    zones = _zones(provider)
    try:
        catalog = Catalog(provider)
        machines = {draft.node_type.name: _with_template(draft, catalog, path) for draft in workers}
    except CatalogError as error:
        raise RoomforError(
            f"{path}: cannot use EC2 in {provider['region']}: {error}. Check your AWS settings."
        ) from error
    for draft in workers:
        _place(draft, machines[draft.node_type.name], zones, path)
    if file.head is not None:
        file.head.hardware = _written_instance_type(file.head)
    instance_types = [str(each.definition["node_config"].get("InstanceType")) for each in file.drafts]
    apply_settings(file.drafts, file.settings, f"{path}: provider", instance_types)
    start_commands = str(written.get("worker_start_ray_commands"))
    offered = [draft for draft in workers if _size(draft, catalog, start_commands, provider["region"], path, warnings)]
    unpriced: dict[str, list[str]] = {}
    for draft in offered:
        try:
            _price(draft, _is_spot(machines[draft.node_type.name]), catalog, zones)
        except CatalogError as error:
            unpriced.setdefault(str(error), []).append(draft.node_type.name)
    for reason, names in unpriced.items():
        warnings.append(
            f"AWS gave no price for {', '.join(names)} ({reason}). Set provider.prices, or size stands for cost."
        )
    if file.head is not None:
        with contextlib.suppress(CatalogError):  # the bill then shows the head as unpriced
            _price(file.head, _is_spot(file.head.definition["node_config"]), catalog, zones)
    return offered


def _zones(provider: Mapping[str, Any]) -> tuple[str, ...]:
    listed = provider.get("availability_zone") or ""
    return tuple(map(str, listed)) if isinstance(listed, list) else tuple(str(listed).replace(",", " ").split())


def _written_instance_type(draft: Draft) -> str | None:
    written = draft.definition["node_config"].get("InstanceType")
    return written if isinstance(written, str) else draft.hardware


def _is_spot(node_config: Mapping[str, Any]) -> bool:
    options = node_config.get("InstanceMarketOptions")
    return isinstance(options, Mapping) and options.get("MarketType") == "spot"


def _with_template(draft: Draft, catalog: Catalog, path: str) -> dict[str, Any]:
    """The `node_config`, over what its launch template says."""
    node_config: dict[str, Any] = draft.definition["node_config"]
    if (template := node_config.get("LaunchTemplate")) is None:
        return node_config
    place = f"available_node_types.{draft.node_type.name}.node_config.LaunchTemplate"
    if not isinstance(template, dict) or not template.keys() & {"LaunchTemplateId", "LaunchTemplateName"}:
        raise InputError(f"{path}: {place} needs a LaunchTemplateId or a LaunchTemplateName.")
    refuse_placeholders(
        {key: value for key, value in template.items() if value not in ("$Latest", "$Default")}, place, path
    )
    try:
        return catalog.template(template) | node_config
    except CatalogError:
        if "InstanceType" not in node_config:
            raise
        return node_config


def _place(draft: Draft, node_config: Mapping[str, Any], zones: tuple[str, ...], path: str) -> None:
    place = f"available_node_types.{draft.node_type.name}.node_config"
    draft.hardware = node_config.get("InstanceType")
    refuse_placeholders(draft.hardware, f"{place}.InstanceType", path)
    if not isinstance(draft.hardware, str):
        raise InputError(f"{path}: {place} needs an InstanceType, such as m5.xlarge.")
    subnets = node_config.get("SubnetIds") or []
    if not isinstance(subnets, list):
        raise InputError(f"{path}: {place}.SubnetIds must be a list.")
    placement = node_config.get("Placement")
    zoned = isinstance(placement, dict) and "AvailabilityZone" in placement
    if not node_config.keys() & {"NetworkInterfaces", "SubnetId"}:
        draft.pools = tuple(dict.fromkeys(map(str, subnets or (() if zoned else zones)))) or draft.pools


def _size(draft: Draft, catalog: Catalog, start_commands: str, region: str, path: str, warnings: list[str]) -> bool:
    name, hardware = draft.node_type.name, draft.hardware or ""
    try:
        found = catalog.specification(hardware)
    except CatalogError as error:
        problem = f"cannot ask EC2 in {region} what {hardware} has: {error}"
        if CPU not in draft.written:
            raise RoomforError(f"{path}: {problem}. Give AWS credentials, or write the resources of {name}.") from error
        warnings.append(f"{name} has only its written resources: {problem}.")
        return True
    if found is None:
        warnings.append(f"{name} is left out: {region} does not offer the instance type {hardware}.")
        return False
    draft.offer(CPU, found["VCpuInfo"]["DefaultVCpus"] * UNIT, hardware)
    total = found["MemoryInfo"]["SizeInMiB"] * 2**20
    flag = _OBJECT_STORE_FLAG.search(start_commands)
    store = draft.amounts.get(OBJECT_STORE) or (int(flag[1]) if flag else None)
    draft.offer(MEMORY, for_tasks(total, store), f"{hardware}, less the object store")
    for gpu in found.get("GpuInfo", {}).get("Gpus", ())[:1]:
        # A share of a GPU has a Count of 0, and shows in the guest as one device.
        _accelerate(draft, GPU, gpu.get("Count") or gpu.get("LogicalGpuCount", 0), gpu["Name"])
    for device in found.get("NeuronInfo", {}).get("NeuronDevices", ())[:1]:
        _accelerate(draft, "neuron_cores", device["Count"] * device["CoreInfo"]["Count"], "aws-neuron-core")
    draft.exact = draft.amounts.keys() - {MEMORY}
    return True


def _accelerate(draft: Draft, resource: str, count: int, model: str) -> None:
    draft.offer(resource, count * UNIT, draft.hardware or "")
    if draft.amounts[resource]:
        draft.offer_model(model, draft.hardware or "")


def _price(draft: Draft, spot: bool, catalog: Catalog, zones: tuple[str, ...]) -> None:
    if draft.price is not None or draft.hardware is None:
        return
    draft.market = "spot" if spot else "on-demand"
    draft.offer_price(
        _look_up(draft.hardware, spot, catalog, zones), "EC2's spot price" if spot else "AWS's price list"
    )


def _look_up(instance_type: str, spot: bool, catalog: Catalog, zones: tuple[str, ...]) -> float | None:
    return catalog.spot_price(instance_type, zones) if spot else catalog.on_demand_price(instance_type)
