"""Whether another autoscaler is at work. Reports outlive their writer, so only a new one is proof."""

import json
import time
from collections.abc import Iterator

from roomfor.clients.ray.gcs import Gcs
from roomfor.clients.ray.processes import MonitorProcess, local_monitor
from roomfor.sources.ray.state import SILENT_SECONDS, ClusterState
from roomfor.sources.ray.stock_autoscaler import v1_scales, v1_status, v2_scales

CLAIM_KEY = "roomfor_claim"
_WATCH_SECONDS = 12.0  # two of an autoscaler's rounds
_PROOF_SECONDS = 30.0  # how long one proof of a rival stands
_RAYS_OWN = """Ray's own autoscaler is scaling Ray at {address}, and two would fight. Switch it off first:
{now}
  - For good: start the head with --no-monitor, in place of --autoscaling-config.
To compare the two meanwhile, run with --dry-run."""
_FROM_ELSEWHERE = """  - Now, without ending any work: on the head, send SIGTERM to the autoscaler's monitor.py process.
    Run there, this command prints the process id, and the way back."""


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
        return self._found[1] if self._found and time.monotonic() - self._found[0] < _PROOF_SECONDS else None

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
        anothers = claim and claim["id"] != self._identity and time.time() - claim["at"] < SILENT_SECONDS
        if anothers and claim["started"] < self._started:  # of two that start together, the later one yields
            yield "claim", claim["at"], f"Another `roomfor autoscale` is scaling Ray at {self._gcs.address}. Stop it."

    def _rays_own(self) -> Iterator[tuple[str, float, str]]:
        address, v1 = self._gcs.address, v1_status(self._gcs, time.time())
        # This rises with each round of Ray's v2 autoscaler, and our own reports leave it at zero.
        v2_read = self._gcs.call("GetClusterStatus").autoscaling_state.last_seen_cluster_resource_state_version
        if self._looked and not (v1 or v2_read or self._found):
            return
        self._looked = True
        if monitor := local_monitor(address):
            if monitor.scales:
                self._found = time.monotonic(), _RAYS_OWN.format(address=address, now=_off_and_on(monitor))
            return
        message = _RAYS_OWN.format(address=address, now=_FROM_ELSEWHERE)
        if v1 and v1_scales(v1):
            yield "v1", v1["time"], message
        if v2_read and v2_scales(ClusterState(self._gcs.call("GetClusterResourceState").cluster_resource_state).nodes):
            yield "v2", v2_read, message


def _off_and_on(monitor: MonitorProcess) -> str:
    if monitor.ends_workers:
        return "  - Not by stopping its process: RAY_AUTOSCALER_FATESHARE_WORKERS=1 would end every worker with it."
    return (
        f"  - Now, without ending any work: run `kill {monitor.pid}`. Keep this command, which starts it again:\n"
        f"      {monitor.restart_command}"
    )
