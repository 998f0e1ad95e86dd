"""A Kubernetes snapshot for someone who may read only some namespaces.

Other namespaces' work keeps its amounts, places and priorities, so that every answer stays the same. Its names become
stand-ins that cannot be traced back, and all else that is known of it is left out.
"""

import hmac
import re
import secrets
from collections.abc import Collection
from typing import Any

import msgspec

from roomfor.documents import Document
from roomfor.model.snapshot import Snapshot
from roomfor.runtime.namespaces import namespace_of, showing_only
from roomfor.sources import snapshot_file

_KEY = secrets.token_bytes(16)  # so that a guess at a name cannot be checked against its stand-in
# What is kept of others' work. A field that the model gains is left out until it is listed here.
_OF_RUNNING_WORK = "name node resources kind count job queue age_seconds priority owner ends comes_back kubernetes"
_OF_WAITING_WORK = (
    "name resources bundles strategy count kind job queue state waiting_seconds priority quotas charge "
    "selector fallbacks bundle_selectors tolerations rules kubernetes kueue"
)
# These hold the cluster's own words, which may happen to equal a namespace's name.
_NOT_NAMES = frozenset(
    {"code", "kind", "state", "strategy", "scheduler", "node", "nominated", "type", "aliases", "keys", "room"}
    | {"labels", "label", "selector", "selectors", "fallbacks", "bundle_selectors", "taints", "tolerations"}
    | {"pools", "pool", "types", "daemon_sets", "refusals"}
)
_PEOPLE = frozenset({"user", "users", "waiting_users"})
_NAME = re.compile(r"(?<![\w./-])([a-z0-9](?:[a-z0-9-]*[a-z0-9])?)(/[\w.:-]*\w)?(?![\w-]|\.\w)")


def namespaces_in(snapshot: Snapshot) -> set[str]:
    work = (*snapshot.holders, *snapshot.work, *snapshot.unshown_demands, *snapshot.unshown_gangs)
    names = [
        *(each.name for each in work),
        *(job.id for job in snapshot.jobs),
        *(each.name for each in snapshot.quotas),
        *(interruption.by for interruption in snapshot.interruptions if interruption.by),
    ]
    if autoscaling := snapshot.kubernetes.autoscaling:
        names += [new.name for new in autoscaling.new_nodes or ()]
    for queue in snapshot.queues:
        names += [queue.name.removeprefix("namespace:") + "/" * (queue.kind == "namespace")]
        names += [workload.name for workload in queue.kueue.admitted]
    return {namespace_of(name.rpartition(" ")[2]) for name in names if "/" in name}


def redacted(snapshot: Snapshot, own: Collection[str]) -> Snapshot:
    others = namespaces_in(snapshot).difference(own)
    plain = msgspec.json.decode(msgspec.json.encode(snapshot_file.to_plain(showing_only(snapshot, own))))

    def cut_down(section: str, kept: str) -> None:
        fields = kept.split()
        plain[section] = [
            record if namespace_of(record["name"]) in own else _with_only(record, fields)
            for record in plain.get(section, ())
        ]

    def renamed(value: Any, key: str = "") -> Any:
        if key in _NOT_NAMES:
            return value
        if isinstance(value, dict):
            return {name: renamed(inner, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [renamed(inner) for inner in value]
        return _NAME.sub(stand_in, value) if isinstance(value, str) else value

    def stand_in(name: re.Match[str]) -> str:
        if name[1] not in others:
            return name[0]
        return f"other-{_digest(name[1])}" + (f"/{_digest(name[0])}" if name[2] else "")

    cut_down("holders", _OF_RUNNING_WORK)
    cut_down("unshown_demands", _OF_WAITING_WORK)
    cut_down("unshown_gangs", _OF_WAITING_WORK)
    for queue in plain.get("queues", ()):
        if (
            queue.get("kind") not in ("namespace", "LocalQueue")
            or namespace_of(queue["name"].removeprefix("namespace:")) not in own
        ):
            _drop_people(queue)
    plain["warnings"] = [warning for warning in plain.get("warnings", ()) if renamed(warning) == warning]
    for device in (device for node in plain.get("nodes", ()) for device in node.get("gpu_activity", ())):
        device["holders"] = renamed(device.get("holders", []))
    whole = {key: value if key == "nodes" else renamed(value, key) for key, value in plain.items()}
    return snapshot_file.read(Document("A tenant's view", msgspec.json.encode(whole)))


def _with_only(record: dict[str, Any], fields: list[str]) -> dict[str, Any]:
    kept = {name: record[name] for name in fields if name in record}
    for rule in kept.get("rules", ()):  # which quotes the labels of its pods
        rule["description"] = f"rule {_digest(str(rule['description']))}"
    if budget := kept.get("kubernetes", {}).get("budget"):
        budget["name"] = _digest(f"{namespace_of(record['name'])}/{budget['name']}")
    if "owner" in kept:
        kept["owner"].pop("setting", None)  # which may name one of its groups
    kept.get("kueue", {}).get("workload", {}).pop("evicted", None)
    return kept


def _drop_people(value: Any) -> None:
    if isinstance(value, dict):
        for key in _PEOPLE & value.keys():
            del value[key]
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _drop_people(inner)


def _digest(name: str) -> str:
    return hmac.new(_KEY, name.encode(), "sha256").hexdigest()[:8]
