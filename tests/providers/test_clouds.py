"""Ray's own Azure and GCP providers, over stand-ins for the clouds' SDKs."""

import pytest

from tests.providers.rounds import Rounds
from tests.rigs.clouds import Azure, Gcp
from tests.support import eventually

CONFIG = """
cluster_name: c
max_workers: 9
no_restart: false
provider: {%s, disable_node_updaters: true}
head_node_type: head
available_node_types: {head: {}, vm: {resources: {CPU: 2}, node_config: %s}}
"""


@pytest.fixture(params=[Azure, Gcp])
def cloud(request):
    with request.param().installed() as installed:
        yield installed


@pytest.fixture
def scaler(cloud, load, tmp_path):
    return lambda: Rounds(load(CONFIG % (cloud.provider, cloud.node_config)), tmp_path)


def test_idle_workers_are_stopped_and_started_again_before_a_new_one_is_made(cloud, scaler):
    rounds = scaler()
    rounds.run(2)
    assert [line.split()[0] for line in rounds.run_idle()[-4:]] == ["Stopping"] * 2 + ["Stopped"] * 2
    assert cloud.states() == ["stopped"] * 2 and len(rounds.last.report.snapshot.stopped) == 2
    rounds = scaler()
    (said,) = rounds.run(3, rounds=2)
    assert "2 of them by starting" in said and cloud.states() == ["running"] * 3


def test_without_cache_stopped_nodes_they_are_deleted(cloud, scaler):
    cloud.provider = cloud.provider.replace(", cache_stopped_nodes: true", "")  # GCP's default
    cloud.provider += ", cache_stopped_nodes: false" * isinstance(cloud, Azure)
    rounds = scaler()
    rounds.run(1)
    rounds.run_idle()
    eventually(lambda: not cloud.machines)


def test_a_stopped_worker_of_an_older_node_config_is_left_stopped(cloud, scaler):
    rounds = scaler()
    rounds.run(1)
    rounds.run_idle()
    cloud.node_config = cloud.node_config.replace("2", "4")
    scaler().run(1)
    assert cloud.states() == ["running", "stopped"]


def test_a_launch_that_is_refused_backs_off_at_once_and_leaves_nothing_behind(cloud, scaler):
    cloud.refusal, rounds = "NoCapacity", scaler()
    assert "NoCapacity: no room in this zone" in rounds.run(1, rounds=2)[1]
    assert rounds.last.report.snapshot.node_types[0].unavailable
    eventually(lambda: not cloud.machines)


def test_a_restart_that_is_refused_keeps_the_disk(cloud, scaler):
    rounds = scaler()
    rounds.run(1)
    rounds.run_idle()
    cloud.refusal = "NoCapacity"
    assert "refused: NoCapacity: no room in this zone (stopped machines)" in rounds.run(1, rounds=2)[1]
    eventually(lambda: cloud.states() == ["stopped"])


@pytest.mark.parametrize("cloud", [Gcp], indirect=True)
@pytest.mark.parametrize(("tpu", "left"), [("v4-8", ["stopped"]), ("v4-16", [])])
def test_a_tpu_is_known_by_its_whole_path_and_is_stopped_only_if_it_has_one_host(cloud, scaler, tpu, left):
    cloud.node_config = f"{{acceleratorType: {tpu}, runtimeVersion: base}}"
    rounds = scaler()
    rounds.run(1, rounds=2)
    assert [node.name for node in rounds.last.report.snapshot.nodes] == list(cloud.machines)
    rounds.run_idle()
    assert cloud.states() == left
    rounds = scaler()
    rounds.run(1, rounds=2)
    assert cloud.states() == ["running"] and not rounds.last.report.snapshot.failures
