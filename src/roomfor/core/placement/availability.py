"""How many copies of some work the ready nodes could take."""

from msgspec.structs import replace

from roomfor.core.placement.room import Room
from roomfor.model.resources import GPU, ONE_POD, PODS
from roomfor.model.work import Demand, Work


def as_pods(room: Room, work: Work) -> Work:
    """On Kubernetes each copy is a pod, which nodes and quotas count. That is spelled out where it matters."""
    if not isinstance(work, Demand) or PODS in work.resources or not room.table.total(PODS).any():
        return work
    pod = replace(work, resources=work.resources + ONE_POD)
    could_run_out = not (room.copies(pod.need) == room.copies(work.need)).all()
    return pod if could_run_out else replace(work, charge=work.charge or pod.resources)


def is_uncertain(room: Room, work: Work) -> bool:
    """Whether it would fit a node with shared GPUs if that node's free total were all on the right devices."""
    in_doubt = Room.of([node for node in room.table.nodes if node.gpu_layout_unknown])
    needs = (need._replace(gpu_share=1) for need, _ in work.members if GPU in need.resources)
    return any(in_doubt.copies(need).any() for need in needs)
