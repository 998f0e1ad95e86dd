"""From what was read to a snapshot."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from roomfor.model.host_lists import host_names
from roomfor.model.resources import CPU, NOTHING, Resources
from roomfor.model.slurm import Partition, SlurmCluster
from roomfor.model.snapshot import SchedulerName, Snapshot
from roomfor.sources.slurm import notation
from roomfor.sources.slurm.jobs import Jobs
from roomfor.sources.slurm.nodes import allocated_on, cpus_of, node_of, states_of
from roomfor.sources.slurm.partitions import backfill_of, partition_of, reservation_of
from roomfor.sources.slurm.queues import queues_of
from roomfor.sources.slurm.reading import Fields, Reading

# What Slurm's odd or damaged output raises. Each source turns these into one message.
MISREADINGS = (ValueError, KeyError, TypeError, AttributeError, OverflowError)


def what_is_wrong(error: Exception) -> str:
    return f"it has no {error.args[0]}" if isinstance(error, KeyError) else str(error).rstrip(".")


def snapshot_of(reading: Reading, source: str | None, now: float, reader: str) -> Snapshot:
    """The reading must have nodes and jobs."""
    settings, node_fields = reading.settings or {}, reading.nodes or {}
    partitions = _partitions(reading)
    jobs = Jobs((reading.jobs or {}).values(), partitions, now)
    reservations = tuple(filter(None, map(reservation_of, (reading.reservations or {}).values())))
    reserved_now = {name for each in reservations if each.starts_at <= now for name in host_names(each.nodes)}
    selection, held = settings.get("SelectTypeParameters", "CR_CORE_MEMORY").upper(), jobs.held_by_node()
    nodes = tuple(
        node_of(fields, held.get(name, NOTHING), name in reserved_now, by_the_core="CR_CPU" not in selection)
        for name, fields in node_fields.items()
    )

    enforced = settings.get("AccountingStorageEnforce", "limits")
    has_limits = any(word in enforced for word in ("limits", "safe", "all"))
    qos, associations = (reading.qos or {}).values(), (reading.associations or {}).values()
    was_read = {
        "partitions": reading.partitions is not None,
        "reservations": reading.reservations is not None,
        "associations": reading.associations is not None or not has_limits,
        "QOS": reading.has_qos_table or not has_limits,
    }
    cluster = SlurmCluster(
        reader,
        tuple(partitions.values()),
        tuple(jobs.running),
        reservations,
        tuple(each if has_limits else replace(each, limits=()) for each in qos),
        tuple(each if has_limits else replace(each, limits=()) for each in associations),
        backfill_of(settings),
        counts_memory="MEMORY" in selection,
        preempts=settings.get("PreemptMode", "OFF") != "OFF",
        unread=tuple(what for what, is_read in was_read.items() if not is_read),
    )
    submitters = {record.submitter for record in (reading.jobs or {}).values()}
    gaps = [*reading.gaps, *_hidden(reading, reader, held)]
    return Snapshot(
        scheduler=SchedulerName.SLURM,
        source=source,
        taken_at=now,
        nodes=nodes,
        demands=tuple(jobs.demands),
        jobs=tuple(jobs.jobs),
        holders=tuple(holder for holder in jobs.holders if holder.node in node_fields),
        queues=tuple(queues_of(cluster, jobs.holders, submitters)),
        slurm=cluster,
        partial=bool(gaps),
        warnings=(*gaps, *reading.warnings, *_warnings(reading, cluster, jobs)),
    )


def _partitions(reading: Reading) -> dict[str, Partition]:
    """Those that nodes and jobs name are there even if the partitions were not read."""
    largest: defaultdict[str, int] = defaultdict(int)
    for node in (reading.nodes or {}).values():
        for name in notation.names(node.get("Partitions", "")):
            largest[name] = max(largest[name], cpus_of(node))
    of_jobs = {record.partition for record in (reading.jobs or {}).values()}
    named = sorted({*largest, *(name for names in of_jobs for name in names.split(","))})
    listed: dict[str, Fields] = {name: {"PartitionName": name} for name in named} | (reading.partitions or {})
    return {name: partition_of(fields, reading.settings, largest[name]) for name, fields in listed.items()}


def _hidden(reading: Reading, reader: str, held: dict[str, Resources]) -> Iterator[str]:
    nodes = reading.nodes or {}
    if unlisted := held.keys() - nodes.keys():
        yield f"Jobs run on nodes that were not listed, such as {min(unlisted)}."
    if reading.settings is not None:
        private = notation.names(reading.settings.get("PrivateData", "").lower())
        hidden = [kind for kind in ("jobs", "nodes", "partitions", "reservations") if kind in private]
        if hidden and reader not in reading.administrators:
            yield (
                f"Slurm hides other people's {' and '.join(hidden)} (PrivateData), so more may run or wait than is "
                "shown, and roomfor cannot check that a change would start a job."
            )
        if hidden or reader:  # a saved listing may have been narrowed to some jobs, and a live one is not
            return
    busy = [
        name
        for name, fields in nodes.items()
        if allocated_on(fields).of(CPU) and name not in held and "COMPLETING" not in states_of(fields)
    ]
    if busy:
        yield (
            f"Some nodes, such as {busy[0]}, are in use by jobs that were not listed. Slurm may be hiding them "
            "(PrivateData), so more may run or wait than is shown."
        )


def _warnings(reading: Reading, cluster: SlurmCluster, jobs: Jobs) -> Iterator[str]:
    unread = [what for what in cluster.unread if not (what == "QOS" and reading.qos is not None)]
    if reading.settings is None:
        unread.append("settings")
    if unread:
        yield f"Not read: {', '.join(unread)}. Answers assume Slurm's defaults, and a remedy may miss a limit."
    if jobs.cut_off_arrays:
        yield "Slurm cut off some arrays' lists of tasks, so too few are counted. Save them with SLURM_BITSTR_LEN=0."
