"""The bill and the waits of roomfor beside Ray's planners, in one simulated world.

    python -m benchmarks.simulation [WORKLOAD.csv ...] [--workload NAME] [--scaler NAME]

Each file is a workload as `roomfor simulate` reads it. Two generated ones are always there.
"""

import argparse
import gc
import logging
import math
import random
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import structs

from benchmarks.planner import cases
from roomfor.core.scaling.overlay import with_policy
from roomfor.core.scaling.policy import Offering, Policy
from roomfor.documents import Document
from roomfor.model.nodes import NodeType
from roomfor.model.resources import Resources
from roomfor.simulation import workload
from roomfor.simulation.replay import QUIET_SECONDS, Roomfor, replay
from roomfor.simulation.summary import summarise
from roomfor.simulation.workload import Tasks

BOOT_SECONDS = 120
LEARNING = {"learns_idle_timeout": True, "idle_timeout_is_written": False}
SCALERS = {
    "ray-v1": {},
    "ray-v2": {},
    "speed": {"prefer": "speed"},
    "written": {},
    "default": LEARNING,
    "move": LEARNING | {"consolidate": True},
}


def ray_round(version, world):
    """Ray's planner on the same view, with its rule for removal: a node goes once it has idled long enough."""
    from benchmarks.planner.ray_planners import PLANNERS

    for machine in list(world.machines.values()):
        if machine.idle_since is not None and world.now - machine.idle_since >= world.timeout_seconds(machine):
            world.terminate(machine.id)
    if world.waiting:
        booting = [machine.type.new_nodes() for machine in world.machines.values() if not machine.joined]
        snapshot = with_policy(world.snapshot(), world.policy, {})
        launch, _ = PLANNERS[version](structs.replace(snapshot, nodes=(*snapshot.nodes, *booting)))
        for name in (name for name, count in launch.items() for _ in range(count)):
            world.launch(name)
    return QUIET_SECONDS if world.waiting else math.inf


def workloads(files):
    rng = random.Random(1)
    one_core = Resources.parse({"CPU": 1})
    found = {
        "short": [Tasks(0, 7200, Resources.parse({"CPU": 1, "memory": "1Gi"}), 1)]
        + [Tasks(600 * burst, 1, one_core, 500) for burst in range(1, 11)],
        "bursts": [
            Tasks(3600 * hour, rng.uniform(600, 2400), Resources.parse(cases.shape(*size)), 1)
            for hour in range(4)
            for size in cases.ml_shapes(rng, 150, kinds=30)
        ],
    }
    return found | {Path(path).stem: workload.read(Document.read(path)).tasks for path in files or ()}


def base_policy():
    types = [NodeType(name, Resources.parse(cases.shape(*size)), price) for name, *size, price in cases.TWELVE]
    return Policy({each.name: Offering(each, BOOT_SECONDS) for each in types})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--workload", action="append")
    parser.add_argument("--scaler", action="append", choices=SCALERS)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    gc.set_threshold(100_000)  # as the command does

    print("| Workload | Autoscaler | Cost | Mean wait | 95th percentile | Moves a task | CPU s |\n" + "|---" * 7 + "|")
    for name, tasks in workloads(options.files).items():
        if options.workload and name not in options.workload:
            continue
        for scaler in options.scaler or SCALERS:
            started = time.process_time()
            autoscaler = partial(ray_round, scaler.removeprefix("ray-")) if scaler.startswith("ray-") else Roomfor()
            [run] = summarise([(scaler, replay(tasks, replace(base_policy(), **SCALERS[scaler]), autoscaler))]).runs
            waits = " | ".join(f"{run.wait_seconds[key]:,.0f} s" for key in ("mean", "p95"))
            stuck = f" ({run.never_started} tasks never started)" if run.never_started else ""
            moves, seconds = run.moves / run.tasks, time.process_time() - started
            print(f"| {name} | {scaler}{stuck} | ${run.usd:,.2f} | {waits} | {moves:.3f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
