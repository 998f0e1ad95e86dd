"""roomfor why"""

import time
from contextlib import closing
from functools import partial

import click

from roomfor.cli.options import config_option, json_option, show, source_options, verbose_option
from roomfor.errors import InputError
from roomfor.model.snapshot import Snapshot
from roomfor.runtime.sources import SourceChoice


@click.command("why", short_help="Why work is waiting, and what would start it.")
@click.argument("who", required=False)
@click.option("--user", metavar="NAME", help="Only this user's work.")
@click.option("--queue", metavar="NAME", help="Only the work in this queue or namespace, and in those below it.")
@click.option("--at", metavar="TIME", help="Ask the history of `serve` instead: 03:30, '2h ago', 2026-01-31T03:30Z.")
@click.option("--history", metavar="FILE", help="The file that `serve --history` was given.")
@verbose_option
@config_option
@json_option
@source_options
def command(
    choice: SourceChoice,
    who: str | None,
    user: str | None,
    queue: str | None,
    at: str | None,
    history: str | None,
    verbose: bool,
    config_path: str | None,
    as_json: bool,
) -> None:
    """Why work is waiting, who is in the way, and what would start it.

    WHO is the name, the id or the start of the id of a job, task, actor, placement group, pod or
    application. Without it, all waiting work is explained. If it no longer waits, a server or a
    history says when it last did, for how long and why. Name a node to learn why it stays.

    \b
    Examples:
      roomfor why train
      roomfor why --user ann --queue research
      roomfor why --at 03:30 --server http://head:8266
    """
    from roomfor.core.decide import decide, decide_about
    from roomfor.core.reporting.selection import Selection
    from roomfor.runtime.past import recall_waits
    from roomfor.views.inquiry import inquire, inquiry_text
    from roomfor.views.why.text import first_shown

    from_history = at or (history and not choice.names_a_cluster)
    if from_history and config_path:
        raise InputError("--config does not go with a look at the history, which holds the node types of its time.")
    snapshot = _recalled(choice, at, history) if from_history else choice.read(names=True, config_path=config_path)
    selection = Selection(snapshot, user, queue)
    if who is None:
        shown = selection.work() if as_json or verbose else first_shown(snapshot, selection.work())
        report = decide(snapshot, "fast", evidence=shown)
    else:
        report = decide_about(snapshot, who)
    answer = inquire(report, who, selection, None if at else partial(recall_waits, choice, history))
    show(answer, as_json, lambda inquiry: inquiry_text(inquiry, who, selection, verbose))


def _recalled(choice: SourceChoice, at: str | None, history: str | None) -> Snapshot:
    from roomfor.model.masked import masked
    from roomfor.parsing.times import parse_time
    from roomfor.runtime.history_place import history_of
    from roomfor.sources.server import ServerSource

    moment = parse_time(at, time.time()) if at else None
    if choice.server:
        with closing(ServerSource(choice.server, moment)) as source:
            return masked(source.observe())
    stored = history_of(choice, history)
    return stored.last_snapshot() if moment is None else stored.snapshot_at(moment)
