"""The `roomfor` command: finds the subcommands, and turns failures into one message and an exit code."""

import atexit
import gc
import importlib
import json
import os
import pkgutil
from typing import Any

import click

from roomfor.cli import commands
from roomfor.errors import RoomforError
from roomfor.spelling import near_spelling
from roomfor.views.answer import JSON_VERSION
from roomfor.views.words import printable


class _Commands(click.Group):
    """Imports only the command that runs, so that start-up stays quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in (names := self.list_commands(ctx)) and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}.{near_spelling(args[0], names)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(100_000)  # at the default of 700, a third of the time on a large cluster is collection
        atexit.register(gc.freeze)  # which spares a last collection, just before the system takes all memory back
        # Spinning BLAS threads only slow our small matrices, and would keep the demo out of a user namespace.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        wants_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if wants_json:
                _print_as_json(error.format_message(), error.exit_code)
            raise
        except RoomforError as error:
            if wants_json:
                _print_as_json(str(error), error.exit_code)
            click.echo("\n".join(map(printable, f"Error: {error}".split("\n"))), err=True)
            ctx.exit(error.exit_code)


def _print_as_json(message: str, exit_code: int) -> None:
    click.echo(
        json.dumps({"version": JSON_VERSION, "error": message, "exit_code": exit_code}).replace("\x7f", "\\u007f")
    )


@click.group("roomfor", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="roomfor")
def main() -> None:
    """What a cluster has, why a job is waiting, and the cheapest nodes that would start it.

    \b
    Start with:
      roomfor status
      roomfor why
      roomfor demo
    """
