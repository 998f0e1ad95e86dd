"""`waiting_usd_per_hour`, by its effect on a simulated bill and its waits."""

import random
from dataclasses import replace

import pytest

from roomfor.core.scaling.policy import Offering, Policy
from roomfor.model.nodes import NodeType
from roomfor.model.resources import Resources
from roomfor.simulation.curve import curve
from roomfor.simulation.replay import Roomfor, replay
from roomfor.simulation.summary import summarise
from roomfor.simulation.workload import Tasks

GPU = Resources.parse({"GPU": 1})
ONE, EIGHT = NodeType("one", GPU, price=3.6), NodeType("eight", GPU * 8, price=36)
POLICY = Policy(
    {kind.name: Offering(kind, boot_seconds=100) for kind in (ONE, EIGHT)},
    learns_idle_timeout=True,
    idle_timeout_is_written=False,
)
HOUR = 3600


def hourly(copies=1, seconds=600, hours=48):
    return [Tasks(HOUR * hour, seconds, GPU, copies) for hour in range(hours)]


def run(tasks, **settings):
    return summarise([("test", replay(tasks, replace(POLICY, **settings), Roomfor()))]).runs[0]


def test_a_spare_is_kept_only_if_the_waits_that_it_saves_are_worth_its_price():
    """An hour of a spare costs $3.60, and saves one wait of 100 s, so waiting must be worth about $130 an hour."""
    without, cheap, dear = (run(hourly(), waiting_usd_per_hour=worth) for worth in (None, 20, 1000))
    assert (cheap.usd, cheap.wait_seconds) == (without.usd, without.wait_seconds)
    assert without.wait_seconds["p50"] >= 100 and dear.wait_seconds["p95"] == 0 and dear.peak_nodes == 2


def test_as_many_spares_are_bought_ahead_as_work_takes_at_once():
    growing = hourly(copies=3, seconds=24 * HOUR, hours=24)  # no node is ever free again, so no time-out could help
    outcome = run(growing, waiting_usd_per_hour=1000)
    assert outcome.wait_seconds["p95"] == 0 and outcome.launches == {"one": 3 * 24 + 3}


def test_spares_go_once_work_has_stopped_coming():
    last_task = Tasks(100 * 24 * HOUR, 1, GPU, 1)
    assert run([*hourly(), last_task], waiting_usd_per_hour=1000).node_hours < 1.25 * 48 + 6


def test_no_spare_is_bought_beside_free_room_since_ray_would_spread_small_work_over_it():
    rng = random.Random(0)
    steady = [Tasks(30 * (number + rng.random()), rng.uniform(3000, 4000), GPU, 1) for number in range(1000)]
    only_large = {"offerings": {"eight": POLICY.offerings["eight"]}}
    assert run(steady, waiting_usd_per_hour=10_000, **only_large).usd < 1.1 * run(steady, **only_large).usd


def test_small_work_on_a_large_node_is_no_reason_to_keep_a_large_one():
    outcome = run([Tasks(0, 50, GPU * 8, 1), *hourly()], waiting_usd_per_hour=1000)
    assert outcome.launches["eight"] <= 2 and outcome.usd < run(hourly(), waiting_usd_per_hour=1000).usd + 2 * 36


@pytest.mark.parametrize("learns", [False, True])
def test_no_spare_outstays_a_written_time_out_nor_is_bought_again_for_that(learns):
    written = {"idle_timeout_minutes": 10, "idle_timeout_is_written": True, "learns_idle_timeout": learns}
    outcome = run(hourly(), waiting_usd_per_hour=1000, **written)
    assert outcome.launches["one"] <= 2 * 48 and outcome.node_hours * HOUR <= 48 * (600 + 2 * (100 + 600 + 20))


def test_spares_make_way_for_work_that_a_cap_keeps_waiting():
    tasks = [*hourly(), Tasks(48 * HOUR, 600, GPU * 8, 1)]
    outcome = run(tasks, waiting_usd_per_hour=1000, max_usd_per_hour=37)
    assert (outcome.tasks, outcome.wait_seconds["p50"]) == (49, 0) and outcome.wait_seconds["max"] < 200


def test_the_curve_does_not_spend_a_saving_on_a_wait_that_is_hardly_shorter():
    def replayed(policy):
        return replay([Tasks(0, 600, GPU, 50), *hourly(hours=3)], policy, Roomfor())

    wasteful = replace(POLICY, learns_idle_timeout=False, idle_timeout_is_written=True, idle_timeout_minutes=45)
    drawn = curve("test", wasteful, replayed(wasteful), replayed)
    assert min(point.mean_wait_seconds for point in drawn.points) < drawn.points[0].mean_wait_seconds
    assert (drawn.waiting_usd_per_hour, drawn.to_remove) == (0, ["the cluster's idle time-out"])


@pytest.mark.parametrize(("most_wait", "has_spares"), [(None, False), (30, True), (0, None)])
def test_the_curve_names_the_setting_that_meets_the_aim(most_wait, has_spares):
    def replayed(policy):
        return replay(hourly(hours=12), policy, Roomfor())

    drawn = curve("test", POLICY, replayed(POLICY), replayed, most_wait)
    waits = {point.waiting_usd_per_hour: point.mean_wait_seconds for point in drawn.points}
    assert list(waits.values()) == sorted(waits.values(), reverse=True) and not drawn.to_remove
    if has_spares is None:  # the first task always waits
        assert drawn.waiting_usd_per_hour is None
    else:
        assert bool(drawn.waiting_usd_per_hour) == has_spares and waits[drawn.waiting_usd_per_hour] <= (
            most_wait or 105
        )


@pytest.mark.parametrize(("copies", "is_named"), [(100, True), (2, False)])
def test_the_curve_names_the_pace_of_launches_only_where_it_causes_the_wait(copies, is_named):
    def replayed(policy):
        return replay([Tasks(0, HOUR, GPU, copies)], policy, Roomfor())

    paced = replace(POLICY, offerings={"one": POLICY.offerings["one"]}, upscaling_speed=1)
    unpaced = curve("test", paced, replayed(paced), replayed).unpaced
    assert unpaced.mean_wait_seconds < 220 if is_named else unpaced is None
