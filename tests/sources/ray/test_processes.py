"""Finding Ray's monitor among this machine's processes. A script that only sleeps plays it."""

import subprocess
import sys

import pytest

from roomfor.clients.ray.processes import local_monitor
from tests.support import eventually


@pytest.mark.parametrize("fateshare", ["0", "1"])
def test_its_restart_command_keeps_the_config_and_leaves_out_secrets(tmp_path, fateshare):
    (tmp_path / "autoscaler").mkdir()
    (script := tmp_path / "autoscaler" / "monitor.py").write_text("import time; time.sleep(100)")
    flags = ["--gcs-address=10.0.0.5:7", "--autoscaling-config=~/my cluster.yaml", "--redis-password=secret"]
    env = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "secret", "RAY_AUTOSCALER_FATESHARE_WORKERS": fateshare}
    with subprocess.Popen([sys.executable, "-u", script, *flags], env=env) as process:
        try:
            monitor = eventually(lambda: local_monitor("127.0.0.1:7"))
            assert local_monitor("127.0.0.1:8") is None and local_monitor("192.0.2.1:7") is None
        finally:
            process.kill()
    assert (monitor.pid, monitor.scales, monitor.ends_workers) == (process.pid, True, fateshare == "1")
    assert "RAY_AUTH_MODE=token" in monitor.restart_command and "secret" not in monitor.restart_command
    assert "'--autoscaling-config=~/my cluster.yaml'" in monitor.restart_command
