"""`why` and `plan` read one decision."""

import gc
import json
import random
from collections import Counter

import pytest

from benchmarks.planner.check import check
from roomfor.core.decide import decide, decide_about
from roomfor.core.explain.changes import AddNodes
from roomfor.core.explain.cluster import Cluster, how_many
from roomfor.core.placement.loads import whole_copies
from roomfor.model.nodes import Node
from roomfor.model.reasons import Group
from roomfor.model.resources import Resources
from roomfor.sources import snapshot_file
from roomfor.sources.files import FileSource
from roomfor.views.answer import to_plain
from roomfor.views.plan.answer import plan_answer
from roomfor.views.why.answer import why_answer
from tests.core.plan.test_properties import random_cluster
from tests.support import ROOT, snapshot


@pytest.fixture(params=["fast", "best"])
def answers(request):
    def both(text):
        report = decide(snapshot(text), request.param)
        return why_answer(report), plan_answer(report)

    return both


def reasons(why):
    return [(entry.name, entry.reason, entry.count) for entry in why.waiting]


def unplaced(plan):
    return [(entry.name, entry.reason, entry.count) for entry in plan.unplaced]


@pytest.mark.parametrize(
    "work",
    [
        "demands: [{name: train, resources: {GPU: 8}, count: 10, quotas: [team]}]",
        "gangs: [{name: train, bundles: [{GPU: 4}, {GPU: 4}], count: 10, quotas: [team]}]",
    ],
)
@pytest.mark.parametrize(("limit", "nodes"), [(8, 0), (24, 2)])
def test_nodes_are_bought_only_as_far_as_a_quota_admits(answers, work, limit, nodes):
    why, plan = answers(f"""
node_types: [{{name: gpu8, resources: {{GPU: 8}}, price: 30}}]
quotas: [{{name: team, limit: {{GPU: {limit}}}, used: {{GPU: 8}}}}]
{work}""")
    assert sum(plan.launch.values()) == nodes
    assert unplaced(plan) == [("train", "quota", 10 - nodes)]
    assert reasons(why) == [("train", "needs_node", nodes)] * (nodes > 0) + [("train", "quota", 10 - nodes)]


@pytest.mark.parametrize("first", ["{GPU: 1, odd: 1}", "{GPU: 1, rare: 1}"])
def test_work_that_gets_no_node_takes_no_quota_from_work_that_would(answers, first):
    _, plan = answers(f"""
node_types:
  - {{name: plain, resources: {{GPU: 1}}, price: 1}}
  - {{name: rare, resources: {{GPU: 1, rare: 1}}, price: 2, max_workers: 1}}
quotas: [{{name: team, limit: {{GPU: 3}}}}]
demands:
  - {{name: first, resources: {first}, count: 3, quotas: [team], priority: 1}}
  - {{name: second, resources: {{GPU: 1}}, count: 3, quotas: [team]}}""")
    assert sum(plan.launch.values()) == 3


def test_under_a_cap_the_higher_priority_gets_the_node(answers):
    why, plan = answers("""
max_workers: 1
node_types: [{name: n, resources: {CPU: 8}, price: 1}]
demands: [{name: urgent, resources: {CPU: 6}, priority: 1000}, {name: batch, resources: {CPU: 1}, count: 8}]""")
    assert unplaced(plan) == [("batch", "scaling_blocked", 6)]
    assert [entry.scaling.blocked_by for entry in why.waiting] == [None, "max_workers"]


def test_why_announces_no_launch_that_the_plan_does_not_make(answers):
    why, plan = answers("""
node_types: [{name: n, resources: {CPU: 4}, price: 1}]
nodes: [{name: a, type: n}, {name: b, type: n, available: {CPU: 1}}]
demands: [{name: small, resources: {CPU: 1}, waiting_seconds: 60}, {name: big, resources: {CPU: 4}, waiting_seconds: 9}]""")
    assert (plan.launch, reasons(why)) == ({}, [("small", "fits", 1), ("big", "fits", 1)])


@pytest.mark.parametrize("nodes", ["[]", "[{name: a, type: n}]", "[{name: a, type: n, count: 4}]"])
def test_pods_that_must_share_a_node_get_no_further_nodes(answers, nodes):
    why, plan = answers(f"""
node_types: [{{name: n, resources: {{CPU: 4}}, price: 1}}]
nodes: {nodes}
demands: [{{name: p, resources: {{CPU: 4}}, count: 4, rules: [{{description: together, default: 1000, gathers: true, lasting: true}}]}}]""")
    assert plan.launch == ({"n": 1} if nodes == "[]" else {})
    assert [each.count for each in plan.unplaced] == [3]
    assert nodes == "[]" or not [remedy for remedy in why.waiting[-1].remedies if remedy.startswith("add")]


def test_a_gang_has_a_priority_tolerations_and_a_state(answers):
    why, plan = answers("""
nodes: [{name: a, resources: {GPU: 2}, taints: [{key: gpu}]}]
node_types: [{name: n, resources: {GPU: 8}, price: 1, max_workers: 0}]
demands: [{name: old, resources: {GPU: 1}, tolerations: [{key: gpu}], waiting_seconds: 99}]
gangs:
  - {name: urgent, bundles: [{GPU: 1}, {GPU: 1}], tolerations: [{key: gpu}], priority: 1}
  - {name: gated, bundles: [{GPU: 1}], state: held, note: a gate}""")
    assert reasons(why) == [("old", "full", 1), ("urgent", "fits", 1), ("gated", "held", 1)]
    assert unplaced(plan) == [("old", "scaling_blocked", 1)]


def shared_cluster(seed):
    """A random cluster of the planner's tests, whose work also has priorities, ages and quotas."""
    rng, written = random.Random(seed), snapshot_file.to_plain(random_cluster(seed))
    ordered = rng.random() < 0.7
    for work in (*written.get("demands", ()), *written.get("gangs", ())):
        work["quotas"] = rng.choice(([], [], ["a"], ["a", "b"]))
        if ordered:
            work |= {"priority": rng.choice((0, 0, 5, 9)), "waiting_seconds": rng.randint(0, 3)}
    quotas = [{"name": "a", "limit": {"CPU": rng.choice((0, 6, 40))}}, {"name": "b", "limit": {"GPU": 2}}]
    return snapshot(json.dumps(written | {"quotas": quotas}))


@pytest.mark.parametrize(("effort", "seeds"), [("fast", 400), ("best", 40)])
def test_why_and_plan_never_contradict_each_other(effort, seeds):
    seen = Counter()
    for seed in range(seeds):
        cluster = shared_cluster(seed)
        report = decide(cluster, effort)
        plan, work = report.plan, cluster.work
        check(cluster, to_plain(plan_answer(report)))
        placed = whole_copies(plan.placements, work)
        on_new_nodes = {hold.work for each in plan.placements if each.type for hold in each.holds}
        for quota in cluster.quotas:
            charged = Resources.total((work[i].resources, n) for i, n in placed.items() if quota.name in work[i].quotas)
            assert all(charged.of(name) <= most for name, most in quota.limit.items()), seed
        for index, entry in enumerate(work):
            verdicts = [verdict for verdict in report.verdicts if verdict.work == index]
            assert sum(verdict.count for verdict in verdicts) == entry.count, seed
            if report.allocation.is_doubtful(entry):
                continue  # it may seem to fit on GPUs that the plan does not count on
            with_a_place = sum(v.count if v.reason in ("fits", "launching") else v.bought for v in verdicts)
            assert with_a_place == placed[index], seed
            announced = Counter()
            for verdict in verdicts:
                seen[verdict.reason] += 1
                announced.update(verdict.scaling.launch)
                assert not (verdict.bought and (verdict.reason == "quota" or Group.NEVER in verdict.reason.groups)), (
                    seed
                )
                allowed = [
                    r
                    for r in verdict.remedies
                    if isinstance(r.change, AddNodes) and r.change.listed and not r.change.raised
                ]
                assert not allowed or verdict.scaling.launch or verdict.scaling.limit, seed
            assert not announced - Counter(plan.launch), seed
            assert bool(announced) == (index in on_new_nodes), seed
    assert all(seen[reason] for reason in ("fits", "launching", "quota", "needs_node", "full")), seen


def test_asking_about_one_entry_gives_what_the_whole_answer_says_of_it():
    compared = 0
    for seed in range(60):
        cluster = shared_cluster(seed)
        whole = decide(cluster, "fast")
        for work in cluster.work:
            alone, among_all = (why_answer(each, work.name) for each in (decide_about(cluster, work.name), whole))
            assert alone == among_all, (seed, work.name)
            compared += len(alone.waiting)
    assert compared > 100


def test_merging_nodes_that_look_alike_does_not_change_whether_a_gang_would_fit_on_them_empty():
    seen = Counter()
    for seed in range(300):
        cluster = Cluster(decide(shared_cluster(seed), "fast").allocation, (), {})
        for gang in cluster.snapshot.gangs:
            fits = cluster.fits_emptied(gang)
            assert fits == (how_many(cluster.emptied, gang) > 0), (seed, gang.name)
            seen[fits] += 1
    assert min(seen[True], seen[False]) > 10


@pytest.mark.parametrize("example", ["cluster.yaml", "kubectl.yaml", "kueue.yaml"])
def test_a_snapshot_is_freed_with_its_report_and_waits_for_no_collection(example):
    """A server collects seldom, so a cycle would keep a dozen large snapshots alive."""

    def nodes_alive():
        return sum(type(each) is Node for each in gc.get_objects())

    def explain():
        why_answer(decide(FileSource([str(ROOT / "examples" / example)]).observe(), "fast"))

    explain()  # which fills the caches that last
    gc.collect()
    gc.disable()
    try:
        before = nodes_alive()
        explain()
        assert nodes_alive() == before
    finally:
        gc.enable()
