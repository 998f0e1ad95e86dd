"""The server's socket."""

import errno
import socket
from contextlib import suppress

from roomfor.clients.server_address import DEFAULT_PORT
from roomfor.errors import RoomforError


def listen(host: str, port: int | None) -> socket.socket:
    """With no port given, a taken default is no reason to fail."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None:
        with suppress(OSError):
            return _without_delay(socket.create_server((host, DEFAULT_PORT), family=family))
    try:
        return _without_delay(socket.create_server((host, port or 0), family=family))
    except OSError as error:
        advice = "Choose another --port." if error.errno == errno.EADDRINUSE else "Check --host and --port."
        raise RoomforError(f"Cannot listen on {host}:{port or 0}: {error.strerror}. {advice}") from error


def _without_delay(listener: socket.socket) -> socket.socket:
    """A reply's head and body are two writes, which would otherwise wait 40 ms for an acknowledgement."""
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
