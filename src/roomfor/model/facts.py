"""What a source has found about some work, as data. `views/why/phrases` has the words for each code."""

from collections.abc import Mapping
from typing import Any, Self

_TEXT = "text"


class Fact:
    """A code and its values, such as Fact("missing_claim", claim="data", namespace="ml").

    A value is text, a whole number, another fact, or a tuple of those. One that is None or empty is left out.
    """

    __slots__ = ("code", "values")

    def __init__(self, code: str, /, **values: "str | int | Fact | tuple[str | Fact, ...] | None") -> None:
        self.code = code
        self.values: dict[str, Any] = {name: value for name, value in values.items() if value not in (None, "", ())}

    @classmethod
    def text(cls, words: str) -> Self:
        """Words that are given as they are: typed into a file, or stored by an earlier release."""
        return cls(_TEXT, text=words)

    @classmethod
    def parse(cls, written: object) -> Self:
        if isinstance(written, str):
            return cls.text(written)
        if not (isinstance(written, Mapping) and isinstance(written.get("code"), str)):
            raise ValueError(f"expected text, or a mapping with a code, not {written!r:.60}")
        return cls(written["code"], **{str(name): _parsed(value) for name, value in written.items() if name != "code"})

    def written(self) -> object:
        """The inverse of `parse`."""
        is_text = self.code == _TEXT and isinstance(self.values.get(_TEXT, ""), str)
        return self.values.get(_TEXT, "") if is_text else {"code": self.code, **self.values}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fact) and (self.code, self.values) == (other.code, other.values)

    def __hash__(self) -> int:
        return hash((self.code, frozenset(self.values.items())))

    def __repr__(self) -> str:
        return f"Fact({self.code!r}, {self.values})"


def _parsed(value: object) -> Any:
    if isinstance(value, Mapping):
        return Fact.parse(value)
    if isinstance(value, list | tuple):
        return tuple(map(_parsed, value))
    return value if value is None or isinstance(value, int) else str(value)
