import pytest

from roomfor.core.decide import decide
from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.sources import snapshot_file
from roomfor.views.queues.answer import queues_answer
from tests.sources.kubernetes.kueue_manifests import (
    admitted,
    cluster_queue,
    flavor,
    group,
    job_workload,
    local_queue,
    owned,
    pod_set,
    quotas,
    waiting_workload,
)
from tests.sources.kubernetes.manifests import (
    container,
    fit,
    namespace,
    node,
    pod,
    read,
    reasons,
    resource,
    verdict,
    waiting,
    workload,
)


def lab(speech=8, **spec):
    """Two queues of 8 GPUs each in one cohort, on two nodes. `spec` is for the first."""
    return (
        *(node(name, gpu=8) for name in "ab"),
        flavor("any"),
        cluster_queue("speech", group(quotas("any", gpu=speech)), cohortName="lab", **spec),
        cluster_queue("vision", group(quotas("any", gpu=8)), cohortName="lab"),
        *(local_queue(f"{name}/main", name) for name in ("speech", "vision")),
    )


def running(name, gpus, priority=0):
    return admitted(job_workload(name, priority=priority, gpu=gpus), name.split("/")[0], "any")


BORROWERS = running("vision/pretrain", 8), running("vision/sweep", 6)
ASR = job_workload("speech/asr", gpu=4)


def test_a_job_over_quota_is_told_the_shortfall_and_who_holds_it():
    entry = verdict(*lab(), *BORROWERS, ASR, workload("Job", "speech/asr", 1, {"suspend": True}, gpu=4))
    assert (entry.name, entry.reason) == ("speech/asr", "quota")
    assert (
        "short by 2 GPU in flavor any" in entry.message
        and "within its own quota, but vision has borrowed 6 GPU" in entry.message
    )
    assert [holder.name for holder in entry.holders] == ["Job vision/pretrain", "Job vision/sweep"]
    assert entry.remedies == [
        "delete or deactivate Job vision/sweep",
        "raise the nominalQuota of ClusterQueue speech to 10 GPU in flavor any",
    ]


def test_a_job_over_what_the_cohort_could_ever_give_is_too_large():
    entry = verdict(*lab(), job_workload("speech/huge", pods=3, gpu=8))
    assert entry.reason == "too_large" and "at most 16 of the 24 GPU" in entry.message
    assert entry.remedies == [
        "raise the nominalQuota of ClusterQueue speech to 16 GPU in flavor any (it is then admitted, but the nodes have no room for it now)",
        "submit it with 2 pods",
    ]


def test_a_borrowing_limit_that_is_the_bound_is_named():
    entry = verdict(*lab(speech=(2, 1)), ASR)
    assert entry.remedies[0] == "raise the borrowingLimit of ClusterQueue speech to 2 GPU in flavor any"


def test_a_remedy_counts_the_jobs_that_are_ahead():
    first = job_workload("speech/first", age=9, gpu=8)
    (entry,) = waiting(read(*lab(), *BORROWERS, first, ASR), "asr")
    assert "number 2 of 2" in entry.message
    assert entry.remedies[0] == "delete or deactivate Job vision/sweep and Job vision/pretrain"


def test_under_strict_fifo_the_head_that_blocks_it_is_named():
    head = job_workload("speech/head", pods=3, age=9, gpu=8)
    (entry,) = waiting(read(*lab(queueingStrategy="StrictFIFO"), head, ASR), "asr")
    assert entry.reason == "queued" and "No job may pass Job speech/head" in entry.message
    assert entry.remedies[:2] == [
        "set the queueingStrategy of ClusterQueue speech to BestEffortFIFO",
        "delete or deactivate Job speech/head",
    ]


def test_a_head_is_not_told_to_resubmit_if_the_jobs_behind_it_would_take_its_place():
    queues = *lab(queueingStrategy="StrictFIFO"), *BORROWERS
    head, behind = job_workload("speech/head", pods=3, priority=9, gpu=2), job_workload("speech/next", gpu=1)
    assert "submit it with 1 pod" in verdict(*queues, head).remedies
    assert "submit it with 1 pod" not in waiting(read(*queues, head, behind), "head")[0].remedies


def test_it_says_whom_it_would_preempt():
    snapshot = read(*lab(preemption={"reclaimWithinCohort": "LowerPriority"}), *BORROWERS)
    assert fit(snapshot, "GPU=4", queue="speech/main").waiting[-1].reason == "quota"
    answer = fit(snapshot, "GPU=4", queue="speech/main", priority=1)
    assert (answer.answer, len(answer.victims)) == ("preempts", 1)
    entry = verdict(
        *lab(preemption={"reclaimWithinCohort": "Any"}), running("vision/x", 8), running("vision/y", 6, -1), ASR
    )
    assert entry.reason == "preempting" and "by preempting Job vision/y" in entry.message


def with_status(made, *conditions, **fields):
    status = made.get("status", {})
    return made | {"status": status | {"conditions": [*status.get("conditions", ()), *conditions]} | fields}


TIMED_OUT = {"type": "Evicted", "status": "True", "reason": "PodsReadyTimeout", "message": "too slow"}


@pytest.mark.parametrize(
    ("items", "said", "remedies"),
    [
        (
            [*lab(), job_workload("speech/j", "mian", gpu=1)],
            "Did you mean 'main'?",
            ["set its label kueue.x-k8s.io/queue-name to main"],
        ),
        ([*lab(stopPolicy="Hold"), ASR], "speech is stopped", ["set the stopPolicy of ClusterQueue speech to None"]),
        (
            [*lab(), cluster_queue("speech", group(quotas("gone", gpu=8))), ASR],
            "ResourceFlavor gone does not exist",
            [],
        ),
        (
            [*lab(namespaceSelector={"matchLabels": {"team": "x"}}), namespace("speech"), ASR],
            "leaves out the namespace speech",
            ["let the namespaceSelector of ClusterQueue speech match speech"],
        ),
        (
            [*lab(), ASR | {"spec": ASR["spec"] | {"active": False}}],
            "deactivated",
            ["set spec.active of its Workload to true"],
        ),
        (
            [
                *lab(),
                with_status(
                    admitted(ASR, "speech", "any", "QuotaReserved"),
                    admissionChecks=[{"name": "nodes", "state": "Pending"}],
                ),
            ],
            "the admission check nodes (Pending)",
            [],
        ),
        (
            [
                *lab(),
                with_status(ASR, TIMED_OUT, {"type": "Requeued", "status": "False", "reason": "PodsReadyTimeout"}),
            ],
            "the end of its back-off",
            [],
        ),
        ([*lab(), with_status(admitted(ASR, "speech", "any"), TIMED_OUT)], "it has been evicted", []),
        ([node("a"), ASR], "No clusterqueues or localqueues or resourceflavors were read", []),
    ],
)
def test_other_things_that_hold_a_workload(items, said, remedies):
    entry = verdict(*items)
    assert (entry.reason, entry.remedies) == ("held", remedies) and said in entry.message


def test_under_admission_fair_sharing_kueue_is_quoted_and_nobody_is_stopped():
    queues = lab(admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})
    pending = with_status(ASR, {"type": "QuotaReserved", "status": "False", "message": "2 more needed"})
    entry = verdict(*queues, *BORROWERS, pending)
    assert not entry.remedies and 'past usage of LocalQueues. Kueue says: "2 more needed"' in entry.message


def test_the_pods_of_an_admitted_job_that_do_not_fit_are_a_gang():
    job = admitted(job_workload("speech/train", pods=2, gpu=5), "speech", "any")
    pods = [pod(f"speech/train-{n}", owner="Job/train", gpu=5) for n in range(2)]
    entry = verdict(*lab(), job, *pods, pod("x", on="a", gpu=4))
    assert (entry.name, entry.reason, entry.remedies[0]) == ("speech/train", "fragmented", "stop pod default/x on a")
    assert "ClusterQueue speech had the quota and admitted it" in entry.message


@pytest.mark.parametrize("owner", ["JobSet/asr", "RayJob/asr", "RayCluster/asr", "PyTorchJob/asr"])
def test_a_workload_goes_by_its_owners_name(owner):
    made = owned(waiting_workload("speech/w-1a2b3", "main", pod_set(gpu=4)), owner)
    assert reasons(read(*lab(), *BORROWERS, made), owner.lower()) == [("quota", 1)]


def test_a_gated_pod_is_explained_by_its_workload():
    gated = pod("speech/solo", spec={"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}, gpu=4)
    made = owned(waiting_workload("speech/pod-solo", "main", pod_set(gpu=4)), "Pod/solo")
    assert reasons(read(*lab(), *BORROWERS, gated, made)) == [("quota", 1)]


def test_a_suspended_rayjob_waits_though_no_workload_was_read():
    head = {"template": {"spec": {"containers": [container(cpu=1)]}}}
    cluster = {"headGroupSpec": head, "workerGroupSpecs": [head | {"replicas": 3}]}
    job = resource("ray.io/v1", "RayJob", "tune", spec={"suspend": True, "rayClusterSpec": cluster})
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "main"}
    entry = verdict(node("a"), job)
    assert (entry.reason, entry.resources) == ("held", {"CPU": 4}) and "Kueue, which holds it" in entry.message


def test_queues_show_the_tree_its_flavors_and_who_is_starved():
    snapshot = read(
        *lab(speech=(8, None, 7)), namespace("kube-system"), *BORROWERS, ASR, job_workload("speech/huge", gpu=99)
    )
    queues = {each.name: each for each in queues_answer(decide(snapshot, "fast"), None).queues}
    assert list(queues) == ["lab", "speech", "speech/main", "vision", "vision/main"]
    speech, vision = queues["speech"], queues["vision"]
    assert (speech.guarantee, speech.maximum, speech.free, speech.pending_jobs) == (
        {"GPU": 8},
        {"GPU": 16},
        {"GPU": 2},
        2,
    )
    assert (
        speech.starvation
        == "speech is starved: it waits for 2 GPU of its guarantee that is not free. Over their guarantee: vision by 6 GPU."
    )
    assert (speech.flavors[0].may_lend, vision.flavors[0].may_borrow, vision.flavors[0].borrowed) == (
        {"GPU": 7},
        {"GPU": 7},
        {"GPU": 6},
    )
    assert [name for name, each in queues.items() if each.leaf] == ["speech", "vision"]


def test_fit_asks_for_one_job_in_a_local_queue_also_from_a_saved_snapshot():
    snapshot = read(*lab(), *BORROWERS)
    for each in (snapshot, snapshot_file.read(Document("saved", snapshot_file.to_text(snapshot).encode()))):
        answers = [fit(each, "GPU=1", count, "speech/main") for count in (1, 3)]
        assert [(one.answer, one.admitted, one.fits_now) for one in answers] == [("yes", True, 2), ("partly", False, 2)]
    assert "no quota in any flavor" in fit(snapshot, "CPU=1", queue="speech").waiting[-1].message
    with pytest.raises(InputError, match="Name one of its queues: speech, vision"):
        fit(snapshot, "GPU=1", queue="lab")


def test_a_job_that_is_admitted_must_still_fit_the_nodes():
    answer = fit(read(*lab()), "GPU=9", queue="speech/main")
    assert (answer.admitted, answer.answer, answer.waiting[-1].reason) == (True, "no", "too_large")


def test_nothing_is_planned_for_a_workload_that_waits():
    assert not decide(read(*lab(), *BORROWERS, ASR)).plan.unplaced


def test_no_jobs_are_ended_if_another_takes_the_room_when_they_stop_in_another_order():
    holders = running("speech/small", 1), running("speech/large", 4, priority=1)
    cluster = *lab(speech=(5, 0)), *holders, job_workload("speech/wanted", priority=5, gpu=5)
    (alone,) = waiting(read(*cluster), "speech/wanted")
    (beside_a_rival,) = waiting(read(*cluster, job_workload("speech/rival", gpu=4)), "speech/wanted")
    assert "delete or deactivate Job speech/small and Job speech/large" in alone.remedies
    assert not any("deactivate" in remedy for remedy in beside_a_rival.remedies)
