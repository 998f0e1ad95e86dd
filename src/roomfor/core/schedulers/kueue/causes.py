"""The causes and the changes that only Kueue has."""

from dataclasses import dataclass
from typing import Literal

from roomfor.core.explain.causes import Cause
from roomfor.core.explain.changes import Change, Payer
from roomfor.core.schedulers.kueue.flavor_assigner import Assignment, Inadmissible
from roomfor.model.facts import Fact
from roomfor.model.kueue import AdmittedWorkload, Policy
from roomfor.model.queues import Queue
from roomfor.model.reasons import Reason
from roomfor.model.resources import Limits, Resources
from roomfor.model.work import Work


@dataclass(frozen=True, slots=True)
class NotConsidered(Cause):
    """Its LocalQueue does not exist, a queue on its way is closed, or else it is deactivated."""

    reason = Reason.HELD
    closed: Queue | None = None
    missing: bool = False
    near: str | None = None


@dataclass(frozen=True, slots=True)
class InQueue(Cause):
    queue: Queue  # a ClusterQueue
    position: int  # from 1
    length: int

    @property
    def policy(self) -> Policy:
        return self.queue.kueue.policy or Policy()


@dataclass(frozen=True, slots=True)
class InsufficientQuota(InQueue):
    """Not enough is unused, with what may be borrowed."""

    reason = Reason.QUOTA
    inadmissible: Inadmissible
    borrowers: tuple[tuple[str, Resources], ...] = ()  # other queues, with what they have borrowed of what it lacks


class ExceedsQuota(InsufficientQuota):
    """It could not be admitted even if nothing else ran."""

    reason = Reason.TOO_LARGE


@dataclass(frozen=True, slots=True)
class BehindHead(InQueue):
    reason = Reason.QUEUED
    head: Work  # it cannot be admitted, and no Workload may pass it
    elsewhere: bool = False  # it heads another queue of the cohort, and the quota to borrow is reserved for it


@dataclass(frozen=True, slots=True)
class Admissible(InQueue):
    reason = Reason.FITS
    assignment: Assignment


class AdmissibleByPreempting(Admissible):
    reason = Reason.PREEMPTING


class AdmissibleInDoubt(Admissible):
    """What is not modelled decides."""

    reason = Reason.HELD


class Deactivate(Change, frozen=True):
    action, payer = "deactivate_workloads", Payer.OTHERS
    admitted: tuple[AdmittedWorkload, ...] = ()
    pending: tuple[Work, ...] = ()


QuotaSetting = Literal["nominal", "borrowing_limit"]


class RaiseFlavorQuota(Change, frozen=True):
    action, payer = "raise_flavor_quota", Payer.OPERATOR
    queue: Queue
    setting: QuotaSetting
    to: tuple[tuple[str, Limits], ...]  # by flavor


class UseBestEffortFifo(Change, frozen=True):
    action, payer = "use_best_effort_fifo", Payer.OPERATOR
    queue: str


class OpenQueue(Change, frozen=True):
    action, payer = "open_queue", Payer.OPERATOR
    queue: Queue


class ChangeQueue(Change, frozen=True):
    action = "change_queue"
    queue: str


class Activate(Change, frozen=True):
    action = "activate_workload"


class FewerPods(Change, frozen=True):
    action = "use_fewer_pods"
    count: int


def doubts_about(queue: Queue, assignment: Assignment) -> tuple[Fact, ...]:
    """What is not modelled, and could keep the queue from making this assignment."""
    has_topology = any(flavor.topology for flavors in assignment.flavors for flavor in flavors)
    doubts = (Fact("topology"),) if has_topology else ()
    return (*doubts, *queue.kueue.policy.unmodelled) if queue.kueue.policy and assignment.targets else doubts
