"""Saved files as a source. A file's content, not its name, says what it is."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.nodes import MAX_GPUS_PER_NODE
from roomfor.model.resources import GPU, UNIT
from roomfor.model.snapshot import Snapshot
from roomfor.sources import snapshot_file
from roomfor.sources.kubernetes.reading.dump_folder import files_in_dump, gap_in_dump
from roomfor.sources.slurm.recognition import kind_of, saved_output_in

_KUBERNETES_KEYS = {"apiVersion", "kind", "items", "metadata"}
_STARTS_LIKE_KUBERNETES = re.compile(rb'\s*(\[\s*)?\{\s*"(%b)"' % "|".join(_KUBERNETES_KEYS).encode())
_YARN_KEYS = {"scheduler", "apps", "app", "node", "clusterMetrics", "clusterInfo", "RemoteException"}
_YARN_KEYS |= {"nodeLabelInfo", "container", "schedulerType"}
_CONFIG_KEYS = {"cluster_name", "provider", "available_node_types"}


class FileSource:
    """Under `serve`, the files are read again whenever one of them changes."""

    def __init__(self, paths: Sequence[str], *, user_label: str | None = None) -> None:
        self._user_label = user_label
        self._paths = tuple(dict.fromkeys(paths))
        self._last: tuple[list[int], Snapshot] | None = None

    def observe(self, *, names: bool = False) -> Snapshot:
        paths = [file for path in self._paths for file in files_in_dump(path) or saved_output_in(path) or [path]]
        changed_at = [Path(path).stat().st_mtime_ns for path in paths if os.access(path, os.R_OK)]
        if self._last is None or (self._last[0] != changed_at and "-" not in self._paths):
            self._last = changed_at, self._read(paths)
        return self._last[1]

    def close(self) -> None:
        self._last = None

    def _read(self, paths: Sequence[str]) -> Snapshot:
        gap = gap_in_dump(self._paths[0]) if len(self._paths) == 1 else None
        snapshot = read_documents([Document.read(path) for path in paths], self._user_label, gap)
        return replace(snapshot, source=", ".join(self._paths)) if any(map(files_in_dump, self._paths)) else snapshot


def read_documents(documents: Sequence[Document], user_label: str | None = None, gap: str | None = None) -> Snapshot:
    is_slurm = any(kind_of(document.data) for document in documents)
    kinds = {} if is_slurm else {_kind(document): document.name for document in documents}
    if len(kinds) > 1:
        mixed = " and ".join(f"{name} ({kind})" for kind, name in kinds.items())
        raise InputError(f"{mixed} describe different clusters. Give files of one kind.")
    if is_slurm:
        from roomfor.sources.slurm.saved import read as read_output

        snapshot = read_output(documents)
    elif "kubernetes" in kinds:
        from roomfor.sources.kubernetes.reading.saved import read as read_dump

        snapshot = read_dump(documents, user_label, gap)
    elif "yarn" in kinds:
        from roomfor.sources.yarn.saved import read as read_replies

        snapshot = read_replies(documents)
    elif len(documents) == 1:
        snapshot = snapshot_file.read(documents[0])
    else:
        snapshot = snapshot_file.read(snapshot_file.joined(documents))
    names = ", ".join(document.name for document in documents)
    for each in (*snapshot.nodes, *(node_type.new_nodes() for node_type in snapshot.node_types)):
        if each.resources.of(GPU) + each.withdrawn.of(GPU) > MAX_GPUS_PER_NODE * UNIT:
            raise InputError(f"{names}: {each.name} is over the limit of {MAX_GPUS_PER_NODE} GPUs on one node.")
    return replace(snapshot, source=snapshot.source or names)


def _kind(document: Document) -> str:
    if _STARTS_LIKE_KUBERNETES.match(document.data):  # which spares a pass over a large dump
        return "kubernetes"
    top = _top_level(document)
    if not isinstance(top, dict) or top.keys() & _KUBERNETES_KEYS:
        return "kubernetes" if isinstance(top, dict | list) else "snapshot"
    if top.keys() & _CONFIG_KEYS:
        raise InputError(f"{document.name} is a cluster config, not a cluster's state. Pass it with --config.")
    if _is_text(top.get("scheduler")):  # a snapshot names its scheduler, where a ResourceManager describes it
        return "snapshot"
    # A ResourceManager wraps its node list in an object, or gives null; a snapshot's is a plain list.
    yarn_nodes = document.is_json and top.keys() == {"nodes"} and not isinstance(document.single()["nodes"], list)
    return "yarn" if yarn_nodes or top.keys() & _YARN_KEYS else "snapshot"


def _is_text(value: object) -> bool:
    return bytes(memoryview(value)[:1]) == b'"' if isinstance(value, msgspec.Raw) else isinstance(value, str)


def _top_level(document: Document) -> object:
    if document.is_json:
        try:  # without building what is inside, which may be a gigabyte
            return msgspec.json.decode(document.data, type=dict[str, msgspec.Raw] | list[msgspec.Raw])
        except (msgspec.DecodeError, RecursionError):
            pass  # the full parser says what is wrong, and where
    return document.values[0] if document.values else document.single()
