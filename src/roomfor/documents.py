"""JSON and YAML files as people save them, within stated limits."""

import codecs
import difflib
import json
import re
import sys
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from roomfor.errors import InputError
from roomfor.model.constraints import Labels, Selector
from roomfor.model.resources import Amounts

MAX_BYTES = 4 * 2**30
MAX_YAML_BYTES = 256 * 2**20
MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000

Typed = TypeVar("Typed")

_YAML_SLIPS = {
    "\t": "YAML is indented with spaces, not tabs",
    "\N{NO-BREAK SPACE}": "there is a no-break space, as pasted from a web page, here or in the line above",
    "```": "remove the Markdown fence around it",
}
_STARTS_LIKE_JSON = re.compile(rb'\s*(\{\s*["}]|\[\s*[{"\]\[])')


@dataclass
class Document:
    """One file. Parsing is left until it is asked for, so that a large dump can be decoded straight to types."""

    name: str
    data: bytes  # UTF-8
    repeated_keys: list[str] = field(default_factory=list)  # filled by `values`; the last value wins

    @classmethod
    def read(cls, path: str | Path) -> "Document":
        """`-` is standard input."""
        name = "standard input" if path == "-" else str(path)
        try:
            if path != "-" and Path(path).stat().st_size > MAX_BYTES:
                raise InputError(f"{name} is over the limit of {MAX_BYTES // 2**30} GiB for one file.")
            data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
            return cls(name, _as_utf8(data))
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror}.") from error
        except UnicodeError as error:
            raise InputError(f"{name} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error

    @property
    def is_json(self) -> bool:
        return _STARTS_LIKE_JSON.match(self.data) is not None

    @cached_property
    def values(self) -> list[Any]:
        """Each document in the file that is not empty."""
        if self.data.lstrip()[:1] == b"<":
            raise InputError(f"{self.name} is XML or HTML, such as a login page. Save the reply as JSON.")
        try:
            return [self._json()] if self.is_json else self._yaml()
        except RecursionError as error:
            raise self._too_deep() from error

    def single(self) -> Any:
        if len(self.values) != 1:
            found = f"holds {len(self.values)} YAML documents, not one" if self.values else "is empty"
            raise InputError(f"{self.name} {found}.")
        return self.values[0]

    def convert(self, value: object, to: type[Typed]) -> Typed:
        """Quoted numbers are taken as numbers, and an error names the field."""
        try:
            return msgspec.convert(value, to, strict=False, dec_hook=_from_written)
        except msgspec.ValidationError as error:
            raise InputError(f"{self.name}: {_plain_words(str(error), to)}") from error

    def _json(self) -> Any:
        try:
            return json.loads(self.data, object_pairs_hook=self._json_object)
        except json.JSONDecodeError as error:
            cut_off = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
            cause = "it is cut off" if cut_off else error.msg
            raise InputError(f"{self.name}, line {error.lineno}: not valid JSON: {cause}.") from error
        except ValueError as error:
            raise InputError(f"{self.name}: not valid JSON: {error}.") from error

    def _json_object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        merged = dict(pairs)
        if len(merged) < len(pairs):
            seen: set[str] = set()
            for key, _ in pairs:
                if key in seen:
                    self.repeated_keys.append(repr(key))
                seen.add(key)
        return merged

    def _yaml(self) -> list[Any]:
        if len(self.data) > MAX_YAML_BYTES:
            raise InputError(f"{self.name} is over the limit of {MAX_YAML_BYTES >> 20} MiB for YAML. Use JSON.")
        try:
            self._scan_yaml()
            return [value for value in yaml.load_all(self.data, yaml.CSafeLoader) if value is not None]
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line if error.problem_mark else 0
            nearby = b"".join(self.data.splitlines()[max(line - 1, 0) : line + 1])
            cause = next((words for mark, words in _YAML_SLIPS.items() if mark.encode() in nearby), error.problem)
            raise InputError(f"{self.name}, line {line + 1}: not valid YAML: {cause}.") from error
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{self.name}: not valid YAML: {str(error).splitlines()[0]}.") from error

    def _scan_yaml(self) -> None:
        """Measure depth and aliases before anything is built, and note repeated keys."""
        opened: list[_Collection] = []
        sizes: dict[str | None, int] = {}
        values = aliased = 0
        for event in yaml.parse(self.data, yaml.CSafeLoader):
            if isinstance(event, yaml.CollectionEndEvent):
                closed = opened.pop()
                sizes[closed.anchor] = values - closed.values_before
            elif isinstance(event, yaml.NodeEvent):
                if opened and (repeated := opened[-1].repeated_key(event)):
                    self.repeated_keys.append(repeated)
                if isinstance(event, yaml.AliasEvent):
                    recursive = any(outer.anchor == event.anchor for outer in opened)
                    size = MAX_ALIASED_VALUES + 1 if recursive else sizes.get(event.anchor, 1)
                    values, aliased = values + size, aliased + size
                    if aliased > MAX_ALIASED_VALUES:
                        raise InputError(f"{self.name}: its aliases expand past {MAX_ALIASED_VALUES:,} values.")
                    continue
                if isinstance(event, yaml.CollectionStartEvent):
                    opened.append(_Collection(event.anchor, values, isinstance(event, yaml.MappingStartEvent)))
                    if len(opened) > MAX_DEPTH:
                        raise self._too_deep()
                values += 1

    def _too_deep(self) -> InputError:
        return InputError(f"{self.name} is nested more than {MAX_DEPTH} levels deep.")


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


def to_written(value: object) -> object:
    """msgspec's `enc_hook` for the model: the forms that `Document.convert` reads."""
    if isinstance(value, Amounts):
        return value.numbers()
    if isinstance(value, Selector):
        return value.written()
    if isinstance(value, Labels):
        return dict(value)
    raise NotImplementedError(type(value))


def near_spelling(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing."""
    by_lowercase = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), by_lowercase, n=1)
    return f" Did you mean '{by_lowercase[near[0]]}'?" if near else ""


def _as_utf8(data: bytes) -> bytes:
    """A dump may be a gigabyte, so plain UTF-8 is checked piece by piece and not copied."""
    if (encoding := json.detect_encoding(data)) != "utf-8":
        return data.decode(encoding).encode()
    if not data.isascii():
        deque(codecs.iterdecode((data[at : at + 2**20] for at in range(0, len(data), 2**20)), encoding), maxlen=0)
    return data


def _from_written(kind: Any, value: object) -> object:
    return value if isinstance(value, kind) else kind.parse({} if value is None else value)


def _plain_words(message: str, root: type) -> str:
    cause, _, place = message.partition(" - at `$")
    place = place.rstrip("`").lstrip(".")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        cause = f"unknown key '{unknown[1]}'.{near_spelling(unknown[1], _keys_at(root, place))}"
    elif missing := re.fullmatch(r"Object missing required field `(.*)`", cause):
        cause = f"'{missing[1]}' is missing."
    else:
        for term, words in _TYPE_WORDS.items():
            cause = cause.replace(term, words)
        cause = f"{cause[0].lower() if cause[1:2].islower() else cause[0]}{cause[1:]}."
    return f"{place}: {cause}" if place else cause


_TYPE_WORDS = {
    " | null": "",
    "`int`": "a whole number",
    "`float`": "a number",
    "`str`": "text",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "a mapping",
    "`null`": "nothing",
    "Invalid enum value": "Unknown value",
}


def _keys_at(root: type, place: str) -> list[str]:
    info: Any = msgspec.inspect.type_info(root)
    for step in [*re.findall(r"\w+|\[[^]]*\]", place), None]:
        info = getattr(info, "types", (info,))[0]
        if step is None:
            break
        if step.startswith("["):
            info = getattr(info, "item_type", None) or getattr(info, "value_type", None)
        else:
            info = next((each.type for each in getattr(info, "fields", ()) if each.encode_name == step), None)
    return [each.encode_name for each in getattr(info, "fields", ())]
