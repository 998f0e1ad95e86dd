"""Buying for how long work lives, learnt idle time-outs, spare nodes and moves, by their effect on a simulated bill."""

import random
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import simulation
from roomfor import config
from roomfor.core.plan.stranding import node_life
from roomfor.core.scaling.policy import Offering, Policy
from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.nodes import NodeType
from roomfor.model.resources import Resources
from roomfor.simulation import workload
from roomfor.simulation.replay import Roomfor, replay
from roomfor.simulation.summary import summarise
from roomfor.simulation.workload import Tasks
from tests.support import shared

ONE = NodeType("one", Resources.parse({"GPU": 1}), price=3.6)
FOUR = NodeType("four", Resources.parse({"GPU": 4}), price=12.6)  # an eighth cheaper for each GPU
POLICY = Policy({each.name: Offering(each, boot_seconds=100) for each in (ONE, FOUR)})
GPU = Resources.parse({"GPU": 1})


def run(tasks, policy=POLICY, **settings):
    return summarise([("test", replay(tasks, replace(policy, **settings), Roomfor()))]).runs[0]


def test_a_node_lives_as_long_as_the_longest_of_its_work():
    assert node_life([7, 7, 7], np.array([1, 8])) == pytest.approx([1, 1])
    assert node_life([0, 2], np.array([1, 2, 50])) == pytest.approx([1, 1.5, 2])


def test_work_whose_lifetimes_differ_widely_gets_small_nodes():
    tasks = [Tasks(50_000 * burst, seconds, GPU, 1) for burst in range(6) for seconds in (300, 300, 300, 40_000)]
    for_cost, for_speed = run(tasks), run(tasks, prefer="speed")
    assert (for_cost.launches, for_speed.launches) == ({"one": 24}, {"four": 6})
    assert for_cost.usd < 0.35 * for_speed.usd


def test_equal_tasks_are_packed_once_they_have_been_seen_or_if_they_are_many():
    assert run([Tasks(5000 * burst, 400, GPU, 4) for burst in range(6)]).launches == {"four": 5, "one": 4}
    assert run([Tasks(0, 400, GPU, 16)]).launches == {"four": 4}


def test_small_nodes_do_not_use_up_a_tight_cap_on_workers():
    assert run([Tasks(0, 400, GPU, 4)], max_workers=4).launches == {"four": 1}


@pytest.mark.parametrize(("gap", "most_launches", "most_usd"), [(55, 12, 1.1), (5000, 40, 0.5)])
def test_a_learnt_time_out_keeps_nodes_that_are_soon_used_again_and_no_others(gap, most_launches, most_usd):
    tasks = [Tasks(200 + (200 + gap) * turn, 200, GPU, 1) for turn in range(40)]
    tasks[0] = tasks[0]._replace(arrival=0)
    learnt, fixed = run(tasks, learns_idle_timeout=True), run(tasks, idle_timeout_minutes=10)
    assert learnt.launches["one"] <= most_launches and learnt.usd <= most_usd * fixed.usd


@pytest.mark.parametrize("price", [1.2, 16])
@pytest.mark.parametrize(("period", "seconds"), [(170, 90), (400, 320), (150, 2)])
def test_work_that_comes_back_soon_keeps_its_nodes(period, seconds, price):
    """At first each run waits for a boot, and so is still there when the next buys nodes that it never uses."""
    policy = Policy({"one": Offering(NodeType("one", GPU, price=price), boot_seconds=100)})
    tasks = [Tasks(period * turn, seconds, GPU, 2) for turn in range(100)]
    learnt, as_ray = run(tasks, policy, learns_idle_timeout=True), run(tasks, policy)
    assert learnt.wait_seconds["p95"] <= 100 and learnt.wait_seconds["mean"] < 10 and learnt.usd <= 1.02 * as_ray.usd


def test_a_moved_task_loses_a_minute_and_one_that_may_not_move_stays():
    tasks = [Tasks(0, 400, GPU * 3, 1), Tasks(200, 50_000, GPU, 1, movable=True)]
    moved = run(tasks, consolidate=True)
    stays = run([each._replace(movable=False) for each in tasks], consolidate=True)
    assert (moved.moves, stays.moves, moved.tasks) == (1, 0, 2)
    assert moved.finished_seconds - stays.finished_seconds == pytest.approx(60) and moved.usd < 0.4 * stays.usd


@pytest.mark.parametrize("seed", range(5))
def test_with_moves_all_work_ends_and_none_is_moved_again_and_again(seed):
    rng = random.Random(seed)
    tasks = [
        Tasks(rng.uniform(0, 20_000), rng.lognormvariate(7, 2), GPU * rng.choice((1, 1, 3)), 1, rng.random() < 0.8)
        for _ in range(60)
    ]
    outcome = run(sorted(tasks, key=lambda each: each.arrival), consolidate=True, learns_idle_timeout=True)
    assert (outcome.tasks, outcome.never_started) == (60, 0) and outcome.moves <= 0.3 * 60


def test_a_mixed_burst_waits_for_one_boot_and_costs_less_than_under_ray():
    outcome = run(simulation.workloads(None)["bursts"], simulation.base_policy())
    assert outcome.wait_seconds["p95"] <= 135 and outcome.usd <= 0.9 * 808


def test_movable_is_yes_or_no():
    def read(text):
        return [each.movable for each in workload.read(Document("w", text.encode())).tasks]

    assert read("arrival,duration,CPU,Movable\n0,1,1,YES\n1,1,1,\n2,1,1,false") == [True, False, False]
    assert read('{"arrival": 0, "duration": 1, "CPU": 1, "movable": true}') == [True]
    for text in ("arrival,duration,CPU,movable\n0,1,1,maybe", "arrival,duration,CPU,moveable\n0,1,1,yes"):
        with pytest.raises(InputError, match="movable"):
            read(text)


@pytest.mark.parametrize("mode", ["keep", "move"])
def test_the_bill_on_a_public_trace_meets_its_target(mode):
    header, *rows = (line.split("\t") for line in shared("bill/targets.tsv").read_text().splitlines())
    targets = {row[0]: float(row[header.index(f"{mode}_target")]) for row in rows}
    tasks = workload.read(Document.read(shared("bill/training-02.csv"))).tasks
    outcome = run(tasks, config.load(shared(f"bill/{mode}.yaml")).policy)
    assert outcome.usd <= targets["training-02"]
    assert outcome.wait_seconds["p95"] <= 135 and outcome.moves <= 0.15 * outcome.tasks
