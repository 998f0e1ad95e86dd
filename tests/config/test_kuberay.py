import json

import pytest

from roomfor import config
from roomfor.core.decide import decide
from roomfor.core.plan import plan_capacity
from roomfor.errors import InputError
from roomfor.views.config import answer
from roomfor.views.plan.answer import plan_answer
from tests.support import shared, snapshot

GIB = 2**30


def manifest(limits=None, requests=None, annotations=None, pod=None, **group):
    container = {"name": "ray", "resources": {"limits": limits or {"cpu": 1}, "requests": requests}}
    group = {"groupName": "g", "template": {"spec": {"containers": [container], **(pod or {})}}} | group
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


def test_a_groups_own_resources_may_use_kubernetes_names(load):
    (group,) = answer(load(manifest(resources={"nvidia.com/gpu": "2", "Memory": "1Gi"}))).node_types
    assert group.resources == {"CPU": 1, "GPU": 2, "memory": GIB}


def only_on(key, value):
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    }


@pytest.mark.parametrize(
    ("clue", "model"),
    [
        ({"labels": {"ray.io/accelerator-type": "A100"}}, "A100"),
        ({"pod": {"nodeSelector": {"cloud.google.com/gke-accelerator": "nvidia-tesla-t4"}}}, "T4"),
        ({"pod": {"nodeSelector": {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}}}, "H100"),
        ({"pod": only_on("karpenter.k8s.aws/instance-gpu-name", "a10g")}, "A10G"),
    ],
)
def test_a_group_with_no_pod_is_launched_for_work_that_names_its_gpu_model(load, clue, model):
    waiting = snapshot(f"demands: [{{resources: {{GPU: 1, 'accelerator_type:{model}': 0.001}}}}]")
    assert plan_capacity(
        config.apply(load(manifest({"cpu": 1, "nvidia.com/gpu": 1}, **clue)), waiting), "fast"
    ).launch == {"g": 1}


def test_a_gpu_of_no_stated_model_gets_a_warning_that_says_what_to_declare(load):
    assert "label such as ray.io/accelerator-type" in load(manifest({"cpu": 1, "nvidia.com/gpu": 1})).warnings[0]


@pytest.mark.parametrize(("selector", "cores"), [({}, 6), ({"node.kubernetes.io/instance-type": "inf1.6xlarge"}, 12)])
def test_neuron_devices_count_as_their_cores(load, selector, cores):
    (group,) = answer(load(manifest({"cpu": 1, "aws.amazon.com/neuron": 3}, pod={"nodeSelector": selector}))).node_types
    assert group.resources["neuron_cores"] == cores


def test_only_one_host_of_a_tpu_slice_has_its_head_resource(load):
    selector = {"cloud.google.com/gke-tpu-accelerator": "tpu-v4-podslice", "cloud.google.com/gke-tpu-topology": "2x2x2"}
    (group,) = answer(
        load(manifest({"cpu": 1, "google.com/tpu": 4}, pod={"nodeSelector": selector}, numOfHosts=2))
    ).node_types
    assert group.first_host == {"TPU-v4-16-head": 1} and "TPU-v4-16-head" not in group.resources


def test_a_suspended_group_is_unavailable_and_its_cap_is_not_to_blame(load):
    suspended = load(manifest(suspend=True, minReplicas=2, maxReplicas=4)).types["g"].offering.node_type
    assert (suspended.unavailable, suspended.min_workers, suspended.max_workers) == ("its group is suspended", 0, 4)


V2_HEAD = {"template": {"spec": {"containers": [{"env": [{"name": "RAY_enable_autoscaler_v2", "value": "1"}]}]}}}
QUEUED, ELASTIC = (
    {"labels": {"kueue.x-k8s.io/queue-name": "q"}},
    {"annotations": {"kueue.x-k8s.io/elastic-job": "true"}},
)
GATED_HEAD = {"template": {"spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/elastic-job"}]}}}


@pytest.mark.parametrize(
    ("metadata", "spec", "warning"),
    [
        (QUEUED, {}, "Kueue admits it at one size"),
        (
            {},
            {"headGroupSpec": {"template": {"metadata": {"labels": {"kueue.x-k8s.io/podset": "head"}}}}},
            "Kueue admits",
        ),
        (QUEUED | ELASTIC, {}, None),
        (QUEUED | ELASTIC | {"uid": "u"}, {}, "feature gate"),
        (QUEUED | ELASTIC | {"uid": "u"}, {"headGroupSpec": GATED_HEAD}, None),
        ({"ownerReferences": [{"kind": "RayService", "name": "chat"}]}, {}, "The RayService chat resets"),
        ({}, {"upgradeStrategy": {"type": "Recreate"}}, "deletes every pod"),
        ({}, {"suspend": True}, "It is suspended"),
        ({}, {"headGroupSpec": V2_HEAD}, "even its head"),
    ],
)
def test_what_makes_scaling_unsafe_is_warned_of(load, metadata, spec, warning):
    written = json.loads(manifest())
    warnings = load(json.dumps(written | {"metadata": metadata, "spec": written["spec"] | spec})).warnings
    assert [warning in each for each in warnings] == ([True] if warning else [])


def test_helm_values_are_recognised_and_the_way_to_a_manifest_is_given(load):
    with pytest.raises(InputError, match="helm template RELEASE kuberay/ray-cluster -f"):
        load("image: {tag: x}\nworker: {maxReplicas: 3}")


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
NEURON = {"accelerator_type:aws-neuron-core": 1}
USERS_FILES = {
    "aibrix-raycluster": [({"CPU": 8, "GPU": 1}, 1, 1)],
    "aioneks-trn1": [({"CPU": 120, "memory": 440 * GIB, "neuron_cores": 32} | NEURON, 2, 2)],
    "aioneks-vllm-inf2": [({"CPU": 30, "memory": 110 * 10**9, "neuron_cores": 2} | NEURON, 1, 3)],
    "awsdoray-efa-template": [({"CPU": 4, "GPU": 1}, 1, 10)],
    "codeflare-all-params": [({"CPU": 8, "GPU": 1, "memory": 16 * 10**9}, 10, 10)],
    "kuberay-historyserver-anchors": [({"CPU": 2, "memory": 2 * 10**9}, 1, 1000)],
    "kuberay-ray-cluster-label-selector": [
        ({"CPU": 2, "memory": 4 * GIB}, 1, 10),
        (SMALL | {"GPU": 1, "accelerator_type:A100": 1}, 0, 10),
        (SMALL, 0, 5),
    ],
    "kuberay-ray-cluster.autoscaler-v2": [(SMALL, 0, 10)],
    "kuberay-ray-cluster.complete": [(SMALL, 1, 10)],
    "kuberay-ray-cluster.external-redis": [(SMALL, 1, 10)],
    "kuberay-ray-cluster.fluentbit": [],
    "kuberay-ray-cluster.kai-gpu-sharing": [(SMALL, 2, None)],
    "kuberay-ray-cluster.tpu-v4-multihost": [
        ({"CPU": 1, "memory": 40 * 10**9, "TPU": 4, "accelerator_type:TPU-V4": 1}, 2, 2)
    ],
    "kuberay-ray-cronjob.sample": [({"CPU": 1}, 1, 5)],
    "kuberay-ray-job.tpu-v6e-256-multihost": [
        ({"CPU": 24, "memory": 200 * 10**9, "TPU": 4, "accelerator_type:TPU-V6E": 1}, 64, 64)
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


def test_nothing_is_planned_for_a_suspended_cluster_and_both_commands_say_why(load):
    loaded = load(manifest().replace('"workerGroupSpecs"', '"suspend": true, "workerGroupSpecs"'))
    plan = plan_answer(decide(config.apply(loaded, snapshot("demands: [{resources: {CPU: 1}}]"))))
    assert not plan.launch and plan.unplaced[0].reason == "scaling_blocked"
    assert all("suspended, so KubeRay runs none" in " ".join(each.warnings) for each in (plan, answer(loaded)))


@pytest.mark.parametrize(("options", "learns"), [({}, True), ({"idleTimeoutSeconds": 60}, False)])
def test_the_idle_time_out_is_learnt_up_to_kuberays_default_unless_one_is_written(load, options, learns):
    cluster = json.loads(manifest())
    cluster["spec"]["autoscalerOptions"] = options
    policy = load(json.dumps(cluster)).policy
    assert (policy.learns_idle_timeout, policy.idle_timeout_minutes) == (learns, 1)
