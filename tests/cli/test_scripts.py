"""Exit codes, waiting, errors as JSON, and the ways of naming a cluster."""

import json
import os
import subprocess

import pytest

from tests.rigs.ray import RayCluster, free_port
from tests.rigs.server import Server
from tests.support import ROOMFOR, ROOT, eventually, roomfor, roomfor_json

CLUSTER = ROOT / "examples" / "cluster.yaml"
BUSY = "nodes: [{name: w, resources: {GPU: 1}, available: {}}]\n"
WAITS = BUSY + "demands: [{name: train, resources: {GPU: 1}}]"


@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        ("fit GPU=1", 0),
        ("fit GPU=4", 3),
        ("fit GPU=1 --count 99", 3),
        ("fit GPU=4 --json", 0),
        ("fit GPU=4 --wait --timeout 0s", 4),
        ("fit GPU=99 --wait --json", 3),
        ("fit GPU=1 --timeout 1h", 2),
        ("why", 0),
        ("why --check", 3),
        ("why train --check", 0),
        ("why pretrain --wait", 3),
        ("why --wait", 2),
    ],
)
def test_exit_codes(arguments, exit_code):
    assert roomfor(*arguments.split(), "--file", CLUSTER).returncode == exit_code


@pytest.mark.parametrize(
    ("arguments", "then", "exit_code", "said"),
    [
        ("fit GPU=1", "nodes: [{name: w, resources: {GPU: 1}}]", 0, "Yes"),
        ("why train", BUSY + "holders: [{name: train, node: w, resources: {GPU: 1}}]", 0, "Running"),
        ("why train", BUSY + "holders: [{name: train-2, node: w, resources: {GPU: 1}}]", 5, "no longer waits"),
        ("why train", WAITS.replace("GPU: 1}, av", "CPU: 1}, av"), 3, "unknown_resource"),
    ],
)
def test_wait_shows_progress_and_returns_at_the_change(tmp_path, arguments, then, exit_code, said):
    (path := tmp_path / "cluster.yaml").write_text(WAITS if "why" in arguments else BUSY)
    command = [ROOMFOR, *arguments.split(), "--wait", "--timeout", "60s", "--file", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as waiting:
        assert any(word in waiting.stderr.readline() for word in ["No:" if "fit" in arguments else "full"])
        (tmp_path / "new").write_text(then)
        (tmp_path / "new").replace(path)
        assert said in waiting.stdout.read() and waiting.wait() == exit_code


@pytest.mark.parametrize(
    ("arguments", "exit_code", "cause"),
    [
        (["why", "trian", "--file", CLUSTER], 2, "Did you mean 'train'"),
        (["status", "--nope"], 2, "No such option"),
        (["status", "--ray", "127.0.0.1:1"], 1, "Cannot reach Ray"),
        (["status", "--ray", "127.0.0.1:1", "--ray", "127.0.0.1:2"], 2, "--ray is given 2 times"),
        (["status", "--ray", "ray://127.0.0.2:10001"], 2, "Give --ray 127.0.0.2:6379"),
    ],
)
def test_with_json_an_error_is_json(arguments, exit_code, cause, tmp_path):
    result = roomfor(*arguments, "--json", env={"RAY_TMPDIR": str(tmp_path)})
    error = json.loads(result.stdout)
    assert cause in error["error"] and cause in result.stderr and error["exit_code"] == result.returncode == exit_code


def test_the_server_in_the_environment_is_read_unless_a_flag_names_a_source(tmp_path):
    (other := tmp_path / "other.yaml").write_text(BUSY)
    with Server(tmp_path, "--file", CLUSTER) as server:
        env = {"ROOMFOR_SERVER": server.ready().url, "RAY_ADDRESS": "127.0.0.1:1"}
        assert len(roomfor_json("status", env=env)["nodes"]) == 8
        assert len(roomfor_json("status", "--file", other, env=env)["nodes"]) == 1


@pytest.mark.real
def test_the_address_of_rays_dashboard_leads_to_its_own_gcs():
    port = free_port()
    with RayCluster("--no-monitor", "--include-dashboard=true", f"--dashboard-port={port}") as ray:
        env = os.environ | ray.env | {"RAY_ADDRESS": f"http://127.0.0.1:{port}"}
        eventually(lambda: roomfor_json("status", env=env)["nodes"])
        elsewhere = roomfor("status", env=env | {"RAY_TMPDIR": "/nonexistent"})
        assert elsewhere.returncode == 2 and "Give --ray 127.0.0.1:6379" in elsewhere.stderr
