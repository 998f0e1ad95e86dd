"""EC2 instances, tagged as Ray's launcher tags them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from botocore.exceptions import ClientError, NoCredentialsError, ParamValidationError

from roomfor.core.scaling.fleet import Fleet, Instance, Launch, Launched, Refused
from roomfor.providers.aws import ec2
from roomfor.providers.base import ProviderError, Surroundings
from roomfor.providers.placeholders import refuse_placeholders
from roomfor.providers.schema import Config
from roomfor.providers.ssh.setup import STATUS_TAG, Setups

Described = Mapping[str, Any]  # one instance, as DescribeInstances gives it

_CLUSTER_TAG, _KIND_TAG, _TYPE_TAG, _TOKEN_TAG = (
    "ray-cluster-name",
    "ray-node-type",
    "ray-user-node-type",
    "roomfor-launch",
)
_OF_ONE_POOL = {
    "InsufficientInstanceCapacity",
    "InsufficientHostCapacity",
    "InsufficientCapacity",
    "InsufficientFreeAddressesInSubnet",
    "InsufficientVolumeCapacity",
    "InvalidSubnetID.NotFound",
    "SpotMaxPriceTooLow",
    "UnfulfillableCapacity",
    "Unsupported",
}
_TERMINATE_AT_ONCE = 500


def connect(config: Config, surroundings: Surroundings) -> "AwsProvider":
    return AwsProvider(config, surroundings.ray_address, surroundings.folder)


class AwsProvider:
    def __init__(self, config: Config, address: str, folder: Path) -> None:
        self._folder, self._ray_host = folder, address.rpartition(":")[0]
        self._head: Described = {}
        self._statuses: dict[str, str | None] = {}
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        provider = config.written["provider"]
        refuse_placeholders(config.cluster_name, "cluster_name", config.path)
        refuse_placeholders(provider.get("availability_zone"), "provider.availability_zone", config.path)
        for name, worker in config.types.items():
            needed = {key: value for key, value in worker.definition["node_config"].items() if key != "UserData"}
            refuse_placeholders(needed, f"available_node_types.{name}.node_config", config.path)
        self._setups = None if provider.get("disable_node_updaters") else Setups(config, self._folder)
        self._config, self._provider, self._ec2 = config, provider, ec2.client(provider)
        # Were boto3 to retry a launch itself, a refusal could hide an earlier attempt that went through.
        self._once = ec2.client(provider, attempts=1)

    def fleet(self) -> Fleet:
        listed = list(self._describe())
        heads = (each for each in listed if _tags(each).get(_KIND_TAG) == "head" and each["State"]["Name"] == "running")
        self._head = next(heads, {})
        workers = [each for each in listed if _tags(each).get(_KIND_TAG) == "worker"]
        self._statuses = {each["InstanceId"]: _tags(each).get(STATUS_TAG) for each in workers}
        return Fleet(tuple(map(self._instance, workers)), self._instance(self._head) if self._head else None)

    def launch(self, launch: Launch) -> Launched | Refused:
        try:
            ids = [each["InstanceId"] for each in self._describe(launch.token)]
            request = self._request(launch)
        except (ProviderError, *ec2.AWS_ERRORS) as error:
            return Refused(ec2.cause(error), "type")
        try:
            if len(ids) < launch.count:
                ids += [each["InstanceId"] for each in self._once.run_instances(**request)["Instances"]]
        except (ParamValidationError, NoCredentialsError) as error:
            return Refused(ec2.cause(error), "type")
        except ec2.AWS_ERRORS as error:
            if (scope := _refusal_scope(error)) is None:
                raise ProviderError(ec2.cause(error)) from error
            return Refused(ec2.cause(error), scope)
        return Launched(len(set(ids)), tuple(dict.fromkeys(ids)))

    def terminate(self, instances: Sequence[Instance]) -> None:
        ids = [instance.id for instance in instances]
        batches = [ids[start : start + _TERMINATE_AT_ONCE] for start in range(0, len(ids), _TERMINATE_AT_ONCE)]
        problem = None
        for batch in batches:
            try:
                self._ec2.terminate_instances(InstanceIds=batch)
            except ec2.AWS_ERRORS as error:
                code = _code(error)
                if len(batch) > 1 and code.startswith(("InvalidInstanceID", "OperationNotPermitted")):
                    batches += [[each] for each in batch]  # one such instance fails the whole call
                elif code != "InvalidInstanceID.NotFound":
                    problem = f"Cannot terminate {batch[0]}: {ec2.cause(error)}."
        if problem:
            raise ProviderError(problem)

    def tend(self, booting: Sequence[Instance]) -> None:
        due = [each for each in booting if each.address and self._statuses.get(each.id) != "up-to-date"]
        if self._setups is not None:
            self._setups.start(due, self._head.get("PrivateIpAddress") or self._ray_host)

    def close(self) -> None:
        """Set-ups run on by themselves."""

    def _describe(self, token: str | None = None) -> Iterator[Described]:
        wanted = {_CLUSTER_TAG: self._config.cluster_name} | ({_TOKEN_TAG: token} if token else {})
        filters = [{"Name": f"tag:{key}", "Values": [value]} for key, value in wanted.items()]
        try:
            pages = self._ec2.get_paginator("describe_instances").paginate(Filters=filters, MaxResults=1000)
            # A filter takes * and ? as wildcards, so a match is not yet proof that the machine is ours.
            yield from (
                each for each in pages.search("Reservations[].Instances[]") if wanted.items() <= _tags(each).items()
            )
        except ec2.AWS_ERRORS as error:
            raise ProviderError(
                f"Cannot list EC2 instances in {self._provider['region']}: {ec2.cause(error)}."
            ) from error

    def _instance(self, described: Described) -> Instance:
        tags, instance_id, phase = _tags(described), described["InstanceId"], described["State"]["Name"]
        worker = self._config.types.get(tags.get(_TYPE_TAG, ""))
        state: Literal["up", "failed", "terminating", "gone"] = "up"
        note = tags.get(STATUS_TAG) if phase == "running" else phase
        if phase not in ("pending", "running"):
            # Stopped instances are those that Ray keeps for reuse. They are neither counted nor touched.
            state = "terminating" if phase == "shutting-down" else "gone"
            note = described.get("StateReason", {}).get("Message") or f"it is {phase}"
        elif note == "update-failed":
            state, note = (
                "failed",
                "its set-up failed" + (f" (see {self._setups.log(instance_id)})" if self._setups else ""),
            )
        return Instance(
            instance_id,
            tags.get(_TYPE_TAG, ""),
            state,
            tags.get(_TOKEN_TAG),
            described.get("PrivateIpAddress"),
            described["LaunchTime"].timestamp(),
            outdated=worker is not None and worker.offering.hardware != described["InstanceType"],
            note=note,
        )

    def _request(self, launch: Launch) -> dict[str, Any]:
        request = dict(self._config.types[launch.type].definition["node_config"])
        subnets = request.pop("SubnetIds", None)
        if subnets and launch.pool:
            request["SubnetId"] = launch.pool
        elif not request.keys() & {"NetworkInterfaces", "SubnetId"}:
            request |= self._in_zone(launch.pool or request.get("Placement", {}).get("AvailabilityZone"), request)
        # `ray up` fills these in when it starts the head, and leaves them out of the file that the user keeps.
        inherited = {key: self._head.get(key) for key in ("ImageId", "KeyName")}
        if not request.keys() & {"NetworkInterfaces", "SecurityGroups"}:
            inherited["SecurityGroupIds"] = sorted(group["GroupId"] for group in self._head.get("SecurityGroups", ()))
        if "LaunchTemplate" not in request:
            request = {key: value for key, value in inherited.items() if value} | request
        token = hashlib.sha256(f"{self._config.cluster_name} {launch.token}".encode()).hexdigest()
        tags = self._tag_specifications(launch, request.get("TagSpecifications", ()))
        return request | {"MinCount": 1, "MaxCount": launch.count, "ClientToken": token, "TagSpecifications": tags}

    def _in_zone(self, zone: str | None, request: Mapping[str, Any]) -> dict[str, Any]:
        """The head's subnet, or the one most like it in `zone`."""
        own = self._head.get("SubnetId")
        if own and zone in (None, self._head["Placement"]["AvailabilityZone"]):
            return {"SubnetId": own}
        if own:
            subnets = self._ec2.describe_subnets(Filters=[{"Name": "vpc-id", "Values": [self._head["VpcId"]]}])[
                "Subnets"
            ]
            public = "PublicIpAddress" in self._head
            ranked = sorted(subnets, key=lambda each: (each["MapPublicIpOnLaunch"] != public, each["SubnetId"]))
            if found := next((each for each in ranked if each["AvailabilityZone"] == zone), None):
                return {"SubnetId": found["SubnetId"]}
            return {"SubnetId": own}
        return {"Placement": {**request.get("Placement", {}), "AvailabilityZone": zone}} if zone else {}

    def _tag_specifications(self, launch: Launch, written: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
        cluster = self._config.cluster_name
        tags = {"Name": f"ray-{cluster}-worker"}
        for each in written:
            tags |= _tags(each) if each.get("ResourceType") == "instance" else {}
        tags |= {_CLUSTER_TAG: cluster, _KIND_TAG: "worker", _TYPE_TAG: launch.type, _TOKEN_TAG: launch.token}
        tags[STATUS_TAG] = "uninitialized"
        ours = {"ResourceType": "instance", "Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}
        return [ours, *(each for each in written if each.get("ResourceType") != "instance")]


def _tags(tagged: Mapping[str, Any]) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in tagged.get("Tags", ())}


def _code(error: Exception) -> str:
    return str(error.response.get("Error", {}).get("Code")) if isinstance(error, ClientError) else ""


def _refusal_scope(error: Any) -> Literal["pool", "type"] | None:
    """None where machines may have been launched all the same."""
    code = _code(error)
    if code in _OF_ONE_POOL:
        return "pool"
    if not code or code.startswith("Idempotent"):
        return None
    clients_fault = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500) < 500
    return "type" if clients_fault or code.endswith("LimitExceeded") or code.startswith("Throttl") else None
