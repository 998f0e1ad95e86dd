"""Situations that users of Kubernetes have reported, and others of their kinds."""

from pathlib import Path

import pytest
import yaml

from roomfor.core.decide import decide
from roomfor.core.reporting.past_waits import Waits
from roomfor.documents import Document
from roomfor.model.masked import masked
from roomfor.sources import snapshot_file
from roomfor.views.why.answer import why_answer
from roomfor.views.why.text import why_text
from tests.sources.kubernetes.manifests import fit, node, pod, read, reasons, resource, verdict, waiting, workload

CASES = Path(__file__).parent / "cases"
REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/1"}]}


def items(case, *replacements):
    text = (CASES / f"{case}.yaml").read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    return yaml.safe_load(text)["items"]


@pytest.mark.parametrize(
    ("case", "reason", "said", "first_remedy"),
    [
        ("spark-driver", "deadlock", "held by etl/clicks-driver", "delete SparkApplication etl/orders"),
        ("leader-worker", "deadlock", "held by serve/chat-0", "set replicas of serve/chat to 1"),
        ("half-started-job", "deadlock", "16 GPU at once, and the cluster has 8 GPU", "add 1 node"),
        ("rollout-own-gpu", "deadlock", "its rolling update keeps", "set maxUnavailable: 1"),
        ("rollout-own-volume", "setup_failing", "The old pod ml/tracker-66f7c8d59-q7x2m has that on n1", None),
        ("quota-workflow", "quota", "8 of 10 CPU taken, by pod media/transcoder", "raise ResourceQuota"),
        ("quota-pytorchjob", "quota", "3 of 4 GPU taken, by pod vision/notebook", "raise ResourceQuota"),
        ("replica-on-lost-node", "held", "Bring n1 back", None),
        ("init-for-days", "slow_setup", "sim-gpu-worker-m4p7d -c wait-gcs-ready", None),
        ("terminating-for-days", "full", "does not end by itself", "clear terminating pod ml/old-run (3 d past"),
        ("node-on-its-way", "launching", "Cluster Autoscaler says", None),
        ("extender-resource", "unknown", "CardInsufficientMemory", None),
    ],
)
def test_a_reported_case_gets_its_cause_and_keeps_it_when_saved(case, reason, said, first_remedy):
    snapshot = read(*items(case))
    entry = waiting(snapshot)[0]
    assert (entry.reason, said in entry.message) == (reason, True), entry.message
    assert entry.remedies[0].startswith(first_remedy) if first_remedy else not entry.remedies
    assert waiting(snapshot_file.read(Document("saved", snapshot_file.to_text(snapshot).encode())))[0] == entry


@pytest.mark.parametrize(
    ("case", "change", "expected"),
    [
        ("spark-driver", ("{cpu: '3'", "{cpu: '2'"), ["fits", "full"]),
        ("half-started-job", ("training.kubeflow.org/replica-type", "step"), ["full"]),
        ("rollout-own-gpu", ("maxUnavailable: 25%", "maxUnavailable: 1"), ["full"]),
        ("init-for-days", ("startedAt: '2026-03-06T10", "startedAt: '2026-03-10T12"), ["starting"]),
        ("quota-pytorchjob", ("2026-03-10T11:58", "2026-03-10T11:08"), []),
        ("quota-workflow", ("phase: Pending", "phase: Error"), []),
        ("quota-workflow", ("kind: Workflow", "kind: Unheard"), ["quota"]),
        ("replica-on-lost-node", ("spec: {replicas: 1", "spec: {replicas: 0"), []),
        ("node-on-its-way", ("TriggeredScaleUp", "NotTriggerScaleUp"), ["no_pool"]),
    ],
)
def test_a_near_miss_of_a_reported_case_is_told_apart(case, change, expected):
    changed = items(case, change)
    for item in changed:
        if item["kind"] == "Pod" and expected[:1] == ["fits"]:
            item["status"].pop("conditions")
    assert [entry.reason for entry in waiting(read(*changed))] == expected


def test_no_remedy_ends_the_job_that_asks():
    assert [remedy.split()[0] for remedy in waiting(read(*items("leader-worker")), "chat-1-1")[0].remedies] == ["add"]
    entry = verdict(node("a"), pod("driver", on="a", cpu=2), pod("executor", owner="Pod/driver", cpu=3))
    assert (entry.reason, [record.action for record in entry.remedy_records]) == (
        "deadlock",
        ["ask_for_less", "add_nodes"],
    )


def test_a_driver_that_has_an_executor_is_in_no_deadlock():
    executors = [pod("one", on="a", owner="Pod/driver", cpu=2), pod("two", owner="Pod/driver", cpu=2)]
    entry = verdict(node("a"), pod("driver", on="a", cpu=2), *executors)
    assert (entry.reason, "stop" in [record.action for record in entry.remedy_records]) == ("full", False)


def test_a_rollout_that_waits_for_its_old_pods_host_port_is_a_deadlock():
    def replica(template, **more):
        labels, ports = {"pod-template-hash": template}, [{"containerPort": 80, "hostPort": 80}]
        return pod(template, labels=labels, owner=f"ReplicaSet/web-{template}", ports=ports, cpu=1, **more)

    entry = verdict(node("a"), replica("old", on="a"), replica("new"))
    assert (entry.reason, entry.remedy_records[0].targets[0].to) == ("deadlock", "Recreate")


def test_where_the_scheduler_turns_away_what_fits_the_answer_is_unknown_with_both():
    entry = verdict(node("a"), pod("p", cpu=1, status=REFUSED))
    assert (entry.reason, entry.doubt, entry.scheduler_says) == ("unknown", "scheduler_disagrees", "0/1")
    assert "There is room on a" in entry.message


def test_the_schedulers_verdict_is_shown_where_it_agrees_too():
    why = why_answer(decide(read(node("a"), pod("p", cpu=8, status=REFUSED))))
    assert why.waiting[0].reason == "too_large" and 'The scheduler says: "0/1"' in why_text(why)


@pytest.mark.parametrize(
    "sign",
    [
        node("b", {"karpenter.sh/nodepool": "general"}),
        resource("karpenter.sh/v1", "NodePool", "gpu", False),
        resource("v1", "ConfigMap", "kube-system/cluster-autoscaler-status"),
        pod("kube-system/ca", on="a", labels={"app.kubernetes.io/name": "aws-cluster-autoscaler"}),
    ],
)
def test_nothing_is_never_beside_a_node_autoscaler(sign):
    snapshot = read(node("a"), pod("p", cpu=8), sign)
    for entry in (*waiting(snapshot), *fit(snapshot, "CPU=8").waiting):
        assert (entry.reason, entry.doubt, "never" in entry.message) == ("unknown", "nodes_may_come", False)


def test_what_an_autoscaler_says_is_cleared_of_secrets():
    snapshot = masked(read(*items("node-on-its-way", ("[{gpu-pool", "https://ann:hunter2@example.com [{gpu-pool"))))
    assert "hunter2" not in snapshot_file.to_text(snapshot)


def victims(*holders):
    entry = verdict(node("a"), pod("ml/p", cpu=2, spec={"priority": 10, "preemptionPolicy": "Never"}), *holders)
    return [remedy for remedy in entry.remedies if not remedy.startswith(("add", "ask"))]


def test_own_work_is_stopped_before_anothers_of_lower_priority():
    own, other = pod("ml/own", on="a", cpu=2, spec={"priority": 5}), pod("ads/other", on="a", cpu=2)
    assert victims(own, other) == ["stop pod ml/own (priority 5) on a"]


def test_another_teams_work_of_higher_priority_is_no_victim():
    assert victims(pod("ads/other", on="a", cpu=4, spec={"priority": 100})) == []


def test_work_that_an_autoscaler_would_bring_back_is_no_victim():
    replica = pod("ml/web-1", on="a", labels={"pod-template-hash": "x"}, owner="ReplicaSet/web-x", cpu=4)
    target = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}}
    assert victims(replica) != []
    assert victims(replica, resource("autoscaling/v2", "HorizontalPodAutoscaler", "ml/web", spec=target)) == []


def test_a_deletion_comes_after_the_steps_that_can_be_undone():
    holders = [pod("ml/a", on="a", owner="Notebook/n", cpu=1.5), pod("ml/b", on="a", owner="Job/j", cpu=1.5)]
    entry = verdict(node("a", cpu=3), pod("ml/p", cpu=3), *holders)
    assert [step.split()[0] for step in entry.remedies[0].split(", and ")] == ["suspend", "delete"]


def test_a_wait_goes_on_when_kueue_admits_the_job_and_when_one_pod_becomes_two():
    def at(minute, manifest):
        manifest["metadata"]["creationTimestamp"] = f"2026-01-01T00:{minute:02}:00Z"
        return manifest

    template = workload("Job", "a/train", 1, cpu=8)["spec"]["template"]
    queued = at(0, resource("kueue.x-k8s.io/v1beta2", "Workload", "a/w", spec={"podSets": [{"template": template}]}))
    queued["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "train"}]
    admitted = queued | {
        "status": {"conditions": [{"type": t, "status": "True"} for t in ("QuotaReserved", "Admitted")]}
    }
    first, second = (at(9, pod(f"a/train-{number}", owner="Job/train", cpu=8)) for number in range(2))
    waits = Waits()
    for moment, work in enumerate([[queued], [admitted, first], [admitted, first, second]]):
        snapshot = read(node("n"), at(10, pod("clock", on="n")), *work)
        assert [(entry.id, entry.waiting_seconds) for entry in waiting(snapshot)] == [("a/train", 600)]
        waits.observe(snapshot, (), 1000 + moment)
    (wait,) = (episode for episode in waits.take() if episode.is_a_wait)
    assert (wait.since, wait.until, "a/train-0" in wait.names) == (400, 1002, True)


def test_a_partial_reading_never_says_that_nothing_waits():
    snapshot = read(node("a"))
    assert reasons(snapshot) == [] and "Nothing that roomfor can see" in why_text(why_answer(decide(snapshot)))
