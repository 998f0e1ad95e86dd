"""From work to a numeric problem, and from its packing back to work."""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from roomfor.core.placement.node_table import Ints, Mask
from roomfor.core.placement.room import Room
from roomfor.core.plan.solver.problem import Packing, Problem
from roomfor.core.plan.supply import Supply
from roomfor.model.constraints import DomainRule
from roomfor.model.resources import GPU
from roomfor.model.work import Need

# With a column each, memory would grow as their square. Further spreads share one, and so keep off each other's nodes.
_MOST_SPREADS_ON_A_NODE = 256


class Claim(NamedTuple):
    """One part of some work, for `copies` copies of that work."""

    work: int
    need: Need
    each: int
    copies: int
    allowed: Mask
    spread: bool = False  # of a STRICT_SPREAD gang


class Share(NamedTuple):
    """Equal nodes of one offer, and how many of each claim every one of them holds."""

    offer: int
    nodes: int
    claims: tuple[tuple[int, int], ...]


class Encoding:
    """Claims that no node can tell apart become one item. Those that fit nowhere are left out."""

    def __init__(self, supply: Supply, claims: Sequence[Claim]) -> None:
        self._supply, self._claims = supply, claims
        self._rows = (supply.room.counts > 0).nonzero()[0]
        self._columns: dict[Hashable, Ints] = {}
        members: dict[Hashable, list[int]] = {}
        for index, claim in enumerate(claims):
            if claim.copies:
                need = claim.need
                key = need.resources, need.gpu_share, need.rules, id(claim.allowed), claim.spread and (claim.work,)
                members.setdefault(key, []).append(index)
        self._members = sorted(members.values(), key=lambda item: sorted(claims[item[0]].need.resources.items()))
        self.problem = self._problem()
        if self._members and (unplaceable := self._unplaceable()):
            hosted = ([index for index in item if claims[index].work not in unplaceable] for item in self._members)
            self._members = [item for item in hosted if item]
            self.problem = self._problem()

    def shares(self, packing: Packing) -> list[Share]:
        """Hand each item's places to its claims: one copy for every claim first, then the rest in order."""
        queues = [self._queue(members) for members in self._members]
        shares = []
        for offer, nodes, pattern, _ in packing:
            while nodes:
                # As many nodes as the claims at the heads of the queues can fill on their own are alike.
                alike = max(1, min(nodes, *(queues[item][0][1] // count for item, count in pattern)))
                claims = [pair for item, count in pattern for pair in _draw(queues[item], count, alike)]
                shares.append(Share(offer, alike, tuple(claims)))
                nodes -= alike
        return shares

    def row(self, offer: int) -> int:
        """In the supply's room, of an offer that is not a type."""
        return int(self._rows[offer - self.problem.types])

    def _queue(self, members: list[int]) -> deque[list[int]]:
        """Pairs of a claim and the places that it has yet to be given."""
        claims = [(index, self._claims[index]) for index in members]
        if len(claims) == 1:
            return deque([[index, claim.each * claim.copies] for index, claim in claims])
        rest = [[index, claim.each * (claim.copies - 1)] for index, claim in claims if claim.copies > 1]
        return deque([[index, claim.each] for index, claim in claims] + rest)

    def _unplaceable(self) -> set[int]:
        """The work that has a part which fits nowhere."""
        problem, unplaceable = self.problem, set[int]()
        for item in np.flatnonzero(~problem.copies.any(axis=1)).tolist():
            claims = [self._claims[index] for index in self._members[item]]
            if not self._supply.room.copies(claims[0].need)[self._rows][claims[0].allowed[problem.types :]].any():
                unplaceable.update(claim.work for claim in claims)
        return unplaceable

    def _problem(self) -> Problem:
        supply = self._supply
        leaders = [self._claims[members[0]] for members in self._members]
        groups = [[self._claims[index] for index in members] for members in self._members]
        sizes, capacity, piece = self._matrices(leaders)
        existing = supply.room.devices()[self._rows]
        new = np.zeros((len(supply.cost), existing.shape[1]), np.int64)
        new[:, : supply.catalogue.devices().shape[1]] = supply.catalogue.devices()
        return Problem(
            sizes=sizes,
            piece=piece,
            wanted=np.array([sum([claim.each * claim.copies for claim in group]) for group in groups], np.int64),
            first_copies=np.array([sum([claim.each for claim in group]) for group in groups], np.int64),
            allowed=[claim.allowed for claim in leaders],
            capacity=capacity,
            devices=np.vstack((new, existing)),
            stock=np.concatenate((np.zeros(len(supply.cost), np.int64), supply.room.counts[self._rows])),
            cost=supply.cost,
            allowance=supply.allowance,
        )

    def _matrices(self, claims: Sequence[Claim]) -> tuple[Ints, Ints, Ints]:
        """A rule for each node, or a strict spread, is one more resource that every node has some of."""
        names = sorted({name for claim in claims for name in claim.need.resources} - {GPU})
        position: dict[Hashable, int] = {name: column for column, name in enumerate((GPU, *names))}
        columns = [self._column(name) for name in (GPU, *names)]
        cells = [
            (row, position[name], size)
            for row, claim in enumerate(claims)
            for name, size in claim.need.resources.items()
        ]
        spreads: dict[int, int] = {}
        for row, claim in enumerate(claims):
            for rule in claim.need.rules:
                if rule.label is None:
                    if position.setdefault(rule, len(columns)) == len(columns):
                        columns.append(self._column(rule))
                    cells.append((row, position[rule], 1))
            if claim.spread:
                key = spreads.setdefault(claim.work, len(spreads)) % _MOST_SPREADS_ON_A_NODE, claim.copies
                if position.setdefault(key, len(columns)) == len(columns):
                    columns.append(np.broadcast_to(claim.copies, len(columns[0])))
                cells.append((row, position[key], 1))
        sizes = np.zeros((len(claims), len(columns)), np.int64)
        rows, places, amounts = np.array(cells, np.int64).reshape(-1, 3).T
        sizes[rows, places] = amounts
        return sizes, np.array(columns).T, np.array([claim.need.gpu_pieces[0] for claim in claims], np.int64)

    def _column(self, key: str | DomainRule) -> Ints:
        def left(room: Room) -> Ints:
            return room.free(key) if isinstance(key, str) else room.left_by(key)

        if key not in self._columns:
            self._columns[key] = np.concatenate((left(self._supply.catalogue), left(self._supply.room)[self._rows]))
        return self._columns[key]


def _draw(queue: deque[list[int]], count: int, nodes: int) -> Iterator[tuple[int, int]]:
    """`count` places on each of `nodes` nodes. With several nodes, the first in the queue fills them all."""
    while count:
        taken = min(count, queue[0][1])
        yield queue[0][0], taken
        count -= taken
        queue[0][1] -= taken * nodes
        if not queue[0][1]:
            queue.popleft()
