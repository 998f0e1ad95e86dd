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
from roomfor.providers.base import ProviderError, Surroundings
from roomfor.providers.node_provider.config import DIALECTS
from roomfor.providers.placeholders import refuse_placeholders
from roomfor.providers.schema import SETTINGS, Config
from roomfor.providers.ssh import tags
from roomfor.providers.ssh.setup import Setups, failure_note

try:
    from ray.autoscaler._private.util import hash_launch_conf
except ImportError as error:
    raise MissingExtraError("This provider is Ray's own code, so it", "ray") from error

from roomfor.providers.node_provider import machines
from roomfor.providers.node_provider.calls import WAIT_SECONDS, cause, in_background
from roomfor.providers.node_provider.launches import Launches


def connect(config: Config, surroundings: Surroundings) -> "RayNodeProvider":
    return RayNodeProvider(config, surroundings.ray_address, surroundings.folder)


class RayNodeProvider:
    def __init__(self, config: Config, address: str, folder: Path) -> None:
        self._folder, self._head_address = folder, address.rpartition(":")[0]
        self._dialect = DIALECTS[config.provider]
        self._launches = Launches(folder / "launches", self._tagged)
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
            setups = Setups(config, self._folder, machines.__name__, cluster)
        section = {key: value for key, value in cluster["provider"].items() if key not in SETTINGS}
        if section != self._section:  # otherwise it is kept, with whatever it remembers
            self._provider = _created(cluster, config.path)
        self._config, self._cluster, self._setups, self._section = config, cluster, setups, section

    def fleet(self) -> Fleet:
        try:
            listed = {each: dict(self._provider.node_tags(each)) for each in self._provider.non_terminated_nodes({})}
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
        workers = (self._instance(each, its) for each, its in listed.items() if its.get(tags.KIND) == "worker")
        return Fleet(tuple(workers), head)

    def launch(self, launch: Launch) -> Launched | Refused:
        cluster, worker = self._cluster, self._config.types[launch.type]
        node_config = cluster["available_node_types"][launch.type]["node_config"]
        new_tags = {tags.NAME: f"ray-{self._config.cluster_name}-worker", **tags.of_new_workers(launch)}
        with contextlib.suppress(OSError, TypeError):  # without it, only Ray's v1 autoscaler minds
            new_tags["ray-launch-config"] = hash_launch_conf(node_config, cluster.get("auth", {}))

        def create() -> Any:
            return self._for_slow_call().create_node_with_resources_and_labels(
                copy.deepcopy(node_config),
                new_tags,
                launch.count,
                worker.stated_resources(),
                dict(worker.written_labels),
            )

        return self._launches.launch(launch, create, self._config.policy.listing_lag_seconds, self._wait_seconds)

    def terminate(self, instances: Sequence[Instance]) -> None:
        ids = [each.id for each in instances if each.id in self._ids]
        earlier = {each: self._endings[each] for each in ids if each in self._endings}
        for each in ids:
            if each not in earlier or earlier[each].done():
                self._endings[each] = self._ending(self._ids[each])
        wait([self._endings[each] for each in ids], self._wait_seconds)
        for each, call in [*((each, self._endings[each]) for each in ids), *earlier.items()]:
            if call.done() and (error := call.exception()) and each in {one.id for one in self.fleet().workers}:
                raise ProviderError(f"Cannot terminate {each}: {cause(error)}.")

    def tend(self, booting: Sequence[Instance]) -> None:
        if self._setups is not None:
            self._setups.start(booting, self._statuses, self._head_address)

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
                self._for_slow_call().terminate_nodes([node_id])

        return in_background(terminate)

    def _for_slow_call(self) -> Any:
        return machines.create(self._cluster) if self._dialect.locks_during_calls else self._provider

    def _tagged(self, token: str) -> list[str]:
        return [each.id for each in self.fleet().workers if each.token == token]

    def _instance(self, node_id: Any, its_tags: Mapping[str, str]) -> Instance:
        status, name = its_tags.get(tags.STATUS), str(node_id)
        instance = Instance(
            name, its_tags.get(tags.TYPE, ""), "up", its_tags.get(tags.TOKEN), self._address(node_id), note=status
        )
        if name in self._endings and not self._endings[name].done():
            return replace(instance, state="terminating")
        if status == tags.SET_UP_FAILED:
            return replace(instance, state="failed", note=failure_note(self._setups, name))
        return instance

    def _address(self, node_id: Any) -> str | None:
        with contextlib.suppress(Exception):  # it may have none yet, or have gone since the listing
            return self._provider.internal_ip(node_id) or None
        return None


def _created(cluster: Mapping[str, Any], path: str) -> Any:
    try:
        return machines.create(cluster)
    except ImportError as error:
        raise InputError(
            f"{path}: cannot load the {cluster['provider']['type']} provider: {cause(error)}. "
            "Install what it needs beside roomfor, or add its folder to PYTHONPATH."
        ) from error
    except Exception as error:
        raise InputError(f"{path}: the {cluster['provider']['type']} provider cannot start: {cause(error)}.") from error
