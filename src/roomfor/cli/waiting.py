"""`--wait`: asking again until the answer is final."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple, TypeVar

import click

from roomfor.errors import InputError, SourceError
from roomfor.model.snapshot import Snapshot
from roomfor.parsing.spans import parse_span
from roomfor.runtime.sources import SourceChoice
from roomfor.views import words

YES, NO, TIMED_OUT, GONE = 0, 3, 4, 5  # exit codes
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 30.0

Result = TypeVar("Result")

timeout_option = click.option("--timeout", metavar="SPAN", help="With --wait: give up after this long, such as 30min.")


class Progress(NamedTuple):
    exit_code: int | None  # None: it is worth asking again
    words: str = ""


def seconds_allowed(wait: bool, timeout: str | None) -> float:
    if timeout is None:
        return float("inf")
    if not wait:
        raise InputError("--timeout goes with --wait.")
    if (seconds := parse_span(timeout)) is None:
        raise InputError(f"--timeout is '{timeout}', but must be a span such as 90s, 30min or 2h.")
    return seconds


def wait_for(
    choice: SourceChoice, config_path: str | None, seconds: float, ask: Callable[[Snapshot], tuple[Result, Progress]]
) -> tuple[Result, int]:
    """The last answer and the exit code. Only the first read may fail: a later outage is waited out."""
    began, shown = time.monotonic(), None
    with closing(choice.open(config_path)) as source:
        result, progress = ask(source.observe(names=True))
        while progress.exit_code is None:
            waited = time.monotonic() - began
            if waited >= seconds:
                click.echo(f"Gave up after {words.duration(waited)}.", err=True)
                return result, TIMED_OUT
            if progress.words != shown:
                click.echo(words.printable(f"{time.strftime('%H:%M:%S')} {progress.words}"), err=True)
                shown = progress.words
            # The longer it has taken, the less often the cluster is asked.
            time.sleep(min(max(waited / 10, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS, seconds - waited))
            try:
                result, progress = ask(source.observe(names=True))
            except SourceError as error:
                progress = Progress(None, f"Still trying: {error}")
    return result, progress.exit_code
