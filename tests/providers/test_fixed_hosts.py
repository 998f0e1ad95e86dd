"""Ray's `local` provider, on hosts that are a real sshd, with real Ray workers."""

import json

import pytest

from tests.rigs.machines import Machines, ray_start
from tests.rigs.ray import RayCluster
from tests.runtime.autoscaling import Autoscaler, ending_workers, workers
from tests.support import eventually

pytestmark = pytest.mark.real


def test_hosts_are_set_up_for_waiting_work_beside_a_broken_one_and_freed_when_idle():
    with RayCluster("--no-monitor") as ray, ending_workers(ray), ray.driver() as driver:
        machines = Machines(ray)
        (ray.folder / "ray_bootstrap_key.pem").symlink_to(machines.auth["ssh_private_key"])
        (project := ray.folder / "project").mkdir()
        for name in ("ray_bootstrap_key.pem", "train.py"):
            (project / name).touch()
        cluster = {
            "cluster_name": "fixed",
            "min_workers": 0,
            "idle_timeout_minutes": 0.05,
            "provider": {"type": "local", "head_ip": "127.0.0.1", "worker_ips": ["127.0.0.5", "127.0.0.6"]},
            "auth": machines.auth | {"ssh_private_key": "~/.ssh/on_the_laptop", "ssh_proxy_command": "false"},
            "file_mounts": {"~/project": "."},
            "setup_commands": ['[ "$MY_IP" != 127.0.0.5 ]'],
            "worker_start_ray_commands": [
                ray_start("--num-cpus=2", f"--address=$RAY_HEAD_IP:{ray.address.split(':')[1]}")
            ],
        }
        (config := ray.folder / "cluster.yaml").write_text(json.dumps(cluster))
        autoscaler = Autoscaler(ray, config, env={"PATH": machines.path})
        driver.run("tasks = [ray.remote(lambda: ray.util.get_node_ip_address()).remote() for _ in range(2)]")
        autoscaler.says("its set-up failed")
        assert driver.run("result = ray.get(tasks, timeout=200)") == ["127.0.0.6"] * 2
        assert [each.name for each in (machines.home("127.0.0.6") / "project").iterdir()] == ["train.py"]
        autoscaler.says("Removed 127.0.0.6")
        eventually(lambda: not workers(ray))
        autoscaler.stop()
        state = json.loads((ray.folder / "ray" / "cluster-fixed.state").read_text())
        assert {each["state"] for each in state.values()} == {"terminated"}
