"""One "machine" of the process provider: runs `ray start --block`, and takes its processes along when Ray ends.

Run as a script, with only the standard library: LOCK_FILE AGENT_COMMAND_AS_JSON RAY_COMMAND...
"""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO

STARTED = b"Ray runtime started"
NO_LOG_MONITOR = "--include-log-monitor=false"  # the head's already follows the shared log folder
_POLL_SECONDS = 0.5
_ZOMBIE = b"Z"


def main(lock_file: str, agent: str, *command: str) -> None:
    if agent_command := json.loads(agent):
        subprocess.Popen(agent_command)
        del os.environ["ROOMFOR_AGENT_TOKEN"]
    threading.Thread(target=_end_with_raylet, daemon=True).start()
    # A raylet takes the first socket name that does not exist yet, so two that start together take the same one.
    with Path(lock_file).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _run(command, lock):
            _run([word for word in command if word != NO_LOG_MONITOR], lock)
    os.killpg(0, signal.SIGKILL)


def _run(command: Sequence[str], lock: IO[str]) -> bool:
    """Returns when Ray has ended. False if it is too old for `NO_LOG_MONITOR`, and so never began."""
    ray = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    for line in ray.stdout or ():
        if b"No such option" in line and b"--include-log-monitor" in line:
            ray.wait()
            return False
        os.write(sys.stdout.fileno(), line)
        if STARTED in line:
            fcntl.flock(lock, fcntl.LOCK_UN)
    return True


def _end_with_raylet() -> None:
    """A drained raylet exits cleanly, and `ray start --block` then waits for ever for somebody to end it.

    A node joins, and so can be drained, before `ray start` says that it has started. So this watches from the outset.
    """
    while not (stat := next(filter(_state_of_our_raylet, Path("/proc").glob("[0-9]*/stat")), None)):
        time.sleep(_POLL_SECONDS)
    while _state_of_our_raylet(stat) not in (None, _ZOMBIE):
        time.sleep(_POLL_SECONDS)
    os.write(sys.stdout.fileno(), b"the raylet has ended\n")
    os.killpg(0, signal.SIGKILL)


def _state_of_our_raylet(stat: Path) -> bytes | None:
    """None if the process is another, or is gone."""
    with contextlib.suppress(OSError, ValueError):
        _, name, state, _, _, session, *_ = stat.read_bytes().split()
        if name == b"(raylet)" and int(session) == os.getsid(0):
            return state
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
