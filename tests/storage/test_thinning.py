import random
import sqlite3
from contextlib import closing
from itertools import pairwise

import pytest

from roomfor.core.reporting.metering import DAY, HOUR
from roomfor.core.reporting.past_waits import Wait
from roomfor.errors import InputError
from roomfor.model.snapshot import Snapshot
from roomfor.storage import history_format, thinning, waits
from roomfor.storage.history import History
from roomfor.storage.history_writer import HistoryWriter

START = 1_800_000_000


def thinned(path, seconds, most, waited_at=()):
    """A history with snapshots at these times, of which at most so many are left."""
    with closing(sqlite3.connect(path)) as database, database:
        history_format.migrate(database)
        packed = history_format.pack(Snapshot())
        database.executemany("INSERT INTO snapshots VALUES (?, ?)", [(START + at, packed) for at in seconds])
        waits.save(database, [Wait(str(at), None, None, None, (), 0, 0, "full", START + at) for at in waited_at])
        while len(history_format.moments(database)) > most and thinning.thin(database):
            pass
    return [(at - START, after_gap) for at, after_gap, _ in History(path).snapshots()]


def test_a_tenth_of_the_snapshots_still_cover_the_whole_time_and_the_last_hour_is_whole(tmp_path):
    times = [at for at, _ in thinned(tmp_path / "h", range(0, DAY + 1, 30), 288)]
    steps = [later - earlier for earlier, later in pairwise(times)]
    assert len(times) <= 288 and (times[0], times[-1]) == (0, DAY)
    assert set(steps[-120:]) == {30} and max(steps) <= 1800 and sum(steps[:20]) > 2 * sum(steps[-141:-121])


def test_thinning_neither_hides_an_outage_nor_looks_like_one(tmp_path):
    seconds = [*range(0, 5 * HOUR + 1, 30), *range(6 * HOUR, 9 * HOUR, 30)]
    assert [at for at, after_gap in thinned(tmp_path / "h", seconds, 1) if after_gap] == [0, 6 * HOUR]
    history = History(tmp_path / "h")
    for at in range(0, 5 * HOUR, 300):
        assert history.snapshot_at(START + at).warnings
    assert "dropped to keep within --history-mib" in history.snapshot_at(START + 60).warnings[0]
    with pytest.raises(InputError, match="with a gap after"):
        history.snapshot_at(START + 5.5 * HOUR)


def test_the_snapshot_that_explains_a_wait_outlasts_its_neighbours(tmp_path):
    seconds = range(0, 6 * HOUR, 30)
    assert (3030, False) not in thinned(tmp_path / "without", seconds, 300)
    assert (3030, False) in thinned(tmp_path / "with", seconds, 300, waited_at=[3040])


def test_a_history_that_reaches_its_size_is_thinned_before_it_is_shortened(tmp_path):
    writer, chance = HistoryWriter(tmp_path / "h", mebibytes=1), random.Random(1)
    for at in range(0, 8 * HOUR, 120):
        writer.record(START + at, Snapshot(warnings=(chance.randbytes(10_000).hex(),)), {})
    times = [at for at, _, _ in History(tmp_path / "h").snapshots()]
    assert (tmp_path / "h").stat().st_size <= 2**20 and len(times) < 100 and times[0] == START
