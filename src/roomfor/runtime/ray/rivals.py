"""Whether another autoscaler is at work. Reports outlive their writer, so only a new one is proof."""

import json
import time
from collections.abc import Iterator
from typing import NamedTuple

from roomfor.clients.ray.gcs import Gcs
from roomfor.clients.ray.processes import MonitorProcess, local_monitor
from roomfor.sources.ray.reading.state import SILENT_SECONDS, ClusterState
from roomfor.sources.ray.scaling.stock_autoscaler import v1_scales, v1_status, v2_scales

CLAIM_KEY = "roomfor_claim"
_WATCH_SECONDS = 12.0  # two of an autoscaler's rounds
_PROOF_SECONDS = 30.0  # how long one proof of a rival stands
_RAYS_OWN = """Ray's own autoscaler is scaling Ray at {address}, and two would fight. Switch it off first:
{now}
  - For good: start the head with --no-monitor, in place of --autoscaling-config.
To compare the two meanwhile, run with --dry-run."""
_FROM_ELSEWHERE = """  - Now, without ending any work: on the head, send SIGTERM to the autoscaler's monitor.py process.
    Run there, this command prints the process id, and the way back."""


class _Sign(NamedTuple):
    kind: str
    mark: float  # changes with each report
    message: str
    watch_seconds: float  # a live writer would report again within this


class Rivals:
    """`identity` is the same after a restart. Without `watch_ray`, the provider knows if Ray's autoscaler is on."""

    def __init__(self, gcs: Gcs, identity: str, *, watch_ray: bool) -> None:
        self._gcs, self._identity, self._watch_ray = gcs, identity, watch_ray
        self._started, self._claimed_at = time.time(), 0.0
        self._marks: dict[str, tuple[float, float]] = {}  # of each kind of report: its time or version, first seen when
        self._found: tuple[float, str] | None = None  # until when a proof stands, and its message
        self._looked = False

    def find(self, *, patient: bool = False) -> str | None:
        """A message with the steps to take. A report that may be a live rival's is watched, or `patient` waited out."""
        while (in_doubt := self._look()) and patient and self._found is None:
            time.sleep(0.5)
        if self._found and time.monotonic() < self._found[0]:
            return self._found[1]
        return "Another autoscaler has reported lately. Waiting to see whether it still runs." if in_doubt else None

    def claim(self) -> None:
        now = time.time()
        period = now - self._claimed_at if self._claimed_at else 0.0
        claim = {"id": self._identity, "started": self._started, "at": now, "period": min(period, SILENT_SECONDS / 3)}
        self._gcs.put(CLAIM_KEY, json.dumps(claim).encode())
        self._claimed_at = now

    def _look(self) -> bool:
        """Whether some report is too new to us to tell if its writer has stopped."""
        in_doubt, now = False, time.monotonic()
        for sign in (*self._other_roomfor(), *(self._rays_own() if self._watch_ray else ())):
            mark, first_seen = self._marks.setdefault(sign.kind, (sign.mark, now))
            if mark != sign.mark:
                self._marks[sign.kind] = sign.mark, now
                self._found = now + max(_PROOF_SECONDS, sign.watch_seconds), sign.message
            in_doubt |= now - first_seen < sign.watch_seconds
        return in_doubt

    def _other_roomfor(self) -> Iterator[_Sign]:
        claim = json.loads(self._gcs.get(CLAIM_KEY) or "{}")
        anothers = claim and claim["id"] != self._identity and time.time() - claim["at"] < SILENT_SECONDS
        if anothers and claim["started"] < self._started:  # of two that start together, the later one yields
            message = f"Another `roomfor autoscale` is scaling Ray at {self._gcs.address}. Stop it."
            yield _Sign("claim", claim["at"], message, max(_WATCH_SECONDS, 3 * claim.get("period", 0)))

    def _rays_own(self) -> Iterator[_Sign]:
        address, v1 = self._gcs.address, v1_status(self._gcs, time.time())
        # This rises with each round of Ray's v2 autoscaler, and our own reports leave it at zero.
        v2_read = self._gcs.call("GetClusterStatus").autoscaling_state.last_seen_cluster_resource_state_version
        if self._looked and not (v1 or v2_read or self._found):
            return
        self._looked = True
        if monitor := local_monitor(address):
            if monitor.scales:
                message = _RAYS_OWN.format(address=address, now=_off_and_on(monitor))
                self._found = time.monotonic() + _PROOF_SECONDS, message
            return
        message = _RAYS_OWN.format(address=address, now=_FROM_ELSEWHERE)
        if v1 and v1_scales(v1):
            yield _Sign("v1", v1["time"], message, _WATCH_SECONDS)
        if v2_read and v2_scales(ClusterState(self._gcs.call("GetClusterResourceState").cluster_resource_state).nodes):
            yield _Sign("v2", v2_read, message, _WATCH_SECONDS)


def _off_and_on(monitor: MonitorProcess) -> str:
    if monitor.ends_workers:
        return "  - Not by stopping its process: RAY_AUTOSCALER_FATESHARE_WORKERS=1 would end every worker with it."
    return (
        f"  - Now, without ending any work: run `kill {monitor.pid}`. Keep this command, which starts it again:\n"
        f"      {monitor.restart_command}"
    )
