"""The Helm chart, installed on a real API server.

No kubelet runs, so the test does its part: it starts the pod's command with the pod's variables, volumes and account.
"""

import base64
import json
import os
import subprocess
from contextlib import contextmanager
from importlib.metadata import version

import httpx
import pytest
import yaml

from roomfor.sources.kubernetes.reading.inventory import LIVE_KINDS
from tests.rigs.kuberay import group, install_definition, ray_cluster
from tests.rigs.kubernetes import ControlPlane
from tests.rigs.ray import RayCluster, free_port
from tests.sources.kubernetes.manifests import named, namespace, node, pod, quota, resource, workload
from tests.support import ROOMFOR, ROOT, eventually, roomfor_json

pytestmark = pytest.mark.real

CHART = ROOT / "deploy" / "helm" / "roomfor"
RAY_CLUSTER = ray_cluster("train", group("cpus")) | {"metadata": named("ml/train")}


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(scheduler=False) as plane:
        plane.create(namespace("ops", **{"pod-security.kubernetes.io/enforce": "restricted"}))
        plane.create(namespace("ml"))
        yield plane


def install(plane, release, *values):
    """The pod that its Deployment makes, which the namespace admits only if it is `restricted`."""
    plane.helm("upgrade", "--install", release, CHART, "-n", "ops", *values)
    path = f"/api/v1/namespaces/ops/pods?labelSelector=app.kubernetes.io/instance={release}"
    return eventually(lambda: plane.get(path)["items"])[0]["spec"]


def token_of(plane, secret):
    return base64.b64decode(plane.get(f"/api/v1/namespaces/ops/secrets/{secret}")["data"]["token"]).decode()


@contextmanager
def running(plane, spec, root):
    """Yields the server's address and variables, once every probe passes."""
    (main,), port = spec["containers"], free_port()
    swaps = {"--host=0.0.0.0": "--host=127.0.0.1", f"--port={main['ports'][0]['containerPort']}": f"--port={port}"}
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    for mount in (each for each in main["volumeMounts"] if each["name"] != "tmp"):
        (root / mount["name"]).mkdir()
        swaps[mount["mountPath"]] = str(root / mount["name"])
        if source := volumes[mount["name"]].get("secret"):
            for name, text in plane.get(f"/api/v1/namespaces/ops/secrets/{source['secretName']}")["data"].items():
                (root / mount["name"] / name).write_bytes(base64.b64decode(text))

    def here(text):
        return next((text.replace(old, new) for old, new in swaps.items() if old in text), text)

    env = {"KUBECONFIG": str(plane.kubeconfig_of(spec["serviceAccountName"], "ops")), "HOME": "/nonexistent"}
    for each in main["env"]:
        secret = each.get("valueFrom", {}).get("secretKeyRef")
        env[each["name"]] = token_of(plane, secret["name"]) if secret else here(each["value"])
    address = f"http://127.0.0.1:{port}"
    process = subprocess.Popen([ROOMFOR, *map(here, main["args"])], env=os.environ | env)

    def passes(probe):
        if process.poll() is not None:
            pytest.fail("the container ended")
        try:
            return httpx.get(address + main[probe]["httpGet"]["path"], trust_env=False).is_success
        except httpx.TransportError:
            return False

    try:
        eventually(lambda: all(map(passes, ("startupProbe", "livenessProbe", "readinessProbe"))))
        yield address, env
    finally:
        process.terminate()
        process.wait(60)


def rights(plane, account, space):
    """Beyond those that every account has."""

    def listed(name):
        review = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectRulesReview",
            "spec": {"namespace": space},
        }
        flags = ("-f", "-", "-o", "json", "--validate=false", f"--as=system:serviceaccount:ops:{name}")
        rules = json.loads(plane.kubectl("create", *flags, stdin=json.dumps(review)))["status"]["resourceRules"]
        return {
            (verb, resource, *rule.get("resourceNames", ()))
            for rule in rules
            for verb in rule["verbs"]
            for resource in rule["resources"]
        }

    return listed(account) - listed("default")


def test_the_chart_lints_and_carries_the_packages_version(plane):
    plane.helm("lint", "--strict", CHART)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("roomfor")


def test_the_monitors_role_is_enough_and_only_reads(plane, tmp_path):
    plane.create(node("a"))
    plane.create(quota("ml/none", {"cpu": "0"}))
    eventually(lambda: plane.get("/api/v1/namespaces/ml/resourcequotas/none")["status"])
    with running(plane, install(plane, "roomfor"), tmp_path) as (address, env):
        plane.create(pod("huge", cpu=99))
        plane.create(workload("Job", "ml/refused", 1, cpu=1))

        def explained():
            answer = roomfor_json("why", "--server", address, env=env)
            assert answer["warnings"] == []
            found = {entry["name"]: entry["reason"] for entry in answer["waiting"]}
            return (found.get("default/huge"), found.get("ml/refused")) == ("too_large", "quota")

        eventually(explained)
        groups = {"status": "nodeGroups: [{name: gpu-asg, health: {cloudProviderTarget: 2, maxSize: 2}}]"}
        status = plane.create(resource("v1", "ConfigMap", "kube-system/cluster-autoscaler-status", data=groups))
        (pool,) = eventually(lambda: roomfor_json("status", "--server", address, env=env).get("node_pools"))
        assert (pool["name"], pool["state"]) == ("gpu-asg", "at_limit")
        plane.delete(status)
        assert httpx.get(f"{address}/metrics", trust_env=False).status_code == 401
    granted = rights(plane, "roomfor", "ml")
    read = {(kind.plural,) for kind in LIVE_KINDS} - {("configmaps",)} | {("configmaps", "cluster-autoscaler-status")}
    assert granted == {(verb, *what) for what in read for verb in ("list", "watch")}


def test_an_upgrade_keeps_the_token(plane):
    install(plane, "again")
    before = token_of(plane, "again-roomfor")
    install(plane, "again", "--set", "replicas=2")
    assert token_of(plane, "again-roomfor") == before


def test_the_record_is_on_a_claim_that_outlives_a_change_of_replicas_and_the_release(plane):
    def claims():
        found = plane.get("/api/v1/namespaces/ops/persistentvolumeclaims")["items"]
        alive = (each["metadata"] for each in found if "deletionTimestamp" not in each["metadata"])
        return {each["name"]: each["uid"] for each in alive if "kept" in each["name"]}

    (state,) = (volume for volume in install(plane, "kept")["volumes"] if volume["name"] == "state")
    first = claims()
    assert list(first) == [state["persistentVolumeClaim"]["claimName"]]
    install(plane, "kept", "--set", "replicas=2")
    both = eventually(lambda: len(claims()) == 2 and claims())
    install(plane, "kept", "--set", "replicas=1")
    plane.helm("uninstall", "kept", "-n", "ops")
    assert first.items() < both.items() and claims() == both


def test_a_manifests_secrets_are_only_in_a_secret(plane, tmp_path):
    (tmp_path / "ray.yaml").write_text(
        json.dumps(RAY_CLUSTER | {"metadata": {"name": "a", "annotations": {"k": "hunter2"}}})
    )
    rendered = plane.helm("template", CHART, "--set-file", f"autoscale.manifest={tmp_path}/ray.yaml")
    (data,) = (
        each["data"]
        for each in yaml.safe_load_all(rendered)
        if each["metadata"]["name"].endswith("-manifest") and each["kind"] == "Secret"
    )
    assert "hunter2" not in rendered and b"hunter2" in base64.b64decode(data["raycluster.yaml"])


@pytest.mark.suite("kuberay")
def test_the_autoscalers_role_is_enough_to_take_the_lease_and_scale_its_one_cluster(plane, tmp_path):
    install_definition(plane)
    eventually(lambda: plane.kubectl("apply", "-f", "-", stdin=json.dumps(RAY_CLUSTER)))
    (tmp_path / "raycluster.yaml").write_text(plane.kubectl("get", "raycluster", "train", "-n", "ml", "-o", "yaml"))
    cluster, lease = (
        "/apis/ray.io/v1/namespaces/ml/rayclusters/train",
        "/apis/coordination.k8s.io/v1/namespaces/ml/leases/roomfor-train",
    )
    with RayCluster("--no-monitor") as ray, ray.driver() as driver:
        values = "--set-file", f"autoscale.manifest={tmp_path}/raycluster.yaml", "--set", f"ray.address={ray.address}"
        with running(plane, install(plane, "scaler", *values), tmp_path):
            driver.run("work = [ray.remote(num_cpus=1)(lambda: 0).remote() for _ in range(2)]")
            eventually(lambda: plane.get(cluster)["spec"]["workerGroupSpecs"][0]["replicas"] == 2)
            assert plane.get(lease)["spec"]["holderIdentity"]
    assert not plane.get(lease)["spec"].get("holderIdentity")
    assert rights(plane, "scaler-roomfor", "default") == set()
    assert rights(plane, "scaler-roomfor", "ml") == {
        ("list", "pods"),
        *((verb, "rayclusters", "train") for verb in ("get", "patch")),
        *((verb, "leases", "roomfor-train") for verb in ("get", "update")),
        ("create", "leases"),
    }


@pytest.mark.parametrize("kind", ["RayService", "RayJob"])
def test_the_role_covers_the_clusters_of_a_service_or_a_job(plane, tmp_path, kind):
    (tmp_path / "ray.yaml").write_text(json.dumps({"kind": kind, "metadata": named("ml/chat")}))
    release = kind.lower()
    (main,) = install(plane, release, "--set-file", f"autoscale.manifest={tmp_path}/ray.yaml")["containers"]
    assert "--ray=chat-head-svc.ml.svc:6379" in main["args"]
    assert {each for each in rights(plane, f"{release}-roomfor", "ml") if each[1].startswith("ray")} == {
        ("get", "rayclusters"),
        ("patch", "rayclusters"),
        ("get", f"{release}s", "chat"),
    }


def test_the_packaged_chart_offers_the_alerts_the_dashboard_and_a_scrape_with_the_token(plane, tmp_path):
    plane.helm("package", CHART, "--destination", tmp_path)
    values = (
        "monitoring.serviceMonitor=true,monitoring.rules=true,monitoring.dashboard=true,monitoring.labels.release=p"
    )
    rendered = plane.helm("template", "roomfor", next(tmp_path.glob("*.tgz")), "--set", values)
    made = {each["kind"]: each for each in yaml.safe_load_all(rendered)}
    assert made["PrometheusRule"]["spec"] == yaml.safe_load((ROOT / "monitoring/alerts.yaml").read_text())
    assert made["ConfigMap"]["data"]["roomfor.json"] == (ROOT / "monitoring/grafana.json").read_text()
    monitor, service = made["ServiceMonitor"], made["Service"]
    (endpoint,) = monitor["spec"]["endpoints"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert endpoint["port"] == service["spec"]["ports"][0]["name"] and monitor["metadata"]["labels"]["release"] == "p"
    assert endpoint["authorization"]["credentials"] == {"name": made["Secret"]["metadata"]["name"], "key": "token"}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("kubernetes.watch=false", "nothing to watch"),
        ("autoscale.manifest=kind: RayJob", "must be one RayCluster"),
        ("replica=2", "replica"),
        ("persistence.enabled=no", "persistence"),
        ("agent.enabled=true,ray.address=head:6379", "measures Kubernetes nodes"),
        ("existingClaim=state,replicas=2", "cannot share"),
    ],
)
def test_values_that_cannot_work_are_refused(plane, values, cause):
    with pytest.raises(AssertionError, match=cause):
        plane.helm("template", CHART, "--set", values)
