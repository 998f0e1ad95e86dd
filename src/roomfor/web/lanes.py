"""Builds answers off the server's thread, in lanes, so that a slow question holds up only others of its kind."""

import asyncio
from collections import Counter
from collections.abc import Callable, Hashable
from enum import Enum, auto
from typing import Any, TypeVar

from anyio import CapacityLimiter, to_thread

from roomfor.errors import RoomforError

LONGEST_QUEUE = 64

Built = TypeVar("Built")


class Lane(Enum):
    MONITORING = auto()  # metrics, status and the snapshot, none of which depends on what the reader typed
    PRESENT = auto()  # pages and explanations of the latest reading
    PAST = auto()
    WHAT_IF = auto()  # fit and plan


# Few, since the control loop shares the interpreter with each of them.
_THREADS = {Lane.MONITORING: 1, Lane.PRESENT: 1, Lane.PAST: 1, Lane.WHAT_IF: 2}


class BusyError(RoomforError):
    pass


class Lanes:
    def __init__(self) -> None:
        self._limiters = {lane: CapacityLimiter(threads) for lane, threads in _THREADS.items()}
        self._building: dict[Hashable, asyncio.Task[Any]] = {}
        self._queued = Counter[Lane]()

    def apart(self) -> "Lanes":
        """The same threads and limits, but no answer is shared with a reader of these."""
        other = Lanes()
        other._limiters, other._queued = self._limiters, self._queued
        return other

    def start(self, lane: Lane, key: Hashable, build: Callable[[], Built]) -> asyncio.Future[Built]:
        """Readers who ask for the same `key` while it is being built share that one build."""
        if key not in self._building:
            if self._queued[lane] >= LONGEST_QUEUE:
                raise BusyError("The server is busy with other questions of this kind. Try again in a moment.")
            self._queued[lane] += 1
            self._building[key] = asyncio.create_task(to_thread.run_sync(build, limiter=self._limiters[lane]))
            self._building[key].add_done_callback(lambda _: self._finish(lane, key))
        return self._building[key]

    async def run(self, lane: Lane, key: Hashable, build: Callable[[], Built]) -> Built:
        return await asyncio.shield(self.start(lane, key, build))

    def _finish(self, lane: Lane, key: Hashable) -> None:
        self._queued[lane] -= 1
        if not (task := self._building.pop(key)).cancelled():
            task.exception()  # nobody waits for a build that runs ahead; the next reader meets the same failure
