"""Moving work off a dear node. The world asserts that only work which may move is ever ended."""

from dataclasses import replace

import pytest

from roomfor.core.decide import decide
from roomfor.model.resources import Resources
from roomfor.views.decisions import describe
from roomfor.views.plan.answer import plan_answer
from roomfor.views.plan.text import plan_text
from tests.rigs.ray import RayCluster
from tests.runtime.autoscaling import Autoscaler, ending_workers, workers
from tests.runtime.test_faults import Killed
from tests.runtime.world import NEVER, FlakyJournal, World, policy
from tests.support import eventually, roomfor_json, snapshot

CONFIG = """
max_workers: 30
idle_timeout_minutes: 0.1
provider: {type: process, prices: {small: 1, large: 3}, boot_seconds: 10, consolidate: true}
available_node_types: {small: {resources: {CPU: 2}}, large: {resources: {CPU: 8}}}
"""
ACTOR, TASK = Resources.parse({"CPU": 2}), Resources.parse({"CPU": 1})
DEAR = """
node_types: [{name: small, resources: {CPU: 2}, price: 1}, {name: large, resources: {CPU: 8}, price: 3%s}]
nodes: [{name: w, type: large, available: {CPU: %s}, resources: {CPU: 8%s}}]
holders: [{name: LLM, kind: actor, node: w, resources: {CPU: 2}, %s}]
"""


def stranded(nodes=1, kind=World, **changes):
    world = kind(replace(policy(CONFIG), **changes), boot=10)
    world.names, world.movable = True, {ACTOR}
    for _ in range(nodes):
        world.add("large", age=900, joins_in=-900).tasks.append((NEVER, ACTOR))
    return world


def test_room_comes_first_then_the_node_is_closed_then_its_work_moves():
    world = stranded()
    world.run(world.scaler(), 300)
    assert [describe(each) for each in world.decisions[1:]] == [
        "Launching 1 small node ($1.00/h) to take the work of m1.",
        "m2 (small) joined after 10 s.",
        "Closing m1 (large): 1 × task can move to cheaper room, which saves $2.00/h.",
        "Terminating m1 (large): its actors restart on cheaper nodes.",
        "Removed m1 (large): it ran for 16 min, and cost $0.82.",
    ]
    assert (world.running(), world.queue) == ({"small": 1}, [])


@pytest.mark.parametrize(
    "obstacle",
    [
        lambda world: setattr(world, "policy", replace(world.policy, consolidate=False)),
        lambda world: setattr(world, "policy", replace(world.policy, max_usd_per_hour=3.5)),
        lambda world: setattr(world, "partial", True),
        lambda world: world.machines["m1"].tasks.append((NEVER, Resources())),
        lambda world: world.order("keep", "m1"),
        lambda world: world.order("pause_removals"),
        lambda world: world.order("pause_launches"),
    ],
)
def test_nothing_is_bought_or_closed_where_something_forbids_the_move(obstacle):
    obstacle(world := stranded())
    world.run(world.scaler(), 300)
    assert (world.running(), world.said("consolidate")) == ({"large": 1}, [])


def test_work_that_arrives_while_room_is_made_calls_the_move_off_and_it_is_not_tried_again_and_again():
    world = stranded()
    scaler = world.scaler()
    while not world.bought():
        world.run(scaler, 5)
    world.machines["m1"].tasks.append((world.now + 60, Resources()))
    world.run(scaler, 3600, step=10)
    assert (world.bought(), world.running(), world.said("consolidate")) == ({"small": 1}, {"large": 1}, [])


def test_work_that_started_in_the_instant_of_closing_runs_to_its_end():
    world = stranded()
    world.faults = {"race": 1}
    world.run(world.scaler(), 600)
    assert world.said("consolidate") and any(shape == ACTOR for machine in world._live() for _, shape in machine.tasks)
    assert world.finished == 0  # the late task, which the world takes off as it adds it, has finished


def test_a_move_that_does_not_finish_is_reported_and_gives_back_the_room_that_it_bought():
    world = stranded()
    world.replicas = {ACTOR}
    world.run(scaler := world.scaler(), 1500, step=20)
    assert world.running() == {"large": 1, "small": 1}
    last = world.run(scaler, 7 * 3600, step=60)
    assert (world.running(), world.bought()) == ({"large": 1}, {"small": 1})
    (said,) = map(describe, world.said("move_failed"))
    assert said.startswith("The move of m1 (large) failed: it was closed to save money, but its work has not left")
    assert "The move of m1 failed" in last.report.snapshot.warnings[0]


def test_no_more_nodes_close_at_once_than_the_disruption_budget_allows():
    world = stranded(10, disruption_budget=0.2)
    scaler, most = world.scaler(), 0
    for _ in range(300):
        world.run(scaler, 5)
        most = max(most, sum(machine.closed for machine in world._live()))
    assert most == 2 and world.running()["large"] < 4


class MortalWorld(World):
    points_left = 0

    def point(self):
        self.points_left -= 1
        if self.points_left == 0:
            raise Killed


def test_a_move_is_finished_once_wherever_the_scaler_is_killed():
    for point in range(1, 200):
        world = stranded(kind=MortalWorld)
        journal, world.points_left = FlakyJournal(world), point
        try:
            world.run(world.scaler(journal), 200, step=10)
        except Killed:
            world.run(scaler := world.scaler(journal), 200, step=10)
            if not world.bought():  # a move whose launch was lost is given up, and tried again after its rest
                world.advance(6 * 3600)
                world.run(scaler, 300, step=10)
        else:
            break
        assert (world.bought(), world.running(), world.queue) == ({"small": 1}, {"small": 1}, []), point
    assert 40 < point < 199


@pytest.mark.parametrize(
    ("fields", "more", "said"),
    [
        (("", 6, "", "movable: true"), "", "and can move. To have it moved, set consolidate: true"),
        (("", 6, "", "movable: true"), "consolidate: true", "and is moved if that lasts"),
        (("", 6, "", "movable: false"), "", "but actor LLM may not be moved"),
        (("", 5, "", "movable: true"), "", "but it holds work that the records do not name"),
        (("", 6, ", object_store_memory: 1Gi", "movable: true"), "", "but it stores objects"),
        ((", min_workers: 1", 6, "", "movable: true"), "", "but min_workers holds it"),
        (("", 6, "", "movable: true"), "floor: [{resources: {CPU: 8}}]", "but the floor (request_resources) holds it"),
    ],
)
def test_plan_shows_the_saving_and_what_keeps_a_dear_node(fields, more, said):
    answer = plan_answer(decide(snapshot(DEAR % fields + more)))
    assert f"its work would cost $2.00/h less on 1 new small node, {said}." in plan_text(answer)
    assert said in answer.kept[0].message


def test_a_small_gain_is_not_worth_a_move():
    cluster = DEAR.replace("price: 1", "price: 2.8") % ("", 6, "", "movable: true")
    assert plan_answer(decide(snapshot(cluster))).consolidations is None


@pytest.mark.real
@pytest.mark.timeout(900)
def test_a_shrunken_deployment_moves_to_a_small_worker_and_no_request_is_lost():
    config = """
max_workers: 3
idle_timeout_minutes: 0.1
provider: {type: process, prices: {small: 1, large: 1.5}, consolidate: true}
available_node_types: {small: {resources: {CPU: 1, memory: 1Gi}}, large: {resources: {CPU: 2, memory: 1Gi}}}
"""
    with RayCluster("--no-monitor") as ray, ending_workers(ray), ray.driver() as driver:
        (path := ray.folder / "cluster.yaml").write_text(config.replace("small: {res", "small: {max_workers: 0, res"))
        autoscaler = Autoscaler(ray, path)
        driver.run("""
            import threading, time
            from ray import serve
            serve.start(proxy_location="Disabled")
            @serve.deployment(ray_actor_options={"num_cpus": 1})
            class Echo:
                def __call__(self, number): return number
            serve.run(Echo.options(num_replicas=2).bind(), route_prefix=None)
            handle = serve.run(Echo.options(num_replicas=1).bind(), route_prefix=None)
            answered, lost, stop = [], [], threading.Event()
            def ask():
                while not stop.wait(0.1):
                    try: answered.append(handle.remote(len(answered)).result(timeout_s=60))
                    except Exception as error: lost.append(repr(error))
            asker = threading.Thread(target=ask, daemon=True)
            asker.start()""")
        assert [node["type"] for node in workers(ray).values()] == ["large"]
        path.write_text(config)
        autoscaler.says("can move to cheaper room, which saves $0.50/h", seconds=600)
        autoscaler.says("Removed large")
        eventually(lambda: [node["type"] for node in workers(ray).values()] == ["small"])
        answered, lost = driver.run("time.sleep(1); stop.set(); asker.join(); result = answered, lost")
        assert lost == [] and len(answered) > 100 and answered == list(range(len(answered)))
        assert roomfor_json("status", env=ray.env)["failures"] == []
        autoscaler.stop()
