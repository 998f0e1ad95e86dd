import pytest

from tests.sources.kubernetes.manifests import (
    DRA,
    HOST,
    NVIDIA,
    ZONE,
    attach_limit,
    claim,
    claim_template,
    claiming,
    device_class,
    device_slice,
    fit,
    mounting,
    node,
    pod,
    read,
    resource,
    storage_class,
    verdict,
    volume,
    waiting,
)

ZONES = node("a1", {ZONE: "a"}), node("b1", {ZONE: "b"})
MINE = pod("mine", spec=mounting("data"), cpu=4)
CARDS = "gpu.nvidia.com"


@pytest.mark.parametrize(
    ("items", "said"),
    [
        ([claim("date")], "data, which does not exist in default (but date does)"),
        (
            [claim("data", storageClassName="fats"), storage_class("fast")],
            "StorageClass fats does not exist (but fast does)",
        ),
        (
            [claim("data", storageClassName="fast"), storage_class("fast", volumeBindingMode="Immediate")],
            "to be bound by StorageClass fast",
        ),
        ([claim("data", "Lost")], "has lost its volume"),
        (
            [
                claim("data", storageClassName="local"),
                storage_class("local", "kubernetes.io/no-provisioner"),
                volume("other"),
            ],
            "no free one matches",
        ),
        (
            [claim("data", accessModes=["ReadWriteOncePod"]), pod("h", on="a1", spec=mounting("data"))],
            "pod default/h to give up",
        ),
    ],
)
def test_a_claim_that_cannot_be_had_holds_the_pod(items, said):
    entry = verdict(*ZONES, *items, MINE)
    assert entry.reason == "held" and said in entry.message


@pytest.mark.parametrize(
    "items",
    [
        [claim("data", volumeName="v"), volume("v", ZONE, "a")],
        [
            claim("data", storageClassName="zonal"),
            storage_class("zonal", allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": ["a"]}]}]),
        ],
        [
            claim("data", storageClassName="local"),
            storage_class("local", "kubernetes.io/no-provisioner"),
            volume("v", HOST, "a1", storageClassName="local"),
        ],
    ],
)
def test_only_a_node_that_can_mount_the_volume_is_cleared(items):
    entry = verdict(*ZONES, *items, pod("big", on="a1", cpu=4), pod("small", on="b1", cpu=1), MINE)
    assert entry.remedies[0] == "stop pod default/big on a1"
    assert "with 0 of 4 CPU left" in entry.message


def with_metadata(made, **fields):
    return made | {"metadata": made["metadata"] | fields}


def being_made_for(node_name):
    annotations = {"volume.kubernetes.io/selected-node": node_name}
    return [with_metadata(claim("data", storageClassName="fast"), annotations=annotations), storage_class("fast")]


BEING_BOUND = [claim("data", "Pending", volumeName="v"), volume("v")]
IMMEDIATE = [claim("data", storageClassName="fast"), storage_class("fast", volumeBindingMode="Immediate")]


@pytest.mark.parametrize(
    ("items", "created", "spec", "is_ahead"),
    [
        (BEING_BOUND, "10:09", {}, True),
        (BEING_BOUND, "10:00", {}, False),
        (BEING_BOUND, "10:09", {"schedulingGates": [{"name": "review"}]}, False),
        (BEING_BOUND, "10:09", mounting("data", "missing"), False),
        ([claim("data", "Pending", volumeName="v"), volume("v", ZONE, "b")], "10:09", {}, False),
        ([claim("data", "Pending", volumeName="v"), volume("v", claimRef={"name": "another"})], "10:09", {}, False),
        (being_made_for("a1"), "10:09", {}, True),
        (being_made_for("b1"), "10:09", {}, False),
        ([*IMMEDIATE, volume("earlier", storageClassName="fast")], "10:09", {}, True),
        (IMMEDIATE, "10:09", {}, False),
    ],
)
def test_a_pod_whose_volume_is_on_its_way_may_take_the_room_first(items, created, spec, is_ahead):
    other = with_metadata(
        pod("other", spec=mounting("data") | spec, cpu=2), creationTimestamp=f"2026-01-10T{created}:00Z"
    )
    mine = with_metadata(
        pod("mine", spec={"nodeSelector": {ZONE: "a"}}, cpu=2), creationTimestamp="2026-01-10T10:10:00Z"
    )
    snapshot = read(*ZONES, *items, pod("h1", on="a1", cpu=2), pod("h2", on="a1", cpu=2), other, mine)
    (held,), (entry,) = waiting(snapshot, "other"), waiting(snapshot, "mine")
    assert held.reason == "held"
    assert entry.ahead == (["default/other"] if is_ahead else None)
    assert entry.remedies[0].count("pod default/h") == (2 if is_ahead else 1)


def test_a_node_attaches_only_so_many_volumes():
    volumes = [each for name in ("old", "data") for each in (claim(name, volumeName=name), volume(name))]
    entry = verdict(node("a"), attach_limit("a", 1), *volumes, pod("h", on="a", spec=mounting("old")), MINE)
    assert "the limit of 1 attached" in entry.message and entry.remedies[0] == "stop pod default/h on a"


def test_a_dump_without_claims_says_that_it_lacks_them():
    snapshot = read(*ZONES, MINE)
    assert waiting(snapshot)[0].unmodelled
    assert "kubectl get persistentvolumeclaims -A" in snapshot.warnings[0]


def allocated(name, node_name, count):
    results = [{"driver": CARDS, "pool": node_name, "device": f"d{n}"} for n in range(count)]
    return resource(DRA, "ResourceClaim", name, status={"allocation": {"devices": {"results": results}}})


def test_claimed_devices_are_gpus_that_pods_hold():
    first = pod("first", on="a", spec={"resourceClaims": [{"name": "g", "resourceClaimName": "two"}]})
    devices = (
        device_class(CARDS),
        device_slice("a", CARDS, 3),
        claim_template("pair", CARDS, 2),
        allocated("two", "a", 2),
    )
    snapshot = read(node("a"), *devices, first, pod("second", spec=claiming("pair")))
    (entry,) = waiting(snapshot)
    assert (entry.reason, entry.resources, entry.remedies[0]) == ("full", {"GPU": 2}, "stop pod default/first on a")
    assert fit(snapshot, "GPU=1").fits_now == 1


def test_a_class_whose_expression_is_not_understood_is_in_doubt():
    devices = (
        device_class("big", "device.capacity['x'].memory.compareTo(quantity('40Gi')) >= 0"),
        device_slice("a", CARDS, 1),
    )
    entry = verdict(node("a"), *devices, claim_template("one", "big", 1), pod("p", spec=claiming("one")))
    assert entry.unmodelled == ["its device claim devices"]


def test_shares_and_slices_are_not_counted_as_cards():
    shared = node("shared", {"nvidia.com/gpu.replicas": "4", "nvidia.com/gpu.count": "2"}, gpu=8)
    snapshot = read(
        shared, node("mig", **{"nvidia.com/mig-1g.10gb": 7}), node("whole", gpu=2), pod("p", on="whole", gpu=1)
    )
    assert [fit(snapshot, f"{name}=1").fits_now for name in ("GPU", NVIDIA, "nvidia.com/mig-1g.10gb")] == [1, 9, 7]
    assert "shared has 8 nvidia.com/gpu on 2 cards" in snapshot.warnings[1]


@pytest.mark.parametrize(("installed", "expected"), [(NVIDIA, 2), ("amd.com/gpu", 0)])
def test_fit_takes_the_vendors_name_for_its_cards(installed, expected):
    assert fit(read(node("a", **{installed: 2}), pod("p", on="a")), f"{NVIDIA}=1 cpu=1").fits_now == expected
