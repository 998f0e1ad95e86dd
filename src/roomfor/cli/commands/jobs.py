"""roomfor jobs"""

import click

from roomfor.cli.options import config_option, json_option, show, source_options, verbose_option
from roomfor.runtime.sources import SourceChoice


@click.command("jobs", short_help="Running and waiting jobs, with what they hold and cost.")
@click.argument("name", required=False)
@click.option("--user", metavar="NAME", help="Only this user's.")
@click.option("--queue", metavar="NAME", help="Only those in this queue or namespace, and in those below it.")
@click.option("--state", help="Only those that are waiting, partly_waiting, running or idle.")
@click.option(
    "--sort",
    default="-waiting",
    show_default=True,
    help="job, user, queue, priority, held, cost, waiting, wait or age. With a minus sign, the largest is first.",
)
@click.option("--idle", metavar="SPAN", help="Only those whose GPUs have all done nothing for so long, such as 1h.")
@verbose_option
@config_option
@json_option
@source_options
def command(
    choice: SourceChoice,
    name: str | None,
    user: str | None,
    queue: str | None,
    state: str | None,
    sort: str,
    idle: str | None,
    verbose: bool,
    config_path: str | None,
    as_json: bool,
) -> None:
    """Running and waiting jobs: whose they are, what they hold, what that costs, and what they wait for.

    NAME is any part of a job's name, id, user or queue.

    \b
    Examples:
      roomfor jobs --queue research --sort=-held
      roomfor jobs --idle 1h --kube --prometheus http://prometheus:9090
    """
    from roomfor.core.decide import decide
    from roomfor.core.reporting.selection import Selection
    from roomfor.views.jobs import jobs_answer, jobs_text

    snapshot = choice.read(names=True, config_path=config_path)
    answer = jobs_answer(
        decide(snapshot, "fast", evidence=False), Selection(snapshot, user, queue), state, name, sort, idle
    )
    show(answer, as_json, lambda jobs: jobs_text(jobs, verbose))
