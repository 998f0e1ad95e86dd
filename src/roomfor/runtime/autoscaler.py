"""Puts together the parts of `autoscale` for a config, and takes them apart again."""

import contextlib
import functools
import hashlib
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from roomfor.config import Config
from roomfor.errors import RoomforError, SourceError
from roomfor.providers import registry
from roomfor.providers.base import Surroundings
from roomfor.providers.masked import MaskedProvider
from roomfor.runtime.config_watcher import ConfigWatcher
from roomfor.runtime.leader import FileLeader, Leader
from roomfor.runtime.monitor import DEFAULT_INTERVAL_SECONDS, Monitor
from roomfor.runtime.ray.control import RayControl
from roomfor.runtime.scaler import Scaler
from roomfor.runtime.sources import SourceChoice
from roomfor.sources.ray.source import RaySource
from roomfor.storage.journal import Journal
from roomfor.storage.state_folder import state_folder

if TYPE_CHECKING:
    from roomfor.clients.kubernetes.client import Client


@contextlib.contextmanager
def autoscaling(
    config: Config,
    choice: SourceChoice,
    *,
    state_dir: Path | None = None,
    dry_run: bool = False,
    interval: float = DEFAULT_INTERVAL_SECONDS,
) -> Iterator[Monitor]:
    """A monitor that scales, ready to run.

    What a person must mend, such as a rival or a damaged journal, is an error. A head that is not up and a full
    disk may pass, so the rounds wait for them.
    """
    with ExitStack() as stack:
        source = stack.enter_context(closing(RaySource(choice.ray_address())))
        folder = state_dir or _default_folder(config, source.gcs.address)
        kubernetes = functools.cache(lambda: stack.enter_context(closing(choice.kubernetes_client())))
        provider = registry.connect(config, Surroundings(source.gcs.address, folder, kubernetes))
        # Before Ray is read, since what the provider objects to, such as a suspension, may be why Ray does not answer.
        if (obstacle := MaskedProvider(provider).fleet().rival) and not dry_run:
            raise RoomforError(obstacle)
        client = kubernetes() if registry.on_kubernetes(config) else None
        leader: Leader | None = None
        if not dry_run:
            leader = stack.enter_context(closing(FileLeader(folder / "lock", config.cluster_name)))
        journal = stack.enter_context(closing(Journal(":memory:" if dry_run else folder / "journal.sqlite")))
        identity = _identity(folder)
        control = RayControl(source.gcs, identity, watch_ray=client is None)
        if leader is not None:
            if client is not None:
                leader = stack.enter_context(closing(_lease(config, identity, interval, client)))
            if leader.other() is None:
                _refuse_a_rival(control)
            stack.callback(_withdraw, control)
            stack.callback(provider.close)
        edits = ConfigWatcher(config, functools.partial(registry.reconfigure, provider))
        yield Monitor(source, Scaler(config.policy, provider, control, journal, leader, edits=edits), interval)


def _identity(folder: Path) -> str:
    """The same after a restart, when the file lock proves that the last scaler has gone, and another for a copy."""
    inode = folder.stat().st_ino if folder.exists() else 0
    return hashlib.sha256(f"{socket.gethostname()} {folder.resolve()} {inode}".encode()).hexdigest()[:32]


def _refuse_a_rival(control: RayControl) -> None:
    try:
        rival = control.rival(patient=True)
    except SourceError:
        return  # each round looks again before it acts
    if rival:
        raise RoomforError(rival)


def _lease(config: Config, identity: str, interval: float, client: "Client") -> Leader:
    from roomfor.runtime.lease import LeaseLeader

    namespace = config.namespace or client.namespace
    return LeaseLeader(client, namespace, f"roomfor-{config.cluster_name}", identity, interval)


def _default_folder(config: Config, address: str) -> Path:
    """One for each fleet: the same whichever copy of the config, and in a cloud whichever address, is given."""
    where = config.location or address
    digest = hashlib.sha256(f"{config.provider} {config.cluster_name} {where}".encode()).hexdigest()[:8]
    return state_folder() / f"{re.sub(r'[^A-Za-z0-9_-]', '-', config.cluster_name)[:60]}-{digest}"


def _withdraw(control: RayControl) -> None:
    with contextlib.suppress(SourceError):  # the head may have gone first
        control.withdraw()
