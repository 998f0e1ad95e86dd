"""The image and the chart on a real kubelet, used as the docs tell a user to."""

import base64
import json
import re
import shlex
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest
import yaml

from tests.rigs.kubelet import NODE, cluster_with_a_node
from tests.rigs.kuberay import Operator
from tests.rigs.kubernetes import BIN
from tests.rigs.ray import free_port
from tests.sources.kubernetes.manifests import namespace
from tests.support import ROOT, eventually, roomfor, roomfor_json

pytestmark = [pytest.mark.real, pytest.mark.suite("kubelet"), pytest.mark.timeout(1500)]

CHART = ROOT / "deploy" / "helm" / "roomfor"
IMAGE, MIB = "rig.local/roomfor:latest", 2**20
PATIENCE = 300
RAY_ENV = [
    {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": {"name": "ray-token", "key": "token"}}},
    {"name": "RAY_AUTH_MODE", "value": "token"},
    {"name": "RAY_USAGE_STATS_ENABLED", "value": "0"},
]


@pytest.fixture(scope="module")
def plane():
    with cluster_with_a_node("roomfor", "ray") as plane:
        plane.create(namespace("ops", **{"pod-security.kubernetes.io/enforce": "restricted"}))
        plane.create(namespace("agents"))
        eventually(lambda: plane.kubectl("get", "serviceaccount", "default"))
        yield plane


def install(plane, space, *values):
    image = "image.repository=rig.local/roomfor,image.tag=latest"
    plane.helm("upgrade", "--install", "roomfor", CHART, "-n", space, "--set", image, *values)


def pods(plane, space, selector):
    found = plane.get(f"/api/v1/namespaces/{space}/pods?labelSelector={selector}")["items"]
    return {pod["metadata"]["name"]: pod for pod in found if "deletionTimestamp" not in pod["metadata"]}


def account_of(plane, space, selector):
    chosen = ("-n", space, "-l", selector)
    described = plane.kubectl("describe", "pods", *chosen)[-2000:]
    return described + plane.kubectl("logs", *chosen, "--all-containers", "--prefix", "--ignore-errors")


def kill(plane, space, name):
    """With no time to give up its Lease."""
    killed = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "autoscale" in process.cmdline() and process.environ().get("HOSTNAME") == name:
                process.kill()
                killed += 1
    assert killed == 1
    plane.kubectl("delete", "pod", name, "-n", space, "--wait=false")


def ready(plane, space, selector="app.kubernetes.io/name=roomfor", count=1, besides=()):
    def names():
        found = pods(plane, space, selector)
        conditions = {
            name: {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
            for name, pod in found.items()
        }
        up = [name for name in found if conditions[name].get("Ready") == "True" and name not in besides]
        assert len(up) == count, account_of(plane, space, selector)
        return sorted(up)

    return eventually(names, PATIENCE)


@contextmanager
def forwarded(plane, space, target, *, with_token=True):
    """As Helm's notes say. Yields a function that runs a command with --server, and gives its JSON."""
    port, env = free_port(), {}
    if with_token:
        secret = plane.get(f"/api/v1/namespaces/{space}/secrets/roomfor")
        env["ROOMFOR_TOKEN"] = base64.b64decode(secret["data"]["token"]).decode()
    command = [BIN / "kubectl", "--kubeconfig", plane.kubeconfig, "-n", space, "port-forward", target, f"{port}:8266"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as forward:
        try:
            eventually(lambda: plane.answers(f"http://127.0.0.1:{port}/readyz"))
            yield lambda *arguments: roomfor_json(*arguments, "--server", f"127.0.0.1:{port}", env=env)
        finally:
            forward.terminate()


def start_pod(plane, name, command, image="rig.local/base:latest", init=None, **limits):
    def container(name, command):
        resources = {"limits": limits, "requests": {"cpu": "10m"}}
        return {
            "name": name,
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "command": command,
            "resources": resources,
        }

    spec = {"containers": [container("main", command)], "initContainers": [container("prepare", init)] if init else []}
    metadata = {"name": name, "namespace": "default", "labels": {"name": name}}
    return plane.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec | {"terminationGracePeriodSeconds": 0}}
    )


def test_the_monitor_explains_pods_that_are_really_stuck_and_keeps_its_record_through_a_new_pod_and_an_upgrade(plane):
    install(plane, "ops")
    (first,) = ready(plane, "ops")
    stuck = {
        "no-image": ("setup_failing", "image cannot be pulled"),
        "bad-init": ("crashing", "container prepare"),
        "crash": ("crashing", "exit code 3"),
        "greedy": ("crashing", "OOMKilled"),
    }
    made = [
        start_pod(plane, "no-image", ["true"], image="127.0.0.1:1/missing:1"),
        start_pod(plane, "bad-init", ["sleep", "inf"], init=["false"]),
        start_pod(plane, "crash", ["sh", "-c", "exit 3"]),
        start_pod(plane, "greedy", ["python", "-c", "b'x' * 2**30"], memory="40Mi"),
    ]
    with forwarded(plane, "ops", "service/roomfor") as ask:

        def is_explained():
            answer = ask("why")
            found = {entry["name"].removeprefix("default/"): entry for entry in answer["waiting"]}
            for name, (reason, words) in stuck.items():
                assert name in found and found[name]["reason"] == reason and words in found[name]["message"], (
                    name,
                    found,
                )
            return answer["warnings"] == []

        eventually(is_explained, PATIENCE)
        before = eventually(lambda: (cost := ask("cost"))["observed_seconds"] > 5 and cost)
    for pod in made:
        plane.delete(pod)

    plane.kubectl("delete", "pod", first, "-n", "ops")
    (second,) = ready(plane, "ops", besides=[first])
    install(plane, "ops", "--set", "podAnnotations.changed=yes")
    ready(plane, "ops", besides=[second])
    with forwarded(plane, "ops", "service/roomfor") as ask:
        after = ask("cost")
        assert after["since"] == before["since"] and after["cpu_hours"] >= before["cpu_hours"] > 0
        # A pod's first reading books nothing.
        eventually(lambda: ask("cost")["cpu_hours"] > after["cpu_hours"], PATIENCE)
        assert ask("why", "--at", before["until"])["waiting"]
    plane.helm("uninstall", "roomfor", "-n", "ops")


def test_measured_use_of_the_node_and_of_a_limited_pod_agrees_with_the_kubelet(plane):
    install(plane, "agents", "--set", "agent.enabled=true")
    load = "held = b'x' * (300 * 2**20)\nwhile True: pass"
    limited = start_pod(plane, "limited", ["python", "-c", load], image=IMAGE, cpu="250m", memory="600Mi")
    ready(plane, "agents"), ready(plane, "default", "name=limited")

    def kubelets():
        return plane.get(f"/api/v1/nodes/{NODE}/proxy/stats/summary")

    with forwarded(plane, "agents", "service/roomfor") as ask:

        def node_agrees():
            (node,) = ask("snapshot")["nodes"]
            ours, theirs = node.get("measured"), kubelets()["node"]
            assert ours and ours["memory"]["used"] == pytest.approx(theirs["memory"]["workingSetBytes"], rel=0.05)
            capacity = plane.get(f"/api/v1/nodes/{NODE}")["status"]["capacity"]
            assert (f"{ours['memory']['limit'] // 1024}Ki", ours["cpu"]["limit"]) == (
                capacity["memory"],
                int(capacity["cpu"]),
            )
            assert ours["cpu"]["used"] == pytest.approx(theirs["cpu"]["usageNanoCores"] / 1e9, abs=0.15)
            return ours, theirs

        print("node:", *eventually(node_agrees, PATIENCE))

    def pod_agrees():
        ours = json.loads(plane.kubectl("exec", "limited", "--", "roomfor", "node", "--json"))
        (theirs,) = (pod["containers"][0] for pod in kubelets()["pods"] if pod["podRef"]["name"] == "limited")
        assert (ours["memory"]["limit"], ours["cpu"]["limit"]) == (600 * MIB, 0.25)
        # The command that measures is in the container too, and the kubelet's figure may be from before it.
        assert ours["memory"]["used"] == pytest.approx(theirs["memory"]["workingSetBytes"], abs=40 * MIB)
        assert ours["cpu"]["used"] == pytest.approx(theirs["cpu"]["usageNanoCores"] / 1e9, abs=0.06)
        return ours, theirs

    print("pod:", *eventually(pod_agrees, PATIENCE))
    plane.delete(limited)
    plane.helm("uninstall", "roomfor", "-n", "agents")


def ray_cluster():
    """With Ray's own autoscaler, and the sidecar that docs/deploy.md gives."""

    def template(memory, *more):
        resources = {"limits": {"cpu": "2", "memory": memory}, "requests": {"cpu": "50m"}}
        ray = {
            "name": "ray",
            "image": "rig.local/ray:latest",
            "imagePullPolicy": "Never",
            "resources": resources,
            "env": RAY_ENV,
        }
        return {"spec": {"containers": [ray, *more], "terminationGracePeriodSeconds": 1}}

    documented = re.search(r"```yaml\n(- name: roomfor\n.*?)```", (ROOT / "docs/deploy.md").read_text(), re.DOTALL)
    sidecar = yaml.safe_load(documented[1])[0] | {"image": IMAGE, "imagePullPolicy": "Never"}
    small = {
        "resources": {"requests": {"cpu": "10m"}},
        "idleTimeoutSeconds": 10,
        "env": RAY_ENV,
        "imagePullPolicy": "Never",
    }
    head = {"num-cpus": "0", "memory": "100000000"}
    spec = {
        "enableInTreeAutoscaling": True,
        "autoscalerOptions": small,
        "headGroupSpec": {"rayStartParams": head, "template": template("3Gi", sidecar)},
        "workerGroupSpecs": [
            {
                "groupName": "large",
                "replicas": 0,
                "minReplicas": 0,
                "maxReplicas": 4,
                "rayStartParams": {},
                "template": template("2Gi"),
            }
        ],
    }
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": {"name": "train", "namespace": "default"},
        "spec": spec,
    }


# Each task needs most of a worker's memory, is not tried again, and ends once the test lets it.
DRIVER = """
import ray, time
from ray.experimental import internal_kv
ray.init(address="auto", log_to_driver=False)

@ray.remote(num_cpus=0, memory=1500 * 2**20, max_retries=0)
def work():
    while not internal_kv._internal_kv_get(b"may end"):
        time.sleep(0.5)
    return ray.get_runtime_context().get_node_id()

tasks = [work.remote() for _ in range(COPIES)]
input()
internal_kv._internal_kv_put(b"may end", b"yes")
print("nodes:", len(set(ray.get(tasks))))
"""


@contextmanager
def working(plane, head, copies):
    """The tasks must end well, each on a worker of its own."""
    command = [BIN / "kubectl", "--kubeconfig", plane.kubeconfig, "exec", "-i", head, "-c", "ray", "--", "python", "-c"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*command, DRIVER.replace("COPIES", str(copies))], **pipes) as driver:
        try:
            yield
            printed = driver.communicate("\n", timeout=PATIENCE)[0]
            assert f"nodes: {copies}" in printed, printed
        finally:
            driver.kill()


def test_kuberay_is_switched_over_scaled_from_zero_through_the_leaders_death_and_switched_back(plane, tmp_path):
    def new_head(*earlier):
        return ready(plane, "default", "ray.io/node-type=head", besides=earlier)[0]

    def workers():
        return sorted(pods(plane, "default", "ray.io/node-type=worker"))

    def follow(steps):
        for line in (line for line in map(str.strip, steps.splitlines()) if line.startswith("kubectl ")):
            plane.kubectl(*shlex.split(line)[1:])

    def save():
        (tmp_path / "cluster.yaml").write_text(plane.kubectl("get", "raycluster", "train", "-o", "yaml"))
        return tmp_path / "cluster.yaml"

    for space in ("default", "ops"):
        plane.kubectl("create", "secret", "generic", "ray-token", "-n", space, f"--from-literal=token={'5' * 32}")
    with Operator(plane) as operator:
        eventually(lambda: plane.try_to_create(ray_cluster()))
        first = new_head()
        refusal = roomfor(
            "autoscale", "--config", save(), "--ray", "127.0.0.1:1", "--state-dir", tmp_path, env=plane.env
        )
        there, _, back = refusal.stderr.partition("Keep the way back")
        follow(there)
        head = new_head(first)

        install(
            plane,
            "ops",
            "--set-file",
            f"autoscale.manifest={save()}",
            "--set",
            "replicas=2",
            "--set-json",
            f"env={json.dumps(RAY_ENV[:1])}",
        )
        replicas = ready(plane, "ops", count=2)
        (planned,) = roomfor_json("config", "check", save())["node_types"]

        def leader():
            return (
                plane.get("/apis/coordination.k8s.io/v1/namespaces/default/leases/roomfor-train")["spec"].get(
                    "holderIdentity"
                )
                or ""
            )

        with working(plane, head, copies=2), forwarded(plane, "default", head, with_token=False) as ask_sidecar:
            launched = eventually(lambda: len(workers()) == 2 and workers(), PATIENCE)
            (leading,) = (name for name in replicas if leader().startswith(name))
            kill(plane, "ops", leading)

            def both_run():
                snapshot = ask_sidecar("snapshot")
                assert workers() == launched
                return len(snapshot.get("holders", ())) == 2 and snapshot

            joined = [node for node in eventually(both_run, PATIENCE)["nodes"] if not node.get("head")]
            assert [node["resources"]["memory"] for node in joined] == [planned["resources"]["memory"]] * 2
        assert set(workers()) <= set(launched)
        eventually(lambda: workers() == [], PATIENCE)
        assert operator.picks("train") == []

        plane.helm("uninstall", "roomfor", "-n", "ops", "--wait")
        follow(back)
        with working(plane, new_head(head), copies=1):
            eventually(workers, PATIENCE)
