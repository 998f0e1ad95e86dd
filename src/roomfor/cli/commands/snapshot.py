"""roomfor snapshot"""

import os
import stat
import sys
import tempfile
from contextlib import suppress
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

    for given in filter(None, (*choice.files, config_path, choice.kubeconfig, choice.yarn_ca)):
        if output != "-" and _is_same_file(given, output):
            raise InputError(
                f"{output} is being read, and a snapshot holds less than it does. Name another file with -o."
            )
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


def _is_same_file(given: str, output: str) -> bool:
    with suppress(OSError, ValueError):
        read = os.fstat(sys.stdin.fileno()) if given == "-" else Path(given).stat()
        return stat.S_ISREG(read.st_mode) and os.path.samestat(read, Path(output).stat())
    return False


def _replace(path: Path, text: str) -> None:
    """A failed write leaves the old file whole, and a new one is open to nobody who could not read the old."""
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
        path.write_text(text, "utf-8")
        return
    with tempfile.TemporaryDirectory(dir=path.resolve().parent) as folder:
        new = Path(folder, "new")
        new.write_text(text, "utf-8")
        if path.exists():
            old = path.stat()
            new.chmod(stat.S_IMODE(old.st_mode))
            try:
                os.chown(new, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
            except PermissionError:
                new.chmod(stat.S_IMODE(old.st_mode) & ~stat.S_IRWXG)
        new.replace(path.resolve())
