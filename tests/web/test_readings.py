import pytest

from roomfor.runtime.monitor import Monitor
from roomfor.runtime.recorder import Recorder
from roomfor.storage.history import History
from roomfor.storage.history_file import HistoryError
from roomfor.storage.history_writer import HistoryWriter
from roomfor.views.cost import cost_answer
from roomfor.web.readings import Readings


def test_a_history_that_is_yet_to_be_written_is_an_empty_bill_but_one_that_cannot_be_is_an_error(tmp_path):
    monitor = Monitor(source=None)
    recorder = Recorder(monitor, HistoryWriter(tmp_path / "history.sqlite"))
    readings = Readings(monitor, recorder, History(tmp_path / "history.sqlite"))
    assert cost_answer(readings.bill("job", "1h"), "job").rows == []
    recorder.problem = "The disk is full."
    with pytest.raises(HistoryError, match="does not exist"):
        readings.bill("job", None)
