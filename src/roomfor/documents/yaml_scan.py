"""A pass over YAML before any value is built, so that a file which would exhaust the machine is refused at once."""

from dataclasses import dataclass, field
from typing import Any

import yaml

from roomfor.errors import InputError

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000


def scan(data: bytes, name: str) -> list[str]:
    """Checks the depth and what aliases expand to, and returns the keys that a mapping repeats."""
    opened: list[_Collection] = []
    sizes: dict[str | None, int] = {}
    repeated_keys = []
    values = aliased = 0
    for event in yaml.parse(data, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            closed = opened.pop()
            sizes[closed.anchor] = values - closed.values_before
        elif isinstance(event, yaml.NodeEvent):
            if opened and (repeated := opened[-1].repeated_key(event)):
                repeated_keys.append(repeated)
            if isinstance(event, yaml.AliasEvent):
                recursive = any(outer.anchor == event.anchor for outer in opened)
                size = MAX_ALIASED_VALUES + 1 if recursive else sizes.get(event.anchor, 1)
                values, aliased = values + size, aliased + size
                if aliased > MAX_ALIASED_VALUES:
                    raise InputError(f"{name}: its aliases expand past {MAX_ALIASED_VALUES:,} values.")
                continue
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append(_Collection(event.anchor, values, isinstance(event, yaml.MappingStartEvent)))
                if len(opened) > MAX_DEPTH:
                    raise too_deep(name)
            values += 1
    return repeated_keys


def too_deep(name: str) -> InputError:
    return InputError(f"{name} is nested more than {MAX_DEPTH} levels deep.")


@dataclass
class _Collection:
    anchor: str | None
    values_before: int
    is_mapping: bool
    children: int = 0
    keys: set[str] = field(default_factory=set)

    def repeated_key(self, child: Any) -> str | None:
        self.children += 1
        if not (self.is_mapping and self.children % 2 and hasattr(child, "value")) or child.value == "<<":
            return None
        repeated = child.value in self.keys
        self.keys.add(child.value)
        return f"{child.value!r} (line {child.start_mark.line + 1})" if repeated else None
