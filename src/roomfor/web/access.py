"""Who may ask the server what."""

import base64
import binascii
import hmac
import logging
from dataclasses import dataclass, field
from typing import Self

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from roomfor.clients.server_address import AGENT_TOKEN, READER_TOKEN, is_loopback, token_from
from roomfor.errors import InputError, RoomforError
from roomfor.runtime.agent import ROUTE as AGENT_ROUTE
from roomfor.web.peers import Peers
from roomfor.web.rendering import render
from roomfor.web.tenants import Tenants

_PROBES = ("/healthz", "/readyz")  # they tell nothing about the cluster, and a kubelet has no token
_METRICS = "/metrics"  # they name no job or user, and Prometheus runs under an account of its own
_STYLE_OF_A_REFUSAL = ("/static/style.css", "/static/icon.svg")
_SAFETY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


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
    def __init__(self, app: ASGIApp, tokens: Tokens, peers: Peers, tenants: Tenants | None = None) -> None:
        self._app, self._tokens, self._peers, self._tenants = app, tokens, peers, tenants

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SAFETY_HEADERS)
            await send(message)

        refusal = await self._refusal(scope)
        app = self._app if refusal is None else await self._for_a_tenant(scope) or refusal
        await app(scope, receive, send_safely)

    async def _for_a_tenant(self, scope: Scope) -> ASGIApp | None:
        token = _offered(Headers(scope=scope))
        if self._tenants is None or scope["path"] == AGENT_ROUTE or not (token and token.isascii()):
            return None
        try:
            return await self._tenants.app_for(token.decode())
        except RoomforError as error:
            logging.getLogger("roomfor").warning("A Kubernetes token could not be checked: %s", error)
            return _refuse(scope, "Your token cannot be checked", "The server cannot ask Kubernetes just now.", 503)

    async def _refusal(self, scope: Scope) -> Response | None:
        path, headers = scope["path"], Headers(scope=scope)
        if path in _PROBES or path in _STYLE_OF_A_REFUSAL:
            return None
        variable, wanted = (
            (AGENT_TOKEN, self._tokens.agent) if path == AGENT_ROUTE else (READER_TOKEN, self._tokens.reader)
        )
        if wanted is None and path != AGENT_ROUTE:
            return await self._refusal_without_a_token(scope, headers)
        if wanted is not None and hmac.compare_digest(_offered(headers), wanted.encode()):
            return None
        message = f"Send the server's {variable} as a bearer token, or as the password with any user name."
        if self._tenants:
            message += " A Kubernetes token that may list pods in a namespace does too."
        return _refuse(scope, "This dashboard needs its token", message, 401)

    async def _refusal_without_a_token(self, scope: Scope, headers: Headers) -> Response | None:
        # Only the Host header stops a web page, in the owner's own browser, that has pointed its name at loopback.
        host = headers.get("host", "")
        if not is_loopback(host if host.endswith("]") else host.rsplit(":", 1)[0]):
            message = f"Use localhost as the host name, or set {READER_TOKEN}."
            return _refuse(scope, "This dashboard does not answer to that name", message, 403)
        if scope["path"] == _METRICS or await self._peers.is_owner(scope["client"], scope["server"]):
            return None
        message = (
            "This server answers only the account that started it. To share it, its owner starts it with "
            f"{READER_TOKEN} set, for example to the output of `openssl rand -hex 16`, and gives you that token."
        )
        return _refuse(scope, "This dashboard is not shared", message, 403)


def _refuse(scope: Scope, title: str, message: str, status: int) -> Response:
    """A browser gets a page, which tells nothing about the cluster."""
    headers = Headers(scope=scope)
    # A page's own refresh is not challenged, or it would hang behind the browser's prompt and look like an outage.
    challenge = (
        {"WWW-Authenticate": 'Basic realm="roomfor"'} if status == 401 and "x-requested-with" not in headers else {}
    )
    if "text/html" in headers.get("accept", "") and not scope["path"].startswith("/api/"):
        page = render("refused", title=title, message=message, asks_for_token=bool(challenge))
        return HTMLResponse(page, status, challenge)
    return JSONResponse({"error": message}, status, challenge)


def _offered(headers: Headers) -> bytes:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return credentials.strip().encode() if scheme.lower() == "bearer" else b""
    try:
        return base64.b64decode(credentials.encode()).partition(b":")[2]
    except binascii.Error:
        return b""
