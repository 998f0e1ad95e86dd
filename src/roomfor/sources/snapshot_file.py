"""The snapshot file: written by `roomfor snapshot`, or typed for a what-if."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import yaml

from roomfor.documents import Document, convert, to_written
from roomfor.documents.json_text import for_terminal
from roomfor.errors import InputError
from roomfor.model.holders import Holder
from roomfor.model.nodes import Node, NodeType
from roomfor.model.resources import GPU, UNIT, to_number
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import check_request
from roomfor.sources.snapshot_upgrade import any_version, upgrade
from roomfor.spelling import near_spelling

FORMAT_VERSION = 3

_LATEST_TIME = 10**11
_HOLDERS_AT_ONCE = 1000
_DEFAULT_NAMES = {
    "node_types": "type",
    "nodes": "node",
    "demands": "demand",
    "gangs": "gang",
    "floor": "floor",
}


def to_plain(snapshot: Snapshot) -> dict[str, Any]:
    fields = msgspec.to_builtins(snapshot, enc_hook=to_written)
    return {"version": FORMAT_VERSION, "scheduler": snapshot.scheduler.value, **fields}


def to_text(snapshot: Snapshot, *, as_yaml: bool = False) -> str:
    if as_yaml:
        return yaml.dump(to_plain(snapshot), Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=120)
    return for_terminal(msgspec.json.format(msgspec.json.encode(to_plain(snapshot)))).decode() + "\n"


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def read(document: Document) -> Snapshot:
    written = document.single() if document.is_json else document.single_as_typed(any_version())
    try:
        if not isinstance(written, dict):
            raise ValueError("a snapshot is a mapping, with keys such as nodes and demands.")
        if document.repeated_keys:
            raise ValueError(f"the key {document.repeated_keys[0]} is given twice. Merge the two.")
        written = _without_blanks(written)
        if _take_version(written) != FORMAT_VERSION or "scheduler" not in written:
            upgrade(written)
        _convert_holders_in_place(written.get("holders"))
        snapshot = convert(_with_defaults(written), Snapshot, document.name)
        _check(snapshot)
    except ValueError as error:
        raise InputError(f"{document.name}: {error}") from error
    return snapshot


def _take_version(written: dict[str, Any]) -> int | None:
    if (stated := written.pop("version", None)) is None:
        return None
    for version in range(1, FORMAT_VERSION + 1):
        if str(stated) in (str(version), f"{version}.0"):
            return version
    raise ValueError(f"version {stated} is not one that this roomfor reads (1 to {FORMAT_VERSION}). Upgrade roomfor.")


def _convert_holders_in_place(holders: object) -> None:
    """They are most of a large file, which is then never held twice. The whole conversion names any fault."""
    with suppress(InputError):
        if isinstance(holders, list):
            for start in range(0, len(holders), _HOLDERS_AT_ONCE):
                part = slice(start, start + _HOLDERS_AT_ONCE)
                holders[part] = convert(holders[part], list[Holder], "holders")


def _with_defaults(filled: dict[str, Any]) -> dict[str, Any]:
    for section, noun in _DEFAULT_NAMES.items():
        entries = filled.get(section)
        if isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries):
            filled[section] = [_tidied(entry, f"{noun}-{n}") for n, entry in enumerate(entries, start=1)]
    types = {entry["name"]: entry for entry in _entries(filled, "node_types")}
    for index, node in enumerate(_entries(filled, "nodes")):
        warning, earlier = _inherit(node, types, f"nodes[{index}]"), filled.get("warnings", [])
        if warning and isinstance(earlier, list) and warning not in earlier:
            filled["warnings"] = [*earlier, warning]
        if "resources" in node:
            node.setdefault("available", node["resources"])
    return filled


def _entries(filled: dict[str, Any], section: str) -> list[dict[str, Any]]:
    """Malformed entries are left for the typed conversion to name."""
    entries = filled.get(section)
    return [
        entry
        for entry in (entries if isinstance(entries, list) else ())
        if isinstance(entry, dict) and isinstance(entry.get("name"), str)
    ]


def _without_blanks(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if value is not None}


def _tidied(entry: dict[str, Any], default_name: str) -> dict[str, Any]:
    tidied = {"name": default_name} | _without_blanks(entry)
    for key, tidy in (("name", str), ("type", str), ("state", str.lower), ("strategy", str.upper)):
        if key in tidied and isinstance(tidied[key], str | int | float):
            tidied[key] = tidy(str(tidied[key]))
    return tidied


def _inherit(node: dict[str, Any], types: dict[str, dict[str, Any]], place: str) -> str | None:
    """Fills the node in from its type, and may return a warning."""
    type_name = str(node.get("type", ""))
    if type_name and type_name not in types:
        advice = near_spelling(type_name, types) or " List it under node_types."
        if "resources" not in node:
            raise ValueError(f"{place}.type: unknown node type '{type_name}'.{advice}")
        # A saved cluster has nodes of types that cannot be launched, but those carry an id or are the head.
        if types and not node.keys() & {"id", "instance_id", "head"}:
            return f"Nodes of the unknown type '{type_name}' count against no cap and are never removed.{advice}"
    elif type_name:
        for key in ("resources", "taints"):
            if key in types[type_name] and (key == "resources" or "id" not in node):
                node.setdefault(key, types[type_name][key])
        shared, own = types[type_name].get("labels"), node.get("labels", {})
        if isinstance(shared, dict) and isinstance(own, dict) and "id" not in node:
            node["labels"] = shared | own
    return None


def _check(snapshot: Snapshot) -> None:
    moments = [("taken_at", snapshot.taken_at), *(("controls: until", each.until) for each in snapshot.controls or ())]
    for place, seconds in moments:
        if seconds is not None and seconds > _LATEST_TIME:
            raise ValueError(
                f"{place} is {seconds:.0f}, thousands of years from now. It is in seconds, not milliseconds."
            )
    named: dict[str, Sequence[Node | NodeType]] = {"nodes": snapshot.nodes, "node_types": snapshot.node_types}
    for section, entries in named.items():
        for name, times in Counter(entry.name for entry in entries).items():
            if times > 1:
                raise ValueError(f"{section}: the name '{name}' is used {times} times.")
    for index, node_type in enumerate(snapshot.node_types):
        if node_type.max_workers is not None and node_type.min_workers > node_type.max_workers:
            raise ValueError(f"node_types[{index}]: min_workers is above max_workers.")
    for index, node in enumerate(snapshot.nodes):
        for resource, free in node.available.items():
            if free > (total := node.resources.of(resource)):
                raise ValueError(
                    f"nodes[{index}].available: {resource} is {to_number(resource, free)}, but the node has "
                    f"{to_number(resource, total)}.{'' if total else near_spelling(resource, node.resources)}"
                )
        if node.gpu_free is not None and (
            sum(round(share * UNIT) for share in node.gpu_free) != node.available.of(GPU)
            or (len(node.gpu_free) - 1) * UNIT >= node.resources.of(GPU)
        ):
            raise ValueError(f"nodes[{index}].gpu_free: list one share per GPU, adding up to the available GPU.")
    for work in (*snapshot.work, *snapshot.floor):
        for need, _ in work.members:
            check_request(need.resources, work.name)


def joined(documents: Sequence[Document]) -> Document:
    """Several files as one, such as a saved cluster and a what-if: lists add up, and a later setting wins."""
    whole: dict[str, Any] = {}
    for document in documents:
        if not isinstance(written := document.single_as_typed(any_version()), dict) or document.repeated_keys:
            read(document)  # which refuses it
        for key, value in _without_blanks(written).items():
            both_lists = isinstance(value, list) and isinstance(whole.get(key), list)
            whole[key] = whole[key] + value if both_lists else value
    if whole.get("version") == FORMAT_VERSION:
        del whole["version"]  # the other files may be of earlier versions
    return Document(" + ".join(document.name for document in documents), msgspec.json.encode(whole))
