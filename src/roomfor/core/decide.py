"""From one snapshot to everything that roomfor says about it."""

from collections import Counter
from dataclasses import dataclass

from msgspec.structs import replace

from roomfor.core.admission.allocation import Allocation, allocate
from roomfor.core.admission.quotas import Ledger
from roomfor.core.disruption.retention import Retention, review_nodes
from roomfor.core.explain import Evidence, Verdict, explain
from roomfor.core.explain.awaited import with_awaited
from roomfor.core.lazy import Lazy
from roomfor.core.placement.availability import as_pods, is_uncertain
from roomfor.core.placement.gangs import place
from roomfor.core.placement.room import Room
from roomfor.core.plan import plan_capacity
from roomfor.core.plan.result import Effort, Plan
from roomfor.core.reporting.lookup import look_up
from roomfor.model.record import MAX_COUNT
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Work


@dataclass(frozen=True)
class Report:
    """The reasons are worked out when they are first asked for, so that a launch never waits for them."""

    snapshot: Snapshot
    allocation: Allocation
    plan: Plan
    evidence: Evidence = True

    @Lazy
    def retention(self) -> Retention:
        return review_nodes(self.snapshot, self.plan)

    @Lazy
    def verdicts(self) -> tuple[Verdict, ...]:
        return explain(self.allocation, self.plan, self.evidence)


def decide(snapshot: Snapshot, effort: Effort = "best", *, evidence: Evidence = True) -> Report:
    allocation = allocate(snapshot)
    plan = plan_capacity(snapshot, effort, allocation)
    if allocation.is_neglected_by(plan.placements):
        allocation.give_out_what_is_sure()
        plan = plan_capacity(snapshot, effort, allocation)
    return Report(snapshot, allocation, plan, evidence)


def decide_about(snapshot: Snapshot, who: str | None) -> Report:
    """With the effort of `autoscale`, and evidence only for the work that `who` names and what that waits for."""
    return decide(
        snapshot, "fast", evidence=True if who is None else with_awaited(snapshot, look_up(snapshot, who).work)
    )


@dataclass(frozen=True, slots=True)
class RoomFor:
    work: Work
    fits_now: int  # however many were asked for
    where: dict[str, int]  # requests or bundles on each node entry, for the copies asked for
    uncertain: bool  # shared GPUs may be laid out so that more or fewer fit
    ahead: int  # requests that already wait and fit, and so may take the room first
    report: Report  # of the cluster with only this work waiting


def room_for(snapshot: Snapshot, work: Work) -> RoomFor:
    """Is there room for work that has not been submitted?"""
    room = Room.of([node for node in snapshot.nodes if node.usable])
    work = as_pods(room, work)
    fits_now = Ledger(snapshot.quotas).admits(work, place(room.fork(), work, MAX_COUNT)[1])
    where = Counter[str]()
    for load in place(room.fork(), work, min(work.count, fits_now), tag=0)[0].loads():
        where[load.entry.name] += load.nodes * sum(count for _, count in load.holds)
    rivals = (each for each in snapshot.demands if each.wants_a_node and each.resources.keys() & work.resources.keys())
    ahead = sum(each.count for each in rivals if room.copies(each.need).any())
    if isinstance(work, Demand):
        alone = replace(snapshot, demands=(work,), gangs=(), floor=())
    else:
        alone = replace(snapshot, demands=(), gangs=(work,), floor=())
    return RoomFor(work, fits_now, dict(where), is_uncertain(room, work), ahead, decide(alone, "fast"))
