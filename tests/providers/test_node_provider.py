"""Ray's NodeProvider interface, through `external` providers and fixed hosts."""

import json
import os
import re
import time

import pytest

from roomfor.core.scaling.fleet import Launch, Launched, Refused
from roomfor.errors import InputError
from roomfor.providers import registry
from roomfor.providers.base import ProviderError, Surroundings
from roomfor.providers.node_provider.config import DIALECTS
from tests.providers.rounds import Rounds
from tests.rigs.ray import RayCluster
from tests.runtime.autoscaling import Autoscaler
from tests.support import ROOT, eventually

EXTERNAL = """
cluster_name: c
max_workers: 3
idle_timeout_minutes: 0.02
provider: {type: external, module: tests.rigs.file_cloud.FileCloud, file: FILE, disable_node_updaters: true}
head_node_type: head
available_node_types: {head: {}, vm: {resources: {CPU: 1}, node_config: {size: s}}}
"""


class External:
    def __init__(self, load, folder):
        self.folder, self.file = folder, folder / "cloud.json"
        self.config = load(EXTERNAL.replace("FILE", str(self.file)))
        self.restart()

    def restart(self):
        self.provider = registry.connect(self.config, Surroundings("127.0.0.1:6379", self.folder, None))

    def cloud(self):
        from tests.rigs.file_cloud import cloud

        return cloud(self.file)

    def set(self, **settings):
        with self.cloud() as state:
            state |= settings

    def machines(self):
        with self.cloud() as state:
            return state["machines"]

    def let_the_lag_pass(self):
        for record in self.folder.glob("launches/*"):
            os.utime(record, (0, time.time() - 61))


@pytest.fixture
def external(load, tmp_path):
    return External(load, tmp_path)


def test_machines_get_rays_tags_and_a_repeated_token_launches_nothing(external):
    first = external.provider.launch(Launch("t", "vm", 2))
    external.restart()
    assert first == external.provider.launch(Launch("t", "vm", 2)) == Launched(2, ("vm-0", "vm-1"))
    tags = [each["tags"] for each in external.machines().values()]
    assert [(each["ray-node-type"], each["ray-user-node-type"], each["ray-node-name"]) for each in tags] == [
        ("worker", "vm", "ray-c-worker")
    ] * 2


@pytest.mark.parametrize("restart", [False, True])
def test_a_lost_reply_is_not_sent_again_while_its_machines_may_be_unlisted(external, restart):
    external.set(fault="timeout after 2", lag=1000)
    for _ in range(2):
        with pytest.raises(ProviderError):
            external.provider.launch(Launch("t", "vm", 2))
        if restart:
            external.restart()
    with external.cloud() as state:
        for machine in state["machines"].values():
            machine["listed_at"] = 0
    assert external.provider.launch(Launch("t", "vm", 2)).count == len(external.machines()) == 2


@pytest.mark.parametrize(("made", "outcome"), [(0, Refused("TimeoutError: no reply")), (1, Launched(1, ("vm-0",)))])
def test_once_the_lag_has_passed_the_listing_says_what_a_failed_call_made(external, made, outcome):
    external.set(fault=f"timeout after {made}")
    with pytest.raises(ProviderError, match="no reply"):
        external.provider.launch(Launch("t", "vm", 2))
    external.let_the_lag_pass()
    assert external.provider.launch(Launch("t", "vm", 2)) == outcome


def test_a_refusal_in_rays_own_form_is_believed_at_once(external):
    external.set(fault="no capacity")
    assert external.provider.launch(Launch("t", "vm", 1)) == Refused("Stockout: none left")


def test_a_launch_that_answers_with_other_names_than_the_listing_has_is_a_success(external):
    external.set(fault="other names")
    assert external.provider.launch(Launch("t", "vm", 1)) == Launched(1, ("vm-0",))


def test_a_machine_that_a_failed_launch_leaves_behind_is_removed_and_its_type_backed_off(external, load):
    external.set(fault="error after 1")
    text = EXTERNAL.replace("FILE", str(external.file)).replace("CPU: 1", "CPU: 2")
    said = Rounds(load(text), external.folder).run(1, rounds=2)
    assert said[1] == "vm-0 (vm) failed: RuntimeError: AllocationFailed. vm is tried again in 60 s."
    assert not external.provider.fleet().workers


def test_nothing_is_asked_of_a_provider_that_is_not_safe_to_scale_or_is_read_only(external, load):
    rounds = Rounds(load(EXTERNAL.replace("FILE", str(external.file)).replace("CPU: 1", "CPU: 2")), external.folder)
    external.set(busy=True)
    assert not rounds.run(1) and "not safe to scale" in rounds.last.report.snapshot.warnings[0]
    external.set(busy=False)
    assert rounds.run(1) and len(external.machines()) == 1
    external.set(read_only=True)
    assert "read-only" in rounds.provider.fleet().rival


BATCHING = """
max_workers: 9
provider:
  {type: external, module: tests.rigs.file_cloud.Manager,
   disable_node_updaters: true, disable_launch_config_check: true, foreground_node_launch: true}
head_node_type: head
available_node_types: {head: {}, vm: {resources: {CPU: 2}}, other: {resources: {x: 1}, min_workers: MINIMUM}}
"""


def test_a_batching_provider_is_sent_its_request_and_is_not_asked_twice_while_it_works(load, tmp_path):
    rounds = Rounds(load(BATCHING.replace("MINIMUM", "1")), tmp_path)
    manager = rounds.provider._provider
    assert len(rounds.run(2, rounds=3)) == 2 and manager.wanted == {"vm": 2, "other": 1}
    manager.catch_up()
    assert not rounds.run(2) and len(rounds.last.report.snapshot.workers) == 3
    rounds.run_idle()
    assert manager.wanted == {"other": 1} and list(manager.workers) == ["other0"]


def test_a_batching_provider_gets_the_same_number_when_a_token_is_repeated_after_a_restart(load, tmp_path):
    for _ in range(2):
        provider = Rounds(load(BATCHING.replace("MINIMUM", "0")), tmp_path).provider
        for _ in range(2):
            assert provider.launch(Launch("t", "vm", 2)) == Launched(2) and provider._provider.wanted == {"vm": 2}
            provider._provider.catch_up(replica="slice")
        assert [each.group for each in provider.fleet().workers] == ["slice"] * 2


def test_a_slow_launch_does_not_hold_up_the_loop(external):
    external.set(fault="slow")
    with pytest.raises(ProviderError, match="still creating"):
        external.provider.launch(Launch("t", "vm", 1))
    assert [each.token for each in external.provider.fleet().workers] == ["t"]
    (external.folder / "cloud.json.done").touch()


def test_a_machine_that_cannot_be_terminated_is_named_and_does_not_spare_the_others(external):
    external.provider.launch(Launch("t", "vm", 2))
    with external.cloud() as state:
        state["machines"]["vm-0"]["protected"] = True
    with pytest.raises(ProviderError, match="vm-0: PermissionError: it is protected"):
        external.provider.terminate(external.provider.fleet().workers)
    assert [each.id for each in external.provider.fleet().workers] == ["vm-0"]


def test_a_failed_listing_is_an_error_and_never_an_empty_fleet(external):
    external.file.write_text("{")
    with pytest.raises(ProviderError, match="Cannot list"):
        external.provider.fleet()


def test_an_edit_is_taken_up_unless_it_names_another_fleet_or_cannot_work(external, load):
    text = EXTERNAL.replace("FILE", str(external.file))
    for old, new, message in [("name: c", "name: d", "another fleet"), ("tests.rigs", "absent", "PYTHONPATH")]:
        with pytest.raises(InputError, match=message):
            registry.reconfigure(external.provider, external.config, load(text.replace(old, new)))
    assert external.provider.launch(Launch("a", "vm", 1)).count == 1
    registry.reconfigure(external.provider, external.config, load(text.replace("vm:", "renamed:")))
    external.provider.launch(Launch("b", "renamed", 1))
    assert [each.type for each in external.provider.fleet().workers] == ["vm", "renamed"]


@pytest.mark.real
def test_a_scaler_that_is_killed_inside_the_providers_calls_buys_nothing_twice_and_leaks_nothing(external):
    with RayCluster("--no-monitor", PYTHONPATH=str(ROOT)) as ray, ray.driver() as driver:
        driver.run(
            "tasks = [ray.remote(lambda: 1).remote() for _ in range(2)]; from ray.autoscaler.sdk import request_resources as floor; floor(num_cpus=2)"
        )

        def killed_by(fault):
            external.set(fault=fault)
            assert Autoscaler(ray, external.config.path, "--state-dir", external.folder).process.wait(120) == -9

        external.set(lag=8)
        killed_by("killed after 2")
        second = Autoscaler(ray, external.config.path, "--state-dir", external.folder)
        for name in external.machines():
            ray.add_worker("--num-cpus=1", name=name, type="vm")
        assert driver.run("result = ray.get(tasks, timeout=120)") == [1, 1]
        eventually(lambda: re.search("joined|Adopted", second.log) and len(external.provider.fleet().workers) == 2)
        second.process.kill()
        driver.run("floor(num_cpus=0)")
        killed_by("killed after terminating")
        last = Autoscaler(ray, external.config.path, "--state-dir", external.folder)
        eventually(lambda: not external.provider.fleet().workers)
        last.says("Removed")
        last.stop()
        assert len(external.machines()) == 2


def test_a_fixed_host_whose_set_up_failed_is_tried_last_and_no_more_are_given_than_exist(load, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    config = load(
        "provider: {type: local, head_ip: 127.0.0.1, worker_ips: [127.0.0.5, 127.0.0.6], disable_node_updaters: true}"
    )
    provider, name = registry.connect(config, Surroundings("127.0.0.1:6379", tmp_path, None)), "local.cluster.node"
    assert provider.launch(Launch("a", name, 1)).ids == ("127.0.0.5",)
    provider.terminate(provider.fleet().workers)
    assert [provider.launch(Launch(token, name, count)) for token, count in (("b", 1), ("c", 2), ("d", 1))] == [
        Launched(1, ("127.0.0.6",)),
        Launched(1, ("127.0.0.5",)),
        Refused("the provider has no machine left to give"),
    ]


def test_reading_fixed_hosts_leaves_rays_record_as_it_is_and_a_host_at_work_is_never_dropped(
    load, tmp_path, monkeypatch
):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))

    def with_hosts(hosts):
        config = load(
            f"provider: {{type: local, head_ip: 127.0.0.1, worker_ips: {hosts}, disable_node_updaters: true}}"
        )
        return registry.connect(config, Surroundings("127.0.0.1:6379", tmp_path, None))

    with_hosts("[127.0.0.5]").launch(Launch("a", "local.cluster.node", 1))
    record = (tmp_path / "ray" / "cluster-default.state").read_text()
    assert [each.id for each in with_hosts("[127.0.0.6]").fleet().workers] == ["127.0.0.5"]
    assert (tmp_path / "ray" / "cluster-default.state").read_text() == record


GCP = "cluster_name: c\nprovider: {type: gcp, region: us-west1, availability_zone: us-west1-a, project_id: p}\n"
AZURE = "cluster_name: c\nprovider: {type: azure, location: westus2, resource_group: g}\n"


@pytest.mark.parametrize(
    ("text", "worker", "in_provider", "in_node_config"),
    [
        (GCP, "ray_worker_small", {"_has_tpus": True}, {"networkInterfaces": [{"subnetwork": "s"}]}),
        (
            AZURE,
            "ray.worker.default",
            {"msi": "m", "nsg": "n", "subnet": "s", "unique_id": "u"},
            {"azure_arm_parameters": {"publicKey": "k"}},
        ),
    ],
)
def test_a_users_own_cloud_file_takes_from_the_head_only_what_ray_up_filled_in(
    load, tmp_path, monkeypatch, text, worker, in_provider, in_node_config
):
    monkeypatch.setenv("HOME", str(tmp_path))
    config = load(text)
    with pytest.raises(InputError, match="Run `autoscale` on the head"):
        DIALECTS[config.provider].as_on_head(config)
    types = {worker: {"node_config": in_node_config | {"since_deleted": 1}}}
    heads = {"cluster_name": "c", "provider": {"type": config.provider} | in_provider, "available_node_types": types}
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(heads))
    cluster = DIALECTS[config.provider].as_on_head(config)
    node_config = cluster["available_node_types"][worker]["node_config"]
    assert cluster["provider"].items() >= in_provider.items()
    assert (
        re.search("'subnetwork': 's'|'vmSize.*'publicKey': 'k'", str(node_config))
        and "since_deleted" not in node_config
    )
