"""Yes means that the work would start."""

import pytest
from msgspec.structs import replace

from roomfor.errors import InputError
from tests.sources.kubernetes.manifests import fit, node, pod, quota, read, resource
from tests.support import snapshot

NO_FREE_CPU = "nodes: [{name: w, resources: {CPU: 4, GPU: 1}, available: {GPU: 1}}]"


@pytest.mark.parametrize(("asked", "answer"), [("GPU=1", "no"), ("GPU=1 CPU=0", "yes")])
def test_a_ray_task_needs_its_default_cpu(asked, answer):
    result = fit(snapshot(NO_FREE_CPU), asked)
    assert (result.answer, any("CPU=0" in warning for warning in result.warnings)) == (answer, answer == "no")


def test_a_bundle_has_no_default_cpu():
    assert fit(snapshot(NO_FREE_CPU), "GPU=1", strategy="PACK").answer == "yes"


def test_memory_without_a_unit_is_refused():
    with pytest.raises(InputError, match="memory=32Gi"):
        fit(snapshot(NO_FREE_CPU), "memory=32")


@pytest.mark.parametrize(
    ("priority", "count", "answer", "fits_now"), [(0, 1, "yes", 4), (0, 2, "partly", 1), (1, 4, "yes", 4)]
)
def test_waiting_work_that_fits_is_served_first(priority, count, answer, fits_now):
    result = fit(read(node("a"), pod("earlier", cpu=3)), "CPU=1", count, priority=priority)
    assert (result.answer, result.fits_now) == (answer, fits_now)


def test_a_backlog_that_will_take_freed_room_is_told():
    result = fit(snapshot(NO_FREE_CPU + "\ndemands: [{resources: {CPU: 1}, count: 500}]"), "CPU=1")
    assert result.warnings == ["Room that comes free may go first to 500 requests already waiting."]


def test_a_stale_snapshot_gives_no_answer():
    assert fit(replace(snapshot(NO_FREE_CPU), stale=True), "GPU=1 CPU=0").answer == "unknown"


@pytest.mark.parametrize(("allowed", "answer"), [("1", "no"), ("2", "yes")])
def test_a_namespaces_quota_binds_a_job_that_kueue_would_admit(allowed, answer):
    version = "kueue.x-k8s.io/v1beta2"
    flavor = {"name": "any", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": 8}]}
    team = {"namespaceSelector": {}, "resourceGroups": [{"flavors": [flavor]}]}
    cluster = read(
        node("n", gpu=8),
        resource(version, "ResourceFlavor", "any", False),
        resource(version, "ClusterQueue", "team", False, spec=team),
        resource(version, "LocalQueue", "a/main", spec={"clusterQueue": "team"}),
        quota("a/gpus", {"requests.nvidia.com/gpu": allowed}),
    )
    result = fit(cluster, "GPU=1", 2, queue="a/main")
    assert (result.answer, [entry.reason for entry in result.waiting]) == (answer, ["quota"] * (answer == "no"))
