"""A history of format 1, written by the released code itself."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from roomfor.core.scaling.decisions import Decision
from roomfor.model.snapshot import Snapshot
from roomfor.runtime.past import past_waits
from roomfor.storage.history import History, WordedDecision
from roomfor.views.cost import cost_answer

START = 1_800_000_000
WRITER = f"""
import sys
from pathlib import Path
from roomfor.documents import Document
from roomfor.sources import snapshot_file
from roomfor.runtime.history import History

fleet = "node_types: [{{name: t, resources: {{GPU: 2}}, price: 6, max_workers: 1}}]\\nnodes: [{{name: w, type: t}}]\\n"
for second in [*range(0, 601, 30), *range(4200, 4801, 30)]:
    text = fleet + ("demands: [{{name: big, resources: {{GPU: 8}}}}]" if second <= 300 else "")
    events = [({START}, "launch", "Launching 1 t node.")]
    History(Path(sys.argv[1])).record({START} + second, snapshot_file.read(Document("x", text.encode())), {{"waiting": second}}, events)
"""


@pytest.fixture
def old(released_code, tmp_path):
    subprocess.run([sys.executable, "-c", WRITER, tmp_path / "h"], env=released_code, check=True)
    return History(tmp_path / "h")


def assert_whole(history):
    assert history.snapshot_at(START + 40).demands[0].name == "big"
    assert len(history.series("waiting", START, START + 4800)) == 42
    assert history.decisions(0, 9)[0][-1] == WordedDecision(START, "launch", "Launching 1 t node.")
    cost = cost_answer(history.bill("job", None, START + 5000), "job")
    assert (cost.usd, cost.unobserved_seconds) == (2, 3600)
    (wait,) = past_waits(history, "BIG")
    assert (wait.until, wait.waiting_seconds, wait.reason) == (START + 300, 300, "too_large")


def test_a_reader_gets_all_of_it_and_leaves_the_file_to_the_release(old):
    before = old.path.read_bytes()
    assert_whole(old)
    assert old.path.read_bytes() == before


def test_the_first_write_migrates_it(old):
    decision = Decision(START + 5000, "removed", "t", nodes=("w",), usd=2)
    old.record(START + 5000, Snapshot(), {}, [decision])
    assert_whole(old)
    assert old.decisions(0, 1) == ([decision], 2)
    with closing(sqlite3.connect(old.path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)


def test_one_damaged_snapshot_is_a_gap_and_does_not_stop_the_migration(old):
    with closing(sqlite3.connect(old.path)) as database, database:
        database.execute("UPDATE snapshots SET compressed = x'00' WHERE at = ?", (START + 60,))
    old.record(START + 5000, Snapshot(), {})
    assert old.bill("job", None, START + 5000).observed_seconds == 1200 - 60
