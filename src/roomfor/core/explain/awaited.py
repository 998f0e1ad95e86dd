"""Work that is held until other waiting work has started: its placement group, or the producer of an argument."""

from collections.abc import Iterable
from functools import cached_property

from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand

_MOST_FOLLOWED = 5


class Awaited:
    """Work is known by its position in Snapshot.work."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._work, self._first_gang = snapshot.work, len(snapshot.demands)
        self._producers: dict[int, tuple[int, ...]] = {}

    def group(self, name: str) -> int | None:
        return self._gangs.get(name)

    def producers(self, index: int) -> tuple[int, ...]:
        """The waiting work at the far end of its chain of arguments, which is where the cause is."""
        pending, entered = [index], set()
        while pending:  # depth first, without recursion, since a pipeline may be thousands of steps long
            current = pending[-1]
            if current not in entered:
                entered.add(current)
                pending += [
                    each for each in self._direct(current) if each not in entered and each not in self._producers
                ]
                continue
            pending.pop()
            ends = (end for each in self._direct(current) for end in self._producers.get(each) or (each,))
            self._producers.setdefault(current, tuple(dict.fromkeys(ends))[:_MOST_FOLLOWED])
        return self._producers[index]

    def _direct(self, index: int) -> list[int]:
        found = (self._by_id.get(name) for name in self._work[index].waits_for)
        return list(dict.fromkeys(each for each in found if each is not None and each != index))

    @cached_property
    def _by_id(self) -> dict[str, int]:
        return {name: index for index, work in enumerate(self._work) for name in (work.name, *work.ids)}

    @cached_property
    def _gangs(self) -> dict[str, int]:
        positions = reversed(range(self._first_gang, len(self._work)))
        return {name: index for index in positions for name in (self._work[index].name, *self._work[index].ids)}


def with_awaited(snapshot: Snapshot, indexes: Iterable[int]) -> frozenset[int]:
    awaited, everything, found = Awaited(snapshot), snapshot.work, set(indexes)
    found.update([producer for index in found for producer in awaited.producers(index)])
    groups = {work.group for index in found if isinstance(work := everything[index], Demand) and work.group}
    return frozenset(found.union(gang for group in groups if (gang := awaited.group(group)) is not None))
