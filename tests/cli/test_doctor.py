import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from roomfor.model.snapshot import Snapshot
from roomfor.sources.snapshot_file import to_text
from roomfor.storage.history_writer import HistoryWriter
from tests.rigs.kubernetes import ControlPlane
from tests.rigs.ray import RayCluster, free_port
from tests.support import ROOT, roomfor

CLUSTER, CONFIG = ROOT / "examples" / "cluster.yaml", ROOT / "examples" / "process.yaml"


def doctor(*flags, env=None):
    result = roomfor("doctor", "--json", *flags, env=env)
    answer = json.loads(result.stdout)
    assert result.returncode == (0 if answer["ok"] else 1)
    return {check["name"]: f"{check['state']}: {check['message']}" for check in answer["checks"]}


def test_it_goes_on_after_a_cluster_that_cannot_be_reached(tmp_path):
    (tmp_path / "file").touch()
    checks = doctor("--ray", f"127.0.0.1:{free_port()}", "--config", CONFIG, "--history", tmp_path / "file" / "history")
    assert checks["reach"].startswith("failed: Cannot reach Ray") and checks["autoscaler"].startswith("unknown")
    assert "cannot be written, so no bill is kept" in checks["state"] and "worker type" in checks["config"]


def test_a_damaged_history_is_found_and_left_as_it_is(tmp_path):
    HistoryWriter(path := tmp_path / "h").record(0, Snapshot(), {})
    path.write_bytes(damaged := path.read_bytes()[:8192] + b"\xff" * 4096 + path.read_bytes()[12288:])
    assert "rebuilds it" in doctor("--file", CLUSTER, "--history", path)["state"] and path.read_bytes() == damaged


def test_a_clock_that_is_wrong_is_named():
    class Server(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.send_header("Date", self.date_time_string(time.time() - 600))
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(to_text(Snapshot()).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        checks = doctor("--server", f"127.0.0.1:{server.server_port}")
        server.shutdown()
    assert checks["clock"].startswith("failed: The server's clock is 10 min behind")


@pytest.mark.real
def test_rights_on_a_real_api_server(tmp_path):
    with ControlPlane(scheduler=False, controllers=False) as plane:
        checks = doctor("--kube", env=plane.env)
        assert checks["versions"].startswith("ok: Kubernetes is v1.") and checks["clock"].startswith("ok")
        plane.kubectl("create", "serviceaccount", "ann")
        plane.kubectl("create", "role", "pods", "--verb=list", "--resource=pods")
        plane.kubectl("create", "rolebinding", "ann", "--role=pods", "--serviceaccount=default:ann")
        rights = doctor("--kubeconfig", plane.kubeconfig_of("ann"), env=plane.env)["rights"]
        assert rights.startswith("failed") and "nodes" in rights


@pytest.mark.real
def test_a_real_ray_that_nothing_scales_is_ready_for_autoscale():
    with RayCluster("--no-monitor") as ray:
        checks = doctor("--ray", ray.address, "--config", CONFIG, env=ray.env)
    assert all(checks[name].startswith("ok") for name in ("reach", "rights", "versions", "autoscaler")), checks
