"""roomfor queues"""

import click

from roomfor.cli.options import json_option, observe, show, source_options, verbose_option
from roomfor.runtime.sources import SourceChoice


@click.command("queues")
@click.argument("name", required=False)
@verbose_option
@json_option
@source_options
def command(choice: SourceChoice, name: str | None, verbose: bool, as_json: bool) -> None:
    """For each queue: jobs waiting, containers pending, free resources and histograms.

    NAME shows one queue in depth, with its waiting jobs and its biggest users. On Kubernetes a
    queue is a namespace. A cluster without queues has one, called default.

    \b
    Example:
      roomfor queues root.ml --yarn http://rm.example.com:8088
    """
    from roomfor.core.decide import decide
    from roomfor.views.queues import queues_answer
    from roomfor.views.queues_text import queues_text

    report = decide(observe(choice, names=True), "fast", evidence=False)
    show(queues_answer(report, name), as_json, lambda queues: queues_text(queues, verbose))
