"""roomfor why"""

import time
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

import click

from roomfor.cli.options import config_option, json_option, show, source_options, verbose_option
from roomfor.cli.waiting import GONE, NO, YES, Progress, seconds_allowed, timeout_option, wait_for
from roomfor.errors import InputError
from roomfor.model.reasons import Group, Reason
from roomfor.model.snapshot import Snapshot
from roomfor.runtime.sources import SourceChoice

if TYPE_CHECKING:
    from roomfor.views.inquiry import Inquiry


@click.command("why", short_help="Why work is waiting, and what would start it.")
@click.argument("who", required=False)
@click.option("--user", metavar="NAME", help="Only this user's work.")
@click.option("--queue", metavar="NAME", help="Only the work in this queue or namespace, and in those below it.")
@click.option("--at", metavar="TIME", help="Ask the history of `serve` instead: 03:30, '2h ago', 2026-01-31T03:30Z.")
@click.option("--history", metavar="FILE", help="The file that `serve --history` was given.")
@click.option("--wait", is_flag=True, help="Return once WHO has started, or once it never can.")
@timeout_option
@click.option("--check", is_flag=True, help="Exit with 3 if something waits that will not start by itself.")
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
    wait: bool,
    timeout: str | None,
    check: bool,
    verbose: bool,
    config_path: str | None,
    as_json: bool,
) -> None:
    """Why work is waiting, who is in the way, and what would start it.

    WHO is the name, the id or the start of the id of a job, task, actor, placement group, pod or
    application. Without it, all waiting work is explained. If it no longer waits, a server or a
    history says how long it waited, why, when it started, and who preempted it. Name a node to learn why it stays.

    \b
    Examples:
      roomfor why train
      roomfor why --user ann --queue research
      roomfor why --at 03:30 --server http://head:8266
    """
    from roomfor.core.decide import decide, decide_about
    from roomfor.core.explain.lookup import look_up
    from roomfor.core.reporting.selection import Selection
    from roomfor.runtime.past import recall_story, recall_waits
    from roomfor.views.inquiry import Inquiry, inquire, inquiry_text
    from roomfor.views.why.text import first_shown

    from_history = at or (history and not choice.names_a_cluster)
    if from_history and config_path:
        raise InputError("--config does not go with a look at the history, which holds the node types of its time.")
    if wait and (who is None or from_history):
        raise InputError("--wait needs the name of some work, and a cluster or a server to ask.")
    seconds, was_waiting = seconds_allowed(wait, timeout), False

    def ask(snapshot: Snapshot) -> tuple[tuple[Inquiry, Selection], Progress]:
        nonlocal was_waiting
        selection = Selection(snapshot, user, queue)
        if who is None:
            shown = selection.work() if as_json or verbose else first_shown(snapshot, selection.work())
            report = decide(snapshot, "fast", evidence=shown)
        elif was_waiting and not ((found := look_up(snapshot, who)) and found.exact):
            # Short work may start and end between two readings, and deleted work looks the same.
            gone = Inquiry([], [], [], [f"{who} no longer waits or runs. It has ended, or was removed."])
            return (gone, selection), Progress(
                None if snapshot.partial or snapshot.stale else GONE, "It cannot be seen."
            )
        else:
            report = decide_about(snapshot, who)
        recalls = () if at else (partial(recall_waits, choice, history), partial(recall_story, choice, history))
        answer = inquire(report, who, selection, *recalls)
        if wait and answer.near_match:
            raise InputError(f"Nothing that waits or runs is called exactly '{who}', and --wait takes no near match.")
        was_waiting = True
        if wait and snapshot.stale:
            return (answer, selection), Progress(None, "The server has lost its cluster.")
        return (answer, selection), _progress(answer, wait=wait, check=check)

    if from_history:
        (answer, selection), progress = ask(_recalled(choice, at, history))
        exit_code = progress.exit_code or YES
    else:
        (answer, selection), exit_code = wait_for(choice, config_path, seconds, ask)
    show(answer, as_json, lambda inquiry: inquiry_text(inquiry, who, selection, verbose))
    click.get_current_context().exit(exit_code)


def _progress(answer: "Inquiry", *, wait: bool, check: bool) -> Progress:
    reasons = list(dict.fromkeys(Reason(entry.reason) for entry in answer.waiting))
    if any(Group.NEEDS_A_PERSON in reason.groups for reason in reasons):
        return Progress(NO if wait or check else YES)
    if wait and reasons:
        return Progress(None, f"Waiting: {', '.join(reasons)}.")
    if wait and answer.jobs and not answer.running and all(job.state == "idle" for job in answer.jobs):
        return Progress(None, "It has asked for nothing yet.")
    return Progress(YES)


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
