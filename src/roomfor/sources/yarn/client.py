"""HTTP to whichever ResourceManager is active."""

import base64
import ssl
import time
from collections.abc import Generator, Mapping, Sequence

import httpx

from roomfor.clients.http_date import seconds_of
from roomfor.clients.server_address import split_urls, without_proxy
from roomfor.documents import Document
from roomfor.errors import InputError, MissingExtraError, SourceError
from roomfor.masking import without_credentials
from roomfor.sources.yarn.replies import Reply, decode

CONNECT_SECONDS = 5.0
SILENCE_SECONDS = 20.0
REPLY_SECONDS = 120.0
MAX_REPLY_BYTES = 2**30

_API = "/ws/v1/cluster"
_MOST_REDIRECTS = 3


class Client:
    def __init__(self, urls: Sequence[str], user: str | None, ca: str | None, kerberos: bool) -> None:
        self._bases = [_base(url.strip()) for written in urls for url in split_urls(written) if url.strip()]
        if not self._bases:
            raise InputError("--yarn needs a URL such as http://rm.example.com:8088.")
        self._active = self._bases[0]
        self._kerberos = kerberos
        self._identity = {"user.name": user} if user else {}
        try:
            trust = ssl.create_default_context(cafile=ca)
        except OSError as error:
            cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(f"Cannot use --yarn-ca {ca}: {cause}.") from error
        self._http = httpx.Client(
            headers={"Accept": "application/json"},
            verify=trust,
            mounts=without_proxy(*(base.host for base in self._bases)),
            auth=_Negotiate() if kerberos else None,
            timeout=httpx.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
        )

    @property
    def address(self) -> str:
        return _shown(self._active)

    def clock(self) -> float | None:
        return seconds_of(self._fetch(httpx.URL(f"{self._active}{_API}/info"))[0].headers.get("date"))

    def close(self) -> None:
        self._http.close()

    def find_active(self, path: str) -> Reply:
        """Ask each in turn, beginning with the one that last answered."""
        failures = []
        for base in dict.fromkeys([self._active, *self._bases]):
            self._active = base
            try:
                reply, info = self.get(path), self.get("info").cluster_info
                # A standby that answers in place of redirecting would pass for an empty cluster.
                if info is None or info.ha_state == "ACTIVE":
                    return reply
                failures.append(f"{self.address} is not the active ResourceManager: it is {info.ha_state}.")
            except SourceError as error:
                failures.append(str(error))
        raise SourceError("\n".join(dict.fromkeys(failures)))

    def get(self, path: str, query: Mapping[str, str] | None = None) -> Reply:
        for _ in range(_MOST_REDIRECTS):
            url = httpx.URL(f"{self._active}{_API}/{path}", params={**(query or {}), **self._identity})
            response, body = self._fetch(url)
            # Before Hadoop 2.7, a standby points to the active one with Refresh.
            target = response.headers.get("Location") if response.is_redirect else None
            target = target or response.headers.get("Refresh", "").partition("url=")[2]
            if not target or body.startswith(b"Can not find any active RM"):
                return self._read(response, body, path)
            self._active = self._redirected(url, target)
        raise SourceError(f"The ResourceManagers redirect to each other, last to {self.address}. None is active.")

    def _fetch(self, url: httpx.URL) -> tuple[httpx.Response, bytes]:
        deadline, body = time.monotonic() + REPLY_SECONDS, bytearray()
        try:
            with self._http.stream("GET", url) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise SourceError(f"{self.address} sent over the limit of {MAX_REPLY_BYTES >> 20:,} MiB.")
                    if time.monotonic() > deadline:
                        raise SourceError(f"{self.address} did not finish its reply in {REPLY_SECONDS:g} s.")
            return response, bytes(body)
        except httpx.HTTPError as error:
            raise SourceError(
                f"Cannot read the ResourceManager at {self.address}: {_cause(error, bool(body))}."
            ) from error

    def _redirected(self, url: httpx.URL, target: str) -> httpx.URL:
        try:
            found = url.join(target)
        except httpx.InvalidURL as error:
            raise SourceError(f"{self.address} redirects to an address that is not a URL.") from error
        if _API not in found.path:
            raise SourceError(
                f"{self.address} redirects to {_shown(found)}, which seems to be a login page. "
                "Give the ResourceManager's own address, or try --yarn-kerberos."
            )
        if found.scheme not in ("https", url.scheme):
            raise SourceError(f"{self.address} redirects to {_shown(found)}, without TLS. Give that URL to accept it.")
        return found.copy_with(path=found.path.partition(_API)[0], query=None, fragment=None)

    def _read(self, response: httpx.Response, body: bytes, path: str) -> Reply:
        where = f"{self.address}{_API}/{path}"
        if body.startswith((b"Can not find any active RM", b"This is standby RM")):
            raise SourceError(f"{self.address} is a standby, and knows of no active ResourceManager.")
        if response.status_code in (401, 403):
            if self._kerberos:
                advice = "Check your ticket with klist, and that the URL has the host name of the server's principal"
            elif "negotiate" in response.headers.get("WWW-Authenticate", "").lower():
                advice = "It wants Kerberos: run kinit and add --yarn-kerberos"
            else:
                advice = "Name a user who may read it with --yarn-user"
            raise SourceError(f"{where} refused the request (HTTP {response.status_code}). {advice}.")
        if not response.is_success:
            advice = " Is that the ResourceManager's web address?" if response.status_code == 404 else ""
            raise SourceError(f"{where} answered HTTP {response.status_code} {response.reason_phrase}.{advice}")
        document = Document(where, body)
        if not document.is_json:
            start = body.lstrip()[:200].lower()
            found = "a web page, such as a login page" if b"html" in start else "XML" if start[:1] == b"<" else "text"
            raise SourceError(
                f"{where} answered with {found if start else 'nothing'}, not JSON. "
                "Give the ResourceManager's own address, or a proxy that passes the Accept header on."
            )
        try:
            body.decode()
            return decode(document)
        except UnicodeDecodeError as error:
            raise SourceError(f"{where} is not UTF-8 at byte {error.start:,}. A proxy may have changed it.") from error
        except InputError as error:
            raise SourceError(str(error)) from error


class _Negotiate(httpx.Auth):
    """SPNEGO. Hadoop answers it with a cookie, which serves the requests that follow."""

    def __init__(self) -> None:
        try:
            import gssapi
        except ImportError as error:
            raise MissingExtraError("--yarn-kerberos", "kerberos") from error
        self._gssapi = gssapi

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        response = yield request
        if response.status_code == 401:
            gssapi, host = self._gssapi, request.url.host
            try:
                service = gssapi.Name(f"HTTP@{host}", gssapi.NameType.hostbased_service)
                token = gssapi.SecurityContext(name=service, usage="initiate").step() or b""
            except gssapi.exceptions.GSSError as error:
                raise SourceError(f"No Kerberos ticket for HTTP/{host}: {error}. Run kinit first.") from error
            request.headers["Authorization"] = f"Negotiate {base64.b64encode(token).decode()}"
            yield request


def _base(written: str) -> httpx.URL:
    """Also from a bare host, or the address of one of the ResourceManager's pages."""
    try:
        url = httpx.URL(written if "://" in written else f"http://{written}")
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise httpx.InvalidURL(written)
        if "@" in written and not url.userinfo:  # a part of the password has been taken for the host
            raise httpx.InvalidURL(written)
    except (httpx.InvalidURL, UnicodeError):
        advice = " In a password, write / ? and # as %2F %3F and %23." if "@" in written else ""
        raise InputError(
            f"--yarn {without_credentials(written)} is not a URL such as http://rm.example.com:8088.{advice}"
        ) from None
    path = f"{url.path}/"
    for page in ("/ws/v1/", "/cluster/", "/ui2/"):
        path = path.partition(page)[0] + "/"
    port = url.port or (None if "://" in written else 8088)
    return url.copy_with(port=port, path=path.rstrip("/"), query=None, fragment=None)


def _shown(url: httpx.URL) -> str:
    return str(url.copy_with(userinfo=b"", query=None, fragment=None))


def _cause(error: httpx.HTTPError, had_begun: bool) -> str:
    if isinstance(error, httpx.TimeoutException):
        seconds = CONNECT_SECONDS if isinstance(error, httpx.ConnectTimeout) else SILENCE_SECONDS
        return f"it timed out after {seconds:g} s"
    if had_begun:
        return "its reply was cut off"
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return f"its certificate is not trusted ({error}). For a private CA, add --yarn-ca FILE"
    return f"{str(error).rstrip('.')}. Check the scheme and the web port, by default http on 8088 and https on 8090"
