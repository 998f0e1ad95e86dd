"""Which of a pod's terms a NodePool can never satisfy. A new node's labels are not known, only their bounds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from roomfor.model.constraints import Labels, Selector, Term
from roomfor.model.node_pools import INSTANCE_TYPE, InstanceType, NodePool, is_of_the_type, is_set_by_the_cloud

_ZONE = "topology.kubernetes.io/zone"
_OLD_NAMES = {
    "failure-domain.beta.kubernetes.io/zone": _ZONE,
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "topology.ebs.csi.aws.com/zone": _ZONE,
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
}
_ANY_OTHER_VALUE = "*"  # no label can have it, so no term lists it


def label_of(term: Term) -> str:
    return _OLD_NAMES.get(term.key, term.key)


def bounds(pool: NodePool, label: str) -> list[Term]:
    fixed = [Term(label, "in", (pool.labels[label],))] if label in pool.labels else []
    return fixed + [term for term in pool.requirements if label_of(term) == label]


def conflicts(pool: NodePool, selector: Selector) -> tuple[Term, ...]:
    found = []
    for term in selector.terms:
        label = label_of(term)
        own = [other for other in selector.terms if label_of(other) == label]
        allowed = bounds(pool, label)
        if not (allowed or is_set_by_the_cloud(label)):
            allowed = [Term(label, "exists", negated=True)]
        # Terms that each suit the pool may still leave it no value together.
        each_suits = all(_can_hold([other, *allowed]) for other in own)
        if not _can_hold([*own, *allowed] if each_suits else [term, *allowed]):
            found.append(term)
    return tuple(found)


def allows(pool: NodePool, selector: Selector, instance_type: InstanceType) -> bool:
    terms = (term for term in (*pool.requirements, *selector.terms) if is_of_the_type(label_of(term)))
    return all(term.accepts(instance_type.labels.value(label_of(term))) for term in terms)


def has_been_seen(pool: NodePool, selector: Selector, seen: Iterable[Labels]) -> bool:
    """Whether some node shows that the cloud has the zone, or the like, that the selector asks for."""
    labels = {label_of(term) for term in selector.terms}
    asked = {label for label in labels if is_set_by_the_cloud(label) and not is_of_the_type(label)} - set(pool.labels)
    for label in asked:
        terms = [term for term in selector.terms if label_of(term) == label] + bounds(pool, label)
        if not any(all(term.accepts(labels.value(label)) for term in terms) for labels in seen):
            return False
    return True


def listed_types(pool: NodePool, selector: Selector) -> set[str] | None:
    """The only instance types that both allow, if either lists them."""
    terms = [term for term in (*pool.requirements, *selector.terms) if label_of(term) == INSTANCE_TYPE]
    listed = [term for term in terms if term.lists_values]
    return {name for name in listed[0].values if all(term.accepts(name) for term in terms)} if listed else None


def widened(requirement: Term, value: str) -> Term:
    return replace(requirement, values=(*requirement.values, value))


def _can_hold(terms: Sequence[Term]) -> bool:
    """Whether some value of one label, or its absence, satisfies all of them."""
    listed = [value for term in terms if term.operator == "in" for value in term.values]
    numbers = [int(term.values[0]) for term in terms if term.operator in ("gt", "lt")]
    near = (str(number + step) for number in numbers for step in range(-len(listed) - 1, len(listed) + 2))
    return any(all(term.accepts(value) for term in terms) for value in (*listed, *near, _ANY_OTHER_VALUE, None))
