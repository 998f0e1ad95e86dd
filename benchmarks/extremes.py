"""Inputs on which the time once grew faster than the input, or that are just very large, beside another commit.

    python -m benchmarks.extremes --beside COMMIT [--case NAME] [--runs N] [--workload WORKLOAD.csv --config FILE]

The other commit's code runs in the same environment, taking turns with this checkout's.
"""

import argparse
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import kubernetes, kueue
from benchmarks.busy import ROOT, cluster, medians, run, source_trees
from benchmarks.growth import BASE

# Run by each commit's own code, so that each reads a history of its own format.
MONTH = """
import sys, time
from pathlib import Path
from roomfor.core.reporting.cost import Account, Spend
from roomfor.core.reporting.metering import Period
from roomfor.model.snapshot import Snapshot
try:
    from roomfor.core.reporting.metering import Slot
    from roomfor.storage.history_writer import HistoryWriter
    slot = lambda first: Slot(first, 86400)
except ImportError:
    from roomfor.storage.history import History as HistoryWriter
    slot = int
writer, today = HistoryWriter(Path(sys.argv[1])), int(time.time() // 86400 * 86400)
for day, first in enumerate(range(today - 30 * 86400, today, 86400)):
    accounts = {Account("job", f"etl-{day}-{n}", f"{day}.{n}", f"u{n % 50}"): Spend(1, 1, 1) for n in range(20_000)}
    accounts[Account("type", "cpu32")] = Spend(20_000, 20_000, 20_000)
    writer.book({slot(first): Period(first, first + 86400, 86400, accounts)}, {})
writer.record(time.time(), Snapshot(), {})
"""


def cohort(queues):
    """One cohort that reclaims, whose GPUs are all taken, unevenly. Ten Workloads wait for each queue."""
    rng, items, jobs = random.Random(0), [kueue.item("ResourceFlavor", "a100")], []
    quota = [{"name": "cpu", "nominalQuota": "100000"}, {"name": kueue.GPU, "nominalQuota": "32"}]
    spec = {
        "cohortName": "all",
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"},
        "resourceGroups": [{"coveredResources": ["cpu", kueue.GPU], "flavors": [{"name": "a100", "resources": quota}]}],
    }
    size = {"allocatable": {"cpu": "96", kueue.GPU: "8", "pods": "110"}}
    for name in (f"team-{number}" for number in range(queues)):
        items.append(kueue.item("ClusterQueue", name, spec=spec))
        items.append(kueue.item("LocalQueue", "main", name, spec={"clusterQueue": name}))
        for _ in range(4):
            items.append(kueue.item("Node", f"node-{len(jobs)}", version="v1", status=size))
            jobs.append(kueue.workload(rng, len(jobs), int(queues * rng.random() ** 2), 1, 8, "a100"))
    for _ in range(10 * queues):
        queue, pods, gpus = rng.randrange(queues), rng.choice([1, 1, 2, 4]), rng.choice([1, 2, 4, 8])
        jobs.append(kueue.workload(rng, len(jobs), queue, pods, gpus))
    return {"apiVersion": "v1", "kind": "List", "items": items + jobs}


def repelling(nodes):
    """Ten pods on each node, all in one namespace, and each with anti-affinity to its own Deployment."""

    def pod(app, number, cpu, node=None):
        term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": kubernetes.HOST}
        containers = [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]
        spec = {"containers": containers, "affinity": {"podAntiAffinity": {kubernetes.REQUIRED: [term]}}}
        return kubernetes.pod(app, "prod", number, spec, node) | {"status": {"phase": "Running" if node else "Pending"}}

    items = [kueue.item("Node", f"n{n}", version="v1", status={"allocatable": {"cpu": "32"}}) for n in range(nodes)]
    for node in items:
        node["metadata"]["labels"] = {kubernetes.HOST: node["metadata"]["name"]}
        node["status"]["allocatable"]["pods"] = "110"
    items += [pod(f"run{n // 10}", n, "2800m", f"n{n % nodes}") for n in range(10 * nodes)]
    items += [pod(f"wait{n // 5}", n, "8") for n in range(nodes // 2)]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def in_turns(trees, arguments, options):
    return medians([[run(tree, arguments) for tree in trees] for _ in range(options.runs)])


def on_file(command, make):
    def measure(trees, path, options):
        path.write_text(json.dumps(make()))
        return in_turns(trees, [*command.split(), "--file", path], options)

    return measure


def large_dump(trees, path, options):
    kubernetes.write_dump(path, 5000)
    return in_turns(trees, ["why", "--json", "--file", path], options)


def replayed(trees, _, options):
    return in_turns(trees, ["simulate", options.workload, "--config", options.config], options)


def cost_page(tree, path):
    """The server's CPU seconds for one request, and its peak MiB."""
    environment = os.environ | {"PYTHONPATH": str(tree)}
    subprocess.run([sys.executable, "-c", MONTH, path], env=environment, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--file", ROOT / "examples/cluster.yaml", "--history", path, "--port", str(port)]
    command = [sys.executable, "-m", "roomfor", "serve", *flags]
    with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:  # until it has checked and copied its history, and is at rest
                with suppress(OSError):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/").close()
                    if server.cpu_percent(5) < 3:
                        break
                time.sleep(1)
            before = sum(server.cpu_times()[:2])
            assert b"etl-" in urllib.request.urlopen(f"http://127.0.0.1:{port}/cost").read()
            status = Path(f"/proc/{server.pid}/status").read_text()
            return sum(server.cpu_times()[:2]) - before, int(status.partition("VmHWM:")[2].split()[0]) / 1024
        finally:
            server.terminate()


CASES = {
    "cohort why": on_file("why", lambda: cohort(20)),
    "cohort status": on_file("status", lambda: cohort(20)),
    "cohort status x10": lambda trees, *rest: on_file("status", lambda: cohort(200))(trees[:1], *rest),  # or minutes
    "anti-affinity status": on_file("status", lambda: repelling(500)),
    "anti-affinity status x10": on_file("status", lambda: repelling(5000)),
    "cost page": lambda trees, path, _: [cost_page(tree, f"{path}-{n}") for n, tree in enumerate(trees)],
    "shapes": on_file("why --json", lambda: cluster(**BASE | {"shapes": 20_000})),
    "gangs": on_file("why --json", lambda: cluster(**BASE | {"gangs": 5000})),
    "dump": large_dump,
    "replay": replayed,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", default="HEAD")
    parser.add_argument("--case", action="append", choices=CASES)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--workload")
    parser.add_argument("--config")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trees = source_trees(options.beside, folder)
        print(f"| Case | Now | {options.beside} |\n|---|--:|--:|")
        for name in options.case or [name for name in CASES if name != "replay" or options.workload]:
            figures = CASES[name](trees, Path(folder, "input"), options)
            # A command's peak memory starts at the size of this process, so only the server's is of use.
            cells = [f"{cpu:.1f} s, {mib:.0f} MiB" if name == "cost page" else f"{cpu:.1f} s" for cpu, mib in figures]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
