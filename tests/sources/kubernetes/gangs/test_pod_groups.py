"""Volcano cannot run here, so its objects are written after its API types."""

import pytest

from roomfor.core.decide import decide
from roomfor.views.queues.answer import queues_answer
from tests.sources.kubernetes.manifests import NVIDIA, fit, node, pod, read, reasons, resource, verdict, waiting

VOLCANO, PLUGINS = "scheduling.volcano.sh/v1beta1", "scheduling.x-k8s.io/v1alpha1"
TRIED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def members(count, on=None, group="train"):
    return [
        pod(
            f"{group}-{on}-{n}",
            on,
            {"scheduling.x-k8s.io/pod-group": group},
            f"Job/{group}",
            {"schedulerName": "gang"},
            TRIED,
            gpu=4,
        )
        for n in range(count)
    ]


def pod_group(least, version=VOLCANO, name="train", **spec):
    return resource(version, "PodGroup", name, spec={"minMember": least} | spec)


def queue(name, state="Open", **spec):
    return resource(VOLCANO, "Queue", name, False, spec=spec, status={"state": state})


NODES = node("a", gpu=8), node("b", gpu=8), pod("other", on="b", gpu=8)


@pytest.mark.parametrize("version", [VOLCANO, PLUGINS])
@pytest.mark.parametrize(
    ("least", "expected"),
    [(3, [("full", 1)]), (2, [("held", 1), ("fits", 1)]), (1, [("fits", 2), ("full", 1)]), (4, [("held", 3)])],
)
def test_pods_start_together_by_their_groups_minimum(version, least, expected):
    assert reasons(read(*NODES, pod_group(least, version), *members(3))) == expected


@pytest.mark.parametrize(("groups", "expected"), [([pod_group(3, PLUGINS)], ["full"]), ([], ["fits", "full"])])
def test_under_the_default_scheduler_only_a_podgroup_that_exists_binds(groups, expected):
    pods = [each | {"spec": each["spec"] | {"schedulerName": "default-scheduler"}} for each in members(3)]
    assert [reason for reason, _ in reasons(read(*NODES, *groups, *pods))] == expected


def test_members_that_run_count_towards_the_minimum():
    assert reasons(read(*NODES, pod_group(3), *members(1, "a"), *members(2))) == [("full", 1)]
    assert reasons(read(*NODES, pod_group(2), *members(1, "a"), *members(1))) == [("fits", 1)]


def test_without_its_podgroup_all_pods_are_taken_to_be_needed():
    snapshot = read(*NODES, *members(3))
    assert reasons(snapshot) == [("full", 1)] and "podgroups" in snapshot.warnings[0]


def test_a_queues_capability_and_its_parents_bind_the_group():
    queues = queue("org", capability={NVIDIA: 8}), queue("ml", parent="org", deserved={NVIDIA: 4})
    groups = pod_group(2, queue="ml"), pod_group(1, name="old", queue="ml")
    snapshot = read(node("a", gpu=16), *queues, *groups, *members(1, "a", "old"), *members(2))
    (entry,) = waiting(snapshot)
    assert entry.reason == "quota" and "4 of 8 GPU taken, by PodGroup default/old" in entry.message
    assert fit(snapshot, "GPU=1", queue="ml").fits_now == 4
    (shown,) = queues_answer(decide(snapshot, "fast"), "ml").queues
    assert (shown.guarantee, shown.free["GPU"], shown.pending_containers, shown.pending_jobs) == ({"GPU": 4}, 4, 2, 1)


@pytest.mark.parametrize(("name", "said"), [("ml", "ml, which is Closed"), ("lm", "does not exist (but ml does)")])
def test_a_queue_that_is_closed_or_absent_holds_the_group(name, said):
    entry = verdict(*NODES, queue("ml", "Closed"), pod_group(2, queue=name), *members(2))
    assert entry.reason == "held" and said in entry.message


def test_a_group_that_has_no_pods_yet_waits_to_be_let_in():
    group = pod_group(2, queue="ml", minResources={NVIDIA: 16}) | {"status": {"phase": "Pending"}}
    entry = verdict(*NODES, queue("ml", capability={NVIDIA: 8}), group)
    assert entry.reason == "held" and "more GPU than is left of the capability" in entry.message
