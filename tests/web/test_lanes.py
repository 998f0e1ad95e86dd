"""The server in this process, so that a test can hold an answer up or set the loop's reading."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import psutil
import pytest

from roomfor.runtime.history_place import Cluster
from roomfor.runtime.monitor import Monitor
from roomfor.sources.files import FileSource
from roomfor.web.options import DashboardOptions
from roomfor.web.server import serving
from tests.support import eventually
from tests.web.conftest import CLUSTER


@pytest.fixture
def served(monkeypatch):
    monkeypatch.delenv("ROOMFOR_TOKEN", raising=False)
    monitor = Monitor(FileSource([str(CLUSTER)]), interval=600)
    with (
        serving(monitor, DashboardOptions(port=0, history_days=0), Cluster("")) as address,
        httpx.Client(base_url=str(address), trust_env=False, timeout=30) as client,
    ):
        monitor.round()
        yield monitor, client


def worker(client):
    assert client.get("/api/v1/fit?CPU=1").is_success
    (found,) = (child for child in psutil.Process().children() if "roomfor.web.what_if" in child.cmdline())
    return found


def test_a_slow_question_holds_up_neither_other_readers_nor_the_loop(served):
    monitor, client = served
    (held_up := worker(client)).suspend()
    with ThreadPoolExecutor() as pool:
        try:
            slow = pool.submit(client.get, "/api/v1/fit?GPU=8")
            eventually(lambda: any(frame.f_code.co_name == "_recv" for frame in sys._current_frames().values()))
            assert pool.submit(monitor.round).result(20).fresh
            for address in ("/metrics", "/api/v1/status", "/api/v1/snapshot", "/", "/api/v1/why", "/api/v1/fit?GPU=1"):
                assert client.get(address).is_success
            assert not slow.done()
        finally:
            held_up.resume()
        assert slow.result().json()["fits_now"] == 0


def test_a_question_that_runs_out_of_time_is_a_503_and_the_next_is_answered(served):
    _, client = served
    os.kill(worker(client).pid, signal.SIGALRM)
    refusal = client.get("/api/v1/fit?GPU=2")
    assert refusal.status_code == 503 and "took over 50 s" in refusal.json()["error"]
    assert client.get("/api/v1/fit?GPU=2").is_success


def test_a_standby_says_so_and_leaves_the_clusters_figures_to_the_leader(served):
    monitor, client = served
    assert "roomfor_standby 0.0" in (leading := client.get("/metrics").text) and "roomfor_waiting{" in leading
    monitor.latest = replace(monitor.latest, standby="roomfor-0 holds the lease.")
    metrics = client.get("/metrics").text
    assert "roomfor_standby 1.0" in metrics and "roomfor_failed_rounds_total 0.0" in metrics
    assert not any(name in metrics for name in ("roomfor_waiting", "roomfor_nodes", "roomfor_cost"))
    assert "roomfor-0 holds the lease." in client.get("/").text and client.get("/readyz").is_success
