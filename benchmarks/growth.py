"""How much more CPU time each command takes when one thing about a busy cluster grows tenfold.

python -m benchmarks.growth [--runs N]
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.busy import ROOT, cluster, compile_all, run

MOST_GROWTH = 12
COMMANDS = ("status", "plan", "why", "why --json")
BASE = {"nodes": 500, "shapes": 200, "gangs": 20, "bundles": 8}
# Each starts at a size where it, and not start-up, takes much of the time.
AXES = {
    "nodes, with their holders": ("nodes", 2000, {}),
    "holders on each node": ("holders_on_a_node", 10, {"nodes": 2000}),
    "waiting shapes": ("shapes", 2000, {}),
    "gangs": ("gangs", 500, {}),
    "equal bundles in each gang": ("bundles", 1000, {}),
    "unequal bundles in each gang": ("bundles", 50, {"unequal": True}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs, worst = parser.parse_args().runs, 0
    compile_all(ROOT / "src")
    print(f"| What grows | {' | '.join(f'`{each}`' for each in COMMANDS)} |\n|---|{'--:|' * len(COMMANDS)}")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "small"), Path(folder, "large")]
        for name, (axis, size, others) in AXES.items():
            for path, factor in zip(paths, (1, 10), strict=True):
                path.write_text(json.dumps(cluster(**BASE | others | {axis: size * factor})))
            cells = []
            for command in COMMANDS:
                turns = [
                    [run(ROOT / "src", [*command.split(), "--file", each])[0] for each in paths] for _ in range(runs)
                ]
                small, large = map(statistics.median, zip(*turns, strict=True))
                cells.append(f"{large / small:.1f}× ({large:.1f} s)")
                worst = max(worst, large / small)
            print(f"| {name}, {size:,} to {10 * size:,} | {' | '.join(cells)} |", flush=True)
    if worst > MOST_GROWTH:
        sys.exit(f"A target was missed: at most {MOST_GROWTH} times as long.")


if __name__ == "__main__":
    main()
