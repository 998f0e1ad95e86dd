"""Which Ray the head runs, and what that version's GCS can be asked."""

import re
from dataclasses import dataclass

from roomfor.clients.ray.gcs import Gcs

OLDEST_SUPPORTED = (2, 40)


@dataclass(frozen=True, slots=True)
class RayVersion:
    """Ray reuses field numbers, so a request in a newer form is misread by an older head, not refused."""

    release: tuple[int, int] | None = None  # None: a build with a name of its own, which is taken for a new one

    @classmethod
    def of(cls, gcs: Gcs) -> "RayVersion":
        match = re.match(r"(\d{1,4})\.(\d{1,4})", gcs.call("CheckAlive").ray_version)
        return cls((int(match[1]), int(match[2])) if match else None)

    @property
    def supported(self) -> bool:
        return self._at_least(OLDEST_SUPPORTED)

    @property
    def filters_tasks(self) -> bool:
        return self._at_least((2, 44))

    @property
    def records_selectors(self) -> bool:
        return self._at_least((2, 48))

    @property
    def records_fallbacks(self) -> bool:
        return self._at_least((2, 61))

    @property
    def filters_nodes(self) -> bool:
        return self._at_least((2, 49))

    @property
    def reports_labels(self) -> bool:
        return self._at_least((2, 49))

    @property
    def moves_replicas(self) -> bool:
        """Whether Serve takes its replicas off a node that is being drained. Before, it did not learn of the drain."""
        return self._at_least((2, 60))

    @property
    def warnings(self) -> tuple[str, ...]:
        if self.supported or self.release is None:
            return ()
        runs, oldest = (".".join(map(str, each)) for each in (self.release, OLDEST_SUPPORTED))
        return (
            f"The head runs Ray {runs}, and roomfor supports {oldest} and later. "
            "Its task records cannot be trusted, so tasks are shown by shape, without names.",
        )

    def _at_least(self, release: tuple[int, int]) -> bool:
        return self.release is None or self.release >= release


NEWEST = RayVersion()
