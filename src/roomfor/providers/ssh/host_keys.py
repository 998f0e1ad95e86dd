"""Remembers each machine's SSH host key from the first contact. Ray's command runners accept any key, every time.

Keys are filed by machine, not by address: a cloud gives an old address to a new machine, and a stopped machine may
come back with another.
"""

import hashlib
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

REFUSAL = b"Host key verification failed"  # what ssh prints
CHANGED = "its SSH host key has changed"  # begins the last line of the machine's log
_RAYS_OPTIONS = ("StrictHostKeyChecking=", "UserKnownHostsFile=")


class HostKeys:
    """Of one machine. `birth` differs between machines that have had the same id."""

    def __init__(self, folder: Path, machine_id: str, birth: str, address: str) -> None:
        digest = hashlib.sha256(f"{machine_id} {birth}".encode()).hexdigest()[:12]
        self.file = folder / f"{re.sub(r'[^A-Za-z0-9.-]', '-', machine_id)[-80:]}-{digest}"
        self._address = address

    def checking(self, command: Sequence[str]) -> list[str]:
        """An `ssh` or `rsync` command of Ray's, made to check the key. Ray's Docker runner sends the same two."""
        words = list(command)
        if words[0] == "ssh":
            return self._with_options(words, words)
        if words[0] == "rsync" and "--rsh" in words:
            position = words.index("--rsh") + 1
            words[position] = shlex.join(self._with_options(shlex.split(words[position]), words))
        return words

    def _with_options(self, ssh: list[str], whole_command: Sequence[str]) -> list[str]:
        kept: list[str] = []
        for word in ssh:
            if word.startswith(_RAYS_OPTIONS) and kept[-1] == "-o":
                kept.pop()
            elif word.startswith("ControlPath="):
                kept.append(f"{word}.checked")  # a connection that Ray has opened was not checked
            else:
                kept.append(word)
        path = str(self.file).replace("%", "%%")
        options = ["StrictHostKeyChecking=accept-new", f'UserKnownHostsFile="{path}"', "CheckHostIP=no"]
        # The other hosts of a TPU slice have keys of their own, and are told apart by their addresses.
        if any(word.partition("@")[2].partition(":")[0] == self._address for word in whole_command):
            options.append(f"HostKeyAlias={self.file.name}")
        start = 2 if kept[1:2] == ["-tt"] else 1
        return [*kept[:start], *(word for option in options for word in ("-o", option)), *kept[start:]]
