import json

import pytest

from roomfor.core.decide import decide
from roomfor.core.reporting.room_for import in_queue, room_for
from roomfor.errors import InputError
from roomfor.parsing.requests import parse_request
from roomfor.sources.files import FileSource
from roomfor.views.fit import fit_answer
from roomfor.views.queues.answer import queues_answer
from roomfor.views.queues.text import queues_text
from roomfor.views.status.answer import status_answer
from roomfor.views.why.answer import why_answer
from tests.sources.yarn.replies import app, apps, capacity, leaf, node, nodes, read, size
from tests.support import roomfor, shared

GIB = 2**30
ROOMY = nodes(node("n", size(65536, 32)))


def queues(report):
    return {queue.name: queue for queue in queues_answer(report).queues}


def reasons(report):
    return [(entry.name[-1], entry.reason) for entry in why_answer(report).waiting]


def fit(report, words, queue=None, selectors=()):
    work = in_queue(parse_request(words.split(), selectors=selectors), queue, report.snapshot)
    return fit_answer(room_for(report.snapshot, work))


def captured(*names):
    return decide(FileSource([str(shared(f"field/files/yarn/{name}.json")) for name in names]).observe(), "fast")


def test_jobs_wait_until_a_task_container_runs():
    hosts = [{"resourceName": name, "capability": size(1024, 1), "numContainers": 3} for name in ("*", "/rack", "n")]
    listed = [app(1, size(1024, 1), containers=0), app(2, resourceRequests=hosts), app(3), app(4, containers=2)]
    listed += [app(5, state="FINISHED"), app(6, unmanagedApplication=True), app(7, state="NEW", runningContainers=-1)]
    queue = queues(read(ROOMY, capacity(leaf(numPendingApplications=9)), apps(*listed)))["root.default"]
    assert (queue.pending_jobs, queue.master_only_jobs, queue.pending_containers) == (4, 2, 5)


def test_without_applications_the_schedulers_counts_stand_and_reach_the_parent():
    children = [leaf("x", numPendingApplications=2, pendingContainers=5), leaf("y", pendingContainers=-3)]
    found = queues(read(capacity(leaf("p", queues={"queue": children}))))
    assert [(each.pending_jobs, each.pending_containers) for each in found.values()] == [(2, 5), (2, 5), (0, 0)]


def test_percentages_become_amounts_of_the_healthy_nodes():
    cluster = nodes(node("a", size(10240, 10, 10)), node("b", size(10240, 10, 10), state="DECOMMISSIONING"))
    queue = queues(read(cluster, capacity(leaf("q", 29.999998, 50, resourcesUsed=size(1024, 1, 1)))))["root.q"]
    assert queue.free_guaranteed == {"CPU": 2, "GPU": 2, "memory": 2 * GIB}
    assert queue.free == queue.largest_request == {"CPU": 4, "GPU": 4, "memory": 4 * GIB}


@pytest.mark.parametrize("with_scheduler", [True, False])
def test_the_master_limit_is_found_without_any_node(with_scheduler):
    said = (
        "Queue's AM resource limit exceeded. AM Resource Request = <memory:2048, vCores:1>; "
        "Queue Resource Limit for AM = <memory:3072, vCores:4>; Queue AM Resource Usage = <memory:1536, vCores:1>;"
    )
    scheduler = capacity(leaf(AMResourceLimit=size(3072, 1), usedAMResource=size(1536, 1)))
    replies = [scheduler, apps(app(1, size(2048, 1), containers=0))]
    (entry,) = why_answer(read(*replies if with_scheduler else [apps(app(1, containers=0, diagnostics=said))])).waiting
    assert (entry.reason, entry.blockers) == ("quota", [])
    assert "Short by 512 MiB memory" in entry.message


def test_an_activated_master_is_not_counted_twice_against_its_limit():
    scheduler = capacity(leaf(AMResourceLimit=size(3072, 3), usedAMResource=size(3072, 2)))
    waiter = app(1, size(2048, 1), containers=0, diagnostics="Application is Activated, waiting for resources")
    assert reasons(read(nodes(node("n", size(1024, 1), size(8192, 8))), scheduler, apps(waiter))) == [("1", "full")]


@pytest.mark.parametrize(("factor", "reason"), [(1, "quota"), (2, "fits"), (-1, "fits")])
def test_a_lone_user_stops_at_the_guarantee_times_the_factor(factor, reason):
    used = size(1024, 1, 90)
    user = {"username": "ann", "resourcesUsed": used, "userResourceLimit": size(92160, 90, 90)}
    scheduler = capacity(leaf(percent=90, resourcesUsed=used, userLimitFactor=factor, users={"user": user}))
    report = read(nodes(node("n", size(101376, 99, 10), used)), scheduler, apps(app(1, size(1024, 1, 1))))
    assert reasons(report) == [("1", reason)]


def test_a_user_under_the_limit_gets_one_container_that_passes_it():
    user = {"username": "ann", "resourcesUsed": size(30720, 2)}
    scheduler = capacity(leaf(percent=50, userLimitFactor=1, users={"user": [user]}))
    waiting = why_answer(read(ROOMY, scheduler, apps(app(1, size(4096, 1), count=3)))).waiting
    assert [(entry.reason, entry.count) for entry in waiting] == [("fits", 1), ("quota", 2)]


def test_a_container_maximum_of_no_gpus_is_not_a_shortage():
    report = read(nodes(node("n", size(8192, 8, 4))), capacity(leaf(maximumAllocation=size(8192, 8, 0))))
    answer = fit(report, "GPU=1", "default")
    assert (answer.waiting[-1].reason, "at most 0 GPU" in answer.waiting[-1].message) == ("too_large", True)


@pytest.mark.parametrize(("cores_in_limit", "reason", "copies"), [(1, "fits", 4), (2, "full", 0)])
def test_cores_are_blamed_only_where_the_scheduler_counts_them(cores_in_limit, reason, copies):
    cluster = nodes(node("n", size(8192, 0), size(8192, 8), numContainers=8, usedVirtualCores=8))
    report = read(cluster, capacity(leaf(AMResourceLimit=size(2048, cores_in_limit))), apps(app(1, size(2048, 4))))
    assert (reasons(report), fit(report, "CPU=4 memory=2Gi").fits_now) == ([("1", reason)], copies)


def test_reserved_nodes_are_not_free_but_their_owner_is_fragmented():
    cluster = nodes(*(node(f"n{n}", size(4096, 4), size(4096, 4)) for n in range(4)))
    report = read(cluster, apps(app(1, size(8192, 1), count=4, reservedMB=32768), app(2, size(2048, 1))))
    assert reasons(report) == [("1", "fragmented"), ("2", "reserved")]
    assert queues(report)["root.default"].free["memory"] == 0


def test_a_queues_reservations_count_without_an_application_list():
    uses = {"resourceUsagesByPartition": [{"partitionName": "", "reserved": size(16384, 2)}]}
    cluster = nodes(*(node(f"n{n}", size(4096, 4), size(4096, 4)) for n in range(3)))
    found = queues(read(cluster, capacity(leaf(resources=uses, reservedContainers=2))))
    assert found["root.default"].histograms["memory"] == {"0": 2, str(4 * GIB): 1}


def test_fit_uses_the_limits_of_the_partition_that_it_names():
    parts = [{"partitionName": name, "absoluteMaxCapacity": most} for name, most in (("", 100), ("gpu", 50))]
    scheduler = capacity(leaf(nodeLabels=["gpu"], capacities={"queueCapacitiesByPartition": parts}))
    report = read(nodes(node("a", size(8192, 8)), node("b", size(8192, 8), nodeLabels=["gpu"])), scheduler)
    assert fit(report, "memory=1Gi", "default").fits_now == 8
    assert fit(report, "memory=1Gi", "default", ["partition=gpu"]).fits_now == 4


@pytest.mark.parametrize(("exclusive", "reason"), [("true", "full"), ("false", "fits")])
def test_a_partition_that_is_not_exclusive_lends_its_nodes(exclusive, reason):
    cluster = nodes(node("a", size(), size(8192, 8)), node("b", size(8192, 8), nodeLabels=["x"]))
    labels = {"nodeLabelInfo": {"name": "x", "exclusivity": exclusive}}
    assert reasons(read(cluster, labels, apps(app(1, size(1024, 1))))) == [("1", reason)]


def test_a_stopped_queue_offers_nothing():
    queue = queues(read(ROOMY, capacity(leaf(state="STOPPED"))))["root.default"]
    assert (queue.note, queue.largest_request) == ("stopped", {})


@pytest.mark.parametrize("empty", [None, {}, "", {"node": None, "app": []}])
def test_every_spelling_of_an_empty_list_is_an_empty_cluster(empty):
    report = read({"nodes": empty}, {"apps": empty}, capacity(leaf(usedCapacity="NaN", users=empty, queues=empty)))
    assert (report.snapshot.warnings, queues(report)["root.default"].free) == ((), {"CPU": 0, "memory": 0})


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (nodes({"id": "n", "availMemoryMB": "lots"}), r"nodes\.node\[0\]\.availMemoryMB: expected a whole number"),
        ({"RemoteException": {"exception": "ForbiddenException", "message": "no"}}, "ForbiddenException: no"),
        ({"scheduler": {"schedulerInfo": {"type": "homeMade"}}}, "'homeMade'"),
    ],
)
def test_a_wrong_reply_is_refused_with_its_cause(reply, message):
    with pytest.raises(InputError, match=message):
        read(reply)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("<?xml version='1.0'?><nodes/>", "XML"), ("<html>Sign in</html>", "login"), (json.dumps(ROOMY)[:50], "cut off")],
)
def test_a_file_that_is_not_a_whole_json_reply_says_so(text, cause):
    result = roomfor("queues", "--file", "-", stdin=text)
    assert (result.returncode, cause in result.stderr) == (2, True)


def test_every_captured_reply_gives_every_view():
    names = [path.stem for path in shared("field/files/yarn").glob("*.json")]
    assert names
    for report in map(captured, names):
        assert status_answer(report).warnings
        for name in queues(report):
            assert f"Queue {name}" in queues_text(queues_answer(report, name))


def test_openpai_gpus_are_read():
    queue = queues(captured("pai-nodes", "pai-scheduler"))["root.default"]
    assert (queue.used["GPU"], queue.maximum["GPU"], queue.free["GPU"], queue.histograms["GPU"]) == (1, 4, 3, {"3": 1})


def test_weights_and_nested_fair_queues_are_read():
    weighted = queues(captured("hadoop3-scheduler-response-WeightModeWithAutoCreatedQueues-After"))
    assert weighted["root.test2"].guarantee == {"CPU": 240, "memory": 240 * GIB}
    fair = queues(captured("hadoopdoc-fair-scheduler"))
    assert list(fair) == ["root.default", "root.sample_queue", "root.sample_queue.sample_sub_queue"]


def test_a_state_is_read_in_any_case_and_an_unknown_one_is_reported():
    seen = read(nodes(node("a", size(1024, 1), state=" running"), node("b", size(1024, 1), state="UP"))).snapshot
    assert ([each.usable for each in seen.nodes], "'UP'" in seen.warnings[-1]) == ([True, False], True)


def test_an_empty_node_list_means_that_no_nodemanager_is_registered():
    (entry,) = why_answer(read({"nodes": None}, capacity(leaf()), apps(app(1, size(1024, 1), containers=0)))).waiting
    assert entry.message.startswith("No NodeManager is registered")


def test_without_a_node_list_fit_says_neither_yes_nor_no():
    answer = fit(read(capacity(leaf())), "memory=1Gi", "default")
    assert (answer.answer, answer.waiting[-1].remedies) == ("unknown", [])


def test_masters_past_a_limit_of_one_core_show_that_cores_are_not_counted():
    said = "Queue Resource Limit for AM = <memory:4096, vCores:1>; Queue AM Resource Usage = <memory:4096, vCores:4>;"
    (entry,) = why_answer(read(apps(app(1, size(1024, 1), containers=0, diagnostics=said)))).waiting
    assert "Short by 1 GiB memory." in entry.message and "CPU" not in entry.message


@pytest.mark.parametrize(("percent", "setting"), [(0, "capacity"), (10, "maximum-capacity")])
def test_a_limit_on_a_partition_names_that_partitions_setting(percent, setting):
    parts = [{"partitionName": "blue", "absoluteCapacity": percent, "absoluteMaxCapacity": percent}]
    queue = leaf(nodeLabels=["*"], capacities={"queueCapacitiesByPartition": parts})
    report = read(nodes(node("n", size(8192, 8), nodeLabels=["blue"])), capacity(queue))
    message = fit(report, "memory=4Gi", "default", ["partition=blue"]).waiting[-1].message
    assert f"root.default.accessible-node-labels.blue.{setting}." in message
