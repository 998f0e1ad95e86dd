"""EC2 instances, tagged as Ray's launcher tags them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError, NoCredentialsError, ParamValidationError

from roomfor.core.scaling.fleet import Fleet, Instance, InstanceState, Launch, Launched, Refused
from roomfor.core.scaling.policy import Offering
from roomfor.providers.aws import ec2
from roomfor.providers.aws.request import Requests, check_shapes
from roomfor.providers.base import ProviderError, Surroundings
from roomfor.providers.placeholders import refuse_placeholders
from roomfor.providers.schema import Config
from roomfor.providers.ssh import tags
from roomfor.providers.ssh.fingerprints import Fingerprints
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
_OF_ONE_INSTANCE = (
    "InvalidInstanceID",
    "IncorrectInstanceState",
    "InvalidParameterValue",
    "OperationNotPermitted",
    "UnsupportedOperation",
)
_MOST_IN_A_CALL = 500
_UP = ("pending", "running")
_STATES: dict[str, InstanceState] = {
    "pending": "up",
    "running": "up",
    "shutting-down": "terminating",
    "stopping": "stopped",  # EC2 bills it no longer
    "stopped": "stopped",
}
_IF_STOPPING_IS_DENIED = (
    " Allow ec2:StopInstances and ec2:StartInstances, or set provider.cache_stopped_nodes: false to terminate workers."
)
_NOT_TEMPLATES = ("UserData", "LaunchTemplate", "TagSpecifications")  # where $ and < have other meanings


def connect(config: Config, surroundings: Surroundings) -> "AwsProvider":
    return AwsProvider(config, surroundings.ray_address, surroundings.folder)


class AwsProvider:
    def __init__(self, config: Config, address: str, folder: Path) -> None:
        self._folder, self._ray_address = folder, address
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
            self._setups = Setups(
                config, self._ray_address, self._folder, "roomfor.providers.aws.machines", config.written
            )
        self._config, self._provider, self._ec2 = config, provider, ec2.client(provider)
        self._fingerprints = Fingerprints(config.written, config.path, self._ray_address)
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
        new_tags = tags.of_new_workers(launch, self._fingerprints.of_launch(launch.type))
        if launch.restart:
            return self._restart(launch, new_tags)
        try:
            ids = [each["InstanceId"] for each in self._describe(launch.token)]
            request = Requests(self._config, self._ec2, self._head).of(launch, new_tags)
        except (ProviderError, *ec2.AWS_ERRORS) as error:
            return Refused(ec2.cause(error), "type")
        try:
            if len(ids) < launch.count:
                ids += [each["InstanceId"] for each in self._once.run_instances(**request)["Instances"]]
        except ec2.AWS_ERRORS as error:
            return _refusal(error)
        return Launched(len(set(ids)), tuple(dict.fromkeys(ids)))

    def _restart(self, launch: Launch, new_tags: Mapping[str, str]) -> Launched | Refused:
        """The tags go first, so that no machine runs with a status which says that it needs no set-up."""
        states = self._states(launch.restart)
        stopped = [machine for machine, state in states.items() if state == "stopped"]
        # A repeat leaves the tags alone: if the listing is late, the machine may have been set up since.
        tagged = {each["InstanceId"] for each in self._describe(launch.token)}

        def start(ids: list[str]) -> None:
            if untagged := [machine for machine in ids if machine not in tagged]:
                self._ec2.create_tags(Resources=untagged, Tags=ec2.as_tags(new_tags))
            self._once.start_instances(InstanceIds=ids)

        errors = _call_in_batches(start, stopped)
        refusals = [_refusal(error) for error in errors.values()]
        if stopping := [machine for machine, state in states.items() if state == "stopping"]:
            raise ProviderError(f"{stopping[0]} is still stopping, and is started once it has stopped")
        started = [machine for machine in stopped if machine not in errors]
        # An earlier attempt may have started some, and so may a call that failed for others.
        latest = self._states(launch.restart) if errors else states
        started += [machine for machine, state in latest.items() if state in _UP and machine not in started]
        if started:
            return Launched(len(started), tuple(started))
        return refusals[0] if refusals else Refused("the stopped machines have gone")

    def _states(self, ids: Collection[str]) -> dict[str, str]:
        return {each["InstanceId"]: each["State"]["Name"] for each in self._describe() if each["InstanceId"] in ids}

    def terminate(self, instances: Sequence[Instance]) -> None:
        to_stop = [instance.id for instance in instances if instance.stoppable]
        to_terminate = [instance.id for instance in instances if not instance.stoppable]
        failures = {
            "stop": _call_in_batches(lambda ids: self._ec2.stop_instances(InstanceIds=ids), to_stop),
            "terminate": _call_in_batches(lambda ids: self._ec2.terminate_instances(InstanceIds=ids), to_terminate),
        }
        for verb, errors in failures.items():
            for machine, error in errors.items():
                if _code(error) != "InvalidInstanceID.NotFound":
                    advice = _IF_STOPPING_IS_DENIED if (verb, _code(error)) == ("stop", "UnauthorizedOperation") else ""
                    raise ProviderError(f"Cannot {verb} {machine}: {ec2.cause(error)}.{advice}")

    def tend(self, booting: Sequence[Instance]) -> None:
        if self._setups is not None:
            head_address = self._head.get("PrivateIpAddress") or self._ray_address.rpartition(":")[0]
            self._setups.start(booting, self._statuses, head_address)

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
        type_name, is_spot = its_tags.get(tags.TYPE, ""), described.get("InstanceLifecycle") == "spot"
        state = _STATES.get(phase, "gone")
        note = its_tags.get(tags.STATUS) if phase == "running" else phase
        if state != "up":
            note = described.get("StateReason", {}).get("Message") or f"it is {phase}"
        elif note == tags.SET_UP_FAILED:
            state, note = "failed", failure_note(self._setups, instance_id)
        worker = self._config.types.get(type_name)
        outdated = worker is not None and not _is_as_offered(described["InstanceType"], is_spot, worker.offering)
        can_stop = not is_spot and described.get("RootDeviceType") != "instance-store"
        stoppable = can_stop and bool(self._provider.get("cache_stopped_nodes", True))
        may_serve = state == "stopped" and stoppable and worker is not None and not outdated
        return Instance(
            instance_id,
            type_name,
            state,
            its_tags.get(tags.TOKEN),
            described.get("PrivateIpAddress"),
            described["LaunchTime"].timestamp(),
            outdated=outdated,
            note=note,
            stoppable=stoppable,
            restartable=may_serve and its_tags.get(tags.LAUNCH_HASH) == self._fingerprints.of_launch(type_name),
        )


def _is_as_offered(instance_type: str, is_spot: bool, offering: Offering) -> bool:
    return instance_type == offering.hardware and offering.market in (None, "spot" if is_spot else "on-demand")


def _call_in_batches(call: Callable[[list[str]], object], ids: Sequence[str]) -> dict[str, Exception]:
    """Returns the error of each instance for which the call failed."""
    batches = [list(ids[start : start + _MOST_IN_A_CALL]) for start in range(0, len(ids), _MOST_IN_A_CALL)]
    errors: dict[str, Exception] = {}
    for batch in batches:
        try:
            call(batch)
        except ec2.AWS_ERRORS as error:
            if len(batch) > 1 and _code(error).startswith(_OF_ONE_INSTANCE):
                batches += [[each] for each in batch]  # one such instance fails the whole call
            else:
                errors |= dict.fromkeys(batch, error)
    return errors


def _code(error: Exception) -> str:
    return str(error.response.get("Error", {}).get("Code")) if isinstance(error, ClientError) else ""


def _refusal(error: Any) -> Refused:
    """`ProviderError` where machines may have been started all the same."""
    code, reason = _code(error), ec2.cause(error)
    if isinstance(error, ParamValidationError | NoCredentialsError):  # nothing was sent
        return Refused(reason, "type")
    if code in _OF_ONE_POOL:
        return Refused(reason, "pool")
    if code and not code.startswith("Idempotent"):
        clients_fault = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500) < 500
        if clients_fault or code.endswith("LimitExceeded") or code.startswith("Throttl"):
            return Refused(reason, "type")
    raise ProviderError(reason) from error
