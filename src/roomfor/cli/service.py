"""What the long-running commands share."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from typing import TYPE_CHECKING

import click

from roomfor.cli.options import flag_group
from roomfor.cli.repeats import RepeatFilter
from roomfor.clients.server_address import DEFAULT_PORT
from roomfor.errors import InputError
from roomfor.parsing.spans import parse_span
from roomfor.views.words import printable
from roomfor.web.options import DashboardOptions

if TYPE_CHECKING:
    from roomfor.runtime.monitor import Reading

log = logging.getLogger("roomfor")
_ABOUT_FAULTS = ("paused", "resumed", "unconfirmed")  # these may come every round, and so are limited


def _seconds(_: click.Context, parameter: click.Parameter, written: str) -> float:
    if (seconds := parse_span(written)) is None:
        raise InputError(f"{parameter.opts[0]} is '{written}', but must be a span such as 90s, 30min or 2h.")
    return seconds


patience_option = click.option(
    "--notify-after",
    metavar="SPAN",
    default="10min",
    show_default=True,
    callback=_seconds,
    help="How long a wait is news.",
)
_SERVER_OPTIONS = (
    click.option("--host", default="127.0.0.1", show_default=True, help="Any other address needs ROOMFOR_TOKEN."),
    click.option(
        "--port", type=click.IntRange(0, 65535), help=f"Default: {DEFAULT_PORT}, or a free one if it is taken."
    ),
    click.option("--history", metavar="FILE", help="Default: a file for this cluster in ~/.local/state/roomfor."),
    click.option(
        "--history-days",
        type=click.FloatRange(0, 3650),
        help="Days of recording to keep; 0 keeps no history. Default: as last given for that file, else 7.",
    ),
    click.option("--history-mib", type=click.IntRange(1), help="Its largest size. Default: as last given, else 256."),
    click.option("--adopt-history", is_flag=True, help="Go on with --history although the cluster's address is new."),
    click.option(
        "--webhook",
        metavar="URL",
        envvar="ROOMFOR_WEBHOOK",
        help="Post news of waiting work here. ROOMFOR_WEBHOOK keeps the address out of the process list.",
    ),
    click.option(
        "--webhook-format", type=click.Choice(["json", "slack"]), help="Default: slack at Slack's own host, else json."
    ),
    patience_option,
    click.option("--public-url", metavar="URL", help="Where people reach this dashboard, for the links in messages."),
    # The demo opens the dashboard's sockets before it moves to a private network.
    click.option("--listen-fd", type=int, hidden=True),
    click.option("--socket-table-fd", type=int, hidden=True),
)
server_options = flag_group("dashboard", DashboardOptions, _SERVER_OPTIONS)


def log_decisions(reading: "Reading") -> None:
    from roomfor.views.decisions import describe

    for decision in reading.new_decisions:
        log.log(logging.WARNING if decision.kind in _ABOUT_FAULTS else logging.INFO, describe(decision))


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


@contextmanager
def running_until_stopped() -> Iterator[Event]:
    """Logs to standard error, and turns SIGTERM, SIGHUP and Ctrl-C into the event."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_OneLine("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.setLevel(logging.INFO)
    handler.addFilter(RepeatFilter())
    loggers = [log, logging.getLogger("uvicorn"), logging.getLogger("asyncio")]
    for logger in loggers:
        logger.addHandler(handler)
    stop = Event()
    numbers = [signal.SIGTERM, signal.SIGINT]
    numbers += [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN)  # nohup ignores it
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
        for logger in loggers:
            logger.removeHandler(handler)
