"""Histograms of nodes by free amount, for JSON and for the eye."""

from collections import Counter
from collections.abc import Iterable

from roomfor.core.placement.usage import histograms
from roomfor.model.nodes import Node
from roomfor.model.resources import from_number, is_bytes, scale, to_number
from roomfor.views import words

Histograms = dict[str, dict[str, int]]  # resource -> free amount -> nodes

_MOST_BARS = 17  # zero to sixteen GPUs each keep a bar


def histograms_answer(nodes: Iterable[Node]) -> Histograms:
    return {
        name: {str(to_number(name, free)): count for free, count in counts.items()}
        for name, counts in histograms(nodes).items()
    }


def bars(resource: str, histogram: dict[str, int]) -> list[tuple[str, int]]:
    """Labels and counts. Too many distinct amounts are gathered into ranges that double."""
    counts = {from_number(resource, float(free)): nodes for free, nodes in histogram.items()}
    if len(counts) <= _MOST_BARS:
        exact = Counter[str]()
        for free, nodes in counts.items():
            exact[words.amount(resource, free)] += nodes
        return list(exact.items())
    unit = 2**30 if is_bytes(resource) else scale(resource)
    ranges = Counter[int]()
    for free, nodes in counts.items():
        ranges[(free // unit).bit_length()] += nodes
    return [
        (
            f"{words.amount(resource, unit << bits >> 1 if bits else 0)} to <{words.amount(resource, unit << bits)}",
            nodes,
        )
        for bits, nodes in sorted(ranges.items())
    ]
