"""A record with the secrets cleared from its free text."""

from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar, get_args

from msgspec import Struct
from msgspec.structs import fields, replace

from roomfor.masking import mask
from roomfor.model.facts import Fact
from roomfor.model.holders import Job

# Fields that may quote another system, in whichever record has them. Names and ids are keys, and stay as they are.
_FREE_TEXT = frozenset(
    {"note", "awaiting", "unmodelled", "detail", "advice", "reason", "unavailable", "closed", "evicted", "warnings"}
)

Whole = TypeVar("Whole", bound=Struct)


def masked(record: Whole) -> Whole:
    """The same object if it holds no secret."""
    for name in _fields_with_free_text(type(record)):
        old = getattr(record, name)
        if old and (new := _masked_value(old)) is not old:
            record = replace(record, **{name: new})
    return record


def _masked_value(value: object) -> object:
    if isinstance(value, Struct):
        return masked(value)
    if isinstance(value, Fact):
        values: dict[str, Any] = {name: _masked_value(part) for name, part in value.values.items()}
        return value if values == value.values else Fact(value.code, **values)
    if isinstance(value, str):
        return value if mask(value) == value else mask(value)
    if isinstance(value, tuple):
        parts = tuple(map(_masked_value, value))
        return parts if any(new is not old for new, old in zip(parts, value, strict=True)) else value
    return value


@cache
def _fields_with_free_text(kind: type[Struct]) -> tuple[str, ...]:
    # A job's name is the exception: Hive and Sqoop put a whole query or connection string there.
    own = _FREE_TEXT | {"name"} if kind is Job else _FREE_TEXT
    return tuple(
        field.name
        for field in fields(kind)
        if field.name in own or any(map(_fields_with_free_text, _records_in(field.type)))
    )


def _records_in(annotation: object) -> Iterator[type[Struct]]:
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        yield annotation
    for argument in get_args(annotation):
        yield from _records_in(argument)
