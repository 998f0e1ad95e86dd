"""roomfor keep"""

import click

from roomfor.cli.steering import cluster_options, for_option, reason_option, steer


@click.command("keep", short_help="Never remove a node, for a time.")
@click.argument("node")
@for_option
@reason_option
@click.option("--release", is_flag=True, help="End the keeping.")
@cluster_options
def command(node: str, seconds: float | None, reason: str | None, release: bool, ray: str | None) -> None:
    """Never remove a node, even if it is idle or has failed. NODE is its name, id or address.

    \b
    Example:
      roomfor keep gpu1-3fa91c-1 --for 4h --reason "reading its logs"
    """
    steer(ray, lambda steering: steering.release(node) if release else steering.keep(node, seconds, reason))
