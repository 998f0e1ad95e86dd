"""Slurm through its own commands, as any user on a login node may run them.

Their text is read, because their JSON is seven times as large, slower to print, and differs between versions.
"""

import getpass
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from roomfor.errors import SourceError
from roomfor.sources.slurm.reading import Reading
from roomfor.sources.slurm.recognition import kind_of
from roomfor.sources.slurm.saved import TEXT_READERS
from roomfor.sources.slurm.source import LiveSlurm

COMMAND_SECONDS = 120

# Without -a, hidden partitions are left out with their nodes and jobs. -d adds who holds what on each node.
_OF_THE_CONTROLLER = {
    "config": "scontrol show config",
    "node": "scontrol -a -d show node",
    "job": "scontrol -a -d show job",
    "partition": "scontrol -a show partition",
    "reservation": "scontrol show reservation",
}
_OF_ACCOUNTING = {
    "assoc_mgr": "scontrol show assoc_mgr",
    "qos": "sacctmgr -P show qos",
    "assoc": "sacctmgr -P show assoc",
}


class SlurmCommands(LiveSlurm):
    def __init__(self) -> None:
        super().__init__(getpass.getuser())

    def name(self, reading: Reading) -> str:
        return f"Slurm cluster {(reading.settings or {}).get('ClusterName', '')}".strip()

    def read(self) -> Reading:
        reading = Reading()
        printed = {kind: _run(command, kind) for kind, command in _OF_THE_CONTROLLER.items()}
        for kind, text in printed.items():
            TEXT_READERS[kind](text, reading)
        if (reading.settings or {}).get("AccountingStorageType") == "accounting_storage/slurmdbd":
            for kind, command in _OF_ACCOUNTING.items():
                try:
                    TEXT_READERS[kind](_run(command, kind), reading)
                except SourceError as error:  # jobs start without the database, so they are explained without it
                    reading.warnings.append(str(error))
                    break
        return reading


def cluster_name() -> str:
    """Login nodes of several clusters often share one home folder. The controller, which may be down, is asked last."""
    with suppress(OSError, UnicodeError):
        settings = Path(os.environ.get("SLURM_CONF") or "/etc/slurm/slurm.conf").read_text()
        if found := re.search(r"(?im)^ *ClusterName *= *([\w.-]+)", settings):
            return os.environ.get("SLURM_CLUSTERS") or found[1].lower()
    reading = Reading()
    TEXT_READERS["config"](_run(_OF_THE_CONTROLLER["config"], "config"), reading)
    return (reading.settings or {}).get("ClusterName", "")


def _run(command: str, kind: str) -> str:
    """A user's own settings would change the format, or narrow what is listed."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SCONTROL_")}
    environment |= {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
    try:
        done = subprocess.run(
            command.split(), env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=COMMAND_SECONDS
        )
    except FileNotFoundError as error:
        raise SourceError(
            f"{command.split()[0]} is not on PATH. Run roomfor on a login node, or use --slurm-url or --file."
        ) from error
    except OSError as error:
        raise SourceError(f"Cannot run `{command}`: {error.strerror}.") from error
    except subprocess.TimeoutExpired as error:
        raise SourceError(f"`{command}` did not finish in {COMMAND_SECONDS} s.") from error
    # Slurm passes on whatever bytes a job's name has, and one such job must not hide all the others.
    printed, complaint = (output.decode(errors="backslashreplace") for output in (done.stdout, done.stderr))
    if done.returncode or kind_of(done.stdout) != kind:
        said = " ".join((complaint or printed).split()) or "it printed nothing"
        raise SourceError(f"`{command}` failed: {said:.300}")
    return printed
