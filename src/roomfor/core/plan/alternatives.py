"""Why a plan launches none of some type."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from roomfor.core.placement.gangs import parts_of
from roomfor.core.placement.room import Room
from roomfor.core.plan.costs import weigh
from roomfor.core.plan.limits import Allowance
from roomfor.core.plan.result import Limit, Plan
from roomfor.model.nodes import NodeType
from roomfor.model.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Alone:
    """The nodes of one type that the copies of some work would take by themselves."""

    type: NodeType
    nodes: int


@dataclass(frozen=True, slots=True)
class Loser:
    type: NodeType
    reason: Literal["not_allowed", "too_small", "blocked", "lower_priority", "dearer", "more_nodes", "packs_worse"]
    limit: Limit | None = None
    work: int | None = None  # the work for which it came closest
    own: Alone | None = None
    winner: Alone | None = None


def losing_types(snapshot: Snapshot, plan: Plan) -> list[Loser]:
    types, work = snapshot.node_types, snapshot.work
    bought: Counter[int] = Counter()
    for placement in plan.placements:
        for hold in placement.holds if placement.type else ():
            bought[hold.work] += hold.count * placement.count
    if not bought:
        return []

    catalogue, cost = Room.of([each.new_nodes() for each in types]), np.array(weigh(types))
    won = np.array([each.name in plan.launch for each in types])
    # The arrays have a row for each part of the work that was bought for, and a column for each type.
    rows = [(index, part) for index in bought for part in parts_of(work[index])]
    allowed = np.array([catalogue.table.allows(part.need) for _, part in rows])
    copies = np.array([catalogue.copies(part.need) for _, part in rows])
    wanted = np.array([part.each * -(-bought[i] // sum(n for _, n in work[i].members)) for i, part in rows])
    hosts = np.array([each.step for each in types])
    nodes = np.ceil(wanted[:, None] / (np.maximum(copies, 1) * hosts)) * hosts  # in whole groups
    alone = np.where(copies > 0, nodes * cost, np.inf)
    winners = np.where(won, alone, np.inf).argmin(axis=1)
    # For each type, the part for which it comes nearest to the winner.
    closest = (alone / np.minimum(alone[np.arange(len(rows)), winners], 1e300)[:, None]).argmin(axis=0)

    allowance, losers = Allowance(snapshot, types), []
    for kind in np.flatnonzero(~won).tolist():
        row = int(closest[kind])
        if not copies[row, kind]:
            losers.append(Loser(types[kind], "too_small" if allowed[:, kind].any() else "not_allowed"))
        elif not allowance.most(kind):
            losers.append(Loser(types[kind], "blocked", allowance.tightest(kind)[1]))
        elif rows[row][1].need.resources in types[kind].avoid:
            losers.append(Loser(types[kind], "blocked", Limit("avoided", types[kind].name)))
        else:
            own, winner = (Alone(types[each], int(nodes[row, each])) for each in (kind, winners[row]))
            losers.append(_outdone(rows[row][0], own, winner, alone[row, kind] > alone[row, winners[row]]))
    return losers


def _outdone(work: int, own: Alone, winner: Alone, dearer: bool) -> Loser:
    if own.type.priority < winner.type.priority and own.type.resources == winner.type.resources:
        return Loser(own.type, "lower_priority", None, work, own, winner)
    mine, theirs = own.type.price, winner.type.price
    if dearer and mine is not None and theirs is not None and round(mine * own.nodes - theirs * winner.nodes, 6) <= 0:
        return Loser(own.type, "more_nodes" if own.nodes > winner.nodes else "packs_worse", None, work, own, winner)
    return Loser(own.type, "dearer" if dearer else "packs_worse", None, work, own, winner)
