"""One "machine" of the process provider: runs `ray start --block`, and takes its processes along when that ends.

Run as a script, with only the standard library: LOCK_FILE AGENT_COMMAND_AS_JSON RAY_COMMAND...
"""

import fcntl
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

STARTED = b"Ray runtime started"


def main(lock_file: str, agent: str, *command: str) -> None:
    if agent_command := json.loads(agent):
        subprocess.Popen(agent_command)
        del os.environ["ROOMFOR_AGENT_TOKEN"]
    # A raylet takes the first socket name that does not exist yet, so two that start together take the same one.
    with Path(lock_file).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        ray = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        for line in ray.stdout or ():
            os.write(sys.stdout.fileno(), line)
            if STARTED in line:
                fcntl.flock(lock, fcntl.LOCK_UN)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
