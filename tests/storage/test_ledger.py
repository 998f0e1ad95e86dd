import csv
import random

import pytest

from roomfor.core.reporting.metering import Meter
from roomfor.model.snapshot import Snapshot
from roomfor.storage.history import History
from roomfor.views.cost import cost_answer, cost_csv, cost_text
from tests.support import snapshot

START, HOUR, DAY = 1_800_000_000 // 86400 * 86400, 3600, 86400
TWO_TRAINS = snapshot("""
nodes: [{name: w, type: gpu, resources: {GPU: 4}, available: {GPU: 1}, price: 4}]
jobs: [{id: "01", name: train, user: ann, queue: q}, {id: "02", name: train, user: bob, queue: q}]
holders: [{name: t, node: w, job: "01", resources: {GPU: 2}}, {name: t, node: w, job: "02", resources: {GPU: 1}}]
""")


def record(history, seconds, cluster=TWO_TRAINS):
    meter = Meter()
    for second in seconds:
        meter.observe(cluster, START + second)
    history.book(meter.periods, meter.lives)


def cost(history, by="job", since=None, until=0):
    return cost_answer(history.bill(by, None if since is None else START + since, START + until), by)


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "h")


def test_two_users_jobs_of_one_name_are_two_rows(history):
    record(history, range(0, HOUR + 1, 20))
    answer = cost(history)
    assert [(row.name, row.user, row.usd, row.gpu_hours) for row in answer.rows] == [
        ("train", "ann", 2, 2),
        ("train", "bob", 1, 1),
    ]
    assert (answer.usd, answer.idle_usd, answer.idle_share, answer.gpu_hours, answer.warnings) == (4, 1, 0.25, 4, [])
    assert [(row.name, row.usd) for row in cost(history, "queue").rows] == [("q", 3)]
    life = history.life_of("w")
    assert (life.last - life.first, life.usd_per_hour, round(life.usd, 6)) == (HOUR, 4, 4)
    assert [(job.user, round(hours, 6)) for job, hours in life.held_by.items()] == [("ann", 0.5), ("bob", 0.25)]


def test_unobserved_time_is_reported_and_costs_nothing(history):
    record(history, range(0, HOUR + 1, 30))
    record(history, range(3 * HOUR, 4 * HOUR + 1, 30))
    answer = cost(history)
    assert (answer.usd, answer.unobserved_seconds) == (8, 2 * HOUR)
    assert "2 h of these 4 h were not observed" in cost_text(answer)
    later = cost(history, since=3.5 * HOUR + 15, until=5 * HOUR)
    assert (later.observed_seconds, later.unobserved_seconds) == (HOUR / 2 - 15, HOUR)


def test_two_servers_that_share_a_history_do_not_bill_twice(history):
    record(history, range(0, HOUR + 1, 30))
    record(history, range(HOUR // 2 + 10, HOUR + 911, 30))
    assert cost(history).usd == pytest.approx(4 * (HOUR + 910) / HOUR) == history.life_of("w").usd


def test_a_months_bill_outlives_the_snapshots_in_a_small_file(tmp_path):
    history, chance = History(tmp_path / "h", days=1, mebibytes=1), random.Random(1)
    for day in range(31):
        held = ", ".join(f"{{name: t, node: w, job: j{day}-{n}, resources: {{CPU: 1}}}}" for n in range(40))
        cluster = snapshot(f"nodes: [{{name: w, resources: {{CPU: 80}}, price: 1}}]\nholders: [{held}]")
        record(history, range(day * DAY, (day + 1) * DAY + 1, HOUR), cluster)
        history.record(START + (day + 1) * DAY, Snapshot(source=chance.randbytes(100_000).hex()), {})
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 2**20
    month = cost(history, since=DAY, until=31 * DAY)
    assert (month.usd, month.idle_usd, month.unobserved_seconds) == pytest.approx((720, 360, 0), abs=1e-4)
    assert {"(merged to save space)", "j30-0"} <= {row.name for row in month.rows}


def test_without_prices_there_are_resource_hours(history):
    record(
        history,
        [0, HOUR],
        snapshot("nodes: [{name: w, resources: {CPU: 4}}]\nholders: [{name: t, node: w, job: j, resources: {CPU: 3}}]"),
    )
    answer = cost(history)
    assert (answer.usd, answer.idle_usd, answer.idle_share, answer.rows[0].cpu_hours) == (None, None, 0.25, 3)
    assert "$" not in cost_text(answer)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("02000000", "'02000000"),
        ("1e10", "'1e10"),
        ('a,"b"', 'a,"b"'),
        ("7b-llm", "7b-llm"),
    ],
)
def test_in_csv_a_name_stays_text_and_the_column_adds_up(history, name, cell):
    held = f"holders: [{{name: t, node: w, job: '{name}', resources: {{CPU: 1}}}}]"
    record(history, [0, HOUR], snapshot("nodes: [{name: w, resources: {CPU: 4}, price: 4}]\n" + held))
    rows = list(csv.DictReader(cost_csv(cost(history)).splitlines()))
    assert [(row["name"], row["usd"]) for row in rows] == [(cell, "1"), ("(idle)", "3")]
