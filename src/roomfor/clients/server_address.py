"""The address of a running `roomfor serve`, and the tokens that it takes."""

import ipaddress
import os
import re
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from roomfor.errors import InputError

DEFAULT_PORT = 8266  # beside Ray's dashboard, on 8265
READER_TOKEN, AGENT_TOKEN = "ROOMFOR_TOKEN", "ROOMFOR_AGENT_TOKEN"


class ServerAddress(NamedTuple):
    secure: bool
    host: str
    port: int
    path: str

    @classmethod
    def parse(cls, written: str) -> Self:
        try:
            url = urlsplit(written.strip() if "://" in written else f"http://{written.strip()}")
            if url.scheme not in ("http", "https") or not url.hostname or url.username or " " in url.geturl():
                raise ValueError
            usual = DEFAULT_PORT if "://" not in written else 443 if url.scheme == "https" else 80
            return cls(url.scheme == "https", url.hostname, url.port or usual, url.path.rstrip("/"))
        except ValueError:
            raise InputError(
                f"--server takes an address such as http://host:{DEFAULT_PORT}. A token goes in {READER_TOKEN}."
            ) from None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http{'s' * self.secure}://{host}:{self.port}{self.path}"


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def is_this_machine(host: str) -> bool:
    """Such a host is never reached through `http_proxy`, which would be sent its token and could not reach it."""
    return is_loopback(host) or host.strip("[]") in ("0.0.0.0", "::") or host.lower().endswith(".localhost")


def without_proxy(*hosts: str) -> dict[str, None]:
    """As the `mounts` of an httpx client."""
    return {f"all://[{host}]" if ":" in host else f"all://{host}": None for host in hosts if is_this_machine(host)}


def split_urls(written: str) -> list[str]:
    """At commas, unless that could be one in a password."""
    return re.split(r",(?=\s*https?://)" if "@" in written else ",", written)


def token_from(variable: str) -> str | None:
    """Tokens come from the environment, because a flag would show in the process list."""
    token = os.environ.get(variable, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"{variable} must be one line of plain ASCII.")
    return token or None
