"""A real kubelet with containerd, as the node `node1` of a real control plane.

Its pods are on a bridge that leads nowhere else. Two things stand in: a name server that answers a Service's name with
its pods' addresses, in place of CoreDNS and kube-proxy, and folders as local volumes, in place of a storage driver.
"""

import os
import selectors
import socket
import socketserver
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from roomfor.errors import SourceError
from tests.rigs.kubernetes import BIN, ControlPlane
from tests.support import ROOT, eventually, require

HOME = ROOT / ".rigs" / "kubelet"
NODE, NODE_ADDRESS, API_ADDRESS = "node1", "10.244.0.1", "10.0.0.1"
_CGROUPS = ("cpu", "cpuacct", "cpuset", "memory", "devices", "freezer", "blkio", "pids", "systemd")
_VOLUMES = 8


@contextmanager
def cluster_with_a_node(*images):
    """Yields the control plane. The images are named rig.local/NAME."""
    require(os.geteuid() == 0 and Path("/sys/fs/cgroup/memory").exists(), "root and cgroup v1, for a kubelet")
    require((HOME / "roomfor.tar").exists(), "images: run tests/rigs/install_kubelet.sh")
    require([name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], "a private network")
    with ExitStack() as stack:
        stack.enter_context(_bridge())
        cgroups = stack.enter_context(_own_cgroups())
        plane = stack.enter_context(ControlPlane(kubelet_reaches=API_ADDRESS))
        stack.enter_context(_serving(_Forwarder((API_ADDRESS, 443), _ToApiServer), plane))
        stack.enter_context(_serving(socketserver.ThreadingUDPServer((NODE_ADDRESS, 53), _ServiceNames), plane))
        _start_kubelet(plane, cgroups, ("base", *images))
        _offer_volumes(plane)
        yield plane


def _start_kubelet(plane, cgroups, images):
    (folder := plane.folder / "node").mkdir()
    plane.folder.chmod(0o711)
    settings = {
        "CONTROLLERS": " ".join(_CGROUPS),
        "NODE_ADDRESS": NODE_ADDRESS,
        "IMAGES": " ".join(str(HOME / f"{name}.tar") for name in images),
    }
    join = "".join(f"echo $$ > {cgroup}/cgroup.procs; " for cgroup in cgroups)
    apart = "unshare --cgroup --mount --pid --fork --kill-child --mount-proc"
    script = [Path(__file__).with_name("kubelet.sh"), folder, BIN / "kubelet", plane.kubeconfig, plane.ca]
    variables = [f"{name}={value}" for name, value in settings.items()]
    plane.start("kubelet", ["env", *variables, "sh", "-c", f'{join}exec {apart} bash "$@"', "sh", *script])

    def is_ready():
        nodes = plane.get("/api/v1/nodes")["items"]
        return any(
            (each["type"], each["status"]) == ("Ready", "True")
            for node in nodes
            for each in node["status"]["conditions"]
        )

    plane.wait_for("kubelet", is_ready)


def _offer_volumes(plane):
    default = {"name": "local", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    plane.create(
        {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": default,
            "provisioner": "kubernetes.io/no-provisioner",
        }
    )
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}
    for number in range(_VOLUMES):
        (path := plane.folder / f"volume-{number}").mkdir()
        spec = {
            "storageClassName": "local",
            "capacity": {"storage": "2Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": str(path)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
        }
        plane.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": path.name}, "spec": spec})


@contextmanager
def _bridge():
    def ip(words):
        subprocess.run(["ip", *words.split()], check=True)

    ip("link add rig0 type bridge")
    try:
        # Without an address of its own, the bridge takes that of a pod, and changes it as pods come and go.
        ip("link set rig0 address 02:00:00:00:00:01 up")
        ip(f"address add {NODE_ADDRESS}/24 dev rig0")
        ip(f"address add {API_ADDRESS}/32 dev rig0")
        yield
    finally:
        ip("link delete rig0")


@contextmanager
def _own_cgroups():
    """Below this process's. The kubelet takes them for the machine's root."""
    rows = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = {name.removeprefix("name="): path for _, names, path in rows for name in names.split(",")}
    cgroups = [Path(f"/sys/fs/cgroup/{name}{own[name]}", f"kubelet-{os.getpid()}") for name in _CGROUPS]
    for cgroup in cgroups:
        cgroup.mkdir(exist_ok=True)
        for setting in ("cpuset.cpus", "cpuset.mems"):
            if (cgroup / setting).exists():
                (cgroup / setting).write_text((cgroup.parent / setting).read_text())

    def removed():
        for cgroup in cgroups:
            for folder, _, _ in os.walk(cgroup, topdown=False):
                with suppress(OSError):  # until its last process has gone
                    Path(folder).rmdir()
        return not any(cgroup.exists() for cgroup in cgroups)

    try:
        yield cgroups
    finally:
        eventually(removed)


@contextmanager
def _serving(server, plane):
    server.plane, server.daemon_threads = plane, True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server:
        try:
            yield
        finally:
            server.shutdown()


class _Forwarder(socketserver.ThreadingTCPServer):
    allow_reuse_address, request_queue_size = True, 128


class _ToApiServer(socketserver.BaseRequestHandler):
    def handle(self):
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", self.server.plane.port)) as api,
            selectors.DefaultSelector() as selector,
        ):
            selector.register(api, selectors.EVENT_READ, self.request)
            selector.register(self.request, selectors.EVENT_READ, api)
            while True:
                for key, _ in selector.select():
                    if not (data := key.fileobj.recv(65536)):
                        return
                    key.data.sendall(data)


class _ServiceNames(socketserver.BaseRequestHandler):
    def handle(self):
        query, channel = self.request
        labels, end = [], 12
        while length := query[end]:
            labels.append(query[end + 1 : end + 1 + length].decode())
            end += 1 + length
        addresses = self._pods_of(*labels[:2]) if labels[2:] == ["svc", "cluster", "local"] else []
        wants_ipv4 = query[end + 1 : end + 3] == b"\x00\x01"
        # Each record points back at the question's name, and lasts a second.
        records = [
            b"\xc0\x0c\x00\x01\x00\x01\x00\x00\x00\x01\x00\x04" + socket.inet_aton(each)
            for each in addresses
            if wants_ipv4
        ]
        found_or_no_such_name = b"\x85\x80" if addresses else b"\x85\x83"
        head = query[:2] + found_or_no_such_name + b"\x00\x01" + len(records).to_bytes(2) + bytes(4)
        channel.sendto(head + query[12 : end + 5] + b"".join(records), self.client_address)

    def _pods_of(self, service, namespace):
        try:
            wanted = self.server.plane.get(f"/api/v1/namespaces/{namespace}/services/{service}")["spec"]["selector"]
            pods = self.server.plane.get(f"/api/v1/namespaces/{namespace}/pods")["items"]
        except SourceError:
            return []
        return [
            pod["status"]["podIP"]
            for pod in pods
            if wanted.items() <= pod["metadata"].get("labels", {}).items()
            and pod["status"].get("podIP")
            and "deletionTimestamp" not in pod["metadata"]
        ]
