"""Histories of formats 1 and 2, written by the released code itself."""

import json
import sqlite3
from contextlib import closing

import pytest

from roomfor.core.scaling.decisions import Decision
from roomfor.model.snapshot import Snapshot
from roomfor.runtime.history_place import history_of
from roomfor.runtime.past import past_waits
from roomfor.runtime.sources import SourceChoice
from roomfor.storage.history import History
from roomfor.storage.history_writer import HistoryWriter
from roomfor.views.cost import cost_answer

START = 1_800_000_000
LEAK = "https://ann:Hunter2@git.example"
COMMON = f"""
from pathlib import Path
from roomfor.documents import Document
from roomfor.sources import snapshot_file

def snapshots():
    fleet = "source: SOURCE\\nnode_types: [{{name: t, resources: {{GPU: 2}}, price: 6, max_workers: 1}}]\\nnodes: [{{name: w, type: t}}]\\n"
    for second in [*range(0, 601, 30), *range(4200, 4801, 30)]:
        text = fleet + ("demands: [{{name: big, resources: {{GPU: 8}}, note: '{LEAK}'}}]" if second <= 300 else "")
        yield {START} + second, snapshot_file.read(Document("x", text.encode()))
"""
WRITERS = {
    "b51ad36": f"""
from roomfor.runtime.history import History, default_path
from roomfor.runtime.sources import SourceChoice
history = History(PATH)
for at, snapshot in snapshots():
    history.record(at, snapshot, {{"waiting": 1}}, [({START}, "refused", "{LEAK}")])
""",
    "42fc24f": f"""
from roomfor.core.reporting.metering import Meter
from roomfor.core.reporting.past_waits import Waits
from roomfor.core.scaling.decisions import Decision
from roomfor.runtime.sources import SourceChoice
from roomfor.storage.history import History, default_path
history, meter, waits = History(PATH), Meter(), Waits()
for at, snapshot in snapshots():
    history.record(at, snapshot, {{"waiting": 1}}, [Decision({START}, "refused", reason="{LEAK}")])
    meter.observe(snapshot, at, after_gap=at == {START} + 4200)
    waits.observe(snapshot, (), at)
history.book(meter.periods, meter.lives, waits.take())
""",
}


@pytest.fixture(params=WRITERS)
def write(request, released):
    return lambda path, source="x": released(
        request.param, (COMMON + WRITERS[request.param]).replace("PATH", path).replace("SOURCE", source)
    )


@pytest.fixture
def old(write, tmp_path):
    write(f"Path({str(tmp_path / 'h')!r})")
    return History(tmp_path / "h")


def assert_whole(history):
    assert history.snapshot_at(START + 40).demands[0].name == "big"
    assert len(history.series("waiting", START, START + 4800)) == 42
    cost = cost_answer(history.bill("job", None, START + 5000), "job")
    assert (cost.usd, cost.unobserved_seconds, round(history.life_of("w").usd, 6)) == (2, 3600, 2)
    (wait,) = past_waits(history, "BIG")
    assert (wait.until, wait.waiting_seconds, wait.reason) == (START + 300, 300, "too_large")
    for quoting in (history.snapshot_at(START), history.decisions(0, 9)[0][-1]):
        assert "https://***@git.example" in repr(quoting) and "Hunter2" not in repr(quoting)


def test_a_reader_gets_all_of_it_and_changes_nothing(old):
    before = old.path.read_bytes()
    assert_whole(old)
    assert old.path.read_bytes() == before


def test_the_first_write_migrates_it(old):
    decision = Decision(START + 5000, "removed", "t", nodes=("w",), usd=2)
    HistoryWriter(old.path).record(START + 5000, Snapshot(), {}, [decision])
    assert_whole(old)
    assert old.decisions(0, 1) == ([decision], 2)
    with closing(sqlite3.connect(old.path)) as database:
        assert database.execute("SELECT * FROM pragma_user_version, pragma_journal_mode").fetchone() == (3, "delete")


def test_damage_does_not_stop_the_migration(old):
    with closing(sqlite3.connect(old.path)) as database, database:
        database.execute("UPDATE snapshots SET compressed = x'00' WHERE at = ?", (START + 60,))
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'points'").fetchone()
    observed = 1200 - 60 * (old.version() == 1)  # format 1 has only its snapshots to tell the cost
    with old.path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    assert old.bill("job", None, START + 5000).observed_seconds == observed
    HistoryWriter(old.path).record(START + 5000, Snapshot(), {})
    assert old.bill("job", None, START + 5000).observed_seconds == observed


def test_a_history_with_a_password_in_its_name_is_found_and_loses_it(write, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    flags = {"yarn": ["http://ann:Hunter2@127.0.0.1:8088"]}
    write(f"default_path(SourceChoice(**{flags}).cluster_key())")
    assert list(tmp_path.rglob("*Hunter2*"))
    assert_whole(history_of(SourceChoice(**flags), None))
    assert not list(tmp_path.rglob("*Hunter2*"))


def test_the_history_that_all_contexts_shared_goes_to_the_one_that_it_recorded(write, tmp_path, monkeypatch):
    def use(context):
        ports = {"prod": 1, "staging": 2}
        clusters = [{"name": name, "cluster": {"server": f"https://127.0.0.1:{port}"}} for name, port in ports.items()]
        contexts = [{"name": name, "context": {"cluster": name}} for name in ports]
        (tmp_path / "kube").write_text(
            json.dumps({"current-context": context, "clusters": clusters, "contexts": contexts})
        )

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kube"))
    write("default_path(SourceChoice(kube=True).cluster_key())", "Kubernetes at 127.0.0.1:1 (context prod)")
    use("staging")
    assert not history_of(SourceChoice(kube=True), None).path.exists()
    assert_whole(history_of(SourceChoice(context="prod"), None))
    use("prod")
    assert_whole(history_of(SourceChoice(kube=True), None))
