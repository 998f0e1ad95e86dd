import pytest
from hypothesis import given
from hypothesis import strategies as st

from roomfor.core.decide import decide
from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.gpu_models import GIGABYTES, model_in
from roomfor.sources import snapshot_file
from roomfor.sources.files import FileSource
from roomfor.views.status.answer import status_answer
from tests.sources.kubernetes import manifests as m
from tests.support import ROOT

PRODUCT, GKE = "nvidia.com/gpu.product", "cloud.google.com/gke-accelerator"
GPU_TAINT = {"taints": [{"key": m.NVIDIA, "value": "present", "effect": "NoSchedule"}]}


def typed(text):
    return snapshot_file.read(Document("typed.yaml", text.encode()))


def models(snapshot):
    rows = status_answer(decide(snapshot, "fast")).gpu_models
    return {row.model: (row.total, row.used, row.free, row.most_on_one_node, row.waiting) for row in rows}


@pytest.mark.parametrize(
    ("model", "spellings"),
    [
        ("H100", ["NVIDIA-H100-80GB-HBM3", "nvidia-h100-mega-80gb", "NVIDIA H100 NVL", "h100"]),
        ("A100", ["NVIDIA-A100-SXM4-40GB", "nvidia-tesla-a100", "A100-80G", "a100_80gb", "A100-PCIE-40GB-SHARED"]),
        ("T4", ["Tesla-T4", "nvidia-tesla-t4", "t4"]),
        ("L40S", ["NVIDIA-L40S", "l40s"]),
        ("RTX4090", ["NVIDIA-GeForce-RTX-4090", "rtx_4090", "rtx4090"]),
        ("MI300X", ["AMD_Instinct_MI300X_OAM", "AMD-Instinct-MI300X-OAM"]),
        ("X900", ["NVIDIA-X900-SXM7-288GB", "nvidia-x900"]),
        (None, ["NVIDIA-A100-SXM4-40GB-MIG-1g.5gb", "1g.5gb", "nvidia"]),
    ],
)
def test_a_model_has_one_spelling(model, spellings):
    assert set(map(model_in, spellings)) == {model}


def cluster(*more):
    return m.read(
        m.node("h1", {PRODUCT: "NVIDIA-H100-80GB-HBM3"}, GPU_TAINT, gpu=8),
        m.node("h2", {PRODUCT: "NVIDIA-H100-PCIe"}, GPU_TAINT, gpu=2),
        m.node("a1", {GKE: "nvidia-tesla-a100"}, gpu=4),
        m.node("l1", {"gpu-type": "l4", "rack": "a10"}, gpu=1),
        m.node("u1", {"rack": "t4"}, gpu=1),
        m.pod("busy", on="h1", gpu=5),
        *more,
    )


def test_status_counts_each_model_and_what_waits_for_it():
    waiting = [
        m.pod("big", spec={"nodeSelector": {GKE: "nvidia-tesla-a100"}}, gpu=8),
        m.pod("new", spec={"nodeSelector": {PRODUCT: "NVIDIA-H200"}}, gpu=2),
        m.pod("any", gpu=16),
    ]
    assert models(cluster(*waiting)) == {
        "A100": (4, 0, 4, 4, 8),
        "H100": (10, 5, 5, 3, 0),
        "H200": (0, 0, 0, 0, 2),
        "L4": (1, 0, 1, 1, 0),
        "unknown": (1, 0, 1, 1, 0),
    }


def test_fit_finds_the_selector_and_the_toleration_for_a_model():
    fit = m.fit(cluster(), "GPU=h100:2", count=2)
    assert (fit.answer, fit.where) == ("yes", {"h1": 1, "h2": 1})
    assert fit.ask_with.selector == {PRODUCT: "in(NVIDIA-H100-80GB-HBM3,NVIDIA-H100-PCIe)"}
    assert fit.ask_with.tolerations == GPU_TAINT["taints"]
    assert m.fit(cluster(), "GPU=h100:4").answer == "no"
    assert m.fit(cluster(), "GPU=h100-80gb:2", count=2).answer == "partly"
    assert m.fit(cluster(), "GPU=L4").ask_with.lines == ['nodeSelector: {"gpu-type": "l4"}']
    with pytest.raises(InputError, match="The models here are A100, H100, L4"):
        m.fit(cluster(), "GPU=t4:1")


def test_fit_finds_a_model_that_only_an_empty_pool_names():
    name = "karpenter.k8s.aws/instance-gpu-name"
    fit = m.fit(
        m.read(m.node("n"), m.pod("dns", on="n"), m.node_pool("gpu", [m.one_of(name, "h100", "l4")])), "GPU=h100:8"
    )
    assert (fit.pools, fit.ask_with.selector) == (["gpu"], {name: "h100"})


@pytest.mark.parametrize(
    ("node", "line"),
    [
        ("resources: {GPU: 2, 'accelerator_type:T4': 1}", 'accelerator_type="T4"'),
        ("resources: {GPU: 2}, labels: {ray.io/accelerator-type: T4}", '{"ray.io/accelerator-type": "T4"}'),
        ("resources: {GPU: 2}, labels: {ray.io/node-id: ab}, measured: {gpus: [{index: 0, name: Tesla T4}]}", '"ab"'),
    ],
)
def test_fit_asks_ray_for_a_model_in_whichever_way_its_nodes_allow(node, line):
    snapshot = typed(f"nodes: [{{name: t, {node}}}, {{name: other, resources: {{GPU: 8}}}}]")
    fit = m.fit(snapshot, "GPU=t4:2")
    assert (fit.where, fit.fits_now) == ({"t": 1}, 1) and line in fit.ask_with.lines[0]


def test_fit_asks_slurm_for_a_model_by_its_gres():
    snapshot = FileSource([str(ROOT / "examples/slurm")]).observe()
    assert "A100" in models(snapshot)
    assert m.fit(snapshot, "GPU=NVIDIA-A100:1").ask_with.lines == ["--gres=gpu:a100:1"]


def test_two_models_on_one_node_are_counted_apart():
    size = "{GPU: 6, 'GPU:a100': 2, 'GPU:t4': 4}"
    snapshot = typed(f"nodes: [{{name: n, resources: {size}, available: {{GPU: 3, 'GPU:t4': 3}}}}]")
    assert models(snapshot) == {"A100": (2, 2, 0, 0, 0), "T4": (4, 1, 3, 3, 0)}


@given(st.sampled_from(sorted(GIGABYTES)), st.sampled_from(sorted(GIGABYTES)))
def test_another_model_is_named_only_if_it_surely_has_as_much_memory(wanted, free):
    entry = m.verdict(
        m.node("full", {PRODUCT: wanted}, gpu=1),
        m.pod("busy", on="full", gpu=1),
        m.node("free", {GKE: free}, GPU_TAINT, gpu=1),
        m.pod("train", spec={"nodeSelector": {PRODUCT: wanted}}, gpu=1),
    )
    if wanted != free and GIGABYTES[free][0] >= GIGABYTES[wanted][1]:
        assert entry.other_gpu_model == free
    elif wanted == free or GIGABYTES[free][0] < 0.9 * GIGABYTES[wanted][1]:
        assert entry.other_gpu_model is None
