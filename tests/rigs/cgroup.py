"""Real cgroup v1 groups, nested under the test run's own."""

import os
import tempfile
from pathlib import Path

from tests.support import eventually, require

CONTROLLERS = ("memory", "cpu", "cpuacct")


class Cgroup:
    """A limited parent and an unlimited child. `wrap` gives a command that runs in the child."""

    def __init__(self, mebibytes, cores):
        own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
        homes = [Path("/sys/fs/cgroup", name + own.get(name, "/missing")) for name in CONTROLLERS]
        require(all(os.access(home, os.W_OK) for home in homes), "writable cgroup v1 hierarchies")
        name = Path(tempfile.mktemp(prefix="roomfor-")).name
        self.parents = dict(zip(CONTROLLERS, (home / name for home in homes), strict=True))
        self._limits = mebibytes, cores

    def __enter__(self):
        for parent in self.parents.values():
            (parent / "child").mkdir(parents=True)
        (self.parents["memory"] / "memory.limit_in_bytes").write_text(str(self._limits[0] << 20))
        (self.parents["cpu"] / "cpu.cfs_quota_us").write_text(str(int(self._limits[1] * 100_000)))
        return self

    def __exit__(self, *_):
        for parent in self.parents.values():
            eventually(lambda parent=parent: not (parent / "child/cgroup.procs").read_text())
            (parent / "child").rmdir()
            parent.rmdir()

    def wrap(self, *command, as_container=False):
        """`as_container`: from a cgroup namespace rooted at the limited group, with its own mounts."""
        join = "; ".join(
            f"echo $$ >{parent}{'' if as_container else '/child'}/cgroup.procs" for parent in self.parents.values()
        )
        if as_container:
            mounts = "; ".join(f"mkdir {name}; mount -t cgroup -o {name} none {name}" for name in CONTROLLERS)
            script = f'mount -t tmpfs none /sys/fs/cgroup; (cd /sys/fs/cgroup; {mounts}); exec "$@"'
            command = ("unshare", "-Cm", "sh", "-ec", script, "sh", *command)
        return ["sh", "-ec", f'{join}; exec "$@"', "sh", *map(str, command)]
