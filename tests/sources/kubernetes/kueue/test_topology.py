import pytest

from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.sources import snapshot_file
from tests.sources.kubernetes.kueue_manifests import (
    admitted,
    cluster_queue,
    flavor,
    group,
    job_workload,
    local_queue,
    quotas,
    topology,
)
from tests.sources.kubernetes.manifests import HOST, fit, node, pod, read, reasons, verdict, waiting

REQUIRED, PREFERRED = (f"kueue.x-k8s.io/podset-{kind}-topology=rack" for kind in ("required", "preferred"))


def racks(*more_flavors, **spec):
    """Racks a and b, each of two nodes with 4 GPUs."""
    return (
        *(node(f"{rack}{n}", {"rack": rack}, gpu=4) for rack in "ab" for n in (1, 2)),
        topology("floor", "rack", HOST),
        flavor("racked", topologyName="floor"),
        *map(flavor, more_flavors),
        cluster_queue("lab", group(*(quotas(name, gpu=99) for name in ("racked", *more_flavors))), **spec),
        local_queue("lab/main", "lab"),
    )


def placed(name, host, priority=0, older_form=False):
    job = admitted(job_workload(f"lab/{name}", priority=priority, gpu=4), "lab", "racked")
    compact = {"domainCount": 1, "valuesPerLevel": [{"individual": {"prefix": host[0], "roots": [host[1:]]}}]}
    where = (
        {"domains": [{"values": [host], "count": 1}]}
        if older_form
        else {"slices": [compact | {"podCounts": {"universal": 1}}]}
    )
    job["status"]["admission"]["podSetAssignments"][0]["topologyAssignment"] = {"levels": [HOST]} | where
    return job, pod(f"lab/{name}-0", on=host, owner=f"Job/{name}", gpu=4)


def asking(pods, priority=0, **request):
    job = job_workload("lab/train", pods=pods, priority=priority, gpu=4)
    job["spec"]["podSets"][0]["topologyRequest"] = request
    return job


ONE_IN_EACH = *placed("low", "a1"), *placed("high", "b1", 5, older_form=True)


def test_room_that_is_spread_over_racks_does_not_admit_a_job_that_requires_one():
    entry = verdict(*racks(), *ONE_IN_EACH, asking(2, required="rack"))
    assert entry.reason == "fragmented" and "room for 2 in all, and for at most 1 in one (a)" in entry.message
    assert entry.remedies == [
        "delete or deactivate Job lab/low",
        "submit it with rack as its preferred topology, not its required one",
        "submit it with 1 pod",
    ]


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        (asking(2, preferred="rack"), "fits"),
        (asking(3, preferred="rack"), "full"),
        (asking(3), "full"),
        (asking(3, required="rack"), "too_large"),
        (asking(1, required="row"), "too_large"),
    ],
)
def test_the_topology_decides_where_the_quota_is_ample(job, reason):
    assert verdict(*racks(), *ONE_IN_EACH, job).reason == reason


def test_it_preempts_for_a_rack_as_it_does_for_quota():
    entry = verdict(
        *racks(preemption={"withinClusterQueue": "LowerPriority"}), *ONE_IN_EACH, asking(2, 3, required="rack")
    )
    assert entry.reason == "preempting" and "by preempting Job lab/low" in entry.message


def test_pods_that_kueue_did_not_place_take_room_but_not_for_ever():
    strays = (pod(f"stray-{host}", on=host, gpu=1) for host in ("a1", "b1"))
    assert verdict(*racks(), *strays, asking(2, required="rack")).reason == "fragmented"


def test_a_job_that_asks_for_no_topology_passes_over_a_flavor_that_has_one():
    assert "in flavor plain" in verdict(*racks("plain"), asking(1)).message


def test_without_its_topology_the_answer_is_unknown():
    snapshot = read(*(item for item in racks() if item["kind"] != "Topology"), asking(1))
    assert reasons(snapshot) == [("unknown", 1)] and "kubectl get topologies" in snapshot.warnings[0]


def test_slices_are_not_modelled():
    entry = verdict(*racks(), asking(2, podSetSliceRequiredTopology="rack", podSetSliceSize=2))
    assert "in slices" in entry.message and entry.reason == "unknown"


def test_fit_takes_the_level_as_a_label_and_gives_the_tightest_rack_also_from_a_saved_snapshot():
    snapshot = snapshot_file.read(Document("saved", snapshot_file.to_text(read(*racks(), *placed("x", "b1"))).encode()))
    assert fit(snapshot, "GPU=4", 1, "lab/main", selectors=[REQUIRED]).where == {"b2": 1}
    answers = [fit(snapshot, "GPU=4", 3, "lab/main", selectors=[label]) for label in (REQUIRED, PREFERRED)]
    assert [(answer.answer, answer.fits_now) for answer in answers] == [("partly", 2), ("yes", 3)]
    with pytest.raises(InputError, match="one topology level"):
        fit(snapshot, "GPU=4", 1, "lab/main", selectors=[REQUIRED, PREFERRED])


def test_no_job_is_ended_for_nodes_that_a_job_of_another_cohort_may_take():
    apart = cluster_queue("apart", group(quotas("racked", gpu=99))), local_queue("other/main", "apart")
    rival = job_workload("other/rival", pods=2, gpu=4)
    rival["spec"]["podSets"][0]["topologyRequest"] = {"required": "rack"}
    (entry,) = waiting(read(*racks(), *apart, *ONE_IN_EACH, asking(2, required="rack"), rival), "lab/train")
    assert entry.reason == "fragmented" and not any("deactivate" in remedy for remedy in entry.remedies)


def said(job, message):
    return job | {"status": {"conditions": [{"type": "QuotaReserved", "status": "False", "message": message}]}}


NO_ROOM = "couldn't assign flavors to pod set main: topology allows to fit only 1 out of 2 pod(s)"


def test_a_job_that_seems_to_fit_but_that_kueue_turned_away_is_unknown_and_so_is_one_behind_it():
    snapshot = read(*racks(), said(asking(2, required="rack"), NO_ROOM))
    (entry,) = waiting(snapshot)
    assert (entry.reason, entry.doubt) == ("unknown", "scheduler_disagrees")
    assert "has quota for it in flavor racked" in entry.message and f'Kueue says: "{NO_ROOM}"' in entry.message
    assert fit(snapshot, "GPU=4", 1, "lab/main").answer == "unknown"


def test_kueue_does_not_disagree_while_it_preempts_for_the_job():
    job = said(asking(2, priority=3, required="rack"), f"{NO_ROOM}. Pending the preemption of 1 workload(s)")
    low, *others = ONE_IN_EACH
    evicted = [*low["status"]["conditions"], {"type": "Evicted", "status": "True", "reason": "Preempted"}]
    leaving = low | {"status": low["status"] | {"conditions": evicted}}
    cluster = *racks(preemption={"withinClusterQueue": "LowerPriority"}), *others, job
    assert waiting(read(*cluster, leaving), "lab/train")[0].reason == "preempting"
    assert waiting(read(*cluster, low), "lab/train")[0].reason == "unknown"
