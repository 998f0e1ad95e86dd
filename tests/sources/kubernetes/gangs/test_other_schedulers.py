"""Neither KAI, Volcano nor a Kubernetes with these features runs here, so the objects follow their API types."""

from pathlib import Path

import pytest

from tests.sources.kubernetes.gangs.test_pod_groups import members, pod_group, queue
from tests.sources.kubernetes.manifests import (
    NVIDIA,
    fit,
    node,
    pod,
    read,
    read_file,
    reasons,
    resource,
    verdict,
    waiting,
)

CASES = Path(__file__).parent / "cases"


def test_devices_answer_to_the_extended_name_of_their_class_and_are_counted_once():
    snapshot = read_file(CASES / "device-class-name.yaml")
    one, two = sorted(waiting(snapshot), key=lambda entry: entry.name)
    assert (one.reason, two.reason, [holder.name for holder in two.holders]) == ("fits", "full", ["lab/first"])
    assert snapshot.nodes[0].resources.numbers()["GPU"] == 2 and snapshot.nodes[0].available.numbers()["GPU"] == 1
    assert not fit(snapshot, "GPU=2", priority=9).victims  # nothing is preempted for a claimed device


@pytest.mark.parametrize("case", ["gang-native.yaml", "gang-kai.yaml"])
def test_no_pod_of_a_gang_starts_until_all_can(case):
    (entry,) = waiting(read_file(CASES / case))
    assert (entry.kind, len(entry.bundles), entry.reason) == ("PodGroup", 3, "too_few_nodes")


def test_a_native_group_without_a_gang_policy_is_no_gang():
    group = resource("scheduling.k8s.io/v1beta1", "PodGroup", "loose", spec={"schedulingPolicy": {"basic": {}}})
    pods = [pod(f"p{n}", owner="Job/j", spec={"schedulingGroup": {"podGroupName": "loose"}}, gpu=4) for n in range(3)]
    assert reasons(read(node("a", gpu=8), group, *pods)) == [("fits", 2), ("full", 1)]


def test_the_pods_that_share_a_card_hold_it_and_not_kais_reservation_pod():
    (entry,) = waiting(read_file(CASES / "kai-reservation.yaml"))
    assert sorted(holder.name for holder in entry.holders) == ["lab/notebook-ann", "lab/notebook-bo"]
    assert "notebook-ann" in entry.remedies[0] and "notebook-bo" in entry.remedies[0]
    assert "reservation" not in str(entry.remedies)


def test_a_remedy_frees_a_whole_card_and_not_half_of_each_of_two():
    items = [node("a", gpu=2), pod("train", gpu=1)]
    for card in "xy":
        label = {"runai-gpu-group": card}
        items.append(pod(f"kai/keeps-{card}", "a", label, gpu=1))
        items += [
            pod(f"{n}-on-{card}", "a", label, spec={"schedulerName": "kai", "priority": n}, cpu=1) for n in (0, 1)
        ]
    remedy = verdict(*items).remedies[0]
    assert sorted(remedy.count(f"-on-{card}") for card in "xy") == [0, 2]


def test_volcano_keeps_room_for_the_guarantees_of_other_queues():
    snapshot = read_file(CASES / "volcano-queues.yaml")
    answers = [fit(snapshot, f"GPU={gpus}", queue=name).answer for name, gpus in [("dev", 2), ("dev", 4), ("prod", 8)]]
    assert answers == ["yes", "no", "yes"]
    assert fit(snapshot, "GPU=1", 4, "dev").fits_now == 2


def test_a_parents_capability_binds_only_with_a_plug_in():
    snapshot = read_file(CASES / "volcano-queues.yaml")
    within, beyond = (fit(snapshot, f"GPU={gpus}", queue="intern") for gpus in (1, 2))
    assert (within.answer, beyond.answer) == ("yes", "unknown") and "capacity plug-in" in beyond.terms
    assert fit(snapshot, "GPU=2", queue="research").answer == "no"
    over_both = fit(snapshot, "GPU=4", queue="intern")  # prod's guarantee leaves it two in any case
    assert over_both.answer == "no" and "depends on the capacity plug-in" in over_both.waiting[0].message


def test_volcanos_shares_and_reclaiming_leave_no_plain_yes_or_no():
    cluster = node("a", gpu=8), queue("ml"), queue("web"), pod_group(1, queue="ml"), *members(1, "a")
    assert fit(read(*cluster), "GPU=4", queue="web").answer == "yes"
    assert "reclaim" in fit(read(*cluster), "GPU=8", queue="web").terms
    assert fit(read(*cluster), "GPU=9", queue="web").answer == "no"
    rivals = pod_group(3, name="next", queue="ml"), *members(3, group="next")
    assert "divides the room" in fit(read(*cluster, *rivals), "GPU=4", queue="web").terms


def test_the_quota_keys_among_a_groups_minimum_are_no_resources():
    written = {NVIDIA: 2, f"requests.{NVIDIA}": 2, "limits.cpu": 4, "count/pods": 2, "pods": 2}
    group = pod_group(2, queue="ml", minResources=written) | {"status": {"phase": "Pending"}}
    assert verdict(node("a", gpu=8), queue("ml"), group).resources == {"GPU": 2}
