"""Telling Slurm's output from other files. Every file is asked, so this imports little."""

import os
import re
from pathlib import Path

_BEGINNINGS = re.compile(
    rb"""\s*+(?:
      (?P<node>NodeName=) | (?P<partition>PartitionName=|No\ partitions\ in\ the\ system)
    | (?P<job>JobId=|No\ jobs\ in\ the\ system) | (?P<reservation>ReservationName=|No\ reservations\ in\ the\ system)
    | (?P<config>Configuration\ data\ as\ of) | (?P<assoc_mgr>Current\ Association\ Manager\ state)
    | (?P<qos>Name\|Priority\|) | (?P<assoc>Cluster\|Account\|User\|)
    | (?P<table>JOBID\ +PARTITION\ |PARTITION\ +AVAIL\ )
    )""",
    re.VERBOSE,
)
_JSON_OBJECT = re.compile(rb'\s*+\{\s*+"')
_PLUGIN = re.compile(rb'"(?:type"\s*:\s*"openapi|data_parser"\s*:\s*"data_parser)\\?/')
_LOOKED_AT = 16384  # bytes at each end: `meta` came first until 23.02, and comes last since


def saved_output_in(path: str) -> list[str]:
    """The files of a folder that have Slurm's output. Others, such as notes, are not read."""
    inside = sorted(Path(path).iterdir()) if path != "-" and os.access(f"{path}/.", os.R_OK) else []
    return [str(file) for file in inside if file.is_file() and _may_be_output(file)]


def _may_be_output(file: Path) -> bool:
    try:
        with file.open("rb") as opened:
            start = opened.read(_LOOKED_AT)
            opened.seek(max(file.stat().st_size - _LOOKED_AT, 0))
            ends = start + opened.read()
    except OSError:
        return True  # for the reader to refuse
    # Only ASCII decides, so UTF-16 is told by leaving out its zeros and its mark.
    return kind_of(ends.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")) is not None


def kind_of(data: bytes) -> str | None:
    """The subject of `scontrol show` or `sacctmgr show` that printed it, `table`, `json`, or None."""
    if beginning := _BEGINNINGS.match(data):
        return beginning.lastgroup
    return "json" if _JSON_OBJECT.match(data) and _PLUGIN.search(data[:_LOOKED_AT] + data[-_LOOKED_AT:]) else None
