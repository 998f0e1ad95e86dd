"""The set-up of machines, short of SSH itself: see test_aws_machines and test_fixed_hosts for that."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from roomfor.errors import InputError
from roomfor.providers.ssh import head
from roomfor.providers.ssh.tolerant import TolerantProvider

LAPTOPS_AUTH = {"ssh_user": "ann", "ssh_private_key": "~/.ssh/id", "ssh_proxy_command": "ssh -W %h:%p bastion"}


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in (".ssh/id", "code/train.py", "data/old"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    return tmp_path


@pytest.fixture
def heads_home(home):
    (home / "ray_bootstrap_key.pem").touch()
    return home


def test_on_the_head_the_laptops_proxy_and_key_give_way_to_the_key_that_ray_up_left(heads_home):
    assert head.auth_here(LAPTOPS_AUTH) == {"ssh_user": "ann", "ssh_private_key": f"{heads_home}/ray_bootstrap_key.pem"}


def test_elsewhere_the_file_stands_as_written(home):
    assert head.auth_here(LAPTOPS_AUTH) == LAPTOPS_AUTH | {"ssh_private_key": f"{home}/.ssh/id"}
    assert head.mounts_here({"~/code": "."}, "c.yaml") == {"~/code": str(home)}


@pytest.mark.parametrize("source", [".", "./", "data", "~/data", "/home/ann/project"])
def test_on_the_head_a_mount_is_the_copy_that_ray_up_left_and_never_the_current_folder(heads_home, source):
    assert head.mounts_here({"~/code": source}, "c.yaml") == {"~/code": f"{heads_home}/code"}


def test_a_mount_that_ray_up_has_not_copied_needs_an_absolute_source(heads_home):
    assert head.mounts_here({"~/new": "~/data"}, "c.yaml") == {"~/new": f"{heads_home}/data"}
    with pytest.raises(InputError, match="ray up --no-restart"):
        head.mounts_here({"~/new": "."}, "c.yaml")


def test_two_hundred_machines_are_tagged_in_few_calls_although_ec2_throttles_and_is_late(aws, request):
    from moto.ec2 import ec2_backends

    from roomfor.providers.aws.machines import node_provider

    request.addfinalizer(ec2_backends.reset)  # or every later listing is slow
    name, count = uuid.uuid4().hex, 200
    aws.run({"ray-cluster-name": name, "ray-node-type": "worker"}, MinCount=count, MaxCount=count)
    ids = [each["InstanceId"] for each in aws.workers(name)]
    errors = [
        (400, "InvalidInstanceID.NotFound"),
        *[(503, "RequestLimitExceeded")] * 4,
        (400, "InvalidInstanceID.NotFound"),
    ]
    aws.faults["CreateTags"] = lambda _: errors.pop() if errors else None
    machines, together = (
        node_provider({"provider": {"region": "us-west-2"}, "cluster_name": name}, {}),
        threading.Barrier(count),
    )

    def set_up(instance_id):
        provider = TolerantProvider(machines, instance_id, None)
        together.wait()
        provider.set_node_tags(instance_id, {"ray-launch-config": "hash"})
        for status in ("waiting-for-ssh", "up-to-date"):
            assert not provider.is_terminated(instance_id)
            provider.set_node_tags(instance_id, {"ray-node-status": status})

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(set_up, ids))
    assert [(each["ray-node-status"], each["ray-launch-config"]) for each in aws.worker_tags(name)] == [
        ("up-to-date", "hash")
    ] * count
    assert len(aws.sent("CreateTags")) < count / 4
