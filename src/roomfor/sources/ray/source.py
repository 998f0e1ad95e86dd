"""A running Ray cluster as a source."""

import time
from functools import cached_property

from msgspec.structs import replace

from roomfor.clients.ray.gcs import Gcs, Message
from roomfor.errors import SourceError
from roomfor.model.snapshot import Snapshot
from roomfor.sources.ray.names import with_names
from roomfor.sources.ray.reading import records
from roomfor.sources.ray.reading.details import Details
from roomfor.sources.ray.reading.state import ClusterState
from roomfor.sources.ray.reading.version import NEWEST, RayVersion
from roomfor.sources.ray.scaling.scaling_state import is_v2, v1_floor, with_scaling_state


class RaySource:
    def __init__(self, address: str) -> None:
        self.gcs = Gcs(address)

    @cached_property
    def _details(self) -> Details:
        return Details(self.gcs)

    def observe(self, *, names: bool = False) -> Snapshot:
        message, now = self.gcs.call("GetClusterResourceState").cluster_resource_state, time.time()
        version, v2 = RayVersion.of(self.gcs), is_v2(self.gcs)  # each time, since a head may be replaced by another
        if not version.reports_labels:
            self._add_labels(message)
        state = ClusterState(message, None if v2 else v1_floor(self.gcs))
        if not state.nodes:
            raise SourceError(f"Ray at {self.gcs.address} lists no live node. If it is starting, try again shortly.")
        snapshot = self._named(state, now, version) if names else self._named_if_cheap(state, now, version)
        snapshot = with_scaling_state(self.gcs, message, snapshot, now, v2, version)
        warnings = (*version.warnings, *snapshot.warnings)
        return replace(snapshot, source=f"Ray at {self.gcs.address}", taken_at=now, warnings=warnings)

    def _add_labels(self, state: Message) -> None:
        labels = {node.node_id: node.labels for node in self.gcs.call("GetAllNodeInfo").node_info_list}
        for node in state.node_states:
            node.labels.update(labels.get(node.node_id, {}))

    def _named_if_cheap(self, state: ClusterState, now: float, version: RayVersion) -> Snapshot:
        crowded = state.waiting.total() >= records.FEW or state.shapes_capped or state.groups_capped
        tables = None if crowded else records.fetch_if_few(self.gcs, version)
        return state.snapshot() if tables is None else with_names(state, tables, now, self._details, version)

    def _named(self, state: ClusterState, now: float, version: RayVersion = NEWEST) -> Snapshot:
        """The records are the first thing that a loaded GCS fails to send. Shapes still explain and launch.

        Only the records show work that is starting on a node which Ray calls idle, so without them the read is partial.
        """
        try:
            return with_names(state, records.fetch(self.gcs, version), now, self._details, version)
        except SourceError as error:
            bare = state.snapshot()
            warning = f"Work is shown by shape, without names: {error}"
            return replace(bare, partial=True, warnings=(warning, *bare.warnings))

    def close(self) -> None:
        self.gcs.close()
