"""Whether the scheduler counts cores. No reply says which calculator it uses, but its figures show it."""

from collections.abc import Sequence

from roomfor.model.nodes import Node
from roomfor.model.resources import CPU, MEMORY, UNIT
from roomfor.sources.yarn.applications import Application
from roomfor.sources.yarn.replies import NodeInfo, resources
from roomfor.sources.yarn.tree import Tree


def counts_only_memory(
    tree: Tree, infos: Sequence[NodeInfo], nodes: Sequence[Node], applications: Sequence[Application]
) -> bool:
    """The memory-only calculator gives one core to each container, and to each limit that it works out."""
    if tree.kind in ("fifo", "fair"):
        return tree.kind == "fifo"
    if any(node.resources.keys() - {CPU, MEMORY} for node in nodes):
        return False  # with further resource types, the capacity scheduler refuses that calculator
    if any(map(_shows_cores_past_their_limit, applications)):
        return True
    queues = [branch.info for branch in tree.branches.values()]
    sizes = [each.am_limit for branch in tree.branches.values() for each in branch.allotments.values()]
    sizes += [user.user_resource_limit for queue in queues for user in queue.user_list]
    cores = [limit.of(CPU) for size in sizes if (limit := resources(size))]
    if max(cores, default=0) > UNIT:
        return False
    if any(info.available_virtual_cores < 0 and info.state == "RUNNING" for info in infos):
        return True
    if any(info.used_virtual_cores > info.num_containers for info in infos):
        return False
    busy = [info for info in infos if info.used_virtual_cores]
    return bool(cores or (busy and tree.kind == "capacity") or any(not info.available_virtual_cores for info in busy))


def _shows_cores_past_their_limit(application: Application) -> bool:
    """The first master may pass the limit on masters. Several could not, if cores were counted."""
    limit, used = application.diagnosed("Queue Resource Limit for AM"), application.diagnosed("Queue AM Resource Usage")
    return limit.of(CPU) == UNIT < used.of(CPU) and used.of(MEMORY) <= limit.of(MEMORY)
