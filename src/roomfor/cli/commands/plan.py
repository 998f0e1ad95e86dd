"""roomfor plan"""

import importlib
import time
from typing import Literal

import click

from roomfor.cli.options import config_option, json_option, show, source_options, verbose_option
from roomfor.runtime.sources import SourceChoice


@click.command("plan")
@config_option
@click.option(
    "--effort",
    type=click.Choice(["fast", "best"], case_sensitive=False),
    default="best",
    show_default=True,
    help="fast, which autoscale and why use, takes milliseconds; best searches for up to about half a second.",
)
@verbose_option
@json_option
@source_options
def command(
    choice: SourceChoice, config_path: str | None, effort: Literal["fast", "best"], verbose: bool, as_json: bool
) -> None:
    """What would be launched and removed, and at what price. Changes nothing.

    \b
    Examples:
      roomfor plan --config cluster.yaml
      roomfor plan --file what-if.yaml -v
    """
    from roomfor.core.decide import decide
    from roomfor.views.plan.answer import plan_answer
    from roomfor.views.plan.text import plan_text

    snapshot = choice.read(names=True, config_path=config_path)
    if effort == "best":
        importlib.import_module("roomfor.core.plan.solver.patterns")  # loading the solver is start-up, not planning
    started = time.process_time()
    report = decide(snapshot, effort, evidence=False)
    cpu_seconds = round(time.process_time() - started, 6)
    answer = plan_answer(report, cpu_seconds=cpu_seconds, verbose=verbose)
    show(answer, as_json, lambda answer: plan_text(answer, verbose, knows_types=bool(snapshot.node_types)))
