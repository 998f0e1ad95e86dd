"""Which history belongs to the cluster that the flags name."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from roomfor.clients.ray.settings import gcs_target
from roomfor.clients.server_address import split_urls
from roomfor.errors import RoomforError
from roomfor.masking import without_credentials
from roomfor.runtime.sources import SourceChoice
from roomfor.storage.history import History
from roomfor.storage.state_folder import state_folder


class Cluster(NamedTuple):
    """`key` is the same text whenever the flags name the same cluster."""

    key: str
    is_certain: bool = True  # False for files, and for whichever Ray is found: another key may be the same cluster
    earlier_keys: tuple[str, ...] = ()  # under which earlier releases filed its history
    source: str | None = None  # what its snapshots say, where clusters could share an earlier key

    def default_history(self) -> Path:
        """A history that has an earlier name gets this one."""
        path = _path_of(self.key)
        for earlier in map(_path_of, self.earlier_keys):
            with suppress(RoomforError, OSError):
                # Opening it also moves its write-ahead log, which goes by the file's name, into the file.
                if not path.exists() and earlier.exists() and self.source in (History(earlier).last_source(), None):
                    earlier.rename(path)
        return path


def cluster_of(choice: SourceChoice) -> Cluster:
    if choice.files or choice.server:
        files = (without_credentials(file) if "://" in file else str(Path(file).resolve()) for file in choice.files)
        return Cluster(" ".join([*files, choice.server or ""]), is_certain=False)
    if choice.yarn:
        urls = (",".join(map(without_credentials, split_urls(written))) for written in choice.yarn)
        return Cluster(" ".join([*sorted(urls), ""]), earlier_keys=(" ".join([*sorted(choice.yarn), ""]),))
    if choice.slurm_url:
        return Cluster(f"slurm {without_credentials(choice.slurm_url).rstrip('/')}")
    if choice.wants_slurm_commands:
        from roomfor.sources.slurm.commands import cluster_name

        return Cluster(f"slurm {cluster_name()}")
    if choice.wants_kubernetes and not choice.ray:
        return _kubernetes(choice)
    return Cluster(f"ray {gcs_target(choice.ray_address())}", is_certain=choice.ray not in (None, "auto"))


def history_of(choice: SourceChoice, named: str | None) -> History:
    return History(Path(named) if named else cluster_of(choice).default_history())


def _kubernetes(choice: SourceChoice) -> Cluster:
    from roomfor.clients.kubernetes.kubeconfig import find_target

    target, namespaces = find_target(choice.context, choice.kubeconfig), choice.chosen_namespaces
    # Clusters behind one proxy share its address, and those behind tunnels may share their context's name too.
    words = [without_credentials(str(target.cluster["server"])), target.origin, *sorted(namespaces)]
    if authority := target.cluster.get("certificate-authority-data"):
        words.insert(0, hashlib.sha256(str(authority).encode()).hexdigest()[:8])

    def earlier_keys() -> Iterator[str]:
        for context in (target.origin.removeprefix("context "), ""):
            yield " ".join([choice.kubeconfig or os.environ.get("KUBECONFIG", ""), "kube", context, *namespaces])

    return Cluster(" ".join(["kube", *words]), earlier_keys=tuple(earlier_keys()), source=target.name)


def _path_of(key: str) -> Path:
    readable = re.sub(r"[^A-Za-z0-9.]+", "-", key).strip("-")[-40:]
    return state_folder() / f"history-{readable}-{hashlib.sha256(key.encode()).hexdigest()[:8]}.sqlite"
