"""How far the fleet on a real Ray ends from the first plan, since Ray places tasks in its own way.

    unshare --net sh -c 'ip link set lo up; python -m benchmarks.planner.convergence'

The tasks never end, so every one must get a place. They are all waiting before `roomfor autoscale` starts.
"""

import json
import sys
import time
from collections import Counter

from tests.rigs.ray import RayCluster
from tests.runtime.autoscaling import Autoscaler, ending_workers, workers
from tests.support import eventually, roomfor_json

TYPES = {"cpu8": ({"CPU": 8}, 0.34), "cpu16": ({"CPU": 16}, 0.68), "gpu2": ({"CPU": 16, "GPU": 2}, 2.4)}
MIXES = {
    "equal tasks": [(4, 0, 12)],
    "sizes that fill nodes exactly": [(7, 0, 4), (5, 0, 4), (2, 0, 8)],
    "GPU fractions and CPU tasks": [(4, 0.6, 4), (2, 0.4, 4), (6, 1, 2), (4, 0, 5)],
}
SUBMIT = """
hold = ray.remote(lambda: __import__("time").sleep(1e6))
tasks = [hold.options(num_cpus=cpus, num_gpus=gpus).remote() for cpus, gpus, count in %r for _ in range(count)]
"""


def measure(mix):
    with RayCluster("--no-monitor", RAY_enable_autoscaler_v2="1") as ray, ending_workers(ray), ray.driver() as driver:
        config = ray.folder / "cluster.yaml"
        provider = {
            "type": "process",
            "prices": {name: price for name, (_, price) in TYPES.items()},
            "worker_flags": ["--object-store-memory=100000000", "--node-ip-address=127.0.0.1"],
        }
        types = {name: {"resources": size, "max_workers": 20} for name, (size, _) in TYPES.items()}
        settings = {"max_workers": 20, "upscaling_speed": 99, "provider": provider, "available_node_types": types}
        config.write_text(json.dumps(settings))

        def waiting():
            time.sleep(2)  # each look is a process, which competes with Ray for the cores
            return sum(demand["count"] for demand in roomfor_json("status", env=ray.env)["demands"])

        driver.run(SUBMIT % (mix,))
        eventually(lambda: waiting() == sum(count for *_, count in mix))
        planned = roomfor_json("plan", "--config", config, "--effort", "fast", env=ray.env)["launch"]
        autoscaler = Autoscaler(ray, config)
        try:
            eventually(lambda: not waiting(), 600)
        finally:
            print(autoscaler.log, file=sys.stderr)
        fleet = Counter(node["type"] for node in workers(ray).values())
        autoscaler.stop()
    return planned, fleet


def describe(fleet):
    price = sum(TYPES[name][1] * count for name, count in fleet.items())
    return f"{', '.join(f'{count} {name}' for name, count in sorted(fleet.items()))} (${price:.2f}/h)"


if __name__ == "__main__":
    print("| Work | First plan | Final fleet |\n|---|---|---|")
    for name, mix in MIXES.items():
        print(f"| {name} | {' | '.join(map(describe, measure(mix)))} |", flush=True)
