"""What Ray will detect on a pod that does not exist yet: the model of its GPUs, its Neuron cores, its TPU slice."""

import math
import re
from collections.abc import Mapping

from msgspec.structs import replace

from roomfor.core.scaling.sizes import ACCELERATOR_LABEL
from roomfor.model.resources import GPU, UNIT, Resources
from roomfor.providers.kuberay.manifest import Object, at, entries, ray_container
from roomfor.providers.schema import Draft

_GPU_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
)
# Ray's name for a model ends with the first word that has a digit: A100 for NVIDIA-A100-SXM4-40GB.
_GPU_MODEL = re.compile(r"(?:NVIDIA-)?(?:TESLA-)?((?:[A-Z]+-)*[A-Z]*\d[A-Z0-9]*)")
_NEURON_DEVICES, _NEURON_CORES = "aws.amazon.com/neuron", "neuron_cores"
_INSTANCE_LABELS = (
    "node.kubernetes.io/instance-type",
    "karpenter.k8s.aws/instance-family",
    "eks.amazonaws.com/instance-family",
)
_FAMILIES_WITH_FOUR_CORES = ("inf1", "trn2")  # on a device; inf2 and trn1 have two
_TPU_GENERATIONS = {
    "tpu-v4-podslice": ("v4", 2),  # the name, and the cores that a chip counts for in it
    "tpu-v5p-slice": ("v5p", 2),
    "tpu-v5-lite-device": ("v5litepod", 1),
    "tpu-v5-lite-podslice": ("v5litepod", 1),
    "tpu-v6e-slice": ("v6e", 1),
    "tpu7x": ("v7x", 2),
}


def add_accelerators(draft: Draft, pod: Object, warnings: list[str]) -> None:
    node_labels = _required_node_labels(pod)
    _add_neuron_cores(draft, pod, node_labels, warnings)
    if draft.amounts.get(GPU):
        _add_gpu_model(draft, node_labels, warnings)
    elif draft.amounts.get(_NEURON_CORES):
        draft.offer_model("aws-neuron-core", "its Neuron cores")
    elif draft.amounts.get("TPU"):
        _add_tpu_slice(draft, node_labels)


def _required_node_labels(pod: Object) -> dict[str, str]:
    """Those that any Kubernetes node that takes the pod must have."""
    labels = {}
    required = at(pod, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    if len(terms := entries(required, "nodeSelectorTerms")) == 1:
        for rule in entries(terms[0], "matchExpressions"):
            if rule.get("operator") == "In" and isinstance(values := rule.get("values"), list) and len(values) == 1:
                labels[rule.get("key")] = values[0]
    return {str(key): str(value) for key, value in (labels | at(pod, "nodeSelector")).items()}


def _add_gpu_model(draft: Draft, node_labels: Mapping[str, str], warnings: list[str]) -> None:
    if any(name.startswith("accelerator_type:") for name in draft.amounts):
        return
    clues = {f"the label {ACCELERATOR_LABEL}": draft.node_type.labels.value(ACCELERATOR_LABEL)}
    clues |= {f"nodes labelled {key}": node_labels.get(key) for key in _GPU_MODEL_LABELS}
    for origin, text in clues.items():
        if text:
            # AMD's and Intel's names are not cut short, and are written as Ray has them.
            model = None if text.startswith(("AMD", "Intel")) else _GPU_MODEL.match(text.upper())
            draft.offer_model(model[1] if model else text, origin)
            return
    warnings.append(
        f"{draft.node_type.name} does not say which GPU it has, so until a pod has joined it is not launched for work "
        f"that names an accelerator_type. Give the group a label such as {ACCELERATOR_LABEL}: A100."
    )


def _add_neuron_cores(draft: Draft, pod: Object, node_labels: Mapping[str, str], warnings: list[str]) -> None:
    resources = at(ray_container(pod), "resources")
    devices = str((at(resources, "requests") | at(resources, "limits")).get(_NEURON_DEVICES))
    if _NEURON_CORES in draft.amounts or not re.fullmatch(r"[1-9]\d{0,3}", devices):
        return
    instance = next((node_labels[key] for key in _INSTANCE_LABELS if key in node_labels), "")
    cores = 4 if instance.startswith(_FAMILIES_WITH_FOUR_CORES) else 2
    draft.offer(_NEURON_CORES, int(devices) * cores * UNIT, f"{_NEURON_DEVICES}, at {cores} cores a device")
    if not instance:
        warnings.append(
            f"{draft.node_type.name}: a Neuron device is assumed to have 2 cores, as on inf2 and trn1, until a pod "
            "has joined. To state them, add neuron_cores to the group's resources."
        )


def _add_tpu_slice(draft: Draft, node_labels: Mapping[str, str]) -> None:
    generation = _TPU_GENERATIONS.get(node_labels.get("cloud.google.com/gke-tpu-accelerator", ""))
    topology = node_labels.get("cloud.google.com/gke-tpu-topology", "")
    if generation is None or not re.fullmatch(r"\d{1,4}(x\d{1,4}){0,3}", topology):
        return
    version, cores_per_chip = generation
    pod_type = f"{version}-{math.prod(map(int, topology.split('x'))) * cores_per_chip}"
    draft.offer_model(f"TPU-{version.upper()}", "nodeSelector")
    draft.labels |= {"ray.io/tpu-pod-type": pod_type, "ray.io/tpu-topology": topology}
    head = f"TPU-{pod_type}-head"
    if draft.node_type.step == 1:
        draft.offer(head, UNIT, "nodeSelector")
    elif head not in draft.amounts:
        draft.node_type = replace(draft.node_type, first_host=Resources({head: UNIT}))
        draft.origins[head] = "nodeSelector"
