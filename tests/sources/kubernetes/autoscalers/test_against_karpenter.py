"""Seeded random pools and pods, judged by the real Karpenter.

Many small clusters share one control plane: the pools and pods of each have one value of the label `cell`, and roomfor
is shown one cell at a time. Each step asks `fit` about a pod, submits it, asks `why`, and follows a remedy.
"""

import copy
import dataclasses
import os
import random
import time
from collections import Counter
from contextlib import closing

import pytest

from roomfor.model.reasons import Group, Reason
from roomfor.sources.kubernetes.reading import inventory as kinds
from roomfor.sources.kubernetes.reduce import snapshot_of
from roomfor.sources.kubernetes.source import KubernetesSource
from tests.rigs import karpenter
from tests.rigs.kubernetes import ControlPlane
from tests.sources.kubernetes import manifests as m
from tests.support import eventually

pytestmark = [pytest.mark.real, pytest.mark.suite("karpenter")]
ROUNDS, FIRST_SEED = int(os.environ.get("ROOMFOR_TEST_ROUNDS", 1)), int(os.environ.get("ROOMFOR_TEST_SEED", 0))
CELLS, STEPS = 10, 6
TAINT = {"key": "dedicated", "value": "training", "effect": "NoSchedule"}
PATIENCE = 25  # seconds. Karpenter looks at each pending pod again every 10


class Cell:
    def __init__(self, plane, rng, name):
        self.plane, self.rng, self.name = plane, rng, name
        plane.create(m.namespace(name))
        for number in range(rng.randint(1, 3)):
            plane.create(self._pool(f"{name}-p{number}"))
        if cpu := rng.choice([None, "500m", 1]):
            everywhere = {"nodeSelector": {"cell": name}, "tolerations": [{"operator": "Exists"}]}
            daemons = m.workload("DaemonSet", f"{name}/agent", 1, None, everywhere, cpu=cpu)
            del daemons["spec"]["replicas"]
            plane.create(daemons)

    def _pool(self, name):
        rng = self.rng
        requirements = [m.one_of("kubernetes.io/os", "linux")]
        if rng.random() < 0.6:
            requirements.append(m.one_of(m.INSTANCE_TYPE, *rng.sample(sorted(karpenter.TYPES), rng.randint(1, 4))))
        if rng.random() < 0.4:
            requirements.append(m.one_of(m.ZONE, *rng.sample(karpenter.ZONES, rng.randint(1, 2))))
        elif rng.random() < 0.2:
            requirements.append(m.one_of(m.ZONE, rng.choice(karpenter.ZONES), operator="NotIn"))
        labels = {"cell": self.name} | ({"team": rng.choice("ab")} if rng.random() < 0.5 else {})
        limits = rng.choice([{}, {m.NVIDIA: rng.choice([4, 8, 12])}, {"cpu": rng.choice([16, 64, 128])}, {"nodes": 2}])
        taints = [TAINT] * (rng.random() < 0.3)
        return m.node_pool(name, requirements, labels, taints, limits=limits, weight=rng.randint(1, 100))

    def pod(self, step):
        rng, selector = self.rng, {"cell": self.name}
        selector |= {m.ZONE: rng.choice(karpenter.ZONES)} if rng.random() < 0.3 else {}
        selector |= {"team": rng.choice("ab")} if rng.random() < 0.2 else {}
        spec = {"nodeSelector": selector, "tolerations": [TAINT] * (rng.random() < 0.4)}
        size = {"cpu": rng.choice([1, 3, 3.5, 7, 15, 40]), "gpu": rng.choice([None, None, None, 1, 1, 2, 4, 8, 16])}
        return m.pod(f"{self.name}/pod{step}", spec=spec, **size)

    def view(self, inventory):
        def is_own(kind, item):
            if kind is kinds.NODE:
                return item.empty.labels.value("cell") == self.name
            if kind in (kinds.NODE_POOL, kinds.NODE_CLAIM):
                return item.metadata.name.startswith(f"{self.name}-")
            if kind is kinds.POD:
                return item.namespace == self.name
            return kind is not kinds.DAEMON_SET or item.metadata.namespace == self.name

        kept = {kind: [item for item in items if is_own(kind, item)] for kind, items in inventory.kept.items()}
        return snapshot_of(dataclasses.replace(inventory, kept=kept), time.time())


def ask_first(snapshot, pod):
    spec = pod["spec"]
    asked = spec["containers"][0]["resources"]["requests"]
    selectors = [f"{key}={value}" for key, value in spec["nodeSelector"].items()]
    tolerations = ["dedicated"] * len(spec["tolerations"])
    size = " ".join(f"{name}={amount}" for name, amount in asked.items())
    return m.fit(snapshot, size, selectors=selectors, tolerations=tolerations)


def follow(plane, pod, remedy):
    """It returns the pod that should now start. A change to a request is made on a copy."""
    if remedy.command:
        plane.shell(remedy.command.replace(" delete pod/", " delete --wait=false pod/"))
        return pod
    changed = copy.deepcopy(pod)
    spec = changed["spec"]
    for target in remedy.targets:
        if target.kind == "selector":
            del spec["nodeSelector"][target.name.partition("=")[0]]
        elif target.kind == "taint":
            spec["tolerations"] = [TAINT]
        else:
            spec["containers"] = [m.container(cpu=target.to["CPU"], gpu=target.to.get("GPU"))]
    changed["metadata"]["name"] += "-changed"
    plane.delete(pod)
    plane.create(changed)
    return changed


def key(pod):
    return pod["metadata"]["namespace"], pod["metadata"]["name"]


def bound_within(plane, pods, seconds):
    deadline = time.monotonic() + seconds
    while True:
        bound = {key(pod) for pod in karpenter.boot(plane) if "nodeName" in pod["spec"]}
        if all(key(pod) in bound for pod in pods) or time.monotonic() > deadline:
            return bound
        time.sleep(0.4)


def settle(plane, source):
    """Until every node has booted, and roomfor's watches show the same pods and the pools' whole use."""

    def is_settled():
        pods, claims, inventory = karpenter.boot(plane), karpenter.claims(plane), source.inventory()
        read = {claim.metadata.name: claim for claim in inventory.kept[kinds.NODE_CLAIM]}
        assert all(
            any(one.type == "Initialized" and one.status == "True" for one in claim.status.conditions)
            for claim in read.values()
        )
        assert len(read) == len(claims) and len(inventory.pods) == len(pods)
        assert not any(pod.pending for pod in inventory.pods)
        for pool in inventory.kept[kinds.NODE_POOL]:
            own = [claim for claim in claims if claim["metadata"]["name"].rpartition("-")[0] == pool.metadata.name]
            assert any(one.type == "Ready" and one.status == "True" for one in pool.status.conditions)
            assert str(pool.status.resources.get("cpu", 0)) == str(
                sum(int(c["status"]["capacity"]["cpu"]) for c in own)
            )
        return inventory

    return eventually(is_settled)


def verdicts_of_karpenter(plane, source, pods):
    """For each pod that has no node at once, whether Karpenter has made a claim for it. No node boots meanwhile."""

    def has_spoken():
        karpenter.claims(plane)
        inventory = source.inventory()
        bound = {(pod.namespace, pod.name) for pod in inventory.pods if pod.node}
        said = {
            (event.metadata.namespace, event.involved_object.name): event.reason == "Nominated"
            for events in kinds.EVENTS[1:]
            for event in inventory.kept[events]
        }
        assert all(key(pod) in bound or key(pod) in said for pod in pods)
        assert all(claim.status.node_name for claim in inventory.kept[kinds.NODE_CLAIM])
        return inventory, {key(pod): said[key(pod)] for pod in pods if key(pod) not in bound}

    return eventually(has_spoken)


def play_step(plane, source, cells, step, tally, faults):
    inventory = settle(plane, source)
    pods = {cell: cell.pod(step) for cell in cells}
    before = {cell: ask_first(cell.view(inventory), pod) for cell, pod in pods.items()}
    for pod in pods.values():
        plane.create(pod)
    inventory, gets_a_node = verdicts_of_karpenter(plane, source, pods.values())
    starting, followed = [], {}
    for cell, pod in pods.items():
        comes, answer = gets_a_node.get(key(pod)), before[cell].answer
        tally["pods"] += 1
        tally[f"fit: {answer}"] += 1
        if answer != "unknown" and answer != {None: "yes", True: "after_new_node", False: "no"}[comes]:
            faults["fit"].append((key(pod), comes, before[cell]))
        if comes is None:
            continue
        (entry,) = m.waiting(cell.view(inventory), "/".join(key(pod)))
        tally[f"why: {entry.reason}"] += 1
        if comes != (entry.reason in ("launching", "needs_node")):
            faults["why"].append((comes, entry))
        if comes:
            starting.append(pod)
            said = [entry, *before[cell].waiting]
            faults["never"] += [one for one in said if Group.NEVER in Reason(one.reason).groups]
        # Without its cell's label, a pod would go to another cell.
        elif offers := [one for one in entry.remedy_records or () if "cell=" not in str(one.targets)]:
            remedy = cell.rng.choice(offers)
            followed[cell] = follow(plane, pod, remedy), remedy, entry
        else:
            plane.delete(pod)
    bound = bound_within(plane, [*starting, *(pod for pod, _, _ in followed.values())], PATIENCE)
    faults["why"] += [("never started", key(pod)) for pod in starting if key(pod) not in bound]
    for pod, remedy, entry in followed.values():
        kind = "uncertain remedies" if remedy.uncertain else "remedies"
        tally[kind] += 1
        if key(pod) not in bound:
            faults[kind].append((remedy, entry))
            plane.delete(pod)


@pytest.mark.timeout(600 * ROUNDS)
def test_whether_a_node_comes_agrees_with_karpenter():
    tally, faults = Counter(), {kind: [] for kind in ("fit", "why", "never", "remedies", "uncertain remedies")}
    for seed in range(FIRST_SEED, FIRST_SEED + ROUNDS):
        with ControlPlane(taints_new=True) as plane:
            karpenter.start_karpenter(plane)
            cells = [Cell(plane, random.Random(f"{seed}-{number}"), f"c{number}") for number in range(CELLS)]
            with closing(KubernetesSource(kubeconfig=str(plane.kubeconfig))) as source:
                for step in range(STEPS):
                    play_step(plane, source, cells, step, tally, faults)
        wrong = {kind: len(found) for kind, found in faults.items()}
        print(f"after seed {seed}: {dict(sorted(tally.items()))}; wrong: {wrong}", flush=True)
    print(*(f"{kind}: {fault}" for kind, found in faults.items() for fault in found), sep="\n")
    assert tally["fit: after_new_node"] and tally["why: pool_limit"] and tally["why: no_pool"] and tally["remedies"]
    assert not faults["never"]
    assert max(len(faults["fit"]), len(faults["why"])) <= 0.01 * tally["pods"]
    assert len(faults["remedies"]) <= 0.01 * tally["remedies"]
