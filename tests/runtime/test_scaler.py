"""The rules of safe scaling, and the faults that users of other autoscalers met, in virtual time."""

from dataclasses import replace

import msgspec
from msgspec import structs

from roomfor.core.disruption.retention import Keep
from roomfor.core.scaling.fleet import Instance
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import Resources
from roomfor.model.work import Demand
from roomfor.providers.base import ProviderError
from roomfor.runtime.scaler import Scaler
from roomfor.storage.journal import Journal
from roomfor.views.decisions import describe
from tests.runtime.world import NEVER, FlakyJournal, World, policy

CPU4 = """
max_workers: 20
idle_timeout_minutes: 1
upscaling_speed: 99
available_node_types:
  cpu4: {resources: {CPU: 4}}
"""
TWO_GPU_TYPES = """
max_workers: 5
provider: {type: process, prices: {a: 1, b: 2}}
available_node_types:
  a: {resources: {CPU: 1, GPU: 1}}
  b: {resources: {CPU: 1, GPU: 1}}
"""


def started(text=CPU4, *, boot=60, **changes):
    world = World(replace(policy(text), **changes), boot=boot)
    return world, world.scaler()


def with_offering(text, name, **changes):
    offerings = dict(policy(text).offerings)
    return offerings | {name: replace(offerings[name], **changes)}


def starting(last):
    return sum(node.count for node in last.report.snapshot.nodes if node.state is NodeState.STARTING)


def test_scales_from_zero_and_back_with_one_line_for_each_decision():
    world, scaler = started()
    world.submit(4, 100, CPU=1)
    world.run(scaler, 300)
    assert (world.finished, world.running()) == (4, {})
    assert [describe(each) for each in world.decisions] == [
        "Launching 1 cpu4 node for 4 × task.",
        "m1 (cpu4) joined after 60 s.",
        "Draining m1 (cpu4): idle for 60 s, and not needed.",
        "Terminating m1 (cpu4): Ray has drained it.",
        "Removed m1 (cpu4): it ran for 4 min.",
    ]


def test_a_dry_run_changes_nothing_and_says_each_thing_once():
    world = World(policy(CPU4))
    world.add("cpu4", age=600)
    world.submit(1, GPU=1)
    scaler = Scaler(world.policy, world, world, Journal(), None, lambda: world.now)
    world.run(scaler, 20)
    world.submit(12, CPU=1)
    world.run(scaler, 20)
    lines = [describe(each) for each in world.decisions if each.dry_run]
    assert [line[:22] for line in lines] == [
        "Would adopt 1 cpu4 nod",
        "Would drain m1 (cpu4):",
        "Would launch 2 cpu4 no",
    ]
    assert (world.running(), world.bought()) == ({"cpu4": 1}, {})


def test_nothing_is_done_while_a_rival_is_at_work():
    world, scaler = started()
    world.submit(1, CPU=1)
    world.rival_message = "Switch the other off."
    assert world.run(scaler, 30).error == "Switch the other off."
    assert not world.bought()
    world.rival_message = None
    assert world.round(scaler).error is None
    assert world.bought() == {"cpu4": 1}


def test_nothing_is_removed_on_a_failed_stale_or_partial_read():
    world, scaler = started()
    world.add("cpu4", age=600)
    world.add("cpu4", age=6000, joins_in=NEVER)
    world.faults = {"listing": 1}
    assert "timed out" in world.run(scaler, 100).error
    world.faults, world.partial = {}, True
    world.run(scaler, 100)
    world.partial, stale = False, world.snapshot()
    world.advance(120)
    for _ in range(20):
        scaler.round(msgspec.structs.replace(stale, partial=False))
        world.advance(5)
    assert world.running() == {"cpu4": 2}
    world.run(scaler, 100)
    assert world.running() == {}


def test_an_outage_does_not_count_against_a_node_that_is_slow_to_reconnect():
    world, scaler = started()
    machine = world.add("cpu4")
    world.submit(1, CPU=1)
    world.run(scaler, 10)
    world.outage_until = world.now + 3600
    machine.joins_at = world.outage_until + 10
    world.run(scaler, 3700)
    assert world.running() == {"cpu4": 1}


def test_a_launch_of_unknown_outcome_is_counted_and_repeated_with_its_token():
    world, scaler = started()
    world.submit(8, CPU=1)
    world.faults = {"timeout": 1}
    assert starting(world.run(scaler, 30)) == 2
    world.faults = {}
    world.run(scaler, 120)
    assert (world.bought(), len(world.launches), len(world.said("launch"))) == ({"cpu4": 2}, 1, 1)


def test_a_full_disk_stops_launches_but_not_removals():
    world, scaler = started(TWO_GPU_TYPES)
    world.add("a", age=600)
    world.disk_full_until = NEVER
    world.run(scaler, 30)
    world.submit(1, GPU=1)
    assert "disk is full" in world.run(scaler, 30).error
    assert world.running() == {}


def test_launches_that_the_listing_lacks_are_counted_across_a_restart():
    world = World(replace(policy(CPU4), listing_lag_seconds=300), boot=400, faults={"late": 1})
    journal = FlakyJournal(world)
    world.submit(40, CPU=1)
    world.round(world.scaler(journal))
    assert starting(world.run(world.scaler(journal), 300)) == 10
    assert world.bought() == {"cpu4": 10}


def test_a_node_that_is_not_ours_is_never_touched():
    world, scaler = started()
    world.add("cpu4", age=600).listed_at = NEVER
    world.run(scaler, 600)
    assert (world.running(), world.said("drain")) == ({"cpu4": 1}, [])


def test_machines_of_another_ray_cluster_are_left_alone():
    world, scaler = started()
    world.tagged_head = Instance("head-of-another", "head", address="10.9.9.9")
    world.add("cpu4", age=6000, joins_in=NEVER)
    assert "same cluster" in world.run(scaler, 600).report.snapshot.warnings[0]
    assert world.running() == {"cpu4": 1}


def test_a_machine_is_not_called_leaked_while_a_node_without_an_id_might_be_on_it():
    world, scaler = started()
    world.add("cpu4", age=6000, joins_in=NEVER)
    for _ in range(20):
        seen = world.snapshot()
        unknown = Node("n", Resources(), Resources(), address="192.0.2.7")
        last = scaler.round(msgspec.structs.replace(seen, nodes=(*seen.nodes, unknown)))
        world.advance(10)
    assert world.running() == {"cpu4": 1} and "192.0.2.7" in last.report.snapshot.warnings[0]


def test_a_machine_that_never_joined_is_reported_as_leaked_and_terminated():
    world, scaler = started(join_timeout_seconds=600)
    for _ in range(3):
        world.add("cpu4", age=2400).tasks.append((NEVER, Resources.parse({"CPU": 1})))
    world.add("cpu4", age=2400, joins_in=NEVER)
    (failure,) = world.run(scaler, 60).report.snapshot.failures
    assert (failure.node, failure.reason) == ("m4", "leaked: it did not join Ray within 10 min")
    assert world.running() == {"cpu4": 3}


def test_a_machine_whose_node_died_is_terminated_and_replaced():
    world, scaler = started(CPU4.replace("}}", "}, min_workers: 1}"))
    world.run(scaler, 100)
    world.machines["m1"].node_left_at = world.now
    world.run(scaler, 200)
    assert [each.reason for each in world.said("failed")] == ["its Ray node died"]
    assert (world.bought(), world.running()) == ({"cpu4": 2}, {"cpu4": 1})


def test_a_refused_type_is_backed_off_and_the_next_best_bought_in_the_following_round():
    world, scaler = started(TWO_GPU_TYPES)
    world.refusals["a"] = "InsufficientInstanceCapacity"
    world.submit(1, GPU=1)
    last = world.run(scaler, 10)
    assert world.bought() == {"b": 1}
    assert last.report.snapshot.node_types[0].unavailable == "InsufficientInstanceCapacity"


def test_a_type_whose_machine_never_joined_is_not_what_replaces_it():
    world, scaler = started(TWO_GPU_TYPES, join_timeout_seconds=120)
    world.submit(1, GPU=1)
    world.round(scaler)
    world.machines["m1"].joins_at = NEVER
    world.run(scaler, 300)
    assert (world.bought(), world.running()) == ({"a": 1, "b": 1}, {"b": 1})


def test_other_zones_are_tried_before_another_type():
    world, scaler = started(TWO_GPU_TYPES, offerings=with_offering(TWO_GPU_TYPES, "a", pools=("east", "west")))
    world.refusals["a", "east"] = "InsufficientInstanceCapacity"
    world.submit(1, GPU=1)
    world.round(scaler)
    assert [(each.type, each.pool) for each in world.machines.values()] == [("a", "west")]


def test_refused_launches_stop_counting_and_are_retried_ever_less_often():
    world, scaler = started(max_workers=5)
    world.refusals["cpu4"] = "InsufficientInstanceCapacity"
    world.submit(20, CPU=1)
    last = world.run(scaler, 400)
    assert (starting(last), last.report.snapshot.failures[0].count) == (0, 5)
    assert [each.seconds for each in world.said("refused")] == [60, 120, 240]
    world.refusals.clear()
    world.run(scaler, 60)
    assert world.bought() == {"cpu4": 5}


def test_a_node_stays_when_the_scheduler_refuses_the_drain():
    world, scaler = started()
    world.add("cpu4", age=120).pinned = True
    world.run(scaler, 100)
    assert world.running() == {"cpu4": 1}
    assert len(world.said("drain_refused")) == 4  # every 30 s, not every round


def test_early_nodes_of_a_gang_wait_for_the_late_ones():
    world, scaler = started(TWO_GPU_TYPES, idle_timeout_minutes=1)
    world.gangs.append((Resources.parse({"GPU": 1}),) * 4)
    for joins_in in (0, 0, 180, 180):
        world.add("a", age=120, joins_in=joins_in)
    world.run(scaler, 300)
    assert (world.gangs, world.bought(), world.running()) == ([], {}, {"a": 4})


def test_a_gang_larger_than_the_pace_still_assembles():
    world, scaler = started(TWO_GPU_TYPES.replace("5", "20"))
    world.gangs.append((Resources.parse({"GPU": 1}),) * 20)
    world.run(scaler, 400)
    assert (world.gangs, world.bought()) == ([], {"a": 20})
    assert [each.count for each in world.said("launch")][:2] == [5, 5]


def test_idle_nodes_of_a_request_that_cannot_be_met_are_kept_and_explained():
    world, scaler = started()
    world.refusals["cpu4"] = "InsufficientInstanceCapacity"
    world.floor.append(Demand("request_resources()", Resources.parse({"CPU": 1}), 40))
    for _ in range(5):
        world.add("cpu4", age=600)
    kept = world.run(scaler, 30).report.retention.kept
    assert (world.running(), sum(each.count for each in kept if each.reason is Keep.UNMET_FLOOR)) == ({"cpu4": 5}, 5)


def test_tasks_that_show_as_both_running_and_waiting_buy_nothing():
    world, scaler = started()
    world.submit(48, CPU=1)
    world.round(scaler)
    for name in ("m1", "m2", "m3"):
        world.machines[name].joins_at = world.now + 5
    world.advance(5)
    world.submit(12, CPU=1)  # the backlog was sampled before the twelve started
    world.round(scaler)
    assert world.bought() == {"cpu4": 12}


def test_tasks_counted_twice_are_not_bought_again_as_another_type():
    world, scaler = started(
        CPU4 + "  cpu1: {resources: {CPU: 1}}\nprovider: {type: process, prices: {cpu4: 3, cpu1: 1}}"
    )
    world.submit(4, CPU=1)
    world.run(scaler, 60)
    world.submit(1, CPU=1)
    world.round(scaler)
    assert world.bought() == {"cpu4": 1}


def test_work_that_the_scheduler_passes_over_gets_one_node_and_not_one_each():
    world, scaler = started()
    world.head = Resources.parse({"CPU": 1})  # it seems to have room, but is given no work
    world.submit(50)
    world.run(scaler, 25)
    assert not world.bought()
    world.run(scaler, 200)
    assert (world.bought(), world.queue) == ({"cpu4": 1}, [])


def test_a_shape_that_ignores_its_new_node_is_backed_off_while_other_scaling_goes_on():
    world, scaler = started()
    world.names = True
    world.stubborn.add(Resources.parse({"CPU": 3}))
    world.submit(1, CPU=3)
    world.run(scaler, 500)
    assert (world.bought(), len(world.said("avoid"))) == ({"cpu4": 1}, 1)
    world.submit(8, CPU=1)
    world.run(scaler, 100)
    assert len(world.queue) == 1


def test_a_shape_that_was_only_slow_to_start_is_bought_for_again_at_once():
    world, scaler = started()
    world.names = True
    world.stubborn.add(Resources.parse({"CPU": 3}))
    world.submit(1, CPU=3)
    world.run(scaler, 100)
    assert len(world.said("avoid")) == 1
    world.stubborn.clear()
    world.submit(1, CPU=3)
    world.run(scaler, 120)
    assert (world.bought(), world.queue) == ({"cpu4": 2}, [])


def test_after_one_miss_the_real_size_is_used_and_shared_by_types_on_the_same_hardware():
    text = "max_workers: 9\navailable_node_types: {a: {resources: {CPU: 2, memory: 10490Mi}}, b: {resources: {CPU: 2, memory: 10490Mi}}}"
    offerings = {
        name: replace(each, written=frozenset(), hardware="m5") for name, each in policy(text).offerings.items()
    }
    world, scaler = started(text, offerings=offerings)
    world.real_sizes = dict.fromkeys("ab", Resources.parse({"CPU": 2, "memory": "10000Mi"}))
    world.submit(1, memory="10200Mi")
    last = world.run(scaler, 3000, step=20)
    assert (world.bought().total(), world.running()) == (1, {})
    assert {each.resources.of("memory") for each in last.report.snapshot.node_types} == {10000 * 2**20}


def test_the_budget_counts_machines_until_they_are_gone():
    world, scaler = started(TWO_GPU_TYPES, max_usd_per_hour=2.5)
    world.faults = {"dud": 1}
    world.submit(5, GPU=1)
    world.run(scaler, 1500)
    assert world.bought().total() > 2  # duds were replaced, and the world checked the bill at each launch
    assert "max_usd_per_hour" in describe(world.said("blocked")[0])


def test_a_minimum_is_not_paced():
    world, scaler = started(CPU4.replace("99", "1").replace("}}", "}, min_workers: 12}"))
    assert describe(world.round(scaler).decisions[0]) == "Launching 12 cpu4 nodes for min_workers."


def test_hosts_of_one_group_go_together_and_not_while_one_is_busy():
    step = msgspec.structs.replace(policy(CPU4).offerings["cpu4"].node_type, step=4, max_workers=8)
    world, scaler = started(offerings=with_offering(CPU4, "cpu4", node_type=step))
    world.submit(5, 100, CPU=4)
    world.run(scaler, 100)
    assert world.running() == {"cpu4": 8}
    world.machines["m2"].tasks.append((NEVER, Resources()))
    world.run(scaler, 300)
    assert [name for name, each in world.machines.items() if each.ended_at == NEVER] == ["m1", "m2", "m3", "m4"]


def test_idle_workers_of_a_type_that_left_the_config_are_removed():
    world, scaler = started()
    world.add("cpu4", age=600).type = "retired"
    world.run(scaler, 30)
    assert world.running() == {}


def test_no_fleet_is_bought_for_a_backlog_that_drains_before_it_would_boot():
    world, scaler = started(offerings=with_offering(CPU4, "cpu4", boot_seconds=120), boot=120)
    world.add("cpu4")
    for _ in range(4):  # 100 s of work for the one node, which takes a while to submit
        world.submit(100, 1, CPU=1)
        world.run(scaler, 2, step=1)
    world.run(scaler, 150, step=1)
    assert (world.finished, world.bought()) == (400, {})
    assert world.said("hold")


def test_a_long_backlog_of_short_tasks_gets_the_nodes_that_clear_it_in_a_boot_time():
    world, scaler = started(offerings=with_offering(CPU4, "cpu4", boot_seconds=60))
    world.add("cpu4")
    world.submit(1200, 1, CPU=1)  # 960 are left after a boot, and each new node does 240 in the next
    world.run(scaler, 130, step=1)
    assert (world.finished, world.bought()) == (1200, {"cpu4": 4})


def test_a_backlog_of_long_tasks_waits_only_for_a_second_look():
    world, scaler = started(offerings=with_offering(CPU4, "cpu4", boot_seconds=120))
    world.add("cpu4")
    world.submit(40, 3600, CPU=1)
    world.advance(0)
    world.run(scaler, 10)
    assert world.bought() == {"cpu4": 9}


def test_a_secret_in_a_providers_text_reaches_no_log_snapshot_or_journal(tmp_path):
    leak = "cannot pull https://ann:hunter2@images.example/ray?signature=hunter2"

    class Leaky(World):
        def _instance(self, machine):
            return structs.replace(super()._instance(machine), note=leak)

        def tend(self, booting):
            raise ProviderError(leak)

    world = Leaky(policy("available_node_types: {a: {resources: {CPU: 1}}, b: {resources: {CPU: 0, GPU: 1}}}"))
    world.refusals["b"] = leak
    world.submit(1, CPU=1)
    world.submit(1, GPU=1)
    last = world.run(world.scaler(FlakyJournal(world, tmp_path / "journal")), 10)
    for text in (world.decisions, last.error, last.report.snapshot, (tmp_path / "journal").read_bytes()):
        assert "images.example" in str(text) and "hunter2" not in str(text)
