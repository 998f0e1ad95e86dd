import sqlite3

import pytest

from roomfor.core.scaling.state import ScalerState
from roomfor.storage.journal import Journal, JournalError
from tests.runtime.world import World, policy


def test_a_restart_finds_the_same_identity_machines_and_back_offs(tmp_path):
    world = World(policy("available_node_types: {a: {resources: {CPU: 0, x: 0.1}}, b: {resources: {GPU: 1}}}"))
    world.refusals["b"] = "no capacity"
    world.submit(1, x=0.1)
    world.submit(1, GPU=1)
    first = Journal(tmp_path / "journal")
    world.run(world.scaler(first), 70)
    second = Journal(tmp_path / "journal")
    memory = second.load()
    assert (second.identity, list(memory.machines)) == (first.identity, ["m1"])
    assert memory.sizes["a"].real.numbers()["x"] == 0.1 and memory.backoffs["b"][""].reason == "no capacity"


def test_a_full_database_is_an_error_that_loses_nothing(tmp_path):
    journal = Journal(tmp_path / "journal")
    journal.save(ScalerState(launches=1))
    journal._database.execute("PRAGMA max_page_count = 1")
    with pytest.raises(JournalError, match="disk is full"):
        journal.save(ScalerState(boots={"a": (1.0,) * 10_000}))
    assert journal.load() == ScalerState(launches=1)


def test_a_damaged_or_later_journal_is_named_with_the_way_out(tmp_path):
    (tmp_path / "damaged").write_text("not a database" * 100)
    sqlite3.connect(tmp_path / "later").execute("PRAGMA user_version = 2")
    for name in ("damaged", "later"):
        with pytest.raises(JournalError, match=f"{name}.*Move it aside"):
            Journal(tmp_path / name)
