"""Slurm's JSON, from slurmrestd or from --json, rewritten with the names and notation of its text.

The format changed in 23.02: numbers became {set, infinite, number}, states became lists, and partitions nested.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from roomfor.model.resources import CPU, MEMORY, UNIT, Resources
from roomfor.model.slurm import MIB, Qos, Submitter
from roomfor.sources.slurm import accounting, notation
from roomfor.sources.slurm.reading import HOLDING_STATES, Fields, JobRecord, Reading

Json = dict[str, Any]

# Each field's paths in the JSON, newest first.
_NODE = {
    "NodeName": "name",
    "CPUTot": "cpus",
    "CPUEfctv": "effective_cpus cpus",
    "CPUAlloc": "alloc_cpus",
    "ThreadsPerCore": "threads",
    "RealMemory": "real_memory",
    "MemSpecLimit": "specialized_memory",
    "AllocMem": "alloc_memory",
    "Gres": "gres",
    "GresUsed": "gres_used",
    "ActiveFeatures": "active_features",
    "Partitions": "partitions",
    "Reason": "reason",
}
_PARTITION = {
    "PartitionName": "name",
    "State": "partition.state state",
    "PriorityTier": "priority.tier priority_tier",
    "QoS": "qos.assigned qos",
    "AllowAccounts": "accounts.allowed allowed_accounts",
    "DenyAccounts": "accounts.deny denied_accounts",
    "AllowQos": "qos.allowed allowed_qos",
    "DenyQos": "qos.deny denied_qos",
    "AllowGroups": "groups.allowed allowed_groups",
    "DefaultTime": "defaults.time default_time_limit",
    "MaxTime": "maximums.time max_time_limit",
    "MaxNodes": "maximums.nodes maximum_nodes_per_job",
    "MinNodes": "minimums.nodes",
    "MaxCPUsPerNode": "maximums.cpus_per_node maximum_cpus_per_node",
    "DefMemPerCPU": "defaults.partition_memory_per_cpu default_memory_per_cpu",
    "DefMemPerNode": "defaults.partition_memory_per_node default_memory_per_node",
    "MaxMemPerCPU": "maximums.partition_memory_per_cpu maximum_memory_per_cpu",
    "MaxMemPerNode": "maximums.partition_memory_per_node maximum_memory_per_node",
    "JobDefaults": "defaults.job",
}
_RESERVATION = {
    "ReservationName": "name",
    "Nodes": "node_list",
    "StartTime": "start_time",
    "EndTime": "end_time",
    "Flags": "flags",
}
_REQUEST = {
    "NumCPUs": "cpus",
    "NumTasks": "tasks",
    "CPUs/Task": "cpus_per_task",
    "NtasksPerN:B:S:C": "tasks_per_node",
    "MinCPUsNode": "minimum_cpus_per_node",
    "MinMemoryCPU": "memory_per_cpu",
    "MinMemoryNode": "memory_per_node",
    "MinTmpDiskNode": "minimum_tmp_disk_per_node",
    "ReqTRES": "tres_req_str",
    "TresPerJob": "tres_per_job",
    "TresPerNode": "tres_per_node",
    "TresPerSocket": "tres_per_socket",
    "TresPerTask": "tres_per_task",
    "CpusPerTres": "cpus_per_tres",
    "MemPerTres": "memory_per_tres",
    "Features": "features",
    "ReqNodeList": "required_nodes",
    "ExcNodeList": "excluded_nodes",
    "Licenses": "licenses",
    "BurstBuffer": "burst_buffer",
    "Contiguous": "contiguous",
    "Switches": "required_switches minimum_switches",
    "Socks/Node": "sockets_per_node",
    "TimeMin": "time_minimum",
    "Deadline": "deadline",
    "HetJob": "het_job_id",
}
_QOS_LIMITS = {
    "GrpTRES": "max.tres.total",
    "GrpJobs": "max.active_jobs.count",
    "GrpSubmit": "max.jobs.count",
    "GrpTRESRunMins": "max.tres.minutes.per.qos",
    "GrpTRESMins": "max.tres.minutes.total",
    "GrpWall": "max.wall_clock.per.qos",
    "MaxTRES": "max.tres.per.job",
    "MaxTRESPerNode": "max.tres.per.node",
    "MaxTRESMins": "max.tres.minutes.per.job",
    "MaxWall": "max.wall_clock.per.job",
    "MinTRES": "min.tres.per.job",
    "MaxTRESPU": "max.tres.per.user",
    "MaxJobsPU": "max.jobs.active_jobs.per.user",
    "MaxSubmitPU": "max.jobs.per.user",
    "MaxTRESRunMinsPU": "max.tres.minutes.per.user",
    "MaxTRESPA": "max.tres.per.account",
    "MaxJobsPA": "max.jobs.active_jobs.per.account",
    "MaxSubmitPA": "max.jobs.per.account",
    "MaxTRESRunMinsPA": "max.tres.minutes.per.account",
}
_ASSOCIATION = {
    "Account": "account",
    "User": "user",
    "Partition": "partition",
    "Par Name": "parent_account",
    "QOS": "qos",
    "Def QOS": "default.qos",
    "GrpTRES": "max.tres.total",
    "GrpJobs": "max.jobs.per.count",
    "GrpSubmit": "max.jobs.per.submitted",
    "GrpTRESRunMins": "max.tres.group.active",
    "GrpTRESMins": "max.tres.group.minutes",
    "GrpWall": "max.per.account.wall_clock",
    "MaxTRES": "max.tres.per.job",
    "MaxTRESPerNode": "max.tres.per.node",
    "MaxTRESMins": "max.tres.minutes.per.job",
    "MaxWall": "max.jobs.per.wall_clock",
    "MaxJobs": "max.jobs.active",
    "MaxSubmit": "max.jobs.total",
}
_QOS_FLAGS = {
    "OVERRIDE_PARTITION_QOS": "OverPartQOS",
    "PARTITION_TIME_LIMIT": "PartitionTimeLimit",
    "PARTITION_MAXIMUM_NODE": "PartitionMaxNodes",
    "PARTITION_MINIMUM_NODE": "PartitionMinNodes",
}


def read_reply(data: bytes, reading: Reading) -> None:
    """Nodes must be read before jobs."""
    reply = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
    _refuse_a_failure(reply)

    def entries(key: str) -> list[msgspec.Raw]:  # one at a time, since all the jobs together may be gigabytes
        return msgspec.json.decode(reply[key], type=list[msgspec.Raw])

    def listed(key: str) -> list[Json]:
        return msgspec.json.decode(reply[key], type=list[Json])

    if "nodes" in reply:
        reading.nodes = {node["name"]: _node(node) for node in listed("nodes")} | (reading.nodes or {})
    elif "partitions" in reply:
        found = {partition["name"]: _partition(partition) for partition in listed("partitions")}
        reading.partitions = found | (reading.partitions or {})
    elif "reservations" in reply:
        found = {each["name"]: _fields(each, _RESERVATION) for each in listed("reservations")}
        reading.reservations = found | (reading.reservations or {})
    elif "jobs" in reply:
        jobs = (_job(msgspec.json.decode(entry, type=Json), reading) for entry in entries("jobs"))
        reading.jobs = (reading.jobs or {}) | {job.own_id: job for job in jobs if job}
    elif "qos" in reply or "QOS" in reply:
        accounting.add_qos(map(_qos, listed("qos" if "qos" in reply else "QOS")), reading)
        reading.has_qos_table = True
    elif "associations" in reply:
        _read_associations(listed("associations"), reply, reading)
    else:
        raise ValueError("it lists no jobs, nodes, partitions or reservations. Save `scontrol --json show node`")


def _refuse_a_failure(reply: Mapping[str, msgspec.Raw]) -> None:
    """With the controller down, Slurm prints empty lists and exits with 0."""
    errors = msgspec.json.decode(reply.get("errors", b"[]"), type=list[Json])
    if errors:
        said = (str(error.get("description") or error.get("error") or error) for error in errors[:3])
        raise ValueError(f"Slurm reports an error: {'; '.join(said):.300}")
    never_updated = "last_update" in reply and _written(msgspec.json.decode(reply["last_update"])) in ("0", "")
    if never_updated and "reservations" not in reply:
        raise ValueError("it was printed while the controller did not answer, so its empty list means nothing")


def _value(record: Json, paths: str) -> str:
    for path in paths.split():
        found: Any = record
        for key in path.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        if found is not None:
            return _written(found)
    return ""


def _written(value: Any) -> str:
    """As the text would have it. What is not set or has no limit is empty."""
    if isinstance(value, list):
        return ",".join(map(_written, value))
    if isinstance(value, dict) and "type" in value:
        return f"{'/'.join(filter(None, (value['type'], value.get('name'))))}={value['count']}"
    if isinstance(value, dict):
        return _written(value["number"]) if value.get("set") and not value.get("infinite") else ""
    if isinstance(value, int | float):
        return str(int(value)) if value >= 0 and value not in (2**32 - 1, 2**32 - 2) else ""
    return str(value)


def _fields(record: Json, paths: Mapping[str, str]) -> Fields:
    return {name: _value(record, path) for name, path in paths.items()}


def _node(node: Json) -> Fields:
    if lacking := [key for key in ("name", "cpus", "alloc_cpus", "real_memory", "state") if not _value(node, key)]:
        raise ValueError(f"a node has no {lacking[0]}")
    states = f"{_value(node, 'state')},{_value(node, 'state_flags')}"
    return _fields(node, _NODE) | {"State": states.upper().strip(",").replace(",", "+")}


def _partition(partition: Json) -> Fields:
    sharing = _value(partition, "maximums.oversubscribe.jobs")
    is_forced = "force" in _value(partition, "maximums.oversubscribe.flags") and sharing != "1"
    return _fields(partition, _PARTITION) | {
        "Default": "YES" if "default" in _value(partition, "flags").lower().split(",") else "NO",
        "OverSubscribe": "EXCLUSIVE" if sharing == "0" else f"FORCE:{sharing}" if is_forced else "NO",
    }


def _qos(qos: Json) -> Qos:
    flags = ",".join(_QOS_FLAGS.get(flag, flag) for flag in qos["flags"])
    fields = _fields(qos["limits"], _QOS_LIMITS) | {"Flags": flags, "Priority": _value(qos, "priority")}
    return accounting.qos_from(qos["name"], fields)


def _read_associations(associations: list[Json], reply: Mapping[str, msgspec.Raw], reading: Reading) -> None:
    clusters = {association["cluster"] for association in associations}
    own = _value(msgspec.json.decode(reply["meta"], type=Json), "slurm.cluster") if "meta" in reply else ""
    if len(clusters) > 1 and own not in clusters:
        reading.warnings.append("The database serves several clusters, and does not say which of them this is.")
        return
    accounting.add_associations(
        (
            replace(accounting.association_from(_fields(each, _ASSOCIATION)), is_default=bool(each.get("is_default")))
            for each in associations
            if len(clusters) == 1 or each["cluster"] == own
        ),
        reading,
    )


def _job(job: Json, reading: Reading) -> JobRecord | None:
    """None if it has ended."""

    def value(paths: str) -> str:
        return _value(job, paths)

    state = value("job_state").partition(",")[0]
    if state != "PENDING" and state not in HOLDING_STATES:
        return None
    own_id, array = value("job_id"), notation.count(value("array_job_id"))
    submitter = Submitter(value("user_name") or value("user_id"), value("account"), value("qos"))
    submitted, starts = notation.moment(value("submit_time")) or 0, notation.moment(value("start_time"))
    record = JobRecord(
        str(array or own_id), value("name"), submitter, job["partition"], state, submitted, starts, own_id
    )
    if array:
        tasks, most = value("array_task_string") or value("array_task_id"), notation.count(value("array_max_tasks"))
        record.tasks = f"{tasks}%{most}" if most and "%" not in tasks else tasks
    if state == "PENDING":
        record.reason = value("state_description") or value("state_reason")
        record.priority, record.minutes = notation.count(value("priority")), notation.minutes(value("time_limit"))
        record.eligible_at, record.dependency = notation.moment(value("eligible_time")), value("dependency")
        record.reservation, record.planned_nodes = value("resv_name"), value("scheduled_nodes")
        record.request = frozenset(_request(job).items())
    else:
        record.ends_at, record.nodes = notation.moment(value("end_time")), value("nodes")
        record.allocated, record.shares = value("tres_alloc_str"), _shares(job, reading)
    evaluated, started = notation.moment(value("last_sched_evaluation")), state != "PENDING" and starts
    reading.latest_moment = max(reading.latest_moment, submitted, evaluated or 0, started or 0)
    return record


def _request(job: Json) -> Fields:
    nodes, most = _value(job, "node_count"), notation.count(_value(job, "max_nodes"))
    sharing = {"none": "NO", "user": "USER", "mcs": "MCS", "topo": "TOPO"}.get(_value(job, "shared"), "OK")
    return _fields(job, _REQUEST) | {"NumNodes": f"{nodes}-{most}" if most else nodes, "OverSubscribe": sharing}


def _shares(job: Json, reading: Reading) -> tuple[tuple[str, Resources], ...]:
    resources = job.get("job_resources") or {}
    nodes = resources.get("nodes")
    allocation = nodes.get("allocation") if isinstance(nodes, dict) else resources.get("allocated_nodes")
    if not isinstance(allocation, list):
        return ()
    shares, devices = [], job.get("gres_detail") or [""] * len(allocation)
    for share, gres in zip(allocation, devices, strict=False):
        node = _value(share, "name nodename")
        cpus = notation.count(_value(share, "cpus.count"))
        if not cpus:  # older versions list only the cores
            threads = notation.count((reading.nodes or {}).get(node, {}).get("ThreadsPerCore", "1"))
            cpus = threads * sum(len(socket["cores"]) for socket in share["sockets"].values())
        memory = notation.count(_value(share, "memory.allocated memory_allocated"))
        shares.append((node, Resources({CPU: cpus * UNIT, MEMORY: memory * MIB}) + notation.gres(gres)))
    return tuple(shares)
