"""roomfor simulate"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Literal

import click

from roomfor.cli.options import json_option, show
from roomfor.errors import InputError


@click.command("simulate", short_help="Replay a workload against a config: the bill and the waits.")
@click.argument("workload_path", metavar="[WORKLOAD]", required=False)
@click.option(
    "--history", metavar="FILE", type=click.Path(path_type=Path), help="Replay what `serve` recorded instead."
)
@click.option(
    "--config",
    "config_paths",
    metavar="FILE",
    multiple=True,
    required=True,
    help="A cluster config. Repeat to compare.",
)
@click.option(
    "--effort", type=click.Choice(["fast", "best"], case_sensitive=False), help="The planner's. Default: as autoscale."
)
@click.option(
    "--interval", type=click.FloatRange(1, 3600), default=5.0, show_default=True, help="Virtual seconds between rounds."
)
@click.option(
    "--plot",
    "plot_path",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.svg",
    help="Draw cost and waiting tasks over time.",
)
@json_option
def command(
    workload_path: str | None,
    history: Path | None,
    config_paths: tuple[str, ...],
    effort: Literal["fast", "best"] | None,
    interval: float,
    plot_path: Path | None,
    as_json: bool,
) -> None:
    """Replay a workload against a config in virtual time: the bill, the waits, the utilisation.

    WORKLOAD is CSV or JSON Lines, with each task's arrival and duration in seconds, and its resources:

    \b
      arrival,duration,count,CPU,GPU,memory
      0,600,40,4,1,16Gi

    \b
    Examples:
      roomfor simulate --history history.sqlite --config proposed.yaml
      roomfor simulate jobs.csv --config now.yaml --config proposed.yaml --plot bill.svg
    """
    from roomfor import config
    from roomfor.documents import Document
    from roomfor.simulation import recorded, workload
    from roomfor.simulation.plot import plot
    from roomfor.simulation.replay import Roomfor, replay
    from roomfor.simulation.summary import summarise
    from roomfor.views.simulation import simulation_text
    from roomfor.views.words import printable

    if plot_path and (plot_path.suffix.lower() != ".svg" or not plot_path.parent.is_dir()):
        raise InputError(f"--plot {plot_path}: name a file that ends in .svg, in a folder that exists.")
    policies = [(path, config.load(path).policy) for path in config_paths]
    if workload_path is not None and history is None:
        types = (offering.node_type for _, policy in policies for offering in policy.offerings.values())
        offered = {resource for node_type in types for resource in node_type.new_nodes().resources}
        tasks, warnings = workload.read(Document.read(workload_path), offered)
    elif workload_path is None and history is not None:
        tasks, warnings = recorded.read(history)
    else:
        raise InputError("Give either a workload file or --history FILE.")
    total, outcomes = sum(each.copies for each in tasks), []
    for path, policy in policies:
        quiet = not sys.stderr.isatty()
        with click.progressbar(length=total, label=printable(path), file=sys.stderr, hidden=quiet) as bar:
            chosen = replace(policy, effort=effort or policy.effort)
            outcomes.append((path, replay(tasks, chosen, Roomfor(), interval, bar.update)))
    show(summarise(outcomes, warnings), as_json, simulation_text)
    if plot_path:
        try:
            plot_path.write_text(plot(outcomes), encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {plot_path}: {error.strerror}.") from error
