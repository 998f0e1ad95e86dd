"""Where Ray is and how to authenticate to it, from the settings that Ray itself reads."""

import os
import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from roomfor.errors import InputError
from roomfor.masking import without_credentials

DEFAULT_PORT = 6379
_ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(?P<port>[0-9]{1,5}))?", re.ASCII)
_TLS_FILES = ("RAY_TLS_CA_CERT", "RAY_TLS_SERVER_KEY", "RAY_TLS_SERVER_CERT")


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    origin: str


def default_address() -> str | None:
    """RAY_ADDRESS, else the cluster that `ray start` last started on this machine."""
    if (address := os.environ.get("RAY_ADDRESS", "").strip()) not in ("", "auto", "local"):
        return address
    return started_here()


def started_here() -> str | None:
    system_folder = os.environ.get("TMPDIR") if sys.platform == "linux" else None
    record = Path(os.environ.get("RAY_TMPDIR") or system_folder or "/tmp", "ray", "ray_current_cluster")
    return record.read_text().strip() if os.access(record, os.R_OK) else None


def ray_program() -> str | None:
    """The one beside this Python, whose environment may not be on PATH."""
    return shutil.which("ray", path=Path(sys.executable).parent) or shutil.which("ray")


def gcs_target(address: str) -> str:
    match = _ADDRESS.fullmatch(address.strip())
    if match is None or not 0 < int(match["port"] or DEFAULT_PORT) < 2**16:
        raise InputError(
            f"'{without_credentials(address)}' is not a Ray address. Write HOST:PORT, such as 127.0.0.1:{DEFAULT_PORT}."
        )
    return f"{match['host']}:{match['port'] or DEFAULT_PORT}"


def token() -> Token | None:
    if os.environ.get("RAY_AUTH_MODE", "").lower() == "disabled":
        return None
    default = Path.home() / ".ray" / "auth_token"
    if value := os.environ.get("RAY_AUTH_TOKEN", "").strip():
        origin = "RAY_AUTH_TOKEN"
    elif origin := os.environ.get("RAY_AUTH_TOKEN_PATH", ""):
        value = _read("RAY_AUTH_TOKEN_PATH").decode("utf-8-sig", "replace").strip()
    elif os.access(default, os.R_OK):
        value, origin = default.read_text("utf-8-sig", "replace").strip(), str(default)
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"The Ray token in {origin} must be one line of plain ASCII.")
    return Token(value, origin) if value else None


def tls_files() -> tuple[bytes, ...] | None:
    """The authority, key and certificate. Ray's TLS is mutual, and clients use the server's pair."""
    if os.environ.get("RAY_USE_TLS", "").lower() not in ("1", "true"):
        return None
    return tuple(map(_read, _TLS_FILES))


def _read(variable: str) -> bytes:
    if not (path := os.environ.get(variable)):
        raise InputError(f"RAY_USE_TLS is on, but {variable} is not set. Ray needs {', '.join(_TLS_FILES)}.")
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}, which {variable} names: {error.strerror}.") from error
