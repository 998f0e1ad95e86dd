"""roomfor drain"""

import click

from roomfor.cli.steering import cluster_options, reason_option, steer


@click.command("drain", short_help="Have a node take no new work, and go once it is empty.")
@click.argument("node")
@reason_option
@click.option("--force", is_flag=True, help="Go on although work there is known to suffer.")
@cluster_options
def command(node: str, reason: str | None, force: bool, ray: str | None) -> None:
    """Have a node take no new work, and go once it is empty. NODE is its name, id or address.

    Ray cannot undo a drain. Running tasks and actors go on, Serve moves its replicas, and new work that is pinned to
    the node fails.

    \b
    Example:
      roomfor drain gpu1-3fa91c-1 --reason "ECC errors"
    """
    steer(ray, lambda steering: steering.drain(node, reason, force=force))
