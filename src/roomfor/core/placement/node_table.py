"""Nodes as columns, so that one request is tested against all of them at once."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from roomfor.lazy import Lazy
from roomfor.model.constraints import Selector, Taint, Term, Toleration
from roomfor.model.nodes import Node
from roomfor.model.resources import GPU, UNIT, ceil_div
from roomfor.model.work import Need

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Value = TypeVar("Value")


class NodeTable:
    """Read-only. A column is built when first asked for, since Ray gives each node its own resource."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = tuple(nodes)
        self.counts: Ints = np.array([node.count for node in nodes], np.int64)
        self._built: dict[Hashable, Any] = {}

    def total(self, resource: str) -> Ints:
        return self._column(("total", resource), lambda: [node.resources.of(resource) for node in self.nodes])

    def available(self, resource: str) -> Ints:
        return self._column(("available", resource), lambda: [node.available.of(resource) for node in self.nodes])

    def devices(self, empty: bool, cautious: bool) -> Ints:
        """What is free on each GPU of each node. A bare total is taken to be as compact as it can be."""
        return self._once(("devices", empty, cautious), lambda: self._devices(empty, cautious))

    def allows(self, need: Need) -> Mask:
        """The nodes that the need's selectors and tolerations let it use."""
        if self._without_taints is not None and not all(need.selectors):
            return self._without_taints
        return self._once(
            ("allows", need.selectors, need.tolerations),
            lambda: self.matching(need.selectors) & self.tolerated(need.tolerations),
        )

    def matching(self, selectors: Sequence[Selector]) -> Mask:
        matches = np.zeros(len(self.nodes), bool)
        for selector in selectors:
            every_term = np.ones(len(self.nodes), bool)
            for term in selector.terms:
                every_term &= self.accepted(term)
            matches |= every_term
        return matches

    def accepted(self, term: Term) -> Mask:
        values, codes = self.label(term.key)
        return np.array([term.accepts(value) for value in values], bool)[codes]

    def tolerated(self, tolerations: Sequence[Toleration]) -> Mask:
        taint_sets, codes = self._taint_sets
        passes = [not untolerated(taints, tolerations) for taints in taint_sets]
        return np.array(passes, bool)[codes]

    def label(self, key: str) -> tuple[list[str | None], Ints]:
        """The label's distinct values, and which of them each node has."""
        return self._once(("label", key), lambda: _coded([node.labels.value(key) for node in self.nodes]))

    @cached_property
    def ready(self) -> Mask:
        return np.array([node.usable for node in self.nodes], bool)

    @Lazy
    def _without_taints(self) -> Mask | None:
        """All nodes, unless one has a taint."""
        return None if any(node.taints for node in self.nodes) else np.ones(len(self.nodes), bool)

    @cached_property
    def _taint_sets(self) -> tuple[list[tuple[Taint, ...]], Ints]:
        return _coded([node.taints for node in self.nodes])

    def _devices(self, empty: bool, cautious: bool) -> Ints:
        width = ceil_div(int(self.total(GPU).max(initial=0)), UNIT)
        free = self.total(GPU) if empty else self.available(GPU)
        if cautious:
            free = np.where(free < self.total(GPU), free // UNIT * UNIT, free)
        devices: Ints = np.minimum(np.maximum(free[:, None] - UNIT * np.arange(width), 0), UNIT)
        for row, node in enumerate(() if empty else self.nodes):
            if node.gpu_free is not None:
                devices[row] = 0
                devices[row, : len(node.gpu_free)] = [round(share * UNIT) for share in node.gpu_free]
        return devices

    def _column(self, key: Hashable, read: Callable[[], list[int]]) -> Ints:
        column: Ints | None = self._built.get(key)
        if column is None:
            column = self._built[key] = np.array(read(), np.int64)
        return column

    def _once(self, key: Hashable, build: Callable[[], Value]) -> Value:
        if key not in self._built:
            self._built[key] = build()
        built: Value = self._built[key]
        return built


def untolerated(taints: Sequence[Taint], tolerations: Sequence[Toleration]) -> list[Taint]:
    return [taint for taint in taints if not any(each.tolerates(taint) for each in tolerations)]


def _coded(values: list[Value]) -> tuple[list[Value], Ints]:
    codes: dict[Value, int] = {}
    column = np.array([codes.setdefault(value, len(codes)) for value in values], np.int64)
    return list(codes), column
