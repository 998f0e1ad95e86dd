"""Seeded random Workloads over random cohorts: the real Kueue admits exactly those that `fit` says it will."""

import json
import os
import random
import time
from collections import Counter
from contextlib import closing, suppress
from functools import partial

import pytest

from roomfor.clients.kubernetes.client import ApiError
from roomfor.core.decide import decide
from roomfor.core.explain.causes import InDoubt
from roomfor.core.reporting.room_for import in_queue, room_for
from roomfor.core.schedulers.kueue import causes as changes
from roomfor.parsing.requests import parse_request
from roomfor.sources.kubernetes.source import KubernetesSource
from roomfor.views.fit import fit_answer, fit_text
from roomfor.views.why.answer import why_answer
from roomfor.views.why.remedy_records import remedy_record
from roomfor.views.why.schedulers.registry import wording_of
from roomfor.views.why.text import why_text
from tests.rigs.kubernetes import ControlPlane
from tests.rigs.kueue import start_kueue
from tests.sources.kubernetes import kueue_manifests as k
from tests.sources.kubernetes import manifests as m
from tests.sources.kubernetes.kueue_manifests import KUEUE
from tests.support import eventually, roomfor_json

pytestmark = [pytest.mark.real, pytest.mark.suite("kueue")]

COHORTS, FIRST_SEED = int(os.environ.get("ROOMFOR_TEST_COHORTS", 1)), int(os.environ.get("ROOMFOR_TEST_SEED", 0))
WORKLOADS_EACH, REMEDIES_EACH = 25, 8
PATIENCE = 8  # seconds, within which Kueue has acted on any event
FLAVORS = {"a": {}, "b": {}, "spot": {"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]}}
WORKLOADS = f"/apis/{KUEUE}/namespaces/ml/workloads"


LEVELS = ("example.com/block", "example.com/rack", m.HOST)
RACKED = {"racks": LEVELS, "blocks": LEVELS[:2]}  # flavors, each with the levels of its topology
LICENCE = "licences.example.com/seat"
SETTINGS = {
    "classic": {},
    "fair": {
        "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]},
        "resources": {"excludeResourcePrefixes": ["licences."]},
    },
}


@pytest.fixture(scope="module", params=SETTINGS)
def plane(request):
    with ControlPlane(scheduler=False, controllers=False) as plane:
        start_kueue(plane, **SETTINGS[request.param])
        plane.shares_fairly = "fairSharing" in SETTINGS[request.param]
        plane.excludes_licences = "resources" in SETTINGS[request.param]
        for name in ("ml", "jobs"):
            plane.create(m.namespace(name))
        for name, spec in FLAVORS.items():
            plane.create(m.node(name, {"pool": name}, cpu=1000, gpu=1000, pods=1000, **{LICENCE: 1000}))
            eventually(partial(plane.try_to_create, k.flavor(name, nodeLabels={"pool": name}, **spec)))
        plane.create(k.flavor("plain"))
        for name, levels in RACKED.items():
            build_racks(plane, name, levels)
        yield plane
        _, panic, trace = (plane.folder / "kueue.log").read_text().partition("panic")
        assert not panic, trace[:3000]


def build_racks(plane, name, levels):
    """Two blocks of two racks, with nodes of unequal sizes. A pod that Kueue did not place holds one GPU."""
    for number, gpus in enumerate([4, 4, 4, 2, 6, 4, 3]):
        labels = {"pool": name, LEVELS[0]: f"b{number // 4}", LEVELS[1]: f"r{number // 2}"}
        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        plane.create(m.node(f"{name}-{number}", labels, status=ready, cpu=16, gpu=gpus, **{LICENCE: 3}))
    plane.create(m.pod(f"stray-{name}", on=f"{name}-1", gpu=1))
    plane.create(k.topology(name, *levels))
    plane.create(k.flavor(name, nodeLabels={"pool": name}, topologyName=name))


def random_quota(rng, most, in_cohort):
    nominal = rng.randint(most // 4, most)
    borrowing, lending = (
        rng.choice([None, None, rng.randint(0, most)]),
        rng.choice([None, None, rng.randint(0, nominal)]),
    )
    return (nominal, borrowing, lending) if in_cohort else nominal


def random_groups(rng, flavors, apart, in_cohort):
    chosen = rng.sample(flavors, rng.randint(1, len(flavors)))
    if RACKED.keys() & flavors:  # enough quota that the nodes often run out first
        ample = (
            k.quotas(name, cpu=random_quota(rng, 100, in_cohort), gpu=random_quota(rng, 20, in_cohort))
            for name in chosen
        )
        return [k.group(*ample)]
    if apart:
        gpus = (k.quotas(name, gpu=random_quota(rng, 10, in_cohort)) for name in chosen)
        return [k.group(k.quotas("plain", cpu=random_quota(rng, 60, in_cohort))), k.group(*gpus)]
    both = (
        k.quotas(name, cpu=random_quota(rng, 40, in_cohort), gpu=random_quota(rng, 10, in_cohort)) for name in chosen
    )
    return [k.group(*both)]


def random_policies(rng):
    reclaim = rng.choice(["Never", "LowerPriority", "Any"])
    preemption = {"reclaimWithinCohort": reclaim, "withinClusterQueue": rng.choice(["Never", "LowerPriority"])}
    if reclaim != "Never" and rng.random() < 0.4:
        preemption["borrowWithinCohort"] = {"policy": "LowerPriority", "maxPriorityThreshold": rng.choice([300, 1000])}
    fungibility = {key: rng.choice(["MayStopSearch", "TryNextFlavor"]) for key in ("whenCanBorrow", "whenCanPreempt")}
    strategy = rng.choices(["BestEffortFIFO", "StrictFIFO"], [3, 1])[0]
    return {
        "preemption": preemption,
        "flavorFungibility": fungibility,
        "queueingStrategy": strategy,
        "fairSharing": {"weight": rng.choice(["1", "1", "2", "500m", "0"])},
    }


def build_cohort(plane, rng, seed, is_racked):
    for path in (
        WORKLOADS,
        f"/apis/{KUEUE}/namespaces/ml/localqueues",
        f"/apis/{KUEUE}/clusterqueues",
        f"/apis/{KUEUE}/cohorts",
    ):
        plane.client.request("DELETE", path)
    flavors, apart = rng.sample(sorted(FLAVORS), rng.choice([1, 1, 2, 2, 3])), rng.random() < 0.3
    if is_racked:
        flavors = rng.choice([["racks"], ["racks"], ["blocks"], ["racks", "blocks"], ["racks", "a"]])
    seed = f"{seed}{'r' * is_racked}"  # the queues of the last test may not be gone yet
    cohorts = [f"top{seed}"]
    if rng.random() < 0.4:
        plane.create(k.cohort(cohorts[0], *random_groups(rng, flavors, apart, False)))
        cohorts.append(f"sub{seed}")
        plane.create(k.cohort(cohorts[1], *random_groups(rng, flavors, apart, True), parentName=cohorts[0]))
    names = [f"q{seed}-{n}" for n in range(rng.randint(2, 4))]
    for name in names:
        # Under fair sharing, Kueue 0.17.0 looks for the parent of a queue that has none when a preemption falls short.
        member = {"cohortName": rng.choice(cohorts)} if rng.random() < 0.9 or plane.shares_fairly else {}
        plane.create(
            k.cluster_queue(name, *random_groups(rng, flavors, apart, bool(member)), **member, **random_policies(rng))
        )
        plane.create(k.local_queue(f"ml/{name}", name))

    def are_active():
        queues = plane.get(f"/apis/{KUEUE}/namespaces/ml/localqueues")["items"]
        return all(holds(each, "Active") for each in queues)

    eventually(are_active)
    if plane.excludes_licences:  # roomfor learns of that only from a Workload that has asked for one
        plane.create(k.waiting_workload("ml/witness", names[0], k.pod_set(cpu="1m", **{LICENCE: 1}), priority=-1))
        eventually(lambda: plane.get(f"{WORKLOADS}/witness").get("status", {}).get("conditions"))
    return names


def holds(manifest, name):
    return any(
        each["type"] == name and each["status"] == "True" for each in manifest.get("status", {}).get("conditions", ())
    )


def observe(plane):
    with closing(KubernetesSource(kubeconfig=str(plane.kubeconfig))) as source:
        return source.observe()


def have_tried_again(plane, name):
    for active in (False, True):
        plane.patch(plane.get(f"{WORKLOADS}/{name}"), {"spec": {"active": active}})


def settle(plane, preempted, seconds=30, nudges=True):
    """Until roomfor expects Kueue to do nothing more. An evicted Workload is deleted, as no job would release it."""
    deadline, nudged = time.monotonic() + seconds, set()
    while True:
        time.sleep(0.25)
        listed = plane.get(WORKLOADS)["items"]
        evicted = [each for each in listed if holds(each, "Evicted")]
        for each in evicted:
            preempted.add(each["metadata"]["name"])
            with suppress(ApiError):
                plane.delete(each)
        report = decide(observe(plane), "fast", evidence=False)
        in_flux = any(
            each.reason in ("fits", "preempting")
            or each.judged_as
            or "evicted" in str(report.snapshot.work[each.work].awaiting)
            for each in report.verdicts
        )
        disputed = {report.snapshot.work[each.work].name for each in report.verdicts if isinstance(each.cause, InDoubt)}
        if nudges and time.monotonic() > deadline - seconds + PATIENCE:  # as the answer advises
            for name in disputed - nudged:
                print(f"Kueue has not tried {name} again.", flush=True)
                have_tried_again(plane, name.partition("/")[2])
            nudged |= disputed
        in_flux |= bool(disputed) and time.monotonic() < deadline - seconds + 2 * PATIENCE
        in_flux |= any(each["spec"].get("active") is False and holds(each, "QuotaReserved") for each in listed)
        is_counted = not any(queue.kueue.policy and queue.kueue.policy.unmodelled for queue in report.snapshot.queues)
        if is_counted and not (evicted or in_flux):
            return report
        if time.monotonic() > deadline:
            print("Kueue has not done all that was expected:", why_text(why_answer(report)), flush=True)
            return report


def is_admitted(plane, name):
    return any(each["metadata"]["name"] == name and holds(each, "Admitted") for each in plane.get(WORKLOADS)["items"])


def submit(plane, rng, snapshot, name, queues, priority, is_racked):
    """Asks `fit` first, and returns what that found."""
    sizes = {
        (rng.randint(1, 4), rng.choice([0, 1, 2, 2, 3])): rng.randint(1, 3) for _ in range(rng.choice([1, 1, 1, 2]))
    }
    pool, tolerates, queue = rng.choice([None] * 18 + ["a", "b"]), rng.random() < 0.85, rng.choice(queues)
    seats = {LICENCE: 1} if plane.excludes_licences and rng.random() < 0.2 else {}
    bundles = [f"{count}*CPU={cpu},GPU={gpu}" + f",{LICENCE}=1" * len(seats) for (cpu, gpu), count in sizes.items()]
    labels, request = [f"pool={pool}"] * bool(pool), {}
    if is_racked and rng.random() < 0.8:
        kind, level = rng.choice(["required", "required", "preferred"]), rng.choice(LEVELS)
        labels.append(f"kueue.x-k8s.io/podset-{kind}-topology={level}")
        request = {"topologyRequest": {kind: level}}
    work = parse_request([], 1, labels, bundles, None, ["spot"] * tolerates)
    found = room_for(snapshot, in_queue(work, f"ml/{queue}", snapshot, priority))
    spec = {
        "nodeSelector": {"pool": pool} if pool else {},
        "tolerations": [{"key": "spot", "operator": "Exists"}] * tolerates,
    }
    pod_sets = [
        k.pod_set(count, f"p{n}", spec, cpu=cpu, gpu=gpu or None, **seats) | request
        for n, ((cpu, gpu), count) in enumerate(sizes.items())
    ]
    plane.create(k.waiting_workload(f"ml/{name}", queue, *pod_sets, priority=priority))
    return found


def places_of(snapshot, name):
    admitted = (workload for queue in snapshot.queues for workload in queue.kueue.admitted)
    return Counter(place for workload in admitted if workload.id == f"ml/{name}" for place in workload.placed)


def follow(plane, snapshot, work, remedy):
    """The name of the Workload that must now be admitted."""
    name = work.name.partition("/")[2]
    if not isinstance(remedy.change, changes.FewerPods | changes.PreferLevel):
        plane.shell(remedy_record(remedy, work, wording_of(snapshot)).command)
        return name
    mine = plane.get(f"{WORKLOADS}/{name}")
    plane.delete(mine)
    for pod_set in mine["spec"]["podSets"]:
        if isinstance(remedy.change, changes.FewerPods):
            pod_set["count"] = remedy.change.count
        else:
            pod_set["topologyRequest"] = {"preferred": remedy.change.level}
    plane.create(mine | {"metadata": m.named(f"ml/{name}-again"), "status": {}})
    return f"{name}-again"


@pytest.mark.timeout(300 + 200 * COHORTS)
@pytest.mark.parametrize("is_racked", [False, True], ids=["quota", "topology"])
def test_kueue_admits_what_fit_says_and_each_remedy_gets_its_job_admitted(plane, is_racked):
    seen, failures = Counter(), []

    def check(kind, is_right, *evidence):
        seen[kind] += 1
        if not is_right:
            queues = [plane.get(f"/apis/{KUEUE}/{each}")["items"] for each in ("clusterqueues", "cohorts")]
            specs = {each["metadata"]["name"]: each["spec"] for listed in queues for each in listed}
            failures.append("\n".join([f"FAILED {kind} on seed {seed}", *map(str, evidence), json.dumps(specs)]))
            print(failures[-1], flush=True)

    for seed in range(FIRST_SEED, FIRST_SEED + COHORTS):
        rng = random.Random(seed)
        queues = build_cohort(plane, rng, seed, is_racked)
        report = settle(plane, set())
        # Kueue dates Workloads to the second, so among equal priorities its order here would be by chance.
        for number, priority in enumerate(rng.sample(range(1000), WORKLOADS_EACH)):
            name, preempted = f"w{seed}-{number}", set()
            found = submit(plane, rng, report.snapshot, name, queues, priority, is_racked)
            answer, report = fit_answer(found), settle(plane, preempted)
            seen["asked"] += 1
            if answer.answer == "unknown":
                seen["unknown"] += 1
                continue
            said = name, priority, fit_text(answer), why_text(why_answer(report))
            check(
                answer.waiting[-1].reason if answer.waiting else answer.answer,
                answer.admitted == is_admitted(plane, name),
                *said,
            )
            # Versions differ in whether a resource that has no quota counts in the choice of nodes.
            is_plain = answer.admitted and not preempted and LICENCE not in answer.resources
            if is_plain and found.capacity.terms and (placed := found.capacity.terms.assignment.placed):
                check("places", Counter(placed) == places_of(report.snapshot, name), placed, *said)
            if answer.victims:
                check("victims", {each.partition("/")[2] for each in answer.victims} <= preempted, preempted, *said)
        for _ in range(REMEDIES_EACH):
            report = decide(report.snapshot, "fast")
            offers = [(report.snapshot.work[each.work], remedy) for each in report.verdicts for remedy in each.remedies]
            if not offers:
                break
            kinds = Counter(type(remedy.change) for _, remedy in offers)
            work, remedy = rng.choices(offers, [1 / kinds[type(remedy.change)] for _, remedy in offers])[0]
            before, name = why_text(why_answer(report)), follow(plane, report.snapshot, work, remedy)
            report = settle(plane, set(), nudges=False)
            check(
                type(remedy.change).__name__,
                is_admitted(plane, name),
                name,
                remedy,
                before,
                why_text(why_answer(report)),
            )
        print(f"seed {seed}: {len(failures)} failures in {dict(seen)}", flush=True)
    assert seen["yes"] and seen["places" if is_racked else "quota"]
    assert seen["unknown"] <= seen["asked"] / 20
    # Kueue's order among events is not seeded, and now and then it misses one. The short form allows no failure.
    assert len(failures) <= seen["asked"] // 100, failures[0]


def test_a_workload_that_kueue_does_not_try_again_is_unknown_and_the_advice_admits_it(plane):
    """The nodes are freed by a job of another cohort, which is no event for this one."""
    plane.create(m.node("lone", {"pool": "lone"}, status={"conditions": [{"type": "Ready", "status": "True"}]}, gpu=4))
    plane.create(k.topology("lone", m.HOST))
    plane.create(k.flavor("lone", nodeLabels={"pool": "lone"}, topologyName="lone"))
    for name in ("first", "second"):
        plane.create(k.cluster_queue(name, k.group(k.quotas("lone", gpu=8))))
        plane.create(k.local_queue(f"ml/{name}", name))
    time.sleep(PATIENCE)  # until Kueue knows the topology, and the new queues cause no more retries
    first = plane.create(k.waiting_workload("ml/first", "first", k.pod_set(gpu=4)))
    eventually(lambda: is_admitted(plane, "first"))
    plane.create(k.waiting_workload("ml/second", "second", k.pod_set(gpu=4)))
    eventually(lambda: "couldn't assign" in json.dumps(plane.get(f"{WORKLOADS}/second")))
    plane.delete(first)
    time.sleep(PATIENCE)
    (entry,) = m.waiting(observe(plane), "ml/second")
    assert (entry.reason, entry.doubt) == ("unknown", "scheduler_disagrees") and not is_admitted(plane, "second")
    have_tried_again(plane, "second")
    eventually(lambda: is_admitted(plane, "second"))


def test_a_gate_holds_a_workload_and_an_admission_check_leaves_fit_unknown(plane):
    check = m.resource(KUEUE, "AdmissionCheck", "approval", False, spec={"controllerName": "example.com/approver"})
    plane.create(check)
    active = {
        "type": "Active",
        "status": "True",
        "reason": "Active",
        "message": "",
        "lastTransitionTime": "2026-01-10T12:00:00Z",
    }
    plane.kubectl(
        "patch",
        "admissioncheck",
        "approval",
        "--subresource=status",
        "--type=merge",
        "-p",
        json.dumps({"status": {"conditions": [active]}}),
    )
    rules = {"admissionChecks": [{"name": "approval", "onFlavors": ["b"]}]}
    plane.create(
        k.cluster_queue("checked", k.group(k.quotas("a", gpu=1), k.quotas("b", gpu=4)), admissionChecksStrategy=rules)
    )
    plane.create(k.local_queue("ml/checked", "checked"))
    eventually(
        lambda: [m.fit(observe(plane), f"GPU={n}", queue="ml/checked").answer for n in (1, 2)] == ["yes", "unknown"]
    )

    gated = k.waiting_workload("ml/gated", "checked", k.pod_set(gpu=1))
    gated["metadata"]["annotations"] = {"kueue.x-k8s.io/admission-gated-by": "example.com/budget"}
    plane.create(gated)
    plane.create(k.waiting_workload("ml/large", "checked", k.pod_set(gpu=2)))
    eventually(lambda: holds(plane.get(f"{WORKLOADS}/large"), "QuotaReserved"))
    eventually(lambda: "admission check approval (Pending" in m.waiting(observe(plane), "large")[0].message)
    (entry,) = m.waiting(observe(plane), "gated")
    assert entry.reason == "held" and "example.com/budget" in entry.message and not is_admitted(plane, "gated")

    plane.patch(gated, {"metadata": {"annotations": {"kueue.x-k8s.io/admission-gated-by": None}}})
    eventually(lambda: is_admitted(plane, "gated"))


def test_real_jobs_are_explained_under_their_names_live_and_from_dumps_of_both_versions(plane):
    for name in ("speech", "vision"):
        plane.create(k.cluster_queue(name, k.group(k.quotas("plain", gpu=4)), cohortName="lab"))
        plane.create(k.local_queue(f"jobs/{name}", name))
    plane.create(k.local_queue("jobs/paused", "speech", stopPolicy="Hold"))

    def submit_job(name, queue, pods):
        job = m.workload("Job", f"jobs/{name}", pods, gpu=2)
        job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": queue}
        return plane.create(job)

    def entries(*source, stdin=None):
        answer = roomfor_json("why", *source, env=plane.env, stdin=stdin)
        return {
            each["name"]: (each["reason"], each["remedies"][:1])
            for each in answer["waiting"]
            if "jobs/" in each["name"]
        }

    def runs(name):
        return not plane.get(f"/apis/batch/v1/namespaces/jobs/jobs/{name}")["spec"]["suspend"]

    submit_job("sweep", "vision", 3)
    eventually(lambda: runs("sweep"))
    submit_job("asr", "speech", 2)
    typo = submit_job("typo", "visoin", 1)
    submit_job("later", "paused", 9)
    expected = {
        "jobs/asr": ("quota", ["delete or deactivate Job jobs/sweep"]),
        "jobs/typo": ("held", ["set its label kueue.x-k8s.io/queue-name to vision"]),
        "jobs/later": ("held", []),
    }
    eventually(lambda: entries("--kube") == expected)
    saved = plane.kubectl("get", "nodes,jobs,clusterqueues,localqueues,resourceflavors,workloads", "-A", "-o", "json")
    older = saved.replace("v1beta2", "v1beta1").replace('"cohortName"', '"cohort"')
    assert entries("--file", "-", stdin=saved) == entries("--file", "-", stdin=older) == expected

    plane.patch(typo, {"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "vision"}}})
    eventually(lambda: runs("typo"))
