"""Which keys of Ray's cluster YAML have an effect, which have none, and which are mistakes."""

from collections.abc import Collection, Mapping
from typing import Any

from roomfor.config.schema import PROCESS_SETTINGS, SETTINGS
from roomfor.errors import InputError
from roomfor.spelling import near_spelling, nearest

_TOP = {"cluster_name", "max_workers", "upscaling_speed", "idle_timeout_minutes", "provider", "head_node_type"}
_TYPE = {"resources", "labels", "min_workers", "max_workers", "idle_timeout_s", "priority"}
_TYPE_ON_MACHINES = {"node_config", "initialization_commands", "worker_setup_commands", "docker"}
_ON_MACHINES = {"auth", "auth_mode", "docker", "file_mounts", "cluster_synced_files", "rsync_exclude", "rsync_filter"}
_ON_MACHINES |= {"initialization_commands", "setup_commands", "worker_setup_commands", "worker_start_ray_commands"}
_LEGACY = ("head_node", "worker_nodes", "min_workers")
_DROPPED_BY_RAY = ("initial_workers", "target_utilization_fraction", "autoscaling_mode", "worker_default_node_type")
_NO_EFFECT = {
    **dict.fromkeys(("head_setup_commands", "head_start_ray_commands", "no_restart"), "`ray up` manages the head"),
    **dict.fromkeys(_DROPPED_BY_RAY, "Ray has dropped it too"),
    "file_mounts_sync_continuously": "files are copied once, when a worker is set up",
    "metadata": "it is a note for people",
}
_AWS = {"region", "availability_zone", "use_internal_ips", "aws_credentials", "disable_node_updaters"}
_AWS_NO_EFFECT = {
    "cache_stopped_nodes": "workers are always terminated, never stopped",
    "disable_launch_config_check": "a running worker is never replaced for having an older node_config",
    "cloudwatch": "the CloudWatch agent is not installed on new workers",
    **dict.fromkeys(("security_group", "key_pair"), "`ray up` creates it, and workers use the head's"),
}


def check_keys(written: Mapping[str, Any], provider: str, path: str) -> dict[str, str]:
    """The settings that are given but ignored, with the reason. A key that Ray does not know either is an error."""
    no_machine = "a process worker has no machine to set up"
    no_effect = dict(_NO_EFFECT)
    if "available_node_types" in written:
        no_effect |= dict.fromkeys(_LEGACY, "available_node_types replaces it")
    if provider == "process":
        no_effect |= dict.fromkeys(_ON_MACHINES, no_machine)
    _refuse_unknown(written, {*_TOP, *_ON_MACHINES, *_LEGACY, *no_effect, "available_node_types"}, f"{path}: ")
    ignored = {
        key: no_effect[key] for key, value in written.items() if key in no_effect and value not in ([], {}, False)
    }
    ignored |= {key: no_effect[key] for key in _DROPPED_BY_RAY if key in written}
    for name, entry in written.get("available_node_types", {}).items():
        place = f"available_node_types.{name}"
        _refuse_unknown(entry, _TYPE | _TYPE_ON_MACHINES, f"{path}: {place}: ")
        if provider == "process":
            ignored |= {f"{place}.{key}": no_machine for key in sorted(_TYPE_ON_MACHINES) if entry.get(key)}
    return ignored | _provider_keys(written["provider"], provider, path)


def _provider_keys(written: Mapping[str, Any], provider: str, path: str) -> dict[str, str]:
    if provider == "process":
        _refuse_unknown(written, {"type", *SETTINGS}, f"{path}: provider: ")
        return {}
    no_effect = _AWS_NO_EFFECT | dict.fromkeys(PROCESS_SETTINGS, "it is for the process provider")
    known = {"type", *_AWS, *SETTINGS, *no_effect}
    # Ray allows any key here, so only one that is nearly ours is a mistake: a misspelt budget must not pass.
    _refuse_unknown([key for key in written if nearest(str(key), known, likeness=0.8)], known, f"{path}: provider: ")
    return {
        f"provider.{key}": no_effect.get(key, "neither roomfor nor Ray's AWS provider reads it")
        for key, value in written.items()
        if key not in known or (key in no_effect and value is not False)
        if not str(key).startswith("_")  # notes of `ray up` to itself
    }


def _refuse_unknown(keys: Collection[str], known: Collection[str], prefix: str) -> None:
    for key in keys:
        if key not in known:
            ours = key in SETTINGS or key in ("price", "budget")
            advice = " Prices and the budget go under `provider`: prices, max_usd_per_hour." if ours else ""
            raise InputError(f"{prefix}unknown key '{key}'.{advice or near_spelling(str(key), known)}")
