"""The commands in the docs: `console` blocks are run and compared, and `sh` blocks have their flags checked."""

import re
import shlex
import subprocess

import click
import pytest

from roomfor.cli.main import main
from roomfor.cli.waiting import NO
from roomfor.core.explain.changes import Change
from roomfor.core.schedulers.kubernetes.stoppable import StopPods
from roomfor.core.schedulers.kueue.causes import Deactivate
from roomfor.model.reasons import Reason
from tests.support import ROOMFOR, ROOT, roomfor

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
CONTEXT = click.Context(main)


def blocks(language):
    return [
        (page.name, body)
        for page in PAGES
        for body in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    ]


def transcripts():
    for page, body in blocks("console"):
        for command, output in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", body, re.MULTILINE):
            yield pytest.param(command, output, id=f"{page}: {command}")


def leaf_commands(group=main, path=()):
    for name in group.list_commands(CONTEXT):
        command = group.get_command(CONTEXT, name)
        yield from (
            leaf_commands(command, (*path, name)) if isinstance(command, click.Group) else [((*path, name), command)]
        )


@pytest.mark.parametrize(("command", "output"), list(transcripts()))
def test_a_transcript_is_what_the_command_prints(command, output, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = f'roomfor() {{ {shlex.quote(ROOMFOR)} "$@"; }}; {command}'
    result = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode in ((0, NO) if command.startswith("roomfor fit") else (0,)), result.stderr
    printed = {" ".join(line.split()) for line in (result.stdout + result.stderr).splitlines()}
    assert [
        line
        for line in output.splitlines()
        if line.strip() and "..." not in line and " ".join(line.split()) not in printed
    ] == []


def test_every_flag_in_the_docs_and_the_help_exists():
    commands = dict(leaf_commands())
    texts = [body for _, body in blocks("sh")] + [command.help for command in commands.values()]
    calls = [
        call
        for text in texts
        for call in re.findall(r"(?<![\w/=-])roomfor ([a-z][^|&;#)\n]*)", text.replace("\\\n", " "))
    ]
    checked = 0
    for words in map(str.split, calls):
        if command := commands.get(tuple(words[:1])) or commands.get(tuple(words[:2])):
            known = {flag for parameter in command.params for flag in parameter.opts}
            assert {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)} <= known, words
            checked += 1
    assert checked > len(commands)


def test_every_command_has_an_example_in_its_help():
    assert [path for path, command in leaf_commands() if f"roomfor {' '.join(path)}" not in command.help] == []


def test_the_python_example_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    examples = [body for page, body in blocks("python") if page == "python.md"]
    assert examples
    for example in examples:
        exec(example, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_the_readme_lists_every_page(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page.name == "README.md" or page.name in PAGES[0].read_text()


def test_every_reason_is_documented():
    assert [reason for reason in Reason if f"| `{reason}` |" not in (ROOT / "docs/reasons.md").read_text()] == []


def test_the_shell_completes_commands():
    assert (
        "status"
        in roomfor(env={"_ROOMFOR_COMPLETE": "bash_complete", "COMP_WORDS": "roomfor sta", "COMP_CWORD": "1"}).stdout
    )


def test_every_action_of_a_remedy_is_documented_with_who_pays():
    def kinds(change):
        return [kind for below in change.__subclasses__() for kind in (below, *kinds(below))]

    rows = (ROOT / "docs/reasons.md").read_text().splitlines()
    changes = kinds(Change)
    assert StopPods in changes and Deactivate in changes
    for change in changes:
        assert any(row.startswith(f"| `{change.payer}`") and f"`{change.action}`" in row for row in rows), change
