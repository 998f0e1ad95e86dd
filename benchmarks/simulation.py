"""The bill and the waits of roomfor beside Ray's planners, in one simulated world.

    python -m benchmarks.simulation [--trace openb_pod_list_default.csv] [--workload NAME] [--scaler NAME]

The trace is Alibaba's 2023 GPU cluster trace (github.com/alibaba/clusterdata), which is not shipped here.
"""

import argparse
import csv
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
from roomfor.model.nodes import NodeType
from roomfor.model.resources import Resources
from roomfor.simulation.replay import QUIET_SECONDS, Roomfor, replay
from roomfor.simulation.summary import summarise
from roomfor.simulation.workload import Tasks

BOOT_SECONDS = 120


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


def alibaba(path):
    """Each pod that ran, for as long as it ran."""
    with Path(path).open() as file:
        pods = [pod for pod in csv.DictReader(file) if pod["scheduled_time"]]
    return [
        Tasks(
            float(pod["creation_time"]),
            float(pod["deletion_time"]) - float(pod["scheduled_time"]),
            Resources.parse(
                cases.shape(
                    int(pod["cpu_milli"]) / 1000,
                    int(pod["memory_mib"]) / 1024,
                    int(pod["num_gpu"]) * int(pod["gpu_milli"]) / 1000,
                )
            ),
            1,
        )
        for pod in pods
    ]


def workloads(trace):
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
    return found | ({"alibaba": alibaba(trace)} if trace else {})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace")
    parser.add_argument("--workload", action="append")
    parser.add_argument("--scaler", action="append", help="ray-v1, ray-v2, fast or best; NAME:2 idles for 2 minutes")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    types = [NodeType(name, Resources.parse(cases.shape(*size)), price) for name, *size, price in cases.TWELVE]
    base = Policy({each.name: Offering(each, BOOT_SECONDS) for each in types})

    print(
        "| Workload | Autoscaler | Cost | Median wait | 95th percentile | Longest | Launches | CPU s |\n"
        + "|---" * 8
        + "|"
    )
    for name, workload in workloads(options.trace).items():
        if options.workload and name not in options.workload:
            continue
        for scaler in options.scaler or ("ray-v1", "ray-v2", "fast", "best"):
            kind, _, minutes = scaler.partition(":")
            policy = replace(base, idle_timeout_minutes=float(minutes or base.idle_timeout_minutes))
            started = time.process_time()
            if kind.startswith("ray-"):
                outcome = replay(workload, policy, partial(ray_round, kind.removeprefix("ray-")))
            else:
                outcome = replay(workload, replace(policy, effort=kind), Roomfor())
            [run] = summarise([(scaler, outcome)]).runs
            waits = " | ".join(f"{run.wait_seconds[key]:,.0f} s" for key in ("p50", "p95", "max"))
            stuck = f" ({run.never_started} tasks never started)" if run.never_started else ""
            launches, seconds = sum(run.launches.values()), time.process_time() - started
            print(
                f"| {name} | {scaler}{stuck} | ${run.usd:,.2f} | {waits} | {launches:,} | {seconds:.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
