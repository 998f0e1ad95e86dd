"""A real ResourceManager and NodeManagers, on loopback. yarn_cluster/Rig.java starts them and plays the masters."""

import socket
import subprocess
from contextlib import ExitStack
from xml.sax.saxutils import escape

import httpx

from tests.support import ROOT, eventually, require

VERSIONS = ("3.4.2", "3.5.0")
_SCHEDULERS = {"capacity": "CapacityScheduler", "fair": "FairScheduler", "fifo": "FifoScheduler"}
_SERVICES = ("address", "scheduler.address", "resource-tracker.address", "admin.address", "webapp.address")
_LOGGING = """log4j.rootLogger=INFO,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
log4j.appender.out.target=System.err
"""


def addresses(*suffixes):
    """Settings that put each of a ResourceManager's services on a free port."""
    names = [f"yarn.resourcemanager.{name}{end}" for name in (*_SERVICES, "webapp.https.address") for end in suffixes]
    with ExitStack() as held:
        sockets = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))) for name in names}
        return {name: f"localhost:{each.getsockname()[1]}" for name, each in sockets.items()}


class Yarn:
    def __init__(self, directory, version, scheduler, *, gpus=False, site=None):
        home = ROOT / ".rigs/yarn" / version
        require((home / "classes/Rig.class").exists(), "Hadoop, from tests/rigs/install_yarn.sh")
        self.directory, self.scheduler, self._applications = directory, scheduler, []
        package = f"org.apache.hadoop.yarn.server.resourcemanager.scheduler.{scheduler}"
        settings = addresses("") | {
            "hadoop.tmp.dir": directory,
            "yarn.resourcemanager.scheduler.class": f"{package}.{_SCHEDULERS[scheduler]}",
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 100,
            "yarn.node-labels.enabled": "true",
            "yarn.node-labels.fs-store.root-dir": f"file://{directory}/labels",
            "yarn.scheduler.maximum-allocation-mb": 16384,
            "yarn.scheduler.maximum-allocation-vcores": 16,
            "yarn.nodemanager.container-monitor.enabled": "false",
            "yarn.nodemanager.disk-health-checker.enable": "false",
        }
        self.url = f"http://{settings['yarn.resourcemanager.webapp.address']}"
        self.configure("yarn-site.xml", settings | (site or {}))
        self.configure("resource-types.xml", {"yarn.resource-types": "yarn.io/gpu"} if gpus else {})
        (directory / "log4j.properties").write_text(_LOGGING)
        hosts = [f"127.0.0.1 localhost {socket.gethostname()}", *(f"127.0.0.{n + 1} n{n}" for n in range(1, 9))]
        (directory / "hosts").write_text("\n".join(hosts))
        java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]
        java += [f"-Djdk.net.hosts.file={directory}/hosts", f"-Djava.io.tmpdir={directory}"]
        java += [
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
            "-cp",
            f"{directory}:{home}/classes:{home}/lib/*",
            "Rig",
        ]
        with (directory / "log").open("w") as log:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(java, stdin=pipe, stdout=pipe, stderr=log, text=True, cwd=directory)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def configure(self, name, settings):
        pairs = (f"<property><name>{k}</name><value>{escape(str(v))}</value></property>" for k, v in settings.items())
        (self.directory / name).write_text(f"<configuration>{''.join(pairs)}</configuration>")

    def configure_capacity(self, settings):
        self.configure("capacity-scheduler.xml", {f"yarn.scheduler.capacity.{k}": v for k, v in settings.items()})

    def do(self, *words):
        print(*words, sep="\t", file=self._process.stdin, flush=True)
        status, _, reply = self._process.stdout.readline().rstrip("\n").partition(" ")
        log = self.directory / "log"
        assert status, f"{words[0]}: the JVM has exited:\n{log.read_text(errors='replace')[-3000:]}"
        assert status == "ok", f"{words[0]}: {reply} (see {log})"
        return reply

    def add_node(self, name, gib=16, cores=8, gpus=0):
        settings = dict.fromkeys(("address", "localizer.address"), f"{name}:0") | {
            "hostname": name,
            "local-dirs": self.directory / name / "local",
            "log-dirs": self.directory / name / "logs",
            "resource.memory-mb": gib * 1024,
            "resource.cpu-vcores": cores,
        }
        settings |= {"resource-type.yarn.io/gpu": gpus} if gpus else {}
        self.do("node", name, *(part for key, value in settings.items() for part in (f"yarn.nodemanager.{key}", value)))

    def get(self, path):
        return httpx.get(f"{self.url}/ws/v1/cluster/{path}", timeout=60, trust_env=False).json()

    def await_nodes(self, count):
        eventually(lambda: self.get("metrics")["clusterMetrics"]["activeNodes"] == count)

    def app(self, application):
        return self.get(f"apps/{application}")["app"]

    def containers(self, application):
        """Those that the scheduler has given it, with the master's."""
        return max(self.app(application)["runningContainers"], 0)

    def submit(self, queue, user="ann", master_gib=1):
        self._applications.append(self.do("submit", user, queue, master_gib * 1024))
        return self._applications[-1]

    def warm_up(self, queue):
        """Call it before any node joins. A cold JVM takes so long over its first request for a master that the fair
        scheduler can grant it meanwhile, and Hadoop then loses the container and leaves the application waiting for good.
        """
        application = self.submit(queue)
        eventually(lambda: "SCHEDULED" in str(self.get(f"apps/{application}/appattempts")))
        self.kill(application)

    def ask(self, application, count=1, gib=1, cores=1, gpus=0, partition=""):
        self.do("ask", application, count, gib * 1024, cores, gpus, partition)

    def run(self, queue, user="ann", count=0, master_gib=1, **size):
        """An application whose master and `count` containers have all been placed."""
        application = self.submit(queue, user, master_gib)
        if count:
            self.ask(application, count, **size)
        eventually(lambda: self.app(application)["state"] == "RUNNING" and self.containers(application) == count + 1)
        return application

    def kill(self, application):
        self._applications.remove(application)
        self.do("kill", application)
        eventually(lambda: self.app(application)["state"] == "KILLED")

    def clear(self):
        for application in self._applications[::-1]:
            self.kill(application)
        eventually(lambda: not any(node["numContainers"] for node in self.get("nodes")["nodes"]["node"]))
