"""A real Slurm with accounting, in namespaces of its own that have only loopback. It needs root.

The nodes' hardware is only declared, so jobs must do no more than sleep. Both schedulers run every second.
"""

import os
import shlex
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SYSTEMS = Path(__file__).parents[2] / ".rigs" / "slurm"
VERSIONS = ("24.11", "22.05")
USERS = ("ann", "bob", "cy", "dee")
REST_URL = "http://127.0.0.1:6820"

_SHARED = """
SlurmUser=root
AuthAltTypes=auth/jwt
AuthAltParameters=jwt_key=/run/jwt.key
"""
_DATABASE = """
DbdHost=head
DbdAddr=127.0.0.1
CommunicationParameters=NoInAddrAny
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""
_CONTROLLER = """
ClusterName=rig
SlurmctldHost=head(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool-%n
SlurmdPidFile=/run/%n.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=20
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
DefMemPerCPU=2000
GresTypes=gpu
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStorageEnforce=associations,limits,qos
AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:t4
PriorityType=priority/multifactor
PriorityWeightAge=1000
PriorityWeightJobSize=1000
PriorityWeightQOS=10000
"""


@dataclass(frozen=True)
class Machine:
    name: str
    cpus: int
    memory: int  # MiB
    gpus: int = 0
    model: str = "a100"
    feature: str = "plain"
    threads: int = 1

    def line(self, port):
        gres = f" Gres=gpu:{self.model}:{self.gpus}" if self.gpus else ""
        return (
            f"NodeName={self.name} NodeHostname=head NodeAddr=127.0.0.1 Port={port} Sockets=1 "
            f"CoresPerSocket={self.cpus // self.threads} ThreadsPerCore={self.threads} RealMemory={self.memory} "
            f"Features={self.feature}{gres}"
        )


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        self.pid = int((folder / "pid").read_text())

    def _inside(self, user):
        become = ["setpriv", "--reuid", user, "--regid", user, "--clear-groups"]
        return ["nsenter", "-t", str(self.pid), "-m", "-n", "-u", "-i", "-p", "-r", "-w", *become]

    def shell(self, user, script, check=True):
        """What a shell script prints when this user runs it on the cluster."""
        environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "TZ": "UTC", "USER": user}
        command = [*self._inside(user), "sh", "-ec" if check else "-c", script]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert not (check and done.returncode), f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def submit(self, user, flags):
        """The new job's id, or None if Slurm refuses it."""
        script = f"sbatch --parsable -D /tmp -o /dev/null --wrap 'exec sleep 1d' {flags}"
        return self.shell(user, script, check=False).strip() or None

    def states(self):
        """Each job's state, by its id. An array has the states of all its tasks."""
        states = {}
        for line in self.shell("root", "squeue -ah -o '%F %T'").splitlines():
            job, state = line.split()
            states.setdefault(job, []).append(state)
        return states

    def commands_of(self, user):
        """A folder for PATH, whose Slurm commands run on the cluster as this user."""
        folder = self.folder / f"bin-{user}"
        folder.mkdir(exist_ok=True)
        for tool in ("scontrol", "sacctmgr"):
            (folder / tool).write_text(f'#!/bin/sh\nexec {shlex.join(self._inside(user))} /usr/bin/{tool} "$@"\n')
            (folder / tool).chmod(0o755)
        return folder

    def on_its_network(self, command):
        """A command of this machine, changed so that it can reach slurmrestd."""
        return ["nsenter", "-t", str(self.pid), "-n", *command]


def is_installed(version):
    return os.geteuid() == 0 and (SYSTEMS / version).is_dir()


@contextmanager
def running_slurm(folder, version, machines, settings):
    """`settings` are further lines of slurm.conf, among them the partitions."""
    _write_settings(folder, version, machines, settings)
    script = Path(__file__).with_name("slurm_cluster.sh")
    namespaces = ["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--kill-child"]
    with (folder / "log" / "start.log").open("w") as log:
        first = subprocess.Popen([*namespaces, "bash", script, SYSTEMS / version, folder], stdout=log, stderr=log)
    try:
        while not (folder / "log" / "ready").exists():
            assert first.poll() is None, (folder / "log" / "start.log").read_text()
            time.sleep(0.2)
        yield Slurm(folder)
    finally:
        first.kill()
        first.wait()


def _write_settings(folder, version, machines, settings):
    etc, system = folder / "etc", SYSTEMS / version
    for made in (etc / "slurm", folder / "log", folder / "root"):
        made.mkdir(parents=True)
    accounts = list(enumerate((*USERS, "rest"), start=4001))
    users = "".join(f"{name}:x:{uid}:{uid}::/tmp:/bin/sh\n" for uid, name in accounts)
    groups = "".join(f"{name}:x:{uid}:\n" for uid, name in accounts)
    nodes = [machine.line(port) for port, machine in enumerate(machines, start=7000)]
    devices = [
        f"NodeName={machine.name} Name=gpu Type={machine.model} File=/dev/gpu[0-{machine.gpus - 1}]"
        for machine in machines
        if machine.gpus
    ]
    files = {
        "passwd": (system / "etc/passwd").read_text() + users,
        "group": (system / "etc/group").read_text() + groups,
        "hosts": "127.0.0.1 localhost head",
        "slurm/slurm.conf": "\n".join([_SHARED, _CONTROLLER, *nodes, settings]),
        "slurm/slurmdbd.conf": _SHARED + _DATABASE,
        "slurm/gres.conf": "\n".join(devices),
        # No cgroup is touched, but 22.05 wants a plugin's name.
        "slurm/cgroup.conf": f"CgroupPlugin={'cgroup/v1' if version == '22.05' else 'disabled'}",
    }
    for name, text in files.items():
        (etc / name).write_text(f"{text}\n")
    (etc / "slurm/slurmdbd.conf").chmod(0o600)
