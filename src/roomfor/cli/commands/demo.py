"""roomfor demo"""

import sys

import click

from roomfor.cli.service import running_until_stopped


@click.command("demo", short_help="All of it, on a throw-away Ray cluster.")
@click.option("--duration", type=click.FloatRange(1), metavar="SECONDS", help="End after this long.")
@click.option("--port", type=click.IntRange(0, 65535), help="The dashboard's.")
def command(duration: float | None, port: int | None) -> None:
    """All of it, on a real Ray cluster that lasts only as long as the demo.

    At a terminal it repeats until Ctrl-C. Elsewhere, and without --duration, it runs once.

    \b
    Example:
      roomfor demo --duration 120
    """
    with running_until_stopped() as stop:
        from roomfor.demo.story import run_demo
        from roomfor.web.listener import listen

        with listen("127.0.0.1", port) as listener:
            run_demo(listener, duration, stop, watched=sys.stdout.isatty())
