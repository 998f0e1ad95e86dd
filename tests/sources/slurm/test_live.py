"""How often Slurm is asked, and where the token goes. Saved output stands in for Slurm; see test_real_reading.py."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from roomfor.errors import InputError, SourceError
from roomfor.runtime.history_place import cluster_of
from roomfor.runtime.sources import SourceChoice
from roomfor.sources.slurm import source
from roomfor.sources.slurm.commands import SlurmCommands
from roomfor.sources.slurm.rest import SlurmRest
from tests.support import ROOT

REPLIES = Path(__file__).parent / "saved/varied-24.11-rest"


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Puts commands on PATH that print the example, and lists their calls. They fail once a file `down` is there."""
    for tool in ("scontrol", "sacctmgr"):
        (tmp_path / tool).write_text(
            f'#!/bin/sh\necho "$SLURM_TIME_FORMAT $*" >>{tmp_path}/calls\nfor subject; do :; done\n'
            f'[ -e {tmp_path}/down ] && echo "Unable to contact slurm controller" >&2 && exit 1\n'
            f"exec /bin/cat {ROOT}/examples/slurm/$subject.txt\n"
        )
        (tmp_path / tool).chmod(0o755)
    for name, value in {"PATH": tmp_path, "RAY_TMPDIR": tmp_path, "RAY_ADDRESS": "", "SLURM_CONF": "/none"}.items():
        monkeypatch.setenv(name, str(value))
    return lambda: (tmp_path / "calls").read_text().splitlines()


def test_a_reading_is_eight_calls_and_is_kept_for_a_minute_even_if_it_failed(calls, tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(source.time, "monotonic", lambda: clock[0])
    slurm = SlurmCommands()
    first = slurm.observe()
    clock[0] = 59
    assert slurm.observe() is first and len(calls()) == 8 and all(call.startswith("%s ") for call in calls())
    (tmp_path / "down").touch()
    for clock[0] in (60, 119):
        with pytest.raises(SourceError, match="Unable to contact"):
            slurm.observe()
    assert len(calls()) == 9


def test_the_commands_are_the_default_unless_there_is_a_ray(calls, monkeypatch):
    assert SourceChoice().read(names=True).source == "Slurm cluster rig"
    assert (
        cluster_of(SourceChoice()) == cluster_of(SourceChoice(slurm=True)) and "rig" in cluster_of(SourceChoice()).key
    )
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    assert not SourceChoice().wants_slurm_commands


@pytest.fixture
def rest(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append((self.path, self.headers["X-SLURM-USER-TOKEN"]))
            subject = self.path.rpartition("/")[2]
            versions = json.dumps({f"/slurm/v0.0.{number}/jobs/": {} for number in (41, 42, 43)}).encode()
            self.send_response(server.statuses.get(subject, 200))
            self.send_header("Location", "/elsewhere/jobs")
            self.end_headers()
            self.wfile.write(versions if subject == "v3" else (REPLIES / f"{subject}.json").read_bytes())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.statuses, server.url = [], {}, f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("SLURM_JWT", "a.b.c")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_token_goes_to_a_loopback_host_directly_and_into_nothing_that_is_shown(rest, monkeypatch):
    monkeypatch.setenv("http_proxy", rest.url)  # through which a path would arrive as a whole URL
    monkeypatch.setenv("no_proxy", "")
    snapshot = SlurmRest(rest.url).observe()
    assert len(rest.seen) == 7 and rest.seen[1] == ("/slurm/v0.0.42/nodes", "a.b.c")
    assert len(snapshot.demands) == 7 and "a.b.c" not in repr(snapshot)


@pytest.mark.parametrize(
    ("status", "message"), [(511, "refused the token"), (500, "may be down"), (302, "answered 302")]
)
def test_a_refusal_or_a_redirect_is_an_error_and_not_an_empty_queue(rest, status, message):
    rest.statuses["jobs"] = status
    with pytest.raises(SourceError, match=message):
        SlurmRest(rest.url).observe()
    assert len(rest.seen) == 3


def test_jobs_are_explained_without_the_database(rest):
    rest.statuses["qos"] = 404
    assert SlurmRest(rest.url).observe().slurm.unread == ("associations", "QOS")


def test_a_token_is_taken_only_from_the_environment(monkeypatch):
    monkeypatch.delenv("SLURM_JWT", raising=False)
    with pytest.raises(InputError, match="scontrol token"):
        SlurmRest("localhost")
    with pytest.raises(InputError, match="goes in SLURM_JWT") as refusal:
        SlurmRest("http://ann:hunter2@localhost")
    assert "hunter2" not in str(refusal.value)
