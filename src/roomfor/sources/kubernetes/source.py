"""A running Kubernetes cluster as a source, as far as the user's rights let it be seen."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus

import msgspec
from msgspec.structs import replace

from roomfor.clients.kubernetes.client import ApiError, Client
from roomfor.errors import InputError, SourceError
from roomfor.model.snapshot import Snapshot
from roomfor.sources.kubernetes.reading.inventory import (
    AUTOSCALER_STATUS,
    EVENTS,
    KINDS,
    LIMIT_RANGE,
    LIVE_KINDS,
    NAMESPACE,
    NODE,
    POD,
    QUOTA,
    WORKLOADS,
    Inventory,
    Kind,
)
from roomfor.sources.kubernetes.reading.mirror import Mirror
from roomfor.sources.kubernetes.reading.unreadable import set_aside_unreadable
from roomfor.sources.kubernetes.reduce import snapshot_of
from roomfor.spelling import near_spelling

_NAMESPACE_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_MOST_NAMESPACES_TRIED = 100
_MOST_WATCHES = 50  # each holds one of the client's 100 connections; other collections are listed every time
_RIGHTS_SECONDS = 300  # how long a refusal is believed, and so is the list of what the server has
_ABOUT_REFUSALS = (QUOTA, LIMIT_RANGE, *WORKLOADS, *EVENTS)


class KubernetesSource:
    def __init__(
        self,
        context: str | None = None,
        kubeconfig: str | None = None,
        namespaces: Sequence[str] = (),
        *,
        user_label: str | None = None,
    ):
        if wrong := [name for name in namespaces if not _NAMESPACE_NAME.fullmatch(name)]:
            raise InputError(f"'{wrong[0]}' cannot be a namespace's name. Repeat -n to name several.")
        self._client, self._namespaces = Client(context, kubeconfig), tuple(dict.fromkeys(namespaces))
        self._view: _View | None = None
        self._user_label = user_label

    def observe(self, *, names: bool = False) -> Snapshot:
        inventory, now = self.inventory(), time.time()
        snapshot = snapshot_of(inventory, now)
        cluster = replace(snapshot.kubernetes, context=self._client.context)
        return replace(snapshot, source=self._client.name, taken_at=now, kubernetes=cluster)

    def inventory(self) -> Inventory:
        """The first call only lists. A second shows that more will follow, and starts the watches."""
        if self._view is None or not self._view.refresh():
            view = _View(self._client, self._namespaces)
            self._close_view()
            self._view = view
        inventory = self._view.inventory(self._user_label)
        set_aside_unreadable(inventory)
        return inventory

    def close(self) -> None:
        self._close_view()
        self._client.close()

    def _close_view(self) -> None:
        for mirrors in self._view.mirrors.values() if self._view else ():
            for mirror in mirrors.values():
                mirror.close()


class _View:
    """Each kind is read across the cluster where that is allowed, and otherwise namespace by namespace."""

    def __init__(self, client: Client, asked: tuple[str, ...]) -> None:
        self._client, self._asked, self._made_at = client, asked, time.monotonic()
        self._refused = False
        self.mirrors: dict[Kind, dict[str | None, Mirror]] = {}
        self._versions = _served(client)
        for kind in self._versions:
            try:
                self.mirrors[kind] = self._allowed(kind, [None])
                if kind.namespaced and not self.mirrors[kind]:
                    self.mirrors[kind] = self._allowed(kind, self._namespaces_to_try(kind))
            except ApiError as error:
                # A group's version need not have all its kinds: Kueue's v1beta1 had no Cohort at first.
                if error.status != HTTPStatus.NOT_FOUND or not kind.group:
                    raise
        if not (self.mirrors[POD] or self.mirrors[NODE]):
            raise SourceError(
                f"{client.name} allows you to list neither nodes nor pods. "
                "Name a namespace that you may read with -n, or ask for the `view` role in one."
            )
        known = self._known_namespaces()
        if unknown := [name for name in asked if known and name not in known]:
            raise InputError(f"{client.name} has no namespace '{unknown[0]}'.{near_spelling(unknown[0], known)}")

    def refresh(self) -> bool:
        """False if the rights, or the kinds that the server has, may have changed."""
        # A watch is as silent on a quiet cluster as on a frozen server, so a reading counts only once that answers.
        with suppress(ApiError):
            self._client.clock()
        if time.monotonic() - self._made_at > _RIGHTS_SECONDS:
            if self._refused or _served(self._client) != self._versions:
                return False
            self._made_at = time.monotonic()
        every = (mirror for mirrors in self.mirrors.values() for mirror in mirrors.values())
        return all(_refreshed(mirror, watch=number < _MOST_WATCHES) for number, mirror in enumerate(every))

    def inventory(self, user_label: str | None) -> Inventory:
        kept = {kind: [each for one in self.mirrors.get(kind, {}).values() for each in one.values()] for kind in KINDS}
        readable = [name for name in self.mirrors[POD] if name]
        return Inventory(
            kept,
            frozenset(self._asked or readable),
            None in self.mirrors[POD],
            self._warnings(readable),
            frozenset(kind for kind, mirrors in self.mirrors.items() if not mirrors),
            user_label=user_label,
        )

    def _warnings(self, readable: list[str]) -> list[str]:
        warnings = []
        if not self.mirrors[NODE]:
            warnings.append("You may not list nodes, so what the cluster has, and what fits, cannot be told.")
        if None not in self.mirrors[POD]:
            seen = f"pods only in {', '.join(readable)} (name others with -n)" if readable else "no pods"
            warnings.append(f"You may list {seen}. Pods that cannot be seen use the nodes too, so less may be free.")
            warnings += [f"You may not list pods in {name}." for name in self._asked if name not in readable]
        # Most clusters have no Cluster Autoscaler. Where there are signs of one, the answers say what is not known.
        told_elsewhere = (NAMESPACE, NODE, POD, AUTOSCALER_STATUS)
        hidden = [kind for kind, mirrors in self.mirrors.items() if not mirrors and kind not in told_elsewhere]
        if names := [kind.plural for kind in hidden if kind in _ABOUT_REFUSALS]:
            warnings.append(
                f"You may not list {', '.join(dict.fromkeys(names))}, so pods that a quota refuses may be missed."
            )
        if names := [kind.plural for kind in hidden if kind not in _ABOUT_REFUSALS]:
            warnings.append(
                f"You may not list {', '.join(dict.fromkeys(names))}, so answers do not take them into account."
            )
        return warnings

    def _allowed(self, kind: Kind, namespaces: Sequence[str | None]) -> dict[str | None, Mirror]:
        mirrors = {namespace: Mirror(self._client, kind, self._versions[kind], namespace) for namespace in namespaces}
        allowed = {namespace: mirror for namespace, mirror in mirrors.items() if _refreshed(mirror, watch=False)}
        self._refused |= len(allowed) < len(mirrors)
        return allowed

    def _namespaces_to_try(self, kind: Kind) -> Sequence[str | None]:
        if kind == AUTOSCALER_STATUS:
            return ["kube-system"]
        if self._asked:
            return self._asked
        if kind != POD and None not in self.mirrors[POD]:
            return list(self.mirrors[POD])
        return list(dict.fromkeys([self._client.namespace, *self._known_namespaces()]))[:_MOST_NAMESPACES_TRIED]

    def _known_namespaces(self) -> list[str]:
        return [each.metadata.name for mirror in self.mirrors[NAMESPACE].values() for each in mirror.values()]


class _Version(msgspec.Struct):
    version: str


class _Group(msgspec.Struct):
    name: str
    versions: list[_Version]


class _Groups(msgspec.Struct):
    groups: list[_Group]


def _served(client: Client) -> dict[Kind, str]:
    """The version in which to read each kind. Listing one that is not installed would be refused as forbidden."""
    try:
        groups = msgspec.json.decode(client.request("GET", "/apis"), type=_Groups).groups
    except msgspec.DecodeError as error:
        raise SourceError(f"{client.name} sent no list of its APIs: {error}.") from error
    served = {("", "v1"), *((group.name, version.version) for group in groups for version in group.versions)}
    names = {"", *(group.name for group in groups)}
    needed = (kind for kind in LIVE_KINDS if kind.needed_with in names)
    return {kind: version for kind in needed for version in reversed(kind.versions) if (kind.group, version) in served}


def _refreshed(mirror: Mirror, watch: bool) -> bool:
    """False if it is forbidden."""
    try:
        mirror.refresh(watch)
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        return False
    return True
