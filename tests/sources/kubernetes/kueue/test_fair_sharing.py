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
from tests.sources.kubernetes.manifests import fit, node, read, waiting


def cohort(is_fair=True, reclaim="Any", **weights):
    """`pool` lends 8 GPUs to queues that have none of their own."""
    status = {"status": {"fairSharing": {"weightedShare": 0}}} if is_fair else {}
    items = [node("a", gpu=16), flavor("any"), cluster_queue("pool", group(quotas("any", gpu=8)), cohortName="lab")]
    for name, weight in weights.items():
        spec = {"cohortName": "lab", "fairSharing": {"weight": weight}, "preemption": {"reclaimWithinCohort": reclaim}}
        items += [cluster_queue(name, group(quotas("any", gpu=0)), **spec) | status, local_queue(f"{name}/main", name)]
    return items


def running(queue, jobs):
    return [admitted(job_workload(f"{queue}/j{n}", priority=n, gpu=2), queue, "any") for n in range(jobs)]


@pytest.mark.parametrize(
    ("weight", "gpus", "victims"), [(1, 2, 1), (1, 4, 2), (1, 8, 0), (7, 6, 3), ("250m", 2, 0), (0, 2, 0)]
)
def test_a_queue_preempts_up_to_its_weighted_share(weight, gpus, victims):
    answer = fit(read(*cohort(ann=weight, bo=1), *running("bo", 4)), f"GPU={gpus}", queue="ann/main")
    assert sorted(answer.victims or ()) == [f"Job bo/j{n}" for n in range(victims)]
    assert answer.answer == ("preempts" if victims else "no")


def test_without_fair_sharing_a_borrower_preempts_no_other():
    assert fit(read(*cohort(False, ann=1, bo=1), *running("bo", 4)), "GPU=2", queue="ann/main").answer == "no"


@pytest.mark.parametrize(("is_fair", "first"), [(True, "ann/low"), (False, "bo/high")])
def test_the_lower_share_is_admitted_before_the_higher_priority(is_fair, first):
    jobs = job_workload("ann/low", gpu=2), job_workload("bo/high", priority=9, gpu=2)
    entries = waiting(read(*cohort(is_fair, "Never", ann=1, bo=1), *running("bo", 3), *jobs))
    assert [entry.name for entry in entries if entry.reason == "fits"] == [first]
    (other,) = (entry for entry in entries if entry.reason == "quota")
    assert other.remedies[0] == "delete or deactivate Job bo/j0"
