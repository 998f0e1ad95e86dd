"""A node, and what is free on it."""

import re

from roomfor.model.constraints import Labels
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import CPU, MEMORY, UNIT, Resources
from roomfor.model.slurm import MIB, PARTITION_LABEL, PRESENT, THREADS_LABEL
from roomfor.sources.slurm import notation
from roomfor.sources.slurm.reading import Fields

_OUT_OF_ORDER = {"DOWN", "FAIL", "NOT_RESPONDING", "INVALID", "INVALID_REG", "UNKNOWN", "ERROR"}
_CLOSED = {"DRAIN", "FUTURE", "POWERING_DOWN", "POWER_DOWN", "REBOOT", "REBOOT_REQUESTED", "REBOOT_ISSUED"}
_RESERVED = {"RESERVED", "MAINT", "MAINTENANCE"}
_WORD = re.compile(r"[A-Z_]+")


def node_of(fields: Fields, held: Resources, is_in_a_known_reservation: bool, by_the_core: bool) -> Node:
    """`held` is what the listed jobs hold on it. Jobs and nodes are read at different moments, so the larger counts."""
    memory = notation.mebibytes(fields["RealMemory"]) - notation.mebibytes(fields.get("MemSpecLimit", ""))
    total = Resources({CPU: cpus_of(fields) * UNIT, MEMORY: memory * MIB}) + notation.gres(fields["Gres"])
    used = allocated_on(fields)
    free = total - (used + (held - used))

    states = states_of(fields)
    closing = states & (_CLOSED if is_in_a_known_reservation else _CLOSED | _RESERVED)
    state = NodeState.UNHEALTHY if states & _OUT_OF_ORDER else NodeState.DRAINING if closing else NodeState.READY
    note = ": ".join(filter(None, (fields["State"], notation.text(fields.get("Reason", "")))))

    labels = dict.fromkeys(notation.names(fields.get("ActiveFeatures", "")), PRESENT)
    labels |= {PARTITION_LABEL + name: PRESENT for name in notation.names(fields.get("Partitions", ""))}
    if by_the_core and notation.count(fields["ThreadsPerCore"]) > 1:
        labels[THREADS_LABEL] = fields["ThreadsPerCore"]
    shown_note = None if state is NodeState.READY else note
    kind = notation.text(fields.get("Partitions", "")) or "no partition"
    return Node(fields["NodeName"], total, free, kind, state=state, labels=Labels(labels), note=shown_note)


def cpus_of(fields: Fields) -> int:
    return notation.count(fields.get("CPUEfctv") or fields["CPUTot"])


def states_of(fields: Fields) -> set[str]:
    """Before 21.08, a star stood for NOT_RESPONDING."""
    return set(_WORD.findall(fields["State"].replace("*", "+NOT_RESPONDING")))


def allocated_on(fields: Fields) -> Resources:
    """AllocTRES has only the GRES that the site accounts for, and GresUsed is printed only with -d."""
    counted = {CPU: notation.count(fields["CPUAlloc"]) * UNIT, MEMORY: notation.mebibytes(fields["AllocMem"]) * MIB}
    return Resources(
        {**notation.tres(fields.get("AllocTRES", "")), **notation.gres(fields.get("GresUsed", "")), **counted}
    )
