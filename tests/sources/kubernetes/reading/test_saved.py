import json
import re
import subprocess
import sys

import pytest
import yaml

from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.resources import UNIT
from roomfor.sources import snapshot_file
from roomfor.sources.files import FileSource, read_documents
from tests.sources.kubernetes.manifests import dump, node, pod, quota, read, waiting
from tests.support import roomfor_json, shared

NODES = [node("a", {"rack": "7", "spot": "true"})]
PODS = [pod("holder", on="a", cpu=3), pod("p", cpu=2, spec={"nodeSelector": {"rack": "7", "spot": "true"}})]
ALL = [*NODES, *PODS]


def without_kinds(items):
    return [{key: value for key, value in item.items() if key not in ("kind", "apiVersion")} for item in items]


def save(folder, *texts):
    paths = [folder / f"file{n}" for n in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return list(map(str, paths))


FORMS = {
    "one list": [dump(*ALL)],
    "several files that overlap": [dump(*PODS), dump(*ALL)],
    "YAML documents": [yaml.safe_dump_all([*ALL, None])],
    "YAML with unquoted labels": [yaml.safe_dump({"items": ALL}).replace("'", "")],
    "the API's lists": [
        json.dumps({"kind": f"{each[0]['kind']}List", "items": without_kinds(each)}) for each in (NODES, PODS)
    ],
    "a bare array with no kinds": [json.dumps(without_kinds(ALL))],
    "lists in an array": [f"[{dump(*NODES)}, {dump(*PODS)}]"],
    "one command's output after another's": [dump(*NODES) + "\n" + dump(*PODS)],
    "nulls": [dump(*ALL).replace('"labels": {}', '"labels": null').replace('"ports": []', '"ports": null')],
    "other kinds": [dump(*ALL, {"kind": "Service", "metadata": {"name": "s"}, "spec": {"containers": 1}})],
    "PowerShell's redirection": [dump(*ALL).encode("utf-16")],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_dump_gives_the_same_answer(tmp_path, form):
    (entry,) = waiting(FileSource(save(tmp_path, *FORMS[form])).observe())
    assert (entry.name, entry.reason, entry.funnel.shortfall) == ("default/p", "full", {"CPU": 1})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (dump(*ALL)[:-30], "cut off"),
        (dump(pod("p", memory="4gb")), "Pod default/p: memory: '4gb' is not a quantity"),
        (dump(pod("p", spec={"containers": "app"})), "spec.containers"),
        ("".join(yaml.safe_dump({"items": each}) for each in (NODES, PODS)), "Put a line of ---"),
        (dump(pod("p") | {"kind": "Pod "}), "cannot be a `kind`"),
        (dump(), "holds no nodes, pods or quotas"),
        (dump({"metadata": {"name": "what"}}), "has no `kind`"),
        (dump(pod("p") | {"api_version": None}), "snake_case"),
        ('{"kind": "Status", "message": "pods is forbidden"}', "pods is forbidden"),
        ('{"items": [' * 2000 + "]}" * 2000, "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_dump_is_refused_with_its_name_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"file0.*{re.escape(cause)}"):
        FileSource(save(tmp_path, text)).observe()


def test_without_nodes_nothing_is_concluded_and_the_scheduler_is_quoted(tmp_path):
    said = {"type": "PodScheduled", "status": "False", "message": "Insufficient cpu"}
    answer = roomfor_json("why", "--file", *save(tmp_path, dump(pod("p", cpu=1, status={"conditions": [said]}))))
    assert answer["waiting"][0]["reason"] == "held"
    assert "cannot tell" in answer["waiting"][0]["message"] and "Insufficient cpu" in answer["waiting"][0]["message"]
    assert "no nodes" in answer["warnings"][0]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (dump(*NODES), "every node looks empty"),
        (dump(*NODES, pod("p", on="gone")), "nodes that were not read (1, such as gone)"),
        (dump(*NODES, pod("p", status={"phase": "Running"})), "name no node"),
        (json.dumps({"items": ALL, "metadata": {"continue": "abc"}}), "one page of a longer list"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_dump_with_gaps_gets_a_warning(text, warning):
    (given,) = read_documents([Document("dump", text.encode())]).warnings
    assert warning in given


def test_files_need_no_extra_and_a_live_cluster_says_which(tmp_path):
    def without_lightkube(*arguments):
        code = "import sys; sys.modules['lightkube'] = None; from roomfor.cli.main import main; main()"
        return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)

    assert (
        "default/p" in without_lightkube("why", "--file", *save(tmp_path, dump(*ALL, quota("q", {"cpu": "9"})))).stdout
    )
    assert "needs the 'kubernetes' extra" in without_lightkube("why", "--kube").stderr


@pytest.mark.parametrize(
    ("name", "usable_cores", "gpus", "held_cores", "states"),
    [
        ("alibaba-gpushare-node.yaml", 64, 0, 0, []),
        ("cloudability-eks-pods.json", 0, 0, 0.725, []),
        ("dlws-nodes-old.json", 16, 0, 0, []),
        ("dlws-nodes-unschedulable.json", 0, 4, 0, []),
        ("dlws-pod-gpu.json", 0, 0, 1, []),
        ("dlws-pods-unscheduled.json", 0, 0, 1, ["starting"]),
        ("gke-node.yaml", 3.92, 0, 0, []),
        ("k9s-pod-init.json", 0, 0, 0.1, []),
        ("k9s-pod-sidecar.json", 0, 0, 0.333, []),
        ("pai-nodes.json", 24, 4, 0, []),
        ("pai-pod-no-conditions.json", 0, 0, 0, []),
        ("pai-pods.json", 0, 0, 4, ["starting"]),
        ("popeye-nodes.yaml", 20.1, 0, 0, []),
        ("troubleshoot-pending-affinity.json", 0, 0, 0, ["held"]),
        ("troubleshoot-pending-imagepull.json", 0, 0, 0, ["starting"]),
        ("troubleshoot-pending-resources.json", 0, 0, 0, ["held"]),
    ],
)
def test_real_users_dumps(name, usable_cores, gpus, held_cores, states):
    snapshot = FileSource([str(shared(f"field/files/kubectl/{name}"))]).observe()
    assert sum(each.resources.of("CPU") for each in snapshot.nodes if each.usable) / UNIT == usable_cores
    assert sum(each.resources.of("GPU") for each in snapshot.nodes) / UNIT == gpus
    assert sum(each.resources.of("CPU") for each in snapshot.holders) / UNIT == held_cores
    assert [each.state for each in snapshot.demands] == states


def test_pods_that_ask_for_absurd_amounts_leave_a_snapshot_that_opens_again():
    absurd = {"cpu": "2E", "nvidia.com/gpu": "2E"}
    cluster = read(node("a"), pod("x", on="a", **absurd), pod("y", on="a", **absurd), pod("waits", **absurd))
    again = snapshot_file.read(Document("saved", snapshot_file.to_text(cluster).encode()))
    assert (again.demands, again.holders) == (cluster.demands, cluster.holders)
