import random
from dataclasses import replace

import pytest

from roomfor.core.scaling.policy import Offering, Policy
from roomfor.model.nodes import NodeType
from roomfor.model.resources import Resources
from roomfor.simulation.cluster import Machine, choose
from roomfor.simulation.replay import Roomfor, replay
from roomfor.simulation.summary import summarise
from roomfor.simulation.workload import Tasks

CPU = NodeType("cpu", Resources.parse({"CPU": 4}), price=3.6)  # a tenth of a cent for each second
GPU = NodeType("gpu", Resources.parse({"CPU": 4, "GPU": 2}), price=36)
POLICY = Policy({each.name: Offering(each, boot_seconds=100) for each in (CPU, GPU)}, idle_timeout_minutes=1)


def tasks(arrival, duration, copies=1, **resources):
    return Tasks(arrival, duration, Resources.parse(resources), copies)


def simulate(*workload, **settings):
    return summarise([("test", replay(workload, replace(POLICY, **settings), Roomfor()))])


def test_a_node_is_paid_for_while_it_boots_works_and_idles():
    [run] = simulate(tasks(0, 1000, 2, CPU=1)).runs
    assert (run.tasks, run.launches, run.wait_seconds["max"], run.finished_seconds) == (2, {"cpu": 1}, 100, 1100)
    assert 1.16 <= run.usd <= 1.175  # up to three rounds pass between the time-out and the termination
    assert run.utilisation["CPU"] == pytest.approx(0.5 * 1.0 / run.usd, abs=1e-3)


@pytest.mark.parametrize(("arrival", "launches", "median_wait"), [(150, 1, 50), (10**7, 2, 100)])
def test_a_later_task_finds_the_node_only_within_the_idle_time_out(arrival, launches, median_wait):
    [run] = simulate(tasks(0, 10, CPU=4), tasks(arrival, 10, CPU=4)).runs
    assert run.launches == {"cpu": launches}
    assert run.wait_seconds["p50"] == pytest.approx(median_wait, abs=3)


def test_under_a_cap_tasks_take_turns():
    [run] = simulate(tasks(0, 5000, 3, CPU=4), max_workers=1).runs
    assert (run.peak_nodes, run.wait_seconds["max"], run.never_started) == (1, 10100, 0)


def test_no_fleet_is_bought_for_a_backlog_that_drains_before_a_node_boots():
    [run] = simulate(tasks(0, 2000, CPU=1), tasks(500, 1, 150, CPU=1)).runs
    assert (run.tasks, run.launches) == (151, {"cpu": 1})


def test_gpu_fractions_that_seem_to_fit_but_do_not_still_get_a_node():
    [run] = simulate(tasks(0, 9000, 2, GPU=0.6), tasks(500, 10, GPU=0.8)).runs
    assert run.launches == {"gpu": 2}
    assert run.wait_seconds["max"] < 150


def test_work_that_cannot_start_ends_the_run_with_a_warning():
    simulation = simulate(tasks(0, 10, 3, CPU=64), tasks(0, 10, 2, GPU=1), tasks(0, 10, CPU=1), max_usd_per_hour=5)
    assert (simulation.runs[0].tasks, simulation.runs[0].never_started) == (1, 5)
    assert "3 tasks that no node type holds" in simulation.warnings[0]
    assert "2 tasks never started" in simulation.warnings[1]


def test_like_ray_the_scheduler_keeps_cpu_work_off_gpu_nodes_and_off_loaded_ones():
    gpu, loaded, light = (Machine("m", each, None, 0) for each in (GPU, CPU, CPU))
    shape = Resources.parse({"CPU": 1})
    loaded.start(shape * 2)
    assert choose(shape, [gpu, loaded, light], 3, random.Random(0)) is light
    assert choose(shape, [gpu, loaded], 3, random.Random(0)) is loaded
