"""A real etcd, API server, scheduler and controller manager on loopback, which end with the `with` block.

There is no kubelet. Nodes are objects that a test creates, and a bound pod stays Pending until `run` says otherwise.
"""

import json
import os
import secrets
import shutil
import signal
import ssl
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from roomfor.clients.kubernetes.client import ApiError, Client
from roomfor.errors import SourceError
from tests.rigs.ray import free_port
from tests.support import ROOT, eventually, require, wait_for_server

BIN = ROOT / ".rigs" / "kubernetes" / "bin"
# Not node-lifecycle, which would find that the nodes send no heartbeat.
_CONTROLLERS = (
    "resourcequota,serviceaccount,namespace,garbagecollector,deployment,replicaset,statefulset,job,"
    "daemonset,disruption,persistentvolume-binder,pvc-protection,pv-protection,resourceclaim-controller,"
    "horizontalpodautoscaling"
)
_GROUPS = {"v1": "/api/v1"}


class ControlPlane:
    """`client` and `kubeconfig` are an administrator's, and `env` points commands at the latter."""

    def __init__(self, *api_server_flags, scheduler=True, controllers=True, kubelet_reaches=None, taints_new=False):
        """`kubelet_reaches` is the address at which the pods of a real kubelet will find the API server.

        With `taints_new`, a node takes no pod until its not-ready taint has been removed.
        """
        require((BIN / "kube-apiserver").exists(), "Kubernetes: run tests/rigs/install_kubernetes.sh")
        self._flags, self._scheduler, self._controllers = api_server_flags, scheduler, controllers
        self._processes, self._kubelet_reaches = {}, kubelet_reaches
        self._no_admission = ["ServiceAccount"] * (not kubelet_reaches) + ["TaintNodesByCondition"] * (not taints_new)
        self.folder = Path(tempfile.mkdtemp(prefix="roomfor-kubernetes-"))
        self.port, self.etcd = free_port(), f"http://127.0.0.1:{free_port()}"
        self.ca, self.authority = self.folder / "ca.crt", trustme.CA()
        self.admin_token = secrets.token_hex(16)

    def __enter__(self):
        try:
            self._write_keys()
            self.kubeconfig = self.write_kubeconfig("admin", {"token": self.admin_token})
            self.env = {"KUBECONFIG": str(self.kubeconfig), "HOME": str(self.folder)}
            self.client = Client(kubeconfig=str(self.kubeconfig))
            peer = f"http://127.0.0.1:{free_port()}"
            self._start(
                "etcd",
                f"--data-dir={self.folder}/etcd --unsafe-no-fsync --initial-cluster=default={peer}",
                f"--listen-client-urls={self.etcd} --advertise-client-urls={self.etcd}",
                f"--listen-peer-urls={peer} --initial-advertise-peer-urls={peer}",
            )
            self.start_api_server()
            common = f"--kubeconfig={self.kubeconfig} --leader-elect=false"
            quick = "--kube-api-qps=1000 --kube-api-burst=1000"
            if self._scheduler:
                self._start_client("kube-scheduler", common, quick)
            if self._controllers:
                self._start_client(
                    "kube-controller-manager",
                    common,
                    quick,
                    f"--controllers={_CONTROLLERS}{',root-ca-cert-publisher' if self._kubelet_reaches else ''}",
                    f"--root-ca-file={self.ca}",
                    "--resource-quota-sync-period=2s --pvclaimbinder-sync-period=2s",
                    "--horizontal-pod-autoscaler-sync-period=2s",
                )
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for program in reversed(list(self._processes)):
            self.stop(program)
        shutil.rmtree(self.folder, ignore_errors=True)

    def start_api_server(self):
        self._start(
            "kube-apiserver",
            f"--etcd-servers={self.etcd} --bind-address=127.0.0.1 --secure-port={self.port}",
            "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24",
            f"--tls-cert-file={self.folder}/tls.pem --tls-private-key-file={self.folder}/tls.pem",
            f"--client-ca-file={self.ca} --token-auth-file={self.folder}/tokens.csv --authorization-mode=RBAC",
            f"--service-account-issuer=https://rig.invalid --service-account-key-file={self.folder}/sa.key",
            f"--service-account-signing-key-file={self.folder}/sa.key",
            f"--disable-admission-plugins={','.join(self._no_admission)}",
            f"--kubelet-client-certificate={self.folder}/tls.pem --kubelet-client-key={self.folder}/tls.pem",
            "--kubelet-preferred-address-types=InternalIP",
            *self._flags,
        )
        self.wait_for("kube-apiserver", self._is_ready)

    def start(self, program, command):
        """Any server, which then ends with the others."""
        with (self.folder / f"{program}.log").open("w") as log:
            env = os.environ | self.env
            self._processes[program] = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def wait_for(self, program, ready):
        wait_for_server(self._processes[program], self.folder / f"{program}.log", ready)

    def answers(self, url):
        try:
            return httpx.get(url, verify=ssl.create_default_context(cafile=self.ca), trust_env=False).is_success
        except httpx.TransportError:
            return False

    def stop(self, program):
        process = self._processes.pop(program)
        process.kill()
        process.wait()

    @contextmanager
    def frozen(self, program):
        self._processes[program].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._processes[program].send_signal(signal.SIGCONT)

    def write_kubeconfig(self, name, user, namespace="default"):
        cluster = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": self.ca.name}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": "rig", "user": name, "namespace": namespace}}],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path

    def token(self, account, namespace="default"):
        return self.kubectl("create", "token", account, "-n", namespace).strip()

    def kubeconfig_of(self, account, namespace="default"):
        """For a service account that exists, with only the rights that it has been given."""
        return self.write_kubeconfig(account, {"token": self.token(account, namespace)}, namespace)

    def kubectl(self, *arguments, stdin=None):
        return self._tool("kubectl", arguments, stdin)

    def shell(self, command):
        """As a user would paste it."""
        env = os.environ | self.env | {"PATH": f"{BIN}:{os.environ['PATH']}"}
        result = subprocess.run(["sh", "-c", command], env=env, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, f"{command}: {result.stderr}"

    def wait_for_definitions(self):
        """`kubectl wait` fails, instead of waiting, on a definition so new that it has no conditions."""

        def established():
            self.kubectl("wait", "--for=condition=established", "--timeout=60s", "crd", "--all")
            return True

        eventually(established)

    def helm(self, *arguments):
        return self._tool("helm", arguments, None)

    def get(self, path):
        return json.loads(self.client.request("GET", path))

    def create(self, manifest):
        """Much quicker than kubectl. The manifest has apiVersion and kind, and a namespace if its kind has one."""
        return json.loads(self.client.request("POST", _collection(manifest), manifest))

    def try_to_create(self, manifest):
        """For `eventually`, where a webhook or a quota may refuse it at first."""
        try:
            return self.create(manifest)
        except ApiError as error:
            raise AssertionError(error) from error

    def patch(self, manifest, change, subresource=""):
        path = f"{_collection(manifest)}/{manifest['metadata']['name']}/{subresource}".rstrip("/")
        return json.loads(self.client.request("PATCH", path, change, content_type="application/merge-patch+json"))

    def run(self, pod, phase="Running", **status):
        """What a kubelet would report."""
        return self.patch(pod, {"status": {"phase": phase, **status}}, "status")

    def delete(self, manifest, grace_seconds=0):
        path = f"{_collection(manifest)}/{manifest['metadata']['name']}"
        self.client.request("DELETE", path, params={"gracePeriodSeconds": grace_seconds})

    def _tool(self, program, arguments, stdin):
        command, env = [BIN / program, *map(str, arguments)], os.environ | self.env
        result = subprocess.run(command, input=stdin, env=env, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def _write_keys(self):
        self.authority.cert_pem.write_to_path(self.ca)
        addresses = filter(None, ("127.0.0.1", self._kubelet_reaches))
        self.authority.issue_cert(*addresses, common_name="rig").private_key_and_cert_chain_pem.write_to_path(
            self.folder / "tls.pem"
        )
        form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        (self.folder / "sa.key").write_bytes(ec.generate_private_key(ec.SECP256R1()).private_bytes(*form))
        (self.folder / "tokens.csv").write_text(f"{self.admin_token},admin,admin,system:masters\n")

    def _start(self, program, *flags):
        self.start(program, [BIN / program, *" ".join(flags).split()])

    def _start_client(self, program, *flags):
        """It has a port only so that its start can be awaited."""
        port = free_port()
        certificate = f"--tls-cert-file={self.folder}/tls.pem --tls-private-key-file={self.folder}/tls.pem"
        self._start(program, *flags, f"--bind-address=127.0.0.1 --secure-port={port}", certificate)
        self.wait_for(program, lambda: self.answers(f"https://127.0.0.1:{port}/healthz"))

    def _is_ready(self):
        self.wait_for("etcd", lambda: True)
        try:
            return self.client.request("GET", "/readyz") and self.get("/api/v1/namespaces/default")
        except SourceError as error:
            raise AssertionError(error) from error


def _collection(manifest):
    version, kind = manifest["apiVersion"], manifest["kind"].lower()
    namespace = manifest["metadata"].get("namespace")
    scope = f"/namespaces/{namespace}" if namespace else ""
    plural = "topologies" if kind == "topology" else f"{kind}{'es' if kind.endswith('s') else 's'}"
    return f"{_GROUPS.get(version, f'/apis/{version}')}{scope}/{plural}"
