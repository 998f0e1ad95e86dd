"""The one place where a provider's text enters the scaler. An error may quote a password, a token or a signed URL."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from roomfor.core.scaling.fleet import Fleet, Instance, Launch, Launched, Refused
from roomfor.masking import mask
from roomfor.providers.base import Provider, ProviderError


class MaskedProvider:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider

    def fleet(self) -> Fleet:
        with _masking_errors():
            fleet = self._provider.fleet()
        return replace(fleet, workers=tuple(map(_with_masked_note, fleet.workers)))

    def launch(self, launch: Launch) -> Launched | Refused:
        with _masking_errors():
            outcome = self._provider.launch(launch)
        return replace(outcome, reason=mask(outcome.reason)) if isinstance(outcome, Refused) else outcome

    def terminate(self, instances: Sequence[Instance]) -> None:
        with _masking_errors():
            self._provider.terminate(instances)

    def tend(self, booting: Sequence[Instance]) -> None:
        with _masking_errors():
            self._provider.tend(booting)


def _with_masked_note(instance: Instance) -> Instance:
    note = instance.note and mask(instance.note)
    return instance if note == instance.note else structs.replace(instance, note=note)


@contextlib.contextmanager
def _masking_errors() -> Iterator[None]:
    try:
        yield
    except ProviderError as error:
        raise ProviderError(mask(str(error))) from None
