"""Each reason that Ray can give rise to, on a real cluster."""

import pytest

from roomfor.sources.ray.reading.version import RayVersion
from tests.support import eventually, roomfor, roomfor_json

pytestmark = pytest.mark.real


def test_requests_that_ray_shows_alike_are_told_apart_by_name(ray, tmp_path):
    job = ray.run("""
        keep = [hold("left", "a", num_cpus=1, num_gpus=1), hold("right", "b", num_cpus=1, num_gpus=2)]
        keep += [task("split", num_gpus=4) for _ in range(3)]
        keep += [task("huge", num_gpus=8), task("typo", resources={"disc": 1})]
        keep += [task("next", keep[-1])]
        ring = placement_group([{"GPU": 1}] * 3, "STRICT_SPREAD", name="ring")
        keep += [ring.ready(), Holder.options(num_cpus=0, num_gpus=1, scheduling_strategy=In(ring)).remote()]
        result = ray.get_runtime_context().get_job_id()
    """)
    split = eventually(lambda: (entry := ray.waiting("split", "fragmented")).count == 3 and entry.holders and entry)
    assert "5 are free, but at most 3 on any node" in split.message
    assert split.remedies[0].startswith(f"stop actor Holder 'left' (job {job}) on w1")
    assert split.job == job and split.waiting_seconds < 120
    assert "has 4 GPU" in ray.waiting("huge", "too_large").message
    assert "Did you mean 'disk'?" in ray.waiting("typo", "unknown_resource").message
    assert "The reason of typo is unknown_resource" in ray.waiting("next", "held").message
    if ray.is_newest:
        ray.run("""
            keep += [task("elsewhere", label_selector={"zone": "c"})]
            keep += [task("crowded", num_cpus=4, label_selector={"zone": "a"})]
        """)
        assert "zone=a or b" in ray.waiting("elsewhere", "no_matching_node").message
        assert ray.waiting("crowded", "full").funnel.excluded == {"selector zone=a": 2}
    assert "3 different nodes, and only 2" in ray.waiting("ring", "too_few_nodes").message
    eventually(lambda: "That group's reason is too_few_nodes" in ray.waiting("Holder", "held").message)

    env = ray.cluster.env
    assert [each["name"] for each in roomfor_json("why", split.ids[0][:10], env=env)["waiting"]] == ["split"]
    assert roomfor_json("why", job, env=env)["jobs"][0]["state"] == "partly_waiting"
    assert "Running: actor Holder 'left'" in roomfor("why", "left", env=env).stdout

    status = roomfor_json("status", env=env)
    assert status["histograms"]["GPU"] == {"0": 1, "2": 1, "3": 1}
    assert [(node["name"], node["type"]) for node in status["nodes"]] == [
        ("head", "local"),
        ("w1", "gpu4"),
        ("w2", "gpu4"),
    ]
    assert [node["labels"].get("zone") for node in status["nodes"]] == [None, "a", "b"]
    assert status["autoscaler"] is None
    assert ("split", 3, "fragmented") in [(each["name"], each["count"], each["reason"]) for each in status["demands"]]

    assert roomfor("snapshot", "-o", tmp_path / "saved.yaml", env=env).returncode == 0
    saved, live = (
        roomfor_json("why", *flags, env=env)["waiting"] for flags in (["--file", tmp_path / "saved.yaml"], [])
    )
    assert {each["name"]: each["remedies"] for each in saved} == {each["name"]: each["remedies"] for each in live}


def test_a_group_is_counted_once_and_named_when_it_holds_room_unused(ray):
    ray.run("""
        hoard = placement_group([{"CPU": 1, "GPU": 3}] * 2, "STRICT_SPREAD", name="hoard")
        ray.get(hoard.ready())
        keep = [hold("member", num_cpus=1, num_gpus=1, scheduling_strategy=In(hoard, 0))]
        keep += [task("outside", num_gpus=4), task("inside", num_gpus=1, scheduling_strategy=In(hoard, 0))]
    """)
    outside = ray.waiting("outside", "reserved")
    assert "placement group hoard (job " in outside.message and " old)" in outside.message
    inside = eventually(lambda: (entry := ray.waiting("inside", "full")).holders and entry)
    assert inside.message.startswith("Inside placement group hoard")
    assert inside.remedies[0].startswith("stop actor Holder 'member'")
    usage = roomfor_json("status", env=ray.cluster.env)["usage"]
    assert usage["GPU"] == {"used": 1, "total": 8, "free": 2, "reserved": 6, "reserved_used": 1}
    assert set(usage) == {"CPU", "GPU", "memory", "object_store_memory", "disk"}

    # Ray 2.40's raylet can abort if a job ends while a group's bundle is in use, which would fail later tests.
    ray.run("ray.cancel(keep[2], force=True)")
    eventually(lambda: "inside" not in [each.name for each in ray.snapshot().demands])
    ray.run("ray.kill(keep[0])")
    eventually(lambda: not ray.snapshot().holders)
    eventually(lambda: roomfor_json("status", env=ray.cluster.env)["usage"]["GPU"]["used"] == 0)


def test_parents_that_each_wait_for_a_child_deadlock_but_busy_parents_only_queue(ray, tmp_path):
    ray.run(f"""
        import os

        @ray.remote(num_gpus=4)
        def parent(number):
            # A child that came before the other parent had its node could take that node.
            open(f"{tmp_path}/started-{{number}}", "w").close()
            while not os.path.exists(f"{tmp_path}/started-{{1 - number}}"):
                time.sleep(0.2)
            child = task("child", num_gpus=1)
            while not os.path.exists("{tmp_path}/block"):
                time.sleep(0.2)
            ray.get(child)
        parents = [parent.remote(number) for number in range(2)]
    """)

    def both_children_wait():
        waiting = ray.why().waiting
        assert sum(each.count for each in waiting if each.name == "child") == 2, waiting
        return True

    eventually(both_children_wait)
    assert "deadlock" not in ray.waiting("child", "full").blockers
    (tmp_path / "block").touch()
    child = eventually(lambda: (entry := ray.waiting("child", "deadlock")).count == 2 and entry)
    assert "task parent" in child.message and "Almost certain" in child.message


def test_shapes_past_rays_cap_are_warned_of_and_recovered(ray):
    ray.run("keep = [task(f'wide-{n}', num_cpus=10 + n) for n in range(330)]")
    eventually(lambda: len([each for each in ray.why().waiting if each.reason == "too_large"]) == 330)
    bare = ray.source.observe()
    assert len(bare.demands) < 330 and "may be truncated" in bare.warnings[0]


def test_request_resources_is_a_floor_under_either_autoscaler(ray):
    ray.run("from ray.autoscaler.sdk import request_resources; request_resources(num_cpus=20)")
    floor = eventually(lambda: roomfor_json("status", env=ray.cluster.env)["floor"])
    assert [(each["resources"], each["count"], each["reason"]) for each in floor] == [({"CPU": 1}, 20, "needs_node")]
    ray.run("request_resources()")
    eventually(lambda: not ray.snapshot().floor)


def test_a_head_that_is_too_old_is_warned_of_and_its_tasks_go_by_shape(ray, monkeypatch):
    ray.run("keep = task('huge', num_gpus=8)")
    ray.waiting("huge", "too_large")
    assert RayVersion.of(ray.source.gcs).release == tuple(
        ray.run("result = [*map(int, ray.__version__.split('.')[:2])]")
    )
    monkeypatch.setattr(RayVersion, "of", lambda gcs: RayVersion((2, 31)))
    why = ray.why()
    assert [(each.name, each.reason) for each in why.waiting] == [("tasks/actors", "too_large")]
    assert len(why.warnings) == 1 and "runs Ray 2.31, and roomfor supports 2.40 and later" in why.warnings[0]


def test_the_python_api_works_inside_a_driver(ray):
    if not ray.is_newest:
        pytest.skip("roomfor is not installed beside the older Ray")
    assert ray.run("import os, roomfor; del os.environ['RAY_ADDRESS']; result = roomfor.fit({'GPU': 3}).fits_now") == 2


def test_shared_gpus_are_exact_under_actors_and_uncertain_under_tasks(ray):
    if not ray.is_newest:
        pytest.skip("the older Ray has no label_selector")
    ray.run("""
        keep = [Holder.options(num_gpus=0.6, num_cpus=0, label_selector={"zone": "a"}).remote() for _ in range(4)]
        keep += [task("share", num_gpus=0.6, num_cpus=0, label_selector={"zone": "b"}) for _ in range(4)]
    """)
    eventually(lambda: sum(holder.count for holder in ray.snapshot().holders) == 8)
    ray.run("keep += [task(zone, num_gpus=0.8, label_selector={'zone': zone}) for zone in 'ab']")
    assert "1.6 are free, but at most 0.4 on any device" in ray.waiting("a", "fragmented").message
    assert ray.waiting("b", "fits").uncertain


def test_a_task_whose_environment_is_being_built_is_starting(ray, tmp_path):
    """Last in the file, because Ray keeps one of its few start-up slots for this worker for a minute."""
    if not ray.is_newest:
        pytest.skip("the older Ray has no py_executable")
    slow = tmp_path / "slow-python"
    slow.write_text("#!/bin/sh\nexec sleep 20\n")
    slow.chmod(0o755)
    ray.run(f"keep = task('slow', runtime_env={{'py_executable': '{slow}'}})")
    assert "runtime environment" in ray.waiting("slow", "starting").message
    assert ray.why("slow").jobs[0].state == "waiting"
