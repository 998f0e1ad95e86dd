import csv
import random
from itertools import pairwise

import pytest
from msgspec.structs import replace

from roomfor.core.reporting.cost import ANY_LABELS, MERGED, Account, Spend, parse_grouping, total
from roomfor.core.reporting.metering import Meter, Period, Slot
from roomfor.errors import InputError
from roomfor.model.snapshot import Snapshot
from roomfor.runtime.past import JobPages
from roomfor.storage.history import History
from roomfor.storage.history_writer import HistoryWriter
from roomfor.storage.ledger import JobsWanted
from roomfor.views.cost import cells, cost_answer, cost_csv, cost_text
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
    return cost_answer(History(history.path).bill(by, None if since is None else START + since, START + until), by)


@pytest.fixture
def history(tmp_path):
    return HistoryWriter(tmp_path / "h")


def test_two_users_jobs_of_one_name_are_two_rows(history):
    record(history, range(0, HOUR + 1, 20))
    answer = cost(history, until=HOUR)
    assert [(row.name, row.user, row.usd, row.gpu_hours) for row in answer.rows] == [
        ("train", "ann", 2, 2),
        ("train", "bob", 1, 1),
    ]
    assert (answer.usd, answer.idle_usd, answer.idle_share, answer.gpu_hours, answer.warnings) == (4, 1, 0.25, 4, [])
    assert [(row.name, row.usd) for row in cost(history, "queue").rows] == [("q", 3)]
    life = History(history.path).life_of("w")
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


@pytest.mark.parametrize("zone_hours", [-8, 5.5, 5.75])
def test_the_sum_since_a_local_midnight_is_the_same_once_that_day_is_merged(history, zone_hours):
    midnight = (-zone_hours * HOUR) % DAY
    free = snapshot("nodes: [{name: w, type: gpu, resources: {GPU: 4}, price: 0}]")
    record(history, [0, midnight - HOUR], free)
    record(history, range(int(midnight - HOUR), int(midnight + HOUR / 2 + 1), 50))
    record(history, [midnight + HOUR / 2, DAY], free)
    fresh = cost(history, since=midnight, until=DAY)
    record(history, [DAY, 10 * DAY], free)
    history.record(START + 10 * DAY, Snapshot(), {})
    merged = cost(history, since=midnight, until=10 * DAY)
    assert (fresh.usd, fresh.idle_usd) == pytest.approx((2, 0.5)) == (merged.usd, merged.idle_usd)
    assert not fresh.warnings and "The sum is exact" in merged.warnings[0]


def test_an_outage_and_the_peak_can_still_be_seen_when_their_day_has_been_merged(history):
    record(history, [0, 10])
    record(history, [38, 60], snapshot("nodes: [{name: w, resources: {GPU: 4}, price: 57}]"))
    record(history, [60, 2 * HOUR])
    record(history, [5 * HOUR, 10 * DAY])
    history.record(START + 10 * DAY, Snapshot(), {})
    bill = History(history.path).bill("job", None, START + 10 * DAY)
    gaps = [(one.last - START, other.first - START) for one, other in pairwise(bill.rates) if one.last < other.first]
    assert (
        gaps == [(10, 38), (2 * HOUR, 5 * HOUR)] and bill.peak_per_hour.usd == 57 and bill.rates[2].last == START + DAY
    )


def test_a_type_is_ranked_with_its_idle_time(history):
    cluster = snapshot("""
    nodes: [{name: a, type: busy, resources: {CPU: 1}, price: 45}, {name: b, type: idle, resources: {CPU: 55}, price: 55}]
    holders: [{name: t, node: a, resources: {CPU: 1}}, {name: t, node: b, resources: {CPU: 1}}]
    """)
    record(history, [0, HOUR], cluster)
    answer = cost(history, "type")
    assert [(row.name, cells(answer, row)["Share"]) for row in answer.rows] == [("idle", "55%"), ("busy", "45%")]


def test_a_span_may_end_before_the_present(history):
    record(history, range(0, 2 * HOUR + 1, 30))
    bill = History(history.path).bill("job", None, START + 3 * HOUR, START + HOUR / 2)
    assert (cost_answer(bill, "job").usd, bill.until - bill.since) == pytest.approx((2, HOUR / 2))


def test_at_the_largest_size_the_cheapest_jobs_are_merged_whole_and_the_rest_keep_their_totals(tmp_path):
    history = HistoryWriter(tmp_path / "h", mebibytes=1)
    held = ", ".join(f"{{name: t, node: w, job: {'long' * 50}-{n}, resources: {{CPU: {n}}}}}" for n in range(1, 1501))
    record(
        history,
        [0, 1800],
        snapshot(f"nodes: [{{name: w, resources: {{CPU: 2000000}}, price: 4000000}}]\nholders: [{held}]"),
    )
    before = cost(history)
    record(history, [DAY, DAY + 60], Snapshot())
    history.record(START + DAY + 60, Snapshot(), {})
    *jobs, merged = (after := cost(history)).rows
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 2**20
    assert merged.name == "(merged to save space)" and after.usd == pytest.approx(before.usd)
    assert len(jobs) > 300 and [row.usd for row in jobs] == pytest.approx(range(1500, 1500 - len(jobs), -1))


def test_work_on_nodes_without_a_price_is_unknown_and_never_zero(history):
    cluster = snapshot("""
    nodes: [{name: a, type: cpu, resources: {CPU: 2}, price: 2}, {name: b, type: gpu, resources: {GPU: 2}}]
    holders: [{name: t, node: a, job: both, resources: {CPU: 2}}, {name: t, node: b, job: both, resources: {GPU: 1}},
              {name: t, node: b, job: train, resources: {GPU: 0.5}}]
    """)
    record(history, [0, HOUR], cluster)
    answer = cost(history, until=HOUR)
    assert [(row.name, row.usd, row.unpriced_node_hours) for row in answer.rows] == [
        ("both", 2, 0.5),
        ("train", None, 0.25),
    ]
    assert (answer.usd, answer.idle_usd, answer.unpriced_node_hours) == (2, None, 1)
    text = cost_text(answer)
    assert "At least $2.00" in text and "unknown" in text and "$0.00" not in text and " 0%" not in text
    by_type = list(csv.DictReader(cost_csv(cost(history, "type")).splitlines()))
    assert [(row["name"], row["usd"], row["idle_usd"]) for row in by_type[:2]] == [("cpu", "2", "0"), ("gpu", "", "")]


def test_a_months_bill_outlives_the_snapshots_in_a_small_file(tmp_path):
    history, chance = HistoryWriter(tmp_path / "h", days=1, mebibytes=1), random.Random(1)
    for day in range(31):
        held = ", ".join(f"{{name: t, node: w, job: j{day}-{n}, resources: {{CPU: 1}}}}" for n in range(40))
        cluster = snapshot(f"nodes: [{{name: w, resources: {{CPU: 80}}, price: 1}}]\nholders: [{held}]")
        record(history, range(day * DAY, (day + 1) * DAY + 1, HOUR), cluster)
        history.record(START + (day + 1) * DAY, Snapshot(source=chance.randbytes(100_000).hex()), {})
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 2**20
    month = cost(history, since=DAY, until=31 * DAY)
    assert (month.usd, month.idle_usd, month.unobserved_seconds) == pytest.approx((720, 360, 0), abs=1e-4)
    assert [row.usd for row in month.rows] == pytest.approx([0.3] * 1200)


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
        ("x;=1+1", "x;'=1+1"),
        (" +1", "' +1"),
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


def book_jobs(history, day, usd_by_job):
    """One day, in which each job costs so much. Those with an odd number are Ann's."""
    accounts = {
        Account("job", f"Étl-{n}", str(n), "ann" if n % 2 else "bob"): Spend(usd, 1, 1, gpu_hours=n)
        for n, usd in usd_by_job.items()
    }
    accounts[Account("type", "gpu")] = total(list(accounts.values()))
    first = START + day * DAY
    history.book({Slot(first, DAY): Period(first, first + DAY, DAY, accounts, [(first, first + DAY)])}, {})


@pytest.mark.parametrize(
    ("wanted", "jobs", "start", "matching"),
    [
        (JobsWanted(2), "13", 0, 5),
        (JobsWanted(2, start=2), "24", 2, 5),
        (JobsWanted(2, start=99), "5", 4, 5),
        (JobsWanted(2, order="gpu_hours"), "54", 0, 5),
        (JobsWanted(2, order="name", descending=False), "12", 0, 5),
        (JobsWanted(9, user="ann"), "135", 0, 3),
        (JobsWanted(9, text="étl BOB"), "24", 0, 2),
        (JobsWanted(9, text="%"), "", 0, 0),
    ],
)
@pytest.mark.parametrize("since", [None, START + DAY / 8])
def test_a_page_of_jobs_has_the_figures_of_the_whole_bill(history, wanted, jobs, start, matching, since):
    book_jobs(history, 0, {1: 6, 2: 8, 4: 2})
    book_jobs(history, 1, {1: 6, 3: 9, 5: 1})
    bill, ranking = History(history.path).page_of_jobs(wanted, since, START + 2 * DAY)
    page, whole = cost_answer(bill, "job", ranking.jobs), cost(history, since=since and since - START, until=2 * DAY)
    by_id = {row.id: row for row in whole.rows}
    assert page == replace(whole, rows=[by_id[job] for job in jobs])
    assert ranking[1:] == (start, matching, 5)


def test_a_page_that_took_long_is_given_again_for_fifty_times_as_long(history):
    book_jobs(history, 0, {1: 6})
    times = iter([0, 1, 49, 51, 51, 52, 52])
    pages = JobPages(History(history.path), lambda: next(times))

    def usd():
        return pages.page(JobsWanted(9), None, None).cost.usd

    assert usd() == 6
    book_jobs(history, 1, {1: 1})
    assert (usd(), usd()) == (6, 7)
    book_jobs(history, 2, {1: 1})
    assert usd() == 8  # the last was quick


TWO_MODELS = snapshot("""
nodes:
- {name: h, resources: {GPU: 4}, available: {GPU: 1}, price: 8, labels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
- {name: g, resources: {GPU: 2}, available: {GPU: 0}, price: 2}
- {name: c, resources: {CPU: 4}, price: 1}
holders:
- {name: a, node: h, job: a, resources: {GPU: 2}, labels: {Team: vision, app: a}}
- {name: b, node: h, job: b, resources: {GPU: 1}, labels: {app: b}}
- {name: c, node: g, job: c, resources: {GPU: 1}, labels: {Team: vision}}
""")


def test_cost_by_gpu_model_has_each_models_idle_time_beside_it(history):
    record(history, [0, HOUR], TWO_MODELS)
    answer = cost(history, "model", until=HOUR)
    rows = [(row.name, row.usd, row.idle_usd) for row in answer.rows]
    assert rows == [("H100", 6, 2), ("(unknown)", 2, 0), ("(no GPU)", 0, 1)] and answer.usd == 11
    assert cells(answer, answer.rows[0])["Share"] == "73%" and "idle_usd" in cost_csv(answer)


def test_cost_by_a_label_tells_work_without_it_from_work_that_is_not_listed(history):
    record(history, [0, HOUR], TWO_MODELS)
    answer = cost(history, parse_grouping("Label:Team"), until=HOUR)
    assert [(row.name, row.usd) for row in answer.rows] == [("vision", 5), ("(no such label)", 2), ("(unknown)", 1)]
    assert answer.usd == 11 and " Team " in cost_text(answer)
    assert "No work had the label team" in cost_text(cost(history, "label:team", until=HOUR))
    for wrong in ("label:", "label", "gpu", "job:a"):
        with pytest.raises(InputError, match="label:KEY"):
            parse_grouping(wrong)


@pytest.mark.parametrize("by", ["model", "label:Team"])
@pytest.mark.parametrize("since", [None, DAY / 4])
def test_time_that_was_booked_without_models_and_labels_is_unknown_and_not_lost(history, by, since):
    book_jobs(history, 0, {1: 100})
    record(history, [DAY, DAY + HOUR], TWO_MODELS)
    answer = cost(history, by, since, until=DAY + HOUR)
    assert answer.usd == pytest.approx(cost(history, "type", since, until=DAY + HOUR).usd)
    assert answer.rows[0].name == "(unknown)" and answer.rows[0].usd > 75


def test_a_label_with_a_value_for_each_job_is_merged_to_save_space_and_keeps_its_sum(tmp_path):
    history = HistoryWriter(tmp_path / "h", mebibytes=1)
    for day in range(4):
        accounts = {Account("label", f"{day}-{n}", "run"): Spend(1 + n, 1, 1) for n in range(4000)}
        accounts[Account("type", "gpu")] = accounts[ANY_LABELS] = total(list(accounts.values()))
        first = START + day * DAY
        history.book({Slot(first, DAY): Period(first, first + DAY, DAY, accounts)}, {})
    history.record(START + 4 * DAY, Snapshot(), {})
    answer = cost(history, "label:run", until=4 * DAY)
    assert answer.rows[-1].name == MERGED and len(answer.rows) < 16_000
    assert sum(row.usd for row in answer.rows) == 4 * sum(range(1, 4001))
