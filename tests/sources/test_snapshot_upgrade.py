"""Snapshots that earlier releases stored, and typed ones, which name no scheduler."""

import zlib
from pathlib import Path

import pytest
import yaml

from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.sources import snapshot_file
from roomfor.sources.files import read_documents
from roomfor.storage.history_format import unpack
from tests.support import snapshot

# Where version 3 has what earlier versions had at the end of each path.
MOVED = {
    **{f"demands.{name}": f"demands.kubernetes.{name}" for name in ("preempts", "nominated", "imminent")},
    "demands.note": "demands.awaiting",
    "demands.sidelined": "demands.kubernetes.ignored",
    "demands.admitted_by": "demands.kueue.admitted_by",
    "demands.parents": "demands.ray.parents",
    "pod_sets.least": "pod_sets.min_count",
    "gangs.ticket": "gangs.kueue.workload",
    **{f"holders.{name}": f"holders.kubernetes.{name}" for name in ("fixed", "critical", "leaving", "stuck", "budget", "gone_at")},
    **{f"holders.{name}": f"holders.ray.{name}" for name in ("parent", "blocked")},
    "policy.strict": "policy.strict_fifo",
    "policy.within": "policy.within_cluster_queue",
    "policy.reclaim": "policy.reclaim_within_cohort",
    "policy.preempts_to_borrow_up_to": "policy.max_priority_threshold",
    "policy.preempts_to_borrow": "policy.borrow_within_cohort",
    "policy.checks": "policy.admission_checks",
    **{f"queues.{name}": f"queues.kueue.{name}" for name in ("flavors", "policy", "admitted", "opened_by")},
    "queues.defaults": "queues.kubernetes",
    "priority_classes": "kubernetes.priority_classes",
}  # fmt: skip


def values(written, path=""):
    """Each with the keys that lead to it."""
    if isinstance(written, dict):
        return [each for key, value in written.items() for each in values(value, f"{path}{key}.")]
    return (
        [each for value in written for each in values(value, path)] if isinstance(written, list) else [(path, written)]
    )


def moved(path):
    for old, new in MOVED.items():
        path = path.replace(f"{old}.", f"{new}.")
    return path


@pytest.mark.parametrize(("version", "scheduler"), [(1, "ray"), (2, "kueue")])
def test_a_stored_snapshot_opens_whole_from_a_file_and_from_a_history(version, scheduler):
    text = Path(__file__).with_name(f"snapshot-v{version}.yaml").read_text()
    read = snapshot(text)
    expected = [
        (moved(path), "team" if value == "ClusterQueue team" else value) for path, value in values(yaml.safe_load(text))
    ]
    saved = values(yaml.safe_load(snapshot_file.to_text(read)))
    assert [each for each in expected if each not in saved] == [("version.", version)]
    assert {path for path, _ in saved} - dict(expected).keys() <= {"scheduler.", "queues.maximum_in_quotas."}
    assert read.scheduler == scheduler
    assert unpack(zlib.compress(text.encode())) == read == snapshot(snapshot_file.to_text(read))


@pytest.mark.parametrize(
    ("typed", "scheduler"),
    [
        ("nodes: [{resources: {CPU: 1}}]", "ray"),
        ("queues: [{name: a, kind: partition}]", "ray"),
        ("{source: Ray at 10.0.0.5:6379, nodes: [{resources: {pods: 1}}]}", "ray"),
        ("nodes: [{resources: {pods: 110}}]", "kubernetes"),
        ("source: Kubernetes at prod", "kubernetes"),
        ("holders: [{name: a, node: n, resources: {}, priority: 5}]", "kubernetes"),
        ("demands: [{resources: {}, preempts: true}]", "kubernetes"),
        ("queues: [{name: a, kind: namespace}, {name: b, policy: {}}]", "kueue"),
        ("queues: [{name: root, step: {memory: 1Gi}}]", "yarn"),
        ("jobs: [{id: a, kind: application}]", "yarn"),
        ("{scheduler: yarn, nodes: [{resources: {pods: 110}}]}", "yarn"),
    ],
)
def test_a_snapshot_gets_its_scheduler_when_it_is_read(typed, scheduler):
    assert read_documents([Document("typed", typed.encode())]).scheduler == scheduler


def test_fields_of_another_scheduler_are_kept_with_a_warning():
    read = snapshot("{scheduler: ray, demands: [{resources: {}, preempts: true}]}")
    assert read.demands[0].kubernetes.preempts
    assert "only kubernetes has" in read.warnings[0]


def test_a_typed_what_if_joins_a_saved_snapshot_of_any_version():
    old = Path(__file__).with_name("snapshot-v2.yaml").read_text()
    what_if = Document("what-if", b"demands: [{name: more, resources: {GPU: 1}, preempts: true}]")
    for saved in (old, snapshot_file.to_text(snapshot(old))):
        for documents in ([Document("saved", saved.encode()), what_if], [what_if, Document("saved", saved.encode())]):
            both = read_documents(documents)
            assert (both.scheduler, [each.kubernetes.preempts for each in both.demands]) == ("kueue", [True, True])


def test_unquoted_text_in_an_old_field_stays_text():
    (queue,) = snapshot("queues: [{name: q, flavors: [{name: no, nominal: {}, labels: {cuda: 12.10}}]}]").queues
    assert (queue.kueue.flavors[0].name, dict(queue.kueue.flavors[0].labels)) == ("no", {"cuda": "12.10"})


@pytest.mark.parametrize(
    "typed",
    [
        "demands: [{resources: {}, preempts: true, kubernetes: {preempts: false}}]",
        "demands: [{resources: {}, preempts: true, kubernetes: 5}]",
        "{version: 3, scheduler: ray, demands: [{resources: {}, preempts: true}]}",
        "scheduler: mesos",
        "queues: [{name: q, kind: [a], quotas: 5, policy: 5}]",
    ],
)
def test_what_cannot_be_upgraded_is_refused(typed):
    with pytest.raises(InputError):
        snapshot(typed)
