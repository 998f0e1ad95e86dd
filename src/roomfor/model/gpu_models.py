"""A GPU's model under one spelling, whichever platform names it, and the least that is known of its memory."""

import re
from functools import lru_cache

from roomfor.model.resources import ACCELERATOR_TYPE, GPU

GPU_MODEL = f"{GPU}:"  # GPU:a100, as Slurm counts them. Whatever has or asks for some has as many of plain GPU too

# In the order in which they are believed.
MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.azure.com/sku-gpu-name",
    "k8s.amazonaws.com/accelerator",
    "gpu.nvidia.com/model",
    "amd.com/gpu.product-name",
    "ray.io/accelerator-type",
)
MEMORY_LABELS = ("nvidia.com/gpu.memory",)  # in MiB

# The smallest and the largest version of each, in GB.
GIGABYTES = {
    **{"K80": (12, 12), "P4": (8, 8), "P40": (24, 24), "P100": (12, 16), "V100": (16, 32), "V100S": (32, 32)},
    **{"T4": (16, 16), "T4G": (16, 16), "A2": (16, 16), "A10": (24, 24), "A10G": (24, 24), "A16": (16, 16)},
    **{"A30": (24, 24), "A40": (48, 48), "A100": (40, 80), "A800": (40, 80), "A5000": (24, 24), "A6000": (48, 48)},
    **{"L4": (24, 24), "L20": (48, 48), "L40": (48, 48), "L40S": (48, 48), "RTX3090": (24, 24), "RTX4090": (24, 24)},
    **{"H20": (96, 141), "H100": (80, 94), "H800": (80, 94), "H200": (141, 141), "GH200": (96, 144)},
    **{"B200": (180, 192), "GB200": (186, 192), "MI210": (64, 64), "MI250X": (64, 128), "MI300X": (192, 192)},
}

_MAKERS = frozenset({"NVIDIA", "TESLA", "GEFORCE", "QUADRO", "AMD", "INSTINCT", "RADEON", "INTEL"})
_WORD = re.compile(r"[A-Z0-9]+")
_SIZE = re.compile(r"(?<![A-Z0-9.])([0-9]{2,3})GB?(?![A-Z0-9])")
_FORM = re.compile(r"[0-9]+GB?|SXM[0-9]?|PCIE|HBM[0-9]?E?|NVL|OAM|SHARED|GENERATION|GPU")
_SLICE = re.compile(r"(?<![A-Z0-9])[0-9]G\.[0-9]+GB")
_LONGEST_NAME = 100


@lru_cache(1024)
def model_in(name: str) -> str | None:
    """H100 for NVIDIA-H100-80GB-HBM3, nvidia-h100-80gb, h100 and H100. None for a MIG slice, which is no card."""
    text = name[:_LONGEST_NAME].upper()
    if _SLICE.search(text):
        return None
    words = [word for word in _WORD.findall(text) if word not in _MAKERS]
    known = next((word for word in words if word in GIGABYTES), None)
    return known or "".join(word for word in words if not _FORM.fullmatch(word)) or None


def gigabytes_in(name: str) -> int | None:
    size = _SIZE.search(name[:_LONGEST_NAME].upper())
    return int(size[1]) if size else None


def model_of_label(key: str, value: str) -> str | None:
    """A label that a site has made up counts only if it names a model that is known, and is about GPUs."""
    if key in MODEL_LABELS:
        return model_in(value)
    if value == "true":  # a feature of a Slurm node
        return model if "/" not in key and (model := model_in(key)) in GIGABYTES else None
    is_about_gpus = key == "partition" or any(word in key.lower() for word in ("gpu", "accelerator", "card"))
    return model if is_about_gpus and (model := model_in(value)) in GIGABYTES else None


def model_of_resource(resource: str) -> str | None:
    """From Slurm's GPU:a100, or Ray's accelerator_type:A100."""
    return model_in(resource.partition(":")[2]) if resource.startswith((GPU_MODEL, ACCELERATOR_TYPE)) else None
