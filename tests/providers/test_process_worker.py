"""The process that stands for a worker's machine, with a script in the place of `ray start`."""

import shutil
import signal
import subprocess
import sys

import pytest

from roomfor.providers.process import worker


@pytest.mark.skipif(sys.platform != "linux", reason="the raylet is found in /proc")
@pytest.mark.parametrize("said", ["Ray runtime started.", "still starting"])
def test_a_worker_ends_with_its_raylet_whether_or_not_ray_has_finished_starting(said, tmp_path):
    raylet = shutil.copy(shutil.which("sleep"), tmp_path / "raylet")
    ray = ["sh", "-c", f'"$0" 1 & echo {said}; exec sleep 100', raylet]
    command = [sys.executable, worker.__file__, tmp_path / "lock", "[]", *ray]
    ended = subprocess.run(command, capture_output=True, text=True, start_new_session=True, timeout=60, check=False)
    assert (ended.returncode, ended.stdout.splitlines()) == (-signal.SIGKILL, [said, "the raylet has ended"])
