"""The KubeRay provider and the Lease, on a real API server and scheduler."""

import json
import time

import pytest

from roomfor.clients.kubernetes.client import Client
from roomfor.core.scaling.fleet import Launch, Launched, Refused
from roomfor.providers.kuberay.provider import KubeRayProvider
from roomfor.runtime import lease
from tests.rigs.kuberay import Operator, group, install_definition, pod_template, ray_cluster
from tests.rigs.kubernetes import ControlPlane
from tests.rigs.ray import RayCluster
from tests.runtime.autoscaling import Autoscaler
from tests.support import ROOT, eventually, roomfor, roomfor_json

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(controllers=False) as running:
        install_definition(running)
        room = {"cpu": "4", "memory": "16Gi", "pods": "20"}
        running.create(
            {
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": "n"},
                "status": {"allocatable": room, "capacity": room},
            }
        )
        # The role in the manual is the one that is tested.
        role = (ROOT / "docs" / "kuberay.md").read_text().split("```yaml\n")[-1].partition("```")[0]
        running.kubectl("apply", "-f", "-", stdin=role)
        running.kubectl("create", "serviceaccount", "scaler")
        running.kubectl(
            "create", "rolebinding", "scaler", "--role=roomfor-autoscale", "--serviceaccount=default:scaler"
        )
        running.least = running.kubeconfig_of("scaler")
        yield running


@pytest.fixture
def scaling(plane, load):
    """An operator that acts only when told to, and a provider for its cluster."""

    def of(name, *groups, **spec):
        manifest = ray_cluster(name, *(each | {"template": pod_template(64)} for each in groups), **spec)
        return Operator(plane, manifest), KubeRayProvider(
            load(json.dumps(manifest)), Client(kubeconfig=str(plane.least))
        )

    return of


def test_a_launch_counts_before_its_pods_exist_and_its_token_adds_replicas_once(scaling):
    operator, provider = scaling("once", group("g"))
    assert [provider.launch(Launch("t", "g", 2)) for _ in range(2)] == [Launched(2)] * 2
    assert (operator.group("g")["replicas"], [each.state for each in provider.fleet().workers]) == (
        2,
        ["requested"] * 2,
    )
    operator.reconcile()
    assert [each.state for each in provider.fleet().workers] == ["up"] * 2


def test_replicas_stay_within_the_live_bounds_although_the_api_server_would_take_any(scaling):
    operator, provider = scaling("bounds", group("g", minReplicas=1, maxReplicas=2))
    provider.launch(Launch("a", "g", 99))
    assert operator.group("g")["replicas"] == 2
    assert isinstance(provider.launch(Launch("b", "g", 1)), Refused)
    operator.reconcile()
    provider.terminate(provider.fleet().workers)
    assert operator.group("g")["replicas"] == 1


def test_a_change_that_another_made_meanwhile_is_not_overwritten(plane, scaling, monkeypatch):
    operator, provider = scaling("race", group("g"))
    request, interfered = Client.request, []

    def interfering(client, method, *arguments, **options):
        if method == "PATCH" and not interfered:
            patch = '[{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 2}]'
            interfered.append(plane.kubectl("patch", "raycluster", "race", "--type=json", "-p", patch))
        return request(client, method, *arguments, **options)

    monkeypatch.setattr(Client, "request", interfering)
    provider.launch(Launch("t", "g", 1))
    assert operator.group("g")["replicas"] == 3


def test_hosts_come_and_go_in_whole_replicas_and_a_repeated_removal_takes_no_more(scaling):
    operator, provider = scaling("hosts", group("tpu", numOfHosts=4, maxReplicas=2))
    provider.launch(Launch("t", "tpu", 8))
    operator.reconcile()
    workers = provider.fleet().workers
    going = [each for each in workers if each.group == workers[0].group]
    for _ in range(2):
        provider.terminate(going)
        assert (len(going), operator.group("tpu")["replicas"]) == (4, 1)
        operator.reconcile()
    assert {each.id for each in provider.fleet().workers} == {each.id for each in workers if each not in going}
    provider.tend(())
    assert not operator.group("tpu")["scaleStrategy"]["workersToDelete"] and not operator.evicted


def test_rays_own_autoscaler_is_a_rival_while_its_container_runs_even_with_the_flag_off(plane, scaling):
    _, provider = scaling("rival", group("g"), enableInTreeAutoscaling=True)
    (command,) = (line.split(maxsplit=9) for line in provider.fleet().rival.splitlines() if "kubectl" in line)
    plane.kubectl(*command[1:-1], command[-1].strip("'"))
    assert provider.fleet().rival is None
    metadata = {
        "name": "rival-head",
        "namespace": "default",
        "labels": {"ray.io/cluster": "rival", "ray.io/node-type": "head"},
    }
    containers = [{"name": name, "image": "ray"} for name in ("ray", "autoscaler")]
    plane.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers}})
    assert "head pod is replaced" in provider.fleet().rival


def test_the_lease_has_one_holder_and_passes_on_when_that_lapses_or_leaves(plane, monkeypatch):
    monkeypatch.setattr(lease, "_SHORTEST_SECONDS", 2)
    first, second = (
        lease.LeaseLeader(Client(kubeconfig=str(plane.least)), "default", "one", name, 0.1) for name in "ab"
    )
    assert first.other() is None and "Standing by" in second.other()
    time.sleep(2.1)
    assert second.other() is None and "Standing by" in first.other()
    second.close()
    assert first.other() is None


def test_adopts_a_busy_pod_backs_off_an_unschedulable_group_and_scales_back_to_zero(plane):
    groups = group("huge", 8), group("small", 1, replicas=1), group("medium", 2)
    manifest = ray_cluster("live", *groups, autoscalerOptions={"idleTimeoutSeconds": 3})
    manifest["metadata"]["annotations"] = {
        "roomfor/settings": "{unschedulable_seconds: 2, prices: {huge: 1, small: 5, medium: 9}}"
    }
    with (
        RayCluster("--no-monitor", RAY_enable_autoscaler_v2="1") as ray,
        Operator(plane, manifest, ray) as operator,
        ray.driver() as driver,
    ):
        driver.run("""
            @ray.remote(num_cpus=1)
            class Worker:
                def pod(self): import os; return os.environ["RAY_CLOUD_INSTANCE_ID"]
            busy = Worker.remote()
            before = ray.get(busy.pod.remote(), timeout=200)
        """)
        (config := ray.folder / "live.yaml").write_text(plane.kubectl("get", "raycluster", "live", "-o", "yaml"))
        autoscaler = Autoscaler(ray, config, "--kubeconfig", plane.least)
        autoscaler.says("Adopted 1 small node")
        driver.run("more = Worker.options(num_cpus=2, memory=2**29).remote()")
        autoscaler.says("Launching 1 medium node")
        failures = eventually(lambda: roomfor_json("status", env=ray.env)["failures"])
        assert [(each["type"], "Insufficient cpu" in each["reason"]) for each in failures] == [("huge", True)]
        assert "medium" in driver.run("result = ray.get(more.pod.remote(), timeout=200)")
        assert driver.run("result = ray.get(busy.pod.remote()) == before; ray.kill(busy); ray.kill(more)")
        eventually(lambda: not any(operator.pods(each["groupName"]) for each in groups))
        autoscaler.stop()
        assert not operator.evicted and "Problem" not in autoscaler.log

        config.write_text(json.dumps(ray_cluster("absent", group("g"))))
        refused = roomfor("autoscale", "--config", config, "--kubeconfig", plane.least, env=ray.env)
        assert refused.returncode == 1 and "default/absent" in refused.stderr
