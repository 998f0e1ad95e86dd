"""The few warnings that explain why a pod does not exist, or does not start."""

from collections.abc import Iterable

from roomfor.sources.kubernetes.objects.core import Event, seconds
from roomfor.sources.kubernetes.pods.summary import Parent

_TELLING = frozenset(
    {"FailedCreate", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "ProvisioningFailed"}
)
# A field selector cannot list the reasons that are wanted, so it leaves out the most frequent of the others.
WANTED = "type=Warning,reason!=FailedScheduling,reason!=BackOff,reason!=Unhealthy"


def if_telling(event: Event) -> Event | None:
    return event if event.reason in _TELLING else None


class Events:
    def __init__(self, events: Iterable[Event]) -> None:
        in_order = sorted(events, key=lambda event: seconds(event.last_timestamp) or 0)
        self._last = {
            Parent(event.metadata.namespace, event.involved_object.kind, event.involved_object.name): event
            for event in in_order
        }

    def about(self, subject: Parent, created_at: float | None) -> str | None:
        """The last complaint, unless it was about an earlier object of the same name."""
        if (event := self._last.get(subject)) is None:
            return None
        said_at = seconds(event.last_timestamp)
        return None if said_at and created_at and said_at < created_at else event.message
