"""Slurm through slurmrestd."""

import base64
import getpass
import re
from contextlib import suppress

import httpx
import msgspec

from roomfor.clients.server_address import token_from, without_proxy
from roomfor.errors import InputError, SourceError
from roomfor.sources.slurm.reading import Reading
from roomfor.sources.slurm.replies import read_reply
from roomfor.sources.slurm.source import LiveSlurm

TOKEN = "SLURM_JWT"  # the name that `scontrol token` prints
DEFAULT_PORT = 6820
MAX_REPLY_BYTES = 2**31
_TIMEOUT = httpx.Timeout(120.0, connect=5.0)
_OFFERED_VERSION = re.compile(rb'"\\?/slurm\\?/v0\.0\.(\d+)\\?/jobs')
_OLDEST_VERSION, _NEWEST_TESTED_VERSION = 38, 42
_REFUSED = f"Slurm refused the token in {TOKEN}, which may have expired. For a new one, run: export $(scontrol token)"


class SlurmRest(LiveSlurm):
    def __init__(self, url: str) -> None:
        self._base = _base_url(url)
        token = (token_from(TOKEN) or "").removeprefix(f"{TOKEN}=")
        if not token:
            raise InputError(f"--slurm-url needs a token in {TOKEN}. On a login node, run: export $(scontrol token)")
        super().__init__(_user_in(token))
        # Redirects are not followed, so the token goes to this host alone.
        self._http = httpx.Client(
            headers={b"X-SLURM-USER-TOKEN": token.encode(), b"X-SLURM-USER-NAME": self._reader.encode()},
            mounts=without_proxy(self._base.host),
            timeout=_TIMEOUT,
        )
        self._version: str | None = None

    def name(self, reading: Reading) -> str:
        return f"Slurm at {self._base}"

    def close(self) -> None:
        super().close()
        self._http.close()

    def read(self) -> Reading:
        version, self._version = self._version or self._choose_version(), None  # chosen again after a failure
        reading = Reading()
        for subject in ("nodes", "jobs", "partitions", "reservations"):
            read_reply(self._get(f"slurm/{version}/{subject}"), reading)
        if not reading.nodes or reading.jobs is None:
            raise SourceError(f"{self._base} listed no nodes or no jobs, so its controller may be down.")
        try:
            for subject in ("qos", "associations"):
                read_reply(self._get(f"slurmdb/{version}/{subject}"), reading)
        except (SourceError, ValueError) as error:  # many sites offer only the controller's half
            reading.warnings.append(f"The limits could not be read. {error}")
        self._version = version
        return reading

    def _choose_version(self) -> str:
        offered = {int(number) for number in _OFFERED_VERSION.findall(self._get("openapi/v3"))}
        usable = [number for number in offered if number >= _OLDEST_VERSION]
        if not usable:
            raise SourceError(f"{self._base} is not the slurmrestd of Slurm 22.05 or later.")
        tested = [number for number in usable if number <= _NEWEST_TESTED_VERSION]
        return f"v0.0.{max(tested) if tested else min(usable)}"

    def _get(self, path: str) -> bytes:
        body = bytearray()
        try:
            with self._http.stream("GET", f"{self._base}/{path}") as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise SourceError(f"{self._base} sent over the limit of {MAX_REPLY_BYTES >> 30} GiB.")
        except httpx.HTTPError as error:
            raise SourceError(f"Cannot read slurmrestd at {self._base}: {error or type(error).__name__}.") from error
        if response.status_code in (401, 403, 511):
            raise SourceError(_REFUSED)
        if response.status_code != 200:
            hint = " Its controller may be down, or the token expired." if response.is_server_error else ""
            raise SourceError(f"{self._base}/{path} answered {response.status_code}.{hint}")
        return bytes(body)


def _base_url(written: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(written.strip().rstrip("/") if "://" in written else f"http://{written.strip()}")
        if url.scheme in ("http", "https") and url.host and not (url.userinfo or url.query or url.fragment):
            return url if "://" in written or url.port else url.copy_with(port=DEFAULT_PORT)
    raise InputError(f"--slurm-url takes an address such as https://slurm.example.com:6820. The token goes in {TOKEN}.")


def _user_in(token: str) -> str:
    """22.05 wants the user's name beside the token, whose middle part has it."""
    with suppress(ValueError, IndexError, KeyError, msgspec.DecodeError):
        claims = msgspec.json.decode(base64.urlsafe_b64decode(f"{token.split('.')[1]}=="), type=dict[str, object])
        if (user := str(claims["sun"])).isprintable():
            return user
    return getpass.getuser()
