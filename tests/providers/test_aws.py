"""The AWS provider against moto. Only the last test sets a machine up, and that one is on loopback."""

import getpass
import json
import os
import subprocess
import uuid

import pytest

from roomfor.core.scaling.fleet import Instance, Launch, Launched
from roomfor.errors import InputError
from roomfor.model.demand import Demand
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import NOTHING, Resources
from roomfor.model.snapshot import Snapshot
from roomfor.providers.aws import AwsProvider
from roomfor.providers.base import ProviderError
from roomfor.runtime.journal import Journal
from roomfor.runtime.scaler import Scaler
from tests.rigs.ray import RayCluster, free_port
from tests.runtime.autoscaling import Autoscaler, ending_workers
from tests.support import ROOT, eventually, require, roomfor_json

CONFIG = """
cluster_name: NAME
max_workers: 9
provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a, us-west-2b
  disable_node_updaters: true
  prices: {cheap: 1, dear: 2}
head_node_type: head
available_node_types:
  head: {node_config: {InstanceType: m5.large}}
  cheap:
    node_config:
      InstanceType: m5.xlarge
      InstanceMarketOptions: {MarketType: spot}
      TagSpecifications: [{ResourceType: instance, Tags: [{Key: team, Value: vision}]}]
  dear: {node_config: {InstanceType: c5.xlarge}}
"""
SSH = ROOT / ".rigs" / "sshd" / "bin"


class Cluster:
    """A scaler on moto, and a scheduler whose nodes and demand the test sets."""

    def __init__(self, aws, load, folder):
        self.name, self.live, self.drained = uuid.uuid4().hex, [], []
        self.config = load(CONFIG.replace("NAME", self.name))
        aws.ec2.create_key_pair(KeyName=self.name)
        group = aws.ec2.create_security_group(GroupName=self.name, Description="ray")["GroupId"]
        self.head = aws.run(self.tags("head", "head"), KeyName=self.name, SecurityGroupIds=[group])
        self.provider = AwsProvider(self.config, "127.0.0.1:6379", folder)
        self._scaler = Scaler(self.config.policy, self.provider, self, Journal(), self)

    def tags(self, kind, type_name):
        return {"ray-cluster-name": self.name, "ray-node-type": kind, "ray-user-node-type": type_name}

    def round(self, nodes_of_work=0):
        demand = Demand("task", Resources.parse({"CPU": 4}), nodes_of_work)
        return self._scaler.round(Snapshot(nodes=self.nodes(), demands=(demand,) if nodes_of_work else ()))

    def nodes(self):
        return (Node("head", NOTHING, NOTHING, head=True, address=self.head["PrivateIpAddress"]), *self.live)

    def drain(self, node_id):
        self.live = [node for node in self.live if node.id != node_id]

    def nothing(self, *_):
        return None

    rival = report = other = nothing


@pytest.fixture
def cluster(aws, load, tmp_path):
    return Cluster(aws, load, tmp_path)


def tags_of(instance):
    return {tag["Key"]: tag["Value"] for tag in instance["Tags"]}


def test_workers_are_tagged_as_ray_tags_them_and_take_from_the_head_what_ray_up_filled_in(aws, cluster):
    cluster.round(2)
    cluster.round(2)
    first, _ = aws.workers(cluster.name)
    assert tags_of(first).items() >= (cluster.tags("worker", "cheap") | {"team": "vision"}).items()
    assert (first["InstanceLifecycle"], first["Placement"]["AvailabilityZone"]) == ("spot", "us-west-2a")
    assert all(first[key] == cluster.head[key] for key in ("ImageId", "KeyName", "SecurityGroups", "VpcId"))


def test_a_lost_reply_is_repeated_with_the_same_token_and_launches_nothing_more(aws, cluster):
    aws.lost_replies = 1
    assert [each.kind for each in cluster.round(1).decisions] == ["launch", "unconfirmed"]
    cluster.round(1)
    assert len(aws.workers(cluster.name)) == 1

    aws.faults["RunInstances"] = lambda _: (503, "Unavailable")
    cluster.round(2)
    cluster.round(2)
    *_, first, second = aws.sent("RunInstances")
    assert first == second and len(first["ClientToken"]) <= 64


@pytest.mark.parametrize(
    ("status", "code", "calls"),
    [(500, "InsufficientInstanceCapacity", 2), (400, "VcpuLimitExceeded", 1), (503, "RequestLimitExceeded", 1)],
)
def test_a_refusal_is_shown_and_the_next_best_type_bought_in_the_following_round(aws, cluster, status, code, calls):
    aws.faults["RunInstances"] = lambda request: (status, code) if request["InstanceType"] == "m5.xlarge" else None
    aws.requests.clear()
    cluster.round(1)
    assert len({each["SubnetId"] for each in aws.sent("RunInstances")}) == calls  # only capacity is worth another zone
    assert code in cluster.round(1).report.snapshot.failures[0].reason
    assert [each["InstanceType"] for each in aws.workers(cluster.name)] == ["c5.xlarge"]


def test_rays_own_workers_are_adopted_by_address_and_only_the_idle_one_goes(aws, cluster):
    size = Resources.parse({"CPU": 4})
    busy, idle = (aws.run(cluster.tags("worker", "cheap"), InstanceType="m5.xlarge") for _ in range(2))
    stranger = aws.run(cluster.tags("worker", "cheap") | {"ray-cluster-name": f"{cluster.name}-2"})
    cluster.live = [
        Node("a", size, NOTHING, id="a", address=busy["PrivateIpAddress"]),
        Node("b", size, size, id="b", address=idle["PrivateIpAddress"], idle_seconds=9000),
        Node("c", size, size, id="c", address=stranger["PrivateIpAddress"], idle_seconds=9000),
    ]
    kinds = [each.kind for _ in range(3) for each in cluster.round().decisions]
    assert kinds == ["adopted", "drain", "terminate", "removed"]
    assert [each["InstanceId"] for each in aws.workers(cluster.name)] == [busy["InstanceId"]]
    assert len(aws.workers(f"{cluster.name}-2")) == 1


def test_an_instance_that_has_gone_does_not_spare_the_others(aws, cluster):
    ids = [aws.run(cluster.tags("worker", "cheap"))["InstanceId"] for _ in range(2)]
    cluster.provider.terminate([Instance(each, "cheap") for each in (ids[0], "i-0123456789abcdef0", ids[1])])
    assert not aws.workers(cluster.name)


def test_an_instance_without_an_address_counts_as_starting(aws, cluster):
    from moto.ec2 import ec2_backends

    cluster.round(1)
    (worker,) = aws.workers(cluster.name)
    ec2_backends["123456789012"]["us-west-2"].get_instance(worker["InstanceId"]).nics[0].private_ip_address = None
    node = cluster.round(1).report.snapshot.nodes[-1]
    assert (node.name, node.state, node.address) == (worker["InstanceId"], NodeState.STARTING, None)


def test_a_failed_listing_is_an_error_and_never_an_empty_fleet(aws, cluster):
    assert isinstance(cluster.provider.launch(Launch("t", "dear", 1)), Launched)
    aws.faults["DescribeInstances"] = lambda _: (403, "UnauthorizedOperation")
    with pytest.raises(ProviderError, match="UnauthorizedOperation"):
        cluster.provider.fleet()


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("setup_commands: make", "setup_commands: expected a list"),
        ("docker: {image: ray}", "container_name"),
        ("file_mounts: {/absent/there: /absent/here}", "neither /absent/here nor /absent/there"),
        ("auth: {ssh_user: '${user}'}", "auth.ssh_user holds the template placeholder"),
    ],
)
def test_what_would_fail_every_set_up_is_refused_before_any_launch(aws, load, tmp_path, addition, message):
    loaded = load(CONFIG.replace("disable_node_updaters: true", "") + addition)
    with pytest.raises(InputError, match=message):
        AwsProvider(loaded, "127.0.0.1:6379", tmp_path)


@pytest.mark.real
def test_a_worker_is_set_up_over_real_ssh_joins_with_the_token_and_is_removed(aws):
    require((SSH / "sshd").exists(), "sshd: run tests/rigs/install_sshd.sh")
    token, name = uuid.uuid4().hex, uuid.uuid4().hex
    with RayCluster("--no-monitor", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=token) as ray, ending_workers(ray):
        (home := ray.folder / "machine").mkdir()
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        (ray.folder / "data.txt").write_text("mounted")
        path = _start_sshd(ray, home)
        network = aws.ec2.create_vpc(CidrBlock="127.0.0.0/16")["Vpc"]["VpcId"]
        subnet = aws.ec2.create_subnet(VpcId=network, CidrBlock="127.0.0.0/24")["Subnet"]["SubnetId"]
        port = ray.address.split(":")[1]
        start = (
            f"setsid nohup ray start --address=$RAY_HEAD_IP:{port} --node-ip-address=127.0.0.9 --disable-usage-stats"
        )
        start += (
            " --object-store-memory=100000000 --dashboard-agent-listen-port=0 --min-worker-port=0 --max-worker-port=0"
        )
        node_config = {
            "InstanceType": "m5.xlarge",
            "ImageId": "ami-12345678",
            "SubnetIds": [subnet],
            "PrivateIpAddress": "127.0.0.9",
        }
        cluster = {
            "cluster_name": name,
            "idle_timeout_minutes": 0.1,
            "provider": {"type": "aws", "region": "us-west-2", "agent": f"http://127.0.0.1:{(site := free_port())}"},
            "auth": {"ssh_user": getpass.getuser(), "ssh_private_key": str(ray.folder / "key")},
            "head_node_type": "head",
            "available_node_types": {"head": {}, "worker": {"resources": {"licence": 1}, "node_config": node_config}},
            "file_mounts": {"~/data.txt": str(ray.folder / "data.txt")},
            "initialization_commands": ["echo initialised > ~/order"],
            "setup_commands": ["cat ~/data.txt >> ~/order"],
            "worker_start_ray_commands": [f"{start} > ~/start.log 2>&1 < /dev/null & wait $!"],
        }
        (config := ray.folder / "cluster.yaml").write_text(json.dumps(cluster))
        autoscaler = Autoscaler(
            ray, config, f"--port={site}", env=aws.env | {"PATH": path, "ROOMFOR_AGENT_TOKEN": token[::-1]}
        )
        with ray.driver() as driver:
            driver.run("task = ray.remote(lambda: 7).options(memory=2**28, resources={'licence': 1}).remote()")
            driver.run("held = ray.remote(type('Held', (), {'__module__': 'test'})).options(num_cpus=1).remote()")
            autoscaler.says("Launching 1 worker")
            autoscaler.says("joined")
            served = ("status", "--server", f"http://127.0.0.1:{site}")
            eventually(lambda: "measured" in roomfor_json(*served, env=ray.env)["nodes"][1])
            driver.run("ray.kill(held)")
            assert driver.run("result = ray.get(task, timeout=120), ray.cluster_resources()['CPU']") == [7, 4]
        assert (home / "order").read_text().split() == ["initialised", "mounted"]
        autoscaler.says("Removed")
        autoscaler.stop()
        assert not aws.workers(name)
        assert token not in f"{aws.requests} {autoscaler.log}" and (home / ".ray" / "auth_token").read_text() == token


def _start_sshd(ray, home):
    """Returns a PATH whose `ssh` dials this server's port. Each session gets `home` and none of the token."""
    folder, port = ray.folder, free_port()
    subprocess.run([SSH / "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    quiet = {
        key: value for key, value in ray.env.items() if key not in ("RAY_AUTH_TOKEN", "RAY_AUTH_MODE", "RAY_ADDRESS")
    }
    session = quiet | {"HOME": home, "PATH": f"{SSH}{os.pathsep}{ray.env['PATH']}"}
    (home / ".bashrc").write_text(f"export PATH={session['PATH']}; cd\n")
    variables = " ".join(f"{key}={value}" for key, value in session.items())
    (folder / "session").write_text(f'#!/bin/sh\ncd {home}; exec env {variables} sh -c "$SSH_ORIGINAL_COMMAND"\n')
    (folder / "sshd_config").write_text(
        f"Port {port}\nListenAddress 127.0.0.9\nHostKey {folder}/key\nAuthorizedKeysFile {folder}/key.pub\n"
        f"StrictModes no\nPidFile none\nForceCommand sh {folder}/session\n"
    )
    (tools := folder / "tools").mkdir()
    (tools / "ssh").write_text(f'#!/bin/sh\nexec {SSH / "ssh"} -p {port} "$@"\n')
    (tools / "ssh").chmod(0o755)
    ray.spawn([SSH / "sshd", "-D", "-e", "-f", folder / "sshd_config"])
    return os.pathsep.join([str(tools), str(SSH), ray.env["PATH"]])
