import pytest

from roomfor.core.reporting.metering import Meter
from roomfor.errors import InputError
from roomfor.simulation import recorded
from roomfor.storage.history_writer import HistoryWriter
from tests.support import snapshot

START = 1_800_000_000
NODES = "nodes: [{name: head, head: true, resources: {CPU: 2}}, {name: w, resources: {CPU: 8, GPU: 2}, price: 36}]\n"


def replayed(folder, moments):
    history, meter = HistoryWriter(folder / "h"), Meter()
    for second, text in moments.items():
        history.record(START + second, snapshot(NODES + text), {})
        meter.observe(snapshot(NODES + text), START + second)
    history.book(meter.periods, meter.lives)
    tasks, warnings = recorded.read(folder / "h")
    return [(each.arrival, each.duration, each.resources.numbers(), each.copies) for each in tasks], " ".join(warnings)


def running(count):
    return f"holders: [{{name: t, job: j, node: w, resources: {{GPU: 1}}, count: {count}}}]\n"


def waiting(count):
    return f"demands: [{{name: t, job: j, resources: {{GPU: 1}}, count: {count}}}]\n"


def test_a_task_arrives_when_it_began_to_wait_and_lasts_as_long_as_it_ran(tmp_path):
    tasks, warnings = replayed(
        tmp_path, {0: waiting(3), 20: running(2) + waiting(1), 40: running(3), 60: running(1), 80: running(1), 100: ""}
    )
    assert tasks == [(0, 40, {"GPU": 1}, 2), (0, 60, {"GPU": 1}, 1)]
    assert "6 snapshots over 100 s, typically 20 s apart" in warnings and "cost $1.00" in warnings


def test_a_reservation_stands_for_its_work_and_the_head_needs_no_worker(tmp_path):
    text = """
holders: [{name: inside, node: w, group: g, resources: {CPU: 1}}, {name: driver, node: head, resources: {CPU: 1}}]
reservations: [{id: g, slots: [{node: w, resources: {CPU: 4, "node:10.0.0.1": 0.001}, unused: {CPU: 3}}]}]
"""
    assert replayed(tmp_path, {0: text, 30: text})[0] == [(0, 30, {"CPU": 4}, 1)]


def test_an_outage_and_work_that_never_ran_are_reported_and_not_made_up(tmp_path):
    moments = {second: running(1) for second in (0, 30, 60, 3660)} | {3690: running(1) + waiting(5)}
    tasks, warnings = replayed(tmp_path, moments)
    assert tasks == [(0, 60, {"GPU": 1}, 1), (3660, 30, {"GPU": 1}, 1)]
    assert "60 min of it were not observed" in warnings and "5 requests seen to wait but never to run" in warnings


def test_a_history_in_which_nothing_ran_is_refused(tmp_path):
    with pytest.raises(InputError, match="nothing to replay"):
        replayed(tmp_path, {0: waiting(1), 30: waiting(1)})
