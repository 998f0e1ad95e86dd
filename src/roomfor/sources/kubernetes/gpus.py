"""What counts as a GPU: a whole card, under any vendor's name. Slices and shares of a card do not."""

from collections.abc import Iterable, Iterator, Sequence

from roomfor.lazy import remembered
from roomfor.model.nodes import Node
from roomfor.model.resources import GPU, UNIT, Resources

_NVIDIA = "nvidia.com/gpu"
VENDORS = frozenset(
    {
        _NVIDIA,
        "amd.com/gpu",
        "intel.com/gpu",
        "gpu.intel.com/i915",
        "gpu.intel.com/xe",
        "alpha.kubernetes.io/nvidia-gpu",
        # The DeviceClasses of the vendors' DRA drivers.
        "gpu.nvidia.com",
        "gpu.amd.com",
        "gpu.intel.com",
    }
)
_SLICES, _SHARES = "MIG slices", "shares of cards"


def is_gpu(resource: str) -> bool:
    """A whole device, or a MIG slice of one."""
    return resource in VENDORS or resource.startswith("nvidia.com/mig-")


class GpuNames:
    """Every vendor's cards are GPU. Where that would confuse two vendors, each also keeps its own name.

    Where some nodes offer slices or shares as nvidia.com/gpu, a pod that asks for that may get either.
    It then asks under that name alone, and holds a GPU only once it is on a node with whole cards.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._installed = {name for node in nodes for name in (*node.resources, *node.withdrawn) if name in VENDORS}
        self._divided = {node.name for node in nodes if _NVIDIA in node.resources and _part(node, _NVIDIA)}
        self._ambiguous = {_NVIDIA} if self._divided else set()

    @property
    def aliases(self) -> tuple[tuple[str, str], ...]:
        return tuple((name, GPU) for name in sorted(self._installed or VENDORS) if self.exact(name) == GPU)

    def exact(self, resource: str) -> str:
        """The one name that means this resource and no other."""
        is_the_only_kind = self._installed <= {resource} and resource not in self._ambiguous
        return GPU if resource in VENDORS and is_the_only_kind else resource

    def on(self, node: str, resources: Resources) -> Resources:
        """What a node has, or what a pod holds there."""
        return self.unified(resources, node not in self._divided)

    @remembered
    def unified(self, resources: Resources, on_whole_cards: bool = False) -> Resources:
        names = VENDORS if on_whole_cards else VENDORS - self._ambiguous
        if not (cards := sum(amount for name, amount in resources.items() if name in names)):
            return resources
        return Resources({self.exact(name): amount for name, amount in resources.items()} | {GPU: cards})


def divided_cards(nodes: Iterable[Node]) -> Iterator[str]:
    """For each kind of part, a sentence that says where it is and that it is not counted as GPU."""
    found: dict[str, dict[str, str]] = {_SLICES: {}, _SHARES: {}}
    for node in nodes:
        for part, described in found.items():
            if names := [name for name in node.resources if _part(node, name) == part]:
                amounts = ", ".join(f"{node.resources[name] // UNIT} {name}" for name in names)
                cards = node.labels.value("nvidia.com/gpu.count") if part == _SHARES else None
                described[node.name] = f"{node.name} has {amounts}" + (f" on {cards} cards" if cards else "")
    for part, described in found.items():
        if described:
            more = f"; and {len(described) - 2:,} more nodes" if len(described) > 2 else ""
            yield f"GPU counts whole cards. These are {part}: {'; '.join(list(described.values())[:2])}{more}."


def _part(node: Node, resource: str) -> str | None:
    """NVIDIA's feature discovery labels a node whose nvidia.com/gpu is less than a card."""
    if resource.startswith("nvidia.com/mig-"):
        return _SLICES
    if resource == f"{_NVIDIA}.shared":
        return _SHARES
    if resource != _NVIDIA:
        return None
    product = node.labels.value("nvidia.com/gpu.product") or ""
    if "-MIG-" in product or node.labels.value("cloud.google.com/gke-gpu-partition-size"):
        return _SLICES
    replicas = node.labels.value("nvidia.com/gpu.replicas") or "1"
    shared = replicas not in ("0", "1") and f"{_NVIDIA}.shared" not in node.resources
    on_gke = node.labels.value("cloud.google.com/gke-gpu-sharing-strategy")
    return _SHARES if shared or on_gke or product.endswith("-SHARED") else None
