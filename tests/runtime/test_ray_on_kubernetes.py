from collections import defaultdict

import msgspec
import pytest

from roomfor.runtime.ray_on_kubernetes import with_pending_pods
from roomfor.sources.kubernetes.objects import core
from roomfor.sources.kubernetes.reading.inventory import KINDS, Inventory
from tests.rigs.kubernetes import ControlPlane
from tests.rigs.ray import RayCluster
from tests.sources.kubernetes import kueue_manifests as k
from tests.sources.kubernetes.manifests import container, node, pod, waiting
from tests.support import eventually, roomfor_json, snapshot

TAINTED = node("gpu-1", gpu=8, spec={"taints": [{"key": "team", "value": "ml", "effect": "NoSchedule"}]})
RAY = """
nodes: [{name: head, head: true, instance_id: mine-head, resources: {CPU: 1}} MORE]
demands: [{name: train, resources: {GPU: 1, fast: 1}}]
"""
START = r'ulimit -n 65536; ray start --num-cpus=2 --num-gpus=1 --resources="{\"fast\": 1}" --memory=$MEMORY --block'


def ray_pod(name, role="worker", **options):
    labels = {"ray.io/cluster": name.split("-")[0], "ray.io/group": "gpus", "ray.io/node-type": role}
    spec = {"containers": [container(gpu=int(role == "worker")) | {"args": [START]}]}
    return pod(name, labels=labels, spec=spec, **options)


def layered(*pods, more_nodes=""):
    kept = defaultdict(list)
    for item in (TAINTED, *pods):
        kind = next(each for each in KINDS if each.name == item["kind"])
        kept[kind].append(kind.keep(core.decode(msgspec.json.encode(item), kind.type)))
    return with_pending_pods(snapshot(RAY.replace("MORE", more_nodes)), Inventory(kept), 0)


HEAD = ray_pod("mine-head", "head", on="gpu-1")


def test_a_worker_is_sized_by_its_start_command_and_brings_its_pods_reason():
    both = layered(HEAD, ray_pod("mine-w"))
    assert both.nodes[-1].resources.numbers() == {"CPU": 2, "GPU": 1, "fast": 1}
    (task,) = waiting(both, "train")
    assert task.reason == "launching"
    assert "no_matching_node" in task.message and "tolerate team=ml:NoSchedule" in task.message


def test_a_worker_that_kueue_holds_is_explained_down_to_its_quota():
    gated = ray_pod("mine-w", owner="RayCluster/mine")
    gated["spec"]["schedulingGates"] = [{"name": "kueue.x-k8s.io/elastic-job"}]
    queues = k.flavor("any"), k.cluster_queue("ml", k.group(k.quotas("any", gpu=2))), k.local_queue("main", "ml")
    holder = k.admitted(k.job_workload("sweep", gpu=2), "ml", "any")
    held = k.owned(k.waiting_workload("raycluster-mine", "main", k.pod_set(gpu=1)), "RayCluster/mine")
    (task,) = waiting(layered(HEAD, gated, *queues, holder, held), "train")
    assert "ClusterQueue ml is short by 1 GPU" in task.message and "deactivate Job default/sweep" in task.message


def test_another_ray_clusters_workers_are_no_help():
    assert waiting(layered(HEAD, ray_pod("other-w")), "train")[0].reason == "unknown_resource"


def test_where_the_ray_cluster_cannot_be_told_it_says_so():
    both = layered(ray_pod("one-w"), ray_pod("other-w"))
    assert len(both.nodes) == 1 and "default/one or default/other" in both.warnings[0]


@pytest.mark.parametrize("announced", ["instance_id: mine-w", "count: 1"])
def test_a_node_that_the_autoscaler_has_announced_is_not_counted_twice(announced):
    more = f", {{name: coming, type: gpus, state: starting, resources: {{GPU: 1}}, {announced}}}"
    assert [each.name for each in layered(HEAD, ray_pod("mine-w"), more_nodes=more).nodes] == ["head", "mine-w"]


@pytest.mark.real
def test_a_real_task_is_explained_down_to_the_taint_that_keeps_its_worker_pending():
    with ControlPlane(controllers=False) as plane, RayCluster() as ray, ray.driver() as driver:
        plane.create(TAINTED)
        plane.create(ray_pod("mine-w"))
        driver.run("def train(): pass\nwork = ray.remote(num_gpus=1)(train).remote()")

        def task():
            answer = roomfor_json("why", "--ray", ray.address, "--kube", env=ray.env | plane.env)
            return next((entry for entry in answer["waiting"] if "train" in entry["name"]), None)

        entry = eventually(task)
    assert entry["reason"] == "launching"
    assert "mine-w" in entry["message"] and "team=ml:NoSchedule" in entry["message"]
