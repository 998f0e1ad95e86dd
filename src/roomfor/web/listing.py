"""Lists that are filtered, sorted and turned by the page's address, so that any view of them can be shared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from roomfor.errors import InputError

ROWS = 100
FEW_ROWS = 10  # for a list that shares its page with others

Row = TypeVar("Row")


def link(path: str, /, **query: object) -> str:
    given = urlencode({key: value for key, value in query.items() if value})
    return f"{path}?{given}" if given else path


@dataclass(frozen=True)
class Address:
    path: str
    query: Mapping[str, str]

    def get(self, name: str) -> str:
        return self.query.get(name, "")

    def typed(self, name: str) -> str:
        """From a field that people type or paste into."""
        return self.get(name).strip()

    def number(self, name: str) -> int:
        try:
            return int(self.get(name) or 0)
        except ValueError:
            raise InputError(f"{name} is '{self.get(name)}', but must be a whole number.") from None

    def but(self, changes: Mapping[str, object]) -> str:
        return link(self.path, **{**self.query, **changes})


@dataclass(frozen=True)
class Listing(Generic[Row]):
    """One page of a list. `name` tells apart the lists of one page, and begins the names of its parameters."""

    rows: Sequence[Row]
    start: int
    total: int
    size: int
    address: Address
    name: str = ""
    order: str = ""  # a column, after a minus if the largest comes first
    sorts: bool = False

    @property
    def is_past_the_end(self) -> bool:
        return 0 < self.total <= self.address.number(f"{self.name}start")

    def from_row(self, start: int) -> str:
        return self.address.but({f"{self.name}start": max(start, 0)})

    def sorted_by(self, order: str) -> str:
        """A second click on a column turns it round."""
        if order == self.order:
            order = order[1:] if order.startswith("-") else f"-{order}"
        return self.address.but({f"{self.name}sort": order, f"{self.name}start": None})


def first_row(address: Address, name: str, total: int, size: int) -> int:
    """A list may have shrunk since the link was made, and then its last page is shown."""
    start = max(address.number(f"{name}start"), 0)
    return start if start < total else max(total - 1, 0) // size * size


def listing(
    rows: Sequence[Row],
    address: Address,
    columns: Mapping[str, Callable[[Row], Any]] | None = None,
    order: str = "",
    *,
    name: str = "",
    size: int = ROWS,
) -> Listing[Row]:
    """`columns` gives each one's key for sorting, and `order` the default."""
    columns = columns or {}
    if (asked := address.get(f"{name}sort")).removeprefix("-") in columns:
        order = asked
    if order:
        rows = sorted(rows, key=columns[order.removeprefix("-")], reverse=order.startswith("-"))
    start = first_row(address, name, len(rows), size)
    return Listing(rows[start : start + size], start, len(rows), size, address, name, order, bool(columns))
