"""Kubernetes's ways to pick nodes and pods by label, as the model's selectors and tolerations."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from roomfor.model.constraints import ANYWHERE, Operator, Selector, Term, Toleration
from roomfor.sources.kubernetes.objects import core
from roomfor.sources.kubernetes.objects.core import Expression, LabelSelector, NodeSelector, PodSpec, TopologyTerm

NODE_NAME = "metadata.name"  # the one field that node affinity can match; nodes are given it as a label

_OPERATORS: dict[str, tuple[Operator, bool]] = {
    "In": ("in", False),
    "NotIn": ("in", True),
    "Exists": ("exists", False),
    "DoesNotExist": ("exists", True),
    "Gt": ("gt", False),
    "Lt": ("lt", False),
}
_NO_NODE = Selector([Term(NODE_NAME, "exists", negated=True)])


class PodTerm(NamedTuple):
    """Some pods, and the node label whose values say which nodes are near them."""

    topology_key: str
    labels: Selector | None  # None matches no pod
    namespaces: tuple[str, ...]
    namespace_labels: Selector | None  # pods in the namespaces that match count too

    def __str__(self) -> str:
        return f"pods with {self.labels}" if self.labels else "no pod" if self.labels is None else "any pod"


def node_selectors(spec: PodSpec) -> tuple[Selector, ...]:
    """A node must match one of these."""
    if not (spec.node_selector or spec.affinity.node_affinity.required):
        return (ANYWHERE,)
    common = _selector(LabelSelector(spec.node_selector))
    return tuple(dict.fromkeys(common & selector for selector in alternatives(spec.affinity.node_affinity.required)))


def alternatives(required: NodeSelector | None) -> tuple[Selector, ...]:
    if required is None:
        return (ANYWHERE,)
    # To Kubernetes an empty term matches no node, where an empty selector matches all.
    return tuple(selector for term in required.node_selector_terms if (selector := _selector(term))) or (_NO_NODE,)


def label_selector(written: LabelSelector | None) -> Selector | None:
    """None matches nothing."""
    return None if written is None else _selector(written)


def tolerations(written: Iterable[core.Toleration]) -> tuple[Toleration, ...]:
    return tuple(
        Toleration(
            toleration.key or None,
            toleration.value if toleration.operator in ("Equal", "") else None,
            toleration.effect or None,
        )
        for toleration in written
    )


def pod_term(term: TopologyTerm, namespace: str, labels: Mapping[str, str]) -> PodTerm:
    """`namespace` and `labels` are those of the pod that states the term."""
    selector = label_selector(term.label_selector)
    if selector is not None and (term.match_label_keys or term.mismatch_label_keys):
        selector &= Selector(_like_own(term, labels))
    others = label_selector(term.namespace_selector)
    return PodTerm(term.topology_key, selector, term.namespaces or ((namespace,) if others is None else ()), others)


def matches(selector: Selector | None, labels: Mapping[str, str]) -> bool:
    return selector is not None and all(term.accepts(labels.get(term.key)) for term in selector.terms)


def _like_own(term: TopologyTerm, labels: Mapping[str, str]) -> Iterator[Term]:
    for keys, negated in ((term.match_label_keys, False), (term.mismatch_label_keys, True)):
        yield from (Term(key, "in", (labels[key],), negated) for key in keys if key in labels)


def _selector(written: LabelSelector) -> Selector:
    equal = [Term(key, "in", (value,)) for key, value in written.match_labels.items()]
    return Selector(equal + [term_of(expression) for expression in written.match_expressions + written.match_fields])


def term_of(expression: Expression) -> Term:
    operator, negated = _OPERATORS[expression.operator]
    if operator == "exists":
        return Term(expression.key, operator, (), negated)
    values = tuple(sorted(set(expression.values))) or ("",)
    if operator != "in" and not values[0].lstrip("+-").isdecimal():
        return _NO_NODE.terms[0]  # the API server accepts `Gt: many`, which the scheduler then matches to no node
    return Term(expression.key, operator, values, negated)
