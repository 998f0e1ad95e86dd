"""Requests to the API server. Replies stay bytes, for the caller to decode to just the fields that it reads."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import msgspec

from roomfor.clients.http_date import seconds_of
from roomfor.clients.kubernetes.kubeconfig import find_target
from roomfor.clients.server_address import is_this_machine
from roomfor.errors import InputError, MissingExtraError, SourceError

try:
    import httpx2
    from lightkube.config import client_adapter, models
    from lightkube.config.kubeconfig import SingleConfig
    from lightkube.core.exceptions import ConfigError
except ImportError as error:
    raise MissingExtraError("Talking to Kubernetes", "kubernetes") from error

_CONNECT_SECONDS, _REPLY_SECONDS = 10, 70  # the server itself gives a request up after 60
_ATTEMPTS = 4

Params = Mapping[str, str | int]


class ApiError(SourceError):
    """The server answered with an error: 403 not allowed, 404 absent, 409 a conflict, 410 expired, 422 invalid."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """From a kubeconfig, else the pod's account. Threads may share it. Every failure is a `RoomforError`."""

    def __init__(self, context: str | None = None, kubeconfig: str | None = None) -> None:
        self._target = find_target(context, kubeconfig)
        self.namespace = self._target.namespace
        self._http, self._lock = self._connect(), threading.Lock()
        self._open_requests, self._closed = 0, False
        self.name, self.context = self._target.name, self._target.context

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Params | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        """`path` is such as /api/v1/nodes, and `body` is sent as JSON."""
        content = None if body is None else msgspec.json.encode(body)
        with self._reply(method, path, params=params, content=content, headers={"Content-Type": content_type}) as reply:
            return reply.read()

    def clock(self) -> float | None:
        with self._reply("GET", "/version") as reply:
            return seconds_of(reply.headers.get("date"))

    def lines(self, path: str, params: Params) -> Iterator[bytes]:
        """A watch's events, as they come."""
        with self._reply("GET", path, params=params) as reply:
            unfinished = b""
            for chunk in reply.iter_bytes():  # not iter_lines, which also splits at U+2028 inside a JSON string
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                yield from filter(None, lines)

    def close(self) -> None:
        """Takes effect once no request is open: a thread that reads a closed socket would steal from its successor."""
        with self._lock:
            self._closed = True
            if not self._open_requests:
                self._http.close()

    @contextmanager
    def _counted(self) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise SourceError(f"The connection to {self.name} has been closed.")
            self._open_requests += 1
        try:
            yield
        finally:
            with self._lock:
                self._open_requests -= 1
            if self._closed:
                self.close()

    @contextmanager
    def _reply(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        try:
            with self._counted(), closing(self._send(method, path, options)) as reply:
                if not reply.is_success:
                    raise self._refusal(reply)
                yield reply
        except (httpx2.LocalProtocolError, UnicodeEncodeError):  # their messages would show the token
            raise InputError(f"The token of {self._target.origin} has characters that no token has.") from None
        except httpx2.HTTPError as error:
            cause = "it did not answer in time" if isinstance(error, httpx2.TimeoutException) else error
            advice = "Check that `kubectl get nodes` works, or choose another --context."
            raise SourceError(f"Cannot reach {self.name}: {str(cause).rstrip('.')}. {advice}") from error
        except ConfigError as error:
            raise SourceError(f"Cannot log in to {self.name}: {error}.") from error

    def _send(self, method: str, path: str, options: dict[str, Any]) -> httpx2.Response:
        """Repeats only what the server has said that it did not act on."""
        server_name = self._target.cluster.get("tls-server-name")
        extensions = {"sni_hostname": server_name} if server_name else {}
        for attempt in range(1, _ATTEMPTS + 1):
            http = self._http
            reply = http.send(http.build_request(method, path, extensions=extensions, **options), stream=True)
            expired = reply.status_code == 401 and attempt == 1 and self._target.user.get("exec")
            if attempt == _ATTEMPTS or not (expired or reply.status_code == 429):
                break
            reply.close()
            if not expired:
                time.sleep(attempt)
                continue
            with self._lock:  # the old connections are left to the watches that still read them
                self._http = self._connect() if self._http is http else self._http
        return reply

    def _connect(self) -> httpx2.Client:
        target = self._target
        try:
            cluster = msgspec.convert(target.cluster, models.Cluster)
            user = msgspec.convert(target.credentials(), models.User)
            timeout = httpx2.Timeout(_REPLY_SECONDS, connect=_CONNECT_SECONDS)
            is_remote = not is_this_machine(httpx2.URL(cluster.server).host)  # as in kubectl
            parameters = client_adapter.ConnectionParams(timeout, is_remote, proxy=target.cluster.get("proxy-url"))
            http = client_adapter.Client(SingleConfig("", models.Context(""), cluster, user), parameters)
        except (ConfigError, OSError, ValueError, LookupError, TypeError, AttributeError, httpx2.InvalidURL) as error:
            cause = f"a certificate or key cannot be read ({error.strerror})" if isinstance(error, OSError) else error
            raise InputError(f"Cannot use {target.origin} of the kubeconfig: {cause}.") from error
        groups = [("Impersonate-Group", group) for group in target.user.get("as-groups") or ()]
        acting = [("Impersonate-User", target.user["as"]), *groups] if target.user.get("as") else []
        http.headers = httpx2.Headers([("User-Agent", "roomfor"), ("Accept-Encoding", "gzip"), *acting])
        return http

    def _refusal(self, reply: httpx2.Response) -> ApiError:
        try:
            said = str(msgspec.json.decode(reply.read())["message"])
        except (ValueError, LookupError, TypeError):
            said = f"HTTP {reply.status_code} {reply.reason_phrase} for {reply.url.path}"
        if reply.status_code == 401:
            said = "the credentials are wrong or have expired. Log in again"
        return ApiError(reply.status_code, f"{self.name} refused: {said.rstrip('.')}.")
