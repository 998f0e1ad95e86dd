"""Real Ray workers on this machine. A worker's tags are in its environment, which its processes inherit."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import psutil

from roomfor.clients.ray.processes import network_of
from roomfor.clients.ray.settings import ray_program
from roomfor.clients.server_address import AGENT_TOKEN
from roomfor.core.scaling.fleet import Fleet, Instance, Launch, Launched, Refused
from roomfor.errors import InputError, MissingExtraError
from roomfor.model.resources import CPU, GPU, MEMORY, OBJECT_STORE
from roomfor.providers.base import ProviderError, Surroundings, WorkerAgent, prepare_folder
from roomfor.providers.process import worker as process_worker
from roomfor.providers.schema import Config, WorkerType

_CLUSTER, _TOKEN, _ID, _TYPE = "ROOMFOR_CLUSTER", "ROOMFOR_LAUNCH", "RAY_CLOUD_INSTANCE_ID", "RAY_NODE_TYPE_NAME"
_OBJECT_STORE_BYTES = 200 * 2**20  # Ray's default, 30% of the machine, is for one worker to a machine
_START_LOCK = "starting.lock"  # an argument of the process that stands for a worker's machine, and of no other
_FLAGS = (
    "--block",
    "--disable-usage-stats",
    "--log-style=record",
    process_worker.NO_LOG_MONITOR,
    "--dashboard-agent-listen-port=0",
    "--min-worker-port=0",
    "--max-worker-port=0",
)


def connect(config: Config, surroundings: Surroundings) -> "ProcessProvider":
    return ProcessProvider(config, surroundings.ray_address, surroundings.folder)


class ProcessProvider:
    def __init__(self, config: Config, address: str, folder: Path) -> None:
        self._address, self._logs = address, folder / "workers"
        self.reconfigure(config)
        self._children: dict[str, tuple[Instance, subprocess.Popen[bytes]]] = {}
        host, _, port = address.rpartition(":")
        with contextlib.suppress(OSError):
            host = socket.gethostbyname(host)
        self._loopback = host if host.startswith("127.") else None
        self._cluster = f"{config.cluster_name} {host}:{port} {network_of(os.getpid())}"

    def reconfigure(self, config: Config) -> None:
        self._config, self._ray, self._agent = config, _find_ray(config), WorkerAgent.of(config)

    def fleet(self) -> Fleet:
        workers = {}
        for worker_id, members in self._processes().items():
            tags = members[0].info["environ"]
            whole = any(word.endswith(_START_LOCK) for member in members for word in member.info["cmdline"] or ())
            workers[worker_id] = Instance(
                worker_id,
                tags.get(_TYPE, ""),
                "up" if whole else "failed",
                tags.get(_TOKEN),
                launched_at=min(member.info["create_time"] for member in members),
                note="starting Ray" if whole else self._last_words(worker_id),
            )
        for worker_id, (instance, child) in list(self._children.items()):
            if child.poll() is None:
                workers.setdefault(worker_id, instance)  # for a moment, a new process shows no environment
            elif worker_id not in workers:
                del self._children[worker_id]
                workers[worker_id] = Instance(worker_id, instance.type, "gone", note=self._last_words(worker_id))
        return Fleet(tuple(workers.values()))

    def launch(self, launch: Launch) -> Launched | Refused:
        stem = f"{re.sub(r'[^A-Za-z0-9.-]', '-', launch.type)}-{hashlib.sha256(launch.token.encode()).hexdigest()[:6]}"
        ids = [f"{stem}-{number}" for number in range(1, launch.count + 1)]
        running = self._processes().keys() | self._children.keys()
        for started, worker_id in enumerate(ids):
            try:
                if worker_id not in running:
                    self._start(Instance(worker_id, launch.type, token=launch.token))
            except OSError as error:
                return (
                    Launched(started, tuple(ids[:started])) if started else Refused(f"cannot start a worker: {error}")
                )
        return Launched(len(ids), tuple(ids))

    def terminate(self, instances: Sequence[Instance]) -> None:
        """By process id, and only what carries our tags or descends from it: `ray stop` would end every Ray here."""
        processes = self._processes()
        doomed = {member for instance in instances for member in processes.get(instance.id, ())}
        for member in list(doomed):
            with contextlib.suppress(psutil.NoSuchProcess):
                doomed.update(member.children(recursive=True))
        for process in doomed:
            try:
                process.kill()
            except psutil.NoSuchProcess:
                continue
            except psutil.AccessDenied as error:
                raise ProviderError(f"Cannot end process {process.pid} of a worker: permission denied.") from error

    def tend(self, booting: Sequence[Instance]) -> None:
        """A worker needs no set-up."""

    def close(self) -> None:
        if self._config.settings.stop_workers_on_exit:
            self.terminate(self.fleet().workers)

    def _start(self, instance: Instance) -> None:
        worker = self._config.types[instance.type]
        prepare_folder(self._logs)
        tags = {_CLUSTER: self._cluster, _TOKEN: instance.token or "", _ID: instance.id, _TYPE: instance.type}
        # Any task can read a worker's environment, and ours holds the dashboard's tokens.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ROOMFOR_")}
        # Not --labels, whose form depends on Ray's version.
        inherited["RAY_OVERRIDE_LABELS"] = json.dumps(dict(worker.written_labels))
        agent = []
        if self._agent:
            inherited[AGENT_TOKEN] = self._agent.token
            agent = [sys.executable, "-m", "roomfor", *self._agent.arguments(instance.id)]
        command = [sys.executable, "-IS", process_worker.__file__, str(self._logs / _START_LOCK), json.dumps(agent)]
        with (self._logs / f"{instance.id}.log").open("w") as log:
            child = subprocess.Popen(
                [*command, self._ray, "start", *self._flags(worker)],
                env=inherited | tags | {"RAY_CLOUD_INSTANCE_TYPE_NAME": "process", "PYTHONUNBUFFERED": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that workers, and their work, outlive the autoscaler
            )
        self._children[instance.id] = instance, child

    def _flags(self, worker: WorkerType) -> list[str]:
        node_type = worker.offering.node_type
        numbers = node_type.resources.numbers()
        flags = [f"--address={self._address}", *_FLAGS]
        flags += [f"--num-cpus={numbers.pop(CPU, 0)}", f"--num-gpus={numbers.pop(GPU, 0)}"]
        flags += [f"--object-store-memory={numbers.pop(OBJECT_STORE, _OBJECT_STORE_BYTES)}"]
        flags += [f"--memory={numbers.pop(MEMORY, 0)}", f"--resources={json.dumps(numbers)}"]
        if self._loopback:
            flags.append(f"--node-ip-address={self._loopback}")
        return [*flags, *self._config.settings.worker_flags]

    def _processes(self) -> dict[str, list[psutil.Process]]:
        members = defaultdict(list)
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if (tags := process.environ()).get(_CLUSTER) == self._cluster and _ID in tags:
                    process.info = {"environ": tags} | process.as_dict(["cmdline", "create_time"])
                    members[tags[_ID]].append(process)
        return members

    def _last_words(self, worker_id: str) -> str:
        log = self._logs / f"{worker_id}.log"
        with contextlib.suppress(OSError):
            output = log.read_bytes()
            if process_worker.STARTED not in output and (lines := output.decode(errors="replace").strip().splitlines()):
                return f"`ray start` failed: {lines[-1].strip()[:200]} (see {log})"
        return f"its process ended (see {log})"


def _find_ray(config: Config) -> str:
    if wanted := config.settings.ray_command:
        if found := shutil.which(Path(wanted).expanduser()):
            return found
        raise InputError(f"{config.path}: provider.ray_command: there is no program {wanted}.")
    if found := ray_program():
        return found
    raise MissingExtraError("The process provider starts workers with `ray start`, so it", "ray")
