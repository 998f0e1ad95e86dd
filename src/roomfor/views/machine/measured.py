"""Agents' measurements beside what is reserved, in words."""

from collections.abc import Iterable

from roomfor.core.reporting.measured import Mismatch, mismatches
from roomfor.model.measurement import Measurement
from roomfor.model.nodes import Node
from roomfor.views import words
from roomfor.views.machine.node import cores, percent, size

_MOST_WARNINGS = 20


def measured_warnings(nodes: Iterable[Node]) -> list[str]:
    found = [_warning(each) for node in nodes if node.measured for each in mismatches(node)]
    rest = len(found) - _MOST_WARNINGS
    return found[:_MOST_WARNINGS] + [f"And {rest:,} more warnings about measured use."] * (rest > 0)


def _warning(mismatch: Mismatch) -> str:
    node, name = mismatch.node, mismatch.resource
    amount, bound = words.quantity(name, mismatch.amount), words.amount(name, mismatch.bound)
    if mismatch.kind == "overstated":
        return f"{node} advertises {amount}, but its container has {bound}. See `roomfor node --ray-args` there."
    if mismatch.kind == "near_limit":
        return f"{node} is near its container's limit: it uses {amount} of {bound}."
    return f"{node} has {amount} sitting idle, of {bound} reserved."


def measured_text(reading: Measurement | None) -> str:
    if reading is None:
        return "no agent"
    cpu, memory = reading.cpu, reading.memory
    parts = [f"{cores(cpu.used)}/{cores(cpu.limit)} CPU", f"{size(memory.used)}/{size(memory.limit)}"]
    if busy := [gpu.utilization for gpu in reading.gpus if gpu.utilization is not None]:
        parts.append(f"GPUs {percent(sum(busy) / len(busy))} busy")
    return ", ".join(parts) + (f" (stale: {words.duration(reading.age_seconds or 0)} old)" if reading.stale else "")
