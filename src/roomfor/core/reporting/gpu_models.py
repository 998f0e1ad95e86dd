"""GPUs by model: what the cluster has of each, what waits for each, and which other model would do."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from roomfor.core.placement.gangs import place
from roomfor.core.placement.node_table import NodeTable
from roomfor.core.placement.room import Room
from roomfor.lazy import remembered
from roomfor.model.constraints import Selector, Term, Toleration
from roomfor.model.gpu_models import (
    GIGABYTES,
    GPU_MODEL,
    MEMORY_LABELS,
    MODEL_LABELS,
    gigabytes_in,
    model_of_label,
    model_of_resource,
)
from roomfor.model.nodes import Node
from roomfor.model.resources import GPU, UNIT, Amount, Resources
from roomfor.model.work import Demand, Need, Work

UNKNOWN_MODEL = "unknown"
_SAME_SIZE = 0.94  # what a driver reports of a card is up to so much less than what it is sold as


@dataclass
class ModelUse:
    """Of usable nodes."""

    total: Amount = 0
    free: Amount = 0
    nodes_by_free: Counter[int] = field(default_factory=Counter)  # by whole free GPUs
    waiting: Amount = 0  # asked for by work that will take no other model


class Alternative(NamedTuple):
    model: str
    gigabytes: int
    node: str


def models_on(node: Node) -> Iterator[tuple[str, Amount, Amount]]:
    """Each with its total and what is free. Only Slurm can tell several on one node apart."""
    if not (total := node.resources.of(GPU)):
        return
    if model := node.gpu_model:
        yield model, total, node.available.of(GPU)
        return
    free = node.available.of(GPU)
    for name, amount in node.resources.items():
        if name.startswith(GPU_MODEL) and (typed := model_of_resource(name)):
            own = min(node.available.of(name), free)
            yield typed, amount, own
            total, free = total - amount, free - own
    if total > 0:
        yield UNKNOWN_MODEL, total, min(free, total)


class GpuModels:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self._nodes = [node for node in nodes if node.count and GPU in node.resources]
        self._on = [tuple(models_on(node)) for node in self._nodes]
        self.known = sorted({model for models in self._on for model, _, _ in models} - {UNKNOWN_MODEL})

    def use(self, waiting: Iterable[Work] = ()) -> dict[str, ModelUse]:
        """A model that work waits for is listed though no node has it."""
        uses = defaultdict[str, ModelUse](ModelUse)
        for node, models in zip(self._nodes, self._on, strict=True):
            for model, total, free in models if node.usable else ():
                use = uses[model]
                use.total += total * node.count
                use.free += free * node.count
                use.nodes_by_free[node.whole_gpus_free if len(models) == 1 else free // UNIT] += node.count
        for work in waiting:
            for need, count in work.members if work.state != "starting" else ():
                if GPU in need.resources and len(asked := self.asked_for(need)) == 1:
                    uses[min(asked)].waiting += need.resources[GPU] * count * work.count
        return dict(sorted(uses.items(), key=lambda pair: (pair[0] == UNKNOWN_MODEL, pair[0])))

    def asked_for(self, need: Need) -> frozenset[str]:
        """The models to which it is limited. Empty if it would take any that the cluster has."""
        if named := frozenset(filter(None, map(model_of_resource, need.resources))):
            return named
        return self._selected(need.selectors) if any(need.selectors) else frozenset()

    def alternative(self, work: Work) -> Alternative | None:
        """The smallest other model that has room for it now, and at least as much memory as any that it asks for."""
        if not self.known or GPU not in work.resources:
            return None
        wanted = frozenset[str]().union(*(self.asked_for(need) for need, _ in work.members))
        sizes = [self._most_gigabytes(model) for model in wanted]
        if not sizes or None in sizes:
            return None
        freed = _for_any_model(work)
        for gigabytes, model, room in self._rooms:
            if model not in wanted and gigabytes >= _SAME_SIZE * max(filter(None, sizes)):
                after, placed = place(room.fork(), freed, 1, tag=0)
                if placed:
                    return Alternative(model, gigabytes, next(iter(after.loads())).entry.name)
        return None

    @remembered
    def _selected(self, selectors: tuple[Selector, ...]) -> frozenset[str]:
        matching = self._table.matching(selectors)
        found = frozenset(model for model, has_it in self._masks.items() if (has_it & matching).any())
        if not found:
            terms = (term for selector in selectors for term in selector.terms if not term.negated)
            return frozenset(filter(None, (model_of_label(t.key, value) for t in terms for value in t.values)))
        is_named = any(_names_a_model(term) for selector in selectors for term in selector.terms)
        return found if UNKNOWN_MODEL not in found and (is_named or len(found) < len(self._masks)) else frozenset()

    @cached_property
    def _table(self) -> NodeTable:
        return NodeTable(self._nodes)

    @cached_property
    def _masks(self) -> dict[str, np.typing.NDArray[np.bool_]]:
        names = [{model for model, _, _ in models} for models in self._on]
        return {model: np.array([model in own for own in names]) for model in set[str]().union(*names)}

    @cached_property
    def _rooms(self) -> Sequence[tuple[int, str, Room]]:
        """The usable nodes of each model and size that have a GPU free, the smallest first."""
        alike = defaultdict(list)
        for node, models in zip(self._nodes, self._on, strict=True):
            if node.usable and GPU in node.available and len(models) == 1 and (size := _gigabytes(node, models[0][0])):
                alike[size[0], models[0][0]].append(node)
        return [(*key, Room.of(alike[key])) for key in sorted(alike)]

    @remembered
    def _most_gigabytes(self, model: str) -> int | None:
        nodes = (node for node, models in zip(self._nodes, self._on, strict=True) if model in (m for m, _, _ in models))
        sizes = [_gigabytes(node, model) for node in nodes] or [GIGABYTES.get(model)]
        return None if None in sizes else max(size[1] for size in sizes if size)


def _gigabytes(node: Node, model: str) -> tuple[int, int] | None:
    """The least and the most that one of its cards may have."""
    labelled = (value for key in MEMORY_LABELS if (value := node.labels.value(key) or "").isdecimal())
    measured = (gpu.memory_total for gpu in (node.measured.gpus if node.measured else ()) if gpu.memory_total)
    names = (*(node.labels.value(key) or "" for key in MODEL_LABELS), *node.gpu_names, *node.resources)
    named = (gigabytes_in(name) for name in names if model in name.upper())
    sizes = (*named, *(round(int(mib) / 2**10) for mib in labelled), *(round(size / 2**30) for size in measured))
    exact = next(filter(None, sizes), None)
    return (exact, exact) if exact else GIGABYTES.get(model)


def _names_a_model(term: Term) -> bool:
    return any(model_of_label(term.key, value) for value in term.values)


def _for_any_model(work: Work) -> Work:
    """With the GPUs' own taints tolerated, as a pod that asks for that model would."""

    def loosened(selector: Selector) -> Selector:
        ties = (term for term in selector.terms if _names_a_model(term) or term.key.endswith("instance-type"))
        return Selector(set(selector.terms) - set(ties))

    def plain(size: Resources) -> Resources:
        return size.only(lambda name: not model_of_resource(name))

    tolerations = (*work.tolerations, Toleration("nvidia.com/gpu"), Toleration("amd.com/gpu"))
    work = replace(work, selector=loosened(work.selector), fallbacks=(), tolerations=tolerations)
    if isinstance(work, Demand):
        return replace(work, resources=plain(work.resources))
    bundles, selectors = tuple(map(plain, work.bundles)), tuple(map(loosened, work.bundle_selectors))
    return replace(work, bundles=bundles, bundle_selectors=selectors)
