"""The real Karpenter with its own fake cloud, on a control plane. `boot` stands in for the new nodes' kubelets."""

import json
from contextlib import suppress

from roomfor.clients.kubernetes.client import ApiError
from tests.rigs.ray import free_port
from tests.sources.kubernetes import manifests as m
from tests.support import ROOT, require

HOME = ROOT / ".rigs" / "karpenter"
ZONES = ("zone-a", "zone-b", "zone-c")
TYPES = {  # with their prices
    "cpu-4": (m.amounts(cpu=4, memory="16Gi"), 0.2),
    "cpu-16": (m.amounts(cpu=16, memory="64Gi"), 0.8),
    "gpu-1": (m.amounts(cpu=8, memory="32Gi", gpu=1), 1.2),
    "gpu-4": (m.amounts(cpu=48, memory="192Gi", gpu=4), 5.7),
    "gpu-8": (m.amounts(cpu=96, memory="768Gi", gpu=8), 16.3),
}
_NOT_READY = "node.kubernetes.io/not-ready"


def start_karpenter(plane):
    """It listens on every address, which in the tests' network is only loopback."""
    require((HOME / "bin" / "kwok").exists(), "Karpenter: run tests/rigs/install_karpenter.sh")
    plane.kubectl("apply", "--server-side", "-f", HOME / "config/charts/crds", "-f", HOME / "config/apis/crds")
    plane.wait_for_definitions()
    plane.create(m.resource("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", "default", False))
    catalogue, health = plane.folder / "instance-types.json", free_port()
    catalogue.write_text(json.dumps([_on_offer(name, *offer) for name, offer in TYPES.items()]))
    flags = f"--health-probe-port={health} --metrics-port={free_port()} --batch-idle-duration=500ms"
    command = [HOME / "bin/kwok", "--disable-leader-election=true", "--instance-types-file-path", catalogue]
    plane.start("karpenter", [*command, *flags.split()])
    plane.wait_for("karpenter", lambda: plane.answers(f"http://127.0.0.1:{health}/readyz"))


def claims(plane):
    """With the capacity that a real cloud gives. The fake one gives the pods' requests, and limits count that."""
    found = plane.get("/apis/karpenter.sh/v1/nodeclaims")["items"]
    for claim in found:
        if "providerID" in claim.get("status", {}):
            capacity = {"pods": "110"} | TYPES[claim["metadata"]["labels"][m.INSTANCE_TYPE]][0]
            if claim["status"]["capacity"] != capacity:
                claim["status"]["capacity"] = capacity
                plane.patch(claim, {"status": {"capacity": capacity}}, "status")
    return found


def boot(plane):
    """One step of every new node and of every bound pod. It returns the pods."""
    nodes = {node["metadata"]["name"]: node for node in plane.get("/api/v1/nodes")["items"]}
    for claim in claims(plane):
        if node := nodes.get(claim.get("status", {}).get("nodeName")):
            with suppress(ApiError):  # it has changed meanwhile, and the next step sees that
                _boot(plane, node | {"apiVersion": "v1", "kind": "Node"}, claim["status"])
    pods = [pod | {"apiVersion": "v1", "kind": "Pod"} for pod in plane.get("/api/v1/pods")["items"]]
    for pod in pods:
        with suppress(ApiError):
            if "deletionTimestamp" in pod["metadata"]:
                plane.delete(pod)
            elif "nodeName" in pod["spec"] and pod["status"]["phase"] == "Pending":
                plane.run(pod)
    return pods


def _boot(plane, node, sizes):
    taints = node["spec"].get("taints", [])
    if not node["status"].get("conditions"):
        status = {"capacity": sizes["capacity"], "allocatable": sizes["allocatable"], "phase": None}
        plane.patch(node, {"status": status | {"conditions": [{"type": "Ready", "status": "True"}]}}, "status")
    elif any(taint["key"] == _NOT_READY for taint in taints):
        kept = [taint for taint in taints if taint["key"] != _NOT_READY]
        version = node["metadata"]["resourceVersion"]
        plane.patch(node, {"metadata": {"resourceVersion": version}, "spec": {"taints": kept}})


def _on_offer(name, resources, price):
    def offering(zone):
        labels = {m.ZONE: zone, "karpenter.sh/capacity-type": "on-demand"}
        return {"Price": price, "Requirements": [m.one_of(key, value) for key, value in labels.items()]}

    kind = {"name": name, "architecture": "amd64", "operatingSystems": ["linux"], "resources": resources}
    return kind | {"offerings": list(map(offering, ZONES))}
