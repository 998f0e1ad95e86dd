"""roomfor node"""

import time
from pathlib import Path

import click

from roomfor.cli.options import json_option, root_option, show
from roomfor.errors import InputError

_SAMPLE_SECONDS = 0.5


@click.command("node")
@root_option
@click.option("--pid", type=click.IntRange(1), help="Measure this process's container instead of our own.")
@click.option("--ray-args", is_flag=True, help="Print the `ray start` flags that match the container.")
@json_option
def command(root: Path, pid: int | None, ray_args: bool, as_json: bool) -> None:
    """This machine's or container's true limits and use.

    \b
    Examples:
      roomfor node
      ray start --address HEAD:6379 $(roomfor node --ray-args)
    """
    from roomfor.probe.machine import Probe
    from roomfor.views.machine.node import node_answer, node_text, ray_arguments

    if ray_args and as_json:
        raise InputError("--ray-args prints flags for a shell, not JSON. Give one of the two.")
    if pid and not (root / "proc" / str(pid)).exists():
        raise InputError(f"There is no process {pid} in {root / 'proc'}.")
    probe = Probe(root, str(pid or "self"))
    if ray_args:
        click.echo(ray_arguments(probe.read()))
        return
    time.sleep(_SAMPLE_SECONDS)
    show(node_answer(probe.read()), as_json, node_text)
