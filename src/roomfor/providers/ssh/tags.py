"""The tags by which Ray's launcher knows its machines, and the one that roomfor adds."""

from collections.abc import Mapping

from roomfor.core.scaling.fleet import Launch

KIND, TYPE, STATUS, NAME = "ray-node-type", "ray-user-node-type", "ray-node-status", "ray-node-name"
TOKEN = "roomfor-launch"
SET_UP, SET_UP_FAILED = "up-to-date", "update-failed"


def of_new_workers(launch: Launch) -> Mapping[str, str]:
    return {KIND: "worker", TYPE: launch.type, TOKEN: launch.token, STATUS: "uninitialized"}
