"""`roomfor status` beside `ray status`, and `why` with 100,000 task records, on a real cluster.

python -m benchmarks.ray_reading [--beside COMMIT]
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.busy import source_trees
from roomfor.demo.network import enter_private_network
from tests.rigs.ray import RayCluster
from tests.support import ROOMFOR, eventually, roomfor_json

RUNS, TASKS = 7, 100_000


def timed(cluster, *command):
    began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    if cluster.spawn(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).wait():
        raise SystemExit(f"{command} failed")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - began, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(cluster, title, other_tree):
    commands = {"ray status": ["ray", "status"], "roomfor status": [ROOMFOR, "status"], "roomfor why": [ROOMFOR, "why"]}
    commands["the other's why"] = ["env", f"PYTHONPATH={other_tree}", sys.executable, "-m", "roomfor", "why"]
    runs = [{name: timed(cluster, *command) for name, command in commands.items()} for _ in range(RUNS)]
    print(title)
    for name in commands:
        wall, cpu = (statistics.median(run[name][which] for run in runs) for which in (0, 1))
        print(f"  {name:15} {wall:5.2f} s  ({cpu:.2f} s of CPU)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", default="HEAD")
    options = parser.parse_args()
    if not enter_private_network():
        sys.exit("Ray dials outside addresses, so this needs a network namespace.")
    with tempfile.TemporaryDirectory() as folder:
        measure(source_trees(options.beside, folder)[1])


def measure(other_tree):
    with RayCluster(RAY_enable_autoscaler_v2="1", RAY_task_events_send_batch_size=str(TASKS)) as cluster:
        cluster.add_worker("--num-cpus=1")
        with cluster.driver() as driver:
            driver.run("task = ray.remote(lambda: 0).options(num_gpus=1, name='stuck'); keep = [task.remote()]")
            eventually(lambda: roomfor_json("status", env=cluster.env)["demands"])
            compare(cluster, "One waiting task:", other_tree)
            driver.run(f"keep += [task.remote() for _ in range({TASKS - 100})]")
            named = eventually(lambda: (n := _named(cluster)) > 0.95 * TASKS and n, 300)
            compare(cluster, f"{named:,} waiting tasks, each with a record:", other_tree)


def _named(cluster):
    return sum(each["count"] for each in roomfor_json("why", env=cluster.env)["waiting"] if each["name"] == "stuck")


if __name__ == "__main__":
    main()
