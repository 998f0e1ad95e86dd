"""A local copy of one collection of objects: listed in pages, then kept fresh by a watch."""

import threading
import time
from http import HTTPStatus
from typing import Any

import msgspec
from msgspec import Raw, Struct

from roomfor.clients.kubernetes.client import ApiError, Client
from roomfor.errors import RoomforError, SourceError
from roomfor.sources.kubernetes.reading.inventory import Kind
from roomfor.sources.kubernetes.reading.unreadable import read_item

PAGE_SIZE = 500
_LIST_ATTEMPTS = 3
_WATCH_SECONDS = 50  # below the client's time-out, so that silence means a lost connection


class _Position(Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(name="continue", default="")


class _Page(Struct):
    metadata: _Position
    items: list[Raw] | None = None


class _Change(Struct):
    type: str
    object: Raw


class Mirror:
    """A watch that fails, or whose version has expired, just ends. The next `refresh` then lists afresh."""

    def __init__(self, client: Client, kind: Kind, version: str, namespace: str | None = None) -> None:
        self._client, self._kind = client, kind
        api = f"/apis/{kind.group}/{version}" if kind.group else f"/api/{version}"
        self._path = f"{api}{f'/namespaces/{namespace}' if namespace else ''}/{kind.plural}"
        self._kept: dict[tuple[str, str], Any] = {}
        self._watcher: threading.Thread | None = None
        self._closed = False

    def refresh(self, watch: bool) -> None:
        if self._watcher and self._watcher.is_alive():
            return
        try:
            version = self._list()
        except ValueError as error:
            raise SourceError(f"{self._client.name} sent no list of {self._kind.plural}: {error}.") from error
        if watch:
            self._watcher = threading.Thread(target=self._watch, args=(version,), name=self._path, daemon=True)
            self._watcher.start()

    def values(self) -> list[Any]:
        return [each for each in self._kept.copy().values() if each]  # a copy is atomic, and iteration is not

    def close(self) -> None:
        self._closed = True

    def _list(self, attempts: int = _LIST_ATTEMPTS) -> str:
        kept: dict[tuple[str, str], Any] = {}
        params: dict[str, str | int] = {"fieldSelector": self._kind.only, "limit": PAGE_SIZE}
        while True:
            try:
                page = msgspec.json.decode(self._client.request("GET", self._path, params=params), type=_Page)
            except ApiError as error:
                if error.status == HTTPStatus.GONE and attempts > 1:  # the first pages' version has expired
                    return self._list(attempts - 1)
                raise
            for item in page.items or ():
                self._apply("ADDED", item, kept)
            if not page.metadata.next_page:
                self._kept = kept
                return page.metadata.resource_version
            params["continue"] = page.metadata.next_page

    def _watch(self, version: str) -> None:
        params = {"fieldSelector": self._kind.only, "watch": "true", "allowWatchBookmarks": "true"}
        try:
            while not self._closed:
                began = time.monotonic()
                this_time = {**params, "resourceVersion": version, "timeoutSeconds": str(_WATCH_SECONDS)}
                for line in self._client.lines(self._path, this_time):
                    change = msgspec.json.decode(line, type=_Change)
                    if change.type == "ERROR" or self._closed:
                        return
                    if change.type != "BOOKMARK":
                        self._apply(change.type, change.object, self._kept)
                    version = msgspec.json.decode(change.object, type=_Page).metadata.resource_version
                if time.monotonic() - began < 1:  # something on the way cuts watches short
                    return
        except (RoomforError, ValueError):
            return  # if the cause lasts, the next list reports it

    def _apply(self, change: str, item: Raw, kept: dict[tuple[str, str], Any]) -> None:
        key, read = read_item(item, self._kind)
        if change == "DELETED":
            kept.pop(key, None)
        else:
            kept[key] = read
