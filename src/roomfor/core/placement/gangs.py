"""All-or-nothing placement, on top of the fit rule."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from roomfor.core.placement.node_table import Ints
from roomfor.core.placement.room import Room
from roomfor.model.resources import CPU, GPU, MEMORY, UNIT, Resources
from roomfor.model.work import Gang, Need, Strategy, Work

_SLOT = "\0bundles of this gang"
# Packing unequal bundles is NP-hard, so the search after a failed first fit is bounded.
_SEARCH_STEPS = 200

Members = Sequence[tuple[Need, int]]


class Part(NamedTuple):
    """What must sit on one node, and how many of it one copy of the work has."""

    need: Need
    each: int


def place(room: Room, work: Work, wanted: int, tag: Hashable = None, rank: Ints | None = None) -> tuple[Room, int]:
    """Place up to `wanted` whole copies. Go on with the room returned: `room` itself may have changed.

    A gang's bundles are tagged `(tag, bundle's resources)`, a STRICT_PACK copy and a demand `(tag, None)`.
    """
    if not isinstance(work, Gang):
        return room, room.take(work.need, wanted, _tagged(tag, None), rank)
    if work.strategy is Strategy.STRICT_PACK:
        return room, room.take(as_one(work), wanted, _tagged(tag, None), rank)
    if not all(room.has_room(need) for need, _ in work.members):
        return room, 0
    members = sorted(work.members, key=lambda member: _difficulty(member[0]), reverse=True)
    most = min(wanted, *(room.places(need) // count for need, count in members))
    best, low, copies = room, 0, most
    while low < most:
        if (trial := _place_copies(room, work.strategy, members, copies, tag, rank)) is None:
            most = copies - 1
        else:
            best, low = trial, copies
        copies = (low + most + 1) // 2
    return best, low


def as_one(gang: Gang) -> Need:
    """What a node needs to hold a whole copy of the gang."""
    needs = [need for need, _ in gang.members]
    selectors = tuple(reduce(and_, choice) for choice in zip(*(need.selectors for need in needs), strict=True))
    whole = Need(gang.resources, selectors, gang.tolerations, gang.rules)
    pieces: Counter[int] = Counter()  # by size
    for need, count in gang.members:
        size, each = need.gpu_pieces
        pieces[size] += each * count
    pieces = +pieces
    if len(pieces) <= 1:
        return whole._replace(gpu_share=next(iter(pieces), 0))
    # Unequal fractions are packed here, and their devices then taken whole.
    whole_gpus, shared = pieces.pop(UNIT, 0), _packed_on_devices(pieces)
    gpus = shared[0] if len(shared) == 1 and not whole_gpus else (whole_gpus + len(shared)) * UNIT
    return whole._replace(resources=Resources({**gang.resources, GPU: gpus}))


def _packed_on_devices(fractions: Counter[int]) -> list[int]:
    """What is used of each device, by first fit with the largest first."""
    devices = np.zeros(fractions.total(), np.int64)
    for size, count in sorted(fractions.items(), reverse=True):
        room = (UNIT - devices) // size
        devices += size * np.clip(count - (room.cumsum() - room), 0, room)
    return list(devices[devices > 0].tolist())


def parts_of(work: Work) -> list[Part]:
    if isinstance(work, Gang) and work.strategy is Strategy.STRICT_PACK:
        return [Part(as_one(work), 1)]
    return [Part(need, count) for need, count in work.members]


def single_node_needs(work: Work) -> list[Need]:
    return [part.need for part in parts_of(work)]


def _tagged(tag: Hashable, bundle: Resources | None) -> Hashable:
    return None if tag is None else (tag, bundle)


def _difficulty(need: Need) -> tuple[bool, int, int, int, int, str]:
    sizes = need.resources
    return any(need.selectors), sizes.of(GPU), len(sizes), sizes.of(CPU), sizes.of(MEMORY), repr(need)


def _place_copies(
    room: Room, strategy: Strategy, members: Members, copies: int, tag: Hashable, rank: Ints | None
) -> Room | None:
    start = room.fork()
    tags = [_tagged(tag, need.resources) for need, _ in members]
    if strategy is Strategy.STRICT_SPREAD:
        # By König's edge-colouring theorem, n copies can each be spread iff no node holds over n bundles.
        start.grant(_SLOT, copies)
        members = [(need._replace(resources=need.resources + Resources({_SLOT: 1})), n) for need, n in members]
    parts = [(need, count * copies, part) for (need, count), part in zip(members, tags, strict=True)]
    for scarcest_first in (False, True):
        order = sorted(parts, key=lambda part: start.places(part[0])) if scarcest_first else parts
        trial = start.fork()
        if all(trial.take(need, count, part, rank) == count for need, count, part in order):
            return trial
        if len(parts) == 1:
            return None
    if sum(count for _, count, _ in parts) > _SEARCH_STEPS or not _enough_in_total(start, parts):
        return None
    bundles = [(need, part) for need, count, part in parts for _ in range(count)]
    return _search(start, bundles, iter(range(_SEARCH_STEPS, 0, -1)))


def _enough_in_total(room: Room, parts: Sequence[tuple[Need, int, Hashable]]) -> bool:
    useful = room.counts * (sum(room.copies(need) for need, _, _ in parts) > 0)
    wanted = Resources.total((need.resources, count) for need, count, _ in parts)
    return all(room.free(resource).astype(float) @ useful >= amount for resource, amount in wanted.items())


def _search(room: Room, bundles: Sequence[tuple[Need, Hashable]], steps: Iterator[int]) -> Room | None:
    if not bundles:
        return room
    need, tag = bundles[0]
    for row in room.copies(need).nonzero()[0].tolist():
        if not next(steps, 0):
            return None
        trial = room.fork()
        trial.put(need, row, tag)
        if (found := _search(trial, bundles[1:], steps)) is not None:
            return found
    return None
