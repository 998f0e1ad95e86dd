"""`kubectl get -o json|yaml` output, and the API's own replies, from files."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct

from roomfor.documents import Document, too_deep
from roomfor.errors import InputError
from roomfor.model.snapshot import Snapshot
from roomfor.sources.kubernetes.objects import core
from roomfor.sources.kubernetes.reading.inventory import (
    ANY_OTHER,
    EVENT,
    KINDS,
    KUEUE_WORKLOAD,
    NODE,
    POD,
    QUOTA,
    Inventory,
    Kind,
)
from roomfor.sources.kubernetes.reading.unreadable import Unreadable, read_item, set_aside_unreadable
from roomfor.sources.kubernetes.reduce import snapshot_of

_COMMAND = "kubectl get nodes,pods,resourcequotas -A -o json"
_BETWEEN_VALUES = re.compile(rb"(?<=[}\]])\r?\n+(?=[{\[])")  # as `>>` and `jq` leave them
_NAMED = {(kind.name.lower(), group): kind for kind in reversed(KINDS) for group in (kind.group, None)}
_FORMER_GROUPS = {"extensions": "apps"}
# Lists from the API, and tools that save them, leave `kind` out of the items.
_TELLTALES = {
    POD: {"containers", "nodeName", "containerStatuses", "podIP", "hostIP", "qosClass"},
    NODE: {"allocatable", "capacity", "nodeInfo", "podCIDR", "unschedulable", "taints"},
    QUOTA: {"hard"},
}


class _Paging(Struct):
    more: str | None = msgspec.field(name="continue", default=None)


class _Top(Struct):
    """A list, or one object."""

    kind: str | None = None
    items: list[Raw] | msgspec.UnsetType | None = msgspec.UNSET
    metadata: _Paging | None = None
    message: Any = None
    version: Any = msgspec.field(name="apiVersion", default=None)


class _Outline(Struct):
    kind: str | None = None
    spec: dict[str, Raw] | None = None
    status: dict[str, Raw] | str | None = None
    items: list[Raw] | None = None
    api_version: Raw = Raw()
    version: str | None = msgspec.field(name="apiVersion", default=None)


class _LikelyPod(core.Pod, frozen=True):
    snake_case: Any = msgspec.field(name="api_version", default=msgspec.UNSET)


def read(documents: Sequence[Document], user_label: str | None = None, gap: str | None = None) -> Snapshot:
    """`gap` says that pods are missing, where the files themselves cannot show that."""
    dump = _Dump()
    for document in documents:
        dump.add(document)
    inventory = Inventory(
        {kind: [each for each in kept.values() if each] for kind, kept in dump.kept.items()},
        unread=frozenset(kind for kind, kept in dump.kept.items() if not kept and kind not in dump.listed),
        is_dump=True,
        user_label=user_label,
    )
    read_items = [item for kept in dump.kept.values() for item in kept.values()]
    if all(isinstance(item, Unreadable) for item in read_items):
        names = ", ".join(document.name for document in documents)
        if read_items:
            raise InputError(f"{names}: {read_items[0].title}: {read_items[0].cause}. Save it again with: {_COMMAND}")
        raise InputError(f"{names} holds no nodes, pods or quotas. Save them with: {_COMMAND}")
    set_aside_unreadable(inventory)
    if not inventory.nodes:
        inventory.warnings.append(f"The input has no nodes, so what fits cannot be told. Save them too: {_COMMAND}")
    elif doubt := _unsaved_pods(inventory):
        inventory.all_pods = False
        inventory.warnings.append(f"{doubt}. To include all pods: {_COMMAND}")
    for missing in filter(None, (gap, *dump.gaps)):
        inventory.all_pods = False
        inventory.warnings.append(missing)
    # A dump does not say when it was made, so ages run to the last moment that it mentions.
    moments = [node.seen_at for node in inventory.nodes] + [pod.created_at for pod in inventory.pods]
    moments += [core.seconds(each.metadata.creation_timestamp) for _, each in inventory.workloads]
    moments += [core.seconds(event.last_timestamp) for event in inventory.kept[EVENT]]
    for workload in inventory.kept[KUEUE_WORKLOAD]:
        changes = (each.last_transition_time for each in workload.status.conditions)
        moments += map(core.seconds, (workload.metadata.creation_timestamp, *changes))
    return snapshot_of(inventory, max(filter(None, moments), default=0))


def _unsaved_pods(inventory: Inventory) -> str | None:
    """A real cluster runs pods of its own, so a dump that has one namespace's at most was made without -A."""
    namespaces = {pod.namespace for pod in inventory.pods}
    has_kubelets = any(node.has_kubelet for node in inventory.nodes)
    only_nodes = not any(inventory.has(kind) for kind in KINDS if kind.namespaced)
    if not namespaces and (has_kubelets or only_nodes):
        return "The input has no pods, so every node looks empty"
    if has_kubelets and len(namespaces) == 1 and namespaces != {"kube-system"}:
        return f"The input has only the pods of the namespace {min(namespaces)}, so less may be free than it seems"
    return None


class _Dump:
    """An object that comes twice counts once, as it was last seen."""

    def __init__(self) -> None:
        self.kept: dict[Kind, dict[tuple[str, str], Any]] = {kind: {} for kind in KINDS}
        self.gaps: list[str] = []
        self._length = 0  # of the list that is being read
        self._last_was_a_pod = True  # kinds come in runs, so the next item is probably of the same
        self.listed: set[Kind | None] = set()  # the kinds of the API's own lists, which say so even when empty

    def add(self, document: Document) -> None:
        number = 0
        try:
            for data in _as_json(document):
                for implied, item in self._items(document, data):
                    number += 1
                    self._add(item, implied)
        except RecursionError as error:
            raise too_deep(document.name) from error
        except (ValueError, TypeError) as error:
            if self.gaps and number == self._length:  # the item in which the file breaks off
                return
            raise _bad_item(document, number, error) from error

    def _items(self, document: Document, data: bytes) -> Iterator[tuple[str, Raw]]:
        try:
            top: _Top | list[Raw] = msgspec.json.decode(data, type=_Top | list[Raw])
        except msgspec.ValidationError as error:
            raise InputError(f"{document.name} is not `kubectl get` output: {error}.") from error
        except (msgspec.DecodeError, RecursionError):
            if len(parts := _BETWEEN_VALUES.split(data)) == 1:
                _ = document.values  # the full parser says what is wrong, and on which line
                raise
            for part in parts:
                yield from self._items(Document(document.name, part), part)
            return
        if isinstance(top, list):
            yield from (("", item) for item in top)
        elif top.kind == "Status":
            raise InputError(f"{document.name} holds an error from the API server: {top.message}")
        elif top.items is msgspec.UNSET:
            yield "", Raw(data)
        else:
            if top.metadata and top.metadata.more:
                self.gaps.append(f"{document.name} is one page of a longer list, so nodes or pods may be missing.")
            # YAML that is cut short is still YAML. kubectl sorts the keys, so it writes `kind` after the items.
            if top.version and not top.kind and not document.is_json:
                self.gaps.append(
                    f"{document.name} seems to be cut short: it lacks the `kind: List` with which kubectl ends. "
                    "Nodes or pods may be missing, so save it again."
                )
            self._length = len(top.items or ())
            self.listed.add(_NAMED.get(((top.kind or "").removesuffix("List").lower(), None)))
            yield from (((top.kind or "").removesuffix("List"), item) for item in top.items or ())

    def _add(self, item: Raw, implied: str) -> None:
        if self._last_was_a_pod and (pod := _as_pod(item, implied)):
            with suppress(ValueError):  # it is then named below
                self.kept[POD][pod.metadata.namespace, pod.metadata.name] = POD.keep(pod)
                return
        outline = msgspec.json.decode(item, type=_Outline)
        for inner in outline.items or ():  # `jq -s` puts whole lists in an array
            self._add(inner, (outline.kind or "").removesuffix("List"))
        if outline.items is None and (kind := _kind(outline, implied)):
            key, read = read_item(item, kind)
            self.kept[kind][key] = read
            self._last_was_a_pod = kind is POD
        if outline.items is None and outline.kind and outline.status and b"is forbidden: " in bytes(item):
            (namespace, name), refused = read_item(item, ANY_OTHER)
            self.kept[ANY_OTHER][namespace, f"{outline.kind}/{name}"] = refused


def _as_pod(item: Raw, implied: str) -> core.Pod | None:
    """Nearly every item is a well-formed pod, which is then read just once."""
    try:
        pod = msgspec.json.decode(item, type=_LikelyPod)
    except msgspec.ValidationError:
        return None
    kind = pod.kind or implied or (POD.name if pod.spec.containers else "")
    return pod if kind == POD.name and pod.snake_case is msgspec.UNSET else None


def _as_json(document: Document) -> list[bytes]:
    if document.is_json:
        return [document.data]
    values = [msgspec.json.encode(value) for value in document.values]
    if repeated := next((key for key in document.repeated_keys if key.startswith(("'items'", "'kind'"))), None):
        raise InputError(f"{document.name} repeats {repeated}. Put a line of --- between two commands' output.")
    return values


def _kind(outline: _Outline, implied: str) -> Kind | None:
    """None for kinds that have no bearing on room, such as the Services of `kubectl get all`."""
    if outline.api_version:
        raise ValueError("its keys are in snake_case, as the Python client prints them")
    if name := outline.kind or implied:
        if not (name.isascii() and name.isalnum()):
            raise ValueError(f"{name!r:.60} cannot be a `kind`")
        # Kinds of several groups share a name: Volcano has a Job too.
        group = outline.version.rpartition("/")[0] if outline.version else ""
        return _NAMED.get((name.lower(), _FORMER_GROUPS.get(group, group) or None))
    keys = {*(outline.spec or ()), *(outline.status or ())}
    if found := next((kind for kind, telltales in _TELLTALES.items() if keys & telltales), None):
        return found
    raise ValueError("it has no `kind`, and looks like no pod, node or quota")


def _bad_item(document: Document, number: int, error: Exception) -> InputError:
    cause = str(error).replace(" - at `$.", " at `")
    return InputError(f"{document.name}, item {max(number, 1):,}: {cause}. Save it again with: {_COMMAND}")
