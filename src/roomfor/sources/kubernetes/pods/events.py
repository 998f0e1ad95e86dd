"""The few events that explain why a pod does not exist, has no node, or does not start."""

import re
from collections.abc import Iterable

from roomfor.model.work import AutoscalerNote
from roomfor.sources.kubernetes.objects.core import Event, seconds
from roomfor.sources.kubernetes.pods.summary import Parent

_TELLING = frozenset(
    {"FailedCreate", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "ProvisioningFailed"}
)
# A field selector cannot list the reasons that are wanted, so it leaves out the most frequent of the others.
WANTED = "type=Warning,reason!=FailedScheduling,reason!=BackOff,reason!=Unhealthy"
# The API server's own words, which every controller passes on.
REFUSAL = re.compile(r'pods "([^"]*)" is forbidden: ')
AUTOSCALERS = {"karpenter": "Karpenter", "cluster-autoscaler": "Cluster Autoscaler"}  # by the source of their events
_PROMISES = ("TriggeredScaleUp", "Nominated")
_LONGEST_LAUNCH_SECONDS = 15 * 60  # after which both autoscalers give a node up
_TIME_OUT = "timed out waiting for the condition"


def if_telling(event: Event) -> Event | None:
    is_telling = event.reason in _TELLING or event.source.component in AUTOSCALERS or REFUSAL.search(event.message)
    return event if is_telling and event.source.component != "roomfor" else None  # whose own events quote others


class Events:
    def __init__(self, events: Iterable[Event], now: float) -> None:
        self.now = now
        self.complaints: dict[Parent, Event] = {}
        self.autoscaler: str | None = None  # that has said anything
        self._of_autoscalers: dict[Parent, Event] = {}
        # A time-out follows whatever went wrong, and names no cause, so any other complaint is preferred.
        for event in sorted(events, key=lambda event: (_TIME_OUT not in event.message, _time_of(event) or 0)):
            subject = Parent(event.metadata.namespace, event.involved_object.kind, event.involved_object.name)
            if event.source.component in AUTOSCALERS:
                self.autoscaler = AUTOSCALERS[event.source.component]
                self._of_autoscalers[subject] = event
            else:
                self.complaints[subject] = event

    def about(self, subject: Parent, created_at: float | None) -> str | None:
        """The last complaint, unless it was about an earlier object of the same name."""
        event = self.complaints.get(subject)
        return event.message if event and _is_since(event, created_at) else None

    def autoscaler_note(self, pod: Parent, created_at: float | None) -> AutoscalerNote | None:
        event = self._of_autoscalers.get(pod)
        if event is None or not _is_since(event, created_at):
            return None
        # Karpenter repeats its promise for as long as a node fails to come up, so the first time counts.
        since = seconds(event.first_timestamp) or _time_of(event) or self.now
        is_launching = event.reason in _PROMISES and self.now - since < _LONGEST_LAUNCH_SECONDS
        return AutoscalerNote(AUTOSCALERS[event.source.component], event.message, is_launching)


def _time_of(event: Event) -> float | None:
    return seconds(event.last_timestamp)


def _is_since(event: Event, moment: float | None) -> bool:
    said_at = _time_of(event)
    return not (said_at and moment and said_at < moment)
