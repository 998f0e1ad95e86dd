"""roomfor cost"""

import click

from roomfor.cli.options import json_option, show, source_options, verbose_option
from roomfor.errors import InputError
from roomfor.runtime.sources import SourceChoice
from roomfor.views.words import printable


@click.command("cost", short_help="What the fleet cost, who held it, and how much stood idle.")
@click.option("--since", metavar="SPAN", help="Such as 24h or 30d, or a date. Default: all that is recorded.")
@click.option("--until", metavar="TIME", help="A date, whose start ends the span, or such as '7d ago'. Default: now.")
@click.option(
    "--by",
    metavar="GROUPING",
    default="job",
    show_default=True,
    help="job, user, queue, type, model (of GPU), or label:KEY, such as label:team.",
)
@click.option("--history", metavar="FILE", help="The file that `serve --history` was given.")
@click.option("--csv", "as_csv", is_flag=True, help="Print the rows as CSV.")
@verbose_option
@json_option
@source_options
def command(
    choice: SourceChoice,
    since: str | None,
    until: str | None,
    by: str,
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
      roomfor cost --history history.sqlite --by label:team --csv
    """
    from roomfor.runtime.past import recall_cost
    from roomfor.views.cost import cost_csv, cost_text

    if as_csv and as_json:
        raise InputError("Give --csv or --json, not both.")
    cost = recall_cost(choice, history, by, since, until)
    if as_csv:
        click.echo(cost_csv(cost), nl=False)
        for warning in cost.warnings:
            click.echo(f"Warning: {printable(warning)}", err=True)
    else:
        show(cost, as_json, lambda answer: cost_text(answer, verbose))
