"""Which keys of Ray's cluster YAML have an effect, which have none, and which are mistakes."""

from collections.abc import Collection, Mapping
from typing import Any

from roomfor.errors import InputError
from roomfor.providers.dialect import Dialect
from roomfor.providers.schema import PROCESS_SETTINGS, SETTINGS
from roomfor.spelling import near_spelling, nearest

_TOP = {"cluster_name", "max_workers", "upscaling_speed", "idle_timeout_minutes", "provider", "head_node_type"}
_TYPE = {"resources", "labels", "min_workers", "max_workers", "idle_timeout_s", "priority"}
_TYPE_ON_MACHINES = {"node_config", "initialization_commands", "worker_setup_commands", "docker"}
_ON_MACHINES = {"auth", "auth_mode", "docker", "file_mounts", "cluster_synced_files", "rsync_exclude", "rsync_filter"}
_ON_MACHINES |= {"initialization_commands", "setup_commands", "worker_setup_commands", "worker_start_ray_commands"}
_LIMITS = {"prices", "max_usd_per_hour", "join_timeout_minutes", "disruption_budget"}
_LEGACY = ("head_node", "worker_nodes", "min_workers")
_DROPPED_BY_RAY = ("initial_workers", "target_utilization_fraction", "autoscaling_mode", "worker_default_node_type")
_NO_EFFECT = {
    **dict.fromkeys(("head_setup_commands", "head_start_ray_commands", "no_restart"), "`ray up` manages the head"),
    **dict.fromkeys(_DROPPED_BY_RAY, "Ray has dropped it too"),
    "file_mounts_sync_continuously": "files are copied once, when a worker is set up",
    "metadata": "it is a note for people",
}


def check_keys(written: Mapping[str, Any], dialect: Dialect, path: str) -> dict[str, str]:
    """The settings that are given but ignored, with the reason. A key that Ray does not know either is an error."""
    no_machine = "a process worker has no machine to set up"
    no_effect = dict(_NO_EFFECT)
    if "available_node_types" in written:
        no_effect |= dict.fromkeys(_LEGACY, "available_node_types replaces it")
    if not dialect.has_machines:
        no_effect |= dict.fromkeys(_ON_MACHINES, no_machine)
    _refuse_unknown(written, {*_TOP, *_ON_MACHINES, *_LEGACY, *no_effect, "available_node_types"}, f"{path}: ")
    ignored = {
        key: no_effect[key] for key, value in written.items() if key in no_effect and value not in ([], {}, False)
    }
    ignored |= {key: no_effect[key] for key in _DROPPED_BY_RAY if key in written}
    for name, entry in written.get("available_node_types", {}).items():
        place = f"available_node_types.{name}"
        _refuse_unknown(entry, _TYPE | _TYPE_ON_MACHINES, f"{path}: {place}: ")
        if not dialect.has_machines:
            ignored |= {f"{place}.{key}": no_machine for key in sorted(_TYPE_ON_MACHINES) if entry.get(key)}
    return ignored | _provider_keys(written["provider"], dialect, path)


def _provider_keys(written: Mapping[str, Any], dialect: Dialect, path: str) -> dict[str, str]:
    if not dialect.has_machines:
        _refuse_unknown(written, {"type", *SETTINGS}, f"{path}: provider: ")
        return {}
    no_effect = {**dialect.ignored_keys, **dict.fromkeys(PROCESS_SETTINGS, "it is for the process provider")}
    known = {"type", *(dialect.used_keys or ()), *SETTINGS, *no_effect}
    # Ray allows any key here, so only one that is nearly ours is a mistake: a misspelt budget must not pass.
    suspects = known if dialect.used_keys is not None else _LIMITS
    near_ours = [key for key in written if nearest(str(key), suspects, likeness=0.8)]
    _refuse_unknown(near_ours, known, f"{path}: provider: ")
    ignored = {}
    for key, value in written.items():
        note_of_ray_up = str(key).startswith("_")
        if key in no_effect and value is not False:
            ignored[f"provider.{key}"] = no_effect[key]
        elif key not in known and dialect.used_keys is not None and not note_of_ray_up:
            ignored[f"provider.{key}"] = f"neither roomfor nor Ray's {written['type']} provider reads it"
    return ignored


def _refuse_unknown(keys: Collection[str], known: Collection[str], prefix: str) -> None:
    for key in keys:
        if key not in known:
            ours = key in SETTINGS or key in ("price", "budget")
            advice = " roomfor's settings, such as prices and max_usd_per_hour, go under `provider`." if ours else ""
            raise InputError(f"{prefix}unknown key '{key}'.{advice or near_spelling(str(key), known)}")
