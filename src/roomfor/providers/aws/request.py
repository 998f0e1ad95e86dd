"""The RunInstances request for a launch.

`ray up` completes each `node_config` with an image, a key, a security group and subnets, and leaves the user's own file
without them. Here they are found again, mostly on the head.
"""

import contextlib
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from roomfor.core.scaling.fleet import Launch
from roomfor.documents import convert
from roomfor.providers.aws import ec2
from roomfor.providers.base import ProviderError
from roomfor.providers.schema import Config

_DEFAULT_IMAGE = ("", "latest_dlami")


class _Tag(Struct, rename="pascal"):
    key: str
    value: str = ""


class _Tagging(Struct, rename="pascal"):
    tags: tuple[_Tag, ...] = ()


class _NodeConfig(Struct, rename="pascal"):
    placement: dict[str, Any] = {}
    tag_specifications: tuple[_Tagging, ...] = ()


def check_shapes(config: Config) -> None:
    """Of the parts that we look into. boto3 checks the rest, and names the field."""
    for name, worker in config.types.items():
        convert(
            worker.definition["node_config"], _NodeConfig, f"{config.path}: available_node_types.{name}.node_config"
        )
    convert(config.written.get("auth", {}), dict[str, Any], f"{config.path}: auth")
    convert(
        config.written["provider"].get("security_group", {}), dict[str, Any], f"{config.path}: provider.security_group"
    )


class Requests:
    def __init__(self, config: Config, client: Any, head: ec2.Described) -> None:
        """`head` is empty if no instance is tagged as the head."""
        self._config, self._written, self._ec2, self._head = config, config.written, client, head
        self._heads_config = self._written["available_node_types"][self._written["head_node_type"]]["node_config"]

    def of(self, launch: Launch, ours: Mapping[str, str]) -> dict[str, Any]:
        """`ours` are the tags that mark the machines as this launch's workers."""
        request = dict(self._config.types[launch.type].definition["node_config"])
        template: Mapping[str, Any] = {}
        if "LaunchTemplate" in request:
            request["LaunchTemplate"] = ec2.with_version(request["LaunchTemplate"])
            template = ec2.template_data(self._ec2, request["LaunchTemplate"])
        stated = {**template, **request}  # as EC2 will merge them

        subnets = request.pop("SubnetIds", None)
        if "NetworkInterfaces" in stated:
            # Each interface has its own subnet and groups. `ray up` repeats them beside it, which EC2 refuses.
            request.pop("SecurityGroupIds", None)
        else:
            request |= {"SubnetId": launch.pool} if subnets and launch.pool else self._place(launch.pool, stated)
            if not stated.keys() & {"SecurityGroupIds", "SecurityGroups"} and (groups := self._security_groups()):
                request["SecurityGroupIds"] = groups
        if _has_default_image(stated):
            request["ImageId"] = self._default_image()
        if self._head.get("KeyName") and self._uses_heads_key(stated):
            request["KeyName"] = self._head["KeyName"]

        token = hashlib.sha256(f"{self._config.cluster_name} {launch.token}".encode()).hexdigest()
        tagging = self._tag_specifications(ours, stated.get("TagSpecifications", ()))
        return request | {"MinCount": 1, "MaxCount": launch.count, "ClientToken": token, "TagSpecifications": tagging}

    def _uses_heads_key(self, stated: Mapping[str, Any]) -> bool:
        if "ssh_private_key" not in self._written.get("auth", {}):
            return True  # `ray up` made the key, and we hold no other
        return not stated.keys() & {"KeyName", "UserData"}  # user data may install a key

    def _default_image(self) -> str:
        if self._head and "LaunchTemplate" not in self._heads_config and _has_default_image(self._heads_config):
            return str(self._head["ImageId"])  # from the table of the very Ray that ran `ray up`
        region = self._written["provider"]["region"]
        with contextlib.suppress(ImportError, KeyError):
            from ray.autoscaler._private.aws.config import DEFAULT_AMI

            return str(DEFAULT_AMI[region])
        if not self._head:
            raise ProviderError(f"no default image is known for {region}: set ImageId in node_config")
        return str(self._head["ImageId"])

    def _security_groups(self) -> list[str]:
        if self._head and self._heads_config.keys() & {"SecurityGroupIds", "NetworkInterfaces", "LaunchTemplate"}:
            # The head may have groups of its own, and then `ray up` has made another for the workers.
            named = self._written["provider"].get("security_group", {}).get("GroupName")
            wanted = {
                "vpc-id": self._head["VpcId"],
                "group-name": named or f"ray-autoscaler-{self._config.cluster_name}",
            }
            with contextlib.suppress(ec2.ClientError):  # the head's groups will do where the policy denies this
                if found := self._ec2.describe_security_groups(Filters=ec2.as_filters(wanted))["SecurityGroups"]:
                    return [found[0]["GroupId"]]
        return sorted(group["GroupId"] for group in self._head.get("SecurityGroups", ()))

    def _place(self, pool: str, stated: Mapping[str, Any]) -> dict[str, Any]:
        """The head's subnet, or the one most like it in the pool's zone."""
        if "SubnetId" in stated:
            return {}
        zone, own = pool or stated.get("Placement", {}).get("AvailabilityZone"), self._head.get("SubnetId")
        if own is None:
            return {"Placement": {**stated.get("Placement", {}), "AvailabilityZone": zone}} if zone else {}
        if zone in (None, self._head["Placement"]["AvailabilityZone"]):
            return {"SubnetId": own}
        wanted = {"vpc-id": self._head["VpcId"], "availability-zone": str(zone)}
        subnets = self._ec2.describe_subnets(Filters=ec2.as_filters(wanted))["Subnets"]
        public = "PublicIpAddress" in self._head
        ranked = sorted(subnets, key=lambda each: (each["MapPublicIpOnLaunch"] != public, each["SubnetId"]))
        return {"SubnetId": ranked[0]["SubnetId"] if ranked else own}

    def _tag_specifications(
        self, ours: Mapping[str, str], written: Sequence[Mapping[str, Any]]
    ) -> list[Mapping[str, Any]]:
        cluster = self._config.cluster_name
        merged = {"Name": f"ray-{cluster}-worker"}
        for each in written:
            if each.get("ResourceType") == "instance":
                merged |= ec2.tags_of(each)
        merged |= {ec2.CLUSTER_TAG: cluster, **ours}
        of_instance = {"ResourceType": "instance", "Tags": ec2.as_tags(merged)}
        return [of_instance, *(each for each in written if each.get("ResourceType") != "instance")]


def _has_default_image(node_config: Mapping[str, Any]) -> bool:
    return str(node_config.get("ImageId", "")).lower() in _DEFAULT_IMAGE
