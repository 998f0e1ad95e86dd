"""The AWS provider against moto. No machine is set up here: see test_aws_machines."""

import uuid

import pytest

from roomfor.core.scaling.fleet import Instance, Launch, Launched
from roomfor.errors import InputError
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import NOTHING, Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand
from roomfor.providers.aws.provider import AwsProvider
from roomfor.providers.base import ProviderError
from roomfor.runtime.scaler import Scaler
from roomfor.storage.journal import Journal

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


def test_tags_of_the_wrong_shape_are_refused_before_any_launch(aws, load, tmp_path):
    loaded = load(CONFIG.replace("[{Key: team, Value: vision}]", "{team: vision}"))
    with pytest.raises(InputError, match=r"cheap.node_config: TagSpecifications\[0\].Tags: expected a list"):
        AwsProvider(loaded, "127.0.0.1:6379", tmp_path)
