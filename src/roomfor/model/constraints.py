"""Which nodes a piece of work may use, whatever their size."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, Self, cast

from roomfor.model.facts import Fact
from roomfor.model.record import Record

Operator = Literal["in", "exists", "gt", "lt"]

_CALL = re.compile(r"(in|exists|gt|lt)\((.*)\)", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,18}")


def _label_text(value: object) -> str:
    """YAML reads `spot: true` and `rack: 7` as a boolean and a number, but a label is text."""
    if type(value) is str:
        return value
    if isinstance(value, Mapping | list):
        raise ValueError(f"a label's value must be text, not {value!r:.60}")
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


class Labels(Mapping[str, str]):
    __slots__ = ("_labels",)

    def __init__(self, labels: Mapping[str, str] | None = None) -> None:
        self._labels = dict(labels or {})

    @classmethod
    def parse(cls, written: object) -> Self:
        if not isinstance(written, Mapping):
            raise ValueError(f"expected labels such as {{zone: a}}, not {written!r:.60}")
        return cls({str(key): _label_text(value) for key, value in written.items()})

    def value(self, key: str) -> str | None:
        return self._labels.get(key)

    def __getitem__(self, key: str) -> str:
        return self._labels[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._labels)

    def __len__(self) -> int:
        return len(self._labels)

    def __hash__(self) -> int:
        return hash(frozenset(self._labels.items()))

    def __repr__(self) -> str:
        return f"Labels({self._labels})"


@dataclass(frozen=True, slots=True, order=True)
class Term:
    """One condition on one label. Negated, it also accepts a node that lacks the label."""

    key: str
    operator: Operator = "in"
    values: tuple[str, ...] = ()
    negated: bool = False

    @property
    def lists_values(self) -> bool:
        """It accepts its `values`, and nothing else."""
        return self.operator == "in" and not self.negated

    @classmethod
    def parse(cls, key: str, written: str) -> Self:
        """Ray's notation (a, !a, in(a,b), !in(a,b)), with exists(), gt(N) and lt(N) for Kubernetes."""
        negated = written.strip().startswith("!")
        body = written.strip().removeprefix("!").strip()
        if (call := _CALL.fullmatch(body)) is None:
            if any(mark in body for mark in "(),"):
                raise ValueError(f"the selector {key}={written} is none of: a, !a, in(a,b), !in(a,b)")
            return cls(key, "in", (body,), negated)
        operator = cast(Operator, call[1].lower())
        if operator in ("gt", "lt") and not _WHOLE_NUMBER.fullmatch(call[2].strip()):
            raise ValueError(f"the selector {key}={written} needs a whole number")
        values = () if operator == "exists" else sorted({value.strip() for value in call[2].split(",")})
        return cls(key, operator, tuple(values), negated)

    def accepts(self, value: str | None) -> bool:
        if value is None:
            return self.negated
        if self.operator in ("in", "exists"):
            return (self.operator == "exists" or value in self.values) != self.negated
        if not all(_WHOLE_NUMBER.fullmatch(number) for number in (value, self.values[0])):
            return False
        excess = int(value) - int(self.values[0])
        return (excess > 0 if self.operator == "gt" else excess < 0) != self.negated

    @property
    def expression(self) -> str:
        plain = self.operator == "in" and len(self.values) == 1
        return "!" * self.negated + (self.values[0] if plain else f"{self.operator}({','.join(self.values)})")

    def __str__(self) -> str:
        return f"{self.key}={self.expression}"


class Selector:
    """Terms that must all hold. With none, it matches every node."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: Iterable[Term] = ()) -> None:
        self.terms = tuple(sorted(set(terms)))
        self._hash = hash(self.terms)

    @classmethod
    def parse(cls, written: object) -> Self:
        """From {zone: a}. A list means any of its values, and & joins conditions on one label."""
        if not isinstance(written, Mapping):
            raise ValueError(f"expected a selector such as {{zone: a}}, not {written!r:.60}")
        terms = []
        for key, value in written.items():
            text = f"in({','.join(map(_label_text, value))})" if isinstance(value, list) else _label_text(value)
            terms += [Term.parse(str(key), part) for part in text.split("&")]
        return cls(terms)

    def written(self) -> dict[str, str]:
        """The inverse of `parse`."""
        keys = dict.fromkeys(term.key for term in self.terms)
        return {key: " & ".join(term.expression for term in self.terms if term.key == key) for key in keys}

    def matches(self, labels: Labels) -> bool:
        return all(term.accepts(labels.value(term.key)) for term in self.terms)

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(self.terms + other.terms) if other.terms else self

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Selector) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __str__(self) -> str:
        return ", ".join(map(str, self.terms))

    def __repr__(self) -> str:
        return f"Selector({self})"


NO_LABELS = Labels()
ANYWHERE = Selector()


class Taint(Record, frozen=True):
    """Keeps out work that does not tolerate it. Cordons and ill health are node states instead."""

    key: str
    value: str = ""
    effect: str = "NoSchedule"

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class Toleration(Record, frozen=True):
    """A field left out matches every taint."""

    key: str | None = None
    value: str | None = None
    effect: str | None = None

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.key in (None, taint.key) and self.value in (None, taint.value) and self.effect in (None, taint.effect)
        )


class DomainRule(Record, frozen=True, cache_hash=True):
    """How many more copies each node, or each set of nodes with one value of `label`, may take.

    Sources reduce rules about other work to this: host ports, affinity, anti-affinity, spread.
    Work with equal rules draws on the same room.
    """

    description: Fact
    label: str | None = None  # None: every node is a domain, known by its name
    room: tuple[tuple[str, int], ...] = ()
    default: int = 0  # the room of a domain that is not listed
    levels: bool = False  # a spread: every listed domain gains room as the emptiest one fills
    lasting: bool = False  # still binds when running work ends, as affinity does and a port does not
    unlabelled: int | None = None  # the room of all nodes that lack `label`, if not `default`
    gathers: bool = False  # the first copy may go to any domain, and the others must follow it
    members: tuple[str, ...] = ()  # the holders, by name, whose presence sets its room
    # bar: a domain opens once all of them in it have ended; fill: each takes one place; anchor: they must stay
    effect: Literal["bar", "fill", "anchor"] = "bar"
    contenders: tuple[str, ...] = ()  # waiting work, by its ids, that closes a domain by starting there
    follows: tuple[Literal["selector", "tolerations"], ...] = ()  # its room changes if these of the work do
    eased_by: Fact | None = None  # a change to the rule itself
    eased_room: tuple[tuple[str, int], ...] = ()  # its room after that change
