"""Starts Ray's own updater on new instances, in processes that outlive a restart of the autoscaler."""

import contextlib
import importlib.util
import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import filelock
from msgspec import Struct

from roomfor.clients.ray import settings
from roomfor.clients.server_address import AGENT_TOKEN
from roomfor.core.scaling.fleet import Instance
from roomfor.documents import convert
from roomfor.errors import InputError, MissingExtraError
from roomfor.providers.base import ProviderError, WorkerAgent, prepare_folder
from roomfor.providers.placeholders import refuse_placeholders
from roomfor.providers.schema import Config
from roomfor.providers.ssh import head, host_keys, tags

_RAY_TOKEN_FILE, _AGENT_TOKEN_FILE = "~/.ray/auth_token", "~/.roomfor/agent_token"
_RETRY_SECONDS = 30.0
_MOST_PROCESSES = 16


class _Steps(Struct):
    """What the updater reads of the config, or of one node type. It would fail on these much later, and obscurely."""

    auth: dict[str, Any] = {}
    docker: dict[str, Any] = {}
    file_mounts: dict[str, str] = {}
    rsync_exclude: tuple[str, ...] = ()
    initialization_commands: tuple[str, ...] = ()
    setup_commands: tuple[str, ...] = ()
    worker_setup_commands: tuple[str, ...] = ()
    worker_start_ray_commands: tuple[str, ...] = ()


class Setups:
    def __init__(
        self, config: Config, ray_address: str, folder: Path, machines: str, written: Mapping[str, Any]
    ) -> None:
        """`machines` names the module whose `node_provider` gives the updater its NodeProvider, from `written`."""
        if importlib.util.find_spec("ray") is None:
            raise MissingExtraError("Workers are set up by Ray's own updater, which", "ray")
        for name, worker in config.types.items():
            convert(worker.definition, _Steps, f"{config.path}: available_node_types.{name}")
        steps = convert(written, _Steps, config.path)
        if steps.docker and "container_name" not in steps.docker:
            raise InputError(f"{config.path}: docker.container_name is missing.")
        self._auth, self._mounts = head.auth_here(steps.auth), head.mounts_here(steps.file_mounts, config.path)
        refuse_placeholders({"ssh_user": self._auth["ssh_user"]}, "auth", config.path)
        self._excluded = [*steps.rsync_exclude, *head.secrets_to_exclude(self._mounts)]
        self._config, self._written, self._machines, self._folder = config, written, machines, folder / "workers"
        self._agent, self._ray_address = WorkerAgent.of(config), ray_address
        self._running: dict[subprocess.Popen[bytes], tuple[float, set[tuple[str, str | None]]]] = {}

    def log(self, instance_id: str) -> Path:
        return self._folder / f"{quote(instance_id, safe='')}.log"

    def start(self, instances: Sequence[Instance], statuses: Mapping[str, str | None], head_address: str) -> None:
        """One process for all of `instances` that nobody is setting up yet, since importing Ray is costly."""
        self._running = {
            process: (since, ids)
            for process, (since, ids) in self._running.items()
            if process.poll() is None or time.monotonic() - since < _RETRY_SECONDS
        }
        begun = {each for _, ids in self._running.values() for each in ids}
        try:
            due = [
                each
                for each in instances
                if each.address and each.type in self._config.types and statuses.get(each.id) != tags.SET_UP
                if (each.id, each.token) not in begun and not self._locked(each.id)
            ]
            if due and len(self._running) < _MOST_PROCESSES:
                process = self._spawn(due, head_address)
                self._running[process] = time.monotonic(), {(each.id, each.token) for each in due}
        except OSError as error:
            raise ProviderError(f"Cannot start the set-up of new workers: {error}.") from error

    def _locked(self, instance_id: str) -> bool:
        try:
            with filelock.FileLock(self.log(instance_id).with_suffix(".lock"), timeout=0):
                return False
        except filelock.Timeout:
            return True

    def _spawn(self, instances: Sequence[Instance], head_address: str) -> subprocess.Popen[bytes]:
        prepare_folder(self._folder)
        job = {
            "machines": self._machines,
            "written": self._written,
            "here": {
                "auth": self._auth,
                "file_mounts": self._mounts | self._token_mounts(),
                "rsync_exclude": self._excluded,
            },
            "path": self._config.path,
            "ray_address": self._ray_address,
            "head": head_address,
            "host_keys": str(self._folder.parent.absolute() / "host-keys"),
            "workers": [self._worker(each) for each in instances],
        }
        with (self._folder / "updater.log").open("a") as log, tempfile.TemporaryFile("w+") as written:
            json.dump(job, written, default=str)
            written.seek(0)
            command = [sys.executable, "-m", "roomfor.providers.ssh.updater"]
            return subprocess.Popen(command, stdin=written, stdout=log, stderr=log, start_new_session=True)

    def _worker(self, instance: Instance) -> dict[str, object]:
        worker = self._config.types[instance.type]
        return {
            "id": instance.id,
            "token": instance.token,
            "type": instance.type,
            "address": instance.address,
            "hardware": worker.offering.hardware,
            "resources": worker.stated_resources() | worker.offering.node_type.first_host.numbers(),
            "labels": dict(worker.written_labels),
            "last_commands": self._agent_commands(instance.id),
            "log": str(self.log(instance.id)),
        }

    def _token_mounts(self) -> dict[str, str]:
        """Tokens travel as files over SSH: never in user data, a tag or a command line."""
        ray_token = settings.token()
        tokens = {_RAY_TOKEN_FILE: ray_token and ray_token.value, _AGENT_TOKEN_FILE: self._agent and self._agent.token}
        mounts = {}
        for target, token in tokens.items():
            if token:
                (copy := self._folder.parent / Path(target).name).touch(0o600)
                if copy.read_text() != token:
                    copy.write_text(token)
                mounts[target] = str(copy)
        return mounts

    def _agent_commands(self, instance_id: str) -> list[str]:
        if self._agent is None:
            return []
        agent = f"setsid nohup roomfor {shlex.join(self._agent.arguments(instance_id))}"
        # The pause lets it leave the SSH session before that closes.
        return [f"{AGENT_TOKEN}=$(cat {_AGENT_TOKEN_FILE}) {agent} > ~/roomfor-agent.log 2>&1 < /dev/null & sleep 1"]


def failure_note(setups: Setups | None, instance_id: str) -> str:
    if setups is None:
        return "its set-up failed"
    log = setups.log(instance_id)
    with contextlib.suppress(OSError):
        last_line = log.read_text(errors="replace").rstrip().rpartition("\n")[2]
        if last_line.startswith(host_keys.CHANGED):
            return last_line
    return f"its set-up failed (see {log})"
