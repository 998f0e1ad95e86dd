"""roomfor queues"""

import click

from roomfor.cli.options import json_option, show, source_options, verbose_option
from roomfor.runtime.sources import SourceChoice


@click.command("queues", short_help="What waits in each queue, and which is starved.")
@click.argument("name", required=False)
@verbose_option
@json_option
@source_options
def command(choice: SourceChoice, name: str | None, verbose: bool, as_json: bool) -> None:
    """For each queue: jobs waiting, containers pending, free resources and histograms.

    NAME shows one queue in depth, with its waiting jobs and its biggest users. On Kubernetes a
    queue is a namespace, or one of Kueue's or Volcano's. A cluster without queues has one, called default.

    \b
    Example:
      roomfor queues root.ml --yarn http://rm.example.com:8088
    """
    from roomfor.core.decide import decide
    from roomfor.core.schedulers.registry import scheduler_of
    from roomfor.views.queues.answer import queues_answer, scheduler_queues
    from roomfor.views.queues.text import queues_text

    snapshot = choice.read(names=True)
    if name is None:  # which needs no verdicts, and so no allocation of the nodes
        answer = scheduler_queues(scheduler_of(snapshot), None, ())
    else:
        answer = queues_answer(decide(snapshot, "fast", evidence=False), name)
    show(answer, as_json, lambda queues: queues_text(queues, verbose))
