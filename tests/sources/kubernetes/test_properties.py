"""Seeded random dumps, without a server."""

import random

from roomfor.core.decide import decide
from roomfor.core.explain.changes import End
from roomfor.core.schedulers.kueue.flavor_assigner import FlavorAssigner
from roomfor.documents import Document
from roomfor.sources import snapshot_file
from roomfor.views.queues.answer import queues_answer
from roomfor.views.queues.text import queues_text
from roomfor.views.why.answer import why_answer
from roomfor.views.why.text import why_text
from tests.sources.kubernetes import kueue_manifests as k
from tests.sources.kubernetes.kueue.test_against_kueue import random_groups, random_policies
from tests.sources.kubernetes.manifests import namespace, node, read
from tests.sources.kubernetes.test_against_scheduler import random_node, random_pod


def full_name(manifest):
    return "{namespace}/{name}".format(**manifest["metadata"])


def test_a_pod_gets_room_once_its_victims_are_gone_whatever_its_rules():
    followed = 0
    for seed in range(40):
        rng = random.Random(seed)
        nodes = [random_node(rng, f"n{n}") for n in range(3)]
        names = [each["metadata"]["name"] for each in nodes]
        cluster = namespace("red", hot="y"), namespace("blue"), *nodes
        pods = [random_pod(rng, f"p{n}", names) for n in range(16)]
        for each in pods[:12]:
            each["spec"] |= {"nodeName": rng.choice(names), "priority": rng.choice([5, 9])}
            each["status"]["phase"] = "Running"
        report = decide(read(*cluster, *pods), "fast")
        why_text(why_answer(report))
        for verdict in report.verdicts:
            for ending in (each.change for each in verdict.remedies if isinstance(each.change, End)):
                fitting = {report.snapshot.work[each.work].name for each in report.verdicts if each.reason == "fits"}
                gone = {each.name for each in (*ending.holders, *ending.held_back)} | fitting
                after = decide(read(*cluster, *(each for each in pods if full_name(each) not in gone)), "fast")
                (again,) = why_answer(after, report.snapshot.work[verdict.work].name).waiting
                assert again.reason == "fits", (seed, again.message)
                followed += 1
    assert followed > 10


def test_every_workload_gets_a_reason_that_no_shortcut_and_no_saving_changes(monkeypatch):
    seen = set()
    for seed in range(20):
        rng = random.Random(seed)
        items = [node("n", cpu=99, gpu=99), *(k.flavor(name) for name in ("a", "b", "plain")), k.cohort("top")]
        items.append(k.cohort("sub", *random_groups(rng, ["a", "b"], False, True), parentName="top"))
        for name in "xyz":
            groups = random_groups(rng, ["a", "b"], False, True)
            items += [k.cluster_queue(name, *groups, cohortName=rng.choice(["top", "sub"]), **random_policies(rng))]
            items.append(k.local_queue(f"{name}/main", name))
            for n in range(4):
                size = {"pods": rng.randint(1, 3), "cpu": rng.randint(1, 4), "gpu": rng.randint(1, 4)}
                made = k.job_workload(f"{name}/j{n}", age=rng.randrange(9), priority=rng.randrange(3), **size)
                items.append(k.admitted(made, name, groups[0]["flavors"][0]["name"]) if n < 2 else made)
        snapshot = read(*items)
        report = decide(snapshot, "fast")
        assert [verdict.work for verdict in report.verdicts] == list(range(6)), seed
        assert why_text(why_answer(report)) and queues_text(queues_answer(report, "x"))
        assert snapshot_file.read(Document("saved", snapshot_file.to_text(snapshot).encode())) == snapshot
        with monkeypatch.context() as patched:
            patched.setattr(FlavorAssigner, "is_hopeless", lambda *_: False)
            assert why_answer(decide(snapshot, "fast")) == why_answer(report), seed
        seen |= {verdict.reason for verdict in report.verdicts}
    assert {"fits", "preempting", "quota", "queued", "too_large"} <= seen
