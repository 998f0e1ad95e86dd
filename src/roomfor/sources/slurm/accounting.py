"""The limits of associations and QOS, from `scontrol show assoc_mgr` and from the tables of `sacctmgr -P show`.

The first has what is used of each limit. Only the tables have flags, default QOS, and a QOS's limits for users who
have no job in it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from roomfor.model.record import MAX_COUNT
from roomfor.model.slurm import JOBS, Association, Limit, Qos
from roomfor.sources.slurm import notation
from roomfor.sources.slurm.reading import Fields, Reading
from roomfor.sources.slurm.scontrol import fields_of

# Each setting's scope and measure, under the name that sacctmgr gives it.
_SETTINGS: dict[str, Any] = {
    "GrpTRES": ("group", "held"),
    "GrpJobs": ("group", "held"),
    "GrpSubmit": ("group", "submitted"),
    "GrpTRESRunMins": ("group", "minutes"),
    "GrpTRESMins": ("group", "spent"),
    "GrpWall": ("group", "spent"),
    "MaxTRES": ("job", "held"),
    "MaxTRESPerNode": ("node", "held"),
    "MaxTRESMins": ("job", "minutes"),
    "MaxWall": ("job", "minutes"),
    "MinTRES": ("job", "least"),
    "MaxJobs": ("user", "held"),
    "MaxSubmit": ("user", "submitted"),
    "MaxTRESPU": ("user", "held"),
    "MaxJobsPU": ("user", "held"),
    "MaxSubmitPU": ("user", "submitted"),
    "MaxTRESRunMinsPU": ("user", "minutes"),
    "MaxTRESPA": ("account", "held"),
    "MaxJobsPA": ("account", "held"),
    "MaxSubmitPA": ("account", "submitted"),
    "MaxTRESRunMinsPA": ("account", "minutes"),
}
_NAMES_IN_ASSOC_MGR = {
    "GrpSubmit": "GrpSubmitJobs",
    "MaxTRES": "MaxTRESPJ",
    "MaxTRESPerNode": "MaxTRESPN",
    "MaxTRESMins": "MaxTRESMinsPJ",
    "MaxWall": "MaxWallPJ",
    "MinTRES": "MinTRESPJ",
    "MaxSubmit": "MaxSubmitJobs",
    "MaxSubmitPU": "MaxSubmitJobsPU",
    "MaxSubmitPA": "MaxSubmitJobsPA",
}
_SET_VALUE = re.compile(r"(?:^|,)(?:([^,=]+)=)?(\d[^,(]*)(?:\(([\d.]+)\))?")  # gres/gpu=4(3) is 3 used of 4
_ADMINISTRATOR = re.compile(r"^UserName=([^\s(]+)\(.* AdminLevel=(?:Administrator|Operator)", re.MULTILINE)


def limits_in(fields: Mapping[str, str]) -> Iterator[Limit]:
    for setting, (scope, measure) in _SETTINGS.items():
        written = fields.get(setting) or fields.get(_NAMES_IN_ASSOC_MGR.get(setting, ""), "")
        for name, most, used in _SET_VALUE.findall(written):
            resource = notation.resource_name(name) if name else JOBS
            amount = notation.amount(resource, str(notation.minutes(most)) if setting.endswith("Wall") else most)
            taken = notation.amount(resource, used) if used and scope == "group" else None
            yield Limit(setting, resource, amount, scope, measure, taken)


def read_association_manager(text: str, reading: Reading) -> None:
    before_qos, found, of_qos = text.partition("QOS Records")
    if not found and "No QOS currently cached" not in text:
        raise ValueError("it is cut off before its QOS records")
    reading.administrators.update(_ADMINISTRATOR.findall(before_qos))
    associations = []
    for fields in map(fields_of, re.split(r"(?m)^(?=ClusterName=)", before_qos)[1:]):
        user, parent = (fields.get(key, "").partition("(")[0] for key in ("UserName", "ParentAccount"))
        limits, is_default = tuple(limits_in(fields)), bool(user) and fields.get("DefAssoc") == "Yes"
        associations.append(Association(fields["Account"], user, fields["Partition"], parent, limits, is_default))
    add_associations(associations, reading)
    records = map(fields_of, re.split(r"(?m)^(?=QOS=)", of_qos)[1:])
    add_qos((qos_from(fields["QOS"].partition("(")[0], fields) for fields in records), reading)


def read_qos_table(text: str, reading: Reading) -> None:
    add_qos((qos_from(row["Name"], row) for row in _rows(text)), reading)
    reading.has_qos_table = True


def read_association_table(text: str, reading: Reading) -> None:
    rows = _rows(text)
    if cluster := (reading.settings or {}).get("ClusterName"):  # one database may serve several
        rows = [row for row in rows if row["Cluster"].lower() == cluster.lower()]
    add_associations(map(association_from, rows), reading)


def qos_from(name: str, fields: Fields) -> Qos:
    flags, priority = notation.names(fields.get("Flags", "")), notation.count(fields.get("Priority", ""))
    return Qos(name, tuple(limits_in(fields)), flags, min(priority, MAX_COUNT))


def association_from(row: Fields) -> Association:
    return Association(
        row["Account"],
        row["User"],
        row["Partition"],
        row.get("Par Name", ""),
        tuple(limits_in(row)),
        allowed_qos=notation.names(row["QOS"]),
        default_qos=row["Def QOS"],
    )


def add_qos(found: Iterable[Qos], reading: Reading) -> None:
    known = reading.qos = reading.qos or {}
    for qos in found:
        earlier = known.get(qos.name, qos)
        known[qos.name] = replace(qos, limits=_joined(earlier.limits, qos.limits), flags=earlier.flags or qos.flags)


def add_associations(found: Iterable[Association], reading: Reading) -> None:
    known = reading.associations = reading.associations or {}
    for association in found:
        key = association.account, association.user, association.partition
        earlier = known.get(key, association)
        known[key] = replace(
            earlier,
            limits=_joined(earlier.limits, association.limits),
            allowed_qos=earlier.allowed_qos or association.allowed_qos,
            default_qos=earlier.default_qos or association.default_qos,
        )


def _joined(first: tuple[Limit, ...], second: tuple[Limit, ...]) -> tuple[Limit, ...]:
    return tuple({(limit.setting, limit.resource): limit for limit in (*second, *first)}.values())


def _rows(text: str) -> list[Fields]:
    header, *lines = (line.strip().split("|") for line in text.splitlines() if line.strip())
    if lacking := [name for name in ("GrpTRES", "GrpJobs", "MaxTRES", "MaxWall") if name not in header]:
        raise ValueError(f"it has no column {lacking[0]}. Save sacctmgr's table without format=")
    if any(len(line) != len(header) for line in lines):
        raise ValueError("a row has more or fewer columns than the header")
    return [dict(zip(header, line, strict=True)) for line in lines]
