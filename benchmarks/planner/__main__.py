"""Cost and planning CPU of both efforts beside Ray v1 and v2, each in a process of its own.

    python -m benchmarks.planner [FOLDER] [--plot FILE.svg] [--ray-limit SECONDS]

FOLDER holds snapshot files with prices. Without one, cases are generated, and the largest clusters are timed too.
Exits with 1 if `fast` is dearer than Ray, or `best` dearer than `fast`.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.planner import cases
from benchmarks.planner.check import check
from benchmarks.planner.scale import scale_table
from roomfor.documents import Document
from roomfor.sources import snapshot_file

ROOMFOR = Path(sys.executable).with_name("roomfor")
EFFORTS = ("fast", "best")
HEADER = (
    "| Case | Requests | Ray $/h | `fast` | `best` | `best` over its bound | Ray v1 | Ray v2 | `fast` | `best` |\n"
    "|---" + "|--:" * 9 + "|"
)
IMPORT_SECONDS = 3


def ray(version, path, limit):
    """None if it needs more than `limit` CPU seconds."""
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.planner.ray_planners", version, path],
        capture_output=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (limit + IMPORT_SECONDS,) * 2),
    )
    if done.returncode > 0:
        sys.exit(done.stderr.decode())
    return None if done.returncode else json.loads(done.stdout)


def measure(path, limit):
    snapshot = snapshot_file.read(Document.read(path))
    prices = {each.name: each.price for each in snapshot.node_types}
    requests = sum(work.count * sum(count for _, count in work.members) for work in snapshot.work)
    result = {"case": path.stem, "requests": requests}
    for effort in EFFORTS:
        command = [ROOMFOR, "plan", "--file", path, "--effort", effort, "--json"]
        result[effort] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        check(snapshot, result[effort])
    result["rays"] = [ray(version, path, limit) for version in ("v1", "v2")]
    finished = [each for each in result["rays"] if each]
    bills = (sum(prices[name] * count for name, count in each["launch"].items()) for each in finished)
    result["ray_usd"] = min(bills, default=None)
    result["ray_seconds"] = min((each["cpu_seconds"] for each in finished), default=None)
    return result


def row(result, limit):
    def cost(plan):
        return f"{plan['usd_per_hour'] / ray_usd - 1:+.1%}" if ray_usd else f"${plan['usd_per_hour']:,.2f}"

    def speed(plan):
        ratio = (result["ray_seconds"] or limit) / plan["cpu_seconds"]
        at_least = "" if result["ray_seconds"] else ">"
        return f"{plan['cpu_seconds'] * 1000:,.0f} ms ({at_least}{ratio:,.{int(ratio < 10)}f}×)"

    ray_usd, plans = result["ray_usd"], [result[effort] for effort in EFFORTS]
    bound = result["best"].get("lower_bound_usd_per_hour")
    cells = [
        result["case"],
        f"{result['requests']:,}",
        "-" if ray_usd is None else f"{ray_usd:,.2f}",
        *map(cost, plans),
        f"{result['best']['usd_per_hour'] / bound - 1:.1%}" if bound else "-",
        *(f"{each['cpu_seconds']:.3g} s" if each else f">{limit} s" for each in result["rays"]),
        *map(speed, plans),
    ]
    return f"| {' | '.join(cells)} |"


def plot(results, path):
    from matplotlib import pyplot

    results = [each for each in results if each["ray_usd"]][::-1]
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "roomfor", "font.family": "sans-serif"}
    figure, (cost, speed) = pyplot.subplots(
        1, 2, sharey=True, figsize=(9, 0.3 * len(results) + 1.2), layout="constrained"
    )
    names = [each["case"] for each in results]
    for effort, marker in zip(EFFORTS, "oD", strict=True):
        saved = [100 * (1 - each[effort]["usd_per_hour"] / each["ray_usd"]) for each in results]
        cost.plot(saved, names, marker, label=effort)
        speed.semilogx([each["ray_seconds"] / each[effort]["cpu_seconds"] for each in results], names, marker)
    for axes, even, title in (
        (cost, 0, "Cheaper than Ray's cheapest, %"),
        (speed, 1, "Times faster than Ray's quickest"),
    ):
        axes.axvline(even, color="grey")
        axes.grid(alpha=0.3)
        axes.set_title(title)
    speed.xaxis.set_major_formatter("{x:g}")
    cost.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--ray-limit", type=int, default=20, help="CPU seconds before Ray is given up on")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        paths = sorted(options.folder.glob("*.json")) if options.folder else []
        for name, case in ({} if options.folder else cases.generated()).items():
            paths.append(Path(scratch, f"{name}.json"))
            paths[-1].write_text(json.dumps(case))
        print(HEADER)
        results = []
        for path in paths:
            results.append(measure(path, options.ray_limit))
            print(row(results[-1], options.ray_limit), flush=True)
        if options.plot:
            plot(results, options.plot)
        if not options.folder:
            print(f"\n{scale_table(Path(scratch))}")
    bills = ((each["best"]["usd_per_hour"], each["fast"]["usd_per_hour"], each["ray_usd"]) for each in results)
    sys.exit(any(best > fast or (ray_usd is not None and fast > ray_usd + 1e-6) for best, fast, ray_usd in bills))


main()
