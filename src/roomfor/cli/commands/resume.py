"""roomfor resume"""

import click

from roomfor.cli.steering import cluster_options, pause_orders, steer, what_argument


@click.command("resume")
@what_argument
@cluster_options
def command(what: str, ray: str | None) -> None:
    """End a pause.

    \b
    Example:
      roomfor resume removals
    """
    steer(ray, lambda steering: steering.resume(pause_orders(what)))
