"""roomfor cost"""

import time
from contextlib import closing
from datetime import UTC, datetime
from typing import Literal

import click

from roomfor.cli.options import json_option, show, source_options, verbose_option
from roomfor.clients.ray.settings import default_address
from roomfor.errors import InputError
from roomfor.parsing.spans import parse_span
from roomfor.runtime.sources import SourceChoice
from roomfor.views.words import printable


@click.command("cost", short_help="What the fleet cost, who held it, and how much stood idle.")
@click.option("--since", metavar="SPAN", help="Such as 24h or 30d, or a date. Default: all that is recorded.")
@click.option(
    "--by", type=click.Choice(["job", "user", "queue", "type"], case_sensitive=False), default="job", show_default=True
)
@click.option("--history", metavar="FILE", help="The file that `serve --history` was given.")
@click.option("--csv", "as_csv", is_flag=True, help="Print the rows as CSV.")
@verbose_option
@json_option
@source_options
def command(
    choice: SourceChoice,
    since: str | None,
    by: Literal["job", "user", "queue", "type"],
    history: str | None,
    as_csv: bool,
    verbose: bool,
    as_json: bool,
) -> None:
    """What the fleet cost, who held it, and how much stood idle, as `serve` or `autoscale` recorded it.

    Name the server or its history. On the server's own machine, the flags that name the cluster will do.

    \b
    Examples:
      roomfor cost --since 30d --by user --server http://head:8266
      roomfor cost --history history.sqlite --csv
    """
    from roomfor.runtime.history_place import history_of
    from roomfor.runtime.past import parse_since
    from roomfor.sources.server import ServerSource
    from roomfor.views.cost import Cost, cost_answer, cost_csv, cost_text

    if as_csv and as_json:
        raise InputError("Give --csv or --json, not both.")
    if history and choice.server:
        raise InputError("Give --server or --history, not both.")
    start = parse_since(since, time.time())
    if choice.server:
        with closing(ServerSource(choice.server)) as server:
            cost = server.ask("cost", Cost, by=by, since=None if start is None else _for_server(str(since), start))
    elif history or choice.names_a_cluster or default_address():
        cost = cost_answer(history_of(choice, history).bill(by, start, time.time()), by)
    else:
        raise InputError("Cost is recorded by `roomfor serve`. Name it with --server URL or --history FILE.")
    if as_csv:
        click.echo(cost_csv(cost), nl=False)
        for warning in cost.warnings:
            click.echo(f"Warning: {printable(warning)}", err=True)
    else:
        show(cost, as_json, lambda answer: cost_text(answer, verbose))


def _for_server(written: str, start: float) -> str:
    """A span is counted by the server's clock. A date is in this machine's zone, which the server may not share."""
    return written if parse_span(written, needs_unit=True) else datetime.fromtimestamp(start, UTC).isoformat()
