"""Whether a connection over loopback comes from the account that started the server."""

import ipaddress
import os
import socket
import struct
from contextlib import ExitStack, suppress

import psutil
from anyio import to_thread

Endpoint = tuple[str, int]

# From linux/netlink.h, linux/sock_diag.h and linux/inet_diag.h.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST = 4, 20, 1
_HEADER = struct.Struct("=IHHII")  # length, type, flags, sequence number, sender
_QUESTION = struct.Struct("=BBxxI2s2s16s16sI8s")  # family, protocol, states, two ports, two addresses, device, cookie
_ANSWER = struct.Struct("=xB62xII")  # state, account, inode
_EVERY_STATE, _ANY_COOKIE, _LISTENING = 0xFFFFFFFF, b"\xff" * 8, 10


def socket_table() -> socket.socket | None:
    """For asking Linux about the sockets of the present network. None where a trial shows that it does not tell."""
    with suppress(AttributeError, OSError), ExitStack() as stack:
        table = stack.enter_context(socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        client = stack.enter_context(socket.create_connection(listener.getsockname()))
        if _account_of(table, client.getsockname(), listener.getsockname()) == os.geteuid():
            return table.dup()
    return None


class Peers:
    """Root counts as the owner: it could read the process anyway, and `kubectl port-forward` connects as root."""

    def __init__(self, table: socket.socket | None) -> None:
        self._table = table
        self._owners = {0, os.geteuid()}
        if os.geteuid() == 0 and os.environ.get("SUDO_UID", "").isdecimal():
            self._owners.add(int(os.environ["SUDO_UID"]))

    async def is_owner(self, client: Endpoint | None, server: Endpoint | None) -> bool:
        if client is None or server is None:  # it has gone already
            return False
        if self._table is None:
            return await to_thread.run_sync(self._is_in_an_owners_process, client, server)
        return _account_of(self._table, client, server) in self._owners

    def _is_in_an_owners_process(self, client: Endpoint, server: Endpoint) -> bool:
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                connections = process.net_connections("tcp") if process.uids().effective in self._owners else []
                if any((each.laddr, each.raddr) == (client, server) for each in connections):
                    return True
        return False


def _account_of(table: socket.socket, client: Endpoint, server: Endpoint) -> int | None:
    source, destination = (ipaddress.ip_address(host) for host, _ in (client, server))
    family = socket.AF_INET if source.version == 4 else socket.AF_INET6
    ports = client[1].to_bytes(2), server[1].to_bytes(2)
    question = _QUESTION.pack(
        family, socket.IPPROTO_TCP, _EVERY_STATE, *ports, source.packed, destination.packed, 0, _ANY_COOKIE
    )
    table.send(_HEADER.pack(_HEADER.size + len(question), _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0) + question)
    reply = table.recv(8192)  # the kernel has answered by the time that `send` returns
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, account, inode = _ANSWER.unpack_from(reply, _HEADER.size)
    # A closed socket has no inode and shows as root's, and one that has gone is answered with any listener on its port.
    return int(account) if inode and state != _LISTENING else None
