"""A network with only loopback. Ray dials outside addresses and listens on all of them; here it can do neither."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1


def enter_private_network() -> bool:
    """Move this thread, and all that it starts, to a new namespace. False where the system forbids it.

    Sockets that are already open stay in the old network. Call it before any thread starts:
    a user other than root needs a user namespace too, which Linux refuses to a threaded process.
    """
    if sys.platform != "linux":
        return False
    unshare = ctypes.CDLL(None).unshare
    user, group = os.geteuid(), os.getegid()
    if unshare(_CLONE_NEWNET) != 0:
        # AppArmor lets the call succeed and then denies loopback, which could not be undone.
        restricted = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        if (restricted.exists() and restricted.read_text().strip() == "1") or unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
            return False
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    return True
