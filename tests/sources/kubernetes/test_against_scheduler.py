"""Seeded random pods on random nodes: the real scheduler binds exactly those that roomfor says fit."""

import json
import os
import random
import time
from collections import Counter

import pytest

from roomfor.core.placement.room import Room
from tests.rigs.kubernetes import ControlPlane
from tests.sources.kubernetes.manifests import (
    HOST,
    REQUIRED,
    ZONE,
    container,
    namespace,
    node,
    pod,
    read,
    waiting,
)
from tests.support import eventually

pytestmark = pytest.mark.real

CLUSTERS, PODS_EACH = int(os.environ.get("ROOMFOR_TEST_CLUSTERS", 20)), 30
APPS, TEAMS = ["web", "db", "cache"], ["red", "blue"]
TAINTS = [
    ("gpu", "", "NoSchedule"),
    ("team", "a", "NoSchedule"),
    ("team", "b", "NoExecute"),
    ("x", "", "PreferNoSchedule"),
]


def some(rng, choices, chance):
    return [choice for choice in choices if rng.random() < chance]


def random_node(rng, name):
    labels = {ZONE: rng.choice("abc"), "disk": rng.choice(["ssd", "hdd"]), "tier": rng.choice(["1", "5", "10", "x"])}
    taints = [{"key": key, "value": value, "effect": effect} for key, value, effect in some(rng, TAINTS, 0.1)]
    size = {"cpu": rng.choice(["3920m", "8", "16"]), "memory": rng.choice(["8Gi", "16G", "64Gi"])}
    size |= {"pods": rng.choice([3, 6, 110, 110]), "ephemeral-storage": "10Gi"}
    size |= dict(some(rng, [("gpu", rng.choice([1, 4])), ("amd.com/gpu", 2), ("hugepages-2Mi", "8Mi")], 0.35))
    spec = {"taints": taints, "unschedulable": rng.random() < 0.12}
    return node(name, dict(some(rng, labels.items(), 0.85)), spec, **size)


def random_container(rng, name, sidecar=False):
    requests = [("cpu", rng.choice(["100m", "500m", "1", "1.5", "3"])), ("memory", rng.choice(["256Mi", "1G", "5Gi"]))]
    rare = [("gpu", rng.choice([1, 2])), ("amd.com/gpu", 1), ("ephemeral-storage", "6Gi")]
    made = container(name, sidecar, **dict(some(rng, requests, 0.8) + some(rng, rare, 0.04)))
    if rng.random() < 0.12:
        port = {"containerPort": 80, "hostPort": 80, "protocol": rng.choice(["TCP", "TCP", "UDP"])}
        made["ports"] = [port | {"hostIP": rng.choice(["", "", "127.0.0.1", "127.0.0.2"])}] * (name in ("c0", "i0"))
    return made


def random_expression(rng):
    key, operator, values = rng.choice(
        [
            (ZONE, rng.choice(["In", "NotIn"]), rng.sample("abc", rng.randint(1, 2))),
            ("disk", rng.choice(["Exists", "DoesNotExist"]), []),
            ("tier", rng.choice(["Gt", "Lt"]), ["5"]),
        ]
    )
    return {"key": key, "operator": operator, "values": values}


def random_term(rng, own_app):
    app = rng.choice([own_app, rng.choice(APPS)])
    others = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [app]}]}
    selector = rng.choices([{"matchLabels": {"app": app}}, others, {}, None], [12, 2, 1, 1])[0]
    keys = {"matchLabelKeys": ["version"]} if selector is not None and rng.random() < 0.15 else {}
    return {"topologyKey": rng.choice([HOST, ZONE]), "labelSelector": selector} | keys


def random_affinity_term(rng, own_app):
    places = [
        {},
        {"namespaces": TEAMS},
        {"namespaceSelector": {}},
        {"namespaceSelector": {"matchLabels": {"hot": "y"}}},
    ]
    return random_term(rng, own_app) | rng.choices(places, [5, 1, 1, 1])[0]


def random_spread(rng, own_app, key):
    options = [("minDomains", 4), ("nodeAffinityPolicy", "Ignore"), ("nodeTaintsPolicy", "Honor")]
    hard = rng.choices(["DoNotSchedule", "ScheduleAnyway"], [9, 1])[0]
    spread = random_term(rng, own_app) | {
        "topologyKey": key,
        "maxSkew": rng.choice([1, 1, 2]),
        "whenUnsatisfiable": hard,
    }
    return spread | dict(some(rng, options[hard != "DoNotSchedule" :], 0.25))


def random_pod(rng, name, nodes):
    app = rng.choice(APPS)
    tolerable = [
        {"key": "gpu", "operator": "Exists"},
        {"key": "team", "value": rng.choice("ab")},
        {"key": "team", "operator": "Exists", "effect": "NoExecute"},
        {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
    ]
    spec = {
        "containers": [random_container(rng, f"c{n}") for n in range(rng.choice([1, 1, 2]))],
        "initContainers": [random_container(rng, f"i{n}", rng.random() < 0.5) for n in range(rng.choice([0, 0, 1, 3]))],
        "tolerations": some(rng, tolerable, 0.25) + some(rng, [{"operator": "Exists"}], 0.05),
        "nodeSelector": dict(some(rng, [("disk", "ssd"), (ZONE, rng.choice("abc"))], 0.1)),
        "topologySpreadConstraints": [random_spread(rng, app, key) for key in some(rng, [HOST, ZONE], 0.2)],
        "affinity": {},
    }
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [rng.choice(nodes)]}]}
    terms = [{"matchExpressions": [random_expression(rng) for _ in range(rng.randint(0, 2))]} for _ in range(2)]
    if chosen := some(rng, [*terms, by_name], 0.12):
        spec["affinity"]["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": chosen}}
    for kind in some(rng, ["podAffinity", "podAntiAffinity"], 0.15):
        spec["affinity"][kind] = {REQUIRED: [random_affinity_term(rng, app) for _ in range(rng.choice([1, 1, 2]))]}
    if rng.random() < 0.1:
        spec["runtimeClassName"] = "heavy"
    if rng.random() < 0.08:
        spec["containers"], spec["initContainers"] = [container(cpu="100m")], []
        spec["resources"] = {rng.choice(["requests", "limits"]): {"cpu": rng.choice("137"), "memory": "6Gi"}}
    return pod(f"{rng.choice(TEAMS)}/{name}", labels={"app": app, "version": rng.choice("12")}, spec=spec)


def settle(plane, made):
    """The node that the scheduler chose, or None once it has given up."""
    path, deadline = "/api/v1/namespaces/{namespace}/pods/{name}".format(**made["metadata"]), time.monotonic() + 90
    while time.monotonic() < deadline:
        now = plane.get(path)
        if now["status"].get("conditions"):
            return now["spec"].get("nodeName")
        time.sleep(0.005)
    raise AssertionError(f"the scheduler did not try {path}")


def add_resident(plane, rng, name, nodes):
    """A pod that is already on a node: running, finished, terminating, or in the middle of a resize."""
    made = random_pod(rng, name, nodes)
    made["spec"]["nodeName"] = rng.choice(nodes)
    made, fate = plane.create(made), rng.choice(["running", "finished", "terminating", "resizing", "resizing"])
    status = {}
    if fate == "resizing":
        has, allocated = ({"cpu": rng.choice(["100m", "2", "5"])} for _ in range(2))
        first = {"name": made["spec"]["containers"][0]["name"], "image": "app", "imageID": "", "ready": True}
        pending = {"type": "PodResizePending", "status": "True", "reason": rng.choice(["Infeasible", "Deferred"])}
        status["containerStatuses"] = [first | {"resources": {"requests": has}, "allocatedResources": allocated}]
        status["conditions"] = [pending]
    plane.run(made, "Succeeded" if fate == "finished" else "Running", **status)
    if fate == "terminating":
        plane.delete(made, grace_seconds=3600)


def build_cluster(plane, rng, seed):
    for old in plane.get("/api/v1/nodes")["items"]:
        plane.delete(old | {"apiVersion": "v1", "kind": "Node"})
    for team in TEAMS:
        plane.client.request("DELETE", f"/api/v1/namespaces/{team}/pods", params={"gracePeriodSeconds": 0})
    nodes = [f"n{seed}-{n}" for n in range(rng.randint(3, 8))]
    for name in nodes:
        plane.create(random_node(rng, name))
    for n in range(6):
        add_resident(plane, rng, f"r{seed}-{n}", nodes)
    # The scheduler learns of changes in order, so once it uses the last node, it knows of all that came before.
    last = plane.create(node(f"n{seed}-last", pods=1))
    marker = plane.create(pod(f"blue/marker-{seed}", spec={"nodeSelector": {HOST: last["metadata"]["name"]}}))
    eventually(lambda: settle(plane, marker))
    return [*nodes, last["metadata"]["name"]]


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(controllers=False) as plane:
        plane.create(namespace("red", hot="y"))
        plane.create(namespace("blue"))
        heavy = {"handler": "vm", "overhead": {"podFixed": {"cpu": "750m", "memory": "1Gi"}}}
        plane.create({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "heavy"}} | heavy)
        yield plane


def test_the_scheduler_binds_exactly_the_pods_that_fit(plane):
    seen = Counter()
    for seed in range(CLUSTERS):
        rng = random.Random(seed)
        nodes = build_cluster(plane, rng, seed)
        for n in range(PODS_EACH):
            made = random_pod(rng, f"p{seed}-{n}", nodes)
            path = f"/api/v1/namespaces/{made['metadata']['namespace']}/pods"
            admitted = json.loads(plane.client.request("POST", path, made, params={"dryRun": "All"}))
            snapshot = read(*(plane.get(f"/api/v1/{kind}") for kind in ("namespaces", "nodes", "pods")), admitted)
            (ours,) = waiting(snapshot, f"pod/{made['metadata']['name']}")
            chosen = settle(plane, plane.create(made))
            assert (ours.reason == "fits") == bool(chosen), (chosen, ours.message, json.dumps(admitted["spec"]))
            if chosen:
                (demand,) = (each for each in snapshot.demands if each.name == ours.name)
                assert Room.of(snapshot.nodes).copies(demand.need)[nodes.index(chosen)], (chosen, demand)
            else:
                plane.delete(made)
            seen[ours.reason] += 1
    print(f"{seen.total()} answers, none contradicted, {seen['unknown']} unknown: {dict(seen)}")
    assert seen["unknown"] <= 0.05 * seen.total()
    assert 0.25 < seen["fits"] / seen.total() < 0.75
    assert {"no_matching_node", "too_large", "unknown_resource", "unhealthy", "fragmented", "full"} <= seen.keys()
