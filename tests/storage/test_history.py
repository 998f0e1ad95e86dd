import random
import sqlite3
from datetime import UTC, datetime

import pytest

from roomfor.core.scaling.decisions import Decision
from roomfor.errors import InputError
from roomfor.model.snapshot import Snapshot
from roomfor.parsing.times import parse_time
from roomfor.storage.history import History, HistoryError

DAY = 86400
NOON = datetime(2026, 1, 31, 12, tzinfo=UTC).timestamp()


def test_the_snapshot_in_force_is_returned_and_a_gap_is_admitted(tmp_path):
    history = History(tmp_path / "h")
    for at in (NOON, NOON + 30, NOON + DAY):
        history.record(at, Snapshot(taken_at=at), {"waiting": at - NOON})
    assert history.snapshot_at(NOON + 45).taken_at == NOON + 30
    assert history.series("waiting", NOON, NOON + 60) == [(NOON, 0), (NOON + 30, 30)]
    with pytest.raises(InputError, match="with a gap after"):
        history.snapshot_at(NOON + DAY / 2)


def test_it_is_bounded_by_age(tmp_path):
    history = History(tmp_path / "h", days=2)
    for day in range(5):
        history.record(
            NOON + day * DAY, Snapshot(), {"waiting": day}, [Decision(NOON + day * DAY, "launch", count=day)]
        )
    assert [decision.count for decision in history.decisions(0, 9)[0]] == [4, 3, 2]


def test_it_is_bounded_by_size_and_keeps_the_newest(tmp_path):
    history, chance = History(tmp_path / "h", mebibytes=1), random.Random(1)
    for second in range(40):
        history.record(NOON + second, Snapshot(source=chance.randbytes(100_000).hex(), taken_at=second), {})
    assert 2**19 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 2**20
    assert history.snapshot_at(NOON + 39).taken_at == 39


@pytest.mark.parametrize(
    ("edit", "cause"), [("PRAGMA user_version = 3", "newer roomfor"), ("PRAGMA application_id = 7", "another program")]
)
def test_a_database_that_is_not_ours_to_write_is_left_alone(tmp_path, edit, cause):
    history = History(tmp_path / "h")
    history.record(NOON, Snapshot(), {})
    sqlite3.connect(tmp_path / "h").execute(edit).connection.close()
    before = (tmp_path / "h").read_bytes()
    with pytest.raises(HistoryError, match=cause) as refusal:
        history.record(NOON + 1, Snapshot(), {})
    assert not refusal.value.damaged and (tmp_path / "h").read_bytes() == before


@pytest.mark.parametrize(
    ("written", "hours_ago"),
    [
        ("2h ago", 2),
        ("-90m", 1.5),
        ("1 day ago", 24),
        ("3:00Z", 9),
        ("23:00+00:00", 13),
        ("2026-01-31T03:00+01:00", 10),
        (str(int(NOON)), 0),
    ],
)
def test_times_as_people_write_them(written, hours_ago):
    assert parse_time(written, NOON) == NOON - hours_ago * 3600


@pytest.mark.parametrize("written", ["01/02/2026", "25:00", "soon", "", "3:"])
def test_an_ambiguous_time_is_refused(written):
    with pytest.raises(InputError, match="not a time"):
        parse_time(written, NOON)
