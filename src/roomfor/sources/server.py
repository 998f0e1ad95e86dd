"""A running `roomfor serve` as a source, for users who have no credentials for the cluster."""

import httpx
from msgspec.structs import replace

from roomfor.clients.server_address import READER_TOKEN, ServerAddress, token_from
from roomfor.documents import Document
from roomfor.errors import InputError, SourceError
from roomfor.model.snapshot import Snapshot
from roomfor.sources import snapshot_file

_TIMEOUT_SECONDS = 10


class ServerSource:
    """`at`, in seconds since the epoch, reads the server's history instead of the present."""

    def __init__(self, url: str, at: float | None = None) -> None:
        self._address, self._at = ServerAddress.parse(url), at
        token = token_from(READER_TOKEN)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._client = httpx.Client(base_url=str(self._address), headers=headers, timeout=_TIMEOUT_SECONDS)

    def observe(self, *, names: bool = False) -> Snapshot:
        try:
            reply = self._client.get("/api/v1/snapshot", params={} if self._at is None else {"at": str(self._at)})
        except httpx.HTTPError as error:
            raise SourceError(f"Cannot reach {self._address}: {error}. Is `roomfor serve` running there?") from error
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            raise SourceError(f"{self._address} needs its token. Set {READER_TOKEN} to the value that it has.")
        if "json" not in reply.headers.get("content-type", ""):
            raise SourceError(
                f"{self._address} is not a roomfor server: it answered {reply.status_code}, without JSON."
            )
        document = Document(str(self._address), reply.content)
        if not reply.is_success:
            failure = InputError if reply.status_code == httpx.codes.BAD_REQUEST else SourceError
            raise failure(f"{self._address}: {dict(document.single()).get('error', reply.reason_phrase)}")
        snapshot = snapshot_file.read(document)
        return replace(snapshot, source=f"{snapshot.source}, through {self._address}")

    def close(self) -> None:
        self._client.close()
