"""roomfor pause"""

import click

from roomfor.cli.steering import cluster_options, for_option, pause_orders, reason_option, steer, what_argument


@click.command("pause", short_help="Stop the scaler's launches, removals or both.")
@what_argument
@for_option
@reason_option
@cluster_options
def command(what: str, seconds: float | None, reason: str | None, ray: str | None) -> None:
    """Stop the scaler's launches, removals or both, for a time or until `roomfor resume`.

    \b
    Example:
      roomfor pause launches --for 2h --reason "the new image is broken"
    """
    steer(ray, lambda steering: steering.pause(pause_orders(what), seconds, reason))
