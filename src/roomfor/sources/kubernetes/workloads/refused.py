"""Objects of any kind whose status quotes the API server's refusal of a pod."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from roomfor.sources.kubernetes.objects.core import Metadata, Object
from roomfor.sources.kubernetes.pods.events import REFUSAL

_ENDED = ("Succeeded", "Failed", "Error", "Completed", "Finished")


class AnyObject(Object, frozen=True):
    status: Any = None


class Refused(NamedTuple):
    metadata: Metadata
    kind: str
    messages: tuple[str, ...]


def if_refused(read: AnyObject) -> Refused | None:
    messages = () if read.metadata.deletion_timestamp else tuple(dict.fromkeys(_refusals_in(read.status)))
    return Refused(read.metadata, read.kind, messages) if messages else None


def _refusals_in(part: object) -> Iterator[str]:
    """A part that has ended, such as a step that failed, waits for nothing."""
    if isinstance(part, str) and REFUSAL.search(part):
        yield part
    elif isinstance(part, dict) and part.get("phase") not in _ENDED and not _has_ended(part.get("conditions")):
        yield from _refusals_in(list(part.values()))
    elif isinstance(part, list):
        for inner in part:
            yield from _refusals_in(inner)


def _has_ended(conditions: object) -> bool:
    return isinstance(conditions, list) and any(
        isinstance(condition, dict) and condition.get("type") in _ENDED and condition.get("status") == "True"
        for condition in conditions
    )
