"""The fewest holders on one node whose resources together make up a shortfall."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement, islice
from operator import ge
from typing import NamedTuple

from roomfor.model.holders import Holder, Reservation
from roomfor.model.resources import GPU, UNIT, Amount, Resources

_SETS_TRIED = 500  # past it, the greedy answer stands

Shortfall = Mapping[str, Amount]


class Candidate(NamedTuple):
    who: Holder | Reservation
    frees: Resources
    times: int


def smallest_cover(candidates: Sequence[Candidate], short: Shortfall, beat: int | None) -> list[Candidate]:
    """Empty if all of them together are not enough, or it is clear that no fewer than `beat` are."""
    frees = [[each.frees.of(name) for name in short] for each in candidates]
    amounts, times = list(short.values()), [each.times for each in candidates]
    if beat and not _could_cover(frees, times, amounts, beat - 1):
        return []
    greedy = _greedy_cover(frees, times, amounts)
    # With one resource, largest first is the smallest set.
    sizes = range(2, min(len(greedy), beat or len(greedy)) if len(short) > 1 else 0)
    sizes_worth_trying = (size for size in sizes if _could_cover(frees, times, amounts, size))
    sets = (chosen for size in sizes_worth_trying for chosen in combinations_with_replacement(range(len(frees)), size))
    for chosen in islice(sets, _SETS_TRIED):
        exist = all(chosen.count(index) <= times[index] for index in chosen)
        if exist and all(map(ge, map(sum, zip(*map(frees.__getitem__, chosen), strict=True)), amounts)):
            return [candidates[index] for index in chosen]
    return [candidates[index] for index in greedy]


def cover_with_shared_gpus(candidates: Sequence[Candidate], short: Shortfall, need: Resources) -> list[Candidate]:
    """Nobody says which device a fraction is on, so a fraction counts only if it is enough alone, or all go."""
    enough = Resources({**short, GPU: need[GPU] if need[GPU] < UNIT else -(-short[GPU] // UNIT) * UNIT})
    sure = [each for each in candidates if not 0 < each.frees.of(GPU) % UNIT < enough[GPU]]
    if chosen := _greedily(sure, enough):
        return chosen
    sharers = [each for each in candidates for _ in range(each.times) if each.frees.of(GPU) % UNIT]
    rest = Resources(short) - Resources.total((each.frees, 1) for each in sharers)
    return sharers + _greedily([each for each in candidates if not each.frees.of(GPU) % UNIT], rest)


def usefulness(frees: Sequence[Amount], short: Sequence[Amount]) -> tuple[float, float]:
    """How much of the shortfall it covers, and then how little else is lost with it."""
    covered = lost = 0.0
    for freed, amount in zip(frees, short, strict=True):
        if amount > 0:
            share = freed / amount
            covered += share if share < 1 else 1
            lost += share
    return covered, -lost


def _greedily(candidates: Sequence[Candidate], short: Shortfall) -> list[Candidate]:
    frees = [[each.frees.of(name) for name in short] for each in candidates]
    chosen = _greedy_cover(frees, [each.times for each in candidates], list(short.values()))
    return [candidates[index] for index in chosen]


def _could_cover(frees: Sequence[Sequence[Amount]], times: Sequence[int], short: Sequence[Amount], most: int) -> bool:
    """Whether the `most` largest holders of each resource, taken one resource at a time, are enough."""
    rows = [row for row, count in zip(frees, times, strict=True) for _ in range(min(count, most))]
    return all(sum(sorted([row[at] for row in rows], reverse=True)[:most]) >= amount for at, amount in enumerate(short))


def _greedy_cover(frees: Sequence[Sequence[Amount]], times: Sequence[int], short: Sequence[Amount]) -> list[int]:
    """Positions in `frees`. Empty if all together are not enough."""
    for at, amount in enumerate(short):
        if sum([row[at] * count for row, count in zip(frees, times, strict=True)]) < amount:
            return []
    chosen: list[int] = []
    left = {index: count for index, count in enumerate(times) if count}
    while max(short, default=0) > 0:
        index = max(left, key=lambda index: usefulness(frees[index], short))
        chosen.append(index)
        short = [amount - freed for amount, freed in zip(short, frees[index], strict=True)]
        left[index] -= 1
        if not left[index]:
            del left[index]
    return chosen
