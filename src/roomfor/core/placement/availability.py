"""Whether the room for some work depends on how shared GPUs are laid out."""

from roomfor.core.placement.room import Room
from roomfor.model.resources import GPU
from roomfor.model.work import Work


def is_uncertain(room: Room, work: Work) -> bool:
    """Whether it would fit a node with shared GPUs if that node's free total were all on the right devices."""
    in_doubt = Room.of([node for node in room.table.nodes if node.gpu_layout_unknown])
    needs = (need._replace(gpu_share=1) for need, _ in work.members if GPU in need.resources)
    return any(in_doubt.copies(need).any() for need in needs)
