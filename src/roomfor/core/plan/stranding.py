"""When packing does not pay: a node is paid for until the last of its work ends, and most of it may stand empty.

A node that holds k copies lives as long as the longest of k lifetimes. If those are alike, that is one lifetime, and
the cheapest packing is the cheapest bill. If they differ widely it is nearly k lifetimes, and small nodes are cheaper.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from roomfor.core.placement.node_table import Ints
from roomfor.core.plan.solver.problem import Floats
from roomfor.core.plan.supply import Supply
from roomfor.model.lifetimes import Lifetimes
from roomfor.model.resources import NOTHING, Resources
from roomfor.model.work import Demand, Work

_BATCH = 16  # so many copies at once, of a size that has not been seen, are taken to be one batch of equal work
_ALIKE = 1.05  # lifetimes count as equal where a node outlives one of them by less than this
_MARGIN = 1.02
_UNSEEN = (0.7, 0.85, 1.0, 1.15, 1.3)  # before anything has ended: packing must then save about a fifth


def unsuited_types(
    lifetimes: Sequence[Lifetimes], supply: Supply, work: Mapping[int, Work], counts: Mapping[int, int]
) -> dict[Resources, list[int]]:
    """For each size, the types on which a copy costs more over the node's life than it does on a cheaper type.

    A gang's bundles end together, so they strand nothing.
    """
    samples = {each.resources: each.seconds for each in lifetimes}
    of_any_size = samples.get(NOTHING, _UNSEEN)
    demands = {index: each for index in counts if isinstance(each := work[index], Demand) and each.resources}
    in_all = sum(counts[index] for index in demands)
    hosts = np.array([each.step for each in supply.allowance.types], np.int64)  # a group lives and costs as one node
    unsuited: dict[Resources, list[int]] = {}
    for index, demand in demands.items():
        sample = samples.get(demand.resources) or (() if counts[index] >= _BATCH else of_any_size)
        if sample and demand.resources not in unsuited:
            copies = np.minimum(supply.catalogue.copies(demand.need) * hosts, in_all)
            copies *= supply.types_for(demand, demand.need)
            unsuited[demand.resources] = _dearer_over_their_life(sample, copies, supply.cost * hosts)
    return {size: kinds for size, kinds in unsuited.items() if kinds}


def node_life(sample: Sequence[float], copies: Ints) -> Floats:
    """The expected longest of so many lifetimes drawn from the sample, as a multiple of the mean lifetime."""
    lifetimes = np.sort(np.array(sample))
    if not lifetimes[-1]:
        return np.ones(len(copies))
    all_at_most = np.linspace(0, 1, len(lifetimes) + 1) ** copies[:, None]  # the chance, for each lifetime
    life: Floats = np.diff(all_at_most) @ lifetimes / lifetimes.mean()
    return life


def _dearer_over_their_life(sample: Sequence[float], copies: Ints, cost: Floats) -> list[int]:
    kinds = np.flatnonzero(copies)
    kinds = kinds[cost[kinds].argsort(kind="stable")]
    per_copy = cost[kinds] * node_life(sample, copies[kinds]) / copies[kinds]
    best_so_far = np.minimum.accumulate(per_copy)
    # Even one copy to a node shares it with other sizes, if a larger type than it needs is bought.
    strands = node_life(sample, np.maximum(copies[kinds], 2)) > _ALIKE
    return list(kinds[strands & (per_copy > best_so_far * _MARGIN)].tolist())
