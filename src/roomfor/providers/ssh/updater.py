"""Runs Ray's own updater, which does SSH, file mounts, Docker and the commands.

Run as a module, with a job from `setup` on standard input.
"""

import contextlib
import importlib
import json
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
from ray.autoscaler._private.util import hash_launch_conf, hash_runtime_conf
from ray.autoscaler.tags import TAG_RAY_LAUNCH_CONFIG

from roomfor.providers.ssh import tags
from roomfor.providers.ssh.tolerant import TolerantProvider

_COMMANDS = ("initialization_commands", "setup_commands", "worker_setup_commands", "worker_start_ray_commands")
# Ray has no defaults for an external provider.
_NOTHING_TO_DO: dict[str, Any] = {
    "docker": {},
    **{key: [] for key in (*_COMMANDS, "cluster_synced_files", "rsync_filter")},
}


class _LoggedProcesses:
    """Stands in for the `subprocess` module, so that each instance's output has its own file."""

    def __init__(self, log: IO[str]) -> None:
        self._log = log

    def check_call(self, command: list[str], **_: object) -> int:
        return subprocess.check_call(command, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log)

    def check_output(self, command: list[str], **_: object) -> bytes:
        return subprocess.check_output(command, stdin=subprocess.DEVNULL, stderr=self._log)


def _fingerprints(written: Mapping[str, Any], node_config: Mapping[str, Any]) -> tuple[str, str]:
    """Of the launch and of the set-up. Ray's v1 autoscaler, if it takes over again, replaces or restarts any worker
    whose tags differ from those of its own config.
    """
    commands = [written.get(f"worker_{step}_commands") for step in ("setup", "start_ray")]
    try:
        set_up, _ = hash_runtime_conf(written.get("file_mounts", {}), None, commands)
        return hash_launch_conf(node_config, written.get("auth", {})), set_up
    except OSError:  # the config names files of the user's own machine, so it is not the one that Ray would read
        return "roomfor", "roomfor"


def _setup_commands(cluster: Mapping[str, Any]) -> list[str]:
    """In the config that `ray up` leaves on the head, the workers' commands already begin with the common ones."""
    common, own = cluster["setup_commands"], cluster["worker_setup_commands"]
    return list(own if own[: len(common)] == common else common + own)


def _set_up(machines: Any, cluster: Mapping[str, Any], job: Mapping[str, Any], worker: Mapping[str, Any]) -> None:
    lock = filelock.FileLock(Path(worker["log"]).with_suffix(".lock"), timeout=2)
    with contextlib.suppress(filelock.Timeout), lock, Path(worker["log"]).open("a") as log:
        provider = TolerantProvider(machines, worker["id"], worker["token"])
        # The start commands begin with `ray stop`, so running them twice would end work.
        if provider.node_tags(worker["id"]).get(tags.STATUS) in (tags.SET_UP, tags.SET_UP_FAILED):
            return
        own = cluster["available_node_types"][worker["type"]]
        launch_hash, runtime_hash = _fingerprints(job["written"], own["node_config"])
        provider.set_node_tags(worker["id"], {TAG_RAY_LAUNCH_CONFIG: launch_hash})
        names = {
            "RAY_HEAD_IP": job["head"],
            "RAY_CLOUD_INSTANCE_ID": worker["id"],
            "RAY_NODE_TYPE_NAME": worker["type"],
            "RAY_CLOUD_INSTANCE_TYPE_NAME": worker["hardware"],
            "RAY_AUTH_MODE": cluster.get("auth_mode") or os.environ.get("RAY_AUTH_MODE"),
        }
        exports = "".join(f"export {name}={shlex.quote(value)}; " for name, value in names.items() if value)
        setup = own.get("worker_setup_commands", _setup_commands(cluster))
        initialization = own.get("initialization_commands", cluster["initialization_commands"])
        start = cluster["worker_start_ray_commands"] + worker["last_commands"]
        NodeUpdater(
            node_id=worker["id"],
            provider_config=cluster["provider"],
            provider=provider,
            auth_config=cluster["auth"],
            cluster_name=str(cluster["cluster_name"]),
            file_mounts=cluster["file_mounts"],
            initialization_commands=[exports + command for command in initialization],
            setup_commands=[exports + command for command in setup],
            ray_start_commands=[exports + command for command in start],
            runtime_hash=runtime_hash,
            file_mounts_contents_hash=None,
            is_head_node=False,
            node_resources=worker["resources"],
            node_labels=worker["labels"],
            cluster_synced_files=cluster["cluster_synced_files"],
            rsync_options={key: cluster[key] for key in ("rsync_exclude", "rsync_filter")},
            process_runner=_LoggedProcesses(log),
            use_internal_ip=True,
            docker_config=(cluster["docker"] | own.get("docker", {})) if cluster["docker"] else None,
        ).run()


def main() -> None:
    job = json.load(sys.stdin)
    cluster = _NOTHING_TO_DO | _get_default_config(job["written"]["provider"]) | job["written"] | job["here"]
    addresses = {worker["id"]: worker["address"] for worker in job["workers"]}
    machines = importlib.import_module(job["machines"]).node_provider(cluster, addresses)
    threads = [threading.Thread(target=_set_up, args=(machines, cluster, job, worker)) for worker in job["workers"]]
    for thread in threads:
        thread.start()
    for thread in threads:  # once the main thread has ended, Python refuses the executors that a TPU's set-up uses
        thread.join()


if __name__ == "__main__":
    main()
