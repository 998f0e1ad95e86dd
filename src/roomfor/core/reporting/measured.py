"""Where what a node really has and uses is at odds with what the scheduler believes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from roomfor.model.nodes import Node
from roomfor.model.resources import CPU, GPU, MEMORY, OBJECT_STORE, UNIT, Amount, Resources, from_number

_NEAR_THE_LIMIT = 0.9
_IDLE_SECONDS = 60  # longer than the pause between two batches


@dataclass(frozen=True, slots=True)
class Mismatch:
    kind: Literal["overstated", "near_limit", "idle"]
    node: str
    resource: str
    amount: Amount  # advertised, used, or reserved and idle
    bound: Amount  # the limit, or the GPUs reserved


def mismatches(node: Node) -> Iterator[Mismatch]:
    if (reading := node.measured) is None or reading.stale:
        return
    memory, cpu = reading.memory, reading.cpu
    # Ray's object store lives in the same container as its tasks.
    advertised = Resources({**node.resources, MEMORY: node.resources.of(MEMORY) + node.resources.of(OBJECT_STORE)})
    for name, limit in ((CPU, cpu.limit), (MEMORY, memory.limit)):
        if limit is not None and advertised.of(name) > from_number(name, limit):
            yield Mismatch("overstated", node.name, name, advertised[name], from_number(name, limit))
    if memory.limit and memory.used and memory.used >= _NEAR_THE_LIMIT * memory.limit:
        yield Mismatch("near_limit", node.name, MEMORY, memory.used, memory.limit)
    if cpu.limit and cpu.used and cpu.throttled_share and cpu.used >= _NEAR_THE_LIMIT * cpu.limit:
        yield Mismatch("near_limit", node.name, CPU, from_number(CPU, cpu.used), from_number(CPU, cpu.limit))
    reserved = -(-(node.resources.of(GPU) - node.available.of(GPU)) // UNIT)
    maybe_busy = sum((gpu.idle_seconds or 0) < _IDLE_SECONDS for gpu in reading.gpus)
    if (idle := min(reserved, len(reading.gpus)) - maybe_busy) > 0:
        yield Mismatch("idle", node.name, GPU, idle * UNIT, reserved * UNIT)
