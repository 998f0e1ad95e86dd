"""The GCS behind the address of Ray's dashboard or client server, which is what RAY_ADDRESS usually holds."""

from contextlib import closing, suppress
from functools import cache
from urllib.parse import urlsplit

import httpx

from roomfor.clients.ray import settings
from roomfor.clients.ray.gcs import TIMEOUT_SECONDS, Gcs
from roomfor.clients.server_address import is_loopback, without_proxy
from roomfor.errors import InputError, RoomforError
from roomfor.masking import without_credentials


@cache
def gcs_behind(url: str) -> str:
    """A machine may run several Rays, so an address is taken only if its session is the dashboard's."""
    shown = without_credentials(url)
    try:
        host = urlsplit(url).hostname or "HOST"
    except ValueError:
        raise InputError(f"'{shown}' is not a Ray address. Write HOST:PORT.") from None
    usual = f"[{host}]:{settings.DEFAULT_PORT}" if ":" in host else f"{host}:{settings.DEFAULT_PORT}"
    candidates = [local, usual] if is_loopback(host) and (local := settings.started_here()) else [usual]
    if url.startswith(("http://", "https://")) and (session := _session_of_dashboard(url, host)):
        for address in candidates:
            with suppress(RoomforError), closing(Gcs(address)) as gcs:
                if gcs.get("session_name", "session") == session.encode():
                    return address
    forwarded = f" If that is a forwarded port, forward {settings.DEFAULT_PORT} too." if is_loopback(host) else ""
    raise InputError(
        f"{shown} is the address of Ray's {'client server' if url.startswith('ray:') else 'dashboard'}, but roomfor "
        f"reads the GCS. Give --ray {candidates[0]}, or the HOST:PORT that `ray start` printed.{forwarded}"
    )


def _session_of_dashboard(url: str, host: str) -> str | None:
    headers = {"Authorization": f"Bearer {token.value}"} if (token := settings.token()) else {}
    with (
        suppress(httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError),
        httpx.Client(headers=headers, mounts=without_proxy(host), timeout=TIMEOUT_SECONDS) as client,
    ):
        return str(client.get(f"{url.rstrip('/')}/api/version").json()["session_name"])
    return None
