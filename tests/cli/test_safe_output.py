"""What the commands print and write holds no secret, drives no terminal and destroys no file."""

import json
import os

import pytest

from roomfor.storage.history import History
from tests.rigs.server import Server
from tests.support import ROOT, eventually, roomfor

LEAKY = """
kind: List
items:
- {kind: Node, metadata: {name: n1}, status: {allocatable: {cpu: 8, pods: 110}}}
- {kind: Pod, metadata: {name: mounts, namespace: a}, spec: {nodeName: n1, containers: [{name: c}]}, status: {phase: Pending}}
- {kind: Event, metadata: {name: e, namespace: a}, type: Warning, reason: FailedMount, involvedObject: {kind: Pod, name: mounts},
   message: 'git clone https://ann:Hunter2@git.example/a.git: exit status 128'}
"""
MASKED = "git clone https://***@git.example/a.git: exit status 128"


def test_a_password_in_an_event_reaches_no_answer_snapshot_or_history(tmp_path):
    (dump := tmp_path / "dump.yaml").write_text(LEAKY)
    shown = [
        roomfor(*command, "--file", dump).stdout for command in (["why", "--json"], ["status", "--json"], ["snapshot"])
    ]
    with Server(tmp_path, "--file", dump) as server:
        shown += [
            server.ready().client.get(path).text for path in ("/api/v1/why", "/api/v1/snapshot", "/waiting?who=mounts")
        ]
        eventually(lambda: server.client.get("/api/v1/snapshot?at=0s").is_success)
    shown.append(repr(History(server.history).last_snapshot()))
    assert all(MASKED in text and "Hunter2" not in text for text in shown)


@pytest.mark.parametrize(
    "flags",
    [
        ["--yarn", "http://ann:Hun,ter2@127.0.0.1:1"],
        ["--yarn", "http://ann:12/Hunter2@127.0.0.1:1"],
        ["--yarn", "ftp://ann:Hunter2@127.0.0.1:1"],
        ["--ray", "ann:Hunter2@127.0.0.1:1"],
        ["--ray", "ray://127.0.0.1:1?token=Hunter2"],
        ["--file", "https://ann:Hunter2@127.0.0.1:1/dump"],
    ],
)
def test_a_password_in_a_flag_is_in_no_error(flags, tmp_path):
    for command in ("status", "cost"):
        failure = roomfor(command, *flags, env={"XDG_STATE_HOME": str(tmp_path)}).stderr
        assert failure.startswith("Error") and "Hun" not in failure and "ter2" not in failure


def test_json_has_no_raw_control_character_and_keeps_the_name(tmp_path):
    name = "t\x9b31m\x7f\u202e"
    (path := tmp_path / "odd.json").write_text(json.dumps({"demands": [{"name": name, "resources": {"CPU": 8}}]}))
    shown = [roomfor(command, "--json", "--file", path).stdout for command in ("status", "why", "snapshot")]
    with Server(tmp_path, "--file", path) as server:
        shown += [server.ready().client.get(f"/api/v1/{route}").text for route in ("why", "snapshot", "plan")]
    assert all(
        text.isascii() and "\x7f" not in text and json.dumps(name) in json.dumps(json.loads(text)) for text in shown
    )


def test_a_snapshot_replaces_neither_its_input_nor_a_files_mode(tmp_path):
    (dump := tmp_path / "dump.yaml").write_text(LEAKY)
    (tmp_path / "link.yaml").symlink_to(dump)
    for output in (dump, tmp_path / "link.yaml"):
        assert roomfor("snapshot", "--file", dump, "-o", output).returncode == 2
    assert dump.read_text() == LEAKY
    (private := tmp_path / "private.json").touch(0o600)
    assert roomfor("snapshot", "--file", dump, "-o", private).returncode == 0
    assert (private.stat().st_mode & 0o777, private.stat().st_uid) == (0o600, os.geteuid()) and private.read_text()


def test_serve_refuses_a_file_that_is_no_history_and_one_that_another_server_writes(tmp_path):
    cluster = ROOT / "examples" / "cluster.yaml"
    (notes := tmp_path / "notes.txt").write_text("My notes.\n" * 20)
    refused = roomfor("serve", "--file", cluster, "--port", 0, "--history", notes)
    assert refused.returncode == 2 and list(tmp_path.iterdir()) == [notes] and notes.read_text() == "My notes.\n" * 20
    with Server(tmp_path, "--file", cluster) as first:
        refused = roomfor("serve", "--file", cluster, "--port", 0, "--history", first.history)
        assert refused.returncode == 1 and f"{first.url} (process {first.process.pid}" in refused.stderr
