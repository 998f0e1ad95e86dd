"""EC2 instances, tagged as Ray's launcher tags them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from botocore.exceptions import ClientError, NoCredentialsError, ParamValidationError

from roomfor.core.scaling.fleet import Fleet, Instance, Launch, Launched, Refused
from roomfor.providers.aws import ec2
from roomfor.providers.aws.request import Requests, check_shapes
from roomfor.providers.base import ProviderError, Surroundings
from roomfor.providers.placeholders import refuse_placeholders
from roomfor.providers.schema import Config
from roomfor.providers.ssh import tags
from roomfor.providers.ssh.setup import Setups, failure_note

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
_NOT_TEMPLATES = ("UserData", "LaunchTemplate", "TagSpecifications")  # where $ and < have other meanings


def connect(config: Config, surroundings: Surroundings) -> "AwsProvider":
    return AwsProvider(config, surroundings.ray_address, surroundings.folder)


class AwsProvider:
    def __init__(self, config: Config, address: str, folder: Path) -> None:
        self._folder, self._ray_host = folder, address.rpartition(":")[0]
        self._head: ec2.Described = {}
        self._statuses: dict[str, str | None] = {}
        self._setups: Setups | None
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        provider = config.written["provider"]
        refuse_placeholders(config.cluster_name, "cluster_name", config.path)
        refuse_placeholders(provider.get("availability_zone"), "provider.availability_zone", config.path)
        for name, worker in config.types.items():
            needed = {
                key: value for key, value in worker.definition["node_config"].items() if key not in _NOT_TEMPLATES
            }
            refuse_placeholders(needed, f"available_node_types.{name}.node_config", config.path)
        check_shapes(config)
        if provider.get("disable_node_updaters"):
            self._setups = None
        else:
            self._setups = Setups(config, self._folder, "roomfor.providers.aws.machines", config.written)
        self._config, self._provider, self._ec2 = config, provider, ec2.client(provider)
        # Were boto3 to retry a launch itself, a refusal could hide an earlier attempt that went through.
        self._once = ec2.client(provider, attempts=1)

    def fleet(self) -> Fleet:
        listed = list(self._describe())
        heads = (
            each for each in listed if ec2.tags_of(each).get(tags.KIND) == "head" and each["State"]["Name"] == "running"
        )
        self._head = next(heads, {})
        workers = [each for each in listed if ec2.tags_of(each).get(tags.KIND) == "worker"]
        self._statuses = {each["InstanceId"]: ec2.tags_of(each).get(tags.STATUS) for each in workers}
        return Fleet(tuple(map(self._instance, workers)), self._instance(self._head) if self._head else None)

    def launch(self, launch: Launch) -> Launched | Refused:
        try:
            ids = [each["InstanceId"] for each in self._describe(launch.token)]
            request = Requests(self._config, self._ec2, self._head).of(launch)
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
        if self._setups is not None:
            self._setups.start(booting, self._statuses, self._head.get("PrivateIpAddress") or self._ray_host)

    def close(self) -> None:
        """Set-ups run on by themselves."""

    def _describe(self, token: str | None = None) -> Iterator[ec2.Described]:
        wanted = {ec2.CLUSTER_TAG: self._config.cluster_name} | ({tags.TOKEN: token} if token else {})
        try:
            yield from ec2.instances(self._ec2, wanted)
        except ec2.AWS_ERRORS as error:
            raise ProviderError(
                f"Cannot list EC2 instances in {self._provider['region']}: {ec2.cause(error)}."
            ) from error

    def _instance(self, described: ec2.Described) -> Instance:
        its_tags, instance_id, phase = ec2.tags_of(described), described["InstanceId"], described["State"]["Name"]
        worker = self._config.types.get(its_tags.get(tags.TYPE, ""))
        state: Literal["up", "failed", "terminating", "gone"] = "up"
        note = its_tags.get(tags.STATUS) if phase == "running" else phase
        if phase not in ("pending", "running"):
            # Stopped instances are those that Ray keeps for reuse. They are neither counted nor touched.
            state = "terminating" if phase == "shutting-down" else "gone"
            note = described.get("StateReason", {}).get("Message") or f"it is {phase}"
        elif note == tags.SET_UP_FAILED:
            state, note = "failed", failure_note(self._setups, instance_id)
        return Instance(
            instance_id,
            its_tags.get(tags.TYPE, ""),
            state,
            its_tags.get(tags.TOKEN),
            described.get("PrivateIpAddress"),
            described["LaunchTime"].timestamp(),
            outdated=worker is not None and worker.offering.hardware != described["InstanceType"],
            note=note,
        )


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
