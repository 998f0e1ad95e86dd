"""Slurm's output, saved in files: one for each command."""

import re
from collections.abc import Callable, Sequence

from msgspec import DecodeError

from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.snapshot import Snapshot
from roomfor.sources.slurm import accounting, replies, scontrol, scontrol_jobs
from roomfor.sources.slurm.reading import Reading
from roomfor.sources.slurm.recognition import kind_of
from roomfor.sources.slurm.reduce import MISREADINGS, snapshot_of, what_is_wrong

TEXT_READERS: dict[str, Callable[[str, Reading], None]] = {  # in the order in which they must be read
    "config": scontrol.read_settings,
    "node": scontrol.read_nodes,
    "partition": scontrol.read_partitions,
    "reservation": scontrol.read_reservations,
    "assoc_mgr": accounting.read_association_manager,
    "qos": accounting.read_qos_table,
    "assoc": accounting.read_association_table,
    "job": scontrol_jobs.read_jobs,
}
_LISTS_JOBS = re.compile(rb'"jobs"\s*:\s*\[')


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read(documents: Sequence[Document]) -> Snapshot:
    reading = Reading()
    kinds = [kind_of(document.data) for document in documents]
    order = [*TEXT_READERS, "json", "table", None]

    def turn(entry: tuple[Document, str | None]) -> tuple[int, bool]:
        document, kind = entry
        return order.index(kind), kind == "json" and bool(_LISTS_JOBS.search(document.data))

    for document, kind in sorted(zip(documents, kinds, strict=True), key=turn):
        try:
            if kind == "json":
                replies.read_reply(document.data, reading)
            elif kind in TEXT_READERS:
                TEXT_READERS[kind](_with_plain_line_ends(document.data.decode()), reading)
            elif kind is None:
                reading.warnings.append(
                    f"{document.name} is not output of Slurm's that roomfor reads, and is left out."
                )
        except (*MISREADINGS, DecodeError, RecursionError) as error:
            raise InputError(f"Cannot read {document.name}: {what_is_wrong(error)}.") from error

    for found, command in ((reading.nodes or None, "node"), (reading.jobs, "job")):
        if found is None:
            raise InputError(
                f"These files list no {command}s. Add the output of `scontrol -a -d show {command}`, in a file of its "
                "own. The tables of squeue and sinfo say too little."
                + "".join(f" {warning}" for warning in reading.warnings)
            )
    try:
        return snapshot_of(reading, "Slurm's saved output", reading.latest_moment, reader="")
    except MISREADINGS as error:
        raise InputError(f"Cannot read Slurm's saved output: {what_is_wrong(error)}.") from error
