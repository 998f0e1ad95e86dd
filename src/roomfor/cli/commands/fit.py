"""roomfor fit"""

import click

from roomfor.cli.options import config_option, json_option, show, source_options
from roomfor.model.record import MAX_COUNT
from roomfor.model.work import Strategy
from roomfor.runtime.sources import SourceChoice


@click.command("fit")
@click.argument("resources", nargs=-1, metavar="RESOURCE=AMOUNT...")
@click.option("--count", type=click.IntRange(1, MAX_COUNT), default=1, help="How many copies are wanted.")
@click.option("-l", "--selector", "selectors", metavar="KEY=VALUE", multiple=True, help="Also KEY=!a, KEY=in(a,b).")
@click.option("--bundle", "bundles", metavar="[N*]CPU=1,GPU=1", multiple=True, help="A gang's bundle. May repeat.")
@click.option(
    "--strategy",
    type=click.Choice([each.value for each in Strategy], case_sensitive=False),
    help="The gang's. Without --bundle, the --count copies form one gang.",
)
@click.option("--tolerate", "tolerations", metavar="KEY[=VALUE][:EFFECT]", multiple=True, help="A taint to accept.")
@click.option("--queue", metavar="NAME", help="Count the limits of this queue, namespace or LocalQueue.")
@click.option("--priority", metavar="NUMBER|CLASS", help="The pod's or the job's. Says whom it would preempt.")
@config_option
@json_option
@source_options
def command(
    choice: SourceChoice,
    resources: tuple[str, ...],
    count: int,
    selectors: tuple[str, ...],
    bundles: tuple[str, ...],
    strategy: str | None,
    tolerations: tuple[str, ...],
    queue: str | None,
    priority: str | None,
    config_path: str | None,
    as_json: bool,
) -> None:
    """Whether there is room for some work, and what would make room.

    \b
    Examples:
      roomfor fit CPU=4 GPU=8 memory=32Gi --count 2
      roomfor fit --bundle '4*GPU=1' --strategy STRICT_SPREAD -l zone=a
      roomfor fit GPU=8 --kube --queue research --priority 1000
    """
    from roomfor.core.reporting.room_for import in_queue, room_for
    from roomfor.parsing.requests import parse_request
    from roomfor.views.fit import fit_answer, fit_text

    work = parse_request(resources, count, selectors, bundles, strategy, tolerations)
    snapshot = choice.read(names=True, config_path=config_path)
    show(fit_answer(room_for(snapshot, in_queue(work, queue, snapshot, priority))), as_json, fit_text)
