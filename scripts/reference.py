"""Writes the pages of the manual that are made from the program: the commands, and an example of each reason."""

import inspect
import os
import sys
import time
from pathlib import Path

import click
import yaml
from click.testing import CliRunner

from roomfor.cli import waiting
from roomfor.cli.main import main
from roomfor.errors import InputError, RoomforError
from roomfor.model.reasons import Reason

ROOT = Path(__file__).parent.parent
NOTICE = "<!-- Written by scripts/reference.py. Change that or the program, and run it again. -->"
CONTEXT = click.Context(main, info_name="roomfor")
EXIT_CODES = {
    waiting.YES: "Success. For `fit`, yes. For `--wait`, there is room or the work has started",
    RoomforError.exit_code: "The cluster, server or history cannot be read, a change failed, or `doctor` failed",
    InputError.exit_code: "A flag, an argument or a file is wrong, or no work has that name",
    waiting.NO: "`fit`: the answer is not yes. `--wait` and `--check`: the work will not start by itself",
    waiting.TIMED_OUT: "`--wait` reached its `--timeout`",
    waiting.GONE: "`why --wait`: the work has gone without being seen to run",
}
WHICH_CLUSTER = (
    "With none of these flags, roomfor reads `ROOMFOR_SERVER`, else `RAY_ADDRESS`, else the Ray that was last started "
    "on this machine, else Slurm. `serve` and `autoscale` do not read `ROOMFOR_SERVER`."
)


def leaf_commands(group=main, path=()):
    for name in group.list_commands(CONTEXT):
        command = group.get_command(CONTEXT, name)
        if isinstance(command, click.Group):
            yield from leaf_commands(command, (*path, name))
        else:
            yield (*path, name), command


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def flags_of(command):
    """Each as a row of a table. Choices are put into words, since a bar would end the cell."""
    rows = []
    for option in command.params:
        if not isinstance(option, click.Option) or option.hidden:
            continue
        extra, words = option.get_help_extra(CONTEXT), [option.help or ""]
        value = "" if option.is_flag else " " + option.make_metavar(CONTEXT).replace("|", "/").removesuffix(" RANGE")
        if isinstance(option.type, click.Choice):
            choices = option.type.get_metavar(option, CONTEXT).strip("[]{}").split("|")
            value, words = " CHOICE", [f"One of {', '.join(f'`{choice}`' for choice in choices)}.", *words]
        words += [f"Default: {extra['default']}."] if "default" in extra else []
        words += [f"Range: `{extra['range']}`."] if "range" in extra else []
        words += ["Required."] if option.required else []
        rows.append((f"`{', '.join(option.opts)}{value}`", " ".join(filter(None, words))))
    return rows


def described(command):
    for paragraph in inspect.cleandoc(command.help).split("\n\n"):
        if paragraph.startswith("\b"):
            lines = [line.strip() for line in paragraph.splitlines()[1:] if not line.strip().startswith("Example")]
            yield "\n".join([f"```{'sh' if 'Example' in paragraph else 'text'}", *lines, "```"])
        else:
            yield paragraph


def exit_codes():
    in_program = {code for name, code in vars(waiting).items() if name.isupper() and type(code) is int}
    assert in_program <= EXIT_CODES.keys(), "Give each exit code its meaning, in EXIT_CODES of this script."
    return table(["Code", "Meaning"], [(str(code), meaning) for code, meaning in sorted(EXIT_CODES.items())])


def commands():
    everything = {" ".join(path): command for path, command in leaf_commands()}
    source_flags = [row for row in flags_of(everything["status"]) if row in flags_of(everything["mcp"])]
    overview = [
        (f"[`{name}`](#{name.replace(' ', '-')})", command.get_short_help_str(200))
        for name, command in everything.items()
    ]
    parts = ["# Commands and exit codes", NOTICE, table(["Command", "Does"], overview)]
    parts += ["## Exit codes", exit_codes(), "`fit --json` without `--wait` exits with 0, whatever the answer."]
    parts += ["## Naming the cluster", table(["Flag", "Meaning"], source_flags), WHICH_CLUSTER]
    for name, command in everything.items():
        usage = " ".join(["roomfor", name, *command.collect_usage_pieces(CONTEXT)])
        parts += [f"## {name}", f"`{usage}`", *described(command)]
        flags = flags_of(command)
        names_a_cluster = set(source_flags) <= set(flags)
        if own := [row for row in flags if not (names_a_cluster and row in source_flags)]:
            parts.append(table(["Flag", "Meaning"], own))
        if names_a_cluster:
            parts.append("It also takes [the flags that name the cluster](#naming-the-cluster).")
    return parts


def reason_examples():
    examples = yaml.safe_load((ROOT / "scripts/reason_examples.yaml").read_text())
    parts = ["# An example of each reason", NOTICE]
    parts.append(
        "What `roomfor why` prints for each [reason code](reasons.md#reason-codes). "
        "To try one, save its [snapshot](files.md) and give that to `--file`."
    )
    for reason in Reason:
        assert reason in examples, f"Give {reason} an example, in scripts/reason_examples.yaml."
        example = examples[reason]
        arguments, snapshot = (example, None) if isinstance(example, list) else (["train", "--file", "-"], example)
        result = CliRunner().invoke(main, ["why", *arguments], input=snapshot)
        assert f": {reason}\n" in result.stdout, (reason, result.output)
        cluster = f"```yaml\n{snapshot}```" if snapshot else f"From `roomfor why {' '.join(arguments)}`:"
        parts += [f"## `{reason}`", cluster, f"```text\n{result.stdout.strip()}\n```"]
    return parts


def texts():
    pages = {"commands.md": commands(), "reason-examples.md": reason_examples()}
    return {ROOT / "docs" / name: "\n\n".join(parts) + "\n" for name, parts in pages.items()}


if __name__ == "__main__":
    os.chdir(ROOT)
    os.environ["TZ"] = "UTC"
    time.tzset()
    for path, text in texts().items():
        if "--check" in sys.argv:
            assert path.read_text() == text, f"{path.name} is out of date. Run: python scripts/reference.py"
        else:
            path.write_text(text)
