"""Each vendor has its own name for a GPU, and one vendor's cannot stand in for another's."""

from collections.abc import Iterable
from functools import cache

from roomfor.model.resources import GPU, Resources

VENDORS = frozenset(
    {
        "nvidia.com/gpu",
        "amd.com/gpu",
        "intel.com/gpu",
        "gpu.intel.com/i915",
        "gpu.intel.com/xe",
        "alpha.kubernetes.io/nvidia-gpu",
    }
)


def is_gpu(resource: str) -> bool:
    """A whole device, or a MIG slice of one."""
    return resource in VENDORS or resource.startswith("nvidia.com/mig-")


class GpuNames:
    """Every vendor's devices are GPU. Where that would confuse two vendors, each also keeps its own name."""

    def __init__(self, installed: Iterable[Resources]) -> None:
        self._installed = {name for resources in installed for name in resources if name in VENDORS}
        self.unified = cache(self._unified)

    def exact(self, resource: str) -> str:
        """The one name that means this resource and no other."""
        return GPU if resource in VENDORS and self._installed <= {resource} else resource

    def _unified(self, resources: Resources) -> Resources:
        if not (devices := sum(amount for name, amount in resources.items() if name in VENDORS)):
            return resources
        return Resources({self.exact(name): amount for name, amount in resources.items()} | {GPU: devices})
