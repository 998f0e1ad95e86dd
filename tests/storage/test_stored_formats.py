"""What an earlier release stored opens whole."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec

from roomfor.documents import to_written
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
        identity, stored = database.execute("SELECT identity, memory FROM journal").fetchone()
    with closing(Journal(path)) as journal:
        assert journal.identity == identity
        assert json.loads(msgspec.json.encode(journal.load(), enc_hook=to_written)) == json.loads(stored)


def test_a_version_1_history_opens_whole(tmp_path):
    history = History(restored("history-v1", tmp_path))
    assert history.snapshot_at(RECORDED_AT).demands[0].resources.numbers() == {"GPU": 8}
    assert history.series("waiting", RECORDED_AT - 1, RECORDED_AT + 1) == [(RECORDED_AT, 1)]
    assert history.decisions(0, 5) == ([(RECORDED_AT, "launch", "Launching 1 gpu4 node.")], 1)
