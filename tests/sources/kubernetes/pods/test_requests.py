import pytest

from roomfor.sources.kubernetes.objects.quantities import resources
from tests.sources.kubernetes.manifests import NVIDIA, amounts, container, fit, node, pod, read, reasons, verdict

GI = 2**30
SIDECAR, INIT = container("proxy", sidecar=True, cpu=1), container("setup", cpu="2.5")


@pytest.mark.parametrize(
    ("written", "numbers"),
    [
        ({"cpu": "250m", "memory": "1.5Gi"}, {"CPU": 0.25, "memory": 1.5 * GI}),
        ({"cpu": 2, "memory": "129e6"}, {"CPU": 2, "memory": 129_000_000}),
        ({"cpu": "100u", "memory": "100m"}, {"CPU": 0.001, "memory": 1}),
        ({"rdma/hca": "1k", "hugepages-2Mi": "4Mi"}, {"rdma/hca": 1000, "hugepages-2Mi": 4 * 2**20}),
        ({"cpu": 0.1, "memory": "0"}, {"CPU": 0.1}),
    ],
)
def test_quantities_are_read_as_kubernetes_reads_them(written, numbers):
    assert resources(written).numbers() == numbers


@pytest.mark.parametrize("written", ["", "lots", "1gb", "1K", "-1", "nan", "1 Gi"])
def test_what_kubernetes_would_refuse_is_no_quantity(written):
    with pytest.raises(ValueError, match=r"memory: .* is not a quantity"):
        resources({"memory": written})


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        ({"initContainers": [INIT]}, 2.5),
        ({"initContainers": [SIDECAR, INIT]}, 3.5),
        ({"initContainers": [INIT, SIDECAR]}, 3),
        ({"overhead": {"cpu": "250m"}}, 2.25),
        ({"resources": {"requests": {"cpu": "3"}}, "overhead": {"cpu": "250m"}}, 3.25),
        ({"resources": {"limits": {"cpu": "3"}}}, 2),
        ({"containers": [{"resources": {"limits": {"cpu": "3"}}}, container(cpu=1)]}, 4),
    ],
)
def test_a_pod_needs_its_peak(spec, cores):
    assert verdict(node("a"), pod("p", cpu=2, spec=spec)).resources == {"CPU": cores}


@pytest.mark.parametrize(
    ("asks", "has", "outcome", "holds"), [(1, 3, "", 3), (3, 1, "Deferred", 3), (9, 1, "Infeasible", 1)]
)
def test_a_resized_pod_holds_the_larger_size_unless_that_was_refused(asks, has, outcome, holds):
    status = {
        "containerStatuses": [{"name": "main", "resources": {"requests": amounts(cpu=has)}}],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": outcome}] * bool(outcome),
    }
    assert read(node("a"), pod("p", on="a", cpu=asks, status=status)).nodes[0].available.numbers()["CPU"] == 4 - holds


def test_finished_pods_hold_nothing_and_terminating_pods_still_do():
    leaving = pod("leaving", on="a", cpu=3)
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    done = [pod(phase.lower(), on="a", cpu=1, status={"phase": phase}) for phase in ("Succeeded", "Failed")]
    entry = verdict(node("a"), leaving, *done, pod("p", cpu=2))
    assert (entry.reason, entry.funnel.shortfall) == ("full", {"CPU": 1})
    assert [(holder.kind, holder.name) for holder in entry.holders] == [("terminating pod", "default/leaving")]


def test_a_bound_pod_that_is_pending_is_starting_and_holds_its_node():
    pulling = {"name": "main", "state": {"waiting": {"reason": "ContainerCreating"}}}
    snapshot = read(node("a"), pod("p", on="a", cpu=3, status={"phase": "Pending", "containerStatuses": [pulling]}))
    assert reasons(snapshot) == [("starting", 1)]
    assert "ContainerCreating" in snapshot.demands[0].awaiting[0].values["state"]
    assert snapshot.nodes[0].available.numbers()["CPU"] == 1


def test_the_pods_per_node_limit_binds_waiting_pods_and_fit():
    cluster = node("a", pods=3), pod("resident", on="a")
    snapshot = read(*cluster, *(pod(f"p{n}", owner="Job/j", cpu="100m") for n in range(5)))
    assert reasons(snapshot) == [("fits", 2), ("full", 3)]
    assert fit(read(*cluster), "CPU=0.1").fits_now == 2


def test_gpus_in_capacity_but_not_allocatable_are_reported():
    snapshot = read(node("a", gpu=6, status={"capacity": amounts(cpu=4, gpu=8)}), pod("p", gpu=8))
    assert snapshot.nodes[0].withdrawn.numbers() == {"GPU": 2}
    assert "2 on a" in snapshot.warnings[0]
    assert reasons(snapshot) == [("unhealthy", 1)]


def test_any_single_vendors_devices_are_plain_gpus():
    amd = {"amd.com/gpu": 2}
    entry = verdict(node("a", **amd), pod("p", **amd))
    assert (entry.reason, entry.resources) == ("fits", {"GPU": 2})


def test_one_vendors_gpus_do_not_serve_anothers_pods():
    amd = {"amd.com/gpu": 2}
    assert verdict(node("a", gpu=8), pod("p", **amd)).reason == "unknown_resource"
    mixed = node("a", gpu=8), node("b", **amd), pod("resident", on="b", **amd)
    assert verdict(*mixed, pod("p", **amd)).reason == "full"
    assert verdict(*mixed, pod("p", gpu=8)).resources == {"GPU": 8, NVIDIA: 8}


def test_one_vendors_overdraft_does_not_eat_into_anothers_gpus():
    amd = {"amd.com/gpu": 1}
    assert verdict(node("a", gpu=1, **amd), pod("resident", on="a", gpu=2), pod("p", **amd)).reason == "fits"


def test_a_mig_slice_is_not_a_whole_gpu():
    assert verdict(node("a", **{"nvidia.com/mig-1g.5gb": 7}), pod("p", gpu=1)).reason == "unknown_resource"
