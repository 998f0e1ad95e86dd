"""No duplicate, no leak and no busy node removed, whatever goes wrong. The world asserts the caps and the drains."""

import json
import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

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


def run_schedule(base, seed):
    world = HarshWorld(base, seed=seed)
    chance = world.random
    world.boot, journal, submitted = chance.choice((20, 60, 120)), FlakyJournal(world), 0
    world.faults = {name: rate for name, rate in RATES.items() if chance.random() < 0.6}
    contenders = [Contender(world, journal) for _ in range(1 + (chance.random() < 0.2))]
    for number in range(400):
        if number < 10 and (not number or chance.random() < 0.3):
            world.submit(count := chance.randint(1, 8), chance.choice((20, 90)), CPU=chance.choice((1, 2, 4)))
            submitted += count
        if number == 16:
            world.faults = {}
        for contender in contenders:
            contender.round()
        world.advance(chance.choice((5, 20, 40)) if number < 16 else 40)
        if number >= 16 and not world.queue and not world.running():
            break
    assert (world.finished, world.running()) == (submitted, {}), f"schedule {seed}"
    return Counter(decision.kind for decision in world.decisions)


@pytest.mark.timeout(900)
def test_a_thousand_schedules_of_faults_end_with_all_work_done_and_no_machine_left():
    base = policy(CONFIG)
    zoned = {name: replace(each, pools=("a", "b")) for name, each in base.offerings.items()}
    base = replace(base, offerings=zoned, listing_lag_seconds=120)
    seen = sum((run_schedule(base, seed) for seed in range(1000)), Counter())
    assert all(seen[kind] > 20 for kind in ("unconfirmed", "refused", "failed", "drain_refused", "removed")), seen


def test_sigkill_before_and_after_every_journal_write_and_provider_call(tmp_path):
    command = [sys.executable, "-m", "tests.runtime.kills", tmp_path]
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    endings = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(endings) > 50
    assert all(each == {"bought": {"cpu4": 2}, "running": {"cpu4": 1}, "finished": 12} for each in endings), endings
