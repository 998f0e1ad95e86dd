"""AWS workers that really come up: moto is EC2, a real sshd its machines, and Ray and its launcher are real."""

import json
import re
import subprocess
import uuid
from types import SimpleNamespace

import psutil
import pytest

from roomfor.providers.ssh.fingerprints import Fingerprints
from tests.rigs.machines import Machines, ray_start
from tests.rigs.ray import NEWEST, OLDEST, RayCluster, free_port
from tests.runtime.autoscaling import Autoscaler, ending_workers
from tests.support import eventually, roomfor, roomfor_json

pytestmark = pytest.mark.real

ANOTHER_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"


def test_a_host_key_belongs_to_the_machine_whatever_its_address_for_ssh_and_for_rsync(monkeypatch):
    from ray.autoscaler._private.command_runner import SSHCommandRunner

    from roomfor.providers.ssh.host_keys import HostKeys
    from roomfor.providers.ssh.updater import _HostKeyChanged, _Processes

    with RayCluster(head=False) as ray, ending_workers(ray), (ray.folder / "log").open("ab") as log:
        machines = Machines(ray)
        monkeypatch.setenv("PATH", machines.path)
        (folder := ray.folder / "100% odd name").mkdir()

        def runner(birth, address):
            processes = _Processes(log, HostKeys(folder, "vm/1", birth, address))
            provider = SimpleNamespace(internal_ip=lambda _: address)
            return SSHCommandRunner("", "vm/1", provider, machines.auth, uuid.uuid4().hex, processes, True)

        runner("first", "127.0.0.5").run_rsync_up(__file__, "~/copy")
        (known,) = folder.iterdir()
        runner("first", "127.0.0.6").run("true")
        assert len(known.read_text().splitlines()) == 1

        known.write_text(f"{known.name} {ANOTHER_KEY}\n")
        with pytest.raises(_HostKeyChanged):
            runner("first", "127.0.0.6").run_rsync_up(__file__, "~/copy")
        with pytest.raises(_HostKeyChanged):  # as for an initialization command, which gets other options
            runner("first", "127.0.0.6").run("touch ~/copy", ssh_options_override_ssh_key=str(ray.folder / "key"))
        assert not (machines.home("127.0.0.6") / "copy").exists()
        runner("a later machine", "127.0.0.6").run("true")


def test_a_worker_is_set_up_over_real_ssh_joins_with_the_token_and_is_stopped_and_started_again(aws):
    token, name = uuid.uuid4().hex, uuid.uuid4().hex
    with RayCluster("--no-monitor", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=token) as ray, ending_workers(ray):
        (ray.folder / "data.txt").write_text("mounted")
        machines = Machines(ray, aws)
        node_config = {"InstanceType": "m5.xlarge", "ImageId": "ami-12345678", "SubnetIds": [machines.subnet]}
        cluster = {
            "cluster_name": name,
            "idle_timeout_minutes": 0.1,
            "max_workers": 1,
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
            autoscaler.says("Stopped")
            (stopped,) = (each["InstanceId"] for each in aws.workers(name, "stopped"))
            eventually(lambda: f"when needed: {stopped}" in roomfor("status", env=ray.env).stdout)

            (home / ".ray" / "auth_token").write_text("an earlier token")
            assert driver.run("result = ray.get(ray.remote(lambda: 8).remote(), timeout=120)") == 8
            autoscaler.says(f"by starting {stopped} again")
            autoscaler.says("Stopped", times=2)

            (known,) = ray.folder.glob(".local/state/roomfor/*/host-keys/*")
            known.write_text(f"{known.name} {ANOTHER_KEY}\n")
            driver.run("task = ray.remote(lambda: 9).remote()")
            autoscaler.says(
                f"its SSH host key has changed, so nothing was sent to it. If it was reinstalled, delete {known}"
            )
            autoscaler.stop()
        assert (home / "order").read_text().split() == ["initialised", "mounted"]
        assert token not in f"{aws.requests} {autoscaler.log}" and (home / ".ray" / "auth_token").read_text() == token


@pytest.mark.parametrize(("bin", "version"), [(OLDEST, 1), (NEWEST, 2)], ids=["oldest-v1", "newest-v2"])
def test_a_cluster_from_ray_up_moves_to_roomfor_and_back_and_no_actor_ends(aws, bin, version, monkeypatch):
    """Ray's v1 autoscaler gives its workers no id, and replaces or restarts those whose tags are not as it expects."""
    with RayCluster(bin=bin, head=False, AUTOSCALER_UPDATE_INTERVAL_S="1") as ray, ending_workers(ray):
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
                "cpu": {"resources": {}, "node_config": machine, "min_workers": 1},
            },
            "max_workers": 3,
            "file_mounts": {"~/notes": __file__},
            "file_mounts_sync_continuously": True,
            "setup_commands": ["echo common >> ~/order"],
            "head_setup_commands": [],
            "worker_setup_commands": ["echo own >> ~/order"],
            "head_start_ray_commands": [ray_start(head_flags, f"--port={port}", bin=bin)],
            "worker_start_ray_commands": [
                "echo start >> ~/order",
                ray_start(f"--address=$RAY_HEAD_IP:{port}", bin=bin),
            ],
        }
        (ray.folder / "cluster.yaml").write_text(json.dumps(cluster))
        ray.env |= aws.env | {"PATH": machines.path, "RAY_UP_enable_autoscaler_v2": str(version - 1)}
        assert ray.spawn([ray.bin / "ray", "up", "-y", "--no-config-cache", ray.folder / "cluster.yaml"]).wait() == 0
        ray.env |= {"HOME": str(machines.home("127.0.0.4")), "RAY_ADDRESS": f"127.0.0.4:{port}"}
        config = machines.home("127.0.0.4") / "ray_bootstrap_config.yaml"

        with ray.driver() as driver:
            # For work that waits while a node joins, Ray's autoscaler may launch a second one.
            eventually(lambda: driver.run("result = ray.cluster_resources().get('CPU')"), 150)
            driver.run("""
                @ray.remote(num_cpus=2)
                class Trainer:
                    def where(self): return ray.util.get_node_ip_address()
                actors = [Trainer.remote()]
            """)
            where = "result = ray.get([actor.where.remote() for actor in actors], timeout=150)"
            driver.run(where)
            eventually(lambda: aws.worker_tags(name)[0]["ray-node-status"] == "up-to-date")
            refusal = roomfor("autoscale", "--config", config, env=ray.env).stderr
            (monitor := psutil.Process(int(re.search(r"`kill (\d+)`", refusal)[1]))).terminate()
            eventually(lambda: not monitor.is_running() or monitor.status() == psutil.STATUS_ZOMBIE)

            autoscaler = Autoscaler(ray, config)
            autoscaler.says("Adopted 1 cpu node")
            addresses = driver.run(f"actors.append(Trainer.remote()); {where}")
            eventually(lambda: all(tags["ray-node-status"] == "up-to-date" for tags in aws.worker_tags(name)))
            assert [node["type"] for node in roomfor_json("status", env=ray.env)["nodes"][1:]] == ["cpu", "cpu"]
            autoscaler.stop()
            commands_run = [(machines.home(each) / "order").read_text() for each in addresses]
            assert commands_run[1] == "common\nown\nstart\n"

            ray.spawn(re.search("setsid .*", refusal)[0], shell=True, stdin=subprocess.DEVNULL).wait()
            # By the time that it has launched a worker, it has judged the others.
            *kept, _ = driver.run(f"actors.append(Trainer.remote()); {where}")
            assert kept == addresses == [each["PrivateIpAddress"] for each in aws.workers(name)][:2]
            assert roomfor_json("status", env=ray.env)["autoscaler"] == f"Ray's autoscaler v{version}"
            assert [(machines.home(each) / "order").read_text() for each in addresses] == commands_run
            theirs, ours, _ = aws.worker_tags(name)
            assert all(ours[key] == theirs[key] for key in ("ray-launch-config", "ray-file-mounts-contents"))
            monkeypatch.setenv("HOME", ray.env["HOME"])
            hashes = Fingerprints(json.loads(config.read_text()), str(config), ray.env["RAY_ADDRESS"]).of_set_up()
            assert ours["ray-runtime-config"] == hashes.commands
            assert theirs["ray-runtime-config"] == (hashes.commands if version == 1 else hashes.commands_by_v2)
