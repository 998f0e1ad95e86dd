"""The text that `scontrol show` prints for nodes, partitions, reservations and settings, with or without -o."""

import re

from roomfor.sources.slurm import notation
from roomfor.sources.slurm.reading import Fields, Reading

_FIELD = re.compile(r"(?<!\S)([A-Za-z][\w/:]*)=(\S*)")
# A node's reason is free text, and ends with who gave it and when.
_NODE_REASON = re.compile(r"\sReason=(.*?)(?: \[[^\s\]]*@[^\]]*\]|\n|\Z)")
_SETTING = re.compile(r"^(\w+) += (.*?) *$", re.MULTILINE)
_AS_OF = re.compile(r"Configuration data as of (\S+)")


def fields_of(record: str) -> Fields:
    """The first of a name counts, since free text comes last and may look like a field."""
    return dict(reversed(_FIELD.findall(record)))


def read_nodes(text: str, reading: Reading) -> None:
    reading.nodes = reading.nodes or {}
    for record in _records(text, "NodeName", last_field="AllocTRES"):
        node, reason = fields_of(record), _NODE_REASON.search(record)
        known = reading.nodes.get(node["NodeName"], {})
        reading.nodes[node["NodeName"]] = known | node | {"Reason": reason[1] if reason else ""}


def read_partitions(text: str, reading: Reading) -> None:
    partitions = map(fields_of, _records(text, "PartitionName", last_field="State"))
    reading.partitions = (reading.partitions or {}) | {fields["PartitionName"]: fields for fields in partitions}


def read_reservations(text: str, reading: Reading) -> None:
    reservations = map(fields_of, _records(text, "ReservationName", last_field="State"))
    reading.reservations = (reading.reservations or {}) | {fields["ReservationName"]: fields for fields in reservations}


def read_settings(text: str, reading: Reading) -> None:
    reading.settings = dict(reversed(_SETTING.findall(text)))
    if "SelectType" not in reading.settings:
        raise ValueError("it is cut off before SelectType")
    if printed := _AS_OF.search(text):
        reading.latest_moment = max(reading.latest_moment, notation.moment(printed[1]) or 0)


def _records(text: str, first_field: str, last_field: str) -> list[str]:
    records = re.split(rf"(?m)^ *(?={first_field}=)", text)[1:]
    for record in records:
        if f" {last_field}=" not in record:
            raise ValueError(f"the record of {record.split()[0]:.60} is cut off")
    return records
