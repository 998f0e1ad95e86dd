"""The bill against the mean wait: roomfor at several values of waiting, and Ray at several idle time-outs.

    python -m benchmarks.curves WORKLOAD.csv ... [--ray-runs FILE] [--plots FOLDER]

Ray's runs take most of the time and do not depend on roomfor's scaler, so `--ray-runs` keeps them for the next time.
"""

import argparse
import gc
import json
import logging
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import msgspec

from benchmarks.simulation import SCALERS, base_policy, ray_round, workloads
from roomfor.simulation.plot import plot_curves
from roomfor.simulation.replay import Roomfor, replay
from roomfor.simulation.summary import summarise
from roomfor.views.simulation import Curve, Point, Run, Simulation

RAY_TIMEOUTS, RAY_DEFAULT = (30, 120, 300, 600, 1200), 300  # seconds
WORTHS = (0, 10, 30, 100, 300, 1000, 3000)  # USD per hour of waiting


def run(tasks, autoscaler, **settings):
    return summarise([("", replay(tasks, replace(base_policy(), **settings), autoscaler))]).runs[0]


def ray_runs(name, tasks, version, kept):
    """By time-out."""
    known = json.loads(kept.read_text()) if kept and kept.exists() else {}
    for seconds in RAY_TIMEOUTS:
        if (key := f"{name} {version} {seconds}") not in known:
            known[key] = msgspec.to_builtins(run(tasks, partial(ray_round, version), idle_timeout_minutes=seconds / 60))
            if kept:
                kept.write_text(json.dumps(known))
    return {seconds: msgspec.convert(known[f"{name} {version} {seconds}"], Run) for seconds in RAY_TIMEOUTS}


def own_runs(tasks, shortest_wait):
    """By the worth of waiting, until one waits no longer than Ray ever does."""
    runs = {}
    for worth in WORTHS:
        runs[worth] = run(tasks, Roomfor(), **SCALERS["default"], waiting_usd_per_hour=worth)
        if wait(runs[worth]) <= shortest_wait:
            break
    return runs


def wait(outcome):
    return outcome.wait_seconds["mean"]


def bill_at(runs, seconds):
    """The least for waiting no longer, with a straight line between neighbouring settings. None if none is so quick."""
    bills = [outcome.usd for outcome in runs if wait(outcome) <= seconds]
    for slow, quick in pairwise(runs):
        if wait(quick) <= seconds < wait(slow):
            bills.append(slow.usd + (quick.usd - slow.usd) * (wait(slow) - seconds) / (wait(slow) - wait(quick)))
    return min(bills, default=None)


def change(runs, peer):
    usd = bill_at(runs, wait(peer))
    return float("inf") if usd is None else usd / peer.usd - 1


def as_curve(name, runs):
    points = [Point(key, outcome.usd, wait(outcome), outcome.wait_seconds["p95"]) for key, outcome in runs.items()]
    return Curve(name, points, None, None, [])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--ray-runs", type=Path)
    parser.add_argument("--plots", type=Path)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    gc.set_threshold(100_000)  # as the command does

    for path in options.files:
        name = Path(path).stem
        tasks = workloads([path])[name]
        ray = {f"Ray {version}": ray_runs(name, tasks, version, options.ray_runs) for version in ("v1", "v2")}
        all_of_ray = [outcome for runs in ray.values() for outcome in runs.values()]
        own = own_runs(tasks, min(map(wait, all_of_ray)))
        everyone = {"roomfor": own, **ray}
        print(name)
        for who, runs in everyone.items():
            print(f"  {who}:", "; ".join(f"{key}: ${one.usd:,.0f}, {wait(one):.1f} s" for key, one in runs.items()))
        usual = min((runs[RAY_DEFAULT] for runs in ray.values()), key=lambda outcome: outcome.usd)
        ours = list(own.values())
        print(f"  By default: {own[0].usd / usual.usd - 1:+.1%}. At Ray's wait: {change(ours, usual):+.1%}.", end=" ")
        print(f"Beside Ray's best point: {max(change(ours, peer) for peer in all_of_ray):+.1%}.", flush=True)
        if options.plots:
            defaults = [own[0], *(runs[RAY_DEFAULT] for runs in ray.values())]
            curves = [as_curve(who, runs) for who, runs in everyone.items()]
            title = f"{name}: cost, $, at each waiting_usd_per_hour, and at each of Ray's time-outs in seconds"
            (options.plots / f"{name}.svg").write_text(plot_curves(Simulation(defaults, [], curves), title))


if __name__ == "__main__":
    main()
