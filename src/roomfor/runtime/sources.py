"""Which source the user's flags choose. Each is imported only when chosen."""

import os
import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from roomfor.clients.ray.settings import default_address
from roomfor.core.reporting.idle import with_idle_holders
from roomfor.errors import InputError
from roomfor.model.masked import masked
from roomfor.model.snapshot import Snapshot
from roomfor.runtime.namespaces import showing_only
from roomfor.sources.base import AlteredSource, Source

if TYPE_CHECKING:
    from roomfor.clients.kubernetes.client import Client
    from roomfor.sources.kubernetes.source import KubernetesSource

_CHOICES = """No cluster was named, and no Ray is running on this machine. Choose one:
  --ray HOST:PORT   a Ray head (or set RAY_ADDRESS)
  --kube            Kubernetes, from your kubeconfig
  --yarn URL        a YARN ResourceManager
  --slurm           Slurm, through its commands (or --slurm-url URL, through slurmrestd)
  --file PATH       a snapshot, or saved output of kubectl, a ResourceManager or Slurm
  --server URL      a running `roomfor serve` (or set ROOMFOR_SERVER)
Or try it all on a throw-away cluster: roomfor demo"""


@dataclass(frozen=True, kw_only=True)
class SourceChoice:
    """One field for each source flag of the command line. Only the fields are public."""

    ray: str | None = None
    files: Sequence[str] = ()
    kube: bool = False
    context: str | None = None
    kubeconfig: str | None = None
    namespaces: Sequence[str] = ()
    yarn: Sequence[str] = ()
    yarn_user: str | None = None
    yarn_ca: str | None = None
    yarn_kerberos: bool = False
    slurm: bool = False
    slurm_url: str | None = None
    server: str | None = None
    user_label: str | None = None
    all_namespaces: bool = False
    prometheus: str | None = None

    @property
    def wants_kubernetes(self) -> bool:
        by_namespace = (self.chosen_namespaces and not self.server) or (
            self.all_namespaces and not (self.files or self.server)
        )
        return bool(self.kube or self.context or self.kubeconfig or by_namespace)

    @property
    def wants_slurm_commands(self) -> bool:
        """They are the default on a machine that has them and no Ray."""
        if self.names_a_cluster:
            return self.slurm and not self.slurm_url
        return shutil.which("scontrol") is not None and default_address() is None

    @property
    def names_a_cluster(self) -> bool:
        slurm = self.slurm or self.slurm_url
        return bool(self.ray or self.files or self.yarn or slurm or self.server or self.wants_kubernetes)

    @property
    def chosen_namespaces(self) -> Sequence[str]:
        return () if self.all_namespaces else self.namespaces

    def ray_address(self) -> str:
        if (address := default_address() if self.ray in (None, "auto") else self.ray) is None:
            raise InputError(_CHOICES)
        if "://" in address:
            from roomfor.clients.ray.address import gcs_behind

            return gcs_behind(address.strip())
        return address

    def or_default_server(self) -> "SourceChoice":
        """With no cluster named, the server in ROOMFOR_SERVER, if that is set."""
        return (
            self if self.names_a_cluster else replace(self, server=os.environ.get("ROOMFOR_SERVER", "").strip() or None)
        )

    def read(self, *, names: bool, config_path: str | None = None) -> Snapshot:
        with closing(self.open(config_path)) as source:
            return source.observe(names=names)

    def open(self, config_path: str | None = None) -> Source:
        """Cleared of secrets, with GPU activity and a config's node types laid over it where those are given."""
        source = self._plain()
        if self.prometheus:
            from roomfor.sources.gpu_activity import DcgmActivity

            source = AlteredSource(source, DcgmActivity(self.prometheus).annotate)
        source = AlteredSource(source, lambda snapshot: with_idle_holders(masked(snapshot)))
        if config_path is None:
            return source
        from roomfor import config

        return AlteredSource(source, config.applying(config.load(config_path)))

    def _plain(self) -> Source:
        flags = {"--ray": self.ray, "--kube": self.wants_kubernetes, "--yarn": self.yarn, "--file": self.files}
        flags |= {"--slurm": self.slurm or self.slurm_url, "--server": self.server}
        given = [flag for flag, value in flags.items() if value]
        if given == ["--ray", "--kube"]:
            from roomfor.runtime.ray_on_kubernetes import RayOnKubernetes

            return RayOnKubernetes(self._ray(), self._kubernetes())
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} name different clusters. Give one, or --ray with --kube.")
        if self.files:
            from roomfor.sources.files import FileSource

            return FileSource(self.files, user_label=self.user_label)
        if self.yarn:
            from roomfor.sources.yarn.source import YarnSource

            return YarnSource(self.yarn, user=self.yarn_user, ca=self.yarn_ca, kerberos=self.yarn_kerberos)
        if self.slurm_url:
            from roomfor.sources.slurm.rest import SlurmRest

            return SlurmRest(self.slurm_url)
        if self.wants_slurm_commands:
            from roomfor.sources.slurm.commands import SlurmCommands

            return SlurmCommands()
        if self.server:
            from roomfor.sources.server import ServerSource

            source, chosen = ServerSource(self.server), self.chosen_namespaces
            return AlteredSource(source, lambda snapshot: showing_only(snapshot, chosen)) if chosen else source
        return self._kubernetes() if self.wants_kubernetes else self._ray()

    def kubernetes_client(self) -> "Client":
        from roomfor.clients.kubernetes.client import Client

        return Client(self.context, self.kubeconfig)

    def _ray(self) -> Source:
        address = self.ray_address()
        from roomfor.sources.ray.source import RaySource

        return RaySource(address)

    def _kubernetes(self) -> "KubernetesSource":
        from roomfor.sources.kubernetes.source import KubernetesSource

        return KubernetesSource(
            context=self.context,
            kubeconfig=self.kubeconfig,
            namespaces=self.chosen_namespaces,
            user_label=self.user_label,
        )
