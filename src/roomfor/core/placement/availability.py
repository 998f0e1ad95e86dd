"""Is there room for work that has not been submitted?"""

from collections import Counter
from dataclasses import dataclass

from msgspec.structs import replace

from roomfor.core.admission.quotas import Ledger
from roomfor.core.decide import Report, decide
from roomfor.core.placement.gangs import place
from roomfor.core.placement.room import Room
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import GPU, ONE_POD, PODS
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Work


@dataclass(frozen=True, slots=True)
class RoomFor:
    work: Work
    fits_now: int  # however many were asked for
    where: dict[str, int]  # requests or bundles on each node entry, for the copies asked for
    uncertain: bool  # shared GPUs may be laid out so that more or fewer fit
    ahead: int  # requests that already wait and fit, and so may take the room first
    report: Report  # of the cluster with only this work waiting


def room_for(snapshot: Snapshot, work: Work) -> RoomFor:
    room = Room.of([node for node in snapshot.nodes if node.usable])
    work = _as_pods(room, work)
    fits_now = Ledger(snapshot.quotas).admits(work, place(room.fork(), work, MAX_COUNT)[1])
    where = Counter[str]()
    for load in place(room.fork(), work, min(work.count, fits_now), tag=0)[0].loads():
        where[load.entry.name] += load.nodes * sum(count for _, count in load.holds)
    rivals = (each for each in snapshot.demands if each.wants_a_node and each.resources.keys() & work.resources.keys())
    ahead = sum(each.count for each in rivals if room.copies(each.need).any())
    alone = (
        replace(snapshot, demands=(work,), gangs=())
        if isinstance(work, Demand)
        else replace(snapshot, demands=(), gangs=(work,))
    )
    return RoomFor(work, fits_now, dict(where), _uncertain(room, work), ahead, decide(replace(alone, floor=()), "fast"))


def _as_pods(room: Room, work: Work) -> Work:
    """On Kubernetes each copy is a pod, which nodes and quotas count. That is spelled out where it matters."""
    if not isinstance(work, Demand) or PODS in work.resources or not room.table.total(PODS).any():
        return work
    pod = replace(work, resources=work.resources + ONE_POD)
    return replace(work, charge=pod.resources) if (room.copies(pod.need) == room.copies(work.need)).all() else pod


def _uncertain(room: Room, work: Work) -> bool:
    """Whether it would fit a node with shared GPUs if that node's free total were all on the right devices."""
    in_doubt = Room.of([node for node in room.table.nodes if node.gpu_layout_unknown])
    needs = (need._replace(gpu_share=1) for need, _ in work.members if GPU in need.resources)
    return any(in_doubt.copies(need).any() for need in needs)
