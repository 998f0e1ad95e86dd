"""Where work has been placed, in terms that outlive any one `Room`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from roomfor.core.placement.room import Room
from roomfor.model.resources import Resources
from roomfor.model.work import Gang, Need, Strategy, Work

# What `gangs.place` tags a copy with: its work's position, and its bundle unless it is the whole copy.
Tag = tuple[int, Resources | None]
AnyWork = Sequence[Work] | Mapping[int, Work]


class Hold(Struct, frozen=True):
    """`count` requests, or bundles of a gang, on one node."""

    work: int  # its position in Snapshot.work
    resources: Resources
    count: int


class Placement(Struct, frozen=True):
    """`count` equal nodes that each take `holds`: new ones of `type`, or existing ones of the entry `node`."""

    count: int
    holds: tuple[Hold, ...]
    type: str | None = None
    node: str | None = None


def as_holds(tagged: Iterable[tuple[Tag, int]], work: AnyWork) -> tuple[Hold, ...]:
    """What one node holds, as the requests and bundles that users know."""
    counts: dict[tuple[int, Resources], int] = {}
    for (index, bundle), count in tagged:
        entry = work[index]
        if bundle is not None:
            parts = {bundle: 1}
        elif isinstance(entry, Gang) and entry.strategy is Strategy.STRICT_PACK:
            parts = Counter(entry.bundles)
        else:
            parts = {entry.resources: 1}
        for resources, each in parts.items():
            counts[index, resources] = counts.get((index, resources), 0) + each * count
    return tuple([Hold(index, resources, count) for (index, resources), count in counts.items()])


def occupy(room: Room, entry: int, placement: Placement, work: AnyWork) -> None:
    """Repeat a placement that was made elsewhere, on nodes of the table's `entry` that hold nothing yet."""
    needs = [
        (Need(hold.resources, rules=work[hold.work].rules), hold.count, (hold.work, hold.resources))
        for hold in placement.holds
    ]
    room.load(entry, placement.count, needs)


def whole_copies(placements: Iterable[Placement], work: AnyWork) -> Counter[int]:
    """Of each entry, the copies that have all their parts in these placements."""
    parts: Counter[tuple[int, Resources]] = Counter()
    for placement in placements:
        for hold in placement.holds:
            parts[hold.work, hold.resources] += hold.count * placement.count
    copies: Counter[int] = Counter()
    for (index, _), count in parts.items():
        entry = work[index]
        if not isinstance(entry, Gang):
            copies[index] = count
        elif index not in copies:
            copies[index] = min(parts.get((index, bundle), 0) // n for bundle, n in Counter(entry.bundles).items())
    return copies
