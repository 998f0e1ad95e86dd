"""Stands in for KubeRay's operator and for the kubelet, on a real control plane. Its pods can be real Ray workers."""

import math
import secrets
import threading

from roomfor.clients.kubernetes.client import ApiError
from tests.support import ROOT, eventually

_REAL_DEFINITION = ROOT.parent / "shared" / "field" / "files" / "kuberay-crd.yaml"
_OPEN_SCHEMA = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
_PLAIN_DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "rayclusters.ray.io"},
    "spec": {
        "group": "ray.io",
        "scope": "Namespaced",
        "names": {"plural": "rayclusters", "kind": "RayCluster"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": _OPEN_SCHEMA}],
    },
}


def install_definition(plane):
    """KubeRay's own, where that third-party file is at hand."""
    if _REAL_DEFINITION.exists():
        plane.kubectl("create", "-f", _REAL_DEFINITION)
    else:
        plane.client.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", _PLAIN_DEFINITION)
    eventually(lambda: "rayclusters" in plane.kubectl("api-resources", "--api-group=ray.io"))


def ray_cluster(name, *groups, **spec):
    head = {"rayStartParams": {}, "template": pod_template(1)}
    spec = {"headGroupSpec": head, "workerGroupSpecs": list(groups), **spec}
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": {"name": name, "namespace": "default"},
        "spec": spec,
    }


def group(name, cpus=1, **fields):
    return {
        "groupName": name,
        "replicas": 0,
        "minReplicas": 0,
        "maxReplicas": 4,
        "template": pod_template(cpus),
    } | fields


def pod_template(cpus):
    limits = {"cpu": str(cpus), "memory": "1Gi"}
    return {"spec": {"containers": [{"name": "ray", "image": "rayproject/ray", "resources": {"limits": limits}}]}}


class Operator:
    """As the real one does with autoscaling off, it deletes surplus pods without asking: those go in `evicted`."""

    def __init__(self, plane, manifest, ray=None):
        self._plane, self._ray, self._name = plane, ray, manifest["metadata"]["name"]
        self._processes, self._stop, self.evicted = {}, threading.Event(), []
        plane.client.request("POST", "/apis/ray.io/v1/namespaces/default/rayclusters", manifest)

    def __enter__(self):
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        eventually(lambda: not self._thread.is_alive())

    def cluster(self):
        return self._plane.get(f"/apis/ray.io/v1/namespaces/default/rayclusters/{self._name}")

    def group(self, name):
        return next(each for each in self.cluster()["spec"]["workerGroupSpecs"] if each["groupName"] == name)

    def pods(self, group_name):
        selector = f"ray.io/cluster={self._name},ray.io/group={group_name}"
        listed = self._plane.get(f"/api/v1/namespaces/default/pods?labelSelector={selector}")["items"]
        return [{"apiVersion": "v1", "kind": "Pod"} | each for each in listed]

    def reconcile(self):
        for spec in self.cluster()["spec"]["workerGroupSpecs"]:
            hosts, doomed = spec.get("numOfHosts", 1), spec.get("scaleStrategy", {}).get("workersToDelete", ())
            pods = self.pods(spec["groupName"])
            staying = [pod for pod in pods if pod["metadata"]["name"] not in doomed]
            wanted = min(max(spec["replicas"], spec["minReplicas"]), spec["maxReplicas"]) * hosts
            self.evicted += [pod["metadata"]["name"] for pod in staying[wanted:]]
            for pod in pods:
                self._kubelet(pod, spec) if pod in staying[:wanted] else self._delete(pod)
            for _ in range(math.ceil((wanted - len(staying)) / hosts)):
                replica = secrets.token_hex(3)
                for host in range(hosts):
                    self._create(spec, replica, host)

    def _run(self):
        while not self._stop.wait(0.3):
            try:
                self.reconcile()
            except ApiError as error:
                if error.status not in (404, 409):
                    raise

    def _create(self, spec, replica, host):
        labels = {"ray.io/cluster": self._name, "ray.io/group": spec["groupName"], "ray.io/node-type": "worker"}
        labels["ray.io/worker-group-replica-name"] = replica
        metadata = {
            "name": f"{self._name}-{spec['groupName']}-{replica}-{host}",
            "namespace": "default",
            "labels": labels,
        }
        self._plane.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec["template"]["spec"]})

    def _kubelet(self, pod, spec):
        name = pod["metadata"]["name"]
        if self._ray and pod["spec"].get("nodeName") and name not in self._processes:
            flags = f"--num-cpus={pod['spec']['containers'][0]['resources']['limits']['cpu']}", f"--memory={2**30}"
            self._processes[name] = self._ray.add_worker(*flags, name=name, type=spec["groupName"])
            self._plane.run(pod)

    def _delete(self, pod):
        if process := self._processes.pop(pod["metadata"]["name"], None):
            self._ray.kill(process)
        self._plane.delete(pod)
