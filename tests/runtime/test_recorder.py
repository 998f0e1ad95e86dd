import resource
from contextlib import closing

import pytest

from roomfor.core.decide import decide
from roomfor.core.scaling.decisions import Decision
from roomfor.runtime.monitor import Monitor, Reading
from roomfor.runtime.recorder import Recorder
from roomfor.storage.history import History
from roomfor.storage.history_writer import HistoryWriter
from roomfor.views.cost import cost_answer
from tests.support import snapshot

START = 1_800_000_000
REPORT = decide(snapshot("nodes: [{name: w, resources: {CPU: 1}, price: 60}]"), "fast")  # a dollar a minute


def observe(recorder, minutes, *decisions):
    for minute in minutes:
        recorder._follow(Reading(REPORT, START + 60 * minute, fresh=True, new_decisions=decisions))
        recorder._catch_up()


def usd(path):
    return cost_answer(History(path).bill("job", None, START), "job").usd


def test_time_with_a_full_disk_is_booked_once_there_is_room(tmp_path):
    recorder = Recorder(Monitor(None, interval=60), HistoryWriter(tmp_path / "h"))
    observe(recorder, range(3))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("roomfor.runtime.recorder._log.disabled", True)  # the test's own log may be a file
            observe(recorder, range(3, 600))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "booked once" in recorder.problem and len(recorder.meter.periods) <= 100 and usd(tmp_path / "h") == 2
    observe(recorder, [600])
    assert recorder.problem is None and usd(tmp_path / "h") == pytest.approx(600)


def test_a_second_server_adds_only_its_decisions_and_takes_over_when_the_first_ends(tmp_path):
    second = Recorder(Monitor(None, interval=60), HistoryWriter(tmp_path / "h"))
    with closing(HistoryWriter(tmp_path / "h")) as writer:
        first = Recorder(Monitor(None, interval=60), writer)
        for minute in range(4):
            observe(first, [minute])
            observe(second, [minute], Decision(START + minute, "launch"))
    assert (usd(tmp_path / "h"), History(tmp_path / "h").decisions(0, 0)[1], second.problem) == (3, 4, None)
    observe(second, [4, 5])
    assert usd(tmp_path / "h") == 5
