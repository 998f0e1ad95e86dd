"""roomfor why"""

import click

from roomfor.cli.options import config_option, json_option, observe, show, source_options, verbose_option
from roomfor.runtime.sources import SourceChoice


@click.command("why")
@click.argument("who", required=False)
@verbose_option
@config_option
@json_option
@source_options
def command(choice: SourceChoice, who: str | None, verbose: bool, config_path: str | None, as_json: bool) -> None:
    """Why work is waiting, who is in the way, and what would start it.

    WHO is the name, the id or the start of the id of a job, task, actor, placement group, pod or
    application. Without it, all waiting work is explained.

    \b
    Example:
      roomfor why train
    """
    from roomfor.core.decide import decide
    from roomfor.views.why.answer import why_answer
    from roomfor.views.why.text import why_text

    report = decide(observe(choice, names=True, config_path=config_path), "fast")
    show(why_answer(report, who), as_json, lambda why: why_text(why, verbose))
