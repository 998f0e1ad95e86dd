"""Amounts of resources, as exact integers: bytes for memory, ten-thousandths otherwise."""

import re
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Self

Amount = int

UNIT = 10_000  # Ray's fixed-point resolution
CPU, GPU, MEMORY = "CPU", "GPU", "memory"
OBJECT_STORE = "object_store_memory"  # Ray's
ACCELERATOR_TYPE = "accelerator_type:"  # Ray's: a node has one of accelerator_type:A10G, and work asks for 0.001
PODS = "pods"  # how many pods a Kubernetes node, or a quota, allows
MAX_AMOUNT = 2**53  # 8 PiB; JSON readers lose digits past it

NODE_PIN = "node:"  # Ray gives each node a resource of this and its address
LEAST_LIKELY_MEMORY = 2**20  # whoever asks for less has probably left out a unit
_BYTE_RESOURCES = frozenset({MEMORY, OBJECT_STORE, "ephemeral-storage", "storage"})
_DISPLAY_ORDER = {CPU: 0, GPU: 1, MEMORY: 2}
_QUANTITY = re.compile(r"([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:[eE][+-]?\d{1,2})?)\s*([A-Za-z]*)", re.ASCII)
_MULTIPLIERS = {
    letter + ending: Decimal(base) ** power
    for power, letter in enumerate("kmgtpe", start=1)
    for base, endings in ((1000, ("", "b")), (1024, ("i", "ib")))
    for ending in endings
} | {"": Decimal(1), "b": Decimal(1)}


@lru_cache(1024)
def is_bytes(resource: str) -> bool:
    return resource.removeprefix("limits.") in _BYTE_RESOURCES or resource.startswith("hugepages-")


def is_marker(resource: str) -> bool:
    """Ray pins work to a node with resources such as node:IP. They must fit, but are no capacity."""
    return resource.startswith("node:")


@lru_cache(1024)
def scale(resource: str) -> int:
    return 1 if is_bytes(resource) else UNIT


def countable(resource: str, amount: Amount) -> Amount:
    """Schedulers accept amounts that roomfor cannot count or save. No node has the most that it can, so that does."""
    return min(amount, MAX_AMOUNT - MAX_AMOUNT % scale(resource))


def ceil_div(amount: int, size: int) -> int:
    """How many of `size` it takes to hold `amount`. Floats would lose digits of an amount in bytes."""
    return -(-amount // size)


def display_order(resource: str) -> tuple[int, str]:
    return _DISPLAY_ORDER.get(resource, len(_DISPLAY_ORDER)), resource


@lru_cache(1024)
def in_display_order(resources: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(resources, key=display_order))


def to_number(resource: str, amount: Amount) -> int | float:
    """In the units that users see: cores, devices, bytes."""
    whole, rest = divmod(amount, scale(resource))
    return amount / UNIT if rest else whole


def from_number(resource: str, number: float) -> Amount:
    # Cut off like Ray, so that three tasks of 2/3 fit in 2; rounding first absorbs binary noise.
    return int(round(number * scale(resource), 4))


def parse_amount(resource: str, value: object) -> Amount:
    """From a number, or a quantity such as 500m, 32Gi or 1.5G."""
    if type(value) is int or (type(value) is float and abs(value) < MAX_AMOUNT):
        number: float = value
    else:
        number = _parse_quantity(resource, value)
    if number < 0:
        raise ValueError(f"{resource} is {value}, but an amount cannot be negative")
    amount = from_number(resource, number)
    if amount > MAX_AMOUNT:
        raise ValueError(f"{resource} is {value}, more than any cluster has")
    if amount == 0 and number > 1e-9:
        smallest = "one byte (m is a thousandth; write Mi or M)" if is_bytes(resource) else "0.0001"
        raise ValueError(f"{resource} is {value}, less than {smallest}")
    return amount


def _parse_quantity(resource: str, value: object) -> float:
    match = _QUANTITY.fullmatch(value.strip()) if isinstance(value, str) else None
    if match is None or match[2].lower() not in _MULTIPLIERS:
        comma = ". Write a decimal point, and no comma" if re.fullmatch(r"\d+(,\d+)+\w*", str(value)[:60]) else ""
        raise ValueError(f"{resource} is {value!r:.60}, not an amount such as 2, 0.5, 500m or 32Gi{comma}")
    if match[2] == "m":
        if is_bytes(resource) and Decimal(match[1]) < 10**6:
            raise ValueError(f"{resource} is {value!r}, but m is a thousandth: write Mi or M")
        return float(Decimal(match[1]) / 1000)
    if match[2] and resource in (CPU, GPU):
        raise ValueError(f"{resource} is {value!r}, but the only suffix that it takes is m, a thousandth")
    return float(Decimal(match[1]) * _MULTIPLIERS[match[2].lower()])


class Amounts(Mapping[str, Amount]):
    """An immutable, hashable mapping from resource to amount."""

    __slots__ = ("_amounts", "_hash")
    _KEEPS_ZERO = True

    def __init__(self, amounts: Mapping[str, Amount] | None = None) -> None:
        self._amounts = dict(amounts.items()) if amounts else {}
        self._hash: int | None = None

    @classmethod
    def parse(cls, written: object) -> Self:
        """From what users write: {CPU: 4, memory: 32Gi}."""
        if type(written) is not dict and not isinstance(written, Mapping):
            raise ValueError(f"expected resources such as {{CPU: 4, memory: 16Gi}}, not {written!r:.60}")
        amounts = {}
        for name, value in written.items():
            resource = name if type(name) is str else str(name)
            # A large file has a hundred thousand of these, and nearly all are numbers that need no rounding.
            exact = value * scale(resource) if type(value) is int or type(value) is float else -1
            amount = int(exact) if 0 <= exact <= MAX_AMOUNT and not exact % 1 else parse_amount(resource, value)
            if amount or cls._KEEPS_ZERO:
                amounts[resource] = amount
        parsed = object.__new__(cls)  # which spares a copy of the dict
        parsed._amounts, parsed._hash = amounts, None
        return parsed

    @classmethod
    def from_numbers(cls, numbers: Mapping[str, float]) -> Self:
        """From cores, devices and bytes that need no checking."""
        return cls({name: from_number(name, number) for name, number in numbers.items()})

    @classmethod
    def total(cls, counted: Iterable[tuple["Amounts", int]]) -> Self:
        sums: dict[str, Amount] = {}
        for resources, count in counted:
            for name, amount in resources._amounts.items():
                sums[name] = sums.get(name, 0) + amount * count
        return cls(sums)

    @classmethod
    def least(cls, bounds: Iterable["Amounts"]) -> Self:
        """Each resource's smallest amount, among those that name it."""
        least: dict[str, Amount] = {}
        for bound in bounds:
            for name, amount in bound.items():
                least[name] = min(amount, least.get(name, amount))
        return cls(least)

    def numbers(self) -> dict[str, int | float]:
        """The inverse of `parse`."""
        return {name: to_number(name, self._amounts[name]) for name in in_display_order(tuple(self._amounts))}

    def of(self, resource: str) -> Amount:
        return self._amounts.get(resource, 0)

    def items(self) -> ItemsView[str, Amount]:
        return self._amounts.items()

    def keys(self) -> KeysView[str]:
        return self._amounts.keys()

    def __getitem__(self, resource: str) -> Amount:
        return self._amounts[resource]

    def __contains__(self, resource: object) -> bool:
        return resource in self._amounts

    def __iter__(self) -> Iterator[str]:
        return iter(self._amounts)

    def __len__(self) -> int:
        return len(self._amounts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Amounts) and self._amounts == other._amounts

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self._amounts.items()))
        return self._hash

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.numbers()})"


class Limits(Amounts):
    """Upper bounds: an absent resource is unlimited, and zero forbids it."""

    __slots__ = ()


class Resources(Amounts):
    """What something has or needs: absent and zero are the same, and nothing is negative."""

    __slots__ = ()
    _KEEPS_ZERO = False

    def __init__(self, amounts: Mapping[str, Amount] | None = None) -> None:
        self._amounts = {name: amount for name, amount in amounts.items() if amount > 0} if amounts else {}
        self._hash = None

    def __add__(self, other: Amounts) -> Self:
        return self.total(((self, 1), (other, 1)))

    def __sub__(self, other: Amounts) -> Self:
        """Stops at zero, so `need - free` is the shortfall."""
        taken = other._amounts
        return type(self)({name: amount - taken.get(name, 0) for name, amount in self._amounts.items()})

    def __mul__(self, count: int) -> Self:
        return self.total(((self, count),))

    def only(self, keep: Callable[[str], bool]) -> Self:
        return type(self)({name: amount for name, amount in self.items() if keep(name)})

    def without_markers(self) -> Self:
        return self.only(lambda name: not is_marker(name))

    def capped(self, most: Amounts) -> Self:
        """Each amount, but no more than `most` has."""
        return type(self)({name: min(amount, most.of(name)) for name, amount in self.items()})


NOTHING = Resources()
ONE_POD = Resources({PODS: UNIT})
