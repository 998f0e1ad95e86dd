"""Where a process's cgroups are, by way of mountinfo."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from roomfor.probe import files

_UNIFIED = ""  # how /proc/PID/cgroup names the v2 hierarchy
_ESCAPE = re.compile(r"\\([0-3][0-7]{2})")
_USUAL_PLACE = "sys/fs/cgroup"


class Mount(NamedTuple):
    root: str  # the cgroup that appears at the mount point
    point: str
    controllers: frozenset[str]


class Group(NamedTuple):
    name: str
    folder: Path
    v2: bool


def parse_mountinfo(written: str) -> list[Mount]:
    mounts: dict[str, Mount] = {}
    for line in written.splitlines():
        before, _, after = line.partition(" - ")
        fields, filesystem = before.split(), after.split()
        if len(fields) >= 5 and filesystem[:1] in (["cgroup"], ["cgroup2"]):
            root, point = (_ESCAPE.sub(lambda match: chr(int(match[1], 8)), field) for field in fields[3:5])
            controllers = filesystem[-1].split(",") if filesystem[0] == "cgroup" else [_UNIFIED]
            mounts[point] = Mount(root, point, frozenset(controllers))  # a later mount hides an earlier one
    return list(mounts.values())


class Cgroups:
    """Those of one process."""

    is_whole_node = False

    def __init__(self, root: Path, pid: str = "self") -> None:
        self._root = root
        lines = (files.text(root / "proc" / pid / "cgroup") or "").splitlines()
        rows = [row for line in lines if len(row := line.split(":", 2)) == 3]
        self._paths = {controller: path for _, controllers, path in rows for controller in controllers.split(",")}
        self._mounts = parse_mountinfo(files.text(root / "proc/self/mountinfo") or "")

    @property
    def layout(self) -> str | None:
        kinds = {chain[0].v2 for name in ("memory", "cpu", _UNIFIED) if (chain := self.chain(name))}
        return {1: "v2" if True in kinds else "v1", 2: "hybrid"}.get(len(kinds))

    def chain(self, controller: str) -> list[Group]:
        """The process's group and each ancestor that can be seen, innermost first."""
        # A hybrid host lists a v2 group too, but a controller that v1 has claimed keeps its limits there.
        hierarchy = controller if controller in self._paths else _UNIFIED
        if (path := self._paths.get(hierarchy)) is None:
            return []
        mounts = [mount for mount in self._mounts if hierarchy in mount.controllers]
        # A mount whose root is not above our group, as seen from a cgroup namespace, is a last resort.
        chains = [(_is_above(mount.root, path), self._chain_in(mount, path, hierarchy == _UNIFIED)) for mount in mounts]
        return max(((bool(chain), above, len(chain), chain) for above, chain in chains), default=(0, 0, 0, []))[3]

    def _chain_in(self, mount: Mount, path: str, v2: bool) -> list[Group]:
        # Trees that were copied from a machine keep the folder that they were copied to in front of the point.
        point = mount.point if mount.point.startswith("/") else mount.point[max(mount.point.find(_USUAL_PLACE), 0) :]
        top = self._root / point.lstrip("/")
        base = mount.root.rstrip("/") if _is_above(mount.root, path) else ""
        steps = [step for step in path.removeprefix(base).split("/") if step not in ("", "..")]
        groups = (
            Group("/".join([base, *steps[:depth]]).replace("/..", "") or "/", top.joinpath(*steps[:depth]), v2)
            for depth in range(len(steps), -1, -1)
        )
        return [group for group in groups if os.access(group.folder, os.X_OK)]


class NodeCgroups(Cgroups):
    """The root of a node's cgroups, mounted at `folder`. The kubelet measures its node there too."""

    is_whole_node = True

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def chain(self, controller: str) -> list[Group]:
        if (self._folder / "cgroup.controllers").exists():
            return [Group("/", self._folder, v2=True)]
        return (
            [Group("/", self._folder / controller, v2=False)]
            if controller and (self._folder / controller).exists()
            else []
        )


def _is_above(root: str, path: str) -> bool:
    return f"{path}/".startswith(f"{root.rstrip('/')}/") and not path.removeprefix(root.rstrip("/")).startswith("/..")
