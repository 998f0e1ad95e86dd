"""Kueue's settings cannot be read, so they are learnt from its Workloads and its image."""

from pathlib import Path

import pytest

from tests.sources.kubernetes.kueue_manifests import (
    admitted,
    cluster_queue,
    flavor,
    group,
    job_workload,
    local_queue,
    quotas,
)
from tests.sources.kubernetes.manifests import NVIDIA, fit, node, read, read_file, waiting, workload

CASES = Path(__file__).parent / "cases"


@pytest.mark.parametrize("case", ["kueue-undeclared.yaml", "kueue-excluded.yaml"])
def test_a_resource_that_kueue_lets_through_needs_no_quota(case):
    snapshot = read_file(CASES / case)
    (entry,) = waiting(snapshot)
    assert (entry.reason, entry.remedies[0]) == ("quota", "delete or deactivate Job lab/first")
    assert fit(snapshot, "CPU=8 GPU=2", queue="lab/main").answer == "yes"
    assert fit(snapshot, "CPU=65 GPU=2", queue="lab/main").answer == "no"  # the node still counts it


def test_ignoring_undeclared_resources_holds_for_all_and_excluding_for_those_seen():
    undeclared, excluded = (read_file(CASES / f"kueue-{name}.yaml") for name in ("undeclared", "excluded"))
    assert fit(undeclared, "memory=1Gi GPU=1", queue="lab/main").admitted
    assert not fit(excluded, "memory=1Gi GPU=1", queue="lab/main").admitted


def test_fit_cannot_tell_what_a_transformation_makes_of_a_request():
    job = admitted(job_workload("lab/first", gpu=1), "lab", "any")
    job["status"]["admission"]["podSetAssignments"][0] |= {
        "flavors": {"example.com/credits": "any"},
        "resourceUsage": {"example.com/credits": 10},
    }
    queue = cluster_queue("lab", group(quotas("any", **{"example.com/credits": 15})))
    answer = fit(
        read(node("a", gpu=8), flavor("any"), queue, local_queue("lab/main", "lab"), job), "GPU=1", queue="lab"
    )
    assert answer.answer == "unknown" and "derive example.com/credits" in answer.waiting[0].message


def test_workloads_that_are_kept_out_of_their_queue_are_held_and_take_no_quota():
    snapshot = read_file(CASES / "kueue-holds.yaml")
    entries = {entry.name: entry for entry in waiting(snapshot)}
    for name, said in {"gated": "gate example.com/approval", "parked": "scaled to zero", "ring": "to replace"}.items():
        assert entries[f"lab/{name}"].reason == "held" and said in entries[f"lab/{name}"].message
    assert fit(snapshot, "GPU=6", queue="lab/main").answer == "yes"


def test_without_a_version_flavor_matching_is_unknown_only_where_versions_differ():
    snapshot = read_file(CASES / "kueue-flavor-labels.yaml")
    answers = [fit(snapshot, f"GPU={gpus}", queue="lab/main", selectors=["card=a100"]) for gpus in (2, 4)]
    assert [answer.answer for answer in answers] == ["yes", "unknown"]
    assert "version of Kueue" in answers[1].waiting[0].message


@pytest.mark.parametrize(
    ("version", "expected"),
    [("0.16.9", "no"), ("0.17.5", "no"), ("0.17.6", "yes"), ("0.18.1", "no"), ("0.18.2", "yes"), ("0.19.0", "yes")],
)
def test_the_controllers_image_tells_how_flavors_are_matched(version, expected):
    controller = workload("Deployment", "kueue-system/kueue-controller-manager", 0)
    controller["spec"]["template"]["spec"]["containers"][0]["image"] = f"example.com/kueue/kueue:v{version}"
    snapshot = read(
        node("a", {"card": "a100", "capacity": "spot"}, **{NVIDIA: 8}),
        flavor("reserved", nodeLabels={"card": "a100"}),
        flavor("spot", nodeLabels={"capacity": "spot"}),
        cluster_queue("lab", group(quotas("reserved", gpu=2), quotas("spot", gpu=8))),
        controller,
    )
    assert fit(snapshot, "GPU=4", queue="lab", selectors=["card=a100"]).answer == expected


@pytest.mark.parametrize(("queue", "said"), [("lab/burst", "asks for nodes"), ("lab/remote", "another cluster")])
def test_todays_nodes_do_not_decide_where_a_check_brings_others(queue, said):
    snapshot = read_file(CASES / "kueue-nodes-later.yaml")
    answer = fit(snapshot, "GPU=4", queue=queue)
    assert (answer.answer, answer.admitted) == ("unknown", True) and said in answer.terms
    assert fit(snapshot, "GPU=65", queue=queue).answer == "no"
