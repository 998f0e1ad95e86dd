"""roomfor mcp"""

import click

from roomfor.cli.options import source_options
from roomfor.errors import InputError
from roomfor.runtime.sources import SourceChoice


@click.command("mcp", short_help="Offer the reading commands to an assistant.")
@click.option("--history", metavar="FILE", help="For `cost`: the file that `serve --history` was given.")
@source_options
def command(choice: SourceChoice, history: str | None) -> None:
    """Offer the reading commands over the Model Context Protocol, on standard input and output.

    \b
    Example:
      roomfor mcp --server http://head:8266
    """
    from roomfor.assistant import server_for

    if "-" in choice.files:
        raise InputError("Standard input carries the protocol, so it cannot be a --file.")
    server_for(choice, history).run()
