"""The scaler buys nothing that cannot help, and one stuck request holds up no other."""

from dataclasses import replace

import pytest
from msgspec import structs

from roomfor.core.scaling.machines import TRANSITIONS, Event, Phase
from roomfor.model.constraints import DomainRule
from roomfor.model.resources import Resources
from roomfor.model.work import Demand
from roomfor.views.decisions import describe
from roomfor.views.why.answer import why_answer
from tests.runtime.test_scaler import CPU4, started
from tests.runtime.world import NEVER, FlakyJournal, World, policy

ONE_CPU, ONE_GPU = Resources.parse({"CPU": 1}), Resources.parse({"GPU": 1})
GPUS = "max_workers: 2\nidle_timeout_minutes: 1\navailable_node_types: {gpu1: {resources: {GPU: 1}}}"


@pytest.mark.parametrize("name", ["stuck", "task"])
@pytest.mark.parametrize("visit_after", [0, 20, 45])
def test_a_task_that_never_starts_is_not_bought_for_again_and_again_beside_others_of_its_size(name, visit_after):
    world, scaler = started()
    world.stuck, world.names, visited = [Demand(name, ONE_CPU)], True, set()
    for _ in range(2 * 3600 // 10):
        for machine in world._live():
            if machine.id not in visited and world.now - machine.joins_at >= visit_after:
                visited.add(machine.id)
                machine.tasks.append((world.now + 15, ONE_CPU))
        world.round(scaler)
        world.advance(10)
    assert world.bought().total() <= 5


def test_after_two_types_have_failed_a_task_no_dearer_one_is_tried():
    types = "".join(f"  cpu{n}: {{resources: {{CPU: {n}}}}}\n" for n in (8, 16, 32))
    world, scaler = started(CPU4 + types)
    world.stuck = [Demand("stuck", ONE_CPU)]
    world.run(scaler, 550)
    assert world.bought() == {"cpu4": 1, "cpu8": 1}


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_stuck_task_does_not_hold_up_other_work_of_its_size(cancelled):
    world, scaler = started()
    world.stuck = [Demand("stuck", ONE_CPU)]
    last = world.run(scaler, 300)
    assert (world.running(), why_answer(last.report).waiting[0].scaling.blocked_by) == ({}, "avoided")
    world.stuck *= not cancelled
    world.submit(8, CPU=1)
    last = world.round(scaler)
    assert world.running() == {"cpu4": 2}
    assert not any(entry.scaling.blocked_by for entry in why_answer(last.report).waiting if entry.name == "task")


def test_further_copies_of_a_stuck_task_are_bought_for():
    world, scaler = started()
    world.stuck = [Demand("task", ONE_CPU)]
    world.run(scaler, 300)
    world.stuck = [Demand("task", ONE_CPU, 9)]
    world.round(scaler)
    assert world.running() == {"cpu4": 2}


def test_needs_that_differ_only_in_their_rules_are_followed_apart():
    world, scaler = started(max_workers=0)
    world.head = Resources.parse({"CPU": 4})
    one_per_node = DomainRule("one per node", room=(("head", 0),), default=1)
    world.stuck = [Demand("stuck", ONE_CPU), Demand("replica", ONE_CPU, rules=(one_per_node,))]
    demands = world.run(scaler, 60).report.snapshot.demands
    assert [(each.name, each.passed_over) for each in demands] == [("stuck", True), ("replica", False)]


def test_a_floor_that_mirrors_an_impossible_gang_buys_nothing_but_a_floor_alone_is_met_as_far_as_it_can_be():
    world, scaler = started(GPUS)
    world.floor, world.gangs = [Demand("request_resources()", ONE_GPU, 3)], [(ONE_GPU,) * 3]
    world.run(scaler, 120)
    assert not world.bought()
    world.gangs = []
    world.run(scaler, 60)
    assert world.bought() == {"gpu1": 2}


@pytest.mark.parametrize("journal_is_lost", [False, True])
def test_the_machines_of_a_renamed_type_still_count_against_the_budget(journal_is_lost):
    text = "max_workers: 20\nprovider: {type: process, prices: {old: 10}, max_usd_per_hour: 20}\navailable_node_types: {old: {resources: {CPU: 8}}}"
    world, scaler = started(text)
    world.submit(10, CPU=8)
    world.run(scaler, 100)
    world.policy = policy(text.replace("old", "new"))
    last = world.run(world.scaler() if journal_is_lost else scaler, 400)
    assert world.running() == {"old": 2}
    assert any("dearest type's price" in warning for warning in last.report.snapshot.warnings) == journal_is_lost


def test_a_machine_keeps_the_price_at_which_it_was_bought():
    text = "idle_timeout_minutes: 0\nprovider: {type: process, prices: {a: 36}}\navailable_node_types: {a: {resources: {CPU: 1}}}"
    world, scaler = started(text)
    world.submit(1, 930, CPU=1)
    world.run(scaler, 100)
    world.policy = policy(text.replace("36", "1"))
    world.run(scaler, 1000)
    (removed,) = world.said("removed")
    assert removed.usd == pytest.approx(removed.seconds / 100) and describe(removed).endswith("cost $10.05.")


def test_the_quick_boot_of_a_type_that_cannot_hold_the_work_buys_nothing():
    world, scaler = started(
        """
max_workers: 100
upscaling_speed: 100
provider: {type: process, boot_seconds: {gpu: 600, cpu: 20}, join_timeout_minutes: 30}
available_node_types: {gpu: {resources: {GPU: 8}}, cpu: {resources: {CPU: 1}}}""",
        boot=600,
    )
    world.add("gpu", age=1000)
    world.submit(400, 5, GPU=1)
    world.advance(1)
    world.run(scaler, 300)
    assert (world.finished, world.bought()) == (400, {})


def test_started_on_a_full_disk_it_removes_and_later_launches_without_losing_the_journal():
    world = World(replace(policy(CPU4), listing_lag_seconds=300), boot=400, faults={"late": 1})
    journal = FlakyJournal(world)
    world.submit(1, CPU=4)
    world.round(world.scaler(journal))
    world.machines["m1"].listed_at, world.disk_full_until = world.now + 200, world.now + 60
    world.stubborn.add(Resources.parse({"CPU": 4}))
    idle = world.add("cpu4", age=600)
    idle.resources = ONE_CPU
    assert "disk is full" in world.run(scaler := world.scaler(journal), 50).error
    assert idle.ended_at < NEVER
    assert world.run(scaler, 100).error is None and world.bought() == {"cpu4": 1}


def test_a_type_that_its_config_makes_unavailable_is_not_bought():
    world, scaler = started()
    offering = world.policy.offerings["cpu4"]
    suspended = replace(offering, node_type=structs.replace(offering.node_type, unavailable="its group is suspended"))
    world.policy = replace(world.policy, offerings={"cpu4": suspended})
    world.submit(1, CPU=1)
    assert "its group is suspended" in why_answer(world.round(scaler).report).waiting[0].scaling.message


def test_every_phase_can_be_reached_and_leads_to_termination():
    assert {target for _, target in TRANSITIONS.values()} == set(Phase) - {Phase.FOUND}
    assert TRANSITIONS.keys() == set(Event) and TRANSITIONS[Event.TERMINATION_ASKED][0] == set(Phase)


def test_a_machine_follows_the_markets_price_and_its_cost_is_added_up_across_the_change():
    def at(price):
        base = policy(
            f"idle_timeout_minutes: 0\nprovider: {{type: process, prices: {{a: {price}}}}}\navailable_node_types: {{a: {{}}}}"
        )
        return replace(base, offerings={"a": replace(base.offerings["a"], market="spot")})

    world = World(at(1))
    world.add("a").tasks.append((world.now + 7200, Resources()))
    world.run(scaler := world.scaler(), 3600, step=60)
    world.policy = at(3)
    world.run(scaler, 4000, step=20)
    assert world.said("removed")[0].usd == pytest.approx(1 + 3, abs=0.1)
