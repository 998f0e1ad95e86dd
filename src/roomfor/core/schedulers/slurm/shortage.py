"""Which resource is short, where Slurm says only Resources."""

import numpy as np
from msgspec.structs import replace

from roomfor.core.explain.causes import Cause, Fragmented, Full
from roomfor.core.explain.verdict import Filter, Funnel
from roomfor.core.placement.node_table import Mask
from roomfor.core.schedulers.slurm.causes import TooFewWithRoom
from roomfor.core.schedulers.slurm.nodes import Nodes
from roomfor.model.gpu_models import GPU_MODEL
from roomfor.model.nodes import NodeState
from roomfor.model.resources import GPU, Resources, display_order
from roomfor.model.slurm import Ask


def shortage(nodes: Nodes, ask: Ask, able: Mask, with_room: int) -> Cause:
    """`able` are the nodes in service that could take a part of the job if they were empty."""
    free, total = (nodes.as_resources(amounts[able].sum(axis=0)) for amounts in (nodes.free, nodes.total))
    if short := _named_once(ask.total - free):
        return Full(short, free, total)
    if ask.most_nodes > 1 or ask.exclusive or ask.all_memory:
        return TooFewWithRoom(with_room)
    most = nodes.as_resources(nodes.free[able].max(axis=0))
    scarcest = next(iter(_named_once(ask.total - most)), None)
    return Fragmented(ask.total, scarcest, free.of(scarcest or ""), most.of(scarcest or ""))


def funnel(nodes: Nodes, ask: Ask, allowed: Mask) -> Funnel:
    """Of the nodes that the job's partition, features and lists of nodes allow."""
    states = [nodes.nodes[row].state for row in (allowed & ~nodes.in_service).nonzero()[0].tolist()]
    excluded: list[tuple[Filter, int]] = [(state, states.count(state)) for state in NodeState if state in states]
    usable = allowed & nodes.in_service
    needed = nodes.taken(ask, ask.usual_tasks_per_node)
    lacking = np.maximum(needed - nodes.free, 0) * usable[:, None]
    counts = dict(zip(nodes.column_of, np.count_nonzero(lacking, axis=0).tolist(), strict=True))
    is_short = lacking.any(axis=1)
    found = Funnel(
        int(allowed.sum()),
        tuple(excluded),
        tuple((name, counts[name]) for name in _named_once(Resources(counts))),
        int((usable & ~is_short).sum()),
    )
    could_hold_it = is_short & (needed <= nodes.total).all(axis=1)
    if not could_hold_it.any():
        return found
    distance = np.where(could_hold_it, (lacking / np.maximum(needed, 1)).sum(axis=1), np.inf)
    shortfall = nodes.as_resources(lacking[closest := int(distance.argmin())])
    return replace(found, closest=nodes.nodes[closest], shortfall=shortfall.only(_named_once(shortfall).__contains__))


def _named_once(short: Resources) -> tuple[str, ...]:
    """A lack of GPUs of one model is not also told as a lack of GPUs."""
    has_model = any(name.startswith(GPU_MODEL) and short[name] >= short.of(GPU) for name in short)
    return tuple(sorted((name for name in short if not (has_model and name == GPU)), key=display_order))
