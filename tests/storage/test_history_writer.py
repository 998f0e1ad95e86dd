import random
import sqlite3
from contextlib import closing

import pytest

from roomfor.core.reporting.metering import DAY, HOUR, Meter
from roomfor.core.scaling.decisions import Decision
from roomfor.model.snapshot import Snapshot
from roomfor.storage.history import History
from roomfor.storage.history_file import HistoryError, WrongFileError, copy_of_bill
from roomfor.storage.history_writer import HistoryWriter, TakenError
from roomfor.views.cost import cost_answer
from tests.support import snapshot

START = 1_800_000_000 // DAY * DAY
DOLLAR_AN_HOUR = snapshot("nodes: [{name: w, resources: {CPU: 1}, price: 1}]")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "h"


def watch(path, first, last, **options):
    """From one day to another, with a snapshot and a decision at the end of each."""
    meter = Meter()
    meter.observe(DOLLAR_AN_HOUR, START + first * DAY)
    with closing(HistoryWriter(path, **options)) as writer:
        for day in range(first + 1, last + 1):
            meter.observe(DOLLAR_AN_HOUR, at := START + day * DAY)
            writer.book(meter.periods, meter.lives)
            meter.clear()
            writer.record(at, Snapshot(taken_at=at), {"waiting": day}, [Decision(at, "launch", count=day)])


def days_kept(path):
    return sorted(decision.count for decision in History(path).decisions(0, 99)[0])


def cost(path):
    return cost_answer(History(path).bill("job", None, START + 1000 * DAY), "job")


def spoil(path, table):
    with closing(sqlite3.connect(path)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


def test_it_keeps_so_many_days_of_recording_and_a_later_server_keeps_as_many(path):
    watch(path, 0, 12, days=10)
    assert days_kept(path) == list(range(2, 13))
    watch(path, 12, 13)
    assert days_kept(path) == list(range(3, 14))
    watch(path, 13, 14, days=2)
    assert days_kept(path) == [12, 13, 14] and cost(path).usd == 14 * 24


@pytest.mark.parametrize("wrong_day", [500, -500])
def test_a_wrong_clock_deletes_nothing_and_stops_nothing_from_being_booked(path, wrong_day):
    watch(path, 0, 2)
    watch(path, wrong_day, wrong_day + 1)
    watch(path, 2, 3)
    history = History(path)
    assert {1, 2, 3} < set(days_kept(path)) and history.last_snapshot().taken_at == START + 3 * DAY
    assert cost(path).usd == pytest.approx(4 * 24) == history.life_of("w").usd


def test_it_is_bounded_by_size_and_keeps_the_newest(path):
    writer, chance = HistoryWriter(path, mebibytes=1), random.Random(1)
    for second in range(40):
        writer.record(START + second, Snapshot(source=chance.randbytes(100_000).hex(), taken_at=second), {})
    assert 2**19 < sum(file.stat().st_size for file in path.parent.iterdir()) <= 2**20
    assert History(path).snapshot_at(START + 39).taken_at == 39


def test_a_second_writer_is_refused_with_the_name_of_the_first_until_that_ends(path):
    first, second = HistoryWriter(path, writer="the one on port 1"), HistoryWriter(path)
    first.record(START, Snapshot(), {})
    with pytest.raises(TakenError, match="the one on port 1 is writing it"):
        second.record(START + HOUR, Snapshot(), {})
    first.close()
    second.record(START + 1, Snapshot(source="second"), {})
    assert History(path).last_snapshot().source == "second"


def test_a_history_belongs_to_one_cluster_until_another_adopts_it(path):
    watch(path, 0, 1, cluster="prod")
    with pytest.raises(WrongFileError, match="it is of prod, and this is staging"):
        watch(path, 1, 2, cluster="staging")
    watch(path, 1, 2, cluster="prod at a new address", adopt=True)
    watch(path, 2, 3, cluster="prod at a new address")
    assert cost(path).usd == 3 * 24


@pytest.mark.parametrize("content", [b"My notes.\n" * 50, b"x", None])
def test_another_programs_file_is_left_alone(path, content):
    if content:
        path.write_bytes(content)
    else:
        sqlite3.connect(path).execute("CREATE TABLE theirs (a)").connection.close()
    before = path.read_bytes()
    with pytest.raises(WrongFileError, match="another program's"):
        HistoryWriter(path).record(START, Snapshot(), {})
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before


def test_a_newer_format_is_left_alone(path):
    watch(path, 0, 1)
    sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    before = path.read_bytes()
    with pytest.raises(HistoryError, match="newer roomfor"):
        watch(path, 1, 2)
    assert path.read_bytes() == before


@pytest.mark.parametrize("table", ["points", "snapshots", "costs", "periods", "facts"])
def test_a_damaged_page_loses_only_what_was_on_it_and_nothing_of_the_bill(path, table):
    watch(path, 0, 3)
    spoil(path, table)
    assert cost(path).usd == 3 * 24
    watch(path, 3, 4)
    assert (cost(path).usd, cost(path).warnings, days_kept(path)) == (4 * 24, [], [1, 2, 3, 4])
    assert len(list(History(path).snapshots())) == (1 if table == "snapshots" else 4)
    assert len(list(path.parent.glob("h.damaged-*"))) == 1


def test_when_both_copies_are_damaged_the_bill_says_so(path, monkeypatch):
    watch(path, 0, 3)
    for file in (path, copy_of_bill(path)):
        spoil(file, "costs")
    monkeypatch.setattr("time.time", lambda: START + 3 * DAY)
    watch(path, 3, 4)
    assert cost(path).usd == 24 and "Earlier figures may be too low" in cost(path).warnings[-1]


def test_there_is_no_write_ahead_log_which_nfs_would_corrupt(path):
    watch(path, 0, 1)
    for file in (path, copy_of_bill(path)):
        with closing(sqlite3.connect(file)) as database:
            assert database.execute("PRAGMA journal_mode").fetchone() == ("delete",)
        assert file.stat().st_mode & 0o077 == 0
