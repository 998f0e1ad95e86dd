"""The causes and the changes that only Kueue has."""

from dataclasses import dataclass
from typing import Literal

from roomfor.core.explain.causes import Cause
from roomfor.core.explain.changes import Change, Payer
from roomfor.core.schedulers.kueue.flavor_assigner import Assignment, Inadmissible
from roomfor.core.schedulers.kueue.topology import Misfit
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
class NoDomain(InQueue):
    """The topology of its flavor has too little room, or none in one domain of the level that it requires."""

    reason = Reason.FULL
    misfit: Misfit


class ScatteredDomains(NoDomain):
    reason = Reason.FRAGMENTED


class ExceedsDomains(NoDomain):
    reason = Reason.TOO_LARGE


@dataclass(frozen=True, slots=True)
class AdmissionInDoubt(InQueue):
    reason = Reason.UNKNOWN
    doubts: tuple[Fact, ...]


@dataclass(frozen=True, slots=True)
class BehindHead(InQueue):
    reason = Reason.QUEUED
    head: Work  # it cannot be admitted, and no Workload may pass it
    elsewhere: bool = False  # it heads another queue of the cohort, and the quota to borrow is reserved for it


@dataclass(frozen=True, slots=True)
class Admissible(InQueue):
    reason = Reason.FITS
    assignment: Assignment

    @property
    def checks(self) -> dict[str, str | None]:
        """That it must then pass, each with its controller."""
        return self.policy.checks_on([flavor for flavors in self.assignment.flavors for flavor in flavors])


class AdmissibleByPreempting(Admissible):
    reason = Reason.PREEMPTING


class PreemptedAtOnce(Admissible):
    """The quota that it would get goes to a Workload that may preempt it."""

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


class PreferLevel(Change, frozen=True):
    action = "prefer_topology_level"
    level: str
