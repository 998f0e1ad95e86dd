"""A whole decision, the plan and the reasons, on the largest clusters and catalogues."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.planner import cases


def scale_table(scratch):
    lines = ["| Cluster | `fast` | `best` | Peak memory |", "|---|--:|--:|--:|"]
    for name, case in (
        ("1,000 different nodes, 500 shapes, a million requests", cases.large(1000)),
        ("10,000 different nodes, the same work", cases.large(10_000)),
        ("1,300 node types, 8,000 requests", cases.wide()),
    ):
        path = scratch / "large.json"
        path.write_text(json.dumps(case))
        fast, best = (_in_a_new_process(path, effort) for effort in ("fast", "best"))
        lines.append(f"| {name} | {fast[0]:.2f} s | {best[0]:.2f} s | {max(fast[1], best[1])} MiB |")
    return "\n".join(lines)


def _in_a_new_process(path, effort):
    command, environment = [sys.executable, "-m", __name__, path, effort], os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.run(command, capture_output=True, check=True, env=environment).stdout)


def _peak_mib():
    """Not from getrusage, whose peak starts at the size of the parent process."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


if __name__ == "__main__":
    from roomfor.core.decide import decide
    from roomfor.documents import Document
    from roomfor.sources import snapshot_file

    snapshot = snapshot_file.read(Document.read(sys.argv[1]))
    started = time.process_time()
    report = decide(snapshot, sys.argv[2])
    _ = report.verdicts, report.retention  # each is worked out when it is first read
    print(json.dumps([time.process_time() - started, _peak_mib()]))
