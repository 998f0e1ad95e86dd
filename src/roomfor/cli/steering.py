"""What the commands that steer the scaler share."""

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

import click

from roomfor.cli.options import ray_option
from roomfor.errors import InputError
from roomfor.model.controls import Order
from roomfor.parsing.spans import parse_span
from roomfor.runtime.sources import SourceChoice
from roomfor.views.words import printable

if TYPE_CHECKING:
    from roomfor.runtime.steering import Steering

_LONGEST_SECONDS = 366 * 86400


def _seconds(_: click.Context, __: click.Parameter, written: str | None) -> float | None:
    seconds = None if written is None else parse_span(written, needs_unit=True)
    if written is not None and not 0 < (seconds or 0) <= _LONGEST_SECONDS:
        raise InputError(f"--for is '{written}', but must be a time such as 30m, 2h or 1d, of at most a year.")
    return seconds


def _refuse_server(_: click.Context, __: click.Parameter, server: str | None) -> None:
    if server is not None:
        raise InputError("A dashboard's token only reads. To steer the scaler, give --ray and Ray's own credentials.")


for_option = click.option("--for", "seconds", metavar="SPAN", callback=_seconds, help="Such as 2h. Default: no end.")
reason_option = click.option("--reason", metavar="TEXT", help="Shown to everyone, in status, why and the dashboard.")
what_argument = click.argument("what", type=click.Choice(["launches", "removals", "both"]), default="both")


def cluster_options(command: Callable[..., None]) -> Callable[..., None]:
    return ray_option(click.option("--server", hidden=True, expose_value=False, callback=_refuse_server)(command))


def pause_orders(what: str) -> list[Order]:
    orders: dict[str, Order] = {"launches": "pause_launches", "removals": "pause_removals"}
    return list(orders.values()) if what == "both" else [orders[what]]


def steer(ray: str | None, act: Callable[["Steering"], list[str]]) -> None:
    from roomfor.runtime.steering import Steering
    from roomfor.sources.ray.source import RaySource

    with closing(RaySource(SourceChoice(ray=ray).ray_address())) as source:
        for line in act(Steering(source)):
            click.echo(printable(line))
