"""Times, jobs, limits and Slurm's own reasons, as they read in a sentence."""

import re
from datetime import datetime

from roomfor.core.schedulers.slurm.limits import Bound
from roomfor.model.resources import UNIT
from roomfor.model.slurm import JOBS, NODES, Limit
from roomfor.views import words

# Of the reasons that roomfor cannot check. Any other is only quoted.
_MEANINGS = {
    "Licenses": "a licence that it needs is not free",
    "BurstBuffer.*": "its burst buffer is not ready",
    "InvalidAccount": "its account is not valid",
    "InvalidQOS": "its QOS is not valid",
    "AccountNotAllowed": "its account may not use the partition",
    "QOSNotAllowed": "its QOS may not be used in the partition, or by its account",
    "QOSUsageThreshold": "its account's fair share is below what its QOS demands",
    "BadConstraints": "no nodes can meet its constraints",
    "PartitionConfig": "it asks for more than its partition's nodes have",
    "Partition(Down|Inactive)": "its partition starts no jobs",
    "Partition(Time|Node)Limit": "it is outside its partition's bounds",
    "Reservation": "its reservation is not available yet",
    "ReservationDeleted": "its reservation has been deleted",
    "Cleaning": "it was requeued, and its last run is still being cleaned up",
    "Prolog": "the site's prolog is still running for it",
    "DeadLine": "it can no longer finish before its deadline",
    "FedJobLock": "another cluster of the federation is trying to start it",
    "JobHoldMaxRequeue": "it has been requeued too often",
    "launch.failed.requeued.held": "it could not be launched on its node",
    "SchedDefer": "the site defers scheduling",
    "ReqNodeNotAvail.*|Nodes.required.*|NodeDown": "nodes that it needs are down, drained or reserved",
    "QOS(Grp|Max|Min).*|Max.*PerAccount": "a limit of its QOS stops it",
    "Assoc(Grp|Max).*": "a limit of its account or user stops it",
}


def meaning(reason: str) -> str | None:
    return next((plain for pattern, plain in _MEANINGS.items() if re.fullmatch(pattern, reason)), None)


def time_limit(minutes: int) -> str:
    """As Slurm takes it: 1:50:00, or 2-00:00:00."""
    days, hours = divmod(minutes // 60, 24)
    return f"{days}-{hours:02}:{minutes % 60:02}:00" if days else f"{hours}:{minutes % 60:02}:00"


def clock(moment: float, now: float) -> str:
    """14:00, in the reader's zone. Another day is named."""
    try:
        then, today = datetime.fromtimestamp(moment), datetime.fromtimestamp(now)
    except (OverflowError, ValueError, OSError):
        return "a time far off"
    return f"{then:%H:%M}" if then.date() == today.date() else f"{then:%H:%M} on {then:%b} {then.day}"


def limit_amount(limit: Limit, amount: int) -> str:
    """4 GPU, 2 jobs, 8:00:00 or 600 GPU minutes."""
    is_in_minutes = limit.measure in ("minutes", "spent")
    if limit.resource == JOBS and is_in_minutes:
        return time_limit(amount // UNIT)
    if limit.resource in (JOBS, NODES) and not is_in_minutes:
        return words.counted(amount // UNIT, limit.resource)
    whole = amount - amount % UNIT if is_in_minutes else amount
    return words.quantity(limit.resource, whole) + (" minutes" if is_in_minutes else "")


def rule(bound: Bound) -> str:
    """QOS capped allows user ann 4 GPU (MaxTRESPU)."""
    pool, limit = bound
    whom = {
        "job": "one job",
        "node": "one job, on each node,",
        "user": f"user {pool.user}",
        "account": f"account {pool.account}",
        "group": f"user {pool.user}" if pool.user else "all its jobs together",
    }[limit.scope]
    amount = limit_amount(limit, limit.amount)
    owner = f"{pool.kind[0].upper()}{pool.kind[1:]} {pool.name}"
    if limit.measure == "least":
        return f"{owner} takes no job of less than {amount} ({limit.setting})"
    waiting_too = ", running or waiting" if limit.measure == "submitted" else ""
    return f"{owner} allows {whom} {amount}{waiting_too} ({limit.setting})"
