import json
import re
import shutil
import subprocess
import sys

import httpx
import pytest
import yaml

from tests.rigs.ray import free_port
from tests.rigs.server import Server
from tests.support import ROOT, eventually, require
from tests.web.conftest import CLUSTER

pytestmark = pytest.mark.real
ALERTS, DASHBOARD = ROOT / "monitoring/alerts.yaml", ROOT / "monitoring/grafana.json"


def promtool(*arguments, stdin=None):
    require(shutil.which("promtool"), "promtool")
    result = subprocess.run(["promtool", *map(str, arguments)], input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("serve"), "--file", CLUSTER, env={"ROOMFOR_AGENT_TOKEN": "t"}) as server:
        report = {
            "names": ["w1"],
            "interval_seconds": 600,
            "measurement": {"memory": {"limit": 100, "used": 95, "oom_kills": 1}},
        }
        assert server.client.post("/api/v1/agents", json=report, headers={"Authorization": "Bearer t"}).is_success
        eventually(lambda: 'roomfor_container_memory_used_bytes{node="w1"}' in server.client.get("/metrics").text)
        yield server


def test_promtool_accepts_the_metrics_and_rules_use_only_metrics_that_exist(measured):
    metrics = measured.client.get("/metrics").text
    promtool("check", "metrics", stdin=metrics)
    promtool("check", "rules", ALERTS)
    assert set(re.findall(r"roomfor_\w+", ALERTS.read_text())) <= set(
        re.findall(r"^roomfor_\w+", metrics, re.MULTILINE)
    )


def test_impossible_work_alerts_and_a_queue_does_not(tmp_path):
    series = [
        {"series": f'roomfor_waiting{{reason="{reason}",queue="q"}}', "values": "1x20"}
        for reason in ("too_large", "full")
    ]
    labels = {"severity": "warning", "reason": "too_large", "queue": "q"}
    fired = [{"exp_labels": labels, "exp_annotations": {"summary": "Work in q will not start by waiting: too_large."}}]
    cases = [
        {"eval_time": at, "alertname": "RoomforWorkCanNeverStart", "exp_alerts": alerts}
        for at, alerts in (("5m", []), ("15m", fired))
    ]
    tests = [{"interval": "1m", "input_series": series, "alert_rule_test": cases}]
    (tmp_path / "cases.yaml").write_text(yaml.dump({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("test", "rules", tmp_path / "cases.yaml")


def test_the_shipped_dashboard_is_what_its_script_builds():
    assert (
        subprocess.check_output([sys.executable, ROOT / "scripts/grafana_dashboard.py"], text=True)
        == DASHBOARD.read_text()
    )


def test_every_panel_has_data_in_a_real_prometheus(measured, tmp_path):
    require(shutil.which("prometheus"), "prometheus")
    scrape = {
        "job_name": "cluster",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{measured.port}"]}],
    }
    (tmp_path / "config.yaml").write_text(yaml.dump({"scrape_configs": [scrape]}))
    address = f"127.0.0.1:{free_port()}"
    flags = [
        f"--config.file={tmp_path}/config.yaml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    ]

    def query(expression):
        try:
            reply = httpx.get(
                f"http://{address}/api/v1/query",
                params={"query": expression.replace("$job", "cluster")},
                trust_env=False,
            )
        except httpx.TransportError:
            return None
        return reply.is_success and reply.json()["data"]["result"]

    with subprocess.Popen(["prometheus", *flags], stderr=subprocess.DEVNULL) as prometheus:
        try:
            waiting = eventually(lambda: query('roomfor_waiting{reason="unknown_resource",queue="search"}'))
            assert waiting[0]["value"][1] == "12"
            panels = json.loads(DASHBOARD.read_text())["panels"]
            assert len(panels) >= 4
            assert [panel["title"] for panel in panels if not query(panel["targets"][0]["expr"])] == []
        finally:
            prometheus.terminate()
