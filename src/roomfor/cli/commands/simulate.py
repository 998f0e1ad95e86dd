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
    help="Draw cost and waiting tasks over time or, with --curve, the curve.",
)
@click.option(
    "--curve", is_flag=True, help="Replay at several values of waiting_usd_per_hour, and name the one to use."
)
@click.option(
    "--mean-wait", metavar="SPAN", help="As --curve, and name the cheapest that waits no longer, such as 30s."
)
@json_option
def command(
    workload_path: str | None,
    history: Path | None,
    config_paths: tuple[str, ...],
    effort: Literal["fast", "best"] | None,
    interval: float,
    plot_path: Path | None,
    curve: bool,
    mean_wait: str | None,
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
      roomfor simulate jobs.csv --config now.yaml --curve
    """
    from msgspec import structs

    from roomfor import config
    from roomfor.core.scaling.policy import Policy
    from roomfor.documents import Document
    from roomfor.parsing.spans import parse_span
    from roomfor.simulation import curve as curves
    from roomfor.simulation import recorded, workload
    from roomfor.simulation.plot import plot, plot_curves
    from roomfor.simulation.replay import Outcome, Roomfor, replay
    from roomfor.simulation.summary import summarise
    from roomfor.views.simulation import simulation_text

    if plot_path and (plot_path.suffix.lower() != ".svg" or not plot_path.parent.is_dir()):
        raise InputError(f"--plot {plot_path}: name a file that ends in .svg, in a folder that exists.")
    most_wait = None if mean_wait is None else parse_span(mean_wait)
    if mean_wait is not None and most_wait is None:
        raise InputError(f"--mean-wait {mean_wait}: give a span such as 30s or 2min.")
    curve = curve or mean_wait is not None
    policies = [(path, config.load(path).policy) for path in config_paths]
    for path, policy in policies if curve else ():
        curves.check_prices(path, policy)
    if workload_path is not None and history is None:
        types = (offering.node_type for _, policy in policies for offering in policy.offerings.values())
        offered = {resource for node_type in types for resource in node_type.new_nodes().resources}
        tasks, warnings = workload.read(Document.read(workload_path), offered)
    elif workload_path is None and history is not None:
        tasks, warnings = recorded.read(history)
    else:
        raise InputError("Give either a workload file or --history FILE.")
    length = sum(each.copies for each in tasks) * len(policies) * (1 + curves.REPLAYS if curve else 1)
    with click.progressbar(length=length, label="Replaying", file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:

        def run(policy: Policy) -> Outcome:
            return replay(tasks, replace(policy, effort=effort or policy.effort), Roomfor(), interval, bar.update)

        outcomes = [(path, run(policy)) for path, policy in policies]
        answer = summarise(outcomes, warnings)
        if curve:
            pairs = zip(policies, outcomes, strict=True)
            drawn = [curves.curve(path, policy, outcome, run, most_wait) for (path, policy), (_, outcome) in pairs]
            answer = structs.replace(answer, curves=drawn)
        bar.update(length - bar.pos)  # some replays may not have been needed
    show(answer, as_json, simulation_text)
    if plot_path:
        try:
            plot_path.write_text(plot_curves(answer) if curve else plot(outcomes), encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {plot_path}: {error.strerror}.") from error
