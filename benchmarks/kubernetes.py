"""Time and memory of `roomfor why` on a dump at Kubernetes's stated limits: 5,000 nodes and 150,000 pods.

    python benchmarks/kubernetes.py

The cluster is generated from a seed, and written as `kubectl get -o json` writes it. Beside roomfor runs the
least that a script of one's own would do: `json.load` of the same file. Exits with 1 if a target is missed.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import textwrap
from collections import Counter
from pathlib import Path

ROOMFOR = Path(sys.executable).with_name("roomfor")
MOST_CPU_SECONDS, MOST_EXTRA_BYTES, MOST_GROWTH = 10, 1.5 * 2**30, 12
PODS_PER_NODE, WAITING_SHARE = 30, 0.02
MOMENT = "2026-01-05T10:00:00Z"
ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def node(index):
    name, gpu = f"node-{index}", index % 5 == 0
    size = {"cpu": "63500m", "memory": "250Gi", "ephemeral-storage": "500Gi", "pods": "110"}
    size |= {"nvidia.com/gpu": "8"} if gpu else {}
    labels = {HOST: name, ZONE: "abc"[index % 3], "node.kubernetes.io/instance-type": "gpu" if gpu else "general"}
    ready = {"type": "Ready", "status": "False" if index % 499 == 1 else "True", "lastHeartbeatTime": MOMENT}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "creationTimestamp": MOMENT},
        "spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}] if gpu else []},
        "status": {
            "allocatable": size,
            "capacity": size,
            "conditions": [ready],
            "images": [{"names": [f"registry.example/app-{n}@sha256:{n:064}"], "sizeBytes": 10**8} for n in range(20)],
        },
    }


def template(rng, app, waiting):
    """Waiting pods are mostly too large for what is left, and a third of them have rules about other pods."""
    cpu = rng.choice(["2", "16", "32", "48", "96"] if waiting else ["250m", "500m", "1", "2", "3", "4"])
    requests = {"cpu": cpu, "memory": f"{rng.randrange(256, 12000)}Mi"}
    tolerations = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("not-ready", "unreachable")
    ]
    if waiting and rng.random() < 0.3:
        requests["nvidia.com/gpu"] = rng.choice(["1", "4", "8", "16"])
        tolerations.append({"key": "nvidia.com/gpu", "operator": "Exists"})
    main = {
        "name": "main",
        "image": f"registry.example/{app}:1.0",
        "args": ["--port=8080", "--verbose"],
        "env": [{"name": f"SETTING_{n}", "value": "some value"} for n in range(3)],
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": requests, "limits": requests},
        "volumeMounts": [{"name": "api", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
    }
    volumes = [{"name": "api", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}]
    spec = {"containers": [main], "tolerations": tolerations, "volumes": volumes, "schedulerName": "default-scheduler"}
    if rng.random() < 0.2:
        proxy = {"name": "proxy", "restartPolicy": "Always", "resources": {"requests": {"cpu": "100m"}}}
        spec["initContainers"] = [proxy]
    own, draw = {"labelSelector": {"matchLabels": {"app": app}}}, rng.random()
    if draw < 0.15:
        spec["affinity"] = {"podAntiAffinity": {REQUIRED: [own | {"topologyKey": HOST}]}}
    elif draw < 0.33:
        spread = {"topologyKey": rng.choice([ZONE, HOST]), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [own | spread]
    return spec


def pod(app, namespace, index, spec, node_name):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{app}-5d8f7", "controller": True}
    metadata = {
        "name": f"{app}-5d8f7-{index}",
        "namespace": namespace,
        "labels": {"app": app, "pod-template-hash": "5d8f7", "team": namespace},
        "ownerReferences": [owner],
        "creationTimestamp": f"2026-01-05T09:{index % 60:02}:00Z",
        "uid": f"{index:032}",
    }
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "Insufficient cpu."}
    status = {"phase": "Pending", "conditions": [refused]}
    if node_name:
        kinds = ("Initialized", "Ready", "ContainersReady", "PodScheduled")
        resources = spec["containers"][0]["resources"]
        running = {"name": "main", "ready": True, "state": {"running": {"startedAt": MOMENT}}, "resources": resources}
        status = {
            "phase": "Running",
            "conditions": [{"type": kind, "status": "True", "lastTransitionTime": MOMENT} for kind in kinds],
            "containerStatuses": [running | {"allocatedResources": resources["requests"]}],
        }
        spec = spec | {"nodeName": node_name}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


def items(nodes):
    rng, pods = random.Random(1), nodes * PODS_PER_NODE
    yield from map(node, range(nodes))
    index, running = 0, pods - round(pods * WAITING_SHARE)
    while index < pods:
        app, namespace, waiting = f"app-{index}", f"team-{rng.randrange(nodes // 25)}", index >= running
        spec = template(rng, app, waiting)
        for _ in range(min(rng.choice([1, 2, 5, 10, 30]), (pods if waiting else running) - index)):
            yield pod(app, namespace, index, spec, None if waiting else f"node-{index % nodes}")
            index += 1


def write_dump(path, nodes):
    with path.open("w") as file:
        file.write('{\n    "apiVersion": "v1",\n    "items": [\n')
        for position, item in enumerate(items(nodes)):
            file.write(",\n" * bool(position) + textwrap.indent(json.dumps(item, indent=4), " " * 8))
        file.write('\n    ],\n    "kind": "List"\n}\n')


def measure(command, output):
    """CPU seconds and peak resident bytes."""
    with output.open("w") as file:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=file).pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def run(folder, nodes):
    dump, answer = folder / "dump.json", folder / "answer.json"
    write_dump(dump, nodes)
    peer = measure([sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", dump], answer)
    ours = measure([ROOMFOR, "why", "--file", dump, "--json"], answer)
    waiting, size = json.loads(answer.read_text())["waiting"], dump.stat().st_size
    assert sum(entry["count"] for entry in waiting) == round(nodes * PODS_PER_NODE * WAITING_SHARE)
    print(f"{nodes:,} nodes, {nodes * PODS_PER_NODE:,} pods, {size / 2**20:,.0f} MiB")
    print(f"  {len(waiting):,} entries: {dict(Counter(entry['reason'] for entry in waiting))}")
    for name, (seconds, peak) in (("roomfor why", ours), ("json.load alone", peer)):
        print(f"  {name:16} {seconds:5.1f} s of CPU, {(peak - size) / 2**20:6,.0f} MiB beyond the file")
    return ours[0], ours[1] - size


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=5000)
    nodes = parser.parse_args().nodes
    with tempfile.TemporaryDirectory() as folder:
        (tenth, _), (seconds, extra) = run(Path(folder), nodes // 10), run(Path(folder), nodes)
    print(f"Ten times the cluster takes {seconds / tenth:.1f} times as long.")
    if seconds >= MOST_CPU_SECONDS or extra >= MOST_EXTRA_BYTES or seconds > MOST_GROWTH * tenth:
        sys.exit("A target was missed: under 10 s, under 1.5 GiB beyond the file, at most 12 times as long.")


if __name__ == "__main__":
    main()
