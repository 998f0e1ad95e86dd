"""What an earlier release stored opens whole."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec

from roomfor.core.scaling.fleet import Launch
from roomfor.core.scaling.state import Intent
from roomfor.documents import to_written
from roomfor.model.resources import Resources
from roomfor.model.stuck import Stuck, need_key
from roomfor.model.work import Need
from roomfor.storage.history import History
from roomfor.storage.journal import Journal

RECORDED_AT = 1_700_000_000


def restored(name, folder):
    with closing(sqlite3.connect(folder / name)) as database:
        database.executescript(Path(__file__).with_name(f"{name}.sql").read_text())
    return folder / name


def test_a_version_1_journal_opens_whole(tmp_path):
    path = restored("journal-v1", tmp_path)
    with closing(sqlite3.connect(path)) as database:
        stored = json.loads(database.execute("SELECT memory FROM journal").fetchone()[0])
    with closing(Journal(path)) as journal:
        state = journal.load()
        journal.save(state)
        assert journal.load() == state
    plain = json.loads(msgspec.json.encode(state, enc_hook=to_written))
    assert all(plain[key] == stored[key] for key in ("launches", "backoffs", "sizes", "boots", "failures"))

    def key(**resources):
        return need_key(Need(Resources.parse(resources)))

    (machine,), (intent,), (avoidance,) = state.machines.values(), state.intents.values(), state.avoidances
    assert plain["machines"]["m1"]["instance"] == stored["machines"]["m1"]["instance"]
    assert (machine.phase, machine.since, machine.joined_at, machine.pool) == ("running", 1000000, 1000060, "")
    assert intent == Intent(Launch("3b9c77b0-3-2", "c", 1, "", (key(x=1),)), 1000110, 1000110)
    assert (avoidance.type, avoidance.work, avoidance.backoff.until) == ("a", Stuck(key(CPU=3), "task"), 1000690)
    assert state.last_needs == {"a": (key(CPU=3),), "b": (key(GPU=1),), "c": (key(x=1),)}


def test_a_version_2_journal_opens_whole_but_for_its_secrets_and_leaves_its_write_ahead_log(tmp_path):
    path = restored("journal-v2", tmp_path)
    with closing(sqlite3.connect(path)) as database:
        stored = database.execute("SELECT memory FROM journal").fetchone()[0].decode()
    with closing(Journal(path)) as journal:
        state = journal.load()
        journal.save(state)
        assert journal.load() == state
        assert not [file.name for file in tmp_path.iterdir() if file.name.endswith(("-wal", "-shm"))]
    assert "ann:hunter2@" in stored and state.intents and state.moves
    assert json.loads(msgspec.json.encode(state, enc_hook=to_written)) == json.loads(
        stored.replace("ann:hunter2", "***")
    )
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_version_1_history_opens_whole(tmp_path):
    history = History(restored("history-v1", tmp_path))
    assert history.snapshot_at(RECORDED_AT).demands[0].resources.numbers() == {"GPU": 8}
    assert history.series("waiting", RECORDED_AT - 1, RECORDED_AT + 1) == [(RECORDED_AT, 1)]
    assert history.decisions(0, 5) == ([(RECORDED_AT, "launch", "Launching 1 gpu4 node.")], 1)
