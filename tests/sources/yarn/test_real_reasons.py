"""Real applications wait for each cause. Then the cause that roomfor named is removed, and they must start."""

import os
import time
from contextlib import closing, contextmanager

import pytest

from roomfor.core.decide import decide
from roomfor.sources.yarn.source import YarnSource
from roomfor.views.queues.answer import queues_answer
from roomfor.views.why.answer import why_answer
from tests.rigs.yarn import VERSIONS, Yarn
from tests.support import eventually, roomfor, roomfor_json

pytestmark = [pytest.mark.real, pytest.mark.suite("yarn")]
GIB = 2**30
EVERY_PAIRING = [(scheduler, version) for scheduler in ("capacity", "fair") for version in VERSIONS]
PAIRINGS = EVERY_PAIRING if os.environ.get("ROOMFOR_TEST_EVERY_HADOOP") else EVERY_PAIRING[::3]

CAPACITY = {
    "resource-calculator": "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
    "maximum-am-resource-percent": 1,
    "root.queues": "open,team,personal,masters,single",
    "root.open.capacity": 15,
    "root.open.user-limit-factor": -1,
    "root.team.capacity": 25,
    "root.team.maximum-capacity": 50,
    "root.team.queues": "a,b",
    "root.team.a.capacity": "1w",
    "root.team.b.capacity": "1w",
    "root.personal.capacity": 25,
    "root.masters.capacity": 25,
    "root.masters.maximum-capacity": 25,
    "root.masters.maximum-am-resource-percent": 0.25,
    "root.single.capacity": 10,
    "root.single.max-parallel-apps": 1,
    "root.single.maximum-allocation": "memory-mb=4096,vcores=4,yarn.io/gpu=1",
}
FAIR = """<allocations>
  <queueMaxAMShareDefault>-1</queueMaxAMShareDefault>
  <queue name="open"/>
  <queue name="team">
    <maxResources>memory-mb=24576,vcores=24,yarn.io/gpu=6</maxResources><queue name="a"/><queue name="b"/>
  </queue>
  <queue name="masters"><maxResources>12288 mb, 12 vcores</maxResources><maxAMShare>0.25</maxAMShare></queue>
  <queue name="single">
    <maxRunningApps>1</maxRunningApps>
    <maxContainerAllocation>memory-mb=4096,vcores=4,yarn.io/gpu=1</maxContainerAllocation>
  </queue>
  <user name="cy"><maxRunningApps>1</maxRunningApps></user>
</allocations>"""


@contextmanager
def three_nodes(directory, version, scheduler):
    """Each has 16 GiB, 16 cores and 4 GPUs."""
    with Yarn(directory, version, scheduler, gpus=True) as yarn:
        yarn.configure_capacity(CAPACITY)
        (directory / "fair-scheduler.xml").write_text(FAIR)
        yarn.do("manager")
        yarn.warm_up("open")
        for name in ("n1", "n2", "n3"):
            yarn.add_node(name, cores=16, gpus=4)
        yarn.await_nodes(3)
        yield yarn


@pytest.fixture(scope="module", params=PAIRINGS, ids="-".join)
def started(request, tmp_path_factory):
    scheduler, version = request.param
    with three_nodes(tmp_path_factory.mktemp("yarn"), version, scheduler) as yarn:
        yield yarn


@pytest.fixture
def yarn(started):
    yield started
    started.clear()


def report(yarn):
    with closing(YarnSource([yarn.url])) as source:
        return decide(source.observe(names=True), "fast")


def stuck(yarn, application, reason, saying=""):
    """Our explanation, once the scheduler has also left the application waiting for several heartbeats."""

    def explained():
        waiting = why_answer(report(yarn), application).waiting
        assert [entry.reason for entry in waiting] == [reason], waiting
        assert saying in waiting[0].message
        return waiting[0]

    eventually(explained, 20)
    before = yarn.containers(application)
    time.sleep(0.5)
    assert yarn.containers(application) == before
    return explained()


def grows(yarn, application, containers):
    eventually(lambda: yarn.containers(application) == containers, 30)


def test_fragmented_gpus_start_once_the_holder_that_we_name_ends(yarn):
    waiter = yarn.run("open")
    for _ in range(3):
        yarn.run("open", "bob", count=1, gib=9, gpus=2)
    yarn.ask(waiter, gpus=3)
    entry = stuck(yarn, waiter, "fragmented", "6 are free, but at most 2 on any node")
    yarn.kill(next(holder.job for holder in entry.holders if holder.kind == "container"))
    grows(yarn, waiter, 2)


def test_a_full_cluster_is_not_blamed_on_a_queue_that_may_use_all_of_it(yarn):
    waiter, holder = yarn.run("open"), yarn.run("open", count=3, gpus=4)
    yarn.ask(waiter, gpus=1)
    assert stuck(yarn, waiter, "full", "0 of 12 GPU left").blockers == []
    yarn.kill(holder)
    grows(yarn, waiter, 2)


def test_a_parents_maximum_holds_back_its_other_child(yarn):
    holder, waiter = yarn.run("root.team.a", count=1, gpus=4), yarn.run("root.team.b", "bob")
    yarn.ask(waiter, gpus=3)
    entry = stuck(yarn, waiter, "quota", "the maximum of root.team, which has 4 of 6 GPU taken. Short by 1 GPU")
    assert entry.remedies[-1] == "raise the maximum of root.team by 1 GPU"
    (queue,) = roomfor_json("queues", "team.b", "--yarn", yarn.url)["queues"]
    assert (queue["pending_jobs"], queue["master_only_jobs"], queue["pending_containers"]) == (1, 1, 1)
    assert (queue["free"]["GPU"], queue["largest_request"]["GPU"]) == (2, 2)
    yarn.kill(holder)
    grows(yarn, waiter, 2)


def test_the_largest_request_that_we_offer_starts(yarn):
    yarn.run("open", count=3, gib=9, gpus=1)
    application = yarn.run("root.team.a")
    largest = queues_answer(report(yarn), "team.a").queues[0].largest_request
    assert largest["GPU"] == 3
    yarn.ask(application, gib=largest["memory"] // GIB, cores=largest["CPU"], gpus=largest["GPU"])
    grows(yarn, application, 2)


def test_a_master_waits_for_the_master_limit_on_an_empty_cluster(yarn):
    first = yarn.run("masters", master_gib=2)
    waiter = yarn.submit("masters", "bob", master_gib=2)
    stuck(yarn, waiter, "quota", "master limit of root.masters, which has 2 GiB of 3 GiB memory taken. Short by 1 GiB")
    yarn.kill(first)
    grows(yarn, waiter, 1)


def test_an_application_waits_for_the_limit_on_running_applications(yarn):
    first, waiter = yarn.run("single"), yarn.submit("single", "bob")
    stuck(yarn, waiter, "quota", "the application limit of root.single")
    yarn.kill(first)
    grows(yarn, waiter, 1)


def test_one_user_stalls_where_another_may_go_on(yarn):
    if yarn.scheduler == "fair":
        holder, waiter = yarn.run("open", "cy"), yarn.submit("open", "cy")
        stuck(yarn, waiter, "quota", "the application limit of user cy")
        yarn.run("open", "bob")
    else:
        waiter, holder = yarn.run("personal"), yarn.run("personal", count=1, gpus=4)
        yarn.ask(waiter, gpus=1)
        stuck(yarn, waiter, "quota", "the user limit of ann in root.personal, which has 4 of 3 GPU taken")
        yarn.run("personal", "bob", count=1, gpus=1)
    before = yarn.containers(waiter)
    yarn.kill(holder)
    grows(yarn, waiter, before + 1)


def test_fit_foresees_what_the_container_maximum_refuses(yarn):
    fit = roomfor_json("fit", "GPU=2", "--queue", "single", "--yarn", yarn.url)
    assert (fit["fits_now"], fit["waiting"][-1]["reason"]) == (0, "too_large")
    assert "the container maximum of root.single allows at most 1 GPU" in fit["waiting"][-1]["message"]
    application = yarn.run("single", count=1, gpus=1)
    yarn.ask(application, gpus=2)
    eventually(lambda: "greater than maximum allowed allocation" in yarn.do("refusal", application))


def test_reserved_containers_are_not_called_free(yarn):
    # The capacity scheduler counts one reservation against the whole cluster; the fair one blocks only its node.
    small, *large = (yarn.run("open") for _ in range(2 if yarn.scheduler == "capacity" else 4))
    yarn.run("open", "dee", count=3, gib=9)
    for application in large:
        yarn.ask(application, gib=16)
    eventually(lambda: all(yarn.app(application)["reservedMB"] for application in large), 30)
    yarn.ask(small, gib=3)
    stuck(yarn, small, "reserved")
    assert queues_answer(report(yarn), "open").queues[0].free["memory"] < 3 * GIB
    for application in large:
        yarn.kill(application)
    grows(yarn, small, 2)


def test_labels_ill_health_and_the_memory_only_calculator(tmp_path):
    with Yarn(tmp_path, VERSIONS[-1], "capacity") as yarn:
        yarn.configure_capacity(
            {
                "maximum-am-resource-percent": 1,
                "root.queues": "plain,big",
                "root.plain.capacity": "[memory=4096,vcores=1]",
                "root.plain.maximum-capacity": "[memory=6144,vcores=1]",
                "root.plain.accessible-node-labels": " ",
                "root.plain.user-limit-factor": 10,
                "root.big.capacity": "[memory=4096,vcores=1]",
                "root.big.user-limit-factor": 10,
                "root.accessible-node-labels.large.capacity": 100,
                "root.big.accessible-node-labels.large.capacity": "[memory=16384,vcores=1]",
            }
        )
        yarn.do("manager")
        for name, gib in (("n1", 8), ("n2", 16), ("n3", 16), ("n4", 4)):
            yarn.add_node(name, gib, cores=2)
        yarn.await_nodes(4)
        yarn.do("label", "n2", "large")
        yarn.do("label", "n4", "unassigned")
        yarn.do("sicken", "n3", "disk 3 has failed")
        yarn.await_nodes(3)

        plain = yarn.run("plain", count=3)  # four containers on two cores
        assert roomfor_json("fit", "CPU=2", "memory=2Gi", "--queue", "plain", "--yarn", yarn.url)["fits_now"] == 1
        yarn.ask(plain, gib=2, cores=2)
        grows(yarn, plain, 5)
        yarn.ask(plain)
        stuck(yarn, plain, "quota", "the maximum of root.plain, which has 6 GiB of 6 GiB memory taken")

        big = yarn.run("big", count=1, gib=10, partition="large")
        queues = {queue.name: queue for queue in queues_answer(report(yarn)).queues}
        assert queues["root.big"].used["memory"] == 11 * GIB
        assert queues["root.big"].histograms["memory"] == {str(GIB): 1, str(6 * GIB): 1}
        assert queues["root.plain"].histograms["memory"] == {str(GIB): 1}
        yarn.ask(big, partition="unassigned")
        stuck(yarn, big, "quota", "the maximum of root.big on partition unassigned")
        assert (
            "disk 3 has failed"
            in roomfor_json("fit", "memory=12Gi", "--queue=big", "--yarn", yarn.url)["waiting"][-1]["message"]
        )

        yarn.do("decommission", "n1")
        eventually(lambda: "draining, decommissioning" in roomfor("status", "--yarn", yarn.url).stdout)
        assert queues_answer(report(yarn), "big").queues[0].free["memory"] == 6 * GIB
        assert roomfor("snapshot", "-o", tmp_path / "saved.json", "--yarn", yarn.url).returncode == 0
        saved, live = (
            roomfor_json("queues", *how) for how in (("--file", tmp_path / "saved.json"), ("--yarn", yarn.url))
        )
        assert saved["queues"] == live["queues"]
