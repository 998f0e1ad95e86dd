"""Runs Ray's own updater, which does SSH, file mounts, Docker and the commands.

Run as a module, with a job from `setup` on standard input.
"""

import contextlib
import importlib
import json
import math
import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import filelock
from ray.autoscaler._private.providers import _get_default_config
from ray.autoscaler._private.updater import NodeUpdater

from roomfor.providers.base import prepare_folder
from roomfor.providers.ssh import tags
from roomfor.providers.ssh.fingerprints import Fingerprints, SetUpHashes
from roomfor.providers.ssh.host_keys import CHANGED, REFUSAL, HostKeys
from roomfor.providers.ssh.tolerant import TolerantProvider

_COMMANDS = ("initialization_commands", "setup_commands", "worker_setup_commands", "worker_start_ray_commands")
_SSH_FAILED = 255
# Ray has no defaults for an external provider.
_NOTHING_TO_DO: dict[str, Any] = {
    "docker": {},
    **{key: [] for key in (*_COMMANDS, "cluster_synced_files", "rsync_filter")},
}


class _HostKeyChanged(BaseException):
    """Not an `Exception`, after which Ray's updater would go on trying for 15 minutes."""


class _Processes:
    """Stands in for the `subprocess` module, to check host keys and to give each instance's output its own file."""

    def __init__(self, log: IO[bytes], host_keys: HostKeys) -> None:
        self._log, self._host_keys = log, host_keys

    def check_call(self, command: list[str] | str, **options: Any) -> int:
        self._run(command, options | {"stdout": self._log})
        return 0

    def check_output(self, command: list[str] | str, **options: Any) -> Any:
        return self._run(command, options | {"stdout": subprocess.PIPE})

    def _run(self, command: list[str] | str, options: dict[str, Any]) -> Any:
        if isinstance(command, list):  # a command runner that a user wrote may give a line for the shell
            command = self._host_keys.checking(command)
        logged = Path(self._log.name).stat().st_size
        options |= {"stdin": subprocess.DEVNULL, "stderr": self._log}
        done = subprocess.run(command, **options)
        if done.returncode == _SSH_FAILED and REFUSAL in Path(self._log.name).read_bytes()[logged:]:
            raise _HostKeyChanged
        done.check_returncode()
        return done.stdout


def _setup_commands(cluster: Mapping[str, Any]) -> list[str]:
    """In the config that `ray up` leaves on the head, the workers' commands already begin with the common ones."""
    common, own = cluster["setup_commands"], cluster["worker_setup_commands"]
    return list(own if own[: len(common)] == common else common + own)


def _set_up(
    machines: Any, cluster: Mapping[str, Any], job: Mapping[str, Any], worker: Mapping[str, Any], hashes: SetUpHashes
) -> None:
    lock = filelock.FileLock(Path(worker["log"]).with_suffix(".lock"), timeout=2)
    with contextlib.suppress(filelock.Timeout), lock, Path(worker["log"]).open("ab", buffering=0) as log:
        provider = TolerantProvider(machines, worker["id"], worker["token"])
        its_tags = provider.node_tags(worker["id"])
        # The start commands begin with `ray stop`, so running them twice would end work.
        if its_tags.get(tags.STATUS) in (tags.SET_UP, tags.SET_UP_FAILED):
            return
        # A restarted machine skips the set-up commands, as in Ray. Files are copied anew: tokens are among them.
        provider.set_node_tags(worker["id"], {tags.FILES_HASH: "none"})
        if its_tags.get(tags.SET_UP_HASH) == hashes.commands_by_v2:
            provider.set_node_tags(worker["id"], {tags.SET_UP_HASH: hashes.commands})
        birth = ""  # a fixed host is the same machine at every launch
        if cluster["provider"]["type"] != "local":
            birth = its_tags.get(tags.FIRST_TOKEN) or worker["token"] or "none"
            provider.set_node_tags(worker["id"], {tags.FIRST_TOKEN: birth})
        host_keys = HostKeys(Path(job["host_keys"]), worker["id"], birth, worker["address"])
        host_keys.file.touch(0o600)
        try:
            _updater(provider, _Processes(log, host_keys), cluster, job["head"], worker, hashes).run()
        except _HostKeyChanged:
            log.write(
                f"{CHANGED}, so nothing was sent to it. If it was reinstalled, delete {host_keys.file}\n".encode()
            )
            provider.set_node_tags(worker["id"], {tags.STATUS: tags.SET_UP_FAILED})


def _updater(
    provider: TolerantProvider,
    processes: _Processes,
    cluster: Mapping[str, Any],
    head_address: str,
    worker: Mapping[str, Any],
    hashes: SetUpHashes,
) -> Any:
    own = cluster["available_node_types"][worker["type"]]
    variables = {
        "RAY_HEAD_IP": head_address,
        "RAY_CLOUD_INSTANCE_ID": worker["id"],
        "RAY_NODE_TYPE_NAME": worker["type"],
        "RAY_CLOUD_INSTANCE_TYPE_NAME": worker["hardware"],
        "RAY_AUTH_MODE": cluster.get("auth_mode") or os.environ.get("RAY_AUTH_MODE"),
    }
    exports = "".join(f"export {name}={shlex.quote(value)}; " for name, value in variables.items() if value)
    setup = own.get("worker_setup_commands", _setup_commands(cluster))
    initialization = own.get("initialization_commands", cluster["initialization_commands"])
    start = cluster["worker_start_ray_commands"] + worker["last_commands"]
    return NodeUpdater(
        node_id=worker["id"],
        provider_config=cluster["provider"],
        provider=provider,
        auth_config=cluster["auth"],
        cluster_name=str(cluster["cluster_name"]),
        file_mounts=cluster["file_mounts"],
        initialization_commands=[exports + command for command in initialization],
        setup_commands=[exports + command for command in setup],
        ray_start_commands=[exports + command for command in start],
        runtime_hash=hashes.commands,
        file_mounts_contents_hash=hashes.files,
        is_head_node=False,
        node_resources=worker["resources"],
        node_labels=worker["labels"],
        cluster_synced_files=cluster["cluster_synced_files"],
        rsync_options={key: cluster[key] for key in ("rsync_exclude", "rsync_filter")},
        process_runner=processes,
        use_internal_ip=True,
        docker_config=(cluster["docker"] | own.get("docker", {})) if cluster["docker"] else None,
    )


def main() -> None:
    job = json.load(sys.stdin)
    cluster = _NOTHING_TO_DO | _get_default_config(job["written"]["provider"]) | job["written"] | job["here"]
    # A cloud's machines come and go, so the key of one that has not been started for a year is dropped.
    prepare_folder(Path(job["host_keys"]), days=math.inf if cluster["provider"]["type"] == "local" else 365)
    hashes = Fingerprints(job["written"], job["path"], job["ray_address"]).of_set_up()
    addresses = {worker["id"]: worker["address"] for worker in job["workers"]}
    machines = importlib.import_module(job["machines"]).node_provider(cluster, addresses)
    threads = [
        threading.Thread(target=_set_up, args=(machines, cluster, job, worker, hashes)) for worker in job["workers"]
    ]
    for thread in threads:
        thread.start()
    for thread in threads:  # once the main thread has ended, Python refuses the executors that a TPU's set-up uses
        thread.join()


if __name__ == "__main__":
    main()
