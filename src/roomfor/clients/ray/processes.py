"""Ray's processes on this machine."""

import contextlib
import os
import shlex
from pathlib import Path
from typing import NamedTuple

import psutil

_FLAGS = ("--gcs-address=", "--autoscaling-config=", "--logs-dir=", "--monitor-ip=")
_VARIABLES = ("RAY_enable_autoscaler_v2", "RAY_AUTH_MODE")  # never the token, since the command is printed


class MonitorProcess(NamedTuple):
    """Ray's monitor.py, which is its autoscaler when it was given a config."""

    pid: int
    scales: bool
    ends_workers: bool  # when it is stopped
    restart_command: str


def local_monitor(address: str) -> MonitorProcess | None:
    host, _, port = address.rpartition(":")
    for process in psutil.process_iter(["cmdline"]) if _is_this_machine(host) else ():
        words: list[str] = process.info["cmdline"] or []
        script = next((word for word in words[:4] if "/autoscaler/" in word and word.endswith("/monitor.py")), None)
        serves_it = any(word.startswith("--gcs-address=") and word.endswith(f":{port}") for word in words)
        if script and serves_it and network_of(process.pid) == network_of(os.getpid()):
            environment: dict[str, str] = {}
            with contextlib.suppress(psutil.Error):
                environment = process.environ()
            settings = [f"{name}={environment[name]}" for name in _VARIABLES if name in environment]
            flags = [word for word in words if word.startswith(_FLAGS)]
            return MonitorProcess(
                process.pid,
                any(flag.startswith("--autoscaling-config") for flag in flags),
                environment.get("RAY_AUTOSCALER_FATESHARE_WORKERS") == "1",
                f"setsid -f env {shlex.join([*settings, words[0], script, *flags])} >/dev/null 2>&1",
            )
    return None


def network_of(pid: int) -> str:
    """Equal addresses in different network namespaces are different clusters."""
    with contextlib.suppress(OSError):
        return str(Path(f"/proc/{pid}/ns/net").readlink())
    return ""


def _is_this_machine(host: str) -> bool:
    own = (each.address for interface in psutil.net_if_addrs().values() for each in interface)
    return host == "localhost" or host.startswith("127.") or host in own
