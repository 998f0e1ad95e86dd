"""The codes that say why work waits. docs/reasons.md describes each."""

from enum import Flag, StrEnum, auto
from typing import Self


class Group(Flag):
    """What some reasons have in common. Ask with `Group.NEVER in reason.groups`."""

    NONE = 0
    ON_ITS_WAY = auto()  # it starts without anyone's help
    TROUBLE = auto()  # it has a node, and gets nowhere there
    NEVER = auto()  # no amount of waiting starts it
    NEEDS_A_PERSON = auto()
    CROWDED = auto()  # other work has the room on the nodes
    DRAINS = auto()  # copies start as running work ends, so the pace so far says when


class Reason(StrEnum):
    """In order of precedence: where several apply, the first is the reason and the others are its blockers."""

    groups: Group
    precedence: int

    def __new__(cls, code: str, groups: Group = Group.NONE) -> Self:
        reason = str.__new__(cls, code)
        reason._value_, reason.groups, reason.precedence = code, groups, len(cls.__members__)
        return reason

    STARTING = "starting", Group.ON_ITS_WAY
    CRASHING = "crashing", Group.TROUBLE | Group.NEEDS_A_PERSON
    SETUP_FAILING = "setup_failing", Group.TROUBLE | Group.NEEDS_A_PERSON
    SLOW_SETUP = "slow_setup", Group.TROUBLE
    INITIALIZING = "initializing", Group.TROUBLE
    STORE_FULL = "store_full", Group.TROUBLE
    HELD = "held", Group.NONE
    UNKNOWN_RESOURCE = "unknown_resource", Group.NEVER | Group.NEEDS_A_PERSON
    NO_MATCHING_NODE = "no_matching_node", Group.NEVER | Group.NEEDS_A_PERSON
    TOO_LARGE = "too_large", Group.NEVER | Group.NEEDS_A_PERSON
    TOO_FEW_NODES = "too_few_nodes", Group.NEVER | Group.NEEDS_A_PERSON
    NO_POOL = "no_pool", Group.NEVER | Group.NEEDS_A_PERSON
    UNHEALTHY = "unhealthy", Group.NONE
    NODE_STUCK = "node_stuck", Group.NEEDS_A_PERSON
    UNKNOWN = "unknown", Group.NONE
    QUOTA = "quota", Group.DRAINS
    QUEUED = "queued", Group.NONE
    FITS = "fits", Group.ON_ITS_WAY
    PREEMPTING = "preempting", Group.ON_ITS_WAY
    LAUNCHING = "launching", Group.ON_ITS_WAY
    DEADLOCK = "deadlock", Group.NEEDS_A_PERSON
    CLOUD_REFUSED = "cloud_refused", Group.NONE
    POOL_LIMIT = "pool_limit", Group.NONE
    RESERVED = "reserved", Group.NONE
    FRAGMENTED = "fragmented", Group.CROWDED | Group.DRAINS
    FULL = "full", Group.CROWDED | Group.DRAINS
    NEEDS_NODE = "needs_node", Group.NONE
