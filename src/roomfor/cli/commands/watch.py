"""roomfor watch"""

import time
from contextlib import closing

import click

from roomfor.cli.options import config_option, source_options
from roomfor.cli.service import patience_option, running_until_stopped
from roomfor.errors import SourceError
from roomfor.runtime.sources import SourceChoice
from roomfor.views.words import printable


@click.command("watch", short_help="Be told when work waits long, cannot start, or starts.")
@click.option("--user", metavar="NAME", help="Only this user's work.")
@click.option("--queue", metavar="NAME", help="Only the work in this queue or namespace, and in those below it.")
@patience_option
@click.option("--interval", type=click.FloatRange(0.1, 3600), default=10.0, show_default=True, help="In seconds.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@config_option
@source_options
def command(
    choice: SourceChoice,
    user: str | None,
    queue: str | None,
    notify_after: float,
    interval: float,
    as_json: bool,
    config_path: str | None,
) -> None:
    """Print a line when work has waited long, cannot start or is preempted, and another when it starts. Ctrl-C ends it.

    \b
    Example:
      roomfor watch --user ann --notify-after 2min
    """
    from roomfor.core.decide import decide
    from roomfor.core.reporting.news import News
    from roomfor.core.reporting.selection import Selection
    from roomfor.runtime.preemptions import preempted
    from roomfor.views.answer import to_json
    from roomfor.views.inquiry import unknown_user
    from roomfor.views.news import MOST_AT_ONCE, notice_of, summary_of

    news, dashboard = News(notify_after), choice.server and choice.server.rstrip("/")
    with running_until_stopped() as stop, closing(choice.open(config_path)) as source:
        snapshot = source.observe(names=True)
        notes = [f"Watching {snapshot.source}.", *unknown_user(Selection(snapshot, user, queue))]
        click.echo(printable(" ".join(notes)), err=True)
        while not stop.is_set():
            report, now = decide(snapshot, "fast", evidence=False), time.time()
            changes = news.changes(report, time.monotonic(), preempted(snapshot), Selection(snapshot, user, queue))
            is_storm = len(changes) > MOST_AT_ONCE
            notices = (
                [summary_of(changes, now, dashboard)]
                if is_storm
                else [notice_of(change, report, now, dashboard) for change in changes]
            )
            for notice in notices:
                line = " ".join(filter(None, (time.strftime("%H:%M:%S"), notice.text, notice.link)))
                click.echo(to_json(notice, one_line=True) if as_json else printable(line))
            news.mark_told(changes)
            while not stop.wait(interval):
                try:
                    snapshot = source.observe(names=True)
                    break
                except SourceError as error:
                    click.secho(f"Stale: {printable(str(error))}", err=True, fg="red")
