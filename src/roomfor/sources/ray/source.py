"""A running Ray cluster as a source."""

import time

from msgspec.structs import replace

from roomfor.clients.ray.gcs import Gcs
from roomfor.errors import SourceError
from roomfor.model.snapshot import Snapshot
from roomfor.sources.ray import records
from roomfor.sources.ray.names import with_names
from roomfor.sources.ray.scaling_state import with_scaling_state
from roomfor.sources.ray.state import ClusterState


class RaySource:
    def __init__(self, address: str) -> None:
        self.gcs = Gcs(address)

    def observe(self, *, names: bool = False) -> Snapshot:
        message = self.gcs.call("GetClusterResourceState").cluster_resource_state
        state, now = ClusterState(message), time.time()
        if not state.nodes:
            raise SourceError(f"Ray at {self.gcs.address} lists no live node. If it is starting, try again shortly.")
        snapshot = self._named(state, now) if names else state.snapshot()
        snapshot = with_scaling_state(self.gcs, message, snapshot, now)
        return replace(snapshot, source=f"Ray at {self.gcs.address}", taken_at=now)

    def _named(self, state: ClusterState, now: float) -> Snapshot:
        """The records are the first thing that a loaded GCS fails to send. Shapes still explain and launch.

        Only the records show work that is starting on a node which Ray calls idle, so without them the read is partial.
        """
        try:
            return with_names(state, records.fetch(self.gcs), now)
        except SourceError as error:
            bare = state.snapshot()
            warning = f"Work is shown by shape, without names: {error}"
            return replace(bare, partial=True, warnings=(warning, *bare.warnings))

    def close(self) -> None:
        self.gcs.close()
