import pytest

from roomfor.errors import SourceError
from roomfor.runtime.monitor import Monitor
from tests.rigs.ray import free_port
from tests.support import ROOT, roomfor, snapshot


class Scripted:
    def __init__(self, *answers):
        self._answers = iter(answers)

    def observe(self, *, names):
        if isinstance(answer := next(self._answers), Exception):
            raise answer
        return answer


@pytest.mark.parametrize("failure", [SourceError("The GCS is down."), KeyError("a bug")])
def test_a_failed_round_keeps_the_last_report_and_is_told_once(failure):
    seen = snapshot("nodes: [{name: n, resources: {CPU: 1}}]")
    monitor = Monitor(Scripted(seen, failure, failure, seen))
    good, _, failed, recovered = (monitor.round() for _ in range(4))
    assert (failed.report, failed.at, failed.fresh, failed.failed_rounds) == (good.report, good.at, False, 2)
    assert failed.error and recovered.error is None
    assert [each.kind for each in recovered.decisions] == ["paused", "resumed"]


def test_autoscale_names_a_bad_config():
    assert roomfor("autoscale", "--config", ROOT / "README.md", "--ray", f"127.0.0.1:{free_port()}").returncode == 2
