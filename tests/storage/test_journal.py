import sqlite3
from contextlib import closing

import msgspec
import pytest

from roomfor.core.scaling.state import ScalerState
from roomfor.storage.journal import Journal, JournalError
from roomfor.storage.journal_migration import from_version_1
from tests.runtime.world import World, policy


def test_a_restart_finds_the_same_machines_and_back_offs(tmp_path):
    world = World(policy("available_node_types: {a: {resources: {CPU: 0, x: 0.1}}, b: {resources: {GPU: 1}}}"))
    world.refusals["b"] = "no capacity"
    world.submit(1, x=0.1)
    world.submit(1, GPU=1)
    first = Journal(tmp_path / "journal")
    world.run(world.scaler(first), 70)
    second = Journal(tmp_path / "journal")
    memory = second.load()
    assert list(memory.machines) == ["m1"]
    assert memory.sizes["a"].real.numbers()["x"] == 0.1 and memory.backoffs["b"][""].reason == "no capacity"


def test_a_full_database_is_an_error_that_loses_nothing(tmp_path):
    journal = Journal(tmp_path / "journal")
    journal.save(ScalerState(launches=1))
    journal._database.execute("PRAGMA max_page_count = 1")
    with pytest.raises(JournalError, match="disk is full"):
        journal.save(ScalerState(boots={"a": (1.0,) * 10_000}))
    assert journal.load() == ScalerState(launches=1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_text("not a database" * 100),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: path.write_bytes(path.read_bytes()[:200]),
        "PRAGMA user_version = 4",
        "DELETE FROM journal",
        "DROP TABLE journal",
        "UPDATE journal SET memory = substr(memory, 1, 9)",
        "UPDATE journal SET memory = X'ff'",
        "UPDATE journal SET memory = '[]'; PRAGMA user_version = 1",
        """UPDATE journal SET memory = '{"machines": {"m": 1}}'; PRAGMA user_version = 1""",
    ],
)
def test_a_damaged_or_later_journal_is_named_with_the_way_out(tmp_path, damage):
    with closing(Journal(path := tmp_path / "mine")) as journal:
        journal.save(ScalerState(launches=1, boots={"a": (1.0,) * 3000}))
    if callable(damage):
        damage(path)
    else:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(damage)
    with closing(Journal(path)) as journal, pytest.raises(JournalError, match=r"mine.*Move it aside"):
        journal.load()


@pytest.mark.parametrize(
    ("fields", "phase"),
    [
        ({}, "found"),
        ({"booting": True}, "starting"),
        ({"booting": True, "joined_at": 5, "drain_refused_at": 6}, "running"),
        ({"joined_at": 5, "drain_asked_at": 6}, "draining"),
        ({"fault": "leaked"}, "failed"),
        ({"joined_at": 5, "drain_asked_at": 6, "terminated_at": 7}, "terminating"),
    ],
)
def test_a_machine_of_format_1_gets_the_phase_that_its_fields_implied(fields, phase):
    stored = {"machines": {"m": {"instance": {"id": "m", "type": "a"}, "since": 1, **fields}}}
    assert msgspec.convert(from_version_1(stored), ScalerState).machines["m"].phase == phase
