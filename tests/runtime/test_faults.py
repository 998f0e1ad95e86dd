"""No duplicate, no leak and no busy node removed, whatever goes wrong. The world asserts the caps and the drains."""

import json
import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest
from msgspec import structs

from roomfor.model.resources import Resources
from roomfor.model.work import Demand
from tests.runtime.world import FlakyJournal, World, policy
from tests.support import ROOT

CONFIG = """
max_workers: 6
idle_timeout_minutes: 0.5
provider: {type: process, prices: {small: 1, large: 3}, max_usd_per_hour: 9, join_timeout_minutes: 3}
available_node_types:
  small: {resources: {CPU: 2}, max_workers: 5}
  large: {resources: {CPU: 8}, max_workers: 2}
"""
RATES = {"timeout": 0.3, "partial": 0.5, "late": 0.7, "throttle": 0.2, "capacity": 0.2, "dud": 0.15, "listing": 0.2}
RATES |= {"preempt": 0.03, "outage": 0.04, "gcs": 0.2, "disk": 0.04, "race": 0.4, "kill": 0.03}
RATES |= {"records": 0.2, "operator": 0.15, "leftover": 0.15, "busy": 0.15}


class Killed(BaseException):
    pass


class HarshWorld(World):
    holder = None

    def point(self):
        if self._strikes("kill"):
            raise Killed


class Contender:
    """One of two autoscalers. The lock passes to the other when its holder dies."""

    def __init__(self, world, journal):
        self.world, self.journal = world, journal
        self.scaler = world.scaler(journal, self)

    def other(self):
        self.world.holder = self.world.holder or self
        return None if self.world.holder is self else "standing by"

    def round(self):
        try:
            self.world.round(self.scaler)
        except Killed:
            self.world.holder = None if self.world.holder is self else self.world.holder
            self.scaler = self.world.scaler(self.journal, self)


def interfere(world):
    """What an operator may do at any moment."""
    chance, machines = world.random, [machine.id for machine in world.machines.values() if machine.ended_at > world.now]
    act = chance.choice(("pause_launches", "pause_removals", "keep", "drain", "rename"))
    if act == "rename":
        renamed = {
            f"{name}'": replace(each, node_type=structs.replace(each.node_type, name=f"{name}'"))
            for name, each in world.policy.offerings.items()
        }
        world.policy = replace(world.policy, offerings=renamed)
    elif act.startswith("pause"):
        world.order(act, seconds=chance.uniform(10, 300))
    elif machines:
        world.order(act, chance.choice(machines), seconds=chance.uniform(10, 300) if act == "keep" else None)


def strand_a_large_node(world, *, never_leaves):
    """With work that may move, so that the faults strike while it is consolidated. Returns the tasks added."""
    shape = Resources.parse({"CPU": 1.5})
    offerings = {name: replace(each, boot_seconds=5) for name, each in world.policy.offerings.items()}
    world.policy, world.names = replace(world.policy, offerings=offerings, consolidate=True), True
    world.boot = 5
    (world.replicas if never_leaves else world.movable).add(shape)
    world.add("large", age=900, joins_in=-900).tasks.append((world.now + (4000 if never_leaves else 900), shape))
    return 1


def run_schedule(base, seed):
    world = HarshWorld(replace(base, waiting_usd_per_hour=1000 if seed % 5 == 2 else None), seed=seed)
    chance = world.random
    world.boot, journal, submitted = chance.choice((20, 60, 120)), FlakyJournal(world), 0
    world.faults = {name: rate for name, rate in RATES.items() if chance.random() < 0.6}
    world.stops, never_leaves = seed % 3 == 1, seed % 16 == 1
    if seed % 4 == 1:
        submitted += strand_a_large_node(world, never_leaves=never_leaves)
    contenders = [Contender(world, journal) for _ in range(1 + (chance.random() < 0.2))]
    stormy = 36 if world.stops else 16  # the rounds in which faults strike
    for number in range(400):
        # Where machines are stopped, work goes on arriving for long enough to meet some that are.
        if number < (stormy - 6) and (not number or chance.random() < 3 / (stormy - 6)):
            world.submit(count := chance.randint(1, 8), chance.choice((20, 90)), CPU=chance.choice((1, 2, 4)))
            submitted += count
        if number == stormy:
            world.faults = {}
        if world._strikes("operator"):
            interfere(world)
        for contender in contenders:
            contender.round()
        world.advance(chance.choice((5, 20, 40)) if number < stormy else 40)
        if any(world.now - each.at > 2700 for each in world.said("consolidate")) and not world.queue:
            assert all(world.now - each.idle_since < 600 for each in world._live()), (
                f"schedule {seed} holds room in vain"
            )
        if number >= stormy and not world.queue and not world.running():
            break
    assert (world.finished, world.running()) == (submitted, {}), f"schedule {seed}"
    if seed % 20 == 0:
        check_that_launches_stay_bounded(world, contenders, seed)
    return Counter(decision.kind for decision in world.decisions) + Counter(restart=world.restarts)


def check_that_launches_stay_bounded(world, contenders, seed):
    """For an hour nothing that waits can start, while short tasks of the same size pass over each node."""
    chance, shape, before = world.random, Resources.parse({"CPU": 1}), len(world.machines) + world.restarts
    world.stuck, world.names = [Demand("stuck", shape, chance.randint(1, 2))], True
    world.faults = {name: RATES[name] for name in ("kill", "gcs", "records", "listing") if chance.random() < 0.5}
    for _ in range(3600 // 20):
        for machine in world._live():
            if not machine.tasks and chance.random() < 0.2:
                machine.tasks.append((world.now + 5, shape))
        for contender in contenders:
            contender.round()
        world.advance(20)
    # Two types are tried at first, and again after each back-off, of 10, 20 and 30 minutes.
    assert len(world.machines) + world.restarts - before <= 2 * 4, f"schedule {seed}"


@pytest.mark.timeout(900)
def test_a_thousand_schedules_of_faults_end_with_all_work_done_and_no_machine_left():
    base = policy(CONFIG)
    zoned = {name: replace(each, pools=("a", "b")) for name, each in base.offerings.items()}
    base = replace(base, offerings=zoned, listing_lag_seconds=120)
    seen = sum((run_schedule(base, seed) for seed in range(1000)), Counter())
    kinds = ("unconfirmed", "refused", "failed", "drain_refused", "removed", "close", "control", "avoid", "standby")
    kinds += ("consolidate", "move_failed", "restart")
    assert all(seen[kind] > 20 for kind in kinds), seen


def test_sigkill_before_and_after_every_journal_write_and_provider_call(tmp_path):
    command = [sys.executable, "-m", "tests.runtime.kills", tmp_path]
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    endings = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(endings) > 50
    assert all(each == {"bought": {"cpu4": 2}, "running": {"cpu4": 1}, "finished": 12} for each in endings), endings
