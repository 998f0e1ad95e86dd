"""What every provider offers."""

from collections.abc import Sequence
from typing import Protocol

from roomfor.core.scaling.fleet import Fleet, Instance, Launch, Launched, Refused
from roomfor.errors import RoomforError


class ProviderError(RoomforError):
    """A call failed, and may or may not have taken effect."""


class Provider(Protocol):
    def fleet(self) -> Fleet:
        """Every machine that is tagged as this cluster's, or `ProviderError`: never a part of them."""

    def launch(self, launch: Launch) -> Launched | Refused:
        """A repeated token launches nothing new, and answers for the first call."""

    def terminate(self, instances: Sequence[Instance]) -> None:
        """One that has gone already is no error, and does not spare the others."""

    def tend(self, booting: Sequence[Instance]) -> None:
        """Carry on the set-up of machines that have not joined. Must not block."""

    def close(self) -> None: ...
