"""Seeded random clusters on a real control plane, with a stand-in for the kubelets."""

import itertools
import time
from contextlib import closing, suppress

from roomfor.clients.kubernetes.client import ApiError
from roomfor.core.decide import decide
from roomfor.model.resources import Resources
from roomfor.sources.kubernetes.source import KubernetesSource
from tests.sources.kubernetes import manifests as m
from tests.sources.kubernetes.manifests import HOST, ZONE

TEAMS, CAPPED = ["red", "blue"], "capped"
ACCELERATOR = "npu.example.com"
PRIORITIES = {"low": 10, "mid": 100, "high": 1000, "patient": 5000}
POD = {"apiVersion": "v1", "kind": "Pod"}
PATHS = {
    "Deployment": "/apis/apps/v1/{}deployments",
    "ReplicaSet": "/apis/apps/v1/{}replicasets",
    "StatefulSet": "/apis/apps/v1/{}statefulsets",
    "DaemonSet": "/apis/apps/v1/{}daemonsets",
    "Job": "/apis/batch/v1/{}jobs",
    "PodDisruptionBudget": "/apis/policy/v1/{}poddisruptionbudgets",
    "ResourceQuota": "/api/v1/{}resourcequotas",
    "Pod": "/api/v1/{}pods",
}


def prepare(plane):
    for team in (*TEAMS, CAPPED):
        plane.create(m.namespace(team))
    for team, count in itertools.product(TEAMS, (1, 2)):
        plane.create(m.claim_template(f"{team}/npu-{count}", ACCELERATOR, count))
    for name, value in PRIORITIES.items():
        policy = {"preemptionPolicy": "Never"} if name == "patient" else {}
        plane.create(m.resource("scheduling.k8s.io/v1", "PriorityClass", name, False, value=value, **policy))
    plane.create(m.device_class(ACCELERATOR))
    plane.create(m.storage_class("local", "kubernetes.io/no-provisioner"))


def some(rng, choices, chance):
    return [choice for choice in choices if rng.random() < chance]


def _is_counted(snapshot):
    """A quota's figure is too high for a moment after two pods have raced for it."""
    return all(
        Resources.total((each.used, 1) for each in quota.held_by) == quota.used
        for quota in snapshot.quotas
        if len(quota.held_by) < 5
    )


class BusyCluster:
    def __init__(self, plane, rng, seed):
        self.plane, self.rng = plane, rng
        self._names = (f"s{seed}x{n}" for n in itertools.count())
        self._clear()
        self.nodes = []
        for _ in range(rng.randint(2, 4)):
            taints = some(rng, [{"key": "team", "value": "a", "effect": "NoSchedule"}], 0.2)
            labels = {ZONE: rng.choice("ab"), "disk": rng.choice(["ssd", "hdd"])}
            size = {"cpu": rng.choice([8, 16]), "memory": "32Gi", "gpu": rng.choice([0, 4, 4, 8])}
            self.add_node(labels, {"taints": taints}, rng.choice([0, 2]), **size)
        for _ in range(rng.randint(0, 2)):
            spec = {
                "tolerations": [{"operator": "Exists"}],
                "priorityClassName": "patient",
                "terminationGracePeriodSeconds": 0,
            }
            daemons = m.workload("DaemonSet", f"red/{self.name()}", 1, pod_spec=spec, cpu=rng.choice(["250m", "1"]))
            del daemons["spec"]["replicas"]
            plane.create(daemons)
        plane.create(m.quota(f"{CAPPED}/cap", {"requests.cpu": str(rng.randint(2, 6))}))
        self.settle()
        for _ in range(3 * len(self.nodes)):
            self.submit()
        self.settle()
        if rng.random() < 0.3:
            plane.patch(m.node(rng.choice(self.nodes)), {"spec": {"unschedulable": True}})

    def name(self):
        return next(self._names)

    def add_node(self, labels, spec, accelerators, **size):
        name = self.name()
        if accelerators:
            self.plane.create(m.device_slice(name, ACCELERATOR, accelerators))
        self.plane.create(m.node(name, labels, spec, **size))
        self.plane.create(m.attach_limit(name, self.rng.choice([1, 2, 8])))
        self.nodes.append(name)

    def submit(self):
        """A bare pod or a workload, some with a disruption budget."""
        rng, name = self.rng, self.name()
        kind = rng.choices(["Pod", "Deployment", "StatefulSet", "Job"], [6, 3, 1, 1])[0]
        team = CAPPED if kind == "Deployment" and rng.random() < 0.25 else rng.choice(TEAMS)
        size = {"cpu": rng.choice([1, 2, 3, 4, 6]), "memory": rng.choice(["1Gi", "4Gi", "12Gi"])}
        size |= dict(some(rng, [("gpu", rng.choice([1, 2, 4]))], 0.4))
        ports = some(rng, [{"containerPort": 80, "hostPort": 80}], 0.12)
        # A Job waits long before it replaces a pod that was preempted, so no Job's is.
        priority = "patient" if kind == "Job" else rng.choices(list(PRIORITIES), [4, 4, 2, 1])[0]
        spec = self._constraints(name) | {"priorityClassName": priority, "terminationGracePeriodSeconds": 0}
        spec["containers"] = [m.container(ports=ports, **size)]
        if kind == "Pod":
            spec |= self._attachments(team, name)
            self.plane.create(m.pod(f"{team}/{name}", labels={"app": name, "tier": rng.choice("ab")}, spec=spec))
        else:
            own = {"podManagementPolicy": "Parallel"} if kind == "StatefulSet" else {}
            self.plane.create(m.workload(kind, f"{team}/{name}", rng.randint(1, 3), own, spec))
        if rng.random() < 0.2:
            self.plane.create(m.budget(f"{team}/{name}", {"app": name}, minAvailable=rng.choice([1, 1, 2])))

    def _constraints(self, name):
        rng = self.rng
        choices = [
            {"nodeSelector": rng.choice([{"disk": "ssd"}, {ZONE: rng.choice("ab")}])},
            {"tolerations": [{"key": "team", "operator": "Exists"}]},
            {"topologySpreadConstraints": [m.spread(rng.choice([ZONE, HOST]), app=name)]},
            m.affinity("podAntiAffinity", m.near(HOST, **rng.choice([{"app": name}, {"tier": "a"}]))),
        ]
        return {key: value for each in some(rng, choices, 0.15) for key, value in each.items()}

    def _attachments(self, team, name):
        rng, kind = self.rng, self.rng.choices(["none", "zonal", "local", "devices"], [6, 2, 1, 2])[0]
        if kind == "zonal":
            self.plane.create(m.volume(name, ZONE, rng.choice("ab"), claimRef={"namespace": team, "name": name}))
            self.plane.create(m.claim(f"{team}/{name}", volumeName=name))
        elif kind == "local":
            labels = {"for": name}
            disk = m.volume(name, HOST, rng.choice(self.nodes), storageClassName="local")
            self.plane.create(disk | {"metadata": {"name": name, "labels": labels}})
            self.plane.create(m.claim(f"{team}/{name}", storageClassName="local", selector={"matchLabels": labels}))
        return {"none": {}, "devices": m.claiming(f"npu-{rng.choice([1, 2])}")}.get(kind, m.mounting(name))

    def listed(self, kind):
        return self.plane.get(PATHS[kind].format(""))["items"]

    def report(self):
        with closing(KubernetesSource(kubeconfig=str(self.plane.kubeconfig))) as source:
            return decide(source.observe(), "fast")

    def settle(self, seconds=60):
        """Until no pod has changed for a moment, and roomfor expects none to. Returns its report."""
        deadline, before = time.monotonic() + seconds, None
        while True:
            pods = self.listed("Pod")
            is_busy = sum(map(self._play_kubelet, pods))
            now = {pod["metadata"]["uid"]: pod["spec"].get("nodeName") for pod in pods}
            is_late = time.monotonic() > deadline
            if is_late or (now == before and not is_busy and self._controllers_are_done()):
                report = self.report()
                passing = ("fits", "preempting", "starting", "unknown")  # the last until the scheduler tries again
                expected = [each for each in report.verdicts if each.reason in passing]
                if is_late or (not expected and _is_counted(report.snapshot)):
                    return report
                self.wake_controllers()
            before = now
            time.sleep(0.15)

    def wake_controllers(self):
        """A ReplicaSet whose pods were refused backs off for ever longer."""
        for each in self.listed("ReplicaSet"):
            if each["metadata"]["namespace"] == CAPPED:
                change = {"metadata": {"annotations": {"woken": self.name()}}}
                self.plane.patch(each | {"apiVersion": "apps/v1", "kind": "ReplicaSet"}, change)

    def _play_kubelet(self, pod):
        """True while the pod is in flux."""
        status = pod["status"]
        if pod["metadata"].get("deletionTimestamp"):
            return True
        if not pod["spec"].get("nodeName"):
            return not status.get("conditions")
        if status["phase"] == "Pending":
            with suppress(ApiError):  # it may just have been preempted
                self.plane.run(pod | POD, conditions=[{"type": "Ready", "status": "True"}])
        return status["phase"] == "Pending"

    def _controllers_are_done(self):
        owners = (
            each
            for kind in ("Deployment", "StatefulSet", "DaemonSet", "PodDisruptionBudget")
            for each in self.listed(kind)
        )
        return all(each["status"].get("observedGeneration") == each["metadata"]["generation"] for each in owners)

    def _clear(self):
        delete = self.plane.client.request
        for path, team in itertools.product(PATHS.values(), (*TEAMS, CAPPED)):
            delete(
                "DELETE",
                path.format(f"namespaces/{team}/"),
                params={"gracePeriodSeconds": 0, "propagationPolicy": "Background"},
            )
        for path in ("/api/v1/nodes", f"/apis/{m.DRA}/resourceslices", "/apis/storage.k8s.io/v1/csinodes"):
            delete("DELETE", path)
