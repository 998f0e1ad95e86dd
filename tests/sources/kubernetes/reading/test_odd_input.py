"""Input that is cut or odd never passes for the whole cluster, and one object never spoils the rest."""

import shutil
from pathlib import Path

import pytest
import yaml

from roomfor.documents import Document
from roomfor.sources import snapshot_file
from roomfor.sources.files import FileSource, read_documents
from tests.sources.kubernetes.manifests import budget, fit, node, pod, quota, read, reasons, waiting, workload

DUMP_FOLDER = Path(__file__).parents[1] / "cases" / "cluster-info-dump"
MOST = 2**31 - 1
FULL = [node("a"), pod("waits", cpu=2), pod("x/one", on="a", cpu=2), pod("y/two", on="a", cpu=2)]


@pytest.mark.parametrize(
    "odd",
    [
        workload("Job", "b/j", 1, spec={"completions": MOST}),
        workload("Deployment", "b/d", MOST, spec={"suspend": True}, cpu=1),
        workload("Job", "b/j", 1, cpu="1e999999999"),
        budget("x/b", {}, maxUnavailable=MOST),
    ],
)
def test_the_largest_values_that_kubernetes_accepts_are_read_and_saved(odd):
    snapshot = read(*FULL, odd)
    assert (reasons(snapshot, "waits"), snapshot.warnings) == ([("full", 1)], ())
    assert snapshot_file.read(Document("saved", snapshot_file.to_text(snapshot).encode())) == snapshot


def test_a_count_is_not_lowered():
    job = workload("Job", "b/j", MOST, cpu=1)
    assert reasons(read(node("a"), job, quota("b/q", {"cpu": "0"}))) == [("quota", MOST)]


@pytest.mark.parametrize(
    ("odd", "title", "answer"),
    [
        (workload("Job", "b/j", "many"), "Job b/j", "yes"),
        (pod("b/p", on="a", memory="4gb"), "Pod b/p", "unknown"),
        (quota("b/q", {"cpu": "lots"}), "ResourceQuota b/q", "unknown"),
    ],
)
def test_an_object_that_cannot_be_read_is_named_and_takes_away_a_yes_that_depends_on_it(odd, title, answer):
    snapshot = read(node("a"), pod("p", cpu=8), odd)
    assert snapshot.warnings[0].startswith(f"{title} cannot be read")
    assert (reasons(snapshot), fit(snapshot, "CPU=1").answer) == ([("too_large", 1)], answer)


def test_a_yaml_dump_that_is_cut_at_any_line_gives_no_yes():
    lines = yaml.safe_dump({"apiVersion": "v1", "items": FULL, "kind": "List"}).splitlines(keepends=True)
    first_pod = lines.index("  kind: Pod\n")
    for length in range(first_pod, len(lines)):
        snapshot = read_documents([Document("cut.yaml", "".join(lines[:length]).encode())])
        assert any("cut short" in warning for warning in snapshot.warnings), length
        assert fit(snapshot, "CPU=2").answer == "unknown"
    assert not read_documents([Document("whole.yaml", "".join(lines).encode())]).partial


def test_the_folder_of_cluster_info_dump_is_read_without_its_logs():
    snapshot = FileSource([str(DUMP_FOLDER)]).observe()
    (entry,) = waiting(snapshot)
    assert (entry.name, entry.holders[0].name, snapshot.partial) == ("lab/train", "lab/notebook", False)


def test_a_folder_that_was_dumped_without_all_namespaces_is_partial(tmp_path):
    shutil.copytree(DUMP_FOLDER, tmp_path / "dump", ignore=shutil.ignore_patterns("default"))
    snapshot = FileSource([str(tmp_path / "dump")]).observe()
    assert snapshot.partial and "Add -A" in snapshot.warnings[0]
