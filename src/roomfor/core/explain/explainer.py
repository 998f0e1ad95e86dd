"""Reads the allocation: what has a place fits or is launching, and for the rest the causes are found."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from roomfor.core.admission.allocation import Allocation, allocate, same_case
from roomfor.core.admission.quotas import QuotaUsage, cost_to
from roomfor.core.explain import causes, groups
from roomfor.core.explain.awaited import Awaited
from roomfor.core.explain.cluster import Cluster, how_many
from roomfor.core.explain.funnel import Sieves
from roomfor.core.explain.holders import Holdings, ending_of
from roomfor.core.explain.impossible import lasting_causes
from roomfor.core.explain.remedies import with_remedies
from roomfor.core.explain.shortage import hardest_need, passing_causes
from roomfor.core.explain.verdict import AddNodes, End, Verdict
from roomfor.core.placement.node_table import untolerated
from roomfor.core.plan import plan_capacity
from roomfor.core.schedulers.kubernetes.victims import Victims
from roomfor.core.schedulers.kueue.explain import judge_tickets
from roomfor.core.schedulers.ray.deadlock import Deadlocks
from roomfor.model.nodes import NodeState
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Need, Work

Evidence = bool | frozenset[int]  # for all work, for none, or for these positions in Snapshot.work


def judge(
    snapshot: Snapshot, evidence: Evidence, allocation: Allocation | None = None, about: frozenset[int] | None = None
) -> list[Verdict]:
    """`allocation` has taken in a plan. With none given, both are made here."""
    allocation = allocation or _allocated(snapshot)
    verdicts = list(_with_barred_nodes(snapshot, _hear(allocation, evidence, about), evidence))
    verdicts += judge_tickets(allocation, lambda index: _wanted(evidence, index))
    awaited = Awaited(snapshot)
    grouped: defaultdict[str, dict[int, Demand]] = defaultdict(dict)
    for index, work in enumerate(snapshot.work):
        if not work.count or (work.ticket and work.state == "held"):
            continue
        if work.state == "held":
            verdicts.append(Verdict(index, work.count, causes.Held(producers=awaited.producers(index))))
        elif work.state == "starting":
            verdicts.append(
                Verdict(index, work.count, causes.Stuck(work.trouble) if work.trouble else causes.Starting())
            )
        elif isinstance(work, Demand) and work.group is not None:
            grouped[work.group][index] = work
    for group, members in grouped.items():
        verdicts += _in_group(snapshot, group, awaited.group(group), members, evidence)
    return sorted(verdicts, key=lambda verdict: verdict.work)


def _allocated(snapshot: Snapshot) -> Allocation:
    allocation = allocate(snapshot)
    return allocation.after(plan_capacity(snapshot, "fast", allocation).placements)


def _wanted(evidence: Evidence, index: int) -> bool:
    return evidence if isinstance(evidence, bool) else index in evidence


def _with_barred_nodes(snapshot: Snapshot, verdicts: list[Verdict], evidence: Evidence) -> Iterator[Verdict]:
    """Work that tolerates a cordon, as a DaemonSet's pods do, is heard again on the nodes that others cannot use."""
    barred = [node for node in snapshot.nodes if node.barred_by]
    bars, work = {node.barred_by for node in barred}, snapshot.work
    again: dict[int, Verdict] = {}
    for verdict in verdicts:
        placed = isinstance(verdict.cause, causes.Fits | causes.Preempting | causes.Launching)
        tolerates_a_bar = not all(untolerated(bar, work[verdict.work].tolerations) for bar in bars)
        if tolerates_a_bar and not placed and verdict.work not in again:
            again[verdict.work] = verdict
        else:
            yield verdict
    if not again:
        return
    nodes = tuple(replace(node, state=NodeState.READY, taints=node.taints + node.barred_by) for node in barred)
    counts = {index: verdict.count for index, verdict in again.items()}
    left = [replace(entry, count=counts.get(index, 0)) for index, entry in enumerate(work)]
    first_gang = len(snapshot.demands)
    only_barred = replace(
        snapshot, nodes=nodes, node_types=(), demands=tuple(left[:first_gang]), gangs=tuple(left[first_gang:])
    )
    for second in _hear(_allocated(only_barred), evidence):
        first = again[second.work]
        nowhere_else = isinstance(first.cause, causes.Unhealthy) and not isinstance(second.cause, causes.NEVER)
        yield (
            second
            if nowhere_else or isinstance(second.cause, causes.Fits | causes.Preempting)
            else replace(first, count=second.count)
        )


def _hear(allocation: Allocation, evidence: Evidence, about: frozenset[int] | None = None) -> list[Verdict]:
    verdicts = [
        Verdict(index, grant.copies, causes.Fits(tuple(node.name for node in grant.nodes), grant.uncertain))
        for index, grant in allocation.on_ready.items()
    ]
    verdicts += [
        Verdict(index, grant.copies, causes.Launching(grant.nodes)) for index, grant in allocation.on_starting.items()
    ]
    verdicts += [
        Verdict(index, len(evictions), causes.Preempting(tuple(evictions)))
        for index, evictions in allocation.evictions.items()
    ]
    unplaced = {index: work for index, work in allocation.work.items() if allocation.left(index)}
    if not unplaced:
        return verdicts
    hearing = _Hearing(allocation, list(unplaced.values()))
    heard: dict[Hashable, Verdict] = {}  # pods with no owner are an entry each, and thousands may be alike
    for index, work in unplaced.items():
        if about is not None and index not in about:
            continue
        reserved_for = work.job if work.job in hearing.cluster.held_open_for else None
        wanted = _wanted(evidence, index)
        for count, bought in _parts_left(allocation, index):
            case = same_case(work), reserved_for, count, bought, wanted, index in allocation.on_ready
            if (verdict := heard.get(case)) is None:
                verdict = heard[case] = hearing.verdict(index, count, bought, wanted)
            verdicts.append(_for_its_like(verdict, index, allocation))
    return verdicts


def _for_its_like(verdict: Verdict, index: int, allocation: Allocation) -> Verdict:
    """Of two equal pods, each has the other ahead of it."""
    first, this = allocation.work[verdict.work], allocation.work[index]
    if not verdict.ahead or first is this:
        return replace(verdict, work=index)

    def swapped(entries: tuple[Work, ...]) -> tuple[Work, ...]:
        return tuple(first if each is this else each for each in entries)

    remedies = tuple(
        replace(each, change=replace(each.change, held_back=swapped(each.change.held_back)))
        if isinstance(each.change, End)
        else each
        for each in verdict.remedies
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


class _Hearing:
    """Of the work that has no place. Holds what the search for one entry's causes can lend to the next."""

    def __init__(self, allocation: Allocation, unplaced: list[Work]) -> None:
        self.cluster = cluster = Cluster(allocation)
        self._deadlocks, self._victims = Deadlocks(cluster, unplaced), Victims(cluster)
        self._sieves, self._holdings = Sieves(cluster), Holdings(cluster)

    def verdict(self, index: int, count: int, bought: int, evidence: bool) -> Verdict:
        cluster = self.cluster
        work, ledger = cluster.allocation.work[index], cluster.allocation.quotas
        if bought and work.quotas:
            ledger = ledger.fork()
            ledger.charge(work, -bought)  # its own share of a quota does not stand in its way
        found = lasting_causes(cluster, work)
        refusals = list(_refusals(ledger, work))
        sees_no_node = cluster.snapshot.partial and not cluster.anything.table.nodes
        if sees_no_node:  # only limits can be judged
            found = [] if refusals else [causes.NoMatchingNode(Need(work.resources))]
        elif not found and not (refusals and how_many(cluster.room, work)):
            found += passing_causes(cluster, self._deadlocks, work)
        found = sorted([*found, *refusals], key=lambda cause: causes.REASONS.index(cause.reason))
        verdict = Verdict(index, count, found[0], tuple(dict.fromkeys(found[1:])), bought=bought)
        if not evidence:
            return verdict
        sieve = self._sieves.of(hardest_need(cluster, work), work.owner)
        # A refused pod for which a node has room lacks only quota, and its message says who holds that.
        lacks_only_quota = work.is_contested and len(found) == len(refusals)
        holders = () if isinstance(found[0], causes.NEVER) or lacks_only_quota else self._holdings.largest(sieve)
        if not holders and isinstance(work, Gang) and isinstance(found[0], causes.Full | causes.Fragmented):
            holders = ending_of(self._holdings.holding_back(work)).holders
        verdict = replace(verdict, funnel=sieve.funnel(), holders=holders)
        return verdict if sees_no_node else with_remedies(self._victims, self._holdings, ledger, sieve, verdict)


def _refusals(ledger: QuotaUsage, work: Work) -> Iterator[causes.OverQuota | causes.TooLarge]:
    """The quotas that would not admit one more copy."""
    for quota, short in ledger.shortfalls(work):
        if quota.per_request:
            yield causes.TooLarge(cost_to(quota, work), Resources(quota.limit), quota)
        elif quota.kind == "reserved":
            yield causes.OverReserved(quota, short)
        else:
            yield causes.OverQuota(quota, short)


def _in_group(
    snapshot: Snapshot, group: str, gang: int | None, members: dict[int, Demand], evidence: Evidence
) -> Iterator[Verdict]:
    reservation = next((each for each in snapshot.reservations if group in (each.id, each.name)), None)
    if reservation is None or gang is not None:
        yield from (Verdict(index, demand.count, causes.Held(gang)) for index, demand in members.items())
        return
    indexes = list(members)
    for verdict in judge(
        groups.inside(reservation, list(members.values()), snapshot), any(_wanted(evidence, at) for at in indexes)
    ):
        # A group does not grow with the cluster.
        useful = tuple(remedy for remedy in verdict.remedies if not isinstance(remedy.change, AddNodes))
        yield replace(verdict, work=indexes[verdict.work], within=reservation, remedies=useful)
