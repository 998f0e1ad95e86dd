"""The Cluster Autoscaler's status ConfigMap: YAML from version 1.30, and text before."""

import re
from datetime import UTC, datetime
from typing import Any

import msgspec
import yaml
from msgspec import Struct

from roomfor.sources.kubernetes.autoscalers.objects import STATUS_NAME, StatusConfigMap
from roomfor.sources.kubernetes.objects.core import Part

_TEXT_FORM = "Cluster-autoscaler status at"
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d")
_ZONE = re.compile(r"\d ([+-]\d{4})\b")


class Group(Struct, frozen=True):
    name: str
    target: int
    maximum: int
    registered: int
    long_unregistered: int  # nodes that have not joined in the time that the autoscaler allows
    state: str  # of its scale-up: InProgress, NoActivity, Backoff or Unhealthy
    since: float | None
    error: str = ""


class GroupStatus(Struct, frozen=True):
    written_at: float | None
    groups: tuple[Group, ...]


class _Registered(Part, frozen=True):
    total: int = 0


class _Counts(Part, frozen=True):
    registered: _Registered = _Registered()
    long_unregistered: int = 0


class _Health(Part, frozen=True):
    node_counts: _Counts = _Counts()
    cloud_provider_target: int = 0
    max_size: int = 0


class _Backoff(Part, frozen=True):
    error_code: str = ""
    error_message: str = ""


class _ScaleUp(Part, frozen=True):
    status: str = ""
    backoff_info: _Backoff = _Backoff()
    last_transition_time: Any = None


class _Group(Part, frozen=True):
    name: str
    health: _Health = _Health()
    scale_up: _ScaleUp = _ScaleUp()


class _Status(Part, frozen=True):
    time: Any = None
    node_groups: tuple[_Group, ...] = ()


def group_status(config_map: StatusConfigMap) -> GroupStatus | None:
    """None for any other ConfigMap. Raises ValueError."""
    if config_map.metadata.name != STATUS_NAME:
        return None
    text = config_map.data.status
    return _from_text(text) if text.startswith(_TEXT_FORM) else _from_yaml(text)


def short_name(group: str) -> str:
    """On GCE a group's name is a long URL."""
    return group.rpartition("/instanceGroups/")[2]


def _from_yaml(text: str) -> GroupStatus:
    try:
        # The pure parser, which refuses deep nesting where the C one would crash.
        status = msgspec.convert(yaml.safe_load(text) or {}, _Status)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError("its status is not YAML") from error
    groups = []
    for group in status.node_groups:
        health, scale_up = group.health, group.scale_up
        backoff = scale_up.backoff_info
        groups.append(
            Group(
                short_name(group.name),
                health.cloud_provider_target,
                health.max_size,
                health.node_counts.registered.total,
                health.node_counts.long_unregistered,
                scale_up.status,
                _seconds(str(scale_up.last_transition_time)),
                ": ".join(filter(None, (backoff.error_code, backoff.error_message))),
            )
        )
    return GroupStatus(_seconds(str(status.time)), tuple(groups))


def _from_text(text: str) -> GroupStatus:
    heading, *sections = re.split(r"\n *Name: *", text)
    groups = []
    for section in sections:
        health, _, scale_up = section.partition("ScaleUp:")
        counts = {name: int(number) for name, number in re.findall(r"\b(\w{1,30})=(\d{1,9})", health)}
        groups.append(
            Group(
                short_name(section.partition("\n")[0].strip()),
                counts.get("cloudProviderTarget", 0),
                counts.get("maxSize", 0),
                counts.get("registered", 0),
                counts.get("longUnregistered", 0),
                scale_up.strip().partition(" ")[0],
                _seconds(scale_up.partition("LastTransitionTime:")[2].partition("\n")[0]),
            )
        )
    return GroupStatus(_seconds(heading.partition("\n")[0]), tuple(groups))


def _seconds(text: str) -> float | None:
    """From RFC 3339 in UTC, or from Go's own form: 2026-03-02 09:32:00.5 +0000 UTC."""
    if (moment := _MOMENT.search(text)) is None:
        return None
    zone = _ZONE.search(text)
    parsed = datetime.fromisoformat(moment[0] + (zone[1] if zone else ""))
    return (parsed if zone else parsed.replace(tzinfo=UTC)).timestamp()
