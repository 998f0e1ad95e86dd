"""What one aspect of a pod, such as its volumes, adds to its demand."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from roomfor.model.constraints import DomainRule, Selector
from roomfor.model.facts import Fact
from roomfor.model.nodes import Node
from roomfor.model.record import MAX_COUNT


@dataclass(slots=True)
class Findings:
    rules: list[DomainRule] = field(default_factory=list)
    waits_for: list[Fact] = field(default_factory=list)
    unmodelled: list[Fact] = field(default_factory=list)
    on_their_way: int = 0  # how many of `waits_for` a controller is seeing to
    unread: set[str] = field(default_factory=set)  # the kinds, in the plural, that would have told

    def expects(self, what: Fact, *, on_its_way: bool) -> None:
        self.waits_for.append(what)
        self.on_their_way += on_its_way

    @property
    def all_is_on_its_way(self) -> bool:
        return 0 < self.on_their_way == len(self.waits_for)

    def cannot_tell(self, what: Fact, plural: str) -> None:
        self.unmodelled.append(Fact("kind_not_read", what=what, kinds=plural))
        self.unread.add(plural)


def only_on(description: Fact, domains: Collection[str], label: str | None = None) -> DomainRule:
    """A rule, not a selector, since no remedy may suggest dropping it. Without a label, domains are nodes' names."""
    return DomainRule(description, label, tuple((each, MAX_COUNT) for each in domains), lasting=True)


def only_where(description: Fact, selectors: Sequence[Selector], nodes: Sequence[Node]) -> DomainRule:
    """By a label's values where that is all that the selectors say, so that a new node can qualify too."""
    terms = [term for selector in selectors for term in selector.terms]
    plain = all(term.lists_values and term.key == terms[0].key for term in terms)
    if terms and plain and all(len(selector.terms) == 1 for selector in selectors):
        return only_on(description, sorted({value for term in terms for value in term.values}), terms[0].key)
    return only_on(
        description, [node.name for node in nodes if any(selector.matches(node.labels) for selector in selectors)]
    )
