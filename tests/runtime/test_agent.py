import re
import subprocess

import httpx
import pytest

from roomfor.core.decide import decide
from roomfor.documents import convert
from roomfor.model.measurement import AgentReport
from roomfor.runtime.measurements import Measurements
from roomfor.views.status.answer import status_answer
from tests.rigs.cgroup import Cgroup
from tests.rigs.ray import RayCluster, free_port
from tests.rigs.server import Server
from tests.support import ROOMFOR, eventually, roomfor, snapshot

NODES = """
nodes:
  - {name: a, address: 10.0.0.1, resources: {CPU: 1, GPU: 2, memory: 100}, available: {CPU: 1}}
  - {name: b, address: 10.0.0.2, resources: {CPU: 1}}
  - {name: c, address: 10.0.0.2, resources: {CPU: 1}}
"""


def status_after(names, measurement, seconds=0):
    measurements, report = Measurements(), {"names": names, "interval_seconds": 10, "measurement": measurement}
    measurements.receive(convert(report, AgentReport, "report"), 0)
    return status_answer(decide(measurements.annotate(snapshot(NODES), seconds), "fast"))


@pytest.mark.parametrize(("names", "node"), [(["x", "10.0.0.1"], "a"), (["c", "10.0.0.1"], "c"), (["10.0.0.2"], None)])
def test_a_report_goes_to_the_one_node_that_it_names(names, node):
    assert [each.name for each in status_after(names, {}).nodes if each.measured] == [node] * bool(node)


@pytest.mark.parametrize(
    ("measurement", "warning"),
    [
        ({"memory": {"limit": 100, "used": 95}}, "a is near its container's limit: it uses 95 B memory of 100 B."),
        ({"gpus": [{"index": 0, "idle_seconds": 600}, {"index": 1}]}, "a has 1 GPU sitting idle, of 2 reserved."),
        ({"memory": {"limit": 100, "used": 50}, "gpus": [{"index": 0, "idle_seconds": 5}]}, None),
    ],
)
def test_warnings_come_only_from_fresh_measurements(measurement, warning):
    assert status_after(["a"], measurement).warnings == [warning] * bool(warning)
    later = status_after(["a"], measurement, seconds=60)
    assert later.nodes[0].measured.stale and later.warnings == []


@pytest.mark.real
@pytest.mark.suite("root")
def test_a_ray_worker_that_advertises_more_than_its_cgroup_is_caught_across_a_server_restart(tmp_path):
    token = {"ROOMFOR_AGENT_TOKEN": "secret"}
    with Cgroup(768, 1.5) as group, RayCluster("--no-monitor", **token) as ray:
        flags = (
            f"--address={ray.address} --node-ip-address=127.0.0.1 --block --object-store-memory=80000000 --num-cpus=2"
        )
        ray.spawn(
            group.wrap("ray", "start", *flags.split(), "--dashboard-agent-listen-port=0"),
            {"RAY_CLOUD_INSTANCE_ID": "w1"},
            stdout=subprocess.DEVNULL,
        )
        server, port = Server(tmp_path, env=ray.env), free_port()
        ray.spawn(
            group.wrap(ROOMFOR, "agent", "--server", server.url, "--interval", 0.5, "--port", port),
            {"RAY_CLOUD_INSTANCE_ID": "w1"},
        )

        def warned():
            text = roomfor("status", "-v", "--server", server.url).stdout
            assert re.search(r"w1 advertises [\d.]+ GiB memory, but its container has 768 MiB", text), text
            return text

        for _ in range(2):
            with server:
                text = eventually(warned)
        assert "w1 advertises 2 CPU, but its container has 1.5" in text
        assert re.search(r"head .* no agent", text) and re.search(r"w1 .*/1.5 CPU, [\d.]+ MiB/768 MiB", text)
        assert (
            'roomfor_container_cpu_limit_cores{node="w1"} 1.5'
            in httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
        )
