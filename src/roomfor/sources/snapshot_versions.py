"""Version 1 of the snapshot format, whose readers refuse any field that they do not know.

Version 2 only adds fields, so version 1 needs no migration to be read. Writing it means leaving those fields out.
"""

from typing import Any

from roomfor.model.resources import Resources

_WORK = "name count selector kind unmodelled ids job queue waiting_seconds"
# By the path to each kind of record. Never edit these: they are what the first release reads.
_VERSION_1_FIELDS = {
    path: frozenset(fields.split())
    for paths, fields in {
        ("",): "source taken_at nodes demands gangs floor node_types max_workers max_usd_per_hour idle_timeout_minutes "
        "autoscaler hidden_types failures jobs holders reservations queues quotas partial warnings",
        ("/nodes",): "name resources available type count state labels taints barred_by head idle_seconds gpu_free "
        "gpus_shared withdrawn id instance_id address note ready_in_seconds measured",
        ("/demands", "/floor"): f"{_WORK} resources fallbacks tolerations rules state note quotas charge group bundle "
        "parents starts_per_second priority passed_over",
        ("/demands/rules", "/floor/rules"): "description label room default levels lasting unlabelled gathers",
        ("/gangs",): f"{_WORK} bundles strategy bundle_selectors occupied",
        ("/node_types",): "name resources price min_workers max_workers labels taints priority idle_timeout_minutes "
        "step unavailable avoid boot_seconds",
        ("/failures",): "type reason count node age_seconds",
        ("/jobs",): "id name kind ids user queue running master_only age_seconds",
        ("/holders",): "name node resources kind count id ids job queue group parent blocked age_seconds",
        ("/reservations",): "id slots name kind job age_seconds for_waiting",
        ("/reservations/slots",): "node resources unused bundle",
        ("/queues",): "name parent guarantee maximum used selectors quotas pending_jobs pending_containers shares "
        "users step note ignored",
        ("/queues/shares",): "selector guarantee maximum used quotas",
        ("/queues/users",): "name used",
        ("/quotas",): "name limit kind used per_request setting overshoots",
    }.items()
    for path in paths
}
_DECIDES_A_VERDICT = ("demands", "gangs", "quotas")
_OUT_OF_DATE = "The server knows more about the waiting work than this roomfor reads. Upgrade it, to be sure."


def as_version_1(plain: dict[str, Any]) -> dict[str, Any]:
    """Equal to `plain` if that uses nothing newer."""
    older = _known_part(_with_only_waiting_gangs(plain), "")
    if any(older.get(section) != plain.get(section) for section in _DECIDES_A_VERDICT):
        older["warnings"] = [*older.get("warnings", ()), _OUT_OF_DATE]
    return older


def _with_only_waiting_gangs(plain: dict[str, Any]) -> dict[str, Any]:
    """A gang had no state in version 1, so one that is held or starting becomes a demand for its total."""
    gangs = plain.get("gangs", ())
    if not (others := [gang for gang in gangs if "state" in gang]):
        return plain
    totals = (Resources.total((Resources.from_numbers(each), 1) for each in gang["bundles"]) for gang in others)
    demands = [gang | {"resources": total.numbers()} for gang, total in zip(others, totals, strict=True)]
    waiting = [gang for gang in gangs if "state" not in gang]
    return plain | {"gangs": waiting, "demands": [*plain.get("demands", ()), *demands]}


def _known_part(record: dict[str, Any], path: str) -> dict[str, Any]:
    known = {key: value for key, value in record.items() if key in _VERSION_1_FIELDS[path]}
    for key, value in known.items():
        if (inner := f"{path}/{key}") in _VERSION_1_FIELDS:
            known[key] = type(value)(_known_part(entry, inner) for entry in value)
    return known
