"""KubeRay's real operator on a real control plane, and a stand-in for the kubelet whose pods can be real Ray workers."""

import contextlib
import json
import os
import subprocess
import threading

import httpx

from roomfor.clients.kubernetes.client import ApiError
from tests.rigs.ray import free_port
from tests.support import ROOT, require, wait_for_server

HOME = ROOT / ".rigs" / "kuberay"
_RAY_FLAGS = ("--num-cpus=", "--num-gpus=", "--memory=")


def install_definition(plane, kinds=("rayclusters",)):
    require((HOME / "config").exists(), "KubeRay: run tests/rigs/install_kuberay.sh")
    plane.kubectl("create", *(f"--filename={HOME}/config/crd/bases/ray.io_{kind}.yaml" for kind in kinds))
    plane.wait_for_definitions()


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
        "rayStartParams": {},
        "template": pod_template(cpus),
    } | fields


def pod_template(cpus, **more_limits):
    limits = {"cpu": str(cpus), "memory": "1Gi"} | more_limits
    return {"spec": {"containers": [{"name": "ray", "image": "rayproject/ray", "resources": {"limits": limits}}]}}


class Operator:
    def __init__(self, plane, *flags):
        self._plane, self._flags, self._log = plane, flags, plane.folder / "kuberay.log"

    def __enter__(self):
        install_definition(self._plane, ("rayclusters", "rayjobs", "rayservices"))
        health = f"127.0.0.1:{free_port()}"
        flags = ["--enable-leader-election=false", "--metrics-addr=0", f"--health-probe-bind-address={health}"]
        with self._log.open("w") as log:
            command = [HOME / "bin" / "ray-operator", *flags, *self._flags]
            self._process = subprocess.Popen(command, env=os.environ | self._plane.env, stdout=log, stderr=log)

        def answers():
            with contextlib.suppress(httpx.TransportError):
                return httpx.get(f"http://{health}/readyz", trust_env=False).is_success

        try:
            wait_for_server(self._process, self._log, answers)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def failures(self, cluster_name):
        """How many of its passes over the cluster have ended in an error."""
        entries = [json.loads(line) for line in self._log.read_text().splitlines() if "Reconciler error" in line]
        return sum(each["RayCluster"]["name"] == cluster_name for each in entries)

    def picks(self, cluster_name):
        """Each time that it found more pods than `replicas`, and deleted one of its own choice."""
        entries = [json.loads(line) for line in self._log.read_text().splitlines() if "andomly deleting" in line]
        return [each for each in entries if each["RayCluster"]["name"] == cluster_name]


class Kubelet:
    """Runs each pod that is bound, and ends each that is deleted, unless its name is in `stuck`.

    The workers of a RayCluster that is in `rays` join that Ray, with the flags that the operator gave them.
    """

    def __init__(self, plane):
        self._plane, self._processes, self._stop = plane, {}, threading.Event()
        self.stuck, self.rays = set(), {}

    def __enter__(self):
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def _run(self):
        while not self._stop.wait(0.3):
            for pod in self._plane.get("/api/v1/namespaces/default/pods")["items"]:
                try:
                    self._advance({"apiVersion": "v1", "kind": "Pod"} | pod)
                except ApiError as error:
                    if error.status not in (404, 409):
                        raise

    def _advance(self, pod):
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        name, ray = metadata["name"], self.rays.get(metadata.get("labels", {}).get("ray.io/cluster"))
        if "deletionTimestamp" in metadata:
            if (process := self._processes.pop(name, None)) and ray:
                ray.kill(process)
            if name not in self.stuck:  # as the real one, it reports the end before it lets go
                self._plane.delete(pod) if phase == "Succeeded" else self._plane.run(pod, "Succeeded")
        elif phase == "Pending" and pod["spec"].get("nodeName"):
            if ray and metadata["labels"]["ray.io/node-type"] == "worker":
                flags = [
                    word for word in pod["spec"]["containers"][0]["args"][0].split() if word.startswith(_RAY_FLAGS)
                ]
                self._processes[name] = ray.add_worker(*flags, name=name, type=metadata["labels"]["ray.io/group"])
            self._plane.run(pod)
