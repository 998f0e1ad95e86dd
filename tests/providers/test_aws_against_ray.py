"""For the same file, roomfor asks EC2 for the same machine as Ray does. Both really call moto."""

import contextlib
import copy
import json
import re
import uuid
from pathlib import Path

import pytest
import yaml
from botocore.client import BaseClient

from roomfor.core.scaling.fleet import Launch, Launched
from roomfor.providers.aws import ec2
from roomfor.providers.aws.provider import AwsProvider
from roomfor.views.config import answer
from tests.rigs.aws import REGION
from tests.support import shared

RAYS_ROLE = "ray-autoscaler-v1"
USERS_FILES = [
    *(
        f"files/ray-yaml/{name}"
        for name in ("advpolicies-aws", "autogluon", "aws-samples-gpu", "aws-samples-inf2", "deltacat", "flow")
    ),
    *(f"files/ray-yaml/{name}" for name in ("llm-finetune", "nums", "open-lm", "rlmolecule", "softlearning-ec2")),
    *(f"files/ray-yaml/{name}" for name in ("daft-template", "mcs-template", "xgboost-ray-gpu")),
    *(f"more_files/ray-yaml/{name}" for name in ("aviary", "daft-video", "dclm", "langchain-ray", "modin", "torchx")),
]


@pytest.fixture
def requests(aws, monkeypatch, tmp_path):
    """The parameters of each RunInstances call."""
    from ray.autoscaler._private.aws import utils

    utils.client_cache.cache_clear()
    utils.resource_cache.cache_clear()
    monkeypatch.setenv("HOME", str(tmp_path))
    iam = aws.client("iam")
    with contextlib.suppress(iam.exceptions.EntityAlreadyExistsException):  # as an earlier `ray up` has left them
        iam.create_role(RoleName=RAYS_ROLE, AssumeRolePolicyDocument="{}")
        iam.create_instance_profile(InstanceProfileName=RAYS_ROLE)
        iam.add_role_to_instance_profile(InstanceProfileName=RAYS_ROLE, RoleName=RAYS_ROLE)
    sent, call = [], BaseClient._make_api_call

    def recording(client, operation, parameters):
        if operation == "RunInstances":
            sent.append(copy.deepcopy(parameters))
        return call(client, operation, parameters)

    monkeypatch.setattr(BaseClient, "_make_api_call", recording)
    return sent


def by_ray(written, requests):
    """Starts a head as `ray up` does. Gives its copy of the config, and the request for each type of worker."""
    from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
    from ray.autoscaler._private.util import hash_launch_conf, prepare_config

    config = AWSNodeProvider.bootstrap_config(prepare_config(copy.deepcopy(written)))
    name, theirs = config["cluster_name"], {}
    provider = AWSNodeProvider(config["provider"] | {"cache_stopped_nodes": False}, name)
    types, auth = config["available_node_types"], config["auth"]
    if "ssh_private_key" in auth:
        auth["ssh_private_key"] = "~/ray_bootstrap_key.pem"
        Path(auth["ssh_private_key"]).expanduser().write_text("key")
    for kind, type_name in [("head", config["head_node_type"]), *(("worker", each) for each in types)]:
        entry = types[type_name]
        tags = {"ray-node-name": f"ray-{name}-{kind}", "ray-node-type": kind, "ray-user-node-type": type_name}
        tags["ray-launch-config"] = hash_launch_conf(config.get("worker_nodes", {}) | entry["node_config"], auth)
        provider.create_node(copy.deepcopy(entry["node_config"]), tags | {"ray-node-status": "uninitialized"}, 1)
        theirs[type_name] = requests[-1]
    return config, theirs


def as_ec2_reads_it(request, client):
    """Less what we mean to differ: the token, its tag, and that Ray copies a template's fields into the request."""
    request = {key: value for key, value in request.items() if key != "ClientToken"}
    template = ec2.template_data(client, request["LaunchTemplate"]) if "LaunchTemplate" in request else {}
    tags = {each["ResourceType"]: ec2.tags_of(each) for each in request["TagSpecifications"]}
    tags["instance"].pop("roomfor-launch", None)
    return template | request | {"TagSpecifications": tags}


def compare(written, requests, load, tmp_path):
    written["cluster_name"] = uuid.uuid4().hex
    written["provider"]["disable_node_updaters"] = True
    heads_copy, theirs = by_ray(written, requests)
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(heads_copy))
    client = ec2.client(written["provider"])
    for file in (written, heads_copy):
        config = load(json.dumps(file))
        provider = AwsProvider(config, "127.0.0.1:6379", tmp_path)
        provider.fleet()
        assert config.types
        for name, worker in config.types.items():
            outcome = provider.launch(Launch(uuid.uuid4().hex, name, 1, worker.offering.pools[0]))
            assert isinstance(outcome, Launched), outcome
            assert as_ec2_reads_it(requests[-1], client) == as_ec2_reads_it(theirs[name], client)
    return config


def rendered(text):
    text = re.sub(r"(?m)((?:_workers|_minutes): ).*[{}].*", r"\g<1>1", text)
    text = re.sub(r"(?m)(InstanceType: ).*[{}].*", r"\1m5.large", text)
    text = re.sub(r'("GPU": )\$\{.*?\}', r"\g<1>0", text)
    text = re.sub(r"(?m)(region: ).*[{}].*", rf"\1{REGION}", text)
    text = re.sub(r"(?m)(availability_zone: ).*[{}].*", rf"\1{REGION}a", text)
    return re.sub(r"\\?\{\{.*?\}\}|\$\{.*?\}|<TODO.*?>", "rendered", text)


def in_this_account(text):
    """The file, with subnets, groups, profiles and templates that exist, and instance types that EC2 still offers."""
    text = re.sub(r"\b(p2|p3|g3s?)\.\w*large", "g4dn.xlarge", rendered(text))
    provider = yaml.safe_load(text)["provider"]
    profile = ec2.client(provider, "iam").create_instance_profile(InstanceProfileName=uuid.uuid4().hex)[
        "InstanceProfile"
    ]
    text = re.sub(r"arn:aws:iam::\w+:instance-profile/[\w-]+", profile["Arn"], text)
    text = re.sub(r"(IamInstanceProfile:\s+Name: ).*", rf"\g<1>{profile['InstanceProfileName']}", text)
    client = ec2.client(provider)
    zone = str(provider.get("availability_zone") or f"{provider['region']}a").split(",")[0]
    (subnet,) = client.describe_subnets(Filters=ec2.as_filters({"availability-zone": zone, "default-for-az": "true"}))[
        "Subnets"
    ]
    group = client.create_security_group(GroupName=uuid.uuid4().hex, Description="test")["GroupId"]
    client.create_launch_template(
        LaunchTemplateName=(name := uuid.uuid4().hex), LaunchTemplateData={"EbsOptimized": True}
    )
    text = re.sub(r"(LaunchTemplateName: ).*", rf"\g<1>{name}", text)
    return yaml.safe_load(re.sub(r"\bsg-[\w-]+", group, re.sub(r"\bsubnet-[\w-]+", subnet["SubnetId"], text)))


def test_no_aws_file_is_left_out():
    field = shared("field")
    found = [path for path in field.glob("*/ray-yaml/*.yaml") if re.search(r"type: *aws", path.read_text())]
    assert sorted(str(path.relative_to(field).with_suffix("")) for path in found) == sorted(USERS_FILES)


@pytest.mark.parametrize("name", USERS_FILES)
def test_users_files(name, requests, load, tmp_path):
    written = in_this_account(shared(f"field/{name}.yaml").read_text())
    written.pop("file_mounts", None)  # they name files that are not here
    written["provider"].pop("cloudwatch", None)  # roomfor ignores it, and says so
    if len(types := written.get("available_node_types", {})) == 1:
        next(iter(types.values()))["max_workers"] = 1  # a head alone: let its type be a worker's too
    compare(written, requests, load, tmp_path)


def cluster(worker, head=None, **provider):
    types = {"head": {"node_config": {"InstanceType": "m5.large"} | (head or {})}, "worker": {"node_config": worker}}
    return {
        "provider": {"type": "aws", "region": REGION, **provider},
        "head_node_type": "head",
        "available_node_types": types,
    }


@pytest.fixture
def network(aws):
    (subnet,) = aws.ec2.describe_subnets(
        Filters=ec2.as_filters({"availability-zone": f"{REGION}b", "default-for-az": "true"})
    )["Subnets"]
    return subnet["SubnetId"], aws.ec2.create_security_group(GroupName=uuid.uuid4().hex, Description="test")["GroupId"]


def template(aws, **data):
    aws.ec2.create_launch_template(
        LaunchTemplateName=(name := uuid.uuid4().hex), LaunchTemplateData={"InstanceType": "c5.xlarge", **data}
    )
    return {"LaunchTemplateName": name}


@pytest.mark.parametrize("version", [{"Version": "$Latest"}, {"Version": "$Default"}, {"Version": 1}, {}])
def test_a_launch_template_of_any_version_gets_the_key_group_and_image_that_it_lacks(
    aws, version, requests, load, tmp_path
):
    compare(cluster({"LaunchTemplate": template(aws) | version}), requests, load, tmp_path)
    assert requests[-2].keys() >= {"KeyName", "SecurityGroupIds", "ImageId"}


def test_a_launch_templates_own_settings_stand_and_its_market_sets_the_price(aws, network, requests, load, tmp_path):
    tags = [{"ResourceType": "instance", "Tags": [{"Key": "team", "Value": "vision"}]}]
    own = template(
        aws,
        ImageId="ami-12345678",
        SecurityGroupIds=[network[1]],
        TagSpecifications=tags,
        InstanceMarketOptions={"MarketType": "spot"},
    )
    compare(written := cluster({"LaunchTemplate": own}), requests, load, tmp_path)
    assert answer(load(json.dumps(written))).node_types[0].origins["price"] == "EC2's spot price"


@pytest.mark.parametrize("in_template", [False, True])
def test_network_interfaces_come_without_a_subnet_or_group_beside_them(
    aws, network, in_template, requests, load, tmp_path
):
    efa = {
        "NetworkInterfaces": [
            {"DeviceIndex": 0, "SubnetId": network[0], "Groups": [network[1]], "InterfaceType": "efa"}
        ]
    }
    worker = {"LaunchTemplate": template(aws, **efa)} if in_template else {"InstanceType": "c5.xlarge", **efa}
    compare(cluster(worker), requests, load, tmp_path)
    assert not any(each.keys() & {"SubnetId", "SubnetIds", "SecurityGroupIds"} for each in requests[-2:])


@pytest.mark.parametrize("image", [{"ImageId": "latest_dlami"}, {}])
def test_a_worker_does_not_take_an_image_or_group_that_is_the_heads_own(network, image, requests, load, tmp_path):
    head = {"ImageId": "ami-12345678", "SecurityGroupIds": [network[1]]}
    compare(cluster({"InstanceType": "c5.xlarge", **image}, head), requests, load, tmp_path)
