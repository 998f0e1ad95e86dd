"""The AWS provider against moto. No machine is set up here: see test_aws_machines."""

import shutil
import time
import uuid

import pytest
from msgspec.structs import replace

from roomfor.config.prices import REFRESH_SECONDS
from roomfor.core.plan import plan_capacity
from roomfor.core.scaling.fleet import Instance, Launch, Launched
from roomfor.errors import InputError
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import NOTHING, Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand
from roomfor.providers.aws.provider import AwsProvider
from roomfor.providers.base import ProviderError
from roomfor.runtime.config_watcher import ConfigWatcher
from roomfor.runtime.scaler import Scaler
from roomfor.storage.journal import Journal
from roomfor.views.decisions import describe
from roomfor.views.status.answer import status_answer
from roomfor.views.status.text import status_text
from tests.support import eventually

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


class Cluster:
    """A scaler on moto, and a scheduler whose nodes and demand the test sets."""

    def __init__(self, aws, load, folder, text=CONFIG):
        self.name, self.live, self.drained = uuid.uuid4().hex, [], []
        self.config = load(text.replace("NAME", self.name))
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

    def run_idle(self, rounds=3):
        """Every running worker joins, and has long been idle. Returns what is logged."""
        size = Resources.parse({"CPU": 4})
        ids = [each.id for each in self.provider.fleet().workers if each.state == "up"]
        self.live = [Node(name, size, size, id=name, instance_id=name, idle_seconds=9000) for name in ids]
        return [describe(each) for _ in range(rounds) for each in self.round().decisions]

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


def test_tags_of_the_wrong_shape_are_refused_before_any_launch(aws, load, tmp_path):
    loaded = load(CONFIG.replace("[{Key: team, Value: vision}]", "{team: vision}"))
    with pytest.raises(InputError, match=r"cheap.node_config: TagSpecifications\[0\].Tags: expected a list"):
        AwsProvider(loaded, "127.0.0.1:6379", tmp_path)


ON_DEMAND = CONFIG.replace("cheap: 1", "cheap: 3")


@pytest.fixture
def with_stopped_worker(aws, load, tmp_path):
    cluster = Cluster(aws, load, tmp_path, ON_DEMAND)
    cluster.round(1)
    cluster.said = cluster.run_idle()
    (cluster.stopped,) = (each["InstanceId"] for each in aws.workers(cluster.name, "stopped"))
    return cluster


def test_an_idle_worker_is_stopped_shown_in_status_and_started_again_for_new_work(aws, with_stopped_worker):
    cluster, machine = with_stopped_worker, with_stopped_worker.stopped
    assert [line.split(":")[0] for line in cluster.said[-2:]] == [
        f"Stopping {machine} (dear)",
        f"Stopped {machine} (dear)",
    ]
    status = status_answer(cluster.round().report)
    assert f"1 dear, started again when needed: {machine}" in status_text(status) and not status.failures
    aws.ec2.create_tags(Resources=[machine], Tags=[{"Key": "ray-node-status", "Value": "up-to-date"}])

    (launch,) = cluster.round(2).decisions
    assert describe(launch).endswith(f"for 2 × task, 1 of them by starting {machine} again.")
    assert not status_answer(cluster.round(2).report).stopped_nodes
    running = {each["InstanceId"]: tags_of(each)["ray-node-status"] for each in aws.workers(cluster.name)}
    assert len(running) == 2 and running[machine] == "uninitialized"


@pytest.mark.parametrize("text", [CONFIG, ON_DEMAND.replace("type: aws", "type: aws\n  cache_stopped_nodes: false")])
def test_a_spot_worker_and_any_without_cache_stopped_nodes_is_terminated(aws, load, tmp_path, text):
    cluster = Cluster(aws, load, tmp_path, text)
    cluster.round(1)
    assert cluster.run_idle()[-1].startswith("Removed") and len(aws.workers(cluster.name, "terminated")) == 1


@pytest.mark.parametrize(("change", "is_reused"), [({}, True), ({"EbsOptimized": True}, False)])
def test_a_worker_that_ray_stopped_is_started_again_only_if_its_node_config_is_the_same(
    aws, load, tmp_path, change, is_reused
):
    from ray.autoscaler._private.util import hash_launch_conf

    cluster = Cluster(aws, load, tmp_path, ON_DEMAND)
    tags = cluster.tags("worker", "dear") | {
        "ray-launch-config": hash_launch_conf({"InstanceType": "c5.xlarge"} | change, {})
    }
    machine = aws.run(tags, InstanceType="c5.xlarge")["InstanceId"]
    aws.ec2.stop_instances(InstanceIds=[machine])
    cluster.round(1)
    (running,) = aws.workers(cluster.name)
    assert (running["InstanceId"] == machine) == is_reused
    assert ("not to be started" in status_text(status_answer(cluster.round(1).report))) != is_reused


def test_a_restart_of_unknown_outcome_is_repeated_and_buys_no_new_machine(aws, with_stopped_worker):
    cluster = with_stopped_worker
    aws.faults["StartInstances"] = lambda _: (500, "InternalError")
    assert [each.kind for each in cluster.round(1).decisions] == ["launch", "unconfirmed"]
    aws.faults.clear()
    assert not cluster.round(1).decisions and not cluster.round(1).report.snapshot.failures
    assert [each["InstanceId"] for each in aws.workers(cluster.name)] == [cluster.stopped]
    assert len(aws.sent("CreateTags")) == 1


def test_a_machine_that_is_still_stopping_is_waited_for(aws, with_stopped_worker):
    from moto.ec2 import ec2_backends

    cluster = with_stopped_worker
    state = ec2_backends["123456789012"]["us-west-2"].get_instance(cluster.stopped)._state
    state.name = "stopping"
    assert "is still stopping" in describe(cluster.round(1).decisions[-1])
    state.name = "stopped"
    cluster.round(1)
    assert [each["InstanceId"] for each in aws.workers(cluster.name)] == [cluster.stopped]


@pytest.mark.parametrize("refusal", [(500, "InsufficientInstanceCapacity"), (403, "UnauthorizedOperation")])
def test_a_restart_that_is_refused_gives_way_to_a_new_machine_in_the_same_round(aws, with_stopped_worker, refusal):
    aws.faults["StartInstances"] = lambda _: refusal
    assert [each.kind for each in with_stopped_worker.round(1).decisions] == ["launch", "refused", "launch"]
    assert [len(aws.workers(with_stopped_worker.name, state)) for state in ("running", "stopped")] == [1, 1]


def test_a_worker_that_may_not_be_stopped_is_not_terminated_instead(aws, load, tmp_path):
    cluster = Cluster(aws, load, tmp_path, ON_DEMAND)
    cluster.round(1)
    aws.faults["StopInstances"] = lambda _: (403, "UnauthorizedOperation")
    with pytest.raises(ProviderError, match="Allow ec2:StopInstances"):
        cluster.provider.terminate(cluster.provider.fleet().workers)
    assert len(aws.workers(cluster.name)) == 1


def test_a_new_price_reaches_the_planner_and_running_machines_and_an_outage_keeps_the_last(aws, load, tmp_path):
    aws.prices = {"c5.xlarge": 0.17, "m5.xlarge": 0.19, "m5.large": 0.1}
    text = CONFIG.replace("prices: {cheap: 1, dear: 2}", "").replace("InstanceMarketOptions: {MarketType: spot}", "")
    cluster, now = Cluster(aws, load, tmp_path, text), time.time()
    watcher = ConfigWatcher(cluster.config, lambda *_: None)
    cluster._scaler = Scaler(watcher.policy, cluster.provider, cluster, Journal(), cluster, lambda: now, watcher)
    cluster.round(1)

    def after_a_refresh(check):
        nonlocal now
        now += REFRESH_SECONDS
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)  # as if its answers had grown old
        return eventually(lambda: check(report := cluster.round(1).report) and report)

    aws.prices["c5.xlarge"] = 0.25
    report = after_a_refresh(lambda report: list(report.snapshot.node_prices().values()) == [0.1, 0.25])
    assert plan_capacity(replace(report.snapshot, nodes=())).launch == {"cheap": 1}
    aws.prices = None
    report = after_a_refresh(lambda report: "could not be refreshed" in str(report.snapshot.warnings))
    assert [each.price for each in report.snapshot.node_types] == [0.19, 0.25]
