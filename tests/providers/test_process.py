"""The process provider, on real Ray."""

import signal
import sys
from contextlib import closing

import psutil
import pytest

from roomfor.sources.ray.source import RaySource
from tests.rigs.ray import NEWEST, OLDEST, RayCluster, free_port
from tests.runtime.autoscaling import Autoscaler, ending_workers, stock_status, worker_processes, workers
from tests.support import eventually, roomfor, roomfor_json

pytestmark = pytest.mark.real

IDLE = 1  # the reason for a drain
CONFIG = """
max_workers: 3
idle_timeout_minutes: 0.05
provider: {type: process, prices: {cpu2: 0.1, gpu1: 1}}
available_node_types:
  cpu2: {resources: {CPU: 2}}
  gpu1: {resources: {CPU: 1, GPU: 1, licence: 2}, labels: {zone: a}}
"""


def written(ray, text=CONFIG):
    (path := ray.folder / "cluster.yaml").write_text(text)
    return path


def test_from_zero_to_finished_work_and_back_through_a_kill_and_an_outage():
    with RayCluster("--no-monitor", RAY_enable_autoscaler_v2="1") as ray, ending_workers(ray), ray.driver() as driver:
        config = written(ray)
        first = Autoscaler(ray, config)
        driver.run("""
            @ray.remote
            class Keeper:
                def ping(self): return 1
            def where(): import os; return os.environ["RAY_NODE_TYPE_NAME"]
            tasks = [ray.remote(where).options(num_gpus=1, label_selector={"zone": "a"}).remote()]
            tasks += [ray.remote(where).options(num_cpus=2, memory=2**20).remote()]
            keeper = Keeper.options(num_cpus=0, label_selector={"ray.io/node-group": "cpu2"}).remote()
            impossible = ray.remote(where).options(num_gpus=8).remote()
        """)
        first.says("Launching", 2)
        first.process.kill()
        second = Autoscaler(ray, config)
        second.says("Scaling Ray")
        assert driver.run("result = ray.get(tasks, timeout=200)") == ["gpu1", "cpu2"]
        driver.run("ray.get(keeper.ping.remote(), timeout=200)")
        refused = roomfor("autoscale", "--config", config, env=ray.env)
        assert (refused.returncode, "Another `roomfor autoscale`" in refused.stderr) == (1, True)

        second.says("Removed gpu1")
        assert "Launching 1 gpu1" not in second.log
        assert [node["type"] for node in workers(ray).values()] == ["cpu2"]  # its actor reserves nothing, but lives

        (gcs,) = (each for each in psutil.Process(ray.head.pid).children() if each.name() == "gcs_server")
        gcs.send_signal(signal.SIGSTOP)
        second.says("did not answer")
        gcs.send_signal(signal.SIGCONT)
        second.says("Working again")
        assert driver.run("result = ray.get(keeper.ping.remote()); ray.kill(keeper)") == 1
        eventually(lambda: not workers(ray) and not worker_processes(ray))
        second.stop()


@pytest.mark.parametrize("bin", [NEWEST, OLDEST], ids=["newest", "oldest"])
def test_a_worker_has_its_labels_and_once_drained_ends_although_no_scaler_is_left(bin):
    with RayCluster("--no-monitor", bin=bin) as ray, ending_workers(ray):
        text = CONFIG.replace("type: process", f"type: process, ray_command: {bin / 'ray'}")
        autoscaler = Autoscaler(ray, written(ray, text.replace("gpu1: {res", "gpu1: {min_workers: 1, res")))
        autoscaler.says("joined")
        autoscaler.process.kill()
        with closing(RaySource(ray.address)) as source:
            (node,) = (each for each in source.observe().nodes if not each.head)
            assert node.labels["zone"] == "a"
            eventually(lambda: source.gcs.call("DrainNode", node_id=bytes.fromhex(node.id), reason=IDLE).is_accepted)
        eventually(lambda: not worker_processes(ray))


@pytest.mark.parametrize(("bin", "v2"), [(NEWEST, "1"), (OLDEST, "0")], ids=["newest-v2", "oldest-v1"])
def test_stock_ray_status_shows_pending_and_failed_nodes(bin, v2):
    with RayCluster("--no-monitor", bin=bin, RAY_enable_autoscaler_v2=v2) as ray, ending_workers(ray):
        # A `ray` whose GPU workers cannot start, and whose others never finish starting.
        (command := ray.folder / "broken-ray").write_text(
            '#!/bin/sh\ncase "$*" in *num-gpus=1*) echo no driver;; *) echo Ray runtime started; exec sleep 300;; esac'
        )
        command.chmod(0o755)
        settings = f"type: process, ray_command: {command}, stop_workers_on_exit: true"
        text = CONFIG.replace("type: process", settings).replace("{resources", "{min_workers: 1, resources")
        autoscaler = Autoscaler(ray, written(ray, text))
        autoscaler.says("`ray start` failed: no driver")
        pending, _, failures = stock_status(ray).partition("Pending:")[2].partition("Recent failures:")
        assert "cpu2" in pending and "gpu1" in failures.partition("Resources")[0]
        autoscaler.stop()
        eventually(lambda: not worker_processes(ray))


@pytest.mark.parametrize("v2", ["0", "1"])
def test_rays_own_autoscaler_is_refused_until_its_monitor_is_stopped(v2, tmp_path):
    (module := tmp_path / "idle_provider.py").write_text(_IDLE_PROVIDER)
    (theirs := tmp_path / "theirs.yaml").write_text(_THEIR_CONFIG)
    env = {"RAY_enable_autoscaler_v2": v2, "PYTHONPATH": str(module.parent), "RAY_CLOUD_INSTANCE_ID": "head"}
    with RayCluster(f"--autoscaling-config={theirs}", **env) as ray:
        config = written(ray)
        refused = roomfor("autoscale", "--config", config, env=ray.env)
        assert refused.returncode == 1 and "--no-monitor" in refused.stderr

        # From another machine the process cannot be seen, and the reports must tell.
        probe = f"""
from roomfor.clients.ray import gcs
from roomfor.runtime.ray import rivals
rivals.local_monitor = lambda address: None
rivals._WATCH_SECONDS = 40
assert "--no-monitor" in rivals.Rivals(gcs.Gcs({ray.address!r}), "test", watch_ray=True).find(patient=True)"""
        eventually(lambda: ray.spawn([sys.executable, "-c", probe]).wait() == 0)  # its first report takes a while

        monitor = psutil.Process(int(refused.stderr.partition("`kill ")[2].partition("`")[0]))
        monitor.terminate()
        eventually(lambda: not monitor.is_running() or monitor.status() == psutil.STATUS_ZOMBIE)
        autoscaler = Autoscaler(ray, config)
        autoscaler.says("The fleet has 0 workers, and there is nothing to launch or remove now.")
        autoscaler.stop()
        assert "Problem" not in autoscaler.log and ray.head.poll() is None


def test_the_monitor_of_a_static_head_is_no_rival_and_a_dry_run_starts_nothing():
    with RayCluster() as ray, ending_workers(ray):
        config = written(ray, CONFIG.replace("cpu2: {res", "cpu2: {min_workers: 1, res"))
        dry = Autoscaler(ray, config, "--dry-run")
        dry.says("Would launch 1 cpu2 node ($0.10/h) for min_workers.")
        dry.stop()
        assert "nothing to launch" not in dry.log
        assert not worker_processes(ray) and not (ray.folder / ".local").exists()
        port = free_port()
        config.write_text(config.read_text().replace("process,", f"process, agent: 'http://127.0.0.1:{port}',"))
        real = Autoscaler(ray, config, f"--port={port}", env={"ROOMFOR_AGENT_TOKEN": "a" * 32})
        real.says("joined")
        served = ("status", "--server", f"http://127.0.0.1:{port}")
        eventually(lambda: "measured" in roomfor_json(*served, env=ray.env)["nodes"][1])
        real.stop()
        assert len(workers(ray)) == 1 and "Problem" not in real.log


_IDLE_PROVIDER = """
from ray.autoscaler.node_provider import NodeProvider
TAGS = {"ray-node-type": "head", "ray-user-node-type": "head", "ray-node-status": "up-to-date"}
class Idle(NodeProvider):
    def non_terminated_nodes(self, tag_filters): return ["head"] if tag_filters.items() <= TAGS.items() else []
    def node_tags(self, node_id): return dict(TAGS)
    def internal_ip(self, node_id): return "127.0.0.1"
    def is_running(self, node_id): return True
    def is_terminated(self, node_id): return False
"""
_THEIR_CONFIG = """
cluster_name: theirs
max_workers: 0
provider: {type: external, module: idle_provider.Idle}
auth: {}
head_node_type: head
available_node_types: {head: {resources: {CPU: 0}, node_config: {}, min_workers: 0, max_workers: 0}}
file_mounts: {}
cluster_synced_files: []
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
initialization_commands: []
head_start_ray_commands: []
worker_start_ray_commands: []
idle_timeout_minutes: 5
"""


def test_where_waiting_is_dear_the_next_task_finds_a_node_ready():
    with RayCluster("--no-monitor", RAY_enable_autoscaler_v2="1") as ray, ending_workers(ray), ray.driver() as driver:
        text = CONFIG.replace("idle_timeout_minutes: 0.05\n", "").replace("max_workers: 3", "max_workers: 6")
        autoscaler = Autoscaler(ray, written(ray, text.replace("process,", "process, waiting_usd_per_hour: 1000,")))
        driver.run("""
            @ray.remote(num_cpus=2, label_selector={"ray.io/node-group": "cpu2"})
            class Holder:
                def ping(self): return 1
            first = Holder.remote(); ray.get(first.ping.remote(), timeout=200)
        """)
        autoscaler.says("with 1 to spare")
        autoscaler.says("joined", 2)
        ready = set(workers(ray))
        driver.run("second = Holder.remote(); ray.get(second.ping.remote(), timeout=200)")
        autoscaler.says("for work that is likely to come")
        assert ready < set(eventually(lambda: len(found := workers(ray)) > 2 and found))
        assert "Draining" not in autoscaler.log
        autoscaler.stop()
