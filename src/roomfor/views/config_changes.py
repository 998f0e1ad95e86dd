"""What an edit of the config has changed, for the log."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

from msgspec import structs

from roomfor.config import Config
from roomfor.model.resources import Amounts
from roomfor.views import words


def describe_changes(old: Config, new: Config) -> list[str]:
    """Figures are given before and after. Other settings are only named, since commands may hold secrets."""
    changes = list(_differences(_figures(old), _figures(new), ""))
    for name in dict.fromkeys([*old.types, *new.types]):
        if name not in old.types or name not in new.types:
            changes.append(f"type {name} is {'new' if name in new.types else 'gone'}")
            continue
        before, after = old.types[name], new.types[name]
        figures = [structs.asdict(each.offering.node_type) for each in (before, after)]
        own = list(_differences(figures[0], figures[1], f"{name}: "))
        changes += own if own or before == after else [f"{name}: its definition"]
    if old.policy.head != new.policy.head:
        changes.append("the head's type or price")
    if not changes and (old.written, old.settings) != (new.written, new.settings):
        keys = (key for key in old.written.keys() | new.written.keys() if old.written.get(key) != new.written.get(key))
        changes.append(words.listed(sorted(map(str, keys))))
    return changes


def _figures(config: Config) -> dict[str, Any]:
    return {
        each.name: getattr(config.policy, each.name)
        for each in fields(config.policy)
        if each.name not in ("offerings", "head")
    }


def _differences(before: Mapping[str, Any], after: Mapping[str, Any], prefix: str) -> Iterator[str]:
    for key, value in before.items():
        if after[key] != value:
            yield f"{prefix}{key} from {_shown(value)} to {_shown(after[key])}"


def _shown(value: object) -> str:
    if isinstance(value, Amounts):
        return words.resources(value)
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={inner}" for key, inner in value.items()) or "none"
    if isinstance(value, float):
        return words.number(value)
    return "none" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
