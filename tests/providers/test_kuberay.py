"""The KubeRay provider and the Lease, under KubeRay's real operator on a real control plane."""

import contextlib
import json
import os
import random
import shlex
import time

import pytest

from roomfor.clients.kubernetes.client import ApiError, Client
from roomfor.core.scaling.fleet import Launch, Launched, Refused
from roomfor.providers.base import ProviderError
from roomfor.providers.kuberay.provider import KubeRayProvider
from roomfor.runtime import lease
from tests.rigs.kuberay import Kubelet, Operator, group, pod_template, ray_cluster
from tests.rigs.kubernetes import ControlPlane
from tests.rigs.ray import RayCluster
from tests.runtime.autoscaling import Autoscaler
from tests.support import ROOT, eventually, roomfor, roomfor_json

pytestmark = [pytest.mark.real, pytest.mark.suite("kuberay")]

SEEDS = int(os.environ.get("ROOMFOR_TEST_SEEDS", 2))
API = "/apis/ray.io/v1/namespaces/default"


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as running:
        room = {"cpu": "1000", "memory": "1000Gi", "pods": "1000", "example.com/a": "1000", "example.com/b": "1000"}
        room["example.com/c"] = "1000"
        status = {"allocatable": room, "capacity": room}
        running.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}, "status": status})
        # The role in the manual is the one that is tested.
        role = (ROOT / "docs" / "kuberay.md").read_text().split("```yaml\n")[-1].partition("```")[0]
        running.kubectl("apply", "-f", "-", stdin=role)
        running.kubectl("create", "serviceaccount", "scaler")
        running.kubectl(
            "create", "rolebinding", "scaler", "--role=roomfor-autoscale", "--serviceaccount=default:scaler"
        )
        running.least = running.kubeconfig_of("scaler")
        with (
            Operator(running, "--feature-gates=RayMultiHostIndexing=true") as running.operator,
            Kubelet(running) as running.kubelet,
        ):
            yield running


class Scaled:
    """A Ray object that has been applied, and a provider for it."""

    def __init__(self, plane, load, manifest):
        self.plane, self.manifest, self.name = plane, manifest, manifest["metadata"]["name"]
        plane.client.request("POST", f"{API}/{manifest['kind'].lower()}s", manifest)
        if manifest["kind"] != "RayCluster":
            self.name = eventually(self._owned_cluster)
        self.config = load(json.dumps(manifest))
        self.restart()

    def restart(self):
        self.provider = KubeRayProvider(self.config, Client(kubeconfig=str(self.plane.least)))

    def spec(self):
        return self.plane.get(f"{API}/rayclusters/{self.name}")["spec"]

    def group(self, index=0):
        return self.spec()["workerGroupSpecs"][index]

    def pods(self, node_type="worker"):
        selector = f"ray.io/cluster={self.name},ray.io/node-type={node_type}"
        listed = self.plane.get(f"/api/v1/namespaces/default/pods?labelSelector={selector}")["items"]
        return {each["metadata"]["name"]: {"apiVersion": "v1", "kind": "Pod"} | each for each in listed}

    def workers(self, state="up"):
        return [each for each in self.provider.fleet().workers if each.state == state]

    def running(self, count):
        def check():
            workers = self.provider.fleet().workers
            assert [each.note for each in workers if each.state != "terminating"] == ["pod running"] * count
            return True

        eventually(check)
        return self.workers()

    def evict(self, name, *, stuck=False):
        if stuck:
            self.plane.kubelet.stuck.add(name)
        self.plane.client.request("DELETE", f"/api/v1/namespaces/default/pods/{name}")

    def follow(self, steps):
        for line in steps.splitlines():
            if line.startswith("  kubectl"):
                self.plane.kubectl(*shlex.split(line)[1:])

    def _owned_cluster(self):
        names = (each["metadata"]["name"] for each in self.plane.get(f"{API}/rayclusters")["items"])
        return next((name for name in names if name.startswith(f"{self.name}-")), None)


@pytest.fixture
def scaled(plane, load):
    """No test may make the operator pick a pod."""
    made = []

    def of(manifest):
        made.append(Scaled(plane, load, manifest))
        return made[-1]

    yield of
    for each in made:
        plane.kubelet.stuck.clear()
        plane.client.request("DELETE", f"{API}/{each.manifest['kind'].lower()}s/{each.manifest['metadata']['name']}")
        assert not plane.operator.picks(each.name)


def set_quota(plane, resource, amount):
    hard = {f"requests.example.com/{resource}": str(amount)}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": resource, "namespace": "default"}}
    try:
        plane.patch(quota, {"spec": {"hard": hard}})
    except ApiError:
        plane.create(quota | {"spec": {"hard": hard}})
    eventually(lambda: plane.get(f"/api/v1/namespaces/default/resourcequotas/{resource}")["status"].get("hard") == hard)


def under_quota(name, resource, **fields):
    return group(name, template=pod_template(1, **{f"example.com/{resource}": "1"}), **fields)


def test_a_token_adds_replicas_once_and_within_the_live_bounds(scaled):
    cluster = scaled(ray_cluster("once", group("g", minReplicas=1, maxReplicas=4)))
    assert [cluster.provider.launch(Launch("t", "g", 2)) for _ in range(2)] == [Launched(2)] * 2
    assert cluster.group()["replicas"] == len(cluster.provider.fleet().workers) == 3
    assert cluster.provider.launch(Launch("a", "g", 99)) == Launched(1)
    assert isinstance(cluster.provider.launch(Launch("b", "g", 1)), Refused)
    cluster.provider.terminate(cluster.running(4))
    assert cluster.group()["replicas"] == 1


def test_the_operator_does_pick_a_live_pod_when_replicas_leaves_out_a_terminating_one(plane, load):
    """What the other tests must never see, and so the proof that they could see it."""
    cluster = Scaled(plane, load, ray_cluster("naive", group("g", replicas=3)))
    cluster.evict(cluster.running(3)[0].id, stuck=True)
    plane.kubectl(
        "patch",
        "raycluster",
        "naive",
        "--type=json",
        "-p",
        '[{"op": "add", "path": "/spec/workerGroupSpecs/0/replicas", "value": 2}]',
    )
    eventually(lambda: plane.operator.picks("naive"))


def test_a_pod_stuck_in_terminating_costs_no_live_worker_and_is_replaced_only_once(scaled):
    cluster = scaled(ray_cluster("stuck", group("g", replicas=3)))
    stuck, idle, busy = cluster.running(3)
    cluster.evict(stuck.id, stuck=True)
    cluster.provider.terminate([idle])
    eventually(lambda: cluster.pods().keys() == {stuck.id, busy.id})
    cluster.provider.launch(Launch("t", "g", 1))
    assert busy.id in [each.id for each in cluster.running(2)] and cluster.group()["replicas"] == 2


def test_a_change_that_another_made_meanwhile_is_not_overwritten(plane, scaled, monkeypatch):
    cluster = scaled(ray_cluster("race", group("g")))
    request, interfered = Client.request, []

    def interfering(client, method, path, *arguments, **options):
        if method == "PATCH" and path.endswith("/race") and not interfered:
            patch = '[{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 2}]'
            interfered.append(plane.kubectl("patch", "raycluster", "race", "--type=json", "-p", patch))
        return request(client, method, path, *arguments, **options)

    monkeypatch.setattr(Client, "request", interfering)
    cluster.provider.launch(Launch("t", "g", 1))
    assert cluster.group()["replicas"] == 3


def test_hosts_come_and_go_in_whole_replicas_and_a_repeated_removal_takes_no_more(scaled):
    cluster = scaled(ray_cluster("hosts", group("tpu", numOfHosts=4, maxReplicas=2)))
    cluster.provider.launch(Launch("t", "tpu", 8))
    workers = cluster.running(8)
    going = [each for each in workers if each.group == workers[0].group]
    for _ in range(2):
        cluster.provider.terminate(going)
        assert (len(going), cluster.group()["replicas"]) == (4, 1)
    eventually(lambda: cluster.pods().keys() == {each.id for each in workers if each not in going})
    cluster.provider.fleet()
    cluster.provider.tend(())
    assert not cluster.group()["scaleStrategy"]["workersToDelete"]


def test_a_quota_refusal_is_reported_at_once_and_withdrawing_it_frees_the_later_groups(plane, scaled, monkeypatch):
    set_quota(plane, "a", 1)
    cluster = scaled(ray_cluster("quota", under_quota("gpu", "a"), group("cpu")))
    cluster.provider.launch(Launch("a", "gpu", 2))
    cluster.provider.launch(Launch("b", "cpu", 1))
    (refused,) = eventually(lambda: len(cluster.pods()) == 1 and cluster.workers("failed"))
    assert refused.type == "gpu" and "KubeRay cannot create its pod: exceeded quota: a" in refused.note
    assert [each.note for each in cluster.workers("requested")] == ["KubeRay's operator is held up by the group gpu"]

    # The worst moment for the quota to rise: after the pods were counted, and before `replicas` is lowered.
    request = Client.request

    def interfering(client, method, path, body=None, **options):
        if method == "PATCH" and "/0/replicas" in str(body):
            set_quota(plane, "a", 2)
            plane.patch(next(iter(cluster.pods().values())), {"metadata": {"labels": {"wake": "operator"}}})
            time.sleep(1)
        return request(client, method, path, body, **options)

    monkeypatch.setattr(Client, "request", interfering)
    cluster.provider.terminate([refused])
    assert sorted(each.type for each in cluster.running(2)) == ["cpu", "gpu"]


def test_a_minimum_that_a_quota_refuses_fails_the_later_groups_at_once_and_starts_when_the_quota_goes(plane, scaled):
    set_quota(plane, "c", 0)
    cluster = scaled(ray_cluster("least", under_quota("gpu", "c", minReplicas=1), group("cpu")))
    eventually(lambda: cluster.workers("failed"))
    cluster.provider.launch(Launch("a", "cpu", 1))
    assert "held up by the group gpu, whose minReplicas" in cluster.workers("failed")[-1].note
    # The operator's pause doubles with each failure, from 5 ms. After 16 it is minutes.
    while plane.operator.failures("least") < 16:
        plane.kubectl("annotate", "--overwrite", "raycluster", "least", f"again={time.time()}")
    time.sleep(3)  # for the pauses that were already set to run out
    plane.kubectl("delete", "resourcequota", "c")

    def round_of_the_scaler():
        cluster.provider.fleet()
        cluster.provider.tend(())
        return len(cluster.pods()) == 2

    eventually(round_of_the_scaler, 45)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_operator_never_picks_a_pod_under_evictions_stuck_pods_quota_refusals_and_kills(
    plane, scaled, monkeypatch, seed
):
    chance, doomed = random.Random(seed), set()
    set_quota(plane, "b", 2)
    cluster = scaled(
        ray_cluster(
            f"seed{seed}", under_quota("gpu", "b", replicas=2, maxReplicas=8), group("cpu", replicas=2, maxReplicas=8)
        )
    )
    request, seen = Client.request, set()

    def disturb(*, quick_evictions):
        pods, roll = sorted(cluster.pods()), chance.random()
        if pods and roll < 0.4:
            doomed.add(name := chance.choice(pods))
            with contextlib.suppress(ApiError):
                cluster.evict(name, stuck=not quick_evictions or chance.random() < 0.5)
        elif roll < 0.6:
            plane.kubelet.stuck.clear()
        else:
            set_quota(plane, "b", chance.randint(0, 6))
        time.sleep(chance.choice((0, 0.1, 0.7)))

    def interfering(client, method, path, *arguments, **options):
        patching = method == "PATCH" and "/rayclusters/" in path
        if patching and chance.random() < 0.4:
            disturb(quick_evictions=False)
        reply = request(client, method, path, *arguments, **options)
        if patching and chance.random() < 0.2:
            raise Killed
        return reply

    with monkeypatch.context() as patched:
        patched.setattr(Client, "request", interfering)
        for step in range(20):
            disturb(quick_evictions=True)
            try:
                workers = [each for each in cluster.provider.fleet().workers if each.state != "terminating"]
                seen |= cluster.pods().keys()
                if chance.random() < 0.5:
                    cluster.provider.launch(Launch(str(step), chance.choice(("gpu", "cpu")), chance.randint(1, 3)))
                else:
                    going = [each for each in workers if chance.random() < (0.9 if each.state == "failed" else 0.3)]
                    doomed.update(each.id for each in going)
                    cluster.provider.terminate(going)
                cluster.provider.tend(())
            except Killed:
                cluster.restart()
            except ProviderError as error:  # the quota's changes can keep the operator writing
                assert error.__cause__.status == 409
    plane.kubelet.stuck.clear()
    assert seen - doomed <= {each.id for each in cluster.workers()}

    def down_to_zero():
        cluster.provider.terminate(cluster.provider.fleet().workers)
        assert not (cluster.pods() or cluster.provider.fleet().workers), plane.get(f"{API}/rayclusters/seed{seed}")
        return True

    eventually(down_to_zero)


def test_the_printed_steps_switch_over_and_back_and_leave_a_head_and_every_worker(plane, scaled):
    manifest = ray_cluster("switch", group("g", replicas=2), enableInTreeAutoscaling=True)
    manifest["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["env"] = [
        {"name": "RAY_enable_autoscaler_v2", "value": "1"}
    ]
    cluster = scaled(manifest)
    workers = cluster.running(2)
    # While the flag is on, the operator tolerates this surplus.
    plane.kubectl(
        "patch",
        "raycluster",
        "switch",
        "--type=json",
        "-p",
        '[{"op": "add", "path": "/spec/workerGroupSpecs/0/replicas", "value": 1}]',
    )

    def head_containers():
        heads = [each for each in cluster.pods("head").values() if "deletionTimestamp" not in each["metadata"]]
        return [container["name"] for head in heads for container in head["spec"]["containers"]]

    there, _, back = cluster.provider.fleet().rival.partition("way back")
    assert "ends all running work" in there
    cluster.follow(there.partition("  kubectl -n default delete")[0])
    assert "delete pod" in cluster.provider.fleet().rival  # the container runs on without the flag
    cluster.follow(cluster.provider.fleet().rival.partition("way back")[0])
    eventually(lambda: head_containers() == ["ray"])
    assert cluster.provider.fleet().rival is None and cluster.running(2) == workers
    cluster.follow(back)
    eventually(lambda: head_containers() == ["ray", "autoscaler"])
    assert cluster.spec()["headGroupSpec"]["template"]["spec"]["containers"][0]["env"][0]["value"] == "1"


def test_a_rayservice_is_scaled_once_its_reset_of_replicas_can_end_no_worker(plane, scaled):
    spec = {"serveConfigV2": "applications: []", "rayClusterConfig": ray_cluster("", group("g", maxReplicas=3))["spec"]}
    cluster = scaled(ray_cluster("served") | {"kind": "RayService", "spec": spec})
    cluster.follow(steps := cluster.provider.fleet().rival)
    assert "patch rayservice served" in steps and cluster.provider.fleet().rival is None
    cluster.provider.launch(Launch("t", "g", 2))
    before = {each.id for each in cluster.running(2)}
    appended = [{"op": "add", "path": "/spec/rayClusterConfig/workerGroupSpecs/-", "value": group("new")}]
    plane.kubectl("patch", "rayservice", "served", "--type=json", "-p", json.dumps(appended))
    assert before < {each.id for each in cluster.running(3)}


def test_the_cluster_of_a_rayjob_is_found_and_scaled(scaled):
    spec = {"entrypoint": "true", "rayClusterSpec": ray_cluster("", group("g"))["spec"]}
    cluster = scaled(ray_cluster("job") | {"kind": "RayJob", "spec": spec})
    assert cluster.provider.fleet().rival is None
    cluster.provider.launch(Launch("t", "g", 1))
    cluster.provider.terminate(cluster.running(1))
    eventually(lambda: not cluster.pods())


@pytest.mark.parametrize(
    ("name", "labels", "spec", "way_out"),
    [
        ("queued", {"kueue.x-k8s.io/queue-name": "main"}, {}, "kueue.x-k8s.io/elastic-job"),
        ("asleep", {}, {"suspend": True}, "Set spec.suspend to false"),
    ],
)
def test_a_cluster_that_must_not_be_scaled_is_refused_with_the_way_out(plane, scaled, name, labels, spec, way_out):
    manifest = ray_cluster(name, group("g"), **spec)
    manifest["metadata"]["labels"] = labels
    config = scaled(manifest).config
    refused = roomfor("autoscale", "--config", config.path, "--kubeconfig", plane.least, "--ray", "127.0.0.1:1")
    assert refused.returncode == 1 and way_out in refused.stderr.partition("Error:")[2]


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


def test_adopts_a_busy_pod_passes_over_groups_that_cannot_start_and_scales_back_to_zero(plane, scaled):
    set_quota(plane, "a", 0)
    over_quota = group("refused", template=pod_template(2, **{"example.com/a": "1"}))
    groups = over_quota, group("huge", 2000), group("small", 1, replicas=1), group("medium", 2)
    manifest = ray_cluster("live", *groups, autoscalerOptions={"idleTimeoutSeconds": 3})
    manifest["metadata"]["annotations"] = {
        "roomfor/settings": "{unschedulable_seconds: 2, prices: {refused: 0.5, huge: 1, small: 5, medium: 9}}"
    }
    with RayCluster("--no-monitor") as ray, ray.driver() as driver:
        plane.kubelet.rays["live"] = ray
        cluster = scaled(manifest)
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
        reasons = {each["type"]: each["reason"] for each in failures}
        assert "Insufficient cpu" in reasons["huge"] and "exceeded quota" in reasons["refused"]
        assert "medium" in driver.run("result = ray.get(more.pod.remote(), timeout=200)")
        assert driver.run("result = ray.get(busy.pod.remote()) == before; ray.kill(busy); ray.kill(more)")
        eventually(lambda: not cluster.pods())
        autoscaler.stop()
        assert "Problem" not in autoscaler.log

        config.write_text(json.dumps(ray_cluster("absent", group("g"))))
        refused = roomfor("autoscale", "--config", config, "--kubeconfig", plane.least, env=ray.env)
        assert refused.returncode == 1 and "default/absent" in refused.stderr
