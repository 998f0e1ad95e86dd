"""Drives one of Ray's node providers, and tags machines as Ray's autoscaler does."""

import contextlib
import copy
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from roomfor.core.scaling.fleet import Fleet, Instance, Launch, Launched, Refused
from roomfor.errors import InputError, MissingExtraError
from roomfor.masking import mask
from roomfor.providers.base import ProviderError, Surroundings
from roomfor.providers.node_provider.config import DIALECTS
from roomfor.providers.placeholders import refuse_placeholders
from roomfor.providers.schema import SETTINGS, Config
from roomfor.providers.ssh import tags
from roomfor.providers.ssh.fingerprints import Fingerprints
from roomfor.providers.ssh.setup import Setups, failure_note

try:
    from ray.autoscaler.batching_node_provider import BatchingNodeProvider
except ImportError as error:
    raise MissingExtraError("This provider is Ray's own code, so it", "ray") from error

from roomfor.providers.node_provider import machines
from roomfor.providers.node_provider.batches import Batches
from roomfor.providers.node_provider.calls import WAIT_SECONDS, cause, in_background
from roomfor.providers.node_provider.cloud import Cloud
from roomfor.providers.node_provider.launches import Launches

_READ_ONLY = (
    "The provider says that it is read-only, so it can neither launch nor remove a machine. Use `roomfor serve`."
)


def connect(config: Config, surroundings: Surroundings) -> "RayNodeProvider":
    return RayNodeProvider(config, surroundings.ray_address, surroundings.folder)


class RayNodeProvider:
    def __init__(self, config: Config, address: str, folder: Path) -> None:
        self._folder, self._ray_address, self._head_address = folder, address, address.rpartition(":")[0]
        self._dialect = DIALECTS[config.provider]
        self._launches = Launches(folder / "launches", lambda: self.fleet().workers)
        self._batches = Batches(folder / "launches")
        self._endings: dict[str, Future[Any]] = {}
        self._one_at_a_time = threading.Lock()
        self._ids: dict[str, Any] = {}
        self._statuses: dict[str, str | None] = {}
        self._section: Mapping[str, Any] | None = None
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        refuse_placeholders(config.cluster_name, "cluster_name", config.path)
        cluster = self._dialect.as_on_head(config)
        setups = None
        if not cluster["provider"].get("disable_node_updaters"):
            setups = Setups(config, self._ray_address, self._folder, machines.__name__, cluster)
        section = {key: value for key, value in cluster["provider"].items() if key not in SETTINGS}
        if section != self._section:  # otherwise it is kept, with whatever it remembers
            self._provider = _created(cluster, config.path)
        self._config, self._cluster, self._setups, self._section = config, cluster, setups, section
        self._fingerprints = Fingerprints(cluster, config.path, self._ray_address)

    def fleet(self) -> Fleet:
        provider = self._provider
        try:
            listed = {node_id: dict(provider.node_tags(node_id)) for node_id in provider.non_terminated_nodes({})}
            stopped = provider.stopped_machines() if isinstance(provider, Cloud) else {}
            is_busy, obstacle = not provider.safe_to_scale(), _READ_ONLY if provider.is_readonly() else None
        except Exception as error:
            raise ProviderError(
                f"Cannot list the machines of the {self._config.provider} provider: {cause(error)}."
            ) from error
        # A head that `ray up` started on fixed hosts is in no listing.
        head_id = next(
            (each for each in listed if listed[each].get(tags.KIND) == "head"), self._cluster["provider"].get("head_ip")
        )
        head = None if head_id is None else Instance(str(head_id), "head", address=self._address(head_id))
        if head is not None and head.address:
            self._head_address = head.address
        self._ids = {str(each): each for each in listed}  # some providers number their machines
        self._statuses = {str(each): its_tags.get(tags.STATUS) for each, its_tags in listed.items()}
        self._endings = {each: call for each, call in self._endings.items() if each in self._ids}
        workers = [self._instance(each, its_tags) for each, its_tags in listed.items() if _is_worker(its_tags)]
        workers += [
            self._stopped(each, its_tags)
            for each, its_tags in stopped.items()
            if _is_worker(its_tags) and each not in listed
        ]
        if isinstance(provider, BatchingNodeProvider):
            workers += self._batches.awaited(provider)
        return Fleet(tuple(workers), head, obstacle, is_busy)

    def launch(self, launch: Launch) -> Launched | Refused:
        lag = self._config.policy.listing_lag_seconds
        if isinstance(self._provider, BatchingNodeProvider):
            return self._batches.launch(self._provider, launch, lag)
        worker = self._config.types[launch.type]
        node_config = copy.deepcopy(self._cluster["available_node_types"][launch.type]["node_config"])
        new_tags = {
            tags.NAME: f"ray-{self._config.cluster_name}-worker",
            **tags.of_new_workers(launch, self._fingerprints.of_launch(launch.type)),
        }

        def create() -> Any:
            provider = self._for_slow_call()
            if launch.restart:
                return provider.restart(launch.restart, new_tags)
            created = provider.create_node_with_resources_and_labels(
                node_config, new_tags, launch.count, worker.stated_resources(), dict(worker.written_labels)
            )
            provider.post_process()  # before the next listing, which may drop what is not yet sent
            return created

        return self._launches.launch(launch, create, lag, self._wait_seconds)

    def terminate(self, instances: Sequence[Instance]) -> None:
        if isinstance(self._provider, BatchingNodeProvider):
            self._batches.terminate(self._provider, instances)
            return
        ids = [each.id for each in instances if each.id in self._ids]
        earlier = [(each, self._endings[each]) for each in ids if each in self._endings]
        for each in ids:
            if each not in self._endings or self._endings[each].done():
                self._endings[each] = self._ending(self._ids[each])
        calls = [(each, self._endings[each]) for each in ids]
        wait([call for _, call in calls], self._wait_seconds)
        errors = {each: error for each, call in (*earlier, *calls) if call.done() and (error := call.exception())}
        for machine in self.fleet().workers if errors else ():
            if machine.id in errors and not machine.is_down:
                verb = "stop" if machine.stoppable else "terminate"
                raise ProviderError(f"Cannot {verb} {machine.id}: {cause(errors[machine.id])}.")

    def tend(self, booting: Sequence[Instance]) -> None:
        if self._setups is not None:
            self._setups.start(booting, self._statuses, self._head_address)
        try:
            self._provider.post_process()  # Ray calls it at the end of every round
        except Exception as error:
            raise ProviderError(f"The provider's post_process failed: {cause(error)}.") from error

    def close(self) -> None:
        """Set-ups run on by themselves."""

    @property
    def _wait_seconds(self) -> float | None:
        """Ray's setting for a provider that is not safe in threads makes us wait for the end of each call."""
        return None if self._cluster["provider"].get("foreground_node_launch") else WAIT_SECONDS

    def _ending(self, node_id: Any) -> Future[Any]:
        """One call for each machine, so that one that fails does not spare the others."""

        def terminate() -> None:
            with self._one_at_a_time:
                provider = self._for_slow_call()
                provider.terminate_nodes([node_id])
                provider.post_process()

        return in_background(terminate)

    def _for_slow_call(self) -> Any:
        return machines.create(self._cluster) if self._dialect.locks_during_calls else self._provider

    def _instance(self, node_id: Any, its_tags: Mapping[str, str]) -> Instance:
        status, name, token = its_tags.get(tags.STATUS), str(node_id), its_tags.get(tags.TOKEN)
        instance = Instance(
            name,
            its_tags.get(tags.TYPE, ""),
            "up",
            token,
            self._address(node_id),
            group=its_tags.get(tags.REPLICA),  # the provider ends all hosts of a replica with any one of them
            note=status,
            stoppable=isinstance(self._provider, Cloud) and self._provider.can_stop(node_id),
        )
        if name in self._endings and not self._endings[name].done():
            return replace(instance, state="terminating")
        if status == tags.SET_UP_FAILED:
            return replace(instance, state="failed", note=failure_note(self._setups, name))
        error = self._launches.error_of(token)
        if status != tags.SET_UP and self._will_never_run(node_id, error):
            return replace(instance, state="failed", note=cause(error) if error else "the cloud could not start it")
        return instance

    def _will_never_run(self, node_id: Any, launch_error: BaseException | None) -> bool:
        """A launch that is refused may leave a machine in the listing, as Azure's do."""
        if isinstance(self._provider, Cloud):
            return self._provider.has_failed(node_id)
        if launch_error is None or isinstance(launch_error, OSError):  # a time-out or a lost connection is no refusal
            return False
        with contextlib.suppress(Exception):  # many providers leave this method out
            return not self._provider.is_running(node_id)
        return True

    def _stopped(self, name: str, its_tags: Mapping[str, str]) -> Instance:
        type_name, stoppable = its_tags.get(tags.TYPE, ""), self._provider.can_stop(name)
        may_serve = stoppable and type_name in self._config.types
        return Instance(
            name,
            type_name,
            "stopped",
            its_tags.get(tags.TOKEN),
            note="it was stopped",
            stoppable=stoppable,
            restartable=may_serve and its_tags.get(tags.LAUNCH_HASH) == self._fingerprints.of_launch(type_name),
        )

    def _address(self, node_id: Any) -> str | None:
        with contextlib.suppress(Exception):  # it may have none yet, or have gone since the listing
            return self._provider.internal_ip(node_id) or None
        return None


def _is_worker(its_tags: Mapping[str, str]) -> bool:
    return its_tags.get(tags.KIND) == "worker"


def _created(cluster: Mapping[str, Any], path: str) -> Any:
    try:
        return machines.create(cluster)
    except ImportError as error:
        raise InputError(
            f"{path}: cannot load the {cluster['provider']['type']} provider: {cause(error)}. "
            "Install what it needs beside roomfor, or add its folder to PYTHONPATH."
        ) from error
    except Exception as error:
        raise InputError(
            f"{path}: the {cluster['provider']['type']} provider cannot start: {mask(cause(error))}."
        ) from None
