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
from tests.support import ROOT, eventually, require, wait_for_server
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


@pytest.mark.parametrize(
    ("series", "values", "alerts"),
    [
        ('roomfor_waiting{reason="too_large",queue="q"}', "1x20", ["RoomforWorkCanNeverStart"]),
        ("never scraped", "", ["RoomforDown"]),
        ('roomfor_standby{instance="leader"}', "0 stale", ["RoomforNoLeader"]),
        ('roomfor_standby{job="another cluster"}', "0 stale", ["RoomforDown"]),
        ('roomfor_waiting{reason="full",queue="q"}', "1x20", []),
        ('roomfor_waiting{reason="crashing",queue="q"}', "1 0 " * 10, ["RoomforWorkKeepsFailing"]),
        ('roomfor_waiting{reason="crashing",queue="q"}', "1 1 0x18", []),
        ('roomfor_waiting{reason="store_full",queue="q"}', "1x20", ["RoomforObjectStoreFull"]),
        ('roomfor_longest_wait_seconds{reason="initializing"}', "600+60x20", ["RoomforWorkSlowToStart"]),
        ('roomfor_failed_rounds_total{instance="leader"}', "0+20x20", ["RoomforRoundsFailing"]),
        ('roomfor_failed_rounds_total{instance="standby"}', "0+20x20", []),
    ],
)
def test_an_alert_fires_when_its_trouble_lasts(tmp_path, series, values, alerts):
    given = {}
    for standby, instance in enumerate(("leader", "standby")):
        given[f'roomfor_data_fresh{{instance="{instance}"}}'] = "1x20"
        given[f'roomfor_standby{{instance="{instance}"}}'] = f"{standby}x20"
    given[series] = values
    if series == "never scraped":
        given = {}
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    expected = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in alerts]
    cases = [
        {"expr": firing, "eval_time": at, "exp_samples": samples} for at, samples in (("2m", []), ("15m", expected))
    ]
    inputs = [{"series": name, "values": figures} for name, figures in given.items()]
    tests = [{"interval": "1m", "input_series": inputs, "promql_expr_test": cases}]
    (tmp_path / "cases.yaml").write_text(yaml.dump({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("test", "rules", tmp_path / "cases.yaml")


def test_the_runbook_has_an_entry_for_each_alert_and_no_other():
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    entries = re.findall(r"^\| `(Roomfor\w+)`", (ROOT / "docs/on-call.md").read_text(), re.MULTILINE)
    assert entries == [rule["alert"] for rule in group["rules"]]


def test_the_shipped_dashboard_is_what_its_script_builds():
    assert (
        subprocess.check_output([sys.executable, ROOT / "scripts/grafana_dashboard.py"], text=True)
        == DASHBOARD.read_text()
    )


def test_every_panel_has_data_in_a_real_prometheus_and_two_servers_count_once(measured, tmp_path):
    require(shutil.which("prometheus"), "prometheus")
    scrape = {
        "job_name": "cluster",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{measured.port}", f"localhost:{measured.port}"]}],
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

    log = tmp_path / "prometheus.log"
    with log.open("w") as output, subprocess.Popen(["prometheus", *flags], stderr=output) as prometheus:
        try:
            wait_for_server(prometheus, log, lambda: len(query("rate(roomfor_data_fresh[1m])") or ()) == 2)
            panels = {
                panel["title"]: panel["targets"][0]["expr"] for panel in json.loads(DASHBOARD.read_text())["panels"]
            }
            assert len(panels) >= 4
            assert [title for title, expression in panels.items() if not query(expression)] == []
            pending = {each["metric"]["queue"]: each["value"][1] for each in query(panels["Containers pending"])}
            assert pending == {"research": "2", "search": "12"}
        finally:
            prometheus.terminate()
