"""Remedies, followed on a real control plane: the pod must bind, and stay bound."""

import copy
import json
import os
import random
import time
from collections import Counter

import pytest

from roomfor.clients.kubernetes.client import ApiError
from roomfor.core.explain import changes
from roomfor.core.schedulers.kubernetes.stoppable import StopPods
from roomfor.model.resources import CPU, GPU, MEMORY, UNIT
from roomfor.views.why.answer import why_answer
from roomfor.views.why.remedies import describe_remedy
from roomfor.views.why.remedy_records import remedy_record
from roomfor.views.why.schedulers.registry import wording_of
from roomfor.views.why.text import why_text
from tests.rigs.kubernetes import ControlPlane
from tests.sources.kubernetes import manifests as m
from tests.sources.kubernetes.busy_cluster import ACCELERATOR, POD, BusyCluster, prepare
from tests.support import eventually

pytestmark = [pytest.mark.real, pytest.mark.suite("remedies")]

REMEDIES, FIRST_SEED = int(os.environ.get("ROOMFOR_TEST_REMEDIES", 12)), int(os.environ.get("ROOMFOR_TEST_SEED", 0))
ON_EACH_CLUSTER = 20
NAMES = {CPU: "cpu", GPU: m.NVIDIA}


def quantities(resources):
    written = {
        NAMES.get(name, name): str(n if name == MEMORY else n / UNIT).removesuffix(".0")
        for name, n in resources.items()
    }
    return {name: amount for name, amount in written.items() if name not in ("pods", ACCELERATOR)}


def owner_manifest(owner):
    return m.resource("batch/v1" if owner.kind == "Job" else "apps/v1", owner.kind, owner.name)


def resize(plane, owner, size):
    plane.patch(owner_manifest(owner), {"spec": {"suspend": True} if owner.kind == "Job" else {"replicas": size}})


def stop(cluster, ending, snapshot):
    plane = cluster.plane
    for work in ending.held_back:
        for name in (name for name in work.ids if name.count("/") == 1 and not name.startswith("pod/")):
            hold_back(cluster, work, name, snapshot)
    for each in ending.scale_downs:
        for holder in each.first:
            cost = {"controller.kubernetes.io/pod-deletion-cost": "-1"}
            plane.patch(m.pod(holder.name), {"metadata": {"annotations": cost}})
        time.sleep(0.5 if each.first else 0)  # as long as it takes to type the second command
        resize(plane, each.owner, each.to)
    for holder in ending.holders:
        if not holder.comes_back:  # by eviction, which a disruption budget refuses
            path = "/api/v1/namespaces/{namespace}/pods/{name}/eviction".format(**m.named(holder.name))
            try:
                plane.client.request("POST", path, m.resource("policy/v1", "Eviction", holder.name))
            except ApiError as error:
                if error.status != 404:  # an earlier step may have let the scheduler preempt it
                    raise


def hold_back(cluster, work, name, snapshot):
    """A Deployment that is scaled down gives up its pending pods first."""
    if work.owner is None:
        cluster.plane.delete(m.pod(name))
    else:
        resize(cluster.plane, work.owner, sum(work.owner.is_same(each.owner) for each in snapshot.holders))


def resubmit(cluster, pod, change):
    """A copy of the pod with the change made, as its owner would make one from a changed template."""
    spec = copy.deepcopy(pod["spec"])
    for filled_in in ("priority", "preemptionPolicy", "hostname", "subdomain"):
        spec.pop(filled_in, None)
    match change:
        case changes.Shrink(resources):
            spec["containers"][0]["resources"] = m.container(**quantities(resources))["resources"]
            if ACCELERATOR in resources:
                spec |= m.claiming(f"npu-{resources[ACCELERATOR] // UNIT}")
        case changes.DropTerm(term):
            del spec["nodeSelector"][term.key]
        case changes.Tolerate(taints):
            spec["tolerations"] += [{"key": each.key, "value": each.value, "effect": each.effect} for each in taints]
        case changes.EaseRule(rule):
            spec["topologySpreadConstraints"][0][rule.eased_by.values["policy"]] = "Honor"
    metadata = pod["metadata"]
    labels = {key: value for key, value in metadata["labels"].items() if key in ("app", "tier")}
    if not metadata.get("ownerReferences"):
        cluster.plane.delete(pod | POD)
    name = f"{metadata['namespace']}/{cluster.name()}"
    made = m.pod(name, labels=labels, spec=spec)
    return eventually(lambda: cluster.plane.try_to_create(made), 20)["metadata"]["name"]


def follow(cluster, report, work, change):
    """The names of the pods, or the start of them, of which some must now bind."""
    plane, pods = (
        cluster.plane,
        {"{namespace}/{name}".format(**each["metadata"]): each for each in cluster.listed("Pod")},
    )
    command = remedy_record(changes.Remedy(change, 1), work, wording_of(report.snapshot)).command
    match change:
        case changes.End() if command and len(command) % 2:  # the other half goes by eviction, which budgets bind
            # An earlier step may have let the scheduler preempt a later victim.
            plane.shell(command.replace(" delete pod/", " delete --ignore-not-found --wait=false pod/"))
        case changes.End():
            stop(cluster, change, report.snapshot)
        case changes.AddNodes(node_type, count):
            for _ in range(count):
                size = quantities(node_type.resources)
                cluster.add_node(dict(node_type.labels), {}, node_type.resources.of(ACCELERATOR) // UNIT, **size)
        case changes.Restore() | changes.RaiseQuotas():
            plane.shell(command)
        case _:
            if work.owner and work.owner.kind == "Deployment":  # the copy replaces its pending pods, also in a quota
                hold_back(cluster, work, work.ids[0], report.snapshot)
            return resubmit(cluster, pods[work.ids[0]], change)
    return (work.job or work.name).partition("/")[2]


def is_named_after(name, prefix):
    return f"{name}-".startswith(f"{prefix}-")


def bound(cluster, prefix):
    pods = (each for each in cluster.listed("Pod") if not each["metadata"].get("deletionTimestamp"))
    return sum(is_named_after(each["metadata"]["name"], prefix) and "nodeName" in each["spec"] for each in pods)


def history(cluster, prefix):
    """What the scheduler did with the pods, which tells one that never bound from one that was preempted."""
    events = cluster.plane.get("/api/v1/events")["items"]
    return "\n".join(
        f"{each['involvedObject']['name']}: {each['reason']}: {each['message']}"
        for each in events
        if is_named_after(each["involvedObject"]["name"], prefix)
    )


def can_be_followed(work, change):
    """Pods that a quota refuses have no spec to copy, and here a Job's pods cannot be held back on their own."""
    is_edit = not isinstance(change, changes.End | changes.AddNodes | changes.Restore | changes.RaiseQuotas)
    held_back = change.held_back if isinstance(change, changes.End) else ()
    return (work.ids or not is_edit) and all(
        each.ids and (not each.owner or each.owner.kind == "Deployment") for each in held_back
    )


def try_one(cluster, report, tally):
    """Remedies that stop pods are the hardest to get right, so they are chosen most often."""
    work = report.snapshot.work
    offers = [(work[each.work], remedy) for each in report.verdicts for remedy in each.remedies]
    offers = [(entry, remedy) for entry, remedy in offers if can_be_followed(entry, remedy.change)]
    if not offers:
        return report, None
    weights = [
        {StopPods: 6, changes.AddNodes: 0.5, changes.Shrink: 0.7}.get(type(each.change), 3) for _, each in offers
    ]
    entry, remedy = cluster.rng.choices(offers, weights)[0]
    own = (entry.job or entry.name).partition("/")[2]
    # By the report, since a pod whose volume was being bound at that moment may have got its node since.
    before = sum(
        is_named_after(each.name.partition("/")[2], own)
        for each in report.snapshot.holders
        if not each.kubernetes.leaving
    )
    try:
        prefix = follow(cluster, report, entry, remedy.change)
        wanted = before + remedy.starts if prefix == own else 1
        after = cluster.settle(20)
        if bound(cluster, prefix) < wanted:
            cluster.wake_controllers()
            time.sleep(3)
            after = cluster.settle(20)
        problem = (
            None
            if bound(cluster, prefix) >= wanted
            else f"{why_text(why_answer(after))}\n--- events\n{history(cluster, prefix)}"
        )
    except ApiError as error:
        after, problem = cluster.settle(), str(error)
    tally[type(remedy.change).__name__] += 1
    if problem is None:
        return after, None
    said = describe_remedy(remedy, entry.count, wording_of(report.snapshot))
    return after, f"{entry.name}: {said}\n--- before\n{why_text(why_answer(report))}\n--- after\n{problem}"


@pytest.mark.timeout(300 + 30 * REMEDIES)
def test_a_pod_whose_remedy_is_followed_binds_and_stays_bound():
    tally, failures = Counter(), []
    with ControlPlane() as plane:
        prepare(plane)
        for seed in range(FIRST_SEED, FIRST_SEED + REMEDIES):
            cluster = BusyCluster(plane, random.Random(seed), seed)
            report = cluster.settle()
            for _ in range(min(ON_EACH_CLUSTER, REMEDIES - tally.total())):
                if len(report.verdicts) < 4:
                    for _ in range(3):
                        cluster.submit()
                    report = cluster.settle()
                report, failure = try_one(cluster, report, tally)
                if failure:
                    failures.append(failure)
                    print(f"FAILED on seed {seed}: {failure}", flush=True)
            print(f"seed {seed}: {tally.total() - len(failures)} of {json.dumps(tally)} worked", flush=True)
            if tally.total() >= REMEDIES:
                break
    assert tally.total() == REMEDIES and tally["StopPods"]
    assert not failures, failures[0]
