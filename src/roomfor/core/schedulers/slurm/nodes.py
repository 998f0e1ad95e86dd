"""The nodes as arrays, and Slurm's rule for whether a job fits them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from roomfor.core.placement.node_table import Ints, Mask
from roomfor.lazy import remembered
from roomfor.model.host_lists import host_names
from roomfor.model.nodes import Node
from roomfor.model.resources import CPU, GPU, MEMORY, UNIT, Resources
from roomfor.model.slurm import MIB, PARTITION_LABEL, THREADS_LABEL, Ask

Times = NDArray[np.float64]  # seconds from now
_THREADS = re.compile("[1-9][0-9]?")


class Nodes:
    """A node is known by its row. Amounts have a column for each resource."""

    def __init__(self, nodes: Sequence[Node], counts_memory: bool) -> None:
        self.nodes, self._counts_memory = nodes, counts_memory
        self.row_of = {node.name: row for row, node in enumerate(nodes)}
        names = dict.fromkeys([CPU, GPU, MEMORY, *(name for node in nodes for name in node.resources)])
        self.column_of = {name: column for column, name in enumerate(names)}
        self.total = self.as_array(node.resources for node in nodes)
        self.free = self.as_array(node.available for node in nodes)
        self.in_service: Mask = np.array([node.usable for node in nodes], bool)
        threads = (node.labels.value(THREADS_LABEL) or "" for node in nodes)
        self.core_size: Ints = np.array(
            [int(count) * UNIT if _THREADS.fullmatch(count) else UNIT for count in threads], np.int64
        )
        self.rows: Ints = np.arange(len(nodes))

    def as_array(self, sizes: Iterable[Resources]) -> Ints:
        rows = [self._as_row(size) for size in sizes]
        return np.array(rows, np.int64).reshape(len(rows), len(self.column_of))

    @remembered
    def _as_row(self, size: Resources) -> list[int]:
        return [size.of(name) for name in self.column_of]

    def as_resources(self, amounts: Ints) -> Resources:
        return Resources(dict(zip(self.column_of, amounts.tolist(), strict=True)))

    def names(self, chosen: Mask) -> tuple[str, ...]:
        return tuple(self.nodes[row].name for row in chosen.nonzero()[0].tolist())

    def rows_named(self, names: Iterable[str]) -> Ints:
        return np.array([self.row_of[name] for name in names if name in self.row_of], np.int64)

    def in_list(self, host_list: str) -> Mask:
        return np.isin(self.rows, self.rows_named(host_names(host_list)))

    @remembered
    def with_label(self, label: str) -> Mask:
        return np.array([node.labels.value(label) is not None for node in self.nodes], bool)

    def in_partition(self, name: str) -> Mask:
        return self.with_label(PARTITION_LABEL + name)

    def allowed(self, ask: Ask, partition: str) -> Mask:
        """Whatever their size and state."""
        allowed = self.in_partition(partition).copy()
        if ask.features:
            choices = [np.all([self.with_label(name) for name in choice], axis=0) for choice in ask.features]
            allowed &= np.any(choices, axis=0)
        allowed[self.rows_named(ask.excluded_nodes)] = False
        if len(ask.required_nodes) >= ask.most_nodes:
            allowed &= np.isin(self.rows, self.rows_named(ask.required_nodes))
        return allowed

    def tasks_that_fit(self, ask: Ask, free: Ints, rows: Ints) -> Ints:
        """For each line of `free`, which is what the node in that line of `rows` has left."""
        cpu, memory = self.column_of[CPU], self.column_of[MEMORY]
        total_cpus, total_memory = self.total[rows, cpu], self.total[rows, memory]
        per_node, per_task = (_with_memory_of_gpus(size, ask) for size in (ask.per_node, ask.per_task))
        if not per_node.keys() | per_task.keys() <= self.column_of.keys():
            return np.zeros(len(rows), np.int64)

        # CPUs are given out by the whole core, and each brings its memory with it.
        free_memory = free[:, memory] if self._counts_memory else total_memory
        usable_cpus = free[:, cpu]
        if ask.memory_per_cpu:
            usable_cpus = np.minimum(usable_cpus, free_memory // (ask.memory_per_cpu * MIB) * UNIT)
        usable_cpus = usable_cpus - usable_cpus % self.core_size[rows]

        tasks = np.full(len(rows), ask.most_tasks_per_node, np.int64)
        for name in per_node.keys() | per_task.keys():
            left = {CPU: usable_cpus, MEMORY: free_memory}.get(name, free[:, self.column_of[name]]) - per_node.of(name)
            tasks = np.minimum(tasks, left // per_task[name]) if name in per_task else np.where(left < 0, 0, tasks)
        if ask.exclusive:  # it gets every CPU and GPU, and so needs the memory of each
            gpus = self.total[rows, self.column_of[GPU]]
            brought = (total_cpus // UNIT * ask.memory_per_cpu + gpus // UNIT * ask.memory_per_gpu) * MIB
            tasks[(free[:, cpu] < total_cpus) | (free_memory < brought)] = 0
        if ask.all_memory:
            tasks[free_memory < total_memory] = 0
        tasks[tasks < ask.least_tasks_per_node] = 0
        return tasks

    def fits(self, ask: Ask, tasks: Ints) -> bool:
        """Given how many of its tasks each node could take."""
        if np.count_nonzero(tasks) < ask.nodes:
            return False
        required = self.rows_named(ask.required_nodes)
        if 0 < len(ask.required_nodes) <= ask.most_nodes:
            if np.count_nonzero(tasks[required]) < len(ask.required_nodes):
                return False
            best_others = np.sort(np.delete(tasks, required))[::-1][: ask.most_nodes - len(required)]
            return bool(tasks[required].sum() + best_others.sum() >= ask.tasks)
        return ask.tasks <= ask.nodes or bool(np.sort(tasks)[-ask.most_nodes :].sum() >= ask.tasks)

    def taken(self, ask: Ask, tasks: int) -> Ints:
        """What each node would give the job for so many tasks, which may be more than it asks for."""
        cpu, memory = self.column_of[CPU], self.column_of[MEMORY]
        taken = np.repeat(self.as_array([ask.on_a_node(tasks)]), len(self.nodes), axis=0)
        if ask.exclusive:
            taken = np.where(np.arange(taken.shape[1]) == memory, taken, self.total)
        taken[:, cpu] += -taken[:, cpu] % self.core_size
        if ask.memory_per_cpu:
            taken[:, memory] = taken[:, cpu] // UNIT * ask.memory_per_cpu * MIB
        if ask.all_memory:
            taken[:, memory] = self.total[:, memory]
        return taken


def _with_memory_of_gpus(size: Resources, ask: Ask) -> Resources:
    return size + Resources({MEMORY: size.of(GPU) // UNIT * ask.memory_per_gpu * MIB})
