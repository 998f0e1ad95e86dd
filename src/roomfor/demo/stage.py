"""The demo's processes, kept apart from any Ray that the user runs, and all ended with the demo."""

import ctypes
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from roomfor.clients.server_address import READER_TOKEN
from roomfor.demo.network import enter_private_network

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 10


class Stage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.polite: list[subprocess.Popen[str]] = []  # asked to stop before everything is killed

    def start(self, command: Sequence[str | Path], **options: Any) -> subprocess.Popen[str]:
        """In a session of its own, so that Ctrl-C reaches only the demo, which then stops things in order."""
        defaults: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, text=True, start_new_session=True, cwd=self.folder, **defaults | options)


@contextmanager
def staged() -> Iterator[Stage]:
    """Changes this process for good: its network, and its environment."""
    enter_private_network()
    if sys.platform == "linux":  # Ray's processes become our children, not init's, if their parents die first
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # Ray puts sockets in this folder, so its path must be short.
    with tempfile.TemporaryDirectory(prefix="rf", dir="/tmp", ignore_cleanup_errors=True) as folder:
        stage = Stage(Path(folder))
        _set_environment(stage)
        try:
            yield stage
        finally:
            _end_everything(stage)


def _set_environment(stage: Stage) -> None:
    for name in [name for name in os.environ if name.startswith(("RAY_", "ROOMFOR_", "CUDA_VISIBLE"))]:
        if name != READER_TOKEN:
            del os.environ[name]
    os.environ.update(
        RAY_ADDRESS=stage.address,
        RAY_TMPDIR=str(stage.folder),
        XDG_STATE_HOME=str(stage.folder),
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(16),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1",
        RAY_enable_autoscaler_v2="1",
        RAY_enable_worker_prestart="0",
        RAY_prestart_worker_first_driver="0",
        RAY_raylet_start_wait_time_s="120",
        PYTHONUNBUFFERED="1",
    )


def _end_everything(stage: Stage) -> None:
    started = psutil.Process().children(recursive=True)
    for process in stage.polite:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
    for _ in range(3):  # a process may start another in the moment before it is killed
        started += psutil.Process().children(recursive=True)
        for child in started:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        started = psutil.wait_procs(started, _GRACE_SECONDS)[1]
