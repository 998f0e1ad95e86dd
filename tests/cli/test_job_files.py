import json

import pytest

from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.parsing import sbatch
from roomfor.parsing.slurm_terms import SlurmTerms
from roomfor.sources.kubernetes.workloads import unsubmitted
from tests.support import ROOT, roomfor, roomfor_json

EXAMPLES = ROOT / "examples"


def template(gpus, **spec):
    return {"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": gpus}}}], **spec}}


def job(gpus, pods=1, metadata=None, **spec):
    metadata = {"name": "new", "namespace": "research"} | (metadata or {})
    return {"kind": "Job", "metadata": metadata, "spec": {"parallelism": pods, "template": template(gpus, **spec)}}


RAY = {
    "headGroupSpec": {"template": template(1)},
    "workerGroupSpecs": [
        {"replicas": 1, "minReplicas": 2, "numOfHosts": 2, "template": template(2)},
        {"replicas": 9, "suspend": True, "template": template(2)},
    ],
}


@pytest.mark.parametrize(
    ("kind", "spec", "pods", "gpus"),
    [
        ("Pod", template(2)["spec"], 1, 2),
        ("Job", {"parallelism": 5, "completions": 3, "template": template(1)}, 3, 3),
        ("Deployment", {"replicas": 4, "template": template(2)}, 4, 8),
        ("JobSet", {"replicatedJobs": [{"replicas": 2, "template": job(1, 3)}, {"template": job(4)}]}, 7, 10),
        ("PyTorchJob", {"pytorchReplicaSpecs": {"Master": {"template": template(1)}, "Worker": {"replicas": 3, "template": template(2)}}}, 4, 7),
        ("RayCluster", RAY, 5, 9),
        ("RayJob", {"rayClusterSpec": RAY}, 6, 9),
    ],
)  # fmt: skip
def test_every_pod_that_must_run_at_once_is_counted(kind, spec, pods, gpus):
    work = unsubmitted.read(Document("job", json.dumps({"kind": kind, "spec": spec}).encode())).work
    assert work.count * sum(count for _, count in work.members) == pods
    assert work.count * work.resources.numbers()["nvidia.com/gpu"] == gpus


@pytest.mark.parametrize(
    ("cluster", "manifest", "answer", "reason"),
    [
        ("kubectl.yaml", job(6, 2), "yes", None),
        ("kubectl.yaml", job(7, 2), "partly", "full"),
        ("kubectl.yaml", job(1, metadata={"namespace": "search"}), "no", "quota"),
        ("kubectl.yaml", job(1, nodeSelector={"zone": "b"}), "no", "no_matching_node"),
        ("kubectl.yaml", job(1, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]), "unknown", None),
        ("kubectl.yaml", job(1, metadata={"namespace": "unread"}), "unknown", None),
        ("kueue.yaml", job(4, metadata={"namespace": "vision", "labels": {"kueue.x-k8s.io/queue-name": "main"}}), "no", "quota"),
    ],
)  # fmt: skip
def test_a_manifest_is_judged_through_its_quota_its_queue_and_the_nodes(cluster, manifest, answer, reason):
    fit = roomfor_json(
        "fit", "-f", "-", "--file", EXAMPLES / cluster, stdin=f"kind: Service\n---\n{json.dumps(manifest)}"
    )
    assert (fit["answer"], next((entry["reason"] for entry in fit["waiting"]), None)) == (answer, reason)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kind: Service", "must hold one Pod"),
        ("kind: Job\nspec: {}", "'template' is missing"),
        ("kind: Job\nspec: {parallelism: two}", "'two' is not a number of pods"),
        ("- a list", "not of the form"),
    ],
)
def test_a_manifest_that_cannot_be_judged_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        unsubmitted.read(Document("job", text.encode()))


def test_a_script_is_read_as_sbatch_reads_it():
    lines = [
        "#!/bin/bash",
        "#SBATCH -N2 --ntasks-per-node 4 -c 2 # tasks",
        "#SBATCH --gres=gpu:a100:2 --mem-per-cpu=1G",
    ]
    lines += [
        "##SBATCH --qos=off",
        "#SBATCH -J 'a b' -t 1:30:00 --array=0-9%3 --exclusive",
        "srun x",
        "#SBATCH -p late",
    ]
    work, may_hinder, may_help = sbatch.read("\r\n".join(lines), "job", SlurmTerms(account="given"))
    assert (work.resources.numbers(), work.count) == ({"gpu:a100": 2, "cpu": 8, "memory": 8 * 2**30}, 3)
    asked = work.slurm
    assert (asked.ask.nodes, asked.minutes, asked.partitions, asked.submitter.account, asked.submitter.qos) == (
        2,
        90,
        (),
        "given",
        "",
    )
    assert (may_hinder, may_help) == (["--exclusive"], [])


@pytest.mark.parametrize(
    ("options", "answer"),
    [
        ("--gres=gpu:2 -t 90", "Yes"),
        ("--gres=gpu:a100:2 -t 4:00:00", "No"),
        ("--gres=gpu:2 -t 90 --dependency=afterok:1", "Unknown"),
        ("-n 40 -t 90", "Unknown"),
    ],
)
def test_a_script_is_judged_on_slurm(options, answer):
    result = roomfor(
        "fit", "-f", "-", "--user", "ann", "--file", EXAMPLES / "slurm", stdin=f"#!/bin/sh\n#SBATCH {options}\n"
    )
    assert result.stdout.startswith(answer) and result.returncode == (0 if answer == "Yes" else 3), result
