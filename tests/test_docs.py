"""The commands in the docs: `console` blocks are run and compared, and `sh` blocks have their flags checked."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from roomfor.cli.waiting import NO
from roomfor.core.explain.changes import Change
from roomfor.core.schedulers.kubernetes.stoppable import StopPods
from roomfor.core.schedulers.kueue.causes import Deactivate
from roomfor.core.schedulers.slurm.causes import CancelJobs
from roomfor.model.reasons import Reason
from roomfor.providers.schema import Settings
from roomfor.runtime.monitor import Monitor
from roomfor.runtime.recorder import Recorder
from roomfor.web.app import create_app
from roomfor.web.readings import Readings
from scripts.reference import leaf_commands
from tests.rigs.ray import RayCluster
from tests.rigs.server import Server
from tests.support import ROOMFOR, ROOT, eventually, roomfor

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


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


@pytest.mark.parametrize(("command", "output"), list(transcripts()))
def test_a_transcript_is_what_the_command_prints(command, output, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = f'roomfor() {{ {shlex.quote(ROOMFOR)} "$@"; }}; {command}'
    result = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode in ((0, NO) if command.startswith("roomfor fit") else (0,)), result.stderr
    assert missing_from(result.stdout + result.stderr, output) == []


def missing_from(printed, shown):
    """The lines of the docs that were not printed. Three dots stand for anything."""
    lines = [" ".join(line.split()) for line in printed.splitlines()]

    def is_printed(wanted):
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in wanted.split("..."))
        return any(re.fullmatch(pattern, line) for line in lines)

    return [line for line in shown.splitlines() if line.strip() and not is_printed(line)]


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


def test_the_site_builds_with_every_page_in_its_menu_every_link_sound_and_a_search(tmp_path):
    """mkdocs.yml makes each missing page, file or anchor an error."""
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    sections = json.loads((tmp_path / "search/search_index.json").read_text())["docs"]
    assert "docs/commands.html#serve" in [part["location"] for part in sections if "--write-events" in part["text"]]


def test_the_generated_reference_is_what_the_program_gives():
    result = subprocess.run([sys.executable, ROOT / "scripts/reference.py", "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_every_route_of_the_api_is_documented_with_its_parameters():
    monitor = Monitor(source=None)
    paths = create_app(Readings(monitor, Recorder(monitor, None), None)).openapi()["paths"]
    rows = (ROOT / "docs/api.md").read_text().splitlines()
    routes = {path: methods["get"] for path, methods in paths.items() if path.startswith("/api") and "get" in methods}
    assert routes
    for path, route in routes.items():
        (row,) = (row for row in rows if row.startswith(f"| `{path}`"))
        assert [part["name"] for part in route.get("parameters", ()) if f"`{part['name']}" not in row] == [], path


@pytest.mark.parametrize("example", ["cluster", "gpus", "karpenter", "kueue"])
def test_every_metric_of_an_example_is_documented(example, tmp_path):
    with Server(tmp_path, "--file", ROOT / f"examples/{example}.yaml") as server:
        names = re.findall(r"^# TYPE roomfor_(\w+)", server.ready().client.get("/metrics").text, re.MULTILINE)
    assert names and [name for name in names if f"`{name}`" not in (ROOT / "docs/metrics.md").read_text()] == []


def test_every_setting_of_the_config_is_documented():
    pages = (ROOT / "docs/config.md").read_text() + (ROOT / "docs/process.md").read_text()
    assert [name for name in Settings.__struct_fields__ if f"| `{name}` |" not in pages] == []


@pytest.mark.real
def test_the_start_on_ray_shows_what_its_job_is_told():
    (shown,) = (body for page, body in blocks("text") if page == "ray.md")
    with RayCluster("--num-cpus=2", "--num-gpus=2") as ray:
        ray.spawn([ray.bin / "python", ROOT / "examples/stuck_on_ray.py"])
        printed = eventually(lambda: ": full" in (text := roomfor("why", "train", env=ray.env).stdout) and text)
        assert missing_from(printed, shown) == [], printed
        assert [roomfor("fit", f"GPU={gpus}", env=ray.env).returncode for gpus in (1, 2)] == [0, NO]


def test_the_reasons_are_documented_in_their_order_of_precedence():
    section = (ROOT / "docs/reasons.md").read_text().split("\n## ")[1]
    assert re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE) == list(Reason)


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
    assert {StopPods, Deactivate, CancelJobs} <= set(changes)
    for change in changes:
        assert any(row.startswith(f"| `{change.payer}`") and f"`{change.action}`" in row for row in rows), change
