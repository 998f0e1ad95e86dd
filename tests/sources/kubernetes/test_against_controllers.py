"""Seeded situations in which a controller decides as much as the scheduler, judged by the real ones.

An answer is contradicted if a pod starts that roomfor says cannot, if one that it says fits does not, or if a pod does
not start once the command of its remedy has been run.
"""

import os
import random
import time
from collections import Counter
from contextlib import closing, suppress

import pytest

from roomfor.clients.kubernetes.client import ApiError
from roomfor.sources.kubernetes.source import KubernetesSource
from tests.rigs.kubernetes import ControlPlane
from tests.sources.kubernetes import manifests as m
from tests.support import eventually

pytestmark = [pytest.mark.real, pytest.mark.suite("remedies")]
ROUNDS, SITUATIONS_EACH = int(os.environ.get("ROOMFOR_TEST_ROUNDS", 1)), 16
POD = {"apiVersion": "v1", "kind": "Pod"}
CANNOT_START = {"deadlock", "quota", "too_large", "full", "fragmented"}  # no running pod ends here by itself


class Situation:
    """One namespace, with a node of its own. `arrange` is called once what `__init__` made has settled."""

    def __init__(self, plane, rng, name, **size):
        self.plane, self.rng, self.name = plane, rng, name
        self.here = {"nodeSelector": {m.HOST: name}}
        plane.create(m.namespace(name))
        plane.create(m.node(name, **size))

    def arrange(self):
        pass

    def wake(self):
        """A controller whose pods were refused backs off for ever longer."""


class Rollout(Situation):
    def __init__(self, plane, rng, name):
        replicas, has_port = rng.randint(1, 4), rng.random() < 0.25
        super().__init__(plane, rng, name, gpu=replicas + rng.choice([0, 0, 0, 1]))
        rolling = {"maxUnavailable": rng.choice([0, 0, "25%", 1]), "maxSurge": rng.choice([1, "25%", 2])}
        ports = [{"containerPort": 80, "hostPort": 80}] * has_port
        spec = {"strategy": {"rollingUpdate": rolling}}
        count = 1 if has_port else replicas
        self.deployment = plane.create(
            m.workload("Deployment", f"{name}/web", count, spec, self.here, gpu=1, ports=ports)
        )

    def arrange(self):
        self.plane.patch(self.deployment, {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})


class Drivers(Situation):
    """Pods that own pods, as Spark's drivers do. The garbage collector ends an executor with its driver."""

    def __init__(self, plane, rng, name):
        drivers = rng.randint(1, 3)
        super().__init__(plane, rng, name, cpu=2 * drivers + rng.randint(1, 3))
        self.drivers = [plane.create(m.pod(f"{name}/driver{n}", spec=self.here, cpu=2)) for n in range(drivers)]

    def arrange(self):
        for number, driver in enumerate(self.drivers):
            executor = m.pod(f"{self.name}/executor{number}", spec=self.here, cpu=3)
            owner = {key: driver["metadata"][key] for key in ("name", "uid")}
            executor["metadata"]["ownerReferences"] = [POD | owner | {"controller": True}]
            self.plane.create(executor)


class Autoscaled(Situation):
    """Two Deployments fill the node. A HorizontalPodAutoscaler keeps one of them at its size."""

    def __init__(self, plane, rng, name):
        super().__init__(plane, rng, name, gpu=4)
        for app in ("one", "two"):
            plane.create(m.workload("Deployment", f"{name}/{app}", 2, pod_spec=self.here, gpu=1))
        self.kept = rng.choice(["one", "two"])
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": self.kept}
        spec = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 3}
        plane.create(m.resource("autoscaling/v2", "HorizontalPodAutoscaler", f"{name}/hpa", spec=spec))

    def arrange(self):
        self.plane.create(m.pod(f"{self.name}/train", spec=self.here, gpu=self.rng.randint(1, 3)))


class Refused(Situation):
    """roomfor reads no DaemonSet, so only the refusal shows this work."""

    def __init__(self, plane, rng, name):
        super().__init__(plane, rng, name, cpu=8)
        plane.create(m.quota(f"{name}/cpu", {"requests.cpu": str(rng.randint(1, 2))}))

    def arrange(self):
        eventually(lambda: self.plane.get(f"/api/v1/namespaces/{self.name}/resourcequotas/cpu")["status"])
        made = m.workload("DaemonSet", f"{self.name}/agent", 1, pod_spec=self.here, cpu=self.rng.randint(3, 5))
        del made["spec"]["replicas"]
        self.daemons = self.plane.create(made)

    def wake(self):
        self.plane.patch(self.daemons, {"metadata": {"annotations": {"woken": str(time.time())}}})


def pods_of(plane):
    return [pod | POD for pod in plane.get("/api/v1/pods")["items"]]


def play_kubelet(plane):
    """Starts the pods that are bound and removes those that are deleted. Returns the pods as they were."""
    pods = pods_of(plane)
    for pod in pods:
        with suppress(ApiError):
            if pod["metadata"].get("deletionTimestamp"):
                plane.delete(pod)
            elif pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                plane.run(pod, conditions=[{"type": "Ready", "status": "True"}])
    return pods


def settle(plane):
    before, quiet_since = None, time.monotonic()
    while time.monotonic() - quiet_since < 3:
        now = [pod["metadata"]["resourceVersion"] for pod in play_kubelet(plane)]
        quiet_since = quiet_since if now == before else time.monotonic()
        before = now
        time.sleep(0.2)


def has_started(pods, entry):
    """One of the entry's pods, or for work that had none, any pod of its namespace."""
    namespace = entry.name.partition("/")[0]
    bound = {
        pod["metadata"]["name"]
        for pod in pods
        if pod["metadata"]["namespace"] == namespace and "nodeName" in pod["spec"]
    }
    return bool(bound & set(entry.ids) if entry.ids else bound)


def play_round(plane, source, seed, tally):
    rng, kinds = random.Random(seed), [Rollout, Rollout, Drivers, Drivers, Rollout, Autoscaled, Refused, Drivers]
    situations = {f"s{seed}-{n}": kinds[n % len(kinds)](plane, rng, f"s{seed}-{n}") for n in range(SITUATIONS_EACH)}
    settle(plane)
    for situation in situations.values():
        situation.arrange()
    settle(plane)
    refused = {f"{name}/agent" for name, situation in situations.items() if isinstance(situation, Refused)}
    entries = eventually(
        lambda: (found := m.waiting(source.observe())) and refused <= {e.name for e in found} and found
    )
    settle(plane)
    pods, followed = pods_of(plane), {}
    for entry in entries:
        tally[entry.reason] += 1
        assert entry.reason not in CANNOT_START or not has_started(pods, entry), entry
        name, commands = (
            entry.name.partition("/")[0],
            [one.command for one in entry.remedy_records or () if one.command],
        )
        if isinstance(situations[name], Autoscaled):
            assert not any(f"deployment/{situations[name].kept}" in command for command in commands), entry
        if entry.reason == "fits":
            followed[name] = entry, None
        elif commands:
            followed.setdefault(name, (entry, rng.choice(commands)))
    for _, command in followed.values():
        if command:
            plane.shell(command.replace(" delete pod/", " delete --wait=false pod/"))
            tally["remedies followed"] += 1

    def all_have_started():
        for name in followed:
            situations[name].wake()
        pods = play_kubelet(plane)
        assert not [(entry.name, command) for entry, command in followed.values() if not has_started(pods, entry)]
        return True

    eventually(all_have_started)
    settle(plane)
    all_have_started()  # and have not gone with a victim
    for name in situations:
        plane.delete(m.node(name))
        for path in ("apis/apps/v1/{}/deployments", "apis/apps/v1/{}/daemonsets", "apis/apps/v1/{}/replicasets"):
            plane.client.request("DELETE", "/" + path.format(f"namespaces/{name}"))
        plane.delete(m.namespace(name))
    eventually(lambda: not play_kubelet(plane) and not m.waiting(source.observe()))


@pytest.mark.timeout(300 * ROUNDS)
def test_no_answer_given_with_confidence_is_contradicted():
    tally = Counter()
    with ControlPlane() as plane, closing(KubernetesSource(kubeconfig=str(plane.kubeconfig))) as source:
        for seed in range(ROUNDS):
            play_round(plane, source, seed, tally)
            print(f"after round {seed}: {dict(tally)}", flush=True)
    assert tally["deadlock"] and tally["quota"] and tally["remedies followed"]
    assert tally["unknown"] <= 0.05 * tally.total()
