import json
import signal
import subprocess
import sys

import pytest

from tests.support import ROOMFOR, roomfor, roomfor_json

CLUSTER = """
node_types: [{name: gpu4, resources: {CPU: 48, GPU: 4, memory: 192Gi}, price: 5.672}]
nodes:
  - {name: head, resources: {CPU: 2}}
  - {name: w1, type: gpu4, available: {CPU: 40, GPU: 3, memory: 160Gi}, labels: {zone: a}}
  - {name: w2, type: gpu4, count: 2, available: {CPU: 48, GPU: 2, memory: 192Gi}}
  - {name: w3, type: gpu4, state: unhealthy}
demands: [{name: "train\\e[2J", resources: {GPU: 4}}]
"""


def ask(*arguments):
    return roomfor_json(*arguments, "--file", "-", stdin=CLUSTER)


def test_status_counts_only_usable_nodes():
    status = ask("status")
    assert status["version"] == 1
    assert (status["usage"]["GPU"]["used"], status["usage"]["GPU"]["total"]) == (5, 12)
    assert status["histograms"]["GPU"] == {"0": 1, "2": 2, "3": 1}
    assert [demand["reason"] for demand in status["demands"]] == ["fragmented"]


@pytest.mark.parametrize("command", ["status", "why"])
def test_a_name_cannot_drive_the_terminal(command):
    text = roomfor(command, "--file", "-", stdin=CLUSTER).stdout
    assert "train\\x1b[2J" in text and "\x1b" not in text


@pytest.mark.parametrize(
    ("arguments", "fits_now", "reason"),
    [
        (["GPU=1", "memory=32Gi"], 7, None),
        (["GPU=2,CPU=500m", "--count", "4"], 3, "full"),
        (["GPU=1", "-l", "zone=a"], 3, None),
        (["GPU=1", "-l", "zone!=a"], 4, None),
        (["GPU=0.6"], 7, None),
        (["GPU=1", "--count", "4", "--strategy", "strict_spread"], 0, "needs_node"),
        (["--bundle", "2*GPU=2", "--bundle", "GPU=3"], 1, None),
    ],
)
def test_fit_counts_the_copies_that_start_now(arguments, fits_now, reason):
    answer = ask("fit", *arguments)
    assert (answer["fits_now"], answer["waiting"][-1]["reason"] if answer["waiting"] else None) == (fits_now, reason)
    assert any(entry["remedies"] for entry in answer["waiting"]) == bool(reason)


@pytest.mark.parametrize(
    "arguments", [[], ["GPU"], ["GPU=-1"], ["GPU=1", "GPU=2"], ["GPU=0"], ["GPU=1", "--queue", "x"]]
)
def test_a_bad_request_exits_2_with_one_line(arguments):
    result = roomfor("fit", *arguments, "--file", "-", stdin=CLUSTER)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)


def test_a_failed_snapshot_leaves_the_old_file(tmp_path):
    (tmp_path / "saved.json").write_text("precious")
    assert roomfor("snapshot", "-o", tmp_path / "saved.json", "--file", "-", stdin="nodes: 3").returncode == 2
    assert (tmp_path / "saved.json").read_text() == "precious"


def test_watch_follows_changes_and_ends_quietly_on_ctrl_c(tmp_path):
    (tmp_path / "now").write_text(CLUSTER)
    command = [ROOMFOR, "status", "--watch", "--json", "--interval", "0.1", "--file", tmp_path / "now"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as watch:
        assert len(json.loads(watch.stdout.readline())["nodes"]) == 4
        (tmp_path / "next").write_text("nodes: []")
        (tmp_path / "next").replace(tmp_path / "now")
        assert any(json.loads(line)["nodes"] == [] for line in watch.stdout)
        watch.send_signal(signal.SIGINT)
        assert watch.wait(30) == 0


def test_reading_a_cluster_imports_neither_ray_nor_the_solver():
    code = (
        "import sys, roomfor.cli.commands.status, roomfor.sources.ray.source, roomfor.core.decide; print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "grpc" in loaded and not loaded & {"ray", "highspy", "fastapi", "boto3"}


def test_common_slips_are_pointed_out():
    assert "Did you mean 'why'?" in roomfor("wy").stderr
    assert "memory=16Gi" in roomfor("fit", "memory=16", "--file", "-", stdin="nodes: []").stderr
    assert "with --config" in roomfor("plan", "--file", "-", stdin="demands: [{resources: {CPU: 1}}]").stdout


def test_the_short_form_of_why_has_remedies_for_all_that_it_shows():
    demands = [
        {"name": f"job-{n}", "resources": {"CPU": 2 + n / 100}, "waiting_seconds": n * 7 % 40} for n in range(40)
    ]
    crowded = json.dumps({"nodes": [{"resources": {"CPU": 4}, "available": {"CPU": 1}}], "demands": demands})
    short, full = (roomfor("why", *flags, "--file", "-", stdin=crowded).stdout for flags in ((), ("-v",)))
    shown, _, _ = short.partition("And 15 more entries")
    assert shown.count("To start it") == 25
    assert full.startswith(shown)
