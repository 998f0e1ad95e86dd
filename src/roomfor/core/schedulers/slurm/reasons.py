"""The reasons that Slurm itself gives, in the few groups that decide how far roomfor's own findings can be trusted."""

import re
from enum import Enum, auto
from functools import lru_cache


class Stated(Enum):
    ROOM = auto()  # it waits for nodes, or for its turn on them
    GATE = auto()  # a hold, a dependency, a begin time or an array's throttle
    LIMIT = auto()
    NEVER = auto()  # its partition is closed or cannot hold it
    OTHER = auto()


_PATTERNS = {
    Stated.ROOM: "None|Resources|Priority|Reservation|ReqNodeNotAvail.*|Nodes.required.*|NodeDown",
    Stated.GATE: "JobHeldUser|JobHeldAdmin|Dependency|DependencyNeverSatisfied|BeginTime|JobArrayTaskLimit",
    Stated.LIMIT: "(QOS|Assoc)(Grp|Max|Min).*|Max.*PerAccount|MaxMemPerLimit|Partition(Time|Node)Limit",
    Stated.NEVER: "PartitionDown|PartitionInactive|PartitionConfig|BadConstraints|(Account|QOS)NotAllowed",
}


@lru_cache(maxsize=1024)
def stated(reason: str) -> Stated:
    return next((group for group, pattern in _PATTERNS.items() if re.fullmatch(pattern, reason)), Stated.OTHER)
