"""A running `roomfor serve` as a source, for users who have no credentials for the cluster."""

from typing import TypeVar

import httpx
import msgspec
from msgspec.structs import replace

from roomfor.clients.http_date import seconds_of
from roomfor.clients.server_address import READER_TOKEN, ServerAddress, token_from, without_proxy
from roomfor.documents import Document
from roomfor.errors import InputError, SourceError
from roomfor.model.snapshot import Snapshot
from roomfor.sources import snapshot_file

_TIMEOUT_SECONDS = 10
_QUESTION_TIMEOUT_SECONDS = 60  # the server works the answer out, perhaps from an old snapshot
_ANSWER_VERSION = 1

Reply = TypeVar("Reply")


class _Versioned(msgspec.Struct):
    version: int


class ServerSource:
    """`at`, in seconds since the epoch, reads the server's history instead of the present."""

    def __init__(self, url: str, at: float | None = None) -> None:
        self._address, self._at = ServerAddress.parse(url), at
        token = token_from(READER_TOKEN)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._client = httpx.Client(
            base_url=str(self._address), headers=headers, mounts=without_proxy(self._address.host)
        )

    def observe(self, *, names: bool = False) -> Snapshot:
        document = self._document(self._get("snapshot", _TIMEOUT_SECONDS, {"at": self._at}))
        # An older server leaves out what its oldest clients cannot read, so its snapshot would give wrong answers.
        self._check_version(document, snapshot_file.FORMAT_VERSION)
        snapshot = snapshot_file.read(document)
        return replace(snapshot, source=f"{snapshot.source}, through {self._address}")

    def ask(self, route: str, kind: type[Reply], **parameters: object) -> Reply:
        """What only the server knows."""
        document = self._document(self._get(route, _QUESTION_TIMEOUT_SECONDS, parameters))
        self._check_version(document, _ANSWER_VERSION)
        try:
            return msgspec.json.decode(document.data, type=kind)
        except msgspec.DecodeError as error:
            raise SourceError(f"{self._address} gave an answer that this roomfor cannot read: {error}.") from error

    def clock(self) -> float | None:
        return seconds_of(self._get("status", _TIMEOUT_SECONDS, {}).headers.get("date"))

    def close(self) -> None:
        self._client.close()

    def _get(self, route: str, timeout: float, parameters: dict[str, object]) -> httpx.Response:
        given = {name: str(value) for name, value in parameters.items() if value is not None}
        try:
            reply = self._client.get(f"/api/v1/{route}", params=given, timeout=timeout)
        except httpx.HTTPError as error:
            raise SourceError(f"Cannot reach {self._address}: {error}. Is `roomfor serve` running there?") from error
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            raise SourceError(f"{self._address} needs its token. Set {READER_TOKEN} to the value that it has.")
        if "json" not in reply.headers.get("content-type", ""):
            raise SourceError(
                f"{self._address} is not a roomfor server: it answered {reply.status_code}, without JSON."
            )
        return reply

    def _document(self, reply: httpx.Response) -> Document:
        document = Document(str(self._address), reply.content)
        if reply.status_code == httpx.codes.NOT_FOUND:
            raise SourceError(f"{self._address} has no {reply.url.path}. If it is a roomfor server, upgrade it.")
        if not reply.is_success:
            failure = InputError if reply.status_code == httpx.codes.BAD_REQUEST else SourceError
            raise failure(f"{self._address}: {dict(document.single()).get('error', reply.reason_phrase)}")
        return document

    def _check_version(self, document: Document, wanted: int) -> None:
        try:
            version = msgspec.json.decode(document.data, type=_Versioned).version
        except msgspec.DecodeError as error:
            raise SourceError(f"{self._address} is not a roomfor server: {error}.") from error
        if version < wanted:
            raise SourceError(f"{self._address} runs an older roomfor than this one. Upgrade the server.")
        if version > wanted:
            raise SourceError(f"{self._address} runs a newer roomfor than this one. Upgrade roomfor here.")
