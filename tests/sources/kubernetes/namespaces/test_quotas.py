import pytest

from roomfor.core.decide import decide
from roomfor.views.queues.answer import queues_answer
from tests.sources.kubernetes.manifests import (
    NVIDIA,
    fit,
    named,
    node,
    pod,
    quota,
    read,
    reasons,
    resource,
    verdict,
    waiting,
    workload,
)

NODE = node("a", cpu=64, gpu=8)
GPUS = f"requests.{NVIDIA}"


@pytest.mark.parametrize("kind", ["Job", "Deployment", "StatefulSet"])
def test_pods_that_a_quota_refuses_are_shown_though_they_do_not_exist(kind):
    entry = verdict(NODE, quota("ml/gpus", {GPUS: "4"}, {GPUS: "3"}), workload(kind, "ml/train", 3, gpu=2))
    assert (entry.name, entry.count, entry.reason) == ("ml/train", 3, "quota")
    assert "raise ResourceQuota ml/gpus by 1 GPU" in entry.remedies[-1]


def test_a_pod_that_exists_has_already_been_admitted():
    assert verdict(NODE, quota("q", {"cpu": "2"}, {"cpu": "2"}), pod("p", cpu=2)).reason == "fits"


def test_a_quota_that_has_not_been_counted_is_counted_from_the_pods():
    entry = verdict(NODE, quota("q", {"pods": "1"}), pod("p", on="a"), workload("Job", "j", 1))
    assert "1 of 1 pods" in entry.message


def test_a_limit_ranges_defaults_count_against_a_quota_on_limits():
    defaults = {"limits": [{"type": "Container", "default": {"memory": "2Gi"}}]}
    limit_range = {"kind": "LimitRange", "metadata": named("defaults"), "spec": defaults}
    entry = verdict(NODE, limit_range, quota("q", {"limits.memory": "1Gi"}, {}), workload("Job", "j", 1, cpu=1))
    assert "Short by 1 GiB limits.memory" in entry.message


@pytest.mark.parametrize(
    ("scope", "binds"),
    [
        ({"scopes": ["NotTerminating", "NotBestEffort"]}, True),
        ({"scopes": ["Terminating"]}, False),
        ({"scopes": ["BestEffort"]}, False),
        (
            {
                "scopeSelector": {
                    "matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["low"]}]
                }
            },
            True,
        ),
        ({"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "DoesNotExist"}]}}, False),
    ],
)
def test_a_quota_binds_only_the_pods_in_its_scope(scope, binds):
    job = workload("Job", "j", 1, pod_spec={"priorityClassName": "low"}, cpu=1)
    assert reasons(read(NODE, quota("q", {"pods": "0"}, {}, **scope), job)) == [("quota", 1)] * binds


def test_a_stalled_rollout_is_shown_though_the_deployment_has_all_its_replicas():
    newest = workload("ReplicaSet", "web-abc", 1, cpu=2)
    newest["metadata"] |= {
        "labels": {"pod-template-hash": "abc"},
        "ownerReferences": [{"kind": "Deployment", "name": "web"}],
    }
    deployment = workload("Deployment", "web", 2, cpu=2) | {"status": {"replicas": 2}}
    snapshot = read(NODE, quota("q", {"cpu": "4"}, {"cpu": "4"}), deployment, newest)
    assert reasons(snapshot, "deploy/web") == [("quota", 1)]


def test_a_suspended_job_is_held_and_a_finished_one_is_gone():
    done = workload("Job", "done", 1, cpu=1) | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}
    entry = verdict(NODE, quota("q", {"cpu": "0"}, {}), done, workload("Job", "paused", 2, {"suspend": True}))
    assert (entry.name, entry.reason, entry.count) == ("default/paused", "held", 2)


def test_a_job_and_a_deployment_of_one_name_stay_apart():
    snapshot = read(NODE, pod("x", owner="Job/same", cpu=1), pod("y", owner="Deployment/same", cpu=1))
    assert [entry.name for entry in waiting(snapshot, "job/same")] == ["default/x"]
    assert len(waiting(snapshot, "default/same")) == 2


def test_a_namespace_is_a_queue_bounded_by_its_tightest_quota():
    quotas = quota("ml/a", {"cpu": "8", "services": "1"}, {}), quota("ml/b", {"requests.cpu": "6", GPUS: "0"}, {})
    pods = pod("ml/runs", on="a", cpu=2), pod("ml/waits", cpu=99)
    (queue,) = read(NODE, *quotas, *pods).queues
    assert (queue.name, queue.maximum.numbers(), queue.used.numbers()) == ("ml", {"CPU": 6, "GPU": 0}, {"CPU": 2})


def test_a_quota_is_judged_even_where_no_node_can_be_seen():
    assert verdict(quota("q", {"cpu": "1"}, {}), workload("Job", "j", 1, cpu=2)).reason == "quota"


def test_queues_why_and_fit_agree_that_a_pending_pod_holds_the_quota():
    zombie = pod("ml/zombie", spec={"nodeSelector": {"pool": "gone"}}, gpu=4)
    snapshot = read(NODE, quota("ml/q", {GPUS: "4"}, {GPUS: "4"}), zombie, workload("Job", "ml/j", 1, gpu=2))
    (queue,) = queues_answer(decide(snapshot, "fast"), "ml").queues
    assert (queue.used["GPU"], queue.free["GPU"], queue.users[0].name) == (4, 0, "pending pod ml/zombie")
    for message in (waiting(snapshot, "job/j")[0].message, fit(snapshot, "GPU=1", queue="ml").waiting[-1].message):
        assert "4 of 4 GPU taken, by pending pod ml/zombie (4 GPU)" in message


def test_a_quota_is_raised_for_all_the_pods_that_it_refuses():
    jobs = workload("Job", "a", 1, cpu=1), workload("Job", "b", 2, cpu=2)
    first, _ = waiting(read(NODE, quota("q", {"cpu": "0"}, {}), *jobs))
    assert first.remedies == ["raise ResourceQuota default/q by 5 CPU"]


def test_a_quota_is_not_raised_for_a_pod_that_another_refused_pod_would_preempt():
    jobs = workload("Job", "mine", 1, cpu=1), workload("Job", "vip", 1, pod_spec={"priority": 9}, cpu=64)
    snapshot = read(NODE, pod("other/h", on="a", cpu=1), quota("q", {"cpu": "0"}, {}), *jobs)
    assert waiting(snapshot, "mine")[0].remedies == []


def limit_range(**item):
    return resource("v1", "LimitRange", "bounds", spec={"limits": [{"type": "Container"} | item]})


@pytest.mark.parametrize(
    ("rule", "reason", "said"),
    [
        (limit_range(max={"cpu": "1"}), "too_large", "at most 1 CPU"),
        (limit_range(min={"cpu": "3"}), "held", "less CPU than the minimum"),
        (quota("q", {"requests.memory": "9Gi"}, {}), "held", "memory"),
        (quota("q", {"limits.cpu": "1"}, {}), "quota", "1 limits.cpu"),
    ],
)
def test_why_and_fit_agree_on_what_the_api_server_refuses(rule, reason, said):
    job = workload("Job", "j", 1, cpu=2)
    job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "2"}
    snapshot = read(NODE, rule, job)
    for answer in (waiting(snapshot)[0], fit(snapshot, "CPU=2", queue="default").waiting[-1]):
        assert answer.reason == reason and said in answer.message


def test_the_api_servers_own_refusal_wins_over_the_quota():
    subject = {"kind": "Job", "name": "j"}
    event = resource("v1", "Event", "e", reason="FailedCreate", message="a webhook denied it", involvedObject=subject)
    entry = verdict(NODE, quota("q", {"cpu": "1"}, {}), workload("Job", "j", 1, cpu=2), event)
    assert (entry.reason, entry.remedies) == ("held", []) and "a webhook denied it" in entry.message


def test_a_deployment_that_carries_a_failure_waits_though_its_replicasets_were_not_read():
    said = "exceeded quota: q, requested: cpu=3, used: cpu=2, limited: cpu=4"
    status = {"replicas": 2, "conditions": [{"type": "ReplicaFailure", "status": "True", "message": said}]}
    entry = verdict(
        NODE, quota("q", {"cpu": "4"}, {"cpu": "2"}), workload("Deployment", "web", 2, cpu=1) | {"status": status}
    )
    assert entry.reason == "quota" and "Short by 1 CPU" in entry.message


def advice_beside_a_backlog(*items, holder="ml/h", owner=None):
    """For a pod that needs the room of one of two holders, on a full node."""
    holders = pod(holder, on="a", owner=owner, cpu=2), pod("ml/vip", on="a", spec={"priority": 9}, cpu=2)
    (entry,) = waiting(read(node("a"), *holders, *items, pod("mine", cpu=2)), "mine")
    return entry


@pytest.mark.parametrize(
    ("holder", "hard", "cpu", "is_ahead"),
    [("ml/h", 4, 2, True), ("web/h", 2, 2, False), ("ml/h", 3, 2, False), ("ml/h", 4, 1, True)],
)
def test_pods_that_a_quota_refuses_are_ahead_if_the_victim_gives_them_enough_quota(holder, hard, cpu, is_ahead):
    backlog = quota("ml/q", {"cpu": str(hard)}), workload("Job", "ml/backlog", 50, cpu=cpu)
    entry = advice_beside_a_backlog(*backlog, holder=holder)
    assert entry.ahead == (["ml/backlog"] if is_ahead else None)
    assert (entry.remedies[0] == f"stop pod {holder} (priority 0) on a") is not is_ahead


def test_only_as_many_refused_pods_are_ahead_as_the_victims_quota_lets_in():
    spare = pod("web/spare", on="a", cpu=2)
    items = node("a", gpu=1), pod("ml/h", on="a", cpu=2, gpu=1), spare, quota("ml/q", {"cpu": "2"})
    (entry,) = waiting(read(*items, workload("Job", "ml/backlog", 50, cpu=1), pod("mine", cpu=2, gpu=1)), "mine")
    assert entry.remedies[0] == "stop pod ml/h and pod web/spare on a"


def test_refused_pods_of_the_victims_owner_go_with_it():
    entry = advice_beside_a_backlog(quota("ml/q", {"cpu": "4"}), workload("Job", "ml/j", 5, cpu=2), owner="Job/j")
    assert (entry.ahead, entry.remedies[0]) == (None, "suspend Job ml/j (which ends ml/h on a; priority 0)")


@pytest.mark.parametrize(("said", "ahead"), [("exceeded quota: q", ["ml/j"]), ("a webhook denied it", None)])
def test_a_pod_that_a_quota_refused_but_now_has_room_for_is_ahead(said, ahead):
    subject = {"kind": "Job", "name": "j", "namespace": "ml"}
    event = resource("v1", "Event", "ml/e", reason="FailedCreate", message=said, involvedObject=subject)
    assert advice_beside_a_backlog(quota("ml/q", {"cpu": "9"}), workload("Job", "ml/j", 1, cpu=2), event).ahead == ahead
