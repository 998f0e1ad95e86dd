"""Reads the allocation: what has a place fits or is launching, and for the rest the causes are found."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Self

from msgspec.structs import replace

from roomfor.core.admission.allocation import Allocation, allocate, same_case
from roomfor.core.admission.quotas import QuotaUsage, cost_to
from roomfor.core.explain import causes, groups
from roomfor.core.explain.awaited import Awaited
from roomfor.core.explain.changes import AddNodes, End
from roomfor.core.explain.cluster import Cluster, how_many
from roomfor.core.explain.funnel import NodeFilter, NodeFilters
from roomfor.core.explain.holders import ending_of
from roomfor.core.explain.impossible import lasting_causes
from roomfor.core.explain.remedies import Remedies
from roomfor.core.explain.shortage import hardest_need, passing_causes
from roomfor.core.explain.verdict import Verdict
from roomfor.core.plan import plan_capacity
from roomfor.lazy import Lazy
from roomfor.model.holders import Holder, Reservation
from roomfor.model.reasons import Group
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Need, Work

Evidence = bool | frozenset[int]  # for all work, for none, or for these positions in Snapshot.work


def wants_evidence(evidence: Evidence, index: int) -> bool:
    return evidence if isinstance(evidence, bool) else index in evidence


class Explainer:
    """Finds the causes that hold under any scheduler. A scheduler overrides the public methods to add its own."""

    allocation_type = Allocation
    remedies_type = Remedies

    def __init__(self, allocation: Allocation) -> None:
        """The allocation has taken in a plan."""
        self.allocation, self.snapshot = allocation, allocation.snapshot

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        """For a what-if, which needs an allocation and a plan of its own."""
        allocation = allocate(snapshot, cls.allocation_type)
        return cls(allocation.after(plan_capacity(snapshot, "fast", allocation).placements))

    def verdicts(self, evidence: Evidence, about: frozenset[int] | None = None) -> list[Verdict]:
        """One for each entry and reason. With `about`, other entries may be left out."""
        verdicts = self.of_work_that_wants_a_node(evidence, about)
        awaited = Awaited(self.snapshot)
        grouped: defaultdict[str, dict[int, Demand]] = defaultdict(dict)
        for index, work in enumerate(self.snapshot.work):
            if not work.count:
                continue
            if work.state == "held":
                producers = awaited.producers(index) if work.waits_for else ()
                verdicts.append(Verdict(index, work.count, causes.Held(producers=producers)))
            elif work.state == "starting":
                cause = causes.Stuck(work.trouble) if work.trouble else causes.Starting()
                verdicts.append(Verdict(index, work.count, cause))
            elif isinstance(work, Demand) and work.group is not None:
                grouped[work.group][index] = work
        for group, members in grouped.items():
            verdicts += self._of_group(group, awaited.group(group), members, evidence)
        return sorted(verdicts, key=lambda verdict: verdict.work)

    def of_work_that_wants_a_node(self, evidence: Evidence, about: frozenset[int] | None) -> list[Verdict]:
        allocation, verdicts = self.allocation, list(self._of_placed_work())
        known: dict[Hashable, Verdict] = {}  # pods with no owner are an entry each, and thousands may be alike
        for index, work in allocation.work.items():
            if not allocation.left(index) or (about is not None and index not in about):
                continue
            reserved_for = work.job if work.job in self.cluster.held_open_for else None
            with_evidence = wants_evidence(evidence, index)
            for count, bought in _parts_left(allocation, index):
                case = same_case(work), reserved_for, count, bought, with_evidence, index in allocation.on_ready
                if (verdict := known.get(case)) is None:
                    verdict = known[case] = self._of_unplaced_work(index, count, bought, with_evidence)
                verdicts.append(_for_its_like(verdict, index, allocation))
        return verdicts

    def passing_causes(self, work: Work) -> list[causes.Cause]:
        """Of work that some node could hold, once other work has ended or the node has come."""
        return list(passing_causes(self.cluster, work))

    def in_the_way(self, work: Work, found: list[causes.Cause], nodes: NodeFilter) -> tuple[Holder | Reservation, ...]:
        reason, holdings = found[0].reason, self._remedies.holdings
        holders = () if Group.NEVER in reason.groups else holdings.largest(nodes)
        if not holders and isinstance(work, Gang) and Group.CROWDED in reason.groups:
            return ending_of(holdings.holding_back(work)).holders
        return holders

    @Lazy
    def cluster(self) -> Cluster:
        return self.make_cluster()

    def make_cluster(self) -> Cluster:
        return Cluster(self.allocation, self.snapshot.holders, overhead={})

    @Lazy
    def _remedies(self) -> Remedies:
        return self.remedies_type(self.cluster)

    @Lazy
    def _filters(self) -> NodeFilters:
        return NodeFilters(self.cluster)

    def _of_placed_work(self) -> Iterator[Verdict]:
        for index, grant in self.allocation.on_ready.items():
            yield Verdict(index, grant.copies, causes.Fits(tuple(node.name for node in grant.nodes), grant.uncertain))
        for index, grant in self.allocation.on_starting.items():
            yield Verdict(index, grant.copies, causes.Launching(grant.nodes))
        for index, evictions in self.allocation.evictions.items():
            yield Verdict(index, len(evictions), causes.Preempting(tuple(evictions)))

    def _of_unplaced_work(self, index: int, count: int, bought: int, evidence: bool) -> Verdict:
        cluster, work, quotas = self.cluster, self.allocation.work[index], self.allocation.quotas
        if bought and work.quotas:
            quotas = quotas.fork()
            quotas.charge(work, -bought)  # its own share of a quota does not stand in its way
        found = lasting_causes(cluster, work)
        refusals = list(_refusals(quotas, work))
        sees_no_node = self.snapshot.partial and not cluster.anything.table.nodes
        if sees_no_node:  # only limits can be judged
            found = [] if refusals else [causes.NoMatchingNode(Need(work.resources))]
        elif not found and not (refusals and how_many(cluster.room, work)):
            found += self.passing_causes(work)
        found = sorted([*found, *refusals], key=lambda cause: cause.reason.precedence)
        verdict = Verdict(index, count, found[0], tuple(dict.fromkeys(found[1:])), bought=bought)
        if not evidence:
            return verdict
        nodes = self._filters.of(hardest_need(cluster, work), work.owner, work.ancestors)
        verdict = replace(verdict, funnel=nodes.funnel(), holders=self.in_the_way(work, found, nodes))
        return verdict if sees_no_node else self._remedies.added_to(verdict, quotas, nodes)

    def _of_group(self, group: str, gang: int | None, members: dict[int, Demand], evidence: Evidence) -> list[Verdict]:
        reservation = next((each for each in self.snapshot.reservations if group in (each.id, each.name)), None)
        if reservation is None or gang is not None:
            return [Verdict(index, demand.count, causes.Held(gang)) for index, demand in members.items()]
        indexes, verdicts = list(members), []
        inside = self.of(groups.inside(reservation, list(members.values()), self.snapshot))
        for verdict in inside.verdicts(any(wants_evidence(evidence, index) for index in indexes)):
            # A group does not grow with the cluster.
            useful = tuple(remedy for remedy in verdict.remedies if not isinstance(remedy.change, AddNodes))
            verdicts.append(replace(verdict, work=indexes[verdict.work], within=reservation, remedies=useful))
        return verdicts


def _for_its_like(verdict: Verdict, index: int, allocation: Allocation) -> Verdict:
    """Of two equal pods, each has the other ahead of it."""
    first, this = allocation.work[verdict.work], allocation.work[index]
    if not verdict.ahead or first is this:
        return replace(verdict, work=index)

    def swapped(entries: tuple[Work, ...]) -> tuple[Work, ...]:
        return tuple(first if work is this else work for work in entries)

    remedies = tuple(
        replace(remedy, change=replace(remedy.change, held_back=swapped(remedy.change.held_back)))
        if isinstance(remedy.change, End)
        else remedy
        for remedy in verdict.remedies
    )
    return replace(verdict, work=index, ahead=swapped(verdict.ahead), remedies=remedies)


def _parts_left(allocation: Allocation, index: int) -> list[tuple[int, int]]:
    """Each count, with how many of those copies the plan buys nodes for.

    Copies that take the last of a quota wait for their nodes, while the others wait for that quota.
    """
    left, bought = allocation.left(index), allocation.on_new[index]
    if 0 < bought < left and not allocation.quotas.admits(allocation.work[index], 1):
        return [(bought, bought), (left - bought, 0)]
    return [(left, bought)]


def _refusals(quotas: QuotaUsage, work: Work) -> Iterator[causes.OverQuota | causes.TooLarge]:
    """The quotas that would not admit one more copy."""
    for quota, short in quotas.shortfalls(work):
        if quota.per_request:
            yield causes.TooLarge(cost_to(quota, work), Resources(quota.limit), quota)
        elif quota.kind == "reserved":
            yield causes.OverReserved(quota, short)
        else:
            yield causes.OverQuota(quota, short)
