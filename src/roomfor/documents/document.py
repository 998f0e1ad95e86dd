"""One JSON or YAML file, and what is wrong with it."""

import codecs
import json
import re
import sys
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import yaml

from roomfor.documents.as_typed import load_as_typed
from roomfor.documents.yaml_scan import scan, too_deep
from roomfor.errors import InputError

MAX_BYTES = 4 * 2**30
MAX_YAML_BYTES = 256 * 2**20


_YAML_SLIPS = {
    "\t": "YAML is indented with spaces, not tabs",
    "\N{NO-BREAK SPACE}": "there is a no-break space, as pasted from a web page, here or in the line above",
    "```": "remove the Markdown fence around it",
}
_HALF_A_CHARACTER = re.compile(rb"\\u[dD][89a-fA-F]")  # a surrogate, which is fine only as one of a pair
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
_STARTS_LIKE_JSON = re.compile(rb'\s*(\{\s*["}]|\[\s*[{"\]\[])')


@dataclass
class Document:
    """One file. Parsing is left until it is asked for, so that a large dump can be decoded straight to types."""

    name: str
    data: bytes  # UTF-8
    repeated_keys: list[str] = field(default_factory=list)  # filled by `values`; the last value wins
    _has_lossy_scalars: bool = False  # likewise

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
        start = self.data[:1000].lstrip()
        if start.startswith(b"<"):
            raise InputError(f"{self.name} is XML or HTML, such as a login page. Save the reply as JSON.")
        if start.startswith((b"//", b"/*")):
            raise InputError(f"{self.name} begins with a comment, which JSON does not allow. Remove it.")
        try:
            return [self._json()] if self.is_json else self._yaml()
        except RecursionError as error:
            raise too_deep(self.name) from error

    def single(self) -> Any:
        if len(self.values) != 1:
            found = f"holds {len(self.values)} YAML documents, not one" if self.values else "is empty"
            raise InputError(f"{self.name} {found}.")
        return self.values[0]

    def single_as_typed(self, model: type) -> Any:
        """For a format of our own, in which text stays text wherever `model` expects it."""
        written = self.single()
        try:
            return load_as_typed(self.data, model) if self._has_lossy_scalars else written
        except ValueError as error:
            raise InputError(f"{self.name}, {error}") from error

    def _json(self) -> Any:
        # msgspec is twice as quick, but keeps the last of two equal keys in silence. Each key that is lost takes a
        # colon with it, so if none is missing all is well. Only a doubtful file is read by the parser that says more.
        with suppress(msgspec.DecodeError):
            value = msgspec.json.decode(self.data)
            if msgspec.json.encode(value).count(b":") == self.data.count(b":") and not _ESCAPED_COLON.search(self.data):
                return value
        return self._json_with_care()

    def _json_with_care(self) -> Any:
        try:
            value = json.loads(self.data, object_pairs_hook=self._json_object)
            if _HALF_A_CHARACTER.search(self.data):
                json.dumps(value, ensure_ascii=False).encode()
            return value
        except UnicodeEncodeError as error:
            half = error.object[error.start].encode("unicode_escape").decode()
            raise InputError(f"{self.name}: {half} is only half of a character. Remove it.") from error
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
            scanned = scan(self.data, self.name)
            self.repeated_keys += scanned.repeated_keys
            self._has_lossy_scalars = scanned.has_lossy_scalars
            return [value for value in yaml.load_all(self.data, yaml.CSafeLoader) if value is not None]
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line if error.problem_mark else 0
            nearby = b"".join(self.data.splitlines()[max(line - 1, 0) : line + 1])
            cause = next((words for mark, words in _YAML_SLIPS.items() if mark.encode() in nearby), error.problem)
            raise InputError(f"{self.name}, line {line + 1}: not valid YAML: {cause}.") from error
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{self.name}: not valid YAML: {str(error).splitlines()[0]}.") from error
        except (AttributeError, LookupError, OverflowError, TypeError) as error:  # PyYAML trusts a tag
            raise InputError(
                f"{self.name}: not valid YAML: a value does not suit its tag, such as !!timestamp."
            ) from error


def _as_utf8(data: bytes) -> bytes:
    """A dump may be a gigabyte, so plain UTF-8 is checked piece by piece and not copied."""
    if (encoding := json.detect_encoding(data)) != "utf-8":
        return data.decode(encoding).encode()
    if not data.isascii():
        deque(codecs.iterdecode((data[at : at + 2**20] for at in range(0, len(data), 2**20)), encoding), maxlen=0)
    return data
