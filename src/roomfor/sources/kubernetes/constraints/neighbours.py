"""Rules about other pods (host ports, affinity, anti-affinity, spread), as the room that they leave in each domain."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec.structs import replace

from roomfor.lazy import remembered
from roomfor.model.constraints import DomainRule, Selector, Term, Toleration
from roomfor.model.facts import Fact
from roomfor.model.record import MAX_COUNT
from roomfor.sources.kubernetes.nodes import NodeSummary
from roomfor.sources.kubernetes.objects.core import PodSpec, Spread
from roomfor.sources.kubernetes.objects.selectors import PodTerm, matches, node_selectors, pod_term, tolerations
from roomfor.sources.kubernetes.pods.summary import EVERY_ADDRESS, HostPort, PodSummary

_HOSTNAME = "kubernetes.io/hostname"
_NAMESPACE_NAME = "kubernetes.io/metadata.name"


class Eligibility(NamedTuple):
    """Which nodes a spread is measured over: the labels that they need, and what else is honoured."""

    keys: frozenset[str]
    selectors: tuple[Selector, ...] | None
    tolerated: tuple[Toleration, ...] | None

    @property
    def follows(self) -> tuple[Literal["selector", "tolerations"], ...]:
        honoured: list[Literal["selector", "tolerations"]] = []
        if self.selectors is not None:
            honoured.append("selector")
        if self.tolerated is not None:
            honoured.append("tolerations")
        return tuple(honoured)


class Neighbours:
    """Each rule is worked out once, however many pods state it."""

    def __init__(
        self, nodes: Sequence[NodeSummary], pods: Sequence[PodSummary], namespaces: Mapping[str, Mapping[str, str]]
    ) -> None:
        self._nodes = {node.empty.name: node for node in nodes}
        self._bound = [pod for pod in pods if pod.node in self._nodes]
        self._bound_or_waiting = self._bound + [pod for pod in pods if pod.pending and not pod.node]
        self._namespaces = namespaces

    def rules(self, pod: PodSummary, spec: PodSpec) -> tuple[DomainRule, ...]:
        rules = [self._port_rule(port) for port in pod.ports]
        if terms := _attractions(pod, spec):
            rules += self._joining_rules(terms, all(self._covers(term, pod) for term in terms))
        rules += [self._avoiding_rule(term, self._covers(term, pod)) for term in pod.repels]
        # Anti-affinity binds both ways. A term that the pod itself states has been counted above.
        rules += [self._avoided_rule(term) for term in self._repelling(pod) if self._adds(term, pod)]
        return tuple(dict.fromkeys([*rules, *self._spreads(pod, spec)]))

    def unmodelled(self, pod: PodSummary, spec: PodSpec) -> Iterator[Fact]:
        selectors = (term.namespace_labels for term in (*_attractions(pod, spec), *pod.repels))
        keys = {term.key for selector in selectors if selector for term in selector.terms}
        if keys - {_NAMESPACE_NAME} and not self._namespaces:
            yield Fact("namespace_labels")

    @remembered
    def _port_rule(self, port: HostPort) -> DomainRule:
        users = [
            pod
            for address, pod in self._port_users.get((port.number, port.protocol), ())
            if EVERY_ADDRESS in (address, port.address) or address == port.address
        ]
        protocol = "" if port.protocol == "TCP" else f"/{port.protocol}"
        taken = tuple((node, 0) for node in dict.fromkeys(pod.node for pod in users))
        return DomainRule(
            Fact("host_port", port=f"{port.number}{protocol}", pods=_naming(users)),
            room=taken,
            default=1,
            lasting=bool(users) and all(pod.is_daemon or pod.static for pod in users),
            members=_names(users),
        )

    @remembered
    def _avoiding_rule(self, term: PodTerm, itself: bool) -> DomainRule:
        others = self._matching(term, waiting_too=True)
        description = Fact("anti_affinity", term=str(term), key=term.topology_key, pods=_naming(others))
        return self._keeping_out(description, term.topology_key, others, 1 if itself else MAX_COUNT)

    @remembered
    def _avoided_rule(self, term: PodTerm) -> DomainRule:
        others = self._repellers[term]
        description = Fact("repelled", term=str(term), key=term.topology_key, pods=_naming(others))
        return self._keeping_out(description, term.topology_key, others, MAX_COUNT)

    def _keeping_out(self, description: Fact, key: str, others: Sequence[PodSummary], default: int) -> DomainRule:
        room = tuple((domain, 0) for domain in self._count(key, others))
        bound, waiting = _names(pod for pod in others if pod.node), _names(pod for pod in others if not pod.node)
        return DomainRule(
            description, self._label(key), room, default, unlabelled=MAX_COUNT, members=bound, contenders=waiting
        )

    @remembered
    def _joining_rules(self, terms: tuple[PodTerm, ...], itself: bool) -> list[DomainRule]:
        """A pod counts only if it matches every term. The first of a set that attracts itself may go anywhere."""
        others = [pod for pod in self._matching(terms[0]) if all(self._covers(term, pod) for term in terms[1:])]
        near = {term: self._count(term.topology_key, others) for term in terms}
        first = itself and not any(near.values())
        return [
            DomainRule(
                Fact("affinity", term=str(term), key=term.topology_key),
                self._label(term.topology_key),
                tuple((domain, MAX_COUNT) for domain in domains),
                MAX_COUNT if first else 0,
                lasting=True,
                unlabelled=0,
                gathers=first,
                members=_names(others),
                effect="anchor",
            )
            for term, domains in near.items()
        ]

    def _spreads(self, pod: PodSummary, spec: PodSpec) -> Iterator[DomainRule]:
        hard = [each for each in spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"]
        for spread in hard:
            term = pod_term(spread, pod.namespace, pod.labels)
            eligibility = _eligibility(spread, hard, spec)
            itself = self._covers(term, pod)
            usable = eligibility._replace(selectors=node_selectors(spec), tolerated=tolerations(spec.tolerations))
            yield self._spread_rule(term, itself, spread.max_skew, spread.min_domains, eligibility, usable)

    @remembered
    def _spread_rule(
        self, term: PodTerm, itself: bool, skew: int, min_domains: int, eligibility: Eligibility, usable: Eligibility
    ) -> DomainRule:
        """Domains count if they have an eligible node, even one that the pod itself cannot use."""
        rule, counts = self._measured(term, itself, skew, min_domains, eligibility)
        if not rule.levels or all(room > 0 for _, room in rule.room):
            return rule
        domain_of, fewest = self._domain_of(term.topology_key), min(counts.values())
        open_domains = {domain_of[name] for name in self._eligible_nodes(usable)}
        emptiest = min(counts, key=lambda domain: (counts[domain], domain in open_domains))
        node = next(each for name, each in self._eligible_nodes(eligibility).items() if domain_of[name] == emptiest)
        uneven = Fact("uneven_spread", spread=rule.description, domain=emptiest, fewest=fewest)
        if emptiest in open_domains:
            example = node.empty.name if rule.label else None
            return replace(rule, description=Fact("spread_waits", spread=uneven, node=example))
        tolerated = usable.tolerated or ()
        taint = next((each for each in node.all_taints if not any(t.tolerates(each) for t in tolerated)), None)
        blocked = (
            Fact("spread_meets_taint", spread=uneven, node=node.empty.name, taint=str(taint))
            if taint
            else Fact("spread_meets_selector", spread=uneven, node=node.empty.name)
        )
        honoured = (
            eligibility._replace(tolerated=tolerated) if taint else eligibility._replace(selectors=usable.selectors)
        )
        policy = "nodeTaintsPolicy" if taint else "nodeAffinityPolicy"
        eased, _ = self._measured(term, itself, skew, min_domains, honoured)
        return replace(
            rule,
            description=blocked,
            lasting=not any(room > 0 and domain in open_domains for domain, room in rule.room),
            eased_by=Fact("honor_policy", policy=policy, key=term.topology_key),
            eased_room=eased.room,
        )

    def _measured(
        self, term: PodTerm, itself: bool, skew: int, min_domains: int, eligibility: Eligibility
    ) -> tuple[DomainRule, dict[str, int]]:
        """With the pods that each domain has."""
        key, nodes = term.topology_key, self._eligible_nodes(eligibility)
        # The scheduler counts no pod for an empty selector, nor one that is terminating.
        counted = [
            pod for pod in (self._matching(term) if term.labels else []) if pod.node in nodes and not pod.terminating
        ]
        found = self._count(key, counted)
        counts = {domain: found[domain] for domain in map(self._domain_of(key).__getitem__, nodes)}
        levels = len(counts) >= min_domains
        most = skew + (min(counts.values(), default=0) if levels else 0)
        rule = DomainRule(
            Fact("spread", term=str(term), key=key, skew=skew),
            self._label(key),
            unlabelled=0,
            members=_names(counted),
            follows=eligibility.follows,
        )
        if itself and term.labels:
            room = tuple((domain, most - count) for domain, count in counts.items())
            return replace(rule, room=room, default=skew, levels=levels, effect="fill"), counts
        crowded = tuple((domain, 0) for domain, count in counts.items() if count > most)
        return replace(rule, room=crowded, default=MAX_COUNT, effect="anchor"), counts

    @remembered
    def _eligible_nodes(self, eligibility: Eligibility) -> dict[str, NodeSummary]:
        keys, selectors, tolerated = eligibility
        return {
            name: node
            for name, node in self._nodes.items()
            if all(key in node.empty.labels for key in keys)
            and (selectors is None or any(selector.matches(node.empty.labels) for selector in selectors))
            and (tolerated is None or all(any(t.tolerates(taint) for t in tolerated) for taint in node.all_taints))
        }

    def _repelling(self, pod: PodSummary) -> list[PodTerm]:
        """The anti-affinity terms that match it, in the order in which pods state them."""
        found = {
            entry
            for namespace in (pod.namespace, None)
            for label in (*pod.labels.items(), None)
            for entry in self._terms_by_target.get((namespace, label), ())
        }
        return [term for _, term in sorted(found) if self._covers(term, pod)]

    def _adds(self, term: PodTerm, pod: PodSummary) -> bool:
        return term not in pod.repels or term in self._one_sided

    def _covers(self, term: PodTerm, pod: PodSummary) -> bool:
        if not matches(term.labels, pod.labels):
            return False
        if pod.namespace in term.namespaces:
            return True
        return matches(
            term.namespace_labels, {**self._namespaces.get(pod.namespace, {}), _NAMESPACE_NAME: pod.namespace}
        )

    def _matching(self, term: PodTerm, waiting_too: bool = False) -> list[PodSummary]:
        if term.labels is None:
            return []
        candidates: Iterable[PodSummary] = self._bound_or_waiting
        if listing := self._narrowest(term.labels):
            candidates = (pod for value in listing.values for pod in self._pods_by_value(listing.key).get(value, ()))
        return [pod for pod in candidates if (pod.node or waiting_too) and self._covers(term, pod)]

    def _narrowest(self, selector: Selector) -> Term | None:
        """Of its terms that list the values of a label, the one that the fewest pods meet."""

        def pods_meeting(term: Term) -> int:
            return sum(len(self._pods_by_value(term.key).get(value, ())) for value in term.values)

        listings = (term for term in selector.terms if term.lists_values)
        return min(listings, key=pods_meeting, default=None)

    def _count(self, key: str, pods: Iterable[PodSummary]) -> Counter[str]:
        domains = self._domain_of(key)
        return Counter(domains[pod.node] for pod in pods if pod.node in domains)

    def _label(self, key: str) -> str | None:
        return None if key == _HOSTNAME and self._hostnames_differ else key

    @remembered
    def _domain_of(self, key: str) -> dict[str, str]:
        if self._label(key) is None:
            return {name: name for name in self._nodes}
        return {name: node.empty.labels[key] for name, node in self._nodes.items() if key in node.empty.labels}

    @remembered
    def _pods_by_value(self, key: str) -> dict[str | None, list[PodSummary]]:
        pods = defaultdict(list)
        for pod in self._bound_or_waiting:
            if key in pod.labels:
                pods[pod.labels.get(key)].append(pod)
        return pods

    @cached_property
    def _hostnames_differ(self) -> bool:
        """Then each node is a domain, and so is a node that is yet to be added and has no hostname."""
        return len({node.empty.labels.value(_HOSTNAME) for node in self._nodes.values()} - {None}) == len(self._nodes)

    @cached_property
    def _port_users(self) -> dict[tuple[int, str], list[tuple[str, PodSummary]]]:
        users = defaultdict(list)
        for pod in self._bound:
            for port in pod.ports:
                users[port.number, port.protocol].append((port.address, pod))
        return users

    @cached_property
    def _repellers(self) -> dict[PodTerm, list[PodSummary]]:
        pods = defaultdict(list)
        for pod in self._bound_or_waiting:
            for term in pod.repels:
                pods[term].append(pod)
        return pods

    @cached_property
    def _one_sided(self) -> set[PodTerm]:
        """The terms that some pod states without matching them."""
        return {term for term, pods in self._repellers.items() if not all(self._covers(term, pod) for pod in pods)}

    @cached_property
    def _terms_by_target(self) -> dict[tuple[str | None, tuple[str, str] | None], list[tuple[int, PodTerm]]]:
        """Numbered, by the namespace and a label of the pods that they may repel. None stands for any."""
        terms = defaultdict(list)
        for number, term in enumerate(self._repellers):
            listing = self._narrowest(term.labels) if term.labels else None
            for namespace in term.namespaces if term.namespace_labels is None else (None,):
                for label in [(listing.key, value) for value in listing.values] if listing else (None,):
                    terms[namespace, label].append((number, term))
        return terms


def _attractions(pod: PodSummary, spec: PodSpec) -> tuple[PodTerm, ...]:
    return tuple(pod_term(term, pod.namespace, pod.labels) for term in spec.affinity.pod_affinity.required)


def _eligibility(spread: Spread, all_spreads: Iterable[Spread], spec: PodSpec) -> Eligibility:
    return Eligibility(
        frozenset(each.topology_key for each in all_spreads),
        node_selectors(spec) if spread.node_affinity_policy == "Honor" else None,
        tolerations(spec.tolerations) if spread.node_taints_policy == "Honor" else None,
    )


def _naming(others: Sequence[PodSummary]) -> Fact | None:
    pods = [pod for pod in others if pod.node]
    return Fact("pods", first=pods[0].full_name, more=len(pods) - 1 or None) if pods else None


def _names(pods: Iterable[PodSummary]) -> tuple[str, ...]:
    return tuple(pod.full_name for pod in pods)
