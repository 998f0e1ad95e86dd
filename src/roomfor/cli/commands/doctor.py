"""roomfor doctor"""

import click

from roomfor.cli.options import json_option, show, source_options
from roomfor.runtime.sources import SourceChoice


@click.command("doctor", short_help="Check a set-up, and say how to mend each fault.")
@click.option("--config", "config_path", metavar="FILE", help="Also check that `autoscale` could start with it.")
@click.option("--history", metavar="FILE", help="The file that `serve --history` is given.")
@json_option
@source_options
def command(choice: SourceChoice, config_path: str | None, history: str | None, as_json: bool) -> None:
    """Check reach, rights, versions, the clock, the state folder and any rival autoscaler. Changes nothing.

    Run it as the account and with the flags of the server. It exits with 1 if a check fails.

    \b
    Examples:
      roomfor doctor --kube
      roomfor doctor --ray 10.0.0.5:6379 --config cluster.yaml
    """
    from roomfor.runtime.doctor import examine
    from roomfor.views.doctor import checks_text

    answer = examine(choice, config_path, history)
    show(answer, as_json, checks_text)
    click.get_current_context().exit(0 if answer.ok else 1)
