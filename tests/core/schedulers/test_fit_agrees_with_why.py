"""`fit` of a request says what `why` says once that request is submitted, as its scheduler's own object.

`fit` does not count waiting work against the free room. It warns of it, and only then may it promise more.
"""

import random
from collections import Counter

import pytest

from tests.sources.kubernetes import kueue_manifests as k
from tests.sources.kubernetes import manifests as m
from tests.sources.kubernetes.kueue.test_against_kueue import random_groups, random_policies
from tests.sources.yarn import replies as y
from tests.support import snapshot

STARTS = ("fits", "preempting")


def on_ray(rng):
    nodes = [
        {"resources": {"CPU": 8, "GPU": 4}, "available": {"CPU": rng.randint(0, 8), "GPU": rng.randint(0, 4)}}
        for _ in range(3)
    ]
    queue = {"name": "q", "maximum": {"GPU": rng.choice([2, 6, 99])}, "kind": rng.choice(["partition", "pool"])}
    backlog = [{"resources": {"GPU": rng.randint(1, 6)}, "waiting_seconds": 9, "queue": "q"}] * (rng.random() < 0.3)
    cpu, gpu, count = rng.randint(1, 9), rng.randint(1, 4), rng.randint(1, 3)
    mine = {"name": "mine", "resources": {"CPU": cpu, "GPU": gpu}, "count": count, "queue": "q"}
    before, after = (
        snapshot(str({"nodes": nodes, "queues": [queue], "demands": each})) for each in (backlog, [*backlog, mine])
    )
    return m.fit(before, f"CPU={cpu} GPU={gpu}", count, "q"), m.waiting(after, "mine"), backlog


def on_kubernetes(rng):
    items = [m.node(f"n{n}", cpu=8, gpu=4, pods=rng.choice([2, 110, 110])) for n in range(2)]
    for n in range(4):
        items.append(
            m.pod(f"ml/old{n}", f"n{n % 2}", spec={"priority": rng.choice([0, 9])}, cpu=2, gpu=rng.randint(1, 2))
        )
    backlog = [m.pod("ml/ahead", spec={"priority": 7}, gpu=rng.randint(1, 5))] * (rng.random() < 0.3)
    cpu, gpu, priority = rng.randint(1, 6), rng.randint(1, 5), rng.choice([0, 5])
    mine = m.pod("ml/mine", spec={"priority": priority}, cpu=cpu, gpu=gpu)
    answer = m.fit(m.read(*items, *backlog), f"CPU={cpu} GPU={gpu}", 1, "ml", priority)
    return answer, m.waiting(m.read(*items, *backlog, mine), "mine"), backlog


def on_kueue(rng):
    items = [m.node(f"n{pool}", {"pool": pool}, cpu=16, gpu=rng.choice([2, 4, 8])) for pool in "ab"]
    items += [k.flavor(pool, nodeLabels={"pool": pool}) for pool in "ab"] + [k.flavor("plain")]
    backlog = []
    for name in "xy":
        groups = random_groups(rng, ["a", "b"], False, True)
        items += [
            k.cluster_queue(name, *groups, cohortName="all", **random_policies(rng)),
            k.local_queue(f"{name}/main", name),
        ]
        running = k.job_workload(f"{name}/old", age=9, priority=rng.randrange(3), cpu=1, gpu=rng.randint(1, 4))
        items.append(k.admitted(running, name, groups[0]["flavors"][0]["name"]))
        backlog += [k.job_workload(f"{name}/ahead", age=5, priority=1, cpu=1, gpu=rng.randint(1, 6))] * (
            rng.random() < 0.3
        )
    pods, gpu, priority = rng.randint(1, 3), rng.randint(1, 5), rng.randrange(3)
    mine = k.job_workload("x/mine", pods=pods, priority=priority, cpu=1, gpu=gpu)
    answer = m.fit(m.read(*items, *backlog), f"CPU=1 GPU={gpu}", pods, "x/main", priority)
    return answer, m.waiting(m.read(*items, *backlog, mine), "x/mine"), backlog


def on_yarn(rng):
    free = [rng.randint(0, 8) for _ in range(2)]
    nodes = y.nodes(
        *(y.node(f"n{n}", y.size(gib * 1024, 4), y.size((8 - gib) * 1024, 4)) for n, gib in enumerate(free))
    )
    queues = y.capacity(y.leaf("default", 25, rng.choice([25, 50, 100])), y.leaf("other", 75))
    gib, count = rng.randint(1, 9), rng.randint(1, 3)
    before = y.read(nodes, queues, y.apps(y.app(1))).snapshot
    after = y.read(nodes, queues, y.apps(y.app(1, y.size(gib * 1024, 1), count))).snapshot
    return m.fit(before, f"CPU=1 memory={gib}Gi", count, "default"), m.waiting(after, "application_1_1"), []


@pytest.mark.parametrize("case", [on_ray, on_kubernetes, on_kueue, on_yarn])
def test_fit_of_a_request_agrees_with_why_once_it_is_submitted(case):
    answers = Counter()
    for seed in range(200):
        fit, entries, backlog = case(random.Random(seed))
        left = [(entry.reason, entry.count) for entry in entries if entry.reason not in STARTS]
        promised = [(entry.reason, entry.count) for entry in fit.waiting]
        if not backlog:
            assert left == promised, seed
            assert (fit.answer == "preempts") == (
                not left and any(entry.reason == "preempting" for entry in entries)
            ), seed
        elif any("already waiting" in warning for warning in fit.warnings):
            assert sum(count for _, count in left) >= sum(count for _, count in promised), seed
        else:
            assert sum(count for _, count in left) == sum(count for _, count in promised), seed
        assert (fit.answer == "yes") <= (fit.fits_now >= fit.count), seed
        answers[fit.answer] += 1
    assert answers["yes"] >= 5 and answers["no"] >= 5, answers


def quota_without_nodes(**spec):
    queue = k.cluster_queue("team", k.group(k.quotas("a100", gpu=16)), **spec)
    return m.node("n1", gpu=4), m.node("n2", gpu=4), k.flavor("a100"), queue, k.local_queue("a/main", "team")


def test_quota_is_no_room_where_no_node_holds_the_pod():
    (entry,) = m.waiting(m.read(*quota_without_nodes(), k.job_workload("a/big", gpu=6)))
    answer = m.fit(m.read(*quota_without_nodes()), "GPU=6", queue="a/main")
    assert (entry.reason, answer.answer, answer.admitted) == ("too_large", "no", True)
    assert entry.message == answer.waiting[0].message and "largest node has 4 GPU" in entry.message


def test_the_present_nodes_do_not_decide_where_an_admission_check_may_bring_others():
    cluster = quota_without_nodes(admissionChecksStrategy={"admissionChecks": [{"name": "provision"}]})
    (entry,) = m.waiting(m.read(*cluster, k.job_workload("a/big", gpu=6)))
    assert "admission check provision" in entry.message
    assert m.fit(m.read(*cluster), "GPU=6", queue="a/main").answer == "unknown"


def test_a_workload_that_is_admitted_in_part_is_judged_by_the_pods_that_it_gets():
    queue = k.cluster_queue("team", k.group(k.quotas("a100", gpu=4)))
    job = k.waiting_workload("a/job", "main", k.pod_set(8, gpu=1) | {"minCount": 2})
    (entry,) = m.waiting(m.read(m.node("n", gpu=4), k.flavor("a100"), queue, k.local_queue("a/main", "team"), job))
    assert entry.reason == "fits" and "with 4 pods" in entry.message
