"""Posts news to a webhook from a thread of its own, so that no receiver holds up the loop."""

import logging
import time
from contextlib import suppress
from pathlib import Path
from threading import Event

import httpx
import msgspec

from roomfor.clients.server_address import without_proxy
from roomfor.core.reporting.news import Change, News, Told
from roomfor.errors import InputError
from roomfor.runtime.monitor import Monitor
from roomfor.runtime.preemptions import preempted
from roomfor.views.answer import to_plain
from roomfor.views.news import MOST_AT_ONCE, Notice, for_slack, notice_of, summary_of

_TIMEOUT_SECONDS = 10
_SECONDS_PER_MESSAGE = 10  # on average. What comes faster is summed up
_LONGEST_RETRY_SECONDS = 300
_log = logging.getLogger("roomfor")


class Webhook:
    """`memory` is a file of what has been told. The address is a secret, so only its host is ever shown."""

    def __init__(self, url: str, form: str | None, patience_seconds: float, dashboard: str, memory: Path) -> None:
        try:
            self._url = httpx.URL(url.strip())
            if self._url.scheme not in ("http", "https") or not self._url.host:
                raise httpx.InvalidURL("")
        except (httpx.InvalidURL, UnicodeError):
            raise InputError("The webhook must be an address that begins with https:// or http://.") from None
        self._is_slack = form == "slack" if form else self._url.host == "hooks.slack.com"
        self._dashboard, self._memory = dashboard.rstrip("/"), memory
        self._news = News(patience_seconds)
        with suppress(OSError, msgspec.DecodeError):
            self._news.told = msgspec.json.decode(memory.read_bytes(), type=dict[str, Told])
        self._allowance, self._allowed_at = float(MOST_AT_ONCE), time.monotonic()
        self._failures, self._retry_at = 0, 0.0

    def run(self, monitor: Monitor, stop: Event) -> None:
        with httpx.Client(timeout=_TIMEOUT_SECONDS, mounts=without_proxy(self._url.host)) as client:
            while not stop.wait(monitor.interval):
                try:
                    self._tell(monitor, client)
                except Exception:
                    _log.exception("A fault in roomfor kept news from the webhook")

    def _tell(self, monitor: Monitor, client: httpx.Client) -> None:
        reading, now = monitor.latest, time.monotonic()
        if reading.report is None or not reading.fresh or reading.standby:
            return
        changes = self._news.changes(reading.report, now, preempted(reading.report.snapshot))
        self._allowance = min(self._allowance + (now - self._allowed_at) / _SECONDS_PER_MESSAGE, MOST_AT_ONCE)
        self._allowed_at = now
        if now < self._retry_at or self._allowance < 1:
            return
        if len(changes) > self._allowance:
            self._post(client, summary_of(changes, time.time(), self._dashboard), changes)
            return
        for change in changes:
            if not self._post(client, notice_of(change, reading.report, time.time(), self._dashboard), [change]):
                return

    def _post(self, client: httpx.Client, notice: Notice, changes: list[Change]) -> bool:
        try:
            # As a stream, so that the reply's body, of whatever size, is not read.
            with client.stream(
                "POST", self._url, json=for_slack(notice) if self._is_slack else to_plain(notice)
            ) as reply:
                failure = None if reply.is_success else f"it answered {reply.status_code}"
        except httpx.HTTPError as error:
            failure = type(error).__name__
        if failure:
            self._failures += 1
            self._retry_at = time.monotonic() + min(2**self._failures, _LONGEST_RETRY_SECONDS)
            _log.warning("The webhook at %s took no message: %s. It is tried again later.", self._url.host, failure)
            return False
        self._failures, self._allowance = 0, self._allowance - 1
        self._news.mark_told(changes)
        self._remember()
        return True

    def _remember(self) -> None:
        draft = self._memory.with_name(f"{self._memory.name}.new")
        try:
            draft.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            draft.touch(0o600)
            draft.write_bytes(msgspec.json.encode(self._news.told))
            draft.replace(self._memory)
        except OSError as error:
            _log.warning("Cannot write %s: %s. A restart may repeat a message.", self._memory, error.strerror)
