"""The fewest holders on one node whose resources together make up a shortfall.

The searches see a row for each holder and a column for each resource that is short. They count in floats, which hold
every amount exactly and cannot overflow.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import combinations_with_replacement, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roomfor.core.placement.node_table import Ints
from roomfor.lazy import remembered
from roomfor.model.holders import Holder, Reservation
from roomfor.model.resources import GPU, UNIT, Amount, Resources, ceil_div

_SETS_TRIED = 500  # of each size; past it, the greedy answer stands
_LARGEST_SET_TRIED = 10
_MOST_SUMMED = 256
_MOST_STOPPED = 100_000  # on one node; more is no remedy
_TAKEN_SINGLY = 16

Floats = NDArray[np.float64]
Shortfall = Mapping[str, Amount]


class Candidate(NamedTuple):
    who: Holder | Reservation
    frees: Resources
    times: int


class Candidates:
    def __init__(self, iterable: Iterable[Candidate]) -> None:
        self.each = list(iterable)

    def holding(self, short: Shortfall) -> list[Candidate]:
        return [candidate for candidate in self.each if not candidate.frees.keys().isdisjoint(short)]

    @remembered
    def largest_summed(self, resource: str) -> list[Amount]:
        """What the largest holder has, the two largest together, and so on, for the first few hundred."""
        sizes = sorted([(frees.of(resource), times) for _, frees, times in self.each], reverse=True)
        sums = [0]
        for size, times in sizes:
            if not size or len(sums) > _MOST_SUMMED:
                break
            sums += range(sums[-1] + size, sums[-1] + size * min(times, _MOST_SUMMED) + 1, size)
        return sums[1 : _MOST_SUMMED + 1]

    def at_least(self, short: Shortfall) -> int:
        """No fewer than so many cover it."""
        least = 0
        for name, amount in short.items():
            least = max(least, bisect_left(self.largest_summed(name), amount))
        return least + 1

    def smallest_cover(self, short: Shortfall, beat: int | None) -> list[Candidate]:
        """Empty if all of them together are not enough, or it is clear that no fewer than `beat` are."""
        least = self.at_least(short)
        if beat and least >= beat:
            return []
        if least == 1 and (alone := self._covering_alone(short)):
            return [
                min(
                    alone, key=lambda candidate: sum([candidate.frees[name] / amount for name, amount in short.items()])
                )
            ]
        if beat == 2:
            return []
        chosen = self._greedy_cover(short)
        if len(short) == 1:  # then largest first is the smallest set
            return [self.each[row] for row in chosen]
        for size in range(max(least, 2), min(len(chosen), beat or len(chosen), _LARGEST_SET_TRIED + 1)):
            if found := self._any_cover(short, size):
                chosen = found
                break
        return [self.each[row] for row in chosen]

    def cover_with_shared_gpus(self, short: Shortfall, need: Resources) -> list[Candidate]:
        """Nobody says which device a fraction is on, so a fraction counts only if it is enough alone, or all go."""
        enough = Resources({**short, GPU: need[GPU] if need[GPU] < UNIT else ceil_div(short[GPU], UNIT) * UNIT})
        sure = Candidates(candidate for candidate in self.each if not 0 < candidate.frees.of(GPU) % UNIT < enough[GPU])
        if chosen := sure._greedy_cover(enough):
            return [sure.each[row] for row in chosen]
        sharers = [
            candidate for candidate in self.each if candidate.frees.of(GPU) % UNIT for _ in range(candidate.times)
        ]
        rest = Resources(short) - Resources.total((candidate.frees, 1) for candidate in sharers)
        others = Candidates(candidate for candidate in self.each if not candidate.frees.of(GPU) % UNIT)
        return sharers + [others.each[row] for row in others._greedy_cover(rest)]

    def most_useful(self, short: Shortfall, most: int) -> list[Candidate]:
        """Of those that hold any of it."""
        frees = self._frees(tuple(short))
        rows = _by_usefulness(frees, _amounts(short))[:most]
        return [self.each[row] for row in rows[frees[rows].any(axis=1)].tolist()]

    def _covering_alone(self, short: Shortfall) -> list[Candidate]:
        enough = [candidate for candidate in self.each if candidate.times] if short else []
        for name, amount in short.items():
            enough = [candidate for candidate in enough if candidate.frees.of(name) >= amount]
        return enough

    def _greedy_cover(self, short: Shortfall) -> list[int]:
        """Rows. Empty if all together are not enough."""
        frees, lacking, left = self._frees(tuple(short)), _amounts(short), self._times().copy()
        if (left @ frees < lacking).any():
            return []
        chosen: list[int] = []
        while (open_columns := lacking > 0).any():
            rows = left.nonzero()[0]
            row = int(rows[_by_usefulness(frees[rows][:, open_columns], lacking[open_columns])[0]])
            # While very many equal ones are wanted, the choice stays the same, so they are taken in handfuls.
            helps = open_columns & (frees[row] > 0)
            times = max(int(min(left[row], (lacking[helps] / frees[row, helps]).min() // _TAKEN_SINGLY)), 1)
            if len(chosen) + times > _MOST_STOPPED:
                return []
            chosen += [row] * times
            lacking -= frees[row] * times
            left[row] -= times
        return chosen

    def _any_cover(self, short: Shortfall, size: int) -> list[int]:
        frees = self._frees(tuple(short))
        useful = np.flatnonzero(frees.any(axis=1))
        sets = useful[_first_sets(len(useful), size)]
        for rows in sets[(frees[sets].sum(axis=1) >= _amounts(short)).all(axis=1)].tolist():
            if all(rows.count(row) <= self.each[row].times for row in rows):
                return list(rows)
        return []

    @remembered
    def _frees(self, resources: tuple[str, ...]) -> Floats:
        columns = [[candidate.frees.of(name) for candidate in self.each] for name in resources]
        return np.array(columns, float).reshape(len(resources), len(self.each)).T

    @remembered
    def _times(self) -> Floats:
        return np.array([candidate.times for candidate in self.each], float)


def _amounts(short: Shortfall) -> Floats:
    return np.array(list(short.values()), float)


def _by_usefulness(frees: Floats, short: Floats) -> Ints:
    """The rows that cover most of the shortfall first, and of equals those with which least else is lost."""
    shares = frees / short
    return np.lexsort((shares.sum(axis=1), -np.minimum(shares, 1).sum(axis=1)))


@lru_cache(256)
def _first_sets(rows: int, size: int) -> Ints:
    sets: Sequence[Sequence[int]] = list(islice(combinations_with_replacement(range(rows), size), _SETS_TRIED))
    return np.array(sets, np.int64).reshape(-1, size)
