"""The answer to `node`."""

from roomfor.errors import RoomforError
from roomfor.model.measurement import Cpu, Gpu, Measurement, Memory
from roomfor.model.resources import MEMORY
from roomfor.sources.ray.sizing import for_tasks
from roomfor.views import words
from roomfor.views.answer import Answer
from roomfor.views.page import Page


class Machine(Answer, frozen=True):
    cpu: Cpu
    memory: Memory
    gpus: tuple[Gpu, ...]
    cgroups: str | None
    notes: tuple[str, ...]


def node_answer(reading: Measurement) -> Machine:
    return Machine(reading.cpu, reading.memory, reading.gpus, reading.cgroups, reading.notes)


def node_text(machine: Machine) -> str:
    cpu, memory, page = machine.cpu, machine.memory, Page()
    rows = [
        ["CPU", cores(cpu.used), cores(cpu.limit), percent(cpu.share), cpu.limit_from or "unknown"],
        ["memory", size(memory.used), size(memory.limit), percent(memory.share), memory.limit_from or "unknown"],
        *(
            [
                f"GPU {gpu.index}",
                size(gpu.memory_used),
                size(gpu.memory_total),
                percent(gpu.utilization),
                gpu.name or "",
            ]
            for gpu in machine.gpus
        ),
    ]
    page.table(rows, header=["", "USED", "LIMIT", "BUSY", "LIMIT FROM"], right=(1, 2, 3), indent=0)
    page.line()
    facts = [
        ["Throttled periods:", percent(cpu.throttled_share)],
        ["Memory without any file cache:", f"{size(memory.used_without_cache)} (the figure that Ray acts on)"],
        ["Out-of-memory kills:", "unknown" if memory.oom_kills is None else str(memory.oom_kills)],
        ["GPUs:", str(len(machine.gpus) or "none found")],
        ["cgroups:", machine.cgroups or "none"],
    ]
    page.table(facts, indent=0)
    for note in machine.notes:
        page.line(note)
    return str(page)


def ray_arguments(reading: Measurement) -> str:
    """Ray takes whole CPUs only. Its object store comes on top of --memory, so that share is left for it."""
    cpus, limit = reading.cpu.limit, reading.memory.limit
    if cpus is None or limit is None:
        raise RoomforError("The CPU or memory limit is unknown, so no flags can match it. See `roomfor node`.")
    gpus = f" --num-gpus={len(reading.gpus)}" if reading.gpus else ""
    return f"--num-cpus={max(int(cpus), 1)} --memory={for_tasks(limit)}{gpus}"


def cores(value: float | None) -> str:
    return "unknown" if value is None else words.number(value, 3)


def size(value: int | None) -> str:
    return "unknown" if value is None else words.amount(MEMORY, value)


def percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.0%}"
