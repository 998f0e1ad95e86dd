"""The hashes of the config with which Ray's autoscaler tags its machines.

Ray's v1 autoscaler terminates a worker whose launch hash is not the one that it expects, and restarts Ray on one whose
other hashes differ. Ray 2.54 changed how they are computed, so they are asked of the Ray that the head runs.
"""

import contextlib
import hashlib
import json
import logging
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from roomfor.clients.ray.processes import network_of
from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.providers.ssh.head import HEADS_CONFIG

_WORKER_COMMAND_FLAG = "--python_worker_command="
_SET_UP_KEYS = ("setup_commands", "worker_setup_commands", "worker_start_ray_commands")
_TIMEOUT_SECONDS = {"launch": 60, "set-up": 1800}  # the second reads every mounted file
# As `launch_config_ok` and `reset` do in Ray's v1 autoscaler. The head's Python may be as old as 3.9.
_SCRIPT = """
import json, sys, yaml
from ray.autoscaler._private.util import hash_launch_conf, hash_runtime_conf
with open(sys.argv[2]) as file:
    config = yaml.safe_load(file)
if sys.argv[1] == "launch":
    shared, auth = config.get("worker_nodes", {}), config.get("auth", {})
    hashes = {
        name: hash_launch_conf({**shared, **entry.get("node_config", {})}, auth)
        for name, entry in config.get("available_node_types", {}).items() if entry
    }
else:
    mounts, synced = config.get("file_mounts", {}), config.get("cluster_synced_files", [])
    setup, start = config.get("worker_setup_commands", []), config.get("worker_start_ray_commands", [])
    by_v2, _ = hash_runtime_conf(mounts, synced, [config.get("setup_commands", []) + setup, start])
    hashes = [*hash_runtime_conf(mounts, synced, [setup, start], True), by_v2]
print(json.dumps(hashes))
"""

_log = logging.getLogger(__name__)


class SetUpHashes(NamedTuple):
    commands: str  # with the mounted files. A restarted machine that has it skips the set-up commands
    files: str  # with `cluster_synced_files`
    commands_by_v2: str  # Ray's v2 autoscaler puts the common set-up commands before the workers' a second time


class Fingerprints:
    """Ray's hashes are of the file that its own autoscaler reads: the head's copy, or else the one at `path`.

    Where `written` asks for something that this file does not, the hash is roomfor's own. So an edit is never hidden
    behind an old hash, and a stopped machine that was made before it is not taken for an up-to-date one.
    """

    def __init__(self, written: Mapping[str, Any], path: str, ray_address: str) -> None:
        self._written, self._path, self._port = written, path, ray_address.rpartition(":")[2]
        self._raylet: psutil.Process | None = None
        self._looked_at = float("-inf")
        self._launch_hashes: dict[str, str] | None = None

    def of_launch(self, type_name: str) -> str:
        if self._notice_new_head() or self._launch_hashes is None:
            self._launch_hashes = self._hash_launches()
        return self._launch_hashes[type_name]

    def of_set_up(self) -> SetUpHashes:
        self._notice_new_head()
        path, rays = self._rays_config()
        ours = {key: self._written[key] for key in _SET_UP_KEYS if self._written.get(key)}
        mounts = list(self._written.get("file_mounts", {}))
        if _is_within(ours, rays) and _is_within(mounts, list(rays.get("file_mounts") or ())):
            hashes = self._ask_ray("set-up", path)
            if hashes:
                return SetUpHashes(*hashes)
        own = _digest([ours, mounts])
        return SetUpHashes(own, own, own)

    def _hash_launches(self) -> dict[str, str]:
        path, rays = self._rays_config()
        rays_hashes = self._ask_ray("launch", path) or {}
        hashes = {}
        for name, entry in self._written["available_node_types"].items():
            node_config = entry["node_config"]
            # `ray up` replaces this name with the id of an image.
            stated = {key: value for key, value in node_config.items() if value != "latest_dlami"}
            if name in rays_hashes and _is_within(stated, rays["available_node_types"][name].get("node_config", {})):
                hashes[name] = rays_hashes[name]
            else:
                hashes[name] = _digest([node_config, self._written.get("auth")])
        return hashes

    def _rays_config(self) -> tuple[Path | None, Mapping[str, Any]]:
        for path in (Path(HEADS_CONFIG).expanduser(), Path(self._path)):
            with contextlib.suppress(InputError):
                config = Document.read(path).single() if path.is_file() else None
                if (
                    isinstance(config, dict)
                    and str(config.get("cluster_name", "default")) == self._written["cluster_name"]
                ):
                    return path, config
        return None, {}

    def _notice_new_head(self) -> bool:
        """The head may start after us, or come back with another version of Ray."""
        if self._raylet is not None and self._raylet.is_running():
            return False
        if time.monotonic() - self._looked_at < 1:  # a listing asks once for each stopped machine
            return False
        self._looked_at = time.monotonic()
        found = _local_raylet(self._port)
        self._raylet = found or self._raylet
        return found is not None

    def _ask_ray(self, question: str, path: Path | None) -> Any:
        """None if there is no answer. Away from the head, the Ray beside roomfor is asked."""
        if path is None:
            return None
        command = [_python_of(self._raylet) or sys.executable, "-c", _SCRIPT, question, str(path)]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS[question])
        except (OSError, subprocess.TimeoutExpired) as error:
            problem = type(error).__name__
        else:
            if done.returncode == 0:
                return json.loads(done.stdout.splitlines()[-1])
            problem = done.stderr.strip().rpartition("\n")[2].partition(":")[0]  # the rest may quote the config
        _log.warning(
            "Warning: Ray could not hash %s with %s (%s). Its v1 autoscaler would replace the workers that start now.",
            *(path, command[0], problem),
        )
        return None


def _local_raylet(port: str) -> psutil.Process | None:
    """Of the cluster whose GCS has this port. Its Python is run, so it must be our own account's or root's."""
    for process in psutil.process_iter(["cmdline", "uids"]):
        words = process.info["cmdline"] or [""]
        if Path(words[0]).name != "raylet" or process.info["uids"].real not in (0, os.getuid()):
            continue
        joins_it = any(word.startswith("--gcs-address=") and word.endswith(f":{port}") for word in words)
        if joins_it and network_of(process.pid) in (network_of(os.getpid()), ""):
            return process
    return None


def _python_of(raylet: psutil.Process | None) -> str | None:
    for word in raylet.info["cmdline"] if raylet else ():
        if word.startswith(_WORKER_COMMAND_FLAG):
            return shlex.split(word.removeprefix(_WORKER_COMMAND_FLAG))[0]
    return None


def _is_within(ours: object, theirs: object) -> bool:
    """Whether `theirs` says all that `ours` does. `ray up` only adds to a config, and turns some numbers into text."""
    if isinstance(ours, Mapping):
        return isinstance(theirs, Mapping) and all(_is_within(value, theirs.get(key)) for key, value in ours.items())
    if isinstance(ours, list):
        return isinstance(theirs, list) and all(any(_is_within(item, other) for other in theirs) for item in ours)
    return ours is None or str(ours) == str(theirs)


def _digest(value: object) -> str:
    """Short enough for a label on GCP."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:40]
