import json

import pytest

from roomfor import config
from roomfor.core.plan import plan_capacity
from roomfor.errors import InputError
from roomfor.views.config import answer
from tests.support import shared, snapshot

GIB = 2**30


def manifest(limits=None, requests=None, annotations=None, **group):
    container = {"name": "ray", "resources": {"limits": limits or {"cpu": 1}, "requests": requests}}
    group = {"groupName": "g", "template": {"spec": {"containers": [container]}}} | group
    metadata = {"name": "c", "annotations": annotations}
    return json.dumps(
        {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": metadata, "spec": {"workerGroupSpecs": [group]}}
    )


def test_each_resource_comes_from_resources_then_start_parameters_then_limits_then_requests(load):
    text = manifest(
        {"cpu": 8, "amd.com/gpu": 4, "google.com/tpu": 4},
        {"cpu": 1, "memory": "2Gi", "google.com/tpu": 1},
        resources={"CPU": "3"},
        rayStartParams={"num-cpus": "5", "num-gpus": "2"},
    )
    (group,) = answer(load(text)).node_types
    assert group.resources == {"CPU": 3, "GPU": 2, "memory": 2 * GIB, "TPU": 4}
    assert list(group.origins.values()) == [
        "resources",
        "rayStartParams.num-gpus",
        "limits.google.com/tpu",
        "requests.memory",
    ]


@pytest.mark.parametrize("name", ["nvidia.com/gpu", "amd.com/gpu", "nvidia.com/mig-1g.5gb"])
def test_gpus_of_any_vendor_and_mig_slices_count(load, name):
    assert answer(load(manifest({"cpu": 1, name: 2}))).node_types[0].resources["GPU"] == 2


def test_a_fraction_of_a_cpu_is_rounded_up_as_ray_does_with_a_warning(load):
    loaded = load(manifest({"cpu": "500m"}))
    plan = plan_capacity(config.apply(loaded, snapshot("floor: [{resources: {CPU: 1}, count: 4}]")), "fast")
    assert plan.launch == {"g": 4} and "4 pods hold only 2 real cores" in loaded.warnings[0]


def test_caps_count_hosts_and_not_replicas(load):
    (group,) = answer(load(manifest(minReplicas=1, maxReplicas=2, numOfHosts=4))).node_types
    assert (group.min_workers, group.max_workers, group.hosts) == (4, 8, 4)


@pytest.mark.parametrize("quoted", ['"{\\"a\\": 2}"', "'{\"a\": 2}'", '{"a": 2}'])
def test_custom_resources_are_read_in_any_quoting(load, quoted):
    assert answer(load(manifest(rayStartParams={"resources": quoted}))).node_types[0].resources["a"] == 2


def test_prices_and_the_budget_are_in_an_annotation(load):
    loaded = load(manifest(annotations={"roomfor/settings": "prices: {g: 2}\nmax_usd_per_hour: 10"}))
    assert (answer(loaded).node_types[0].price, loaded.policy.max_usd_per_hour) == (2, 10)


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"maxReplica": 3}, "Did you mean 'maxReplicas'"),
        ({"minReplicas": -1}, "at least 0"),
        ({"minReplicas": 3, "maxReplicas": 2}, "above its maximum"),
        ({"maxReplicas": "${most}"}, "template placeholder"),
        ({"limits": {"cpu": "many"}}, "limits.cpu"),
        ({"rayStartParams": {"resources": "a=2"}}, "not quoted JSON"),
    ],
)
def test_a_mistake_is_named(load, group, message):
    with pytest.raises(InputError, match=message):
        load(manifest(**group))


SMALL = {"CPU": 1, "memory": GIB}
USERS_FILES = {
    "aibrix-raycluster": [({"CPU": 8, "GPU": 1}, 1, 1)],
    "aioneks-trn1": [({"CPU": 120, "memory": 440 * GIB}, 2, 2)],
    "aioneks-vllm-inf2": [({"CPU": 30, "memory": 110 * 10**9, "neuron_cores": 2}, 1, 3)],
    "awsdoray-efa-template": [({"CPU": 4, "GPU": 1}, 1, 10)],
    "codeflare-all-params": [({"CPU": 8, "GPU": 1, "memory": 16 * 10**9}, 10, 10)],
    "kuberay-historyserver-anchors": [({"CPU": 2, "memory": 2 * 10**9}, 1, 1000)],
    "kuberay-ray-cluster-label-selector": [
        ({"CPU": 2, "memory": 4 * GIB}, 1, 10),
        (SMALL | {"GPU": 1}, 0, 10),
        (SMALL, 0, 5),
    ],
    "kuberay-ray-cluster.autoscaler-v2": [(SMALL, 0, 10)],
    "kuberay-ray-cluster.complete": [(SMALL, 1, 10)],
    "kuberay-ray-cluster.external-redis": [(SMALL, 1, 10)],
    "kuberay-ray-cluster.fluentbit": [],
    "kuberay-ray-cluster.kai-gpu-sharing": [(SMALL, 2, None)],
    "kuberay-ray-cluster.tpu-v4-multihost": [({"CPU": 1, "memory": 40 * 10**9, "TPU": 4, "TPU-v4-16-head": 1}, 2, 2)],
    "kuberay-ray-cronjob.sample": [({"CPU": 1}, 1, 5)],
    "kuberay-ray-job.tpu-v6e-256-multihost": [
        ({"CPU": 24, "memory": 200 * 10**9, "TPU": 4, "TPU-v6e-256-head": 1}, 64, 64)
    ],
    "kuberay-ray-job.use-existing-raycluster": "uses an existing cluster",
    "kuberay-ray-service.llm-serve": [({"CPU": 32, "GPU": 4, "memory": 32 * GIB}, 1, 1)],
    "legacy-operator-podtypes": "legacy operator",
}


@pytest.mark.parametrize(("name", "expected"), USERS_FILES.items())
def test_real_users_files_give_their_groups_or_the_cause(name, expected):
    path = shared(f"field/files/kuberay/{name}.yaml")
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            config.load(path)
    else:
        groups = answer(config.load(path)).node_types
        assert [(each.resources, each.min_workers, each.max_workers) for each in groups] == expected
