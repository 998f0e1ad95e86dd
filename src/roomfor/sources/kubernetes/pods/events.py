"""The few events that explain why a pod does not exist, has no node, does not start, or has lost its place."""

import re
from collections.abc import Iterable

from roomfor.model.node_pools import CLUSTER_AUTOSCALER, KARPENTER
from roomfor.sources.kubernetes.objects.core import Event, seconds
from roomfor.sources.kubernetes.pods.summary import Parent

_TELLING = frozenset(
    {"FailedCreate", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "ProvisioningFailed"}
)
# Of running work. The first two are of type Normal, as are an autoscaler's, so WANTED does not bring them.
QUIET_INTERRUPTIONS = ("Preempted", "TaintManagerEviction")
INTERRUPTING = frozenset({*QUIET_INTERRUPTIONS, "Evicted", "ScaleDown"})
# A field selector cannot list the reasons that are wanted, so it leaves out the most frequent of the others.
WANTED = "type=Warning,reason!=FailedScheduling,reason!=BackOff,reason!=Unhealthy"
# The API server's own words, which every controller passes on.
REFUSAL = re.compile(r'pods "([^"]*)" is forbidden: ')
AUTOSCALERS = {"karpenter": KARPENTER, "cluster-autoscaler": CLUSTER_AUTOSCALER}  # by the source of their events
_TIME_OUT = "timed out waiting for the condition"


def if_telling(event: Event) -> Event | None:
    is_telling = event.reason in _TELLING | INTERRUPTING or event.source.component in AUTOSCALERS
    is_telling = is_telling or bool(REFUSAL.search(event.message))
    return event if is_telling and event.source.component != "roomfor" else None  # whose own events quote others


class Events:
    def __init__(self, events: Iterable[Event], now: float) -> None:
        self.now = now
        self.complaints: dict[Parent, Event] = {}
        self.of_autoscalers: dict[Parent, Event] = {}  # the last about each object
        self.interrupting: dict[Parent, Event] = {}  # likewise
        # A time-out follows whatever went wrong, and names no cause, so any other complaint is preferred.
        for event in sorted(events, key=lambda event: (_TIME_OUT not in event.message, time_of(event) or 0)):
            subject = Parent(event.metadata.namespace, event.involved_object.kind, event.involved_object.name)
            if event.reason in INTERRUPTING:
                self.interrupting[subject] = event
            if event.source.component in AUTOSCALERS:
                self.of_autoscalers[subject] = event
            elif event.reason not in INTERRUPTING:
                self.complaints[subject] = event

    def about(self, subject: Parent, created_at: float | None) -> str | None:
        """The last complaint, unless it was about an earlier object of the same name."""
        event = self.complaints.get(subject)
        return event.message if event and _is_since(event, created_at) else None

    def autoscaler_event(self, pod: Parent, created_at: float | None) -> Event | None:
        event = self.of_autoscalers.get(pod)
        return event if event and _is_since(event, created_at) else None


def time_of(event: Event) -> float | None:
    return seconds(event.last_timestamp or event.event_time)


def _is_since(event: Event, moment: float | None) -> bool:
    said_at = time_of(event)
    return not (said_at and moment and said_at < moment)
