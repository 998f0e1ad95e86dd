"""Kills a scaler with SIGKILL at each point in turn, restarts it on the same journal, and prints how each run ended.

A script, so that its forks start from a process without threads.
"""

import itertools
import json
import os
import pickle
import signal
import sys
import traceback
from dataclasses import replace
from pathlib import Path

from roomfor.model.resources import NOTHING
from roomfor.runtime.leader import FileLeader
from tests.runtime.world import NEVER, FlakyJournal, World, policy

CONFIG = """
max_workers: 9
idle_timeout_minutes: 0.5
provider: {type: process, boot_seconds: 0}
available_node_types: {cpu4: {resources: {CPU: 4}}}
"""
STEP, ROUNDS = 30, 8


class MortalWorld(World):
    """Saves itself as the autoscaler dies, since a real cloud outlives it."""

    path, points_left = None, 0

    def point(self):
        self.points_left -= 1
        if self.points_left == 0:
            self.save()
            os.kill(os.getpid(), signal.SIGKILL)

    def save(self):
        self.path.write_bytes(pickle.dumps(self))


def live(world, folder, rounds):
    """The world after an autoscaler process has run on it, and whether that was killed."""
    if (pid := os.fork()) == 0:
        try:
            scaler = world.scaler(FlakyJournal(world, folder / "journal"), FileLeader(folder / "lock", "test"))
            for _ in range(rounds):
                scaler.round(world.snapshot())
                world.advance(STEP)
            world.save()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return pickle.loads(world.path.read_bytes()), code != 0


def main(root):
    for point in itertools.count(1):
        (folder := root / str(point)).mkdir()
        world = MortalWorld(replace(policy(CONFIG), listing_lag_seconds=90), boot=60, seed=point, faults={"late": 1})
        world.path, world.points_left = folder / "world", point
        world.add("cpu4").tasks.append((NEVER, NOTHING))
        world.submit(12, 60, CPU=1)
        world.advance(0)
        world, killed = live(world, folder, ROUNDS)
        if not killed:
            return
        world, _ = live(world, folder, ROUNDS + 2)
        print(json.dumps({"bought": world.bought(), "running": world.running(), "finished": world.finished}))
        sys.stdout.flush()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
