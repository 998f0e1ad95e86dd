from datetime import UTC, datetime

import pytest

from roomfor.errors import InputError
from roomfor.model.snapshot import Snapshot
from roomfor.parsing.times import parse_time
from roomfor.storage.history import History
from roomfor.storage.history_writer import HistoryWriter

DAY = 86400
NOON = datetime(2026, 1, 31, 12, tzinfo=UTC).timestamp()


def test_the_snapshot_in_force_is_returned_and_a_gap_is_admitted(tmp_path):
    history, writer = History(tmp_path / "h"), HistoryWriter(tmp_path / "h")
    for at in (NOON, NOON + 30, NOON + DAY):
        writer.record(at, Snapshot(taken_at=at), {"waiting": at - NOON})
    assert history.snapshot_at(NOON + 45).taken_at == NOON + 30
    assert history.series("waiting", NOON, NOON + 60) == [(NOON, 0), (NOON + 30, 30)]
    with pytest.raises(InputError, match="with a gap after"):
        history.snapshot_at(NOON + DAY / 2)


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


@pytest.mark.parametrize("written", ["01/02/2026", "25:00", "soon", "", "3:", "9999-12-31T23:59-23:59"])
def test_an_ambiguous_time_is_refused(written):
    with pytest.raises(InputError, match="not a time"):
        parse_time(written, NOON)
