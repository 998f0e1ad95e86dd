"""What every provider offers."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from roomfor.clients.server_address import AGENT_TOKEN, ServerAddress, token_from
from roomfor.core.scaling.fleet import Fleet, Instance, Launch, Launched, Refused
from roomfor.errors import InputError, RoomforError
from roomfor.providers.schema import Config

if TYPE_CHECKING:
    from roomfor.clients.kubernetes.client import Client


class ProviderError(RoomforError):
    """A call failed, and may or may not have taken effect."""


class Surroundings(NamedTuple):
    """What a provider needs besides its config."""

    ray_address: str
    folder: Path  # for state, and workers' logs
    kubernetes: "Callable[[], Client]"  # connects when it is first called


class WorkerAgent(NamedTuple):
    """`roomfor agent`, for each new worker."""

    server: str
    token: str

    @classmethod
    def of(cls, config: Config) -> "WorkerAgent | None":
        if config.settings.agent is None:
            return None
        ServerAddress.parse(config.settings.agent)
        if not (token := token_from(AGENT_TOKEN)):
            raise InputError(f"{config.path}: provider.agent needs {AGENT_TOKEN}, such as from `openssl rand -hex 16`.")
        return cls(config.settings.agent, token)

    def arguments(self, instance_id: str) -> list[str]:
        return ["agent", f"--server={self.server}", f"--node={instance_id}", "--port=0"]


def prepare_folder(folder: Path, days: float = 7) -> None:
    """For the owner alone, since a log may show a command's secrets. Files that are older than `days` are deleted."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    for file in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):  # another process is doing the same
            if time.time() - file.stat().st_mtime > days * 86400:
                file.unlink()


class Provider(Protocol):
    def fleet(self) -> Fleet:
        """Every machine that is tagged as this cluster's, or `ProviderError`: never a part of them."""

    def launch(self, launch: Launch) -> Launched | Refused:
        """A repeated token launches nothing new, and answers for the first call."""

    def terminate(self, instances: Sequence[Instance]) -> None:
        """Those that are `stoppable` are only stopped. One that has gone already is no error, and spares no other."""

    def tend(self, booting: Sequence[Instance]) -> None:
        """Ends each round in which we lead: carry on the set-up of machines that have not joined. Must not block."""

    def reconfigure(self, config: Config) -> None:
        """Take up an edited config of the same fleet. `InputError`, and no change, if it cannot be used."""

    def close(self) -> None: ...
