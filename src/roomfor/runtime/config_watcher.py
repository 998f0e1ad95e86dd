"""Takes up edits of the config, and the cloud's new prices, while `autoscale` runs."""

from collections.abc import Callable
from pathlib import Path

from roomfor import config
from roomfor.config import Config
from roomfor.config.prices import LivePrices
from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.policy import Policy
from roomfor.errors import InputError, RoomforError
from roomfor.views.config_changes import describe_changes

_RETRY_SECONDS = 60.0  # for a failure that is not the file's fault, such as the cloud's not answering


class ConfigWatcher:
    """`apply` hands a new config to the provider, or raises and changes nothing."""

    def __init__(self, loaded: Config, apply: Callable[[Config, Config], None]) -> None:
        self._config, self._apply = loaded, apply
        # The file may have changed since it was loaded, so the first look loads it again.
        self._taken_up: bytes | None = None
        self._last_read = self._read()
        self._retry_at: float | None = None
        self._problem: str | None = None
        self._prices = LivePrices()

    @property
    def policy(self) -> Policy:
        return self._config.policy

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*filter(None, [self._problem]), *self._prices.warnings)

    def look(self, now: float) -> list[Decision]:
        self._config = self._prices.applied_to(self._config, now)
        return self._look_at_file(now)

    def _look_at_file(self, now: float) -> list[Decision]:
        """A file counts once it has read the same twice running, since an editor may be halfway through saving."""
        if self._last_read is None and self._taken_up is None:  # standard input, or a pipe
            return []
        earlier, self._last_read = self._last_read, self._read() or b""
        retry_is_due = self._retry_at is not None and now >= self._retry_at
        if self._last_read != earlier or (self._last_read == self._taken_up and not retry_is_due):
            return []
        self._taken_up, self._retry_at, earlier_problem = self._last_read, None, self._problem
        try:
            edited = self._prices.applied_to(config.load(self._config.path), now)
            changes = describe_changes(self._config, edited)
            if changes:
                self._apply(self._config, edited)
        except RoomforError as error:
            self._retry_at = None if isinstance(error, InputError) else now + _RETRY_SECONDS
            self._problem = f"The edited config is not used, and the last good one stays: {error}"
            return [] if self._problem == earlier_problem else [Decision(now, "config", reason=self._problem)]
        said = [f"The config has changed: {'; '.join(changes)}."] if changes else []
        said += [f"Warning: {warning}" for warning in edited.warnings if warning not in self._config.warnings]
        if earlier_problem and not changes:
            said.append("The config is good again, and as it was.")
        self._config, self._problem = edited if changes else self._config, None
        return [Decision(now, "config", reason=sentence) for sentence in said]

    def _read(self) -> bytes | None:
        path = Path(self._config.path)
        try:
            return path.read_bytes() if path.is_file() else None
        except OSError:
            return None
