"""What a waiting job asks for, from the many fields in which Slurm may say it."""

import re

from roomfor.model.host_lists import host_names
from roomfor.model.resources import CPU, GPU, MEMORY, NOTHING, UNIT, Resources, ceil_div
from roomfor.model.slurm import BILLING, MIB, NODES, Ask, MemoryRule
from roomfor.sources.slurm import notation
from roomfor.sources.slurm.reading import Fields

_PLAIN_FEATURES = re.compile(r"[\w.=:+-]+(?:[&,][\w.=:+-]+)*|[\w.=:+-]+(?:\|[\w.=:+-]+)+")
_UNMODELLED = {
    "Licenses": "--licenses",
    "BurstBuffer": "--bb",
    "Contiguous": "--contiguous",
    "Switches": "--switches",
    "Socks/Node": "--sockets-per-node",
    "CoreSpec": "--core-spec",
    "TresPerSocket": "--gpus-per-socket",
    "MinTmpDiskNode": "--tmp",
    "TimeMin": "--time-min",
    "Deadline": "--deadline",
    "HetJob": "HetJob",
}


def ask_of(fields: Fields, default_memory: MemoryRule | None) -> tuple[Ask, tuple[str, ...]]:
    """With the names of what it asks for that an `Ask` cannot hold."""

    def field(name: str) -> str:
        return notation.text(fields.get(name, ""))

    unmodelled = [what for name, what in _UNMODELLED.items() if field(name) not in ("", "0", "*")]
    if field("OverSubscribe") in ("USER", "MCS", "TOPO"):
        unmodelled.append(f"--exclusive={field('OverSubscribe').lower()}")
    features = field("Features")
    if features and not _PLAIN_FEATURES.fullmatch(features):
        unmodelled.append(f"--constraint={features}")
        features = ""

    # Without -N, NumNodes is only Slurm's guess, and the job may have a node for each task.
    totals, required = notation.tres(field("ReqTRES") or field("TRES")), host_names(field("ReqNodeList"))
    guess, _, most = field("NumNodes").partition("-")
    nodes = totals.of(NODES) // UNIT or notation.count(guess) or 1
    tasks = max(notation.count(field("NumTasks")), nodes)
    most_nodes = max(min(notation.count(most) or tasks, tasks), notation.count(guess), nodes)
    nodes, tasks = max(nodes, min(len(required), most_nodes)), max(tasks, min(len(required), most_nodes))
    cpus_per_task = notation.count(field("CPUs/Task")) or max(notation.count(field("NumCPUs")) // tasks, 1)
    most_per_node = notation.count(field("NtasksPerN:B:S:C").partition(":")[0]) or tasks - nodes + 1
    least_per_node = min(max(notation.count(field("MinCPUsNode")) // cpus_per_task, 1), most_per_node)

    per_node, per_job = notation.gres(field("TresPerNode")), notation.gres(field("TresPerJob"))
    per_task = notation.gres(field("TresPerTask")).only(lambda name: name != CPU)
    gres_is_gpus_per_node = bool(per_node) and all(name.startswith(GPU) for name in per_node)
    gres_is_gpus_per_node &= not (per_job or per_task or field("CpusPerTres"))
    per_task += Resources({CPU: cpus_per_task * UNIT})
    if per_job and per_job.of(GPU) != per_node.of(GPU) * nodes + per_task.of(GPU) * tasks:
        if most_nodes == 1:
            per_node += per_job
        elif tasks == nodes and GPU in per_job and all(name.startswith(GPU) for name in per_job):
            # Slurm may split the GPUs over the nodes in any way, so each GPU is placed as a task is.
            per_node, per_task = per_node + per_task, Resources(dict.fromkeys(per_job, UNIT))
            tasks = per_job[GPU] // UNIT
            least_per_node, most_per_node = 1, max(tasks - nodes + 1, 1)
        else:
            per_task += Resources({name: ceil_div(amount, tasks * UNIT) * UNIT for name, amount in per_job.items()})
            unmodelled.append("--gpus with --ntasks")
    if cpus_per_gpu := _for_each_gpu(field("CpusPerTres")):
        per_node, per_task = (_with_cpus(size, cpus_per_gpu) for size in (per_node, per_task))
        if GPU in per_node and GPU not in per_task and tasks == nodes:
            per_task = per_task.only(lambda name: name != CPU)
    if nodes == most_nodes and (tasks == nodes * most_per_node):  # Slurm has no choice of layout
        per_node, per_task, tasks = per_node + per_task * most_per_node, NOTHING, nodes
        least_per_node = most_per_node = 1
    least_cpus = notation.count(field("MinCPUsNode")) * UNIT - per_task.of(CPU) * least_per_node
    per_node = Resources({**per_node, CPU: max(per_node.of(CPU), least_cpus)})

    memory, memory_per_gpu = _memory(fields, totals, nodes, default_memory)
    ask = Ask(
        per_node + Resources({MEMORY: memory.per_node * MIB}),
        nodes,
        most_nodes,
        per_task,
        tasks,
        least_per_node,
        most_per_node,
        memory.per_cpu,
        memory_per_gpu,
        all_memory=not (memory.per_cpu or memory.per_node or memory_per_gpu),
        exclusive=field("OverSubscribe") == "NO",
        features=tuple(tuple(re.split("[&,]", choice)) for choice in features.split("|") if choice),
        required_nodes=required,
        excluded_nodes=host_names(field("ExcNodeList")),
        billing=totals.of(BILLING) // UNIT,
        gres_is_gpus_per_node=gres_is_gpus_per_node,
    )
    return ask, tuple(unmodelled)


def _memory(fields: Fields, totals: Resources, nodes: int, default: MemoryRule | None) -> tuple[MemoryRule, int]:
    """Its memory for each CPU or node, and for each GPU."""
    per_gpu, written = _for_each_gpu(fields.get("MemPerTres", "")), fields.get("MemPerTres", "")
    if not per_gpu:
        per_cpu, per_node = (notation.mebibytes(fields.get(name, "")) for name in ("MinMemoryCPU", "MinMemoryNode"))
        return MemoryRule(per_cpu, per_node), 0
    # A partition's DefMemPerGPU has no "gres" before it, and is shown even if the job named its own memory. Only the
    # total tells: for a job that named none, it is still the default for CPUs or nodes.
    mebibytes = totals.of(MEMORY) // MIB
    if written.startswith("gres") or default is None or not (default.per_cpu or default.per_node):
        return MemoryRule(), per_gpu
    if mebibytes in (default.per_cpu * totals.of(CPU) // UNIT, default.per_node * nodes):
        return MemoryRule(), per_gpu
    if mebibytes == per_gpu * totals.of(GPU) // UNIT:
        return MemoryRule(), per_gpu
    return MemoryRule(per_node=ceil_div(mebibytes, nodes)), 0


def _for_each_gpu(written: str) -> int:
    return notation.gres(written).of(GPU) // UNIT


def _with_cpus(size: Resources, cpus_per_gpu: int) -> Resources:
    return Resources({**size, CPU: max(size.of(CPU), size.of(GPU) * cpus_per_gpu)})
