"""Numbers and names, as they read in a sentence."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from roomfor.model.resources import Amount, Amounts, from_number, in_display_order, is_bytes, to_number

_SIZES = (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10))
_SPANS = (("d", 86400, 2), ("h", 3600, 2), ("min", 60, 2))


def printable(text: str) -> str:
    """Control characters become escapes, so that a name from the cluster cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def number(value: float, decimals: int = 4) -> str:
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


@lru_cache(maxsize=4096)
def amount(resource: str, value: Amount) -> str:
    """4, 0.5 or 32 GiB."""
    if not is_bytes(resource):
        return number(to_number(resource, value))
    unit, size = next((pair for pair in _SIZES if value >= pair[1]), ("B", 1) if value else _SIZES[0])
    return f"{number(value / size, 2)} {unit}"


def quantity(resource: str, value: Amount) -> str:
    """4 GPU or 32 GiB memory."""
    return f"{amount(resource, value)} {resource}"


@lru_cache(maxsize=4096)
def resources(amounts: Amounts) -> str:
    """4 CPU, 1 GPU, 32 GiB memory."""
    return ", ".join(quantity(name, amounts[name]) for name in in_display_order(tuple(amounts))) or "no resources"


def shown_amount(resource: str, figure: float) -> str:
    """As `amount`, from an answer's cores, devices or bytes."""
    return amount(resource, from_number(resource, figure))


def shown_resources(figures: Mapping[str, float]) -> str:
    return resources(Amounts.from_numbers(figures))


def counted(count: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("py") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def duration(seconds: float) -> str:
    for unit, size, least in _SPANS:
        if seconds >= least * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def price(usd_per_hour: float) -> str:
    return f"${usd_per_hour:,.{3 if 0 < usd_per_hour < 0.1 else 2}f}/h"


def listed(items: Iterable[str], joiner: str = "and", most: int = 4) -> str:
    """a, b and c; or a, b, c, d and 7 more."""
    shown: Sequence[str] = list(items)
    if len(shown) > most + 1:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    return f"{', '.join(shown[:-1])} {joiner} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the names in the rest as they are."""
    return text[:1].upper() + text[1:]
