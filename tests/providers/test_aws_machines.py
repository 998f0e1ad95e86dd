"""AWS workers that really come up: moto is EC2, a real sshd its machines, and Ray and its launcher are real."""

import json
import re
import subprocess
import uuid

import psutil
import pytest

from tests.rigs.machines import Machines, ray_start
from tests.rigs.ray import RayCluster, free_port
from tests.runtime.autoscaling import Autoscaler, ending_workers
from tests.support import eventually, roomfor, roomfor_json

pytestmark = pytest.mark.real


def test_a_worker_is_set_up_over_real_ssh_joins_with_the_token_and_is_removed(aws):
    token, name = uuid.uuid4().hex, uuid.uuid4().hex
    with RayCluster("--no-monitor", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=token) as ray, ending_workers(ray):
        (ray.folder / "data.txt").write_text("mounted")
        machines = Machines(ray, aws)
        node_config = {"InstanceType": "m5.xlarge", "ImageId": "ami-12345678", "SubnetIds": [machines.subnet]}
        cluster = {
            "cluster_name": name,
            "idle_timeout_minutes": 0.1,
            "provider": {"type": "aws", "region": "us-west-2", "agent": f"http://127.0.0.1:{(site := free_port())}"},
            "auth": machines.auth,
            "head_node_type": "head",
            "available_node_types": {"head": {}, "worker": {"resources": {"licence": 1}, "node_config": node_config}},
            "file_mounts": {"~/data.txt": str(ray.folder / "data.txt")},
            "initialization_commands": ["echo initialised > ~/order"],
            "setup_commands": ["cat ~/data.txt >> ~/order"],
            "worker_start_ray_commands": [ray_start(f"--address=$RAY_HEAD_IP:{ray.address.split(':')[1]}")],
        }
        (config := ray.folder / "cluster.yaml").write_text(json.dumps(cluster))
        env = aws.env | {"PATH": machines.path, "ROOMFOR_AGENT_TOKEN": token[::-1]}
        late = [(400, "InvalidInstanceID.NotFound")] * 4  # one for each step of the set-up, and one for its end
        aws.faults["CreateTags"] = lambda _: late.pop() if late else None
        autoscaler = Autoscaler(ray, config, f"--port={site}", env=env)
        with ray.driver() as driver:
            driver.run("task = ray.remote(lambda: 7).options(memory=2**28, resources={'licence': 1}).remote()")
            driver.run("held = ray.remote(type('Held', (), {'__module__': 'test'})).options(num_cpus=1).remote()")
            autoscaler.says("Launching 1 worker")
            autoscaler.says("joined")
            home = machines.home(aws.workers(name)[0]["PrivateIpAddress"])
            served = ("status", "--server", f"http://127.0.0.1:{site}")
            eventually(lambda: "measured" in roomfor_json(*served, env=ray.env)["nodes"][1])
            driver.run("ray.kill(held)")
            assert driver.run("result = ray.get(task, timeout=120), ray.cluster_resources()['CPU']") == [7, 4]
        assert (home / "order").read_text().split() == ["initialised", "mounted"]
        autoscaler.says("Removed")
        autoscaler.stop()
        assert not aws.workers(name)
        assert token not in f"{aws.requests} {autoscaler.log}" and (home / ".ray" / "auth_token").read_text() == token


def test_a_cluster_from_ray_up_moves_to_roomfor_and_back_and_no_actor_ends(aws):
    """Under Ray's v1 autoscaler, which is the one that gives its workers no id and replaces those it does not know."""
    with RayCluster(head=False, AUTOSCALER_UPDATE_INTERVAL_S="1") as ray, ending_workers(ray):
        machines, name, port = Machines(ray, aws), uuid.uuid4().hex, ray.address.split(":")[1]
        aws.ec2.create_key_pair(KeyName=name)
        aws.client("iam").create_instance_profile(InstanceProfileName=name)
        machine = {
            "InstanceType": "m5.large",
            "ImageId": "ami-12345678",
            "SubnetIds": [machines.subnet],
            "KeyName": name,
        }
        head_flags = "--head --include-dashboard=false --autoscaling-config=~/ray_bootstrap_config.yaml"
        cluster = {
            "cluster_name": name,
            "provider": {"type": "aws", "region": "us-west-2", "use_internal_ips": True},
            "auth": machines.auth,
            "head_node_type": "head",
            "available_node_types": {
                "head": {"resources": {"CPU": 0}, "node_config": machine | {"IamInstanceProfile": {"Name": name}}},
                "cpu": {"resources": {}, "node_config": machine},
            },
            "setup_commands": ["echo common >> ~/order"],
            "head_setup_commands": [],
            "worker_setup_commands": ["echo own >> ~/order"],
            "head_start_ray_commands": [ray_start(head_flags, f"--port={port}")],
            "worker_start_ray_commands": ["echo start >> ~/order", ray_start(f"--address=$RAY_HEAD_IP:{port}")],
        }
        (ray.folder / "cluster.yaml").write_text(json.dumps(cluster))
        ray.env |= aws.env | {"PATH": machines.path, "RAY_UP_enable_autoscaler_v2": "0"}
        assert ray.spawn([ray.bin / "ray", "up", "-y", "--no-config-cache", ray.folder / "cluster.yaml"]).wait() == 0
        ray.env |= {"HOME": str(machines.home("127.0.0.4")), "RAY_ADDRESS": f"127.0.0.4:{port}"}
        config = machines.home("127.0.0.4") / "ray_bootstrap_config.yaml"

        with ray.driver() as driver:
            driver.run("""
                @ray.remote(num_cpus=2)
                class Trainer:
                    def where(self): return ray.util.get_node_ip_address()
                actors = [Trainer.remote()]
            """)
            where = "result = ray.get([actor.where.remote() for actor in actors], timeout=150)"
            driver.run(where)
            refusal = roomfor("autoscale", "--config", config, env=ray.env).stderr
            (monitor := psutil.Process(int(re.search(r"`kill (\d+)`", refusal)[1]))).terminate()
            eventually(lambda: not monitor.is_running() or monitor.status() == psutil.STATUS_ZOMBIE)

            autoscaler = Autoscaler(ray, config)
            autoscaler.says("Adopted 1 cpu node")
            addresses = driver.run(f"actors.append(Trainer.remote()); {where}")
            eventually(lambda: all(tags["ray-node-status"] == "up-to-date" for tags in aws.worker_tags(name)))
            assert [node["type"] for node in roomfor_json("status", env=ray.env)["nodes"][1:]] == ["cpu", "cpu"]
            autoscaler.stop()

            ray.spawn(re.search("setsid .*", refusal)[0], shell=True, stdin=subprocess.DEVNULL).wait()
            eventually(lambda: roomfor_json("status", env=ray.env)["autoscaler"] == "Ray's autoscaler v1")
            assert driver.run(where) == addresses == [each["PrivateIpAddress"] for each in aws.workers(name)]
            theirs, ours = aws.worker_tags(name)
            assert all(ours[key] == theirs[key] for key in ("ray-launch-config", "ray-runtime-config"))
            assert [(machines.home(each) / "order").read_text() for each in addresses] == ["common\nown\nstart\n"] * 2
