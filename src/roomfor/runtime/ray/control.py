"""What an autoscaler asks of Ray's GCS and tells it."""

import json
import time
from collections.abc import Sequence

from roomfor.clients.ray.gcs import Gcs
from roomfor.model.controls import Control
from roomfor.model.nodes import Node
from roomfor.model.snapshot import Snapshot
from roomfor.runtime.ray.rivals import CLAIM_KEY, Rivals
from roomfor.runtime.ray.stock_status import v1_report, v2_report
from roomfor.sources.ray.reading.state import ClusterState
from roomfor.sources.ray.scaling import published
from roomfor.sources.ray.scaling.controls import CLOSED_BY_US, write_controls
from roomfor.sources.ray.scaling.stock_autoscaler import V1_KEY

_IDLE_TERMINATION, _PREEMPTION = 1, 2


class RayControl:
    def __init__(self, gcs: Gcs, identity: str, *, watch_ray: bool = True) -> None:
        self._gcs, self._rivals = gcs, Rivals(gcs, identity, watch_ray=watch_ray)
        self._reported = False

    def drain(self, node_id: str) -> str | None:
        node = bytes.fromhex(node_id)
        reply = self._gcs.call("DrainNode", node_id=node, reason=_IDLE_TERMINATION, reason_message="idle (roomfor)")
        return None if reply.is_accepted else reply.rejection_reason_message or "it is busy"

    def close_node(self, node_id: str) -> str | None:
        """With no deadline, since at one Serve would stop a replica whether or not it had been replaced."""
        node = bytes.fromhex(node_id)
        reply = self._gcs.call("DrainNode", node_id=node, reason=_PREEMPTION, reason_message=CLOSED_BY_US)
        return None if reply.is_accepted else reply.rejection_reason_message or "no reason was given"

    def restore(self, controls: Sequence[Control]) -> None:
        write_controls(self._gcs, controls)

    def nodes(self) -> Sequence[Node]:
        return ClusterState(self._gcs.call("GetClusterResourceState").cluster_resource_state).nodes

    def rival(self, *, patient: bool = False) -> str | None:
        return self._rivals.find(patient=patient)

    def report(self, snapshot: Snapshot) -> None:
        if not self._reported:
            self._gcs.put("__autoscaling_error", b"")  # or `ray status` shows for ever how Ray's autoscaler ended
        self._reported = True
        self._rivals.claim()
        published.publish(self._gcs, snapshot)
        self._gcs.put(V1_KEY, json.dumps(v1_report(snapshot, time.time())).encode())
        self._report_v2(snapshot)

    def withdraw(self) -> None:
        if self._reported:
            self._report_v2(Snapshot())
            published.withdraw(self._gcs)
            for key in (CLAIM_KEY, V1_KEY):
                self._gcs.put(key, b"")

    def _report_v2(self, snapshot: Snapshot) -> None:
        # Ray ignores a report whose version is below the last. Raising it would have Ray's own ignored after ours.
        version = self._gcs.call("GetClusterStatus").autoscaling_state.autoscaler_state_version
        state = {"autoscaler_state_version": version, **v2_report(snapshot, time.time())}
        self._gcs.call("ReportAutoscalingState", autoscaling_state=state)
