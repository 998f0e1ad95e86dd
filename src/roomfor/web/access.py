"""Who may ask the server what."""

import base64
import binascii
import hmac
import ipaddress
from dataclasses import dataclass, field
from typing import Self

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from roomfor.clients.server_address import AGENT_TOKEN, READER_TOKEN, token_from
from roomfor.errors import InputError
from roomfor.runtime.agent import ROUTE as AGENT_ROUTE
from roomfor.web.rendering import render

_PROBES = ("/healthz", "/readyz")  # they tell nothing about the cluster, and a kubelet has no token
_STYLE_OF_A_REFUSAL = ("/static/style.css", "/static/icon.svg")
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

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        if path in _PROBES or path in _STYLE_OF_A_REFUSAL:
            return None
        variable, wanted = (
            (AGENT_TOKEN, self._tokens.agent) if path == AGENT_ROUTE else (READER_TOKEN, self._tokens.reader)
        )
        if wanted is None and path != AGENT_ROUTE:
            # Without a token, only the Host header stops a web page that has pointed its own name at loopback.
            host = headers.get("host", "")
            if is_loopback(host if host.endswith("]") else host.rsplit(":", 1)[0]):
                return None
            return _refuse(path, headers, f"Use localhost as the host name, or set {READER_TOKEN}.", 403)
        if wanted is not None and hmac.compare_digest(_offered(headers), wanted.encode()):
            return None
        message = f"Send the server's {variable} as a bearer token, or as the password with any user name."
        return _refuse(path, headers, message, 401)


def _refuse(path: str, headers: Headers, message: str, status: int) -> Response:
    """A browser gets a page, which tells nothing about the cluster."""
    challenge = {"WWW-Authenticate": 'Basic realm="roomfor"'} if status == 401 else {}
    if "text/html" in headers.get("accept", "") and not path.startswith("/api/"):
        return HTMLResponse(render("refused", message=message, asks_for_token=bool(challenge)), status, challenge)
    return JSONResponse({"error": message}, status, challenge)


def _offered(headers: Headers) -> bytes:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return credentials.strip().encode() if scheme.lower() == "bearer" else b""
    try:
        return base64.b64decode(credentials.encode()).partition(b":")[2]
    except binascii.Error:
        return b""
