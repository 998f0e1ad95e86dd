"""Checks a set-up, and changes nothing."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from roomfor import config
from roomfor.clients.ray.gcs import Gcs
from roomfor.core.scaling.overlay import AUTOSCALER
from roomfor.errors import RoomforError
from roomfor.model.snapshot import Snapshot
from roomfor.providers import registry
from roomfor.providers.base import Surroundings
from roomfor.runtime.history_place import history_of
from roomfor.runtime.ray.control import RayControl
from roomfor.runtime.sources import SourceChoice
from roomfor.sources.ray.reading.version import OLDEST_SUPPORTED, RayVersion
from roomfor.storage import history_repair
from roomfor.storage.history_file import HistoryError
from roomfor.views import words
from roomfor.views.doctor import Check, Checks

if TYPE_CHECKING:
    from roomfor.clients.kubernetes.client import Client

_MOST_SKEW_SECONDS = 10  # an HTTP date has whole seconds, and a reply takes time
_LEAST_FREE_BYTES = 512 * 2**20  # a history of the default size, and room to rebuild it
_FORGETFUL_FILE_SYSTEMS = ("tmpfs", "ramfs", "overlay")


def examine(choice: SourceChoice, config_path: str | None, history: str | None) -> Checks:
    checks = list(_checks(choice, config_path, history))
    return Checks(all(check.state != "failed" for check in checks), checks)


def _checks(choice: SourceChoice, config_path: str | None, history: str | None) -> Iterator[Check]:
    snapshot = None
    try:
        began = time.monotonic()
        snapshot = choice.read(names=True)
        nodes = words.counted(sum(node.count for node in snapshot.nodes), "node")
        yield Check("reach", "ok", f"{snapshot.source} was read in {time.monotonic() - began:.1f} s, and has {nodes}.")
        yield from _completeness(snapshot)
        yield from _versions_and_clocks(choice)
    except RoomforError as error:
        yield Check("reach", "failed", str(error))
    if not choice.server:
        yield _state(choice, history)
    if config_path:
        yield from _of_scaling(choice, config_path, snapshot)
    elif snapshot and snapshot.autoscaler:
        advice = (
            "" if snapshot.autoscaler == AUTOSCALER else " Add --config to see what `roomfor autoscale` would need."
        )
        yield Check("autoscaler", "ok", f"{snapshot.autoscaler} scales this cluster.{advice}")


def _completeness(snapshot: Snapshot) -> Iterator[Check]:
    """Each source says in its warnings what it may not read, and which right would mend that."""
    if snapshot.partial or snapshot.warnings:
        yield Check("rights", "failed" if snapshot.partial else "warning", "\n".join(snapshot.warnings))
    else:
        yield Check("rights", "ok", "Everything that roomfor asked for could be read.")


def _versions_and_clocks(choice: SourceChoice) -> Iterator[Check]:
    if choice.server:
        from roomfor.sources.server import ServerSource

        with closing(ServerSource(choice.server)) as server:
            yield Check("versions", "ok", "This roomfor reads what the server sends.")
            yield _clock("The server", server.clock())
    elif choice.yarn:
        from roomfor.sources.yarn.client import Client as YarnClient

        with closing(YarnClient(choice.yarn, choice.yarn_user, choice.yarn_ca, choice.yarn_kerberos)) as yarn:
            yarn.find_active("info")
            yield _clock("The ResourceManager", yarn.clock())
    if choice.wants_kubernetes:
        with closing(choice.kubernetes_client()) as client:
            yield Check(
                "versions", "ok", f"Kubernetes is {json.loads(client.request('GET', '/version'))['gitVersion']}."
            )
            yield _clock("The API server", client.clock())
    if choice.ray or not (choice.names_a_cluster or choice.wants_slurm_commands):
        with closing(Gcs(choice.ray_address())) as gcs:
            version = RayVersion.of(gcs)
        runs, oldest = (
            ".".join(map(str, each or ["a build of its own"])) for each in (version.release, OLDEST_SUPPORTED)
        )
        if version.supported:
            yield Check("versions", "ok", f"Ray is {runs}.")
        else:
            yield Check("versions", "failed", f"Ray is {runs}. Upgrade it to {oldest} or later.")
        yield Check("clock", "unknown", "Ray does not tell its time. Compare `date` here and on the head.")


def _clock(whose: str, theirs: float | None) -> Check:
    if theirs is None:
        return Check("clock", "unknown", f"{whose} does not tell its time.")
    if abs(skew := theirs - time.time()) <= _MOST_SKEW_SECONDS:
        return Check("clock", "ok", f"{whose}'s clock agrees with this machine's.")
    return Check(
        "clock",
        "failed",
        f"{whose}'s clock is {words.duration(abs(skew))} {'ahead of' if skew > 0 else 'behind'} this machine's, so "
        "waits and ages are wrong by that much. Turn on NTP for both, as with `timedatectl set-ntp true`.",
    )


def _state(choice: SourceChoice, history: str | None) -> Check:
    try:
        path = history_of(choice, history).path.absolute()
        if path.exists():
            history_repair.check(path)
    except HistoryError as error:
        advice = "The next `serve` or `autoscale` rebuilds it." if error.damaged else "Name another with --history."
        return Check("state", "failed", f"{error} {advice}")
    except RoomforError:
        return Check("state", "unknown", "The history's place depends on the cluster.")
    folder = next(parent for parent in path.parents if os.path.exists(parent))  # noqa: PTH110 (which never raises)
    elsewhere = "Set XDG_STATE_HOME, or give --history and --state-dir."
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        return Check("state", "failed", f"{folder} cannot be written, so no bill is kept. {elsewhere}")
    free = words.amount("memory", room := shutil.disk_usage(folder).free)
    if room < _LEAST_FREE_BYTES:
        return Check("state", "warning" if room else "failed", f"{folder} has only {free} free. Free some. {elsewhere}")
    if (kind := _file_system(folder)) in _FORGETFUL_FILE_SYSTEMS:
        return Check(
            "state",
            "warning",
            f"{folder} is on {kind}, so the bill may end with this machine or container. {elsewhere}",
        )
    return Check("state", "ok", f"The history is {path}, with {free} free.")


def _file_system(folder: Path) -> str | None:
    import psutil

    mounts = [each for each in psutil.disk_partitions(all=True) if folder.resolve().is_relative_to(each.mountpoint)]
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else None


def _of_scaling(choice: SourceChoice, config_path: str, snapshot: Snapshot | None) -> Iterator[Check]:
    try:
        loaded = config.load(config_path)
    except RoomforError as error:
        yield Check("config", "failed", str(error))
        return
    found = f"{config_path} has {words.counted(len(loaded.types), 'worker type')}."
    yield Check("config", "warning" if loaded.warnings else "ok", "\n".join([found, *loaded.warnings]))
    if snapshot is None:
        yield Check("autoscaler", "unknown", "Whether another is at work cannot be told until Ray is reached.")
        return
    try:
        yield from _obstacles(choice, loaded, snapshot.autoscaler)
    except RoomforError as error:
        yield Check("autoscaler", "failed", str(error))


def _obstacles(choice: SourceChoice, loaded: config.Config, scaled_by: str | None) -> Iterator[Check]:
    """What `autoscale` would refuse to start for. Listing the machines also tries the cloud's credentials."""
    is_kuberay = registry.on_kubernetes(loaded)
    with TemporaryDirectory() as folder, closing(Gcs(choice.ray_address())) as gcs:
        provider = registry.connect(loaded, Surroundings(gcs.address, Path(folder), choice.kubernetes_client))
        obstacle = provider.fleet().rival
        if not (obstacle or is_kuberay or scaled_by == AUTOSCALER):
            obstacle = RayControl(gcs, "").rival(patient=True)
    if obstacle:
        yield Check("autoscaler", "failed", obstacle)
    else:
        yield Check("autoscaler", "ok", "The machines can be listed, and Ray's own autoscaler is off.")
    if is_kuberay:
        with closing(choice.kubernetes_client()) as client:
            yield _rights_to_scale(client, loaded)


def _rights_to_scale(client: "Client", loaded: config.Config) -> Check:
    named = loaded.cluster_name if loaded.written["kind"] == "RayCluster" else ""
    lease = f"roomfor-{loaded.cluster_name}"
    needed = [("patch", "ray.io", "rayclusters", named), ("create", "coordination.k8s.io", "leases", "")]
    needed += [(verb, "coordination.k8s.io", "leases", lease) for verb in ("get", "update")]
    namespace, lacking = loaded.namespace or client.namespace, []
    for verb, group, resource, name in needed:
        attributes = {"verb": verb, "group": group, "resource": resource, "name": name, "namespace": namespace}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        if not json.loads(client.request("POST", path, {"spec": {"resourceAttributes": attributes}}))["status"][
            "allowed"
        ]:
            lacking.append(f"{verb} {resource}")
    if lacking:
        advice = "Grant the role in docs/kuberay.md."
        return Check("rights", "failed", f"This account may not {words.listed(lacking, 'or')} in {namespace}. {advice}")
    return Check("rights", "ok", f"This account may scale the cluster and take its Lease in {namespace}.")
