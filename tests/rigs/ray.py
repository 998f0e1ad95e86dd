"""A real Ray cluster on loopback, whose processes end with the `with` block."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import psutil

from tests.support import ROOT, eventually, require

NEWEST = Path(sys.executable).parent
OLDEST = ROOT / ".rigs" / "ray-2.40" / "bin"

QUIET_FLAGS = (
    "--disable-usage-stats",
    "--object-store-memory=100000000",
    "--dashboard-agent-listen-port=0",
    "--min-worker-port=0",
    "--max-worker-port=0",
    "--include-log-monitor=false",
)

_DRIVER = """
import json, sys, traceback
import ray
replies, sys.stdout = sys.stdout, sys.stderr
ray.init(log_to_driver=False)
scope = {"ray": ray}
for line in sys.stdin:
    try:
        exec(json.loads(line), scope)
        reply = {"result": scope.pop("result", None)}
    except BaseException:
        reply = {"error": traceback.format_exc()}
    print(json.dumps(reply), file=replies, flush=True)
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RayCluster:
    """`env` holds what a client needs, such as RAY_ADDRESS; keyword arguments add to it."""

    def __init__(self, *head_flags, bin=NEWEST, head=True, **env):
        """Without `head`, the test starts one itself."""
        require(_only_loopback_is_up(), "a network namespace with only loopback, to run Ray in")
        require((bin / "ray").exists(), f"Ray in {bin}")
        self.bin, self._head_flags, self._processes = bin, head_flags if head else None, []
        self.folder = Path(tempfile.mkdtemp(prefix="rf", dir="/tmp"))  # short, since sockets live in it
        self.address = f"127.0.0.1:{free_port()}"
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray probes for cloud metadata
        self.env = {
            "HOME": str(self.folder),
            "PATH": f"{bin}{os.pathsep}{os.environ['PATH']}",
            "PYTHONDONTWRITEBYTECODE": "",
            "RAY_ADDRESS": self.address,
            "RAY_AUTH_MODE": "disabled",
            "RAY_TMPDIR": str(self.folder),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            "RAY_raylet_start_wait_time_s": "120",
        } | env

    def __enter__(self):
        if self._head_flags is None:
            return self
        port = self.address.split(":")[1]
        try:
            flags = ["--head", f"--port={port}", "--num-cpus=0", "--include-dashboard=false", *self._head_flags]
            self.head = self._start_node(flags, {})
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            self.kill(process)
        shutil.rmtree(self.folder, ignore_errors=True)

    def add_worker(self, *flags, name=None, type=None, env=None):
        names = {"RAY_CLOUD_INSTANCE_ID": name, "RAY_NODE_TYPE_NAME": type}
        env = {key: value for key, value in names.items() if value} | (env or {})
        return self._start_node([f"--address={self.address}", *flags], env)

    def spawn(self, command, env=None, **options):
        """Any process, with the cluster's environment, to be ended with the cluster."""
        process = subprocess.Popen(command, env=os.environ | self.env | (env or {}), start_new_session=True, **options)
        self._processes.append(process)
        return process

    def driver(self):
        return Driver(self)

    def kill(self, process):
        if process.poll() is None:
            for child in psutil.Process(process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def _start_node(self, flags, env):
        log = self.folder / f"node-{len(self._processes)}.log"
        with log.open("w") as output:
            command = [
                self.bin / "ray",
                "start",
                "--block",
                "--node-ip-address=127.0.0.1",
                *(flag for flag in QUIET_FLAGS if self.bin == NEWEST or "log-monitor" not in flag),
                "--num-gpus=0",
                *flags,
            ]
            process = self.spawn(command, env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        eventually(lambda: "Ray runtime started" in log.read_text() or process.poll() is not None, 180)
        assert process.poll() is None, log.read_text()
        return process


class Driver:
    """A Ray job that runs the code sent to it, keeping its variables. Code returns a value by setting `result`."""

    def __init__(self, cluster):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = cluster.spawn([cluster.bin / "python", "-c", _DRIVER], text=True, **pipes)

    def run(self, code):
        print(json.dumps(textwrap.dedent(code)), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        assert "error" not in reply, reply["error"]
        return reply["result"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.stdin.close()
        self._process.wait(60)


def _only_loopback_is_up():
    return [name for name, interface in psutil.net_if_stats().items() if interface.isup] == ["lo"]
