"""The CPU time and peak memory of each command on a large cluster in which no two nodes or requests are alike.

    python -m benchmarks.busy [--beside COMMIT] [--runs N] [--scale FACTOR]

The other commit's code runs in the same environment, taking turns with this checkout's.
"""

import argparse
import importlib.util
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.planner import cases

ROOT = Path(__file__).parent.parent
MIB = 2**20
LIBRARIES = ("click", "highspy", "msgspec", "numpy", "yaml")  # which `make test` installs without compiling
POOLS = 10
TYPES = [
    {"name": f"c{cores}-g{gpus}-m{gib}", "price": round(0.03 * cores + 0.003 * gib + 0.7 * gpus, 3)}
    | {"resources": {"CPU": cores, "GPU": gpus, "memory": gib * 1024 * MIB}, "labels": {"pool": f"pool-{number}"}}
    for number, (cores, gpus, gib) in enumerate(
        (cores, gpus, cores * ratio) for ratio in (4, 5) for cores, gpus in ((32, 0), (48, 4), (64, 8), (96, 0))
    )
]
DECISION = """
import sys, time
from roomfor.core.decide import decide
from roomfor.sources.files import FileSource
snapshot = FileSource([sys.argv[1]]).observe()
started = time.process_time()
report = decide(snapshot, "fast")
report.retention
launch = time.process_time() - started
report.verdicts
print([launch, time.process_time() - started])
"""


def request(rng):
    return {
        "CPU": rng.randint(2, 30),
        "GPU": rng.choice([0] * 7 + [1, 2, 4]),
        "memory": rng.randint(1000, 100_000) * MIB,
    }


def busy_node(rng, number, jobs, holders_on_a_node):
    """A node that is nearly full, and what runs on it."""
    kind, name = TYPES[number % len(TYPES)], f"node-{number}"
    size, share = kind["resources"], rng.uniform(0.85, 1) / holders_on_a_node
    held = [
        {
            "CPU": int(size["CPU"] * share * rng.uniform(0.9, 1) * 4) / 4,
            "GPU": int(place < size["GPU"] and rng.random() < 0.9),
            "memory": int(size["memory"] * share * rng.uniform(0.8, 1) / MIB) * MIB,
        }
        for place in range(holders_on_a_node)
    ]
    free = {resource: total - sum(each[resource] for each in held) for resource, total in size.items()}
    labels = {"host": name, "pool": f"pool-{rng.randrange(POOLS)}"}
    holders = [
        {"name": f"{name}-{place}", "node": name, "resources": each, "job": rng.choice(jobs)["id"]}
        for place, each in enumerate(held)
    ]
    return {"name": name, "type": kind["name"], "available": free, "labels": labels}, holders


def cluster(nodes, shapes, gangs, bundles, unequal=False, holders_on_a_node=10):
    rng = random.Random(7)
    jobs = [{"id": f"job-{number}", "user": f"user-{number % 50}"} for number in range(nodes // 2)]
    busy = [busy_node(rng, number, jobs, holders_on_a_node) for number in range(nodes)]
    demands = [
        {"name": f"task-{number}", "resources": request(rng), "count": rng.randint(1, 5)}
        | {"waiting_seconds": rng.randint(1, 900), "selector": {} if number % 3 else {"pool": f"pool-{number % POOLS}"}}
        for number in range(shapes)
    ]
    groups = [
        {"name": f"group-{number}", "strategy": ("PACK", "SPREAD", "STRICT_SPREAD")[number % 3]}
        | {"bundles": [request(rng) for _ in range(bundles)] if unequal else [request(rng)] * bundles}
        for number in range(gangs)
    ]
    running = {"nodes": [node for node, _ in busy], "holders": [each for _, holders in busy for each in holders]}
    return {"node_types": TYPES, "jobs": jobs, "demands": demands, "gangs": groups} | running


def compile_all(*sources):
    """So that no run pays for compiling, as none does after an installation."""
    libraries = [Path(importlib.util.find_spec(name).origin).parent for name in LIBRARIES]
    subprocess.run([sys.executable, "-m", "compileall", "-q", *sources, *libraries], check=True)


def source_trees(commit, folder):
    """This checkout's, and the commit's."""
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit, "src"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    trees = [Path(tree, "src") for tree in (ROOT, folder)]
    compile_all(*trees)
    return trees


def run(source, arguments):
    """CPU seconds and peak MiB."""
    command = [sys.executable, "-c", "from roomfor.cli.main import main; main()", *arguments]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(source)}, stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(arguments)} failed in {source}")
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def time_decision(source, path):
    """CPU seconds of a `fast` decision: until a launch can be made, and with every reason and remedy."""
    environment = os.environ | {"PYTHONPATH": str(source), "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output([sys.executable, "-c", DECISION, path], env=environment))


def write_cases(folder, scale):
    nodes, shapes, gangs = (int(size * scale) for size in (5000, 2000, 200))
    Path(folder, "busy").write_text(json.dumps(cluster(nodes, shapes, gangs, 8)))
    Path(folder, "gangs").write_text(json.dumps(cluster(nodes, shapes // 10, gangs, 32, unequal=True)))
    Path(folder, "million").write_text(json.dumps(cases.large(2 * nodes)))


def medians(turns):
    """For each tree, of each figure."""
    return [list(map(statistics.median, zip(*runs, strict=True))) for runs in zip(*turns, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", default="HEAD")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trees = source_trees(options.beside, folder)
        # A child's peak starts at its parent's size, so the cases are made in a process of their own.
        making = f"from benchmarks.busy import write_cases; write_cases({folder!r}, {options.scale})"
        subprocess.run([sys.executable, "-c", making], cwd=ROOT, check=True)
        print(f"| Case | Command | Now | {options.beside} |\n|---|---|--:|--:|")
        commands = ("status", "plan", "why task-7", "why", "why --json")
        for case, command in (*(("busy", each) for each in commands), ("gangs", "status")):
            arguments = [*command.split(), "--file", str(Path(folder, case))]
            turns = [[run(tree, arguments) for tree in trees] for _ in range(options.runs)]
            cells = " | ".join(f"{seconds:.1f} s, {mib:.0f} MiB" for seconds, mib in medians(turns))
            print(f"| {case} | `{command}` | {cells} |", flush=True)
        turns = [[time_decision(tree, Path(folder, "million")) for tree in trees] for _ in range(options.runs)]
        for what, ours, theirs in zip(("until a launch", "with every reason"), *medians(turns), strict=True):
            print(f"| million | A `fast` decision, {what} | {ours:.2f} s | {theirs:.2f} s |")


if __name__ == "__main__":
    main()
