"""`pause`, `resume`, `drain` and `keep`, and edits of the config. The world asserts that each order is obeyed."""

import shutil
import subprocess

import pytest

from roomfor import config
from roomfor.runtime.config_watcher import ConfigWatcher
from roomfor.views.decisions import describe
from roomfor.views.plan.answer import plan_answer
from roomfor.views.status.answer import status_answer
from roomfor.views.why.answer import why_answer
from tests.rigs.ray import RayCluster
from tests.runtime.autoscaling import Autoscaler, ending_workers, workers
from tests.runtime.test_scaler import started
from tests.runtime.world import NEVER, FlakyJournal
from tests.support import eventually, require, roomfor, roomfor_json

CONFIG = """
max_workers: 3
idle_timeout_minutes: 0.02
provider: {type: process, prices: {cpu1: 0.1}}
available_node_types:
  cpu1: {resources: {CPU: 1, memory: 1Gi}}
"""


def test_a_pause_of_launches_shows_with_its_reason_and_runs_out():
    world, scaler = started()
    world.order("pause_launches", seconds=100)
    world.submit(1, CPU=1)
    report = world.run(scaler, 90).report
    assert why_answer(report).waiting[0].scaling.blocked_by == "paused"
    assert all(
        "Launches are paused" in answer.warnings[0] and "a test" in answer.warnings[0]
        for answer in (why_answer(report), status_answer(report))
    )
    world.run(scaler, 20)
    assert world.bought() == {"cpu4": 1} and describe(world.said("control")[-1]) == "Launches are resumed."


@pytest.mark.parametrize(("order", "node", "reason"), [("pause_removals", None, "paused"), ("keep", "m1", "kept")])
def test_neither_an_idle_nor_a_failed_machine_is_removed_against_an_order(order, node, reason):
    world, scaler = started()
    machine = world.add("cpu4", age=600)
    world.order(order, node, seconds=300)
    assert [each.reason for each in plan_answer(world.run(scaler, 60).report).kept] == ["head", reason]
    machine.node_left_at = world.now
    world.run(scaler, 200)
    assert world.running() == {"cpu4": 1}
    world.run(scaler, 100)
    assert world.running() == {}


def test_orders_survive_a_restart_of_the_scaler_and_of_the_head():
    world, _ = started()
    world.order("pause_launches")
    world.submit(1, CPU=1)
    world.run(world.scaler(journal := FlakyJournal(world)), 10)
    world.controls = None
    world.run(world.scaler(journal), 10)
    assert world.is_ordered("pause_launches") and not world.bought()


def test_a_standing_order_is_logged_once_and_not_again_at_a_restart():
    world, _ = started()
    world.order("pause_launches")
    journal = FlakyJournal(world)
    for _ in range(3):
        world.run(world.scaler(journal), 10)
    assert len(world.said("control")) == 1


def test_a_drained_node_takes_no_new_work_and_goes_only_once_it_is_empty():
    world, scaler = started()
    machine = world.add("cpu4")
    world.submit(1, 900, CPU=1)
    world.run(scaler, 10)
    machine.pinned = True  # such as an object, which no snapshot shows
    world.order("drain", "m1")
    world.run(scaler, 10)
    world.submit(1, CPU=1)
    world.run(scaler, 2000, step=20)
    assert (machine.ended_at, machine.tasks, world.bought()) == (NEVER, [], {"cpu4": 1})
    machine.pinned = False
    world.run(scaler, 60)
    assert machine.ended_at < world.now and not world.said("failed") and len(world.said("close")) == 1


def test_an_edit_is_taken_up_and_a_broken_one_keeps_the_last_good_config(tmp_path):
    (path := tmp_path / "cluster.yaml").write_text(CONFIG)
    applied = []
    watcher = ConfigWatcher(config.load(path), lambda _, new: applied.append(new))

    def after(text):
        path.write_text(text) if text is not None else path.unlink()
        return [describe(each) for _ in range(4) for each in watcher.look(0)]

    assert after(CONFIG + "# a remark") == []
    (said,) = after(CONFIG.replace("0.1", "0.2").replace("max_workers: 3", "max_workers: 5"))
    assert "max_workers from 3 to 5" in said and "cpu1: price from 0.1 to 0.2" in said
    for broken in ("", CONFIG + "max_wrokers: 9", None):
        (said,) = after(broken)
        assert "the last good one stays" in said and watcher.warnings and watcher.policy.max_workers == 5
    (said,) = after(CONFIG.replace("cpu1", "small"))
    assert "type cpu1 is gone; type small is new" in said and not watcher.warnings and len(applied) == 2


def test_a_file_that_is_half_saved_is_not_taken_up(tmp_path):
    (path := tmp_path / "cluster.yaml").write_text(CONFIG + "  big: {resources: {CPU: 9}}")
    watcher = ConfigWatcher(config.load(path), lambda *_: None)
    path.write_text(CONFIG)
    assert watcher.look(0) == [] and "big" in watcher.policy.offerings


def test_a_dashboard_s_token_cannot_steer():
    result = roomfor("pause", "--server", "http://127.0.0.1:1", env={"ROOMFOR_TOKEN": "a" * 32})
    assert result.returncode == 2 and "only reads" in result.stderr


@pytest.mark.real
@pytest.mark.timeout(600)
def test_an_operator_steers_a_scaler_that_was_started_before_its_head():
    ray = RayCluster("--no-monitor", head=False)
    with ray, ending_workers(ray):
        (path := ray.folder / "cluster.yaml").write_text(CONFIG)
        state = ray.folder / "state"
        autoscaler = Autoscaler(ray, path, f"--state-dir={state}")
        autoscaler.says("Cannot reach Ray")
        ray._start_node(
            [
                "--head",
                f"--port={ray.address.split(':')[1]}",
                "--num-cpus=0",
                "--include-dashboard=false",
                "--no-monitor",
            ],
            {},
        )
        autoscaler.says("Working again")

        def steer(*arguments):
            result = roomfor(*arguments, env=ray.env)
            assert result.returncode == 0, result.stderr
            return result.stdout

        assert "Launches are paused" in steer("pause", "launches", "--for=1h", "--reason=bad image")
        autoscaler.says("bad image")
        with ray.driver() as driver:
            driver.run("""
                @ray.remote(num_cpus=1)
                class Worker:
                    def ping(self): return 1
                a = Worker.remote()""")
            autoscaler.says("an operator has paused launches")
            eventually(lambda: roomfor_json("why", env=ray.env)["waiting"][0]["scaling"]["blocked_by"] == "paused")

            shutil.copytree(state, ray.folder / "copy")
            second = roomfor(
                "autoscale", "--config", path, f"--state-dir={ray.folder / 'copy'}", "--port=0", env=ray.env
            )
            assert second.returncode == 1 and "Another `roomfor autoscale`" in second.stderr

            steer("resume")
            driver.run("ray.get(a.ping.remote())")
            (name,) = workers(ray)
            steer("keep", name)
            assert "is kept" in roomfor("drain", name, env=ray.env).stderr
            steer("keep", name, "--release")
            steer("drain", name, "--reason=bad disk")
            eventually(lambda: workers(ray)[name]["state"] == "draining")
            assert "bad disk" in steer("status") and driver.run("result = ray.get(a.ping.remote())") == 1
            driver.run("ray.kill(a)")
            autoscaler.says(f"Removed {name}")

        path.write_text(CONFIG + "max_wrokers: 9")
        autoscaler.says("the last good one stays")
        path.write_text(CONFIG.replace("max_workers: 3", "max_workers: 4"))
        autoscaler.says("max_workers from 3 to 4")
        autoscaler.stop()
        assert "failed" not in autoscaler.log


@pytest.mark.real
@pytest.mark.suite("root")
def test_it_starts_on_a_full_disk_and_launches_once_there_is_room():
    with RayCluster("--no-monitor") as ray, ending_workers(ray):
        (disk := ray.folder / "disk").mkdir()
        mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], capture_output=True)
        require(mounted.returncode == 0, "the right to mount a small disk")
        try:
            (disk / "filler").write_bytes(bytes(2**20))
            (path := ray.folder / "cluster.yaml").write_text(CONFIG.replace("cpu1: {res", "cpu1: {min_workers: 1, res"))
            autoscaler = Autoscaler(ray, path, f"--state-dir={disk}/state")
            autoscaler.says("Nothing is launched until it can be written")
            (disk / "filler").unlink()
            autoscaler.says("Launching 1 cpu1 node")
            autoscaler.stop()
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)
