"""A config as it applies on this machine. `ray up` rewrites the head's copy, and a user's own file needs the same."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from roomfor.errors import InputError

HEADS_KEY, HEADS_CONFIG = "~/ray_bootstrap_key.pem", "~/ray_bootstrap_config.yaml"  # where `ray up` leaves them
_WAY_FROM_OUTSIDE = ("ssh_proxy_command", "ssh_proxy_use_node_id")


def auth_here(written: Mapping[str, Any]) -> dict[str, Any]:
    auth = {"ssh_user": "ubuntu", **written}
    key = _existing(HEADS_KEY, auth.pop("ssh_private_key", None))
    if _is_head():
        auth = {name: value for name, value in auth.items() if name not in _WAY_FROM_OUTSIDE}
    return auth | ({"ssh_private_key": key} if key else {})


def mounts_here(written: Mapping[str, str], path: str) -> dict[str, str]:
    """By target on the workers, the file or folder to copy."""
    mounts = {}
    for target, source in written.items():
        if not _is_head():
            found = _existing(source, target)
        elif source.startswith(("/", "~")):
            # `ray up` has left a copy at the target. Whatever has the source's name here may be something else.
            found = _existing(target, source)
        elif (found := _existing(target)) is None:
            raise InputError(
                f"{path}: file_mounts: {target} does not exist on this head, and {source} is relative to where "
                "`ray up` ran. Run `ray up --no-restart` to copy it here, or give an absolute path."
            )
        if found is None:
            raise InputError(f"{path}: file_mounts: neither {source} nor {target} exists on this machine.")
        mounts[target] = found
    return mounts


def secrets_to_exclude(mounts: Mapping[str, str]) -> list[str]:
    """Patterns for rsync, since a mount of the home folder would hand the cluster's key to every task."""
    asked_for = {Path(source).name for source in mounts.values()}
    return [name for name in (Path(HEADS_KEY).name, Path(HEADS_CONFIG).name) if name not in asked_for]


def _is_head() -> bool:
    return _existing(HEADS_KEY, HEADS_CONFIG) is not None


def _existing(*paths: object) -> str | None:
    found = (Path(str(path)).expanduser().absolute() for path in paths if path)
    return next((str(path) for path in found if path.exists()), None)
