"""roomfor status"""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import TypeVar

import click

from roomfor.cli.options import config_option, json_option, show, source_options, verbose_option
from roomfor.errors import SourceError
from roomfor.runtime.sources import SourceChoice
from roomfor.views.words import printable

Reading = TypeVar("Reading")


@click.command("status")
@verbose_option
@click.option("--watch", is_flag=True, help="Keep refreshing until Ctrl-C. With --json, one object a line.")
@click.option("--interval", type=click.FloatRange(0.1, 86400), default=2.0, help="Seconds between refreshes.")
@config_option
@json_option
@source_options
def command(
    choice: SourceChoice, verbose: bool, watch: bool, interval: float, config_path: str | None, as_json: bool
) -> None:
    """What the cluster has, uses and lacks.

    \b
    Example:
      roomfor status --ray 10.0.0.5:6379 -v
    """
    from roomfor.core.decide import decide
    from roomfor.views.answer import to_json
    from roomfor.views.status.answer import Status, status_answer
    from roomfor.views.status.text import status_text

    with closing(choice.open(config_path)) as source:

        def read() -> Status:
            return status_answer(decide(source.observe(), "fast", evidence=False))

        if not watch:
            show(read(), as_json, lambda status: status_text(status, verbose))
            return
        with suppress(KeyboardInterrupt):
            for status in _every(interval, read):
                if not as_json:
                    click.clear()
                click.echo(to_json(status, one_line=True) if as_json else status_text(status, verbose))


def _every(seconds: float, read: Callable[[], Reading]) -> Iterator[Reading]:
    """Only the first read may end the watch: after it, an outage leaves the last reading up and says so."""
    yield read()
    while True:
        time.sleep(seconds)
        try:
            yield read()
        except SourceError as error:
            click.secho(f"Stale: {printable(str(error))}", err=True, fg="red")
