"""How far back a history of the default size reaches on 300 nodes, and how far apart its snapshots then are.

python -m benchmarks.history
"""

import json
import tempfile
from bisect import bisect
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from benchmarks.busy import MIB, cluster
from roomfor.core.reporting.metering import DAY, HOUR, QUARTER, Meter
from roomfor.documents import Document
from roomfor.sources import snapshot_file
from roomfor.storage import history_format, history_writer
from roomfor.storage.history_file import connected

START = 1_800_000_000


def main():
    written = cluster(nodes=300, shapes=20, gangs=2, bundles=8, holders_on_a_node=30)
    snapshot = snapshot_file.read(Document("cluster", json.dumps(written).encode()))
    packed, meter = history_format.pack(snapshot), Meter()
    points = dict.fromkeys(("waiting", "used/CPU", "used/GPU", "jobs/default", "containers/default"), 1.5)
    # Each snapshot is compressed by itself, so a week of equal ones takes as much room as a week of different ones.
    with tempfile.TemporaryDirectory() as folder, patch.object(history_writer, "pack", lambda _: packed):
        path = Path(folder, "history")
        with closing(history_writer.HistoryWriter(path)) as writer:
            for second in range(0, 7 * DAY + 1, history_format.SNAPSHOT_SECONDS):
                if second % QUARTER == 0:
                    meter.observe(snapshot, START + second)
                    writer.book(meter.periods, meter.lives)
                    meter.clear()
                writer.record(START + second, snapshot, points)
        with connected(path) as database:
            times = [moment.at for moment in history_format.moments(database)]
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
    unthinned = history_writer.DEFAULT_MEBIBYTES * MIB / len(packed) * history_format.SNAPSHOT_SECONDS
    print(f"A snapshot takes {len(packed) / 1024:.0f} KiB, so without thinning {unthinned / HOUR:.0f} hours would fit.")
    print(f"{len(times):,} snapshots over {(times[-1] - times[0]) / DAY:.1f} days, in {size / MIB:.0f} MiB.")
    for hours in (0.5, 3, 24, 72, 160):
        later = bisect(times, times[-1] - hours * HOUR)
        print(f"{hours:5} hours ago: {(times[later + 10] - times[later - 10]) / 20 / 60:.1f} min apart")


if __name__ == "__main__":
    main()
