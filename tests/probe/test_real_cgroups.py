import json
import subprocess
import sys

import pytest

from tests.rigs.cgroup import Cgroup
from tests.support import ROOMFOR, eventually

pytestmark = [pytest.mark.real, pytest.mark.suite("root")]
MIB = 2**20

LOAD = """
import os, sys, time
held = bytearray(b"x") * (200 << 20)
print(flush=True)
with open(sys.argv[1], "wb", buffering=0) as cache:
    while True:  # the kernel may drop page cache at any time, so it is topped up
        cache.write(bytes(1 << 20))
        spun = time.monotonic() + 0.02
        while time.monotonic() < spun:
            pass
"""


@pytest.mark.parametrize("as_container", [False, True], ids=["nested", "container"])
def test_a_known_load_is_measured_against_the_limit_and_page_cache_is_not_counted(as_container, tmp_path):
    with Cgroup(512, 0.5) as group:
        killed = subprocess.run(
            group.wrap(sys.executable, "-c", "bytearray(b'x') * (700 << 20)", as_container=as_container)
        )
        with subprocess.Popen(
            group.wrap(sys.executable, "-c", LOAD, tmp_path / "cache"), stdout=subprocess.PIPE
        ) as load:
            try:
                load.stdout.readline()
                eventually(lambda: int((group.parents["memory"] / "memory.usage_in_bytes").read_text()) > 400 * MIB)
                node = json.loads(
                    subprocess.check_output(group.wrap(ROOMFOR, "node", "--json", as_container=as_container))
                )
                flags = subprocess.check_output(
                    group.wrap(ROOMFOR, "node", "--ray-args", as_container=as_container), text=True
                )
            finally:
                load.kill()
                (tmp_path / "cache").unlink(missing_ok=True)
    assert killed.returncode == -9
    assert (node["cpu"]["limit"], node["memory"]["limit"]) == (0.5, 512 * MIB)
    assert 200 * MIB < node["memory"]["used"] < 300 * MIB
    assert 0.1 < node["cpu"]["used"] < 0.7 and node["cpu"]["throttled_periods"] > 0
    assert (
        node["memory"]["limit_from"].startswith("/ " if as_container else "/")
        and "limit_in_bytes" in node["memory"]["limit_from"]
    )
    assert node["memory"]["oom_kills"] == 1
    assert flags.split() == ["--num-cpus=1", f"--memory={512 * MIB - int(512 * MIB * 0.3)}"]
