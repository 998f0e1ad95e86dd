"""Who may ask the server what."""

import base64
import binascii
import hmac
import ipaddress
from dataclasses import dataclass, field
from typing import Self

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from roomfor.clients.server_address import AGENT_TOKEN, READER_TOKEN, token_from
from roomfor.errors import InputError
from roomfor.runtime.agent import ROUTE as AGENT_ROUTE

_PROBES = ("/healthz", "/readyz")  # they tell nothing about the cluster, and a kubelet has no token
_SAFETY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Tokens:
    reader: str | None = field(default=None, repr=False)
    agent: str | None = field(default=None, repr=False)

    @classmethod
    def for_host(cls, host: str) -> Self:
        tokens = cls(token_from(READER_TOKEN), token_from(AGENT_TOKEN))
        if not (tokens.reader or is_loopback(host)):
            raise InputError(
                f"Listening on {host} shows the cluster to the network, so it needs a token. "
                f"Set {READER_TOKEN}, for example to the output of `openssl rand -hex 16`."
            )
        if tokens.reader and tokens.reader == tokens.agent:
            raise InputError(f"{AGENT_TOKEN} must differ from {READER_TOKEN}, since every node holds it.")
        return tokens


class Access:
    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app, self._tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SAFETY_HEADERS)
            await send(message)

        refusal = self._refusal(scope["path"], Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send_safely)

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        if path in _PROBES:
            return None
        variable, wanted = (
            (AGENT_TOKEN, self._tokens.agent) if path == AGENT_ROUTE else (READER_TOKEN, self._tokens.reader)
        )
        if wanted is None and path != AGENT_ROUTE:
            # Without a token, only the Host header stops a web page that has pointed its own name at loopback.
            host = headers.get("host", "")
            if is_loopback(host if host.endswith("]") else host.rsplit(":", 1)[0]):
                return None
            return JSONResponse({"error": f"Use localhost as the host name, or set {READER_TOKEN}."}, 403)
        if wanted is not None and hmac.compare_digest(_offered(headers), wanted.encode()):
            return None
        message = f"Send the server's {variable} as a bearer token, or as the password with any user name."
        return JSONResponse({"error": message}, 401, {"WWW-Authenticate": 'Basic realm="roomfor"'})


def _offered(headers: Headers) -> bytes:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return credentials.strip().encode() if scheme.lower() == "bearer" else b""
    try:
        return base64.b64decode(credentials.encode()).partition(b":")[2]
    except binascii.Error:
        return b""
