"""A pass over YAML before any value is built, so that a file which would exhaust the machine is refused at once."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from roomfor.documents.as_typed import is_lossy
from roomfor.errors import InputError

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
MAX_ALIASED_CHARACTERS = 50_000_000
MAX_NUMBER_LENGTH = 1000  # one in base 60, such as 1:30, takes time with the square of its length


class _Size(NamedTuple):
    values: int
    characters: int


@dataclass
class Scanned:
    repeated_keys: list[str] = field(default_factory=list)
    has_lossy_scalars: bool = False


def scan(data: bytes, name: str) -> Scanned:
    """Checks the depth and what aliases expand to."""
    opened: list[_Collection] = []
    of_anchor: dict[str | None, _Size] = {}
    found, values, characters, aliased = Scanned(), 0, 0, _Size(0, 0)
    for event in yaml.parse(data, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            closed = opened.pop()
            of_anchor[closed.anchor] = _Size(values - closed.before.values, characters - closed.before.characters)
        if not isinstance(event, yaml.NodeEvent):
            continue
        if opened and (repeated := opened[-1].repeated_key(event)):
            found.repeated_keys.append(repeated)
        if isinstance(event, yaml.AliasEvent):
            is_recursive = any(outer.anchor == event.anchor for outer in opened)
            size = _Size(MAX_ALIASED_VALUES + 1, 0) if is_recursive else of_anchor.get(event.anchor, _Size(1, 0))
            aliased = _Size(aliased.values + size.values, aliased.characters + size.characters)
            _check_aliases(aliased, name)
        elif isinstance(event, yaml.ScalarEvent):
            size = of_anchor[event.anchor] = _Size(1, len(event.value))
            if event.implicit[0] and is_lossy(event.value):  # the first flag: it is not quoted
                found.has_lossy_scalars = True
                if len(event.value) > MAX_NUMBER_LENGTH:
                    raise InputError(f"{name}, line {_line(event)}: a number has over {MAX_NUMBER_LENGTH:,} digits.")
        else:
            opened.append(
                _Collection(event.anchor, _Size(values, characters), isinstance(event, yaml.MappingStartEvent))
            )
            size = _Size(1, 0)
            if len(opened) > MAX_DEPTH:
                raise too_deep(name)
        values, characters = values + size.values, characters + size.characters
    return found


def _check_aliases(aliased: _Size, name: str) -> None:
    if aliased.values > MAX_ALIASED_VALUES:
        raise InputError(f"{name}: its aliases expand past {MAX_ALIASED_VALUES:,} values.")
    if aliased.characters > MAX_ALIASED_CHARACTERS:
        raise InputError(f"{name}: its aliases expand past {MAX_ALIASED_CHARACTERS:,} characters.")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def too_deep(name: str) -> InputError:
    return InputError(f"{name} is nested more than {MAX_DEPTH} levels deep.")


@dataclass
class _Collection:
    anchor: str | None
    before: _Size
    is_mapping: bool
    children: int = 0
    keys: set[str] = field(default_factory=set)

    def repeated_key(self, child: Any) -> str | None:
        self.children += 1
        if not (self.is_mapping and self.children % 2 and hasattr(child, "value")) or child.value == "<<":
            return None
        repeated = child.value in self.keys
        self.keys.add(child.value)
        return f"{child.value!r} (line {_line(child)})" if repeated else None
