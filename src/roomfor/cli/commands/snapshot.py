"""roomfor snapshot"""

import tempfile
from pathlib import Path

import click

from roomfor.cli.options import config_option, source_options
from roomfor.errors import InputError
from roomfor.runtime.sources import SourceChoice
from roomfor.views.words import counted, printable


@click.command("snapshot")
@click.option("-o", "--output", metavar="FILE", default="-", help="YAML if it ends in .yaml or .yml. Default: print.")
@click.option("--json", "as_json", is_flag=True, help="JSON, whatever the file is called.")
@config_option
@source_options
def command(choice: SourceChoice, output: str, as_json: bool, config_path: str | None) -> None:
    """Save the cluster's state, for a bug report or a what-if.

    \b
    Example:
      roomfor snapshot -o stuck.yaml && roomfor why --file stuck.yaml
    """
    from roomfor.sources.snapshot_file import to_text

    snapshot = choice.read(names=True, config_path=config_path)
    text = to_text(snapshot, as_yaml=not as_json and output.lower().endswith((".yaml", ".yml")))
    if output == "-":
        click.echo(text, nl=False)
        return
    try:
        _replace(Path(output), text)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from error
    nodes, waiting = (sum(each.count for each in entries) for entries in (snapshot.nodes, snapshot.work))
    click.echo(
        f"Saved {counted(nodes, 'node')} and {counted(waiting, 'waiting request')} to {printable(output)}.", err=True
    )


def _replace(path: Path, text: str) -> None:
    """A failed write leaves the old file whole."""
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
        path.write_text(text, "utf-8")
        return
    with tempfile.TemporaryDirectory(dir=path.resolve().parent) as folder:
        Path(folder, "new").write_text(text, "utf-8")
        Path(folder, "new").replace(path.resolve())
