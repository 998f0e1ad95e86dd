"""Whether another autoscaler is at work. Reports outlive their writer, so only a new one is proof."""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from roomfor.sources.ray.gcs import Gcs
from roomfor.sources.ray.state import ClusterState
from roomfor.sources.ray.stock_status import V1_KEY

CLAIM_KEY = "roomfor_claim"
_READ_ONLY_TYPE = re.compile(r"node_[0-9a-f]{16,}")  # the monitor of a static head invents one for each node
_WATCH_SECONDS = 12.0  # two of an autoscaler's rounds
_SILENCE_SECONDS = 30.0  # after which a rival is taken to have stopped
_OLD_SECONDS = 120.0
_RAYS_OWN = """Ray's own autoscaler is scaling Ray at {address}, and two would fight. Switch it off first:
  - Now, without ending any work: on the head, {stop}.
  - For good: start the head with --no-monitor, in place of --autoscaling-config.
To compare the two meanwhile, run with --dry-run."""


class Rivals:
    """`identity` is the same after a restart. Without `watch_ray`, the provider knows if Ray's autoscaler is on."""

    def __init__(self, gcs: Gcs, identity: str, *, watch_ray: bool) -> None:
        self._gcs, self._identity, self._watch_ray = gcs, identity, watch_ray
        self._started = time.time()
        self._marks: dict[str, float] = {}  # the time or version of the latest report of each kind
        self._found: tuple[float, str] | None = None
        self._looked = False

    def find(self, *, patient: bool = False) -> str | None:
        """A message with the steps to take. `patient` waits for proof where there are signs."""
        deadline = time.monotonic() + _WATCH_SECONDS
        while self._look() and patient and self._found is None and time.monotonic() < deadline:
            time.sleep(0.5)
        return self._found[1] if self._found and time.monotonic() - self._found[0] < _SILENCE_SECONDS else None

    def claim(self) -> None:
        claim = {"id": self._identity, "started": self._started, "at": time.time()}
        self._gcs.put(CLAIM_KEY, json.dumps(claim).encode())

    def _look(self) -> bool:
        signs = [*self._other_roomfor(), *(self._rays_own() if self._watch_ray else ())]
        for kind, mark, message in signs:
            if self._marks.get(kind, mark) != mark:
                self._found = time.monotonic(), message
            self._marks[kind] = mark
        return bool(signs)

    def _other_roomfor(self) -> Iterator[tuple[str, float, str]]:
        claim = json.loads(self._gcs.get(CLAIM_KEY) or "{}")
        anothers = claim and claim["id"] != self._identity and time.time() - claim["at"] < _OLD_SECONDS
        if anothers and claim["started"] < self._started:  # of two that start together, the later one yields
            yield "claim", claim["at"], f"Another `roomfor autoscale` is scaling Ray at {self._gcs.address}. Stop it."

    def _rays_own(self) -> Iterator[tuple[str, float, str]]:
        address, status = self._gcs.address, json.loads(self._gcs.get(V1_KEY) or "{}")
        v1_writes = "monitor_pid" in status and time.time() - status["time"] < _OLD_SECONDS
        # This rises with each round of Ray's v2 autoscaler, and our own reports leave it at zero.
        v2_read = self._gcs.call("GetClusterStatus").autoscaling_state.last_seen_cluster_resource_state_version
        if self._looked and not (v1_writes or v2_read or self._found):
            return
        self._looked = True
        if monitor := _local_monitor(address):
            if any(word.startswith("--autoscaling-config") for word in monitor.info["cmdline"]):
                self._found = time.monotonic(), _RAYS_OWN.format(address=address, stop=f"run `kill {monitor.pid}`")
            return
        message = _RAYS_OWN.format(address=address, stop="send SIGTERM to the autoscaler's monitor.py process")
        types = (status.get("autoscaler_report") or {}).get("active_nodes", ())
        if v1_writes and not all(map(_READ_ONLY_TYPE.fullmatch, types)):
            yield "v1", status["time"], message
        # The read-only monitor of a static head reports too, but nobody gave that head an instance id.
        nodes = ClusterState(self._gcs.call("GetClusterResourceState").cluster_resource_state).nodes
        if v2_read and any(node.head and node.instance_id for node in nodes):
            yield "v2", v2_read, message


def network_of(pid: int) -> str:
    """Equal addresses in different network namespaces are different clusters."""
    with contextlib.suppress(OSError):
        return str(Path(f"/proc/{pid}/ns/net").readlink())
    return ""


def _local_monitor(address: str) -> psutil.Process | None:
    host, _, port = address.rpartition(":")
    here = {"localhost", *(each.address for interface in psutil.net_if_addrs().values() for each in interface)}
    for process in psutil.process_iter(["cmdline"]) if host in here else ():
        words = process.info["cmdline"] or ()
        if (
            any("/autoscaler/" in word and word.endswith("/monitor.py") for word in words[:4])
            and any(word.startswith("--gcs-address=") and word.endswith(f":{port}") for word in words)
            and network_of(process.pid) == network_of(os.getpid())
        ):
            return process
    return None
