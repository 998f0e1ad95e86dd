"""Where the API server is and who we are, chosen as kubectl chooses.

lightkube makes the connection, but it reads one file only, prefers the pod's account to KUBECONFIG,
and knows neither version 1 of credential plug-ins nor the certificates that they may return.
"""

import base64
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from roomfor.documents import Document, convert
from roomfor.errors import InputError, SourceError
from roomfor.masking import without_credentials
from roomfor.spelling import near_spelling

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_PLUGIN_SECONDS = 120  # a person may be logging in through a browser

Settings = dict[str, Any]


class _Entry(Struct):
    name: str
    cluster: Settings | None = None
    user: Settings | None = None
    context: dict[str, Any] | None = None


class _Kubeconfig(Struct):
    current: str | None = field(name="current-context", default=None)
    clusters: list[_Entry] | None = None
    users: list[_Entry] | None = None
    contexts: list[_Entry] | None = None


@dataclass(frozen=True, repr=False)
class Target:
    """`cluster` and `user` hold the kubeconfig's own keys, with absolute paths."""

    origin: str  # for messages: "context prod"
    namespace: str
    cluster: Settings
    user: Settings
    context: str | None = None

    @property
    def name(self) -> str:
        scheme, _, rest = without_credentials(str(self.cluster["server"])).rpartition("://")
        host = rest.partition("/")[0].lower().removesuffix(":443" if scheme == "https" else ":80")
        return f"Kubernetes at {host} ({self.origin})"

    def credentials(self) -> Settings:
        """`user`, after running its credential plug-in if it has one."""
        if not (plugin := self.user.get("exec")):
            return self.user | {"token": str(self.user.get("token") or "").strip() or None}
        issued = self._run(plugin)
        pems = {"client-certificate-data": "clientCertificateData", "client-key-data": "clientKeyData"}
        encoded = {
            key: base64.b64encode(issued[name].encode()).decode() for key, name in pems.items() if name in issued
        }
        return self.user | encoded | {"exec": None, "token": issued.get("token")}

    def _run(self, plugin: Settings) -> Settings:
        spec: Settings = {"interactive": False}
        if plugin.get("provideClusterInfo"):
            spec["cluster"] = self.cluster
        request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
        env = os.environ | {each["name"]: str(each["value"]) for each in plugin.get("env") or ()}
        env["KUBERNETES_EXEC_INFO"] = json.dumps(request)
        command = [str(word) for word in (plugin.get("command"), *(plugin.get("args") or ()))]
        name = f"The credential plug-in of {self.origin}, {command[0]},"
        try:
            # Its standard error stays on the terminal, where it may ask the user to log in.
            pipes: Settings = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
            output = subprocess.run(command, env=env, timeout=_PLUGIN_SECONDS, check=True, **pipes).stdout
            return dict(json.loads(output)["status"])
        except OSError as error:
            hint = plugin.get("installHint") or "Install it, or add it to PATH."
            raise SourceError(f"{name} cannot be run: {error.strerror}. {hint}") from error
        except (subprocess.SubprocessError, ValueError, LookupError, TypeError):
            raise SourceError(f"{name} gave no credentials. Log in, and check with `kubectl get nodes`.") from None


def find_target(context: str | None, kubeconfig: str | None) -> Target:
    listed = [kubeconfig] if kubeconfig else (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    paths = [Path(path).expanduser() for path in listed if path]
    if found := [path for path in paths if kubeconfig or path.exists()]:
        return _from_files(found, context)
    if context is None and "KUBERNETES_SERVICE_HOST" in os.environ and (SERVICE_ACCOUNT / "token").exists():
        return _from_pod()
    raise InputError(
        f"There is no kubeconfig at {' or '.join(map(str, paths))}, and no pod's account to use. "
        "Name one with --kubeconfig or KUBECONFIG, or pass `kubectl get` output with --file."
    )


def _from_pod() -> Target:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://{f'[{host}]' if ':' in host else host}:{port}"
    cluster = {"server": server, "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")}
    namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    return Target("the pod's account", namespace, cluster, {"tokenFile": str(SERVICE_ACCOUNT / "token")})


def _from_files(paths: list[Path], name: str | None) -> Target:
    """The first file that sets something wins."""
    sections: dict[str, dict[str, Settings]] = {"cluster": {}, "user": {}, "context": {}}
    for path in paths:
        document = Document.read(path)
        config = convert(document.single() if document.values else {}, _Kubeconfig, document.name)
        name = name or config.current
        for section, entries in sections.items():
            for entry in getattr(config, f"{section}s") or ():
                entries.setdefault(entry.name, _anchored(getattr(entry, section) or {}, path.absolute().parent))
    files, contexts = ", ".join(map(str, paths)), sections["context"]
    if name is None or name not in contexts:
        cause = f"no context '{name}'.{near_spelling(name, contexts)}" if name else "no current context."
        raise InputError(f"{files} has {cause} Choose with --context: {', '.join(contexts) or 'it lists none'}.")
    context = contexts[name]
    cluster = sections["cluster"].get(str(context.get("cluster")), {})
    if not cluster.get("server"):
        raise InputError(f"{files}: context {name} names the cluster '{context.get('cluster')}', which has no server.")
    user = sections["user"].get(str(context.get("user")), {})
    return Target(f"context {name}", str(context.get("namespace") or "default"), cluster, user, name)


def _anchored(settings: Settings, folder: Path) -> Settings:
    """Paths in a kubeconfig are relative to the file."""
    anchored = settings | {key: str(folder / str(settings[key])) for key in _PATH_KEYS if settings.get(key)}
    if isinstance(plugin := settings.get("exec"), dict) and os.sep in str(plugin.get("command")):
        anchored["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return anchored
