"""The causes and the remedies that only Slurm has."""

from dataclasses import dataclass
from typing import NamedTuple

from roomfor.core.explain.causes import Cause, Held
from roomfor.core.explain.changes import Change, Payer
from roomfor.core.explain.verdict import Verdict
from roomfor.core.schedulers.slurm.limits import Breach
from roomfor.model.reasons import Reason
from roomfor.model.resources import Resources
from roomfor.model.slurm import AdvanceReservation, Dependency, Partition, RunningJob, WaitingJob


@dataclass(frozen=True, slots=True)
class OnHold(Cause):
    reason = Reason.HELD


@dataclass(frozen=True, slots=True)
class BeginsLater(Cause):
    reason = Reason.HELD
    at: float


@dataclass(frozen=True, slots=True)
class Dependent(Held):
    roots: tuple[Dependency, ...] = ()  # at the far ends of its chains: on jobs that wait for no other


@dataclass(frozen=True, slots=True)
class Throttled(Cause):
    reason = Reason.QUOTA
    running: int


@dataclass(frozen=True, slots=True)
class PartitionClosed(Cause):
    reason = Reason.HELD
    partition: Partition


@dataclass(frozen=True, slots=True)
class NotAllowed(Cause):
    reason = Reason.NO_MATCHING_NODE
    partition: str
    kind: str  # account or QOS
    name: str


@dataclass(frozen=True, slots=True)
class OverLimit(Cause):
    breach: Breach
    members: tuple[tuple[RunningJob, int], ...] = ()  # who takes how much of the limit, the most first

    @property
    def reason(self) -> Reason:  # type: ignore[override]
        is_the_jobs_size = self.breach.is_lasting and self.breach.bound.limit.measure != "spent"
        return Reason.TOO_LARGE if is_the_jobs_size else Reason.QUOTA


@dataclass(frozen=True, slots=True)
class NeverFits(Cause):
    partition: str
    matching: int  # its nodes that the job's features and lists of nodes allow
    large_enough: int  # of those
    largest: Resources  # of each resource, the most that any of the matching nodes has

    @property
    def reason(self) -> Reason:  # type: ignore[override]
        if not self.matching:
            return Reason.NO_MATCHING_NODE
        return Reason.TOO_FEW_NODES if self.large_enough else Reason.TOO_LARGE


@dataclass(frozen=True, slots=True)
class TooFewWithRoom(Cause):
    """Enough is free in total, but not in the pieces that a job of several nodes, or of whole nodes, needs."""

    reason = Reason.FRAGMENTED
    with_room: int


@dataclass(frozen=True, slots=True)
class RunsIntoReservation(Cause):
    reason = Reason.RESERVED
    reservation: AdvanceReservation
    nodes: tuple[str, ...]  # that have room for the job


@dataclass(frozen=True, slots=True)
class AwaitsItsReservation(Cause):
    reason = Reason.HELD
    reservation: AdvanceReservation


@dataclass(frozen=True, slots=True)
class KeptForAnother(Cause):
    """There is room, but the job would not be done before one with a higher priority needs it."""

    reason = Reason.QUEUED
    other: WaitingJob
    at: float
    is_planned: bool  # by Slurm. Otherwise `at` is the earliest that the other job could start there
    nodes: tuple[str, ...]
    idle: Resources


@dataclass(frozen=True, slots=True)
class BeyondBackfill(Cause):
    """There is room, but the job starts only in its turn, since backfill is off or does not look that far."""

    reason = Reason.QUEUED


@dataclass(frozen=True, slots=True)
class Unexplained(Cause):
    """Slurm's reason is not one that roomfor can check, or is at odds with what roomfor sees."""

    reason = Reason.UNKNOWN
    has_room: bool = False


@dataclass(frozen=True, slots=True)
class NoRoomForMore(Cause):
    """Of the copies that are left when some would start."""

    starting: int
    breach: Breach | None  # None: the nodes are what is short

    @property
    def reason(self) -> Reason:  # type: ignore[override]
        return Reason.QUOTA if self.breach else Reason.FULL


@dataclass(frozen=True, slots=True)
class Offer(Cause):
    """What `fit` adds to its answer."""

    reason = Reason.FITS
    largest: Resources | None  # the largest job of one node and the same time limit that would start now
    node: str | None
    doubts: tuple[str, ...]  # what was not read, or is not modelled
    sure_way: Change | None  # to start a job whose answer is unknown


class UpdateJob(Change, frozen=True):
    """Changes to the waiting job. What is None or False stays as it is."""

    action = "update_job"
    job: WaitingJob
    release: bool = False
    clear_dependencies: bool = False
    begin_now: bool = False
    throttle: int | None = None
    minutes: int | None = None
    memory: int | None = None  # MiB, for each CPU or for each node as the job has it
    gpus: Resources | None = None  # for each node


class AdministratorsUpdate(UpdateJob, frozen=True):
    """It lifts a hold that the job's owner may not."""

    payer = Payer.OPERATOR


class Resubmit(UpdateJob, frozen=True):
    """Cancel the job, and submit `job` with these changes in its place."""

    action = "resubmit"


class CancelJobs(Change, frozen=True):
    action, payer = "stop", Payer.OTHERS
    jobs: tuple[RunningJob, ...]
    update: UpdateJob | None = None  # that it needs as well


class ResumeNodes(Change, frozen=True):
    action, payer = "restore_nodes", Payer.OPERATOR
    nodes: tuple[str, ...]


class LatestStart(NamedTuple):
    """When the job starts if every job uses all of its time limit."""

    at: float
    after: RunningJob | WaitingJob | AdvanceReservation | None  # whose end decides it
    is_sure: bool  # False: jobs ahead of it that Slurm has made no plan for may take that room first


class SlurmVerdict(Verdict, frozen=True):
    latest_start: LatestStart | None = None
    place: tuple[int, int] | None = None  # in its partition's line, and that line's length
    first_step: UpdateJob | None = None  # it is needed, but no remedy was found that begins with it
