"""roomfor why"""

import time
from contextlib import closing
from pathlib import Path

import click

from roomfor.cli.options import config_option, json_option, show, source_options, verbose_option
from roomfor.errors import InputError
from roomfor.model.snapshot import Snapshot
from roomfor.runtime.sources import SourceChoice


@click.command("why", short_help="Why work is waiting, and what would start it.")
@click.argument("who", required=False)
@click.option("--at", metavar="TIME", help="Ask the history of `serve` instead: 03:30, '2h ago', 2026-01-31T03:30Z.")
@click.option("--history", metavar="FILE", help="With --at: the file that `serve --history` was given.")
@verbose_option
@config_option
@json_option
@source_options
def command(
    choice: SourceChoice,
    who: str | None,
    at: str | None,
    history: str | None,
    verbose: bool,
    config_path: str | None,
    as_json: bool,
) -> None:
    """Why work is waiting, who is in the way, and what would start it.

    WHO is the name, the id or the start of the id of a job, task, actor, placement group, pod or
    application. Without it, all waiting work is explained.

    \b
    Examples:
      roomfor why train
      roomfor why --at 03:30 --server http://head:8266
    """
    from roomfor.core.decide import decide_about
    from roomfor.views.why.answer import why_answer
    from roomfor.views.why.text import why_text

    if (history and not at) or (at and config_path):
        raise InputError(
            "--history goes with --at, and --config does not: the history holds the node types of its time."
        )
    snapshot = _recalled(choice, at, history) if at else choice.read(names=True, config_path=config_path)
    show(why_answer(decide_about(snapshot, who), who), as_json, lambda why: why_text(why, verbose))


def _recalled(choice: SourceChoice, at: str, history: str | None) -> Snapshot:
    from roomfor.parsing.times import parse_time
    from roomfor.sources.server import ServerSource
    from roomfor.storage.history import History, default_path

    moment = parse_time(at, time.time())
    if choice.server:
        with closing(ServerSource(choice.server, moment)) as source:
            return source.observe()
    return History(Path(history) if history else default_path(choice.cluster_key())).snapshot_at(moment)
