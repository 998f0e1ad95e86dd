"""Remedies as data. The tests against a real control plane and a real Kueue run the commands."""

import json
import shlex

import pytest
from msgspec.structs import replace

from roomfor.model.kubernetes import KubernetesCluster
from tests.sources.kubernetes import kueue_manifests as k
from tests.sources.kubernetes import manifests as m
from tests.support import ROOT, roomfor, roomfor_json, snapshot


def records(cluster, who=None):
    return {record.action: record for record in m.waiting(cluster, who)[0].remedy_records}


def test_each_remedy_has_a_record_that_says_who_pays():
    (entry,) = roomfor_json("why", "train", "--file", ROOT / "examples/cluster.yaml")["waiting"]
    stop, shrink, add = entry["remedy_records"]
    assert [(each["action"], each["paid_by"], each["starts"]) for each in (stop, shrink, add)] == [
        ("stop", "others", 1),
        ("ask_for_less", "requester", 1),
        ("add_nodes", "operator", 1),
    ]
    assert stop["targets"] == [
        {"kind": "actor", "name": "Embedder", "count": 1, "node": "w1", "job": "02000000", "user": "search-team"}
    ]
    assert (shrink["targets"][0]["to"], add["targets"][0]["name"], add["usd_per_hour"]) == (
        {"CPU": 4, "GPU": 3},
        "gpu4",
        5.672,
    )


def test_the_verbose_form_prints_the_command():
    printed = roomfor("why", "train", "-v", "--file", ROOT / "examples/kubectl.yaml").stdout
    assert "kubectl -n research delete pod/notebook\n" in printed


@pytest.mark.parametrize(
    ("owner", "command"),
    [
        (None, "delete pod/old"),
        ("Deployment/web", "scale deployment/web --replicas=0"),
        ("Job/etl", """patch job/etl --type=merge -p '{"spec": {"suspend": true}}'"""),
        ("RayCluster/ray", "delete raycluster/ray"),
    ],
)
def test_a_victim_is_stopped_through_its_owner_in_the_context_that_was_read(owner, command):
    cluster = m.read(m.node("n", gpu=1), m.pod("ml/old", "n", owner=owner, gpu=1), m.pod("ml/new", gpu=1))
    cluster = replace(cluster, kubernetes=KubernetesCluster(context="prod; id"))
    assert records(cluster)["stop"].command == f"kubectl '--context=prod; id' -n ml {command}"


@pytest.mark.parametrize("name", ["ml/--all", "-A/old", "ml/a,b", "ml/$(id)", "ml/old\n", "old"])
def test_a_name_that_kubernetes_cannot_have_gets_no_command(name):
    cluster = snapshot(f"""scheduler: kubernetes
nodes: [{{name: n, resources: {{GPU: 1}}, available: {{}}}}]
holders: [{{name: {json.dumps(name)}, node: n, resources: {{GPU: 1}}}}]
demands: [{{resources: {{GPU: 1}}}}]""")
    stop = records(cluster)["stop"]
    assert (stop.targets[0].name, stop.command) == (name, None)


def test_a_remedy_that_holds_work_back_has_no_command_for_just_its_other_steps():
    waiting = (m.pod(f"ml/{name}", gpu=1) for name in ("a", "b"))
    stop = records(m.read(m.node("n", gpu=1), m.pod("ml/old", "n", gpu=1), *waiting), "ml/a")["stop"]
    assert ([(each.kind, each.name) for each in stop.targets], stop.command) == (
        [("waiting work", "ml/b"), ("pod", "ml/old")],
        None,
    )


@pytest.mark.parametrize(
    ("hard", "raised"), [({"requests.cpu": "1"}, {"requests.cpu": "2.5"}), ({"cpu": "1", "requests.cpu": "2"}, None)]
)
def test_a_quota_is_raised_under_its_own_key(hard, raised):
    cluster = m.read(m.node("n", cpu=8), m.quota("ml/q", hard), m.workload("Job", "ml/j", 1, cpu="2500m"))
    command = records(cluster)["raise_quota"].command
    assert (command and json.loads(shlex.split(command)[-1])["spec"]["hard"]) == raised


def test_a_workload_is_deactivated_under_its_own_name_and_a_stopped_queue_is_opened():
    items = m.node("n", gpu=8), k.flavor("a"), k.local_queue("ml/main", "team"), k.job_workload("ml/new", gpu=4)
    quota, old = k.group(k.quotas("a", gpu=4)), k.admitted(k.job_workload("ml/old", gpu=4), "team", "a")
    command = records(m.read(*items, k.cluster_queue("team", quota), old))["deactivate_workloads"].command
    assert (
        command
        == """kubectl -n ml patch workloads.kueue.x-k8s.io/job-old --type=merge -p '{"spec": {"active": false}}'"""
    )
    command = records(m.read(*items, k.cluster_queue("team", quota, stopPolicy="Hold")))["open_queue"].command
    assert (
        command
        == """kubectl patch clusterqueues.kueue.x-k8s.io/team --type=merge -p '{"spec": {"stopPolicy": "None"}}'"""
    )
