"""Works out `fit` and `plan` in other processes.

A reader chooses how hard these are. In a thread they would share the interpreter with the scaling loop, and could not
be stopped.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from queue import Empty, LifoQueue
from typing import TypeVar

from roomfor.core.decide import decide
from roomfor.core.plan.result import Effort
from roomfor.core.reporting.room_for import in_queue, room_for
from roomfor.documents import Document
from roomfor.errors import InputError, RoomforError
from roomfor.model.snapshot import Snapshot
from roomfor.parsing.requests import parse_request
from roomfor.parsing.slurm_terms import SlurmTerms
from roomfor.sources import snapshot_file
from roomfor.views.fit import Fit, fit_answer
from roomfor.views.plan.answer import PlanAnswer, plan_answer

LONGEST_SECONDS = 50
_IDLE_SECONDS = 300  # after which a worker ends, and gives back its memory
_NICENESS = 5

Result = TypeVar("Result")
# Resources, count, selectors, bundles, strategy, tolerations and Slurm's terms, as they were typed.
TypedRequest = tuple[Sequence[str], int, Sequence[str], Sequence[str], str | None, Sequence[str], SlurmTerms]


def fit(snapshot: Snapshot, request: TypedRequest, queue: str | None, priority: str | None) -> Fit:
    return fit_answer(room_for(snapshot, in_queue(parse_request(*request), queue, snapshot, priority)))


def plan(snapshot: Snapshot, effort: Effort) -> PlanAnswer:
    return plan_answer(decide(snapshot, effort, evidence=False))


class Workers:
    """One for each thread that asks at the same time. Each is started when it is first needed."""

    def __init__(self) -> None:
        self._idle: LifoQueue[_Worker] = LifoQueue()

    def ask(self, snapshot_json: bytes, question: Callable[..., Result], *arguments: object) -> Result:
        """`question` is a function of this module."""
        try:
            worker = self._idle.get_nowait()
        except Empty:
            worker = _Worker()
        try:
            reply: Result | InputError = worker.ask(snapshot_json, question, arguments)
        except (EOFError, OSError) as error:
            status = worker.close()
            if status == 0:  # it had been idle for too long
                return self.ask(snapshot_json, question, *arguments)
            cause = f"took over {LONGEST_SECONDS} s" if status == -signal.SIGALRM else f"failed with status {status}"
            raise RoomforError(f"The answer {cause}. The same command with --server has no limit.") from error
        self._idle.put(worker)
        if isinstance(reply, InputError):
            raise reply
        return reply

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()


class _Worker:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        self._snapshot_json: bytes | None = None
        with theirs:
            # -P keeps the working folder off the path. In its own session it does not hear Ctrl-C.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def ask(self, snapshot_json: bytes, question: Callable[..., Result], arguments: object) -> Result | InputError:
        # As JSON, since the model's objects remember hashes that hold only in one process.
        news = None if snapshot_json is self._snapshot_json else snapshot_json
        self._connection.send((news, question.__name__, arguments))
        self._snapshot_json = snapshot_json
        reply: Result | InputError = self._connection.recv()
        return reply

    def close(self) -> int:
        self._connection.close()
        return self._process.wait()


def _work(server: Connection) -> None:
    os.nice(_NICENESS)
    snapshot = Snapshot()
    with suppress(EOFError, ConnectionError):  # the server has gone
        while server.poll(_IDLE_SECONDS):
            news, question, arguments = server.recv()
            signal.alarm(LONGEST_SECONDS)  # which ends this process, wherever it is
            if news is not None:
                snapshot = snapshot_file.read(Document("The server's reading", news))
            try:
                server.send(globals()[question](snapshot, *arguments))
            except InputError as refusal:
                server.send(InputError(str(refusal)))
            signal.alarm(0)


if __name__ == "__main__":
    _work(Connection(int(sys.argv[1])))
