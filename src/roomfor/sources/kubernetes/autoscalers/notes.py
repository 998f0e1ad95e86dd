"""What the autoscalers' events say of pending pods, as data."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from textwrap import shorten

from msgspec.structs import replace

from roomfor.masking import mask
from roomfor.model.node_pools import CLUSTER_AUTOSCALER
from roomfor.model.work import AutoscalerNote, Refusal
from roomfor.sources.kubernetes.autoscalers.cluster_autoscaler import request_name
from roomfor.sources.kubernetes.autoscalers.group_status import short_name
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.objects.core import Event, seconds
from roomfor.sources.kubernetes.pods.events import AUTOSCALERS
from roomfor.sources.kubernetes.pods.summary import Parent, PodSummary

_LONGEST_LAUNCH_SECONDS = 15 * 60  # after which both autoscalers give a node up
_LONGEST_QUOTE = 700  # characters. Karpenter writes some 400 for each pool
_PROMISED = re.compile(r"nodeclaim/([\w.-]+)|\{([^\s{]+) \d+->\d+")
_POOL = re.compile(r'NodePool=([\w.-]+)|nodepool:? "([\w.-]+)"|karpenter\.sh/nodepool In \[([\w.-]+)\]')
# The first that a cause has. Karpenter lists several with "or" where no type met any of them.
_CAUSES: tuple[tuple[str, Refusal], ...] = (
    ("exceed limits", "limit"),
    ("limits have been exhausted", "limit"),
    ("max node group size reached", "limit"),
    ("max total nodes", "cluster_limit"),
    ("max cluster", "cluster_limit"),
    ("in backoff", "cloud"),
    ("had enough resources, had a required offering", "offering"),
    ("has the required offering", "offering"),
    ("enough resources and the required offering met", "size"),
    ("met all requirements", "labels"),
    ("requirements or had a required offering", "labels"),
    ("enough resources", "size"),
    ("required resources", "size"),
)


def autoscaler_note(context: Context, pods: Sequence[PodSummary]) -> AutoscalerNote | None:
    """Of equal pods."""
    return merged([note for pod in pods if (note := _of_pod(context, pod))])


def merged(notes: Sequence[AutoscalerNote]) -> AutoscalerNote | None:
    """A refusal is quoted before a promise, since the pods that are promised a node need no explanation."""
    if not notes:
        return None
    promised = Counter[str]()
    for note in notes:
        promised.update(dict(note.promised))
    quoted = min(notes, key=lambda note: bool(note.promised))
    return replace(quoted, promised=tuple(promised.items()), recent=any(note.recent for note in notes))


def _of_pod(context: Context, pod: PodSummary) -> AutoscalerNote | None:
    if pod.node or pod.pending is None:
        return None
    if request := pod.pending.metadata.annotations.provisioning_request:  # such a pod triggers nothing itself
        return AutoscalerNote(CLUSTER_AUTOSCALER, "", ((request_name(pod.namespace, request), 1),))
    event = context.events.autoscaler_event(Parent(pod.namespace, "Pod", pod.name), pod.created_at)
    if event is None:
        return None
    note = AutoscalerNote(AUTOSCALERS[event.source.component], _quoted(event.message))
    if event.reason not in ("TriggeredScaleUp", "Nominated"):
        return replace(note, refusals=tuple(dict.fromkeys(_refusals(event))))
    # Karpenter repeats its promise for as long as a node fails to come up, so the first time counts.
    age = context.age(seconds(event.first_timestamp or event.last_timestamp)) or 0
    named = _PROMISED.search(event.message)
    name = short_name(named[1] or named[2]) if named else ""
    return replace(note, promised=((name, 1),), recent=age < _LONGEST_LAUNCH_SECONDS)


@lru_cache(256)  # equal pods get equal words
def _quoted(message: str) -> str:
    """Masked first, since a secret that has been cut in two would no longer be recognised."""
    return shorten(mask(message), _LONGEST_QUOTE)


def _refusals(event: Event) -> Iterator[tuple[str, Refusal]]:
    if event.reason == "FailedScaleUp":  # GKE's
        yield "", "cloud"
    elif event.reason == "NotTriggerScaleUp":  # its numbers count groups, which it does not name
        yield from [("", refusal) for words, refusal in _CAUSES if words in event.message] or [("", "other")]
    elif event.reason == "FailedScheduling":
        for cause in event.message.split("; "):
            pool = _POOL.search(cause)
            refusal = next((refusal for words, refusal in _CAUSES if words in cause), None)
            yield next(filter(None, pool.groups())) if pool else "", refusal or "other"
