"""Who is ahead, who may be stopped, preemption and daemons."""

import re

import pytest

from roomfor.core.decide import decide
from roomfor.documents import Document
from roomfor.sources import snapshot_file
from roomfor.sources.kubernetes.reading import saved
from roomfor.views.why.answer import why_answer
from tests.sources.kubernetes.manifests import (
    HOST,
    ZONE,
    affinity,
    budget,
    container,
    dump,
    fit,
    near,
    node,
    pod,
    read,
    reasons,
    resource,
    spread,
    verdict,
    waiting,
    workload,
)

READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def ranked(name, priority, on=None, spec=None, **fields):
    return pod(name, on, spec={"priority": priority} | (spec or {}), **fields)


def terminating(made):
    return made | {"metadata": made["metadata"] | {"deletionTimestamp": "2026-01-10T10:00:00Z"}}


def stops(entry):
    """Without the victims' priorities, which these tests set themselves."""
    kept = (each for each in entry.remedies if not each.startswith(("add", "ask", "drop", "tolerate")))
    return [re.sub(r" \(priority \d+\)|; priority \d+", "", each) for each in kept]


def mine(*items):
    (entry,) = waiting(read(*items), "mine")
    return entry


def test_a_remedy_makes_room_for_the_pod_that_is_ahead_and_names_it():
    holders = [ranked(name, 9, "a", gpu=4) for name in ("h1", "h2")]
    entry = mine(node("a", gpu=8), *holders, ranked("vip", 9, gpu=4), ranked("mine", 1, gpu=4))
    assert entry.ahead == ["default/vip"]
    assert entry.remedies == [
        "stop pod default/h1 (priority 9) and pod default/h2 (priority 9) on a",
        "add 2 nodes with at least 4 GPU (pods that are ahead of it may take 1)",
    ]


def test_the_room_for_a_pod_that_is_ahead_may_be_on_another_node():
    holders = ranked("h1", 9, "a", gpu=4), ranked("h2", 9, "b", gpu=4)
    entry = mine(node("a", gpu=4), node("b", gpu=4), *holders, ranked("vip", 9, gpu=4), ranked("mine", 1, gpu=4))
    assert stops(entry) == ["stop pod default/h1 on a and pod default/h2 on b"]


def test_a_node_that_the_pod_ahead_cannot_use_is_preferred():
    holders = ranked("h1", 9, "a", gpu=4), ranked("h2", 9, "b", gpu=4)
    vip = ranked("vip", 9, spec={"nodeSelector": {HOST: "a"}}, gpu=4)
    entry = mine(node("a", gpu=4), node("b", gpu=4), *holders, vip, ranked("mine", 1, gpu=4))
    assert stops(entry) == ["stop pod default/h2 on b"]


def test_no_room_is_promised_from_which_a_higher_priority_would_preempt_it():
    holders = ranked("high", 9, "a", gpu=4), ranked("low", 1, "a", gpu=4)
    entry = mine(node("a", gpu=8), *holders, ranked("vip", 5, gpu=8), ranked("mine", 1, gpu=4))
    assert stops(entry) == ["stop pod default/low on a"]  # `high` stays, so `vip` cannot use the node


@pytest.mark.parametrize("repelling", ["mine", "rival"])
def test_a_waiting_pod_that_it_cannot_share_a_node_with_is_ahead_too(repelling):
    apart = {repelling: affinity("podAntiAffinity", near(HOST, app="mine" if repelling == "rival" else "rival"))}
    pods = [pod(name, labels={"app": name}, spec=apart.get(name), cpu=1) for name in ("mine", "rival")]
    entry = mine(node("a"), pod("h", on="a", cpu=4), *pods)
    assert stops(entry) == ["hold back the waiting default/rival, and stop pod default/h on a"]


def test_no_remedy_lets_a_higher_priority_evict_pods_that_would_come_back_ahead_of_it():
    job = [ranked(f"j-{name}", 9, name, owner="Job/j", cpu=2) for name in "ab"]
    replica = ranked("web", 1, "b", owner="ReplicaSet/web", cpu=2)
    pinned = ranked("mine", 1, spec={"nodeSelector": {HOST: "a"}}, cpu=2)
    cluster = node("a", cpu=2), node("b"), *job, replica, pinned
    assert stops(mine(*cluster))
    assert not stops(mine(*cluster, ranked("vip", 5, cpu=4)))


@pytest.mark.parametrize(("priority", "policy"), [(50, "Never"), (5, "PreemptLowerPriority")])
@pytest.mark.parametrize(("others_policy", "is_ahead"), [("PreemptLowerPriority", True), ("Never", False)])
def test_a_pod_of_no_higher_priority_may_take_the_room_by_preempting_a_third(priority, policy, others_policy, is_ahead):
    holders = ranked("card", 99, "a", gpu=1), ranked("humble", 1, "a", cpu=4)
    other = ranked("other", 5, spec={"preemptionPolicy": others_policy}, cpu=4, gpu=1)
    entry = mine(node("a", gpu=1), *holders, other, ranked("mine", priority, spec={"preemptionPolicy": policy}, gpu=1))
    assert stops(entry) == [
        f"{'hold back the waiting default/other, and ' if is_ahead else ''}stop pod default/card on a"
    ]


def test_a_pod_that_fits_since_the_scheduler_refused_it_is_not_blamed_on_an_unknown_rule():
    message = "0/1 nodes are available: 1 node(s) didn't satisfy existing pods anti-affinity rules."
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    entry = mine(node("a"), pod("mine", status={"phase": "Pending", "conditions": [refused]}, cpu=1))
    assert entry.reason == "unknown"
    assert "Either it has not tried again since room came free, which can take 5 minutes, or" in entry.message


def test_equal_pods_are_each_told_to_hold_the_other_back():
    first, second = waiting(read(node("a"), pod("h", on="a", cpu=4), pod("x", cpu=4), pod("y", cpu=4)))
    assert stops(first) == ["hold back the waiting default/y, and stop pod default/h on a"]
    assert stops(second) == ["hold back the waiting default/x, and stop pod default/h on a"]


def test_a_pod_of_a_namespace_that_is_not_shown_is_still_ahead(monkeypatch):
    monkeypatch.setattr(saved.Inventory, "shows", lambda _, namespace: namespace == "default")
    holders = [ranked(name, 9, "a", cpu=2) for name in ("h1", "h2")]
    entry = verdict(node("a"), *holders, ranked("other/vip", 9, cpu=2), ranked("mine", 1, cpu=2))
    assert (entry.ahead, stops(entry)) == (["other/vip"], ["stop pod default/h1 and pod default/h2 on a"])


def test_the_lowest_priority_is_stopped_even_if_that_takes_more_pods():
    holders = ranked("prod", 9, "a", cpu=4), ranked("x", 1, "b", cpu=2), ranked("y", 1, "b", cpu=2)
    entry = mine(node("a"), node("b"), *holders, ranked("mine", 1, cpu=4))
    assert stops(entry) == ["stop pod default/x and pod default/y on b"]


@pytest.mark.parametrize(("least", "expected"), [(0, 1), (1, 0), ("50%", 0)])
def test_no_more_pods_are_stopped_than_a_budget_allows(least, expected):
    holders = [pod(name, on="a", labels={"app": "db"}, cpu=2) for name in "xy"]
    entry = mine(node("a"), *holders, budget("db", {"app": "db"}, minAvailable=least), pod("mine", cpu=4))
    assert len(stops(entry)) == expected


@pytest.mark.parametrize(
    ("holder", "reason"),
    [
        (pod("h", on="a", owner="DaemonSet/agent", cpu=1), "too_large"),
        (pod("h", on="a", owner="Node/a", cpu=1), "too_large"),
        (ranked("h", 2_000_000_000, "a", cpu=1), "full"),
    ],
)
def test_a_daemon_a_static_pod_and_a_critical_pod_are_never_named(holder, reason):
    entry = mine(node("a"), holder, pod("mine", cpu=4))
    assert (entry.reason, entry.holders, stops(entry)) == (reason, None, [])


def test_a_node_that_is_to_be_added_has_room_for_its_daemons():
    entry = mine(node("a"), pod("h", on="a", owner="DaemonSet/agent", cpu="500m", memory="1Gi"), pod("mine", cpu=4))
    assert "3.5 CPU beside its daemons" in entry.message
    assert entry.remedies[-1].startswith("add 1 node with at least 5 CPU, 1 GiB memory")


def test_a_pod_that_is_ahead_may_take_a_new_node_before_its_daemons_do():
    daemon = pod("h", on="a", owner="DaemonSet/agent", cpu=2)
    entry = mine(node("a", cpu=2), daemon, pod("large", cpu=3), pod("mine", cpu=1))
    assert entry.remedies[-1].startswith("add 2 nodes with at least 3 CPU")


def test_a_daemons_pod_is_pinned_to_its_node():
    pin = affinity("nodeAffinity", {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]})
    entry = mine(
        node("a"), node("b"), pod("runner", on="a", cpu=4), pod("mine", owner="DaemonSet/logs", spec=pin, cpu=1)
    )
    assert (entry.reason, entry.remedies) == ("full", ["stop pod default/runner on a"])


@pytest.mark.parametrize(
    ("kind", "remedy"),
    [
        ("StatefulSet", "scale StatefulSet default/app to 0 (which ends default/app-0 on a and default/app-1 on b)"),
        ("Job", "suspend Job default/app (which ends default/app-0 on a and default/app-1 on b)"),
        ("RayCluster", "delete RayCluster default/app (which ends default/app-0 on a and default/app-1 on b)"),
        (
            "ReplicaSet",
            "annotate pod default/app-0 with controller.kubernetes.io/pod-deletion-cost=-1 "
            "and then scale ReplicaSet default/app to 1 (which ends default/app-0 on a)",
        ),
    ],
)
def test_a_pod_that_would_come_back_is_stopped_through_its_owner(kind, remedy):
    replicas = [pod(f"app-{n}", on=name, owner=f"{kind}/app", status=READY, cpu=1) for n, name in enumerate("ab")]
    assert stops(mine(node("a"), node("b", cpu=1), *replicas, pod("mine", cpu=4))) == [remedy]


def test_a_replica_is_not_stopped_to_start_its_sibling():
    entry = verdict(node("a"), pod("x", on="a", owner="ReplicaSet/app", cpu=4), pod("y", owner="ReplicaSet/app", cpu=4))
    assert not stops(entry)


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ({"containers": [container(ports=[{"hostPort": 80}])]},) * 2,
        (affinity("podAntiAffinity", near(HOST, app="x")), {}),
    ],
)
def test_a_pod_whose_presence_is_the_obstacle_is_the_victim(own, other):
    entry = mine(node("a"), pod("h", on="a", labels={"app": "x"}, spec=other), pod("mine", spec=own))
    assert stops(entry) == ["stop pod default/h on a"]


def test_the_pod_that_it_must_be_near_is_no_victim():
    holders = pod("cache", on="a", labels={"app": "x"}, cpu=2), ranked("other", 9, "a", cpu=2)
    entry = mine(node("a"), *holders, pod("mine", spec=affinity("podAffinity", near(HOST, app="x")), cpu=2))
    assert stops(entry) == ["stop pod default/other on a"]


def test_room_that_a_terminating_pod_holds_needs_only_waiting():
    entry = mine(node("a"), terminating(pod("old", on="a", cpu=2)), pod("h", on="a", cpu=2), pod("mine", cpu=2))
    assert stops(entry) == ["wait for terminating pod default/old on a to end"]


def test_nominated_room_is_not_free():
    urgent = ranked("urgent", 9, status={"nominatedNodeName": "a"}, cpu=4)
    snapshot = read(node("a"), terminating(ranked("victim", 1, "a", cpu=2)), ranked("little", 1, cpu=1), urgent)
    little, first = waiting(snapshot)
    assert (little.reason, stops(little), first.reason, first.remedies) == ("full", [], "preempting", [])
    assert "waits for terminating pod default/victim (priority 1) to end" in first.message
    assert (fit(snapshot, "CPU=1").fits_now, fit(snapshot, "CPU=1", priority=10).fits_now) == (0, 2)


def test_fit_says_whom_it_would_preempt():
    classes = resource("scheduling.k8s.io/v1", "PriorityClass", "urgent", False, value=7)
    holders = ranked("filler", -1, "a", cpu=3), ranked("small", -1, "a", cpu=1), ranked("batch", 5, "b", cpu=4)
    snapshot = read(node("a"), node("b"), *holders, classes)
    assert (fit(snapshot, "CPU=3").answer, fit(snapshot, "CPU=3").victims) == ("preempts", ["default/filler"])
    assert fit(snapshot, "CPU=3", priority=-1).answer == "no"
    assert fit(snapshot, "CPU=3", count=2).answer == "partly"
    assert fit(snapshot, "CPU=3", count=2, priority="urgent").victims == ["default/filler", "default/batch"]


def test_a_class_that_never_preempts_gets_no_room_by_its_priority():
    patient = resource("scheduling.k8s.io/v1", "PriorityClass", "patient", False, value=7, preemptionPolicy="Never")
    assert fit(read(node("a"), pod("h", on="a", cpu=4), patient), "CPU=1", priority="patient").answer == "no"


def test_a_pod_for_a_scheduler_that_nobody_runs_takes_no_room():
    snapshot = read(node("a"), ranked("lost", 9, spec={"schedulerName": "nosuch"}, cpu=4), pod("p", cpu=4))
    assert reasons(snapshot) == [("held", 1), ("fits", 1)]


def test_where_a_rule_is_not_modelled_nobody_is_stopped():
    entry = mine(node("a"), pod("h", on="a", cpu=4), pod("mine", spec={"resourceClaims": [{"name": "x"}]}, cpu=1))
    assert entry.unmodelled and not stops(entry)


@pytest.mark.parametrize(
    ("phase", "reason", "expected"),
    [("Pending", "ImagePullBackOff", "setup_failing"), ("Running", "CrashLoopBackOff", "crashing")],
)
def test_a_pod_that_is_bound_but_stuck_is_said_to_be_and_is_the_first_victim(phase, reason, expected):
    status = {"phase": phase, "containerStatuses": [{"name": "main", "state": {"waiting": {"reason": reason}}}]}
    holders = pod("fine", on="a", gpu=1), pod("stuck", on="a", owner="Job/j", status=status, gpu=1)
    snapshot = read(node("a", gpu=2), *holders, pod("mine", gpu=1))
    stuck, other = waiting(snapshot)
    assert (stuck.reason, snapshot.jobs[0].running) == (expected, 0)
    assert stops(other) == ["suspend Job default/j (which ends default/stuck on a)"]


def test_a_failed_mount_is_read_from_its_event():
    event = resource(
        "v1", "Event", "e", reason="FailedMount", message="no secret", involvedObject={"kind": "Pod", "name": "p"}
    )
    entry = verdict(node("a"), pod("p", on="a", status={"phase": "Pending"}), event)
    assert entry.reason == "setup_failing" and "no secret" in entry.message


def test_a_spread_names_the_domain_and_the_node_that_cause_the_skew():
    tainted = node("b1", {ZONE: "b"}, {"taints": [{"key": "db", "effect": "NoSchedule"}]})
    spec, labels = {"topologySpreadConstraints": [spread(ZONE, app="x")]}, {"app": "x"}
    entry = mine(
        node("a1", {ZONE: "a"}), tainted, pod("x", on="a1", labels=labels), pod("mine", labels=labels, spec=spec)
    )
    assert entry.reason == "no_matching_node"
    assert "b has the fewest (0), but its node b1 has the taint db:NoSchedule" in entry.message
    assert entry.remedies[:2] == ["tolerate db:NoSchedule", f"set nodeTaintsPolicy: Honor on its spread over {ZONE}"]


def test_a_saved_snapshot_gives_the_same_advice():
    holders = [ranked(f"app-{n}", 9, "a", owner="StatefulSet/app", labels={"app": "app"}, cpu=2) for n in range(2)]
    snapshot = read(node("a"), *holders, budget("b", {"app": "app"}, minAvailable=1), ranked("mine", 1, cpu=2))
    again = snapshot_file.read(Document("saved", snapshot_file.to_text(snapshot).encode()))
    assert why_answer(decide(again)).waiting == waiting(snapshot)
    assert stops(waiting(again)[0]) == ["scale StatefulSet default/app to 1 (which ends default/app-1 on a)"]


def test_a_label_names_the_user_of_a_job():
    job = workload("Job", "j", 1, {"suspend": True})
    job["metadata"]["labels"] = {"by": "bob"}
    items = node("a"), job, pod("p", owner="Job/k", labels={"by": "ann"}), pod("bare", labels={"by": "cy"})
    snapshot = saved.read([Document("dump.json", dump(*items).encode())], "by")
    assert {entry.name: entry.user for entry in waiting(snapshot)} == {
        "default/p": "ann",
        "default/bare": "cy",
        "default/j": "bob",
    }


def test_a_pod_that_is_a_job_of_its_own_is_stopped_as_a_pod():
    items = node("a"), pod("hog", on="a", labels={"by": "ann"}, cpu=4), pod("p", cpu=1)
    (entry,) = waiting(saved.read([Document("dump.json", dump(*items).encode())], "by"))
    assert stops(entry) == ["stop pod default/hog (user ann in default) on a"]


@pytest.mark.parametrize(
    "items",
    [
        [pod("p", on="a", cpu=1)],
        [node("a")],
        [node("a", status={"nodeInfo": {"kubeletVersion": "v1.34.0"}}), pod("p", on="a", cpu=1)],
    ],
    ids=["no nodes", "no pods", "one namespace of a real cluster"],
)
@pytest.mark.parametrize("asked", ["CPU=1", "CPU=99"])
def test_without_nodes_or_all_pods_fit_says_neither_yes_nor_no(items, asked):
    answer = fit(read(*items), asked)
    assert answer.answer == "unknown" and "-A" in answer.warnings[0]
