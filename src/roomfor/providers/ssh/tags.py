"""The tags by which Ray's launcher knows its machines, and those that roomfor adds."""

from collections.abc import Mapping

from roomfor.core.scaling.fleet import Launch

CLUSTER = "ray-cluster-name"
KIND, TYPE, STATUS, NAME = "ray-node-type", "ray-user-node-type", "ray-node-status", "ray-node-name"
LAUNCH_HASH, SET_UP_HASH, FILES_HASH = "ray-launch-config", "ray-runtime-config", "ray-file-mounts-contents"
REPLICA = "ray-replica-index"
TOKEN = "roomfor-launch"
FIRST_TOKEN = "roomfor-first-launch"  # stays through restarts, and so tells a machine from an earlier one with its id
SET_UP, SET_UP_FAILED = "up-to-date", "update-failed"


def of_new_workers(launch: Launch, launch_hash: str) -> Mapping[str, str]:
    """Also of those that are started again, whose status sends them through the set-up."""
    return {KIND: "worker", TYPE: launch.type, TOKEN: launch.token, STATUS: "uninitialized", LAUNCH_HASH: launch_hash}
