"""Snapshots of versions 1 and 2, and typed ones that state no version, in the form of version 3.

Version 2 only added fields to version 1. Version 3 names the scheduler, and moves the fields that only one scheduler
has under that scheduler's name. It has facts where the others had words, and a fact may still be given as words.
Nothing is dropped here: what is malformed is left for the typed conversion to name.
"""

from functools import cache
from typing import Any, get_type_hints

import msgspec

from roomfor.model.holders import Holder
from roomfor.model.kubernetes import Namespace
from roomfor.model.kueue import CLUSTER_QUEUE, COHORT, LOCAL_QUEUE
from roomfor.model.queues import Queue
from roomfor.model.resources import PODS
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang

Entry = dict[str, Any]

_SCHEDULERS = ("kueue", "kubernetes", "yarn", "ray")  # a sign of one outweighs those of the later ones
_WORK = ("demands", "gangs", "floor", "unshown_demands", "unshown_gangs")
# Each old field, with the scheduler under whose name it now stands.
_MOVED_IN_WORK = {
    **dict.fromkeys(("preempts", "nominated", "sidelined", "imminent"), "kubernetes"),
    **dict.fromkeys(("ticket", "admitted_by"), "kueue"),
    "parents": "ray",
}
_MOVED_IN_HOLDER = {
    **dict.fromkeys(("fixed", "critical", "leaving", "stuck", "budget", "gone_at"), "kubernetes"),
    **dict.fromkeys(("parent", "blocked"), "ray"),
}
_MOVED_IN_QUEUE = {
    **dict.fromkeys(("flavors", "policy", "admitted", "opened_by"), "kueue"),
    **dict.fromkeys(("shares", "step", "ignored"), "yarn"),
}
_MOVED_IN_SNAPSHOT = {"priority_classes": "kubernetes"}
_RENAMED = {"sidelined": "ignored", "ticket": "workload"}
_RENAMED_IN_POLICY = {
    "strict": "strict_fifo",
    "within": "within_cluster_queue",
    "reclaim": "reclaim_within_cohort",
    "preempts_to_borrow": "borrow_within_cohort",
    "preempts_to_borrow_up_to": "max_priority_threshold",
    "checks": "admission_checks",
}
_SCHEDULER_OF_KIND = {
    **dict.fromkeys((COHORT, CLUSTER_QUEUE, LOCAL_QUEUE), "kueue"),
    **dict.fromkeys(("namespace", "Volcano queue", "resource_quota", "pod"), "kubernetes"),
    **dict.fromkeys(("application", "application master", "container"), "yarn"),
}


def upgrade(written: Entry) -> None:
    """In place. What is in the form of version 3 already stays as it is."""
    of_namespaces = [quota.get("name") for quota in _entries(written, "quotas") if _kind(quota) == "resource_quota"]
    for queue in _entries(written, "queues"):
        if _has_its_maximum_in_quotas(queue, of_namespaces):
            queue.setdefault("maximum_in_quotas", True)
        _rename(queue, {"defaults": "kubernetes"})
        _rename(queue.get("policy"), _RENAMED_IN_POLICY)
        _move(queue, _MOVED_IN_QUEUE)
    for work in _entries(written, *_WORK):
        for pod_set in _entries(work.get("ticket"), "pod_sets"):
            _rename(pod_set, {"least": "min_count"})
        if isinstance(work.get("admitted_by"), str):
            work["admitted_by"] = work["admitted_by"].removeprefix("ClusterQueue ")
        _move(work, _MOVED_IN_WORK)
        # The note of a pending Workload was Kueue's own words, as that of waiting work was its scheduler's.
        if work.get("state") in ("held", "starting") and work.get("note") and not _says_what_it_awaits(work):
            work["awaiting"] = [work.pop("note")]
    holders = _entries(written, "holders")
    if not _keys_in(holders).isdisjoint(_MOVED_IN_HOLDER):
        for holder in holders:
            _move(holder, _MOVED_IN_HOLDER)
    _move(written, _MOVED_IN_SNAPSHOT)
    entries = [*holders, *_entries(written, *_WORK, "queues", "jobs", "quotas")]
    own_fields = _keys_in([written, *entries]).intersection(_SCHEDULERS)
    scheduler = written.get("scheduler") or _likely_scheduler(written, holders, entries, own_fields)
    unused = own_fields - {str(scheduler), "kubernetes" if scheduler == "kueue" else ""}
    written["scheduler"] = scheduler
    if unused and isinstance(warnings := written.setdefault("warnings", []), list):
        warning = f"The scheduler is {scheduler}, so the fields that only {min(unused)} has make no difference."
        written["warnings"] = warnings if warning in warnings else [*warnings, warning]


def _says_what_it_awaits(work: Entry) -> bool:
    return "awaiting" in work or (isinstance(work.get("kueue"), dict) and "workload" in work["kueue"])


def _has_its_maximum_in_quotas(queue: Entry, of_namespaces: list[object]) -> bool:
    """As the queues that were read from YARN and Kubernetes do, and typed ones do not."""
    if queue.get("step") and queue.get("pending_containers") is not None:
        return True
    quotas = queue.get("quotas")
    if not (isinstance(quotas, list) and queue.get("maximum")):
        return False
    return _kind(queue) in _SCHEDULER_OF_KIND or any(name in of_namespaces for name in quotas)


def _likely_scheduler(written: Entry, holders: list[Entry], entries: list[Entry], own_fields: set[str]) -> str:
    signs: set[str | None] = set(own_fields)
    # Holders' priorities matter only to preemption, which kube-scheduler has and the others do not.
    if written.get("aliases") or [holder for holder in holders if holder.get("priority")]:
        signs.add("kubernetes")
    source = str(written.get("source")).partition(" at ")[0].lower()
    if source != "ray":  # whose users may call a resource anything
        signs |= {source, *map(_SCHEDULER_OF_KIND.get, {str(entry["kind"]) for entry in entries if "kind" in entry})}
        for node in _entries(written, "nodes"):
            if node.get("barred_by") or (isinstance(node.get("resources"), dict) and PODS in node["resources"]):
                signs.add("kubernetes")
    return next((name for name in _SCHEDULERS if name in signs), "ray")


def _entries(parent: object, *sections: str) -> list[Entry]:
    listed = [parent.get(section) for section in sections] if isinstance(parent, dict) else []
    return [entry for entries in listed if isinstance(entries, list) for entry in entries if type(entry) is dict]


def _keys_in(entries: list[Entry]) -> set[str]:
    return set().union(*entries)


def _kind(entry: Entry) -> str:
    return str(entry.get("kind"))


def _rename(entry: object, new_names: dict[str, str]) -> None:
    if isinstance(entry, dict):
        for old in entry.keys() & new_names.keys():
            if new_names[old] not in entry and (value := entry.pop(old)) is not None:
                entry[new_names[old]] = value


def _move(entry: Entry, moved: dict[str, str]) -> None:
    for old in moved.keys() & entry.keys():
        new = _RENAMED.get(old, old)
        if entry[old] is None:
            del entry[old]
        elif isinstance(part := entry.setdefault(moved[old], {}), dict) and new not in part:
            part[new] = entry.pop(old)


@cache
def any_version() -> type:
    """Snapshot, with the old fields beside the new. YAML needs their types to know that `zone: 010` is text."""
    demand, gang = (_with_old_fields(record, _MOVED_IN_WORK) for record in (Demand, Gang))
    entries = {section: gang if section.endswith("gangs") else demand for section in _WORK}
    entries["holders"] = _with_old_fields(Holder, _MOVED_IN_HOLDER)
    entries["queues"] = _with_old_fields(Queue, _MOVED_IN_QUEUE, defaults=Namespace)
    sections = {section: list[record] for section, record in entries.items()}  # type: ignore[valid-type]
    return _with_old_fields(Snapshot, _MOVED_IN_SNAPSHOT, **sections)


def _with_old_fields(record: type, moved: dict[str, str], **more: Any) -> type:
    parts = get_type_hints(record)
    old = {name: parts[part].__annotations__[_RENAMED.get(name, name)] for name, part in moved.items()} | more
    return msgspec.defstruct(record.__name__, [(name, kind, None) for name, kind in old.items()], bases=(record,))
