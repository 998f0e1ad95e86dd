"""Partitions, reservations and the scheduler's settings."""

from collections.abc import Iterator

from roomfor.model.host_lists import host_names
from roomfor.model.resources import MEMORY, UNIT
from roomfor.model.slurm import JOBS, MIB, NODES, AdvanceReservation, Backfill, Limit, MemoryRule, Partition
from roomfor.sources.slurm import notation
from roomfor.sources.slurm.reading import Fields

_BACKFILL_SETTINGS = {
    "bf_interval": "interval_seconds",
    "bf_resolution": "resolution_seconds",
    "bf_window": "window_minutes",
    "bf_max_job_test": "most_jobs",
    "bf_max_job_user": "most_jobs_per_user",
    "bf_max_job_user_part": "most_jobs_per_user",
    "bf_max_job_assoc": "most_jobs_per_user",
    "bf_max_job_part": "most_jobs_per_partition",
}


def partition_of(fields: Fields, settings: Fields | None, largest_node_cpus: int) -> Partition:
    def field(name: str) -> str:
        return notation.text(fields.get(name, ""))

    cluster = settings or {}
    job_defaults = _parameters(cluster.get("JobDefaults", "")) | _parameters(field("JobDefaults"))
    most_memory = _memory_rule(fields, "Max") or _memory_rule(cluster, "Max") or MemoryRule()
    default_memory = _memory_rule(fields, "Def") or _memory_rule(cluster, "Def")
    sharing = field("OverSubscribe")
    has_setting = {
        f"OverSubscribe={sharing}": sharing.startswith("FORCE") and sharing != "FORCE:1",
        "ExclusiveUser": field("ExclusiveUser") == "YES",
        "ExclusiveTopo": field("ExclusiveTopo") == "YES",
        "RootOnly": field("RootOnly") == "YES",
        "ReqResv": field("ReqResv") == "YES",
        "MaxCPUsPerNode": 0 < notation.count(field("MaxCPUsPerNode")) < largest_node_cpus,
        "MaxCPUsPerSocket": bool(field("MaxCPUsPerSocket")),
        "CR_Socket": "SOCKET" in (field("SelectTypeParameters") or cluster.get("SelectTypeParameters", "")).upper(),
    }
    return Partition(
        fields["PartitionName"],
        is_default=field("Default") == "YES",
        state=field("State") or "UP",
        tier=notation.count(field("PriorityTier")),
        qos=field("QoS"),
        limits=tuple(_limits(fields, most_memory)),
        exclusive=sharing == "EXCLUSIVE" or cluster.get("SelectType") == "select/linear",
        allowed_accounts=notation.names(field("AllowAccounts")),
        denied_accounts=notation.names(field("DenyAccounts")),
        allowed_qos=notation.names(field("AllowQos")),
        denied_qos=notation.names(field("DenyQos")),
        allowed_groups=notation.names(field("AllowGroups")),
        default_minutes=notation.minutes(field("DefaultTime")),
        default_memory=default_memory or (MemoryRule() if settings else None),
        most_memory_per_cpu=most_memory.per_cpu,
        default_memory_per_gpu=notation.mebibytes(job_defaults.get("DefMemPerGPU", "")),
        default_cpus_per_gpu=notation.count(job_defaults.get("DefCpuPerGPU", "")),
        unmodelled=tuple(name for name, is_set in has_setting.items() if is_set),
    )


def _limits(fields: Fields, most_memory: MemoryRule) -> Iterator[Limit]:
    if longest := notation.minutes(fields.get("MaxTime", "")):
        yield Limit("MaxTime", JOBS, longest * UNIT, "job", "minutes")
    if notation.text(fields.get("MaxNodes", "")):
        yield Limit("MaxNodes", NODES, notation.count(fields["MaxNodes"]) * UNIT, "job")
    if (least := notation.count(fields.get("MinNodes", ""))) > 1:
        yield Limit("MinNodes", NODES, least * UNIT, "job", "least")
    if most_memory.per_node:
        yield Limit("MaxMemPerNode", MEMORY, most_memory.per_node * MIB, "node")


def _memory_rule(fields: Fields, prefix: str) -> MemoryRule | None:
    per_cpu, per_node = (notation.mebibytes(fields.get(f"{prefix}MemPer{what}", "")) for what in ("CPU", "Node"))
    return MemoryRule(per_cpu, per_node) if per_cpu or per_node else None


def reservation_of(fields: Fields) -> AdvanceReservation | None:
    """None for one that holds only licences."""
    nodes = notation.text(fields["Nodes"])
    starts, ends = notation.moment(fields["StartTime"]), notation.moment(fields["EndTime"])
    if not (host_names(nodes) and starts and ends):
        return None
    is_maintenance = "MAINT" in notation.names(fields.get("Flags", ""))
    return AdvanceReservation(fields["ReservationName"], nodes, starts, ends, is_maintenance)


def backfill_of(settings: Fields) -> Backfill:
    parameters = _parameters(settings.get("SchedulerParameters", ""))
    if settings.get("SchedulerType") == "sched/builtin" or parameters.get("bf_interval") == "-1":
        return Backfill(enabled=False)
    values = {name: int(parameters[key]) for key, name in _BACKFILL_SETTINGS.items() if key in parameters}
    return Backfill(True, **values)


def _parameters(written: str) -> Fields:
    return {key: value for key, _, value in (part.partition("=") for part in notation.names(written))}
