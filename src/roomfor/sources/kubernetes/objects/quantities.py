"""Kubernetes quantities, in Kubernetes's own grammar: letter case matters, and amounts round up.

lightkube has a parser too, but saved `kubectl` output is read without that extra.
"""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache

from roomfor.model.resources import CPU, Amount, Limits, Resources, ceil_div, countable, scale

Quantity = str | int | float
Quantities = Mapping[str, Quantity]

_QUANTITY = re.compile(r"\+?(\d++\.?\d*+|\.\d++)(?:[eE]([+-]?\d{1,10})|([KMGTPE]i|[numkMGTPE]))?", re.ASCII)
# The API server takes any 32-bit exponent. Past these bounds an amount is more than can be counted, or the least.
_SMALLEST, _LARGEST = Decimal("1e-30"), Decimal("1e30")
_MULTIPLIERS = {suffix: Decimal(1000) ** power for power, suffix in enumerate("num kMGTPE", start=-3)} | {
    f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", start=1)
}


def quantity(written: Quantity) -> Decimal:
    if (match := _QUANTITY.fullmatch(str(written).strip())) is None:
        raise ValueError(f"{written!r:.60} is not a quantity such as 2, 500m or 32Gi")
    number = Decimal(f"{match[1]}e{match[2] or 0}")
    return min(max(number, _SMALLEST), _LARGEST) * _MULTIPLIERS.get(match[3], 1) if number else Decimal(0)


def amount(resource: str, written: Quantity) -> Amount:
    try:
        thousandths = math.ceil(quantity(written) * 1000)
    except ValueError as error:
        raise ValueError(f"{resource}: {error}") from None
    return countable(resource, ceil_div(thousandths * scale(resource), 1000))


def resources(written: Quantities) -> Resources:
    """`cpu` becomes CPU. What counts as a GPU depends on the cluster, and is left to `GpuNames`."""
    return _resources(tuple(written.items()))


@lru_cache(maxsize=2**14)
def _resources(written: tuple[tuple[str, Quantity], ...]) -> Resources:
    named = ((resource_name(name), value) for name, value in written)
    return Resources({name: amount(name, value) for name, value in named})


def limits(written: Quantities) -> Limits:
    """As `resources`, but a zero stays."""
    return Limits({resource_name(name): amount(resource_name(name), value) for name, value in written.items()})


def resource_name(written: str) -> str:
    return CPU if written == "cpu" else written
