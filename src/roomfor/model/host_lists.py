"""Lists of numbers and of host names in the short form that Slurm prints: gpu[01-04,07],cpu1."""

import re
from functools import lru_cache
from itertools import product
from math import prod

MOST_HOSTS = 200_000

_NAME_WITH_RANGES = re.compile(r"(?:[^,\[]++|\[[^\]]*+\])++")
_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?")


def number_ranges(written: str) -> list[range]:
    """From 1,4-9,20-40:5, where 5 is a step."""
    ranges = []
    for part in written.split(","):
        match = _RANGE.fullmatch(part)
        if match is None:
            raise ValueError(f"{part!r:.40} is not a number or a range")
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)))
    return ranges


@lru_cache(maxsize=1024)
def host_names(written: str) -> tuple[str, ...]:
    names: list[str] = []
    for pattern in _NAME_WITH_RANGES.findall(written):
        pieces = re.split(r"\[([^\]]*)\]", pattern)  # plain text and ranges, in turn
        if len(names) + prod(sum(map(len, number_ranges(piece))) for piece in pieces[1::2]) > MOST_HOSTS:
            raise ValueError(f"{written!r:.40} names more than {MOST_HOSTS:,} hosts")
        choices = [_padded_numbers(piece) if place % 2 else [piece] for place, piece in enumerate(pieces)]
        names += map("".join, product(*choices))
    return tuple(names)


def _padded_numbers(written: str) -> list[str]:
    parts = zip(written.split(","), number_ranges(written), strict=True)
    return [str(number).zfill(len(part.partition("-")[0])) for part, numbers in parts for number in numbers]
