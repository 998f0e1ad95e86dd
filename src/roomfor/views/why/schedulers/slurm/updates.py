"""A remedy as a clause, as the commands that make it, and as the flags of a job that is not submitted yet."""

import re
from collections.abc import Iterator

from roomfor.core.explain.changes import Change
from roomfor.core.schedulers.slurm.causes import AdministratorsUpdate, CancelJobs, ResumeNodes, UpdateJob
from roomfor.core.schedulers.slurm.cluster import array_of
from roomfor.model.gpu_models import GPU_MODEL
from roomfor.model.resources import GPU, UNIT, Resources
from roomfor.views import words
from roomfor.views.why.schedulers.slurm.terms import time_limit
from roomfor.views.why.wording import Command

# Anything else comes from a typed file, and might be taken for a flag or for a list.
_JOB_ID = re.compile(r"[0-9]+(_[0-9]+|_\[[0-9,:-]+\])?")
_NODE_NAME = re.compile(r"\w[\w.-]*")


def clauses(update: UpdateJob) -> Iterator[str]:
    job = update.job
    if update.release:
        yield "have an administrator release it" if isinstance(update, AdministratorsUpdate) else "release it"
    if update.clear_dependencies:
        yield "clear its dependency, if it can do without"
    if update.begin_now:
        yield "let it begin now"
    if update.throttle:
        yield f"let {update.throttle:,} of its tasks run at once"
    if update.minutes:
        yield f"give it a time limit of {time_limit(update.minutes)} or less"
    if update.memory:
        for_each = "CPU" if job.ask.memory_per_cpu else "node"
        yield f"ask for {update.memory:,} MiB of memory or less for each {for_each}"
    if update.gpus:
        is_fewer = update.gpus.of(GPU) < job.ask.per_node.of(GPU)
        count = words.counted(update.gpus.of(GPU) // UNIT, "GPU") + (" on each node" if job.ask.nodes > 1 else "")
        yield f"ask for {count}" if is_fewer else "take any model of GPU"


def settings(update: UpdateJob) -> dict[str, str]:
    """As `scontrol update` takes them."""
    values = {
        "Dependency": "" if update.clear_dependencies else None,
        "StartTime": "now" if update.begin_now else None,
        "TimeLimit": time_limit(update.minutes) if update.minutes else None,
        "MinMemoryCPU" if update.job.ask.memory_per_cpu else "MinMemoryNode": update.memory,
        "Gres": _gres(update.gpus) if update.gpus else None,
    }
    return {name: str(value) for name, value in values.items() if value is not None}


def sbatch_flags(update: UpdateJob) -> list[str]:
    flags = {"TimeLimit": "--time", "MinMemoryCPU": "--mem-per-cpu", "MinMemoryNode": "--mem", "Gres": "--gres"}
    return [f"{flags[name]}={value}" for name, value in settings(update).items()]


def commands(change: Change) -> list[Command]:
    match change:
        case UpdateJob(job) if _JOB_ID.fullmatch(job.id):
            changed = [f"{name}={value}" for name, value in settings(change).items()]
            steps = [["scontrol", "update", f"JobId={job.id}", *changed]] if changed else []
            if change.throttle:
                steps.append(
                    ["scontrol", "update", f"JobId={array_of(job.id)}", f"ArrayTaskThrottle={change.throttle}"]
                )
            return [*steps, ["scontrol", "release", job.id]] if change.release else steps
        case CancelJobs(jobs, update) if all(_JOB_ID.fullmatch(job.id) for job in jobs):
            # The job is put in the line first, or others would take the room.
            first = commands(update) if update else []
            return [*first, ["scancel", *(job.id for job in jobs)]] if first or not update else []
        case ResumeNodes(nodes) if all(map(_NODE_NAME.fullmatch, nodes)):
            return [["scontrol", "update", f"NodeName={','.join(nodes)}", "State=RESUME"]]
    return []


def _gres(gpus: Resources) -> str:
    model = next((name.removeprefix(GPU_MODEL) + ":" for name in gpus if name.startswith(GPU_MODEL)), "")
    return f"gpu:{model}{gpus.of(GPU) // UNIT}"
