"""Gives each free place out once, by priority and then by age, and finds the causes for what is left."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

from msgspec import structs

from roomfor.core.admission.quotas import Ledger, quota_cost
from roomfor.core.explain import causes, groups
from roomfor.core.explain.cluster import Cluster, hosts, how_many
from roomfor.core.explain.deadlock import Deadlocks
from roomfor.core.explain.funnel import Sieve
from roomfor.core.explain.holders import ending_of, holding_back, largest_holders
from roomfor.core.explain.impossible import lasting_causes
from roomfor.core.explain.remedies import remedies
from roomfor.core.explain.shortage import hardest_need, passing_causes
from roomfor.core.explain.verdict import AddNodes, Verdict
from roomfor.core.placement.gangs import place, single_node_needs
from roomfor.core.placement.node_table import untolerated
from roomfor.model.nodes import NodeState
from roomfor.model.resources import GPU, Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Need, Work

_NODES_NAMED = 5

Evidence = bool | frozenset[int]  # for all work, for none, or for these positions in Snapshot.work


def judge(snapshot: Snapshot, evidence: Evidence) -> list[Verdict]:
    verdicts: list[Verdict] = []
    free_standing: dict[int, Work] = {}
    grouped: defaultdict[str, dict[int, Demand]] = defaultdict(dict)
    for index, work in sorted(enumerate(snapshot.work), key=lambda entry: _turn(entry[1])):
        if not work.count:
            continue
        if isinstance(work, Demand) and work.state != "waiting":
            verdicts.append(Verdict(index, work.count, causes.Held() if work.state == "held" else causes.Starting()))
        elif isinstance(work, Demand) and work.group is not None:
            grouped[work.group][index] = work
        else:
            free_standing[index] = work
    verdicts += _with_barred_nodes(snapshot, list(_Hearing(snapshot, free_standing, evidence).verdicts()), evidence)
    for group, members in grouped.items():
        verdicts += _in_group(snapshot, group, members, evidence)
    return sorted(verdicts, key=lambda verdict: verdict.work)


def _wanted(evidence: Evidence, index: int) -> bool:
    return evidence if isinstance(evidence, bool) else index in evidence


def _facts(work: Work) -> Hashable:
    """What decides where it fits, and what stands in its way."""
    return (work.need, work.quotas, work.charge, work.parents) if isinstance(work, Demand) else work


def _turn(work: Work) -> tuple[int, float]:
    return -work.priority if isinstance(work, Demand) else 0, -(work.waiting_seconds or 0)


def _with_barred_nodes(snapshot: Snapshot, verdicts: list[Verdict], evidence: Evidence) -> Iterator[Verdict]:
    """Work that tolerates a cordon, as a DaemonSet's pods do, is heard again on the nodes that others cannot use."""
    barred = [node for node in snapshot.nodes if node.barred_by]
    bars, work = {node.barred_by for node in barred}, snapshot.work
    again: dict[int, Verdict] = {}
    for verdict in verdicts:
        entry, placed = work[verdict.work], isinstance(verdict.cause, causes.Fits | causes.Launching)
        if not placed and isinstance(entry, Demand) and not all(untolerated(bar, entry.tolerations) for bar in bars):
            again[verdict.work] = verdict
        else:
            yield verdict
    if not again:
        return
    nodes = tuple(structs.replace(node, state=NodeState.READY, taints=node.taints + node.barred_by) for node in barred)
    left = {index: structs.replace(work[index], count=verdict.count) for index, verdict in again.items()}
    for second in _Hearing(structs.replace(snapshot, nodes=nodes, node_types=()), left, evidence).verdicts():
        first = again[second.work]
        nowhere_else = isinstance(first.cause, causes.Unhealthy) and not isinstance(second.cause, causes.NEVER)
        yield second if nowhere_else or isinstance(second.cause, causes.Fits) else replace(first, count=second.count)


class _Hearing:
    def __init__(self, snapshot: Snapshot, work: dict[int, Work], evidence: Evidence) -> None:
        self._work, self._evidence = work, evidence
        self._cluster, self._ledger = Cluster(snapshot), Ledger(snapshot.quotas)
        self._left = {index: entry.count for index, entry in work.items()}

    def verdicts(self) -> Iterator[Verdict]:
        cluster = self._cluster
        yield from self._fitting()
        if cluster.starting:
            ready_only = cluster.room.fork()
            cluster.show_starting(True)
            yield from self._launching()
            cluster.room = ready_only
        unplaced = {index: self._work[index] for index, count in self._left.items() if count}
        deadlocks = Deadlocks(cluster, list(unplaced.values()))
        heard: dict[Hashable, Verdict] = {}  # pods with no owner are an entry each, and thousands may be alike
        for index, work in unplaced.items():
            reserved_for = work.job if work.job in cluster.held_open_for else None
            case = _facts(work), reserved_for, self._left[index], _wanted(self._evidence, index)
            if case not in heard:
                heard[case] = self._unplaced(index, work, deadlocks)
            yield replace(heard[case], work=index)

    def _fitting(self) -> Iterator[Verdict]:
        cluster = self._cluster
        no_room: set[Hashable] = set()
        for index, work in self._work.items():
            if not self._ledger.admits(work, 1) or _facts(work) in no_room:
                continue
            copies = sum(cluster.room.copies(need) for need in single_node_needs(work)) * cluster.room.counts
            entries = cluster.room.origin[copies > 0]
            if len(entries) and (placed := self._give(index, work)):
                names = dict.fromkeys(cluster.table.nodes[entry].name for entry in entries[:_NODES_NAMED].tolist())
                uncertain = False
                if GPU in work.resources and (in_doubt := cluster.gpu_layout_unknown[entries]).any():
                    sure = copies[copies > 0][~in_doubt].astype(float).sum()
                    uncertain = not isinstance(work, Demand) or bool(sure < placed)
                yield Verdict(index, placed, causes.Fits(tuple(names), uncertain))
            elif isinstance(work, Demand) and not work.rules:  # only a spread gains room as other work is placed
                no_room.add(_facts(work))

    def _launching(self) -> Iterator[Verdict]:
        for index, work in self._work.items():
            nodes = [node for node in hosts(self._cluster.room, work) if not node.usable] if self._left[index] else []
            if nodes and (placed := self._give(index, work)):
                yield Verdict(index, placed, causes.Launching(tuple(nodes)))

    def _give(self, index: int, work: Work) -> int:
        self._cluster.room, placed = place(self._cluster.room, work, self._ledger.admits(work, self._left[index]))
        self._ledger.charge(work, placed)
        self._left[index] -= placed
        return placed

    def _unplaced(self, index: int, work: Work, deadlocks: Deadlocks) -> Verdict:
        cluster, count = self._cluster, self._left[index]
        found = lasting_causes(cluster, work)
        refusals = list(_refusals(self._ledger, work))
        if cluster.snapshot.partial and not cluster.anything.table.nodes:  # only limits can be judged
            found = [] if refusals else [causes.NoMatchingNode(Need(work.resources))]
        elif not found and not (refusals and how_many(cluster.room, work)):
            found += passing_causes(cluster, deadlocks, work)
        found = sorted([*found, *refusals], key=lambda cause: causes.REASONS.index(cause.reason))
        verdict = Verdict(index, count, found[0], tuple(dict.fromkeys(found[1:])))
        if not _wanted(self._evidence, index):
            return verdict
        sieve = Sieve(cluster, hardest_need(cluster, work))
        holders = () if isinstance(found[0], causes.NEVER) else largest_holders(cluster, sieve)
        if not holders and isinstance(work, Gang) and isinstance(found[0], causes.Full | causes.Fragmented):
            holders = ending_of(holding_back(cluster, work)).holders
        return replace(
            verdict,
            funnel=sieve.funnel(),
            holders=holders,
            remedies=remedies(cluster, self._ledger, sieve, work, count, found),
        )


def _refusals(ledger: Ledger, work: Work) -> Iterator[causes.OverQuota | causes.TooLarge]:
    """The quotas that would not admit one more copy."""
    for quota, short in ledger.shortfalls(work):
        if quota.per_request:
            yield causes.TooLarge(quota_cost(work), Resources(quota.limit), quota)
        elif quota.kind == "reserved":
            yield causes.OverReserved(quota, short)
        else:
            yield causes.OverQuota(quota, short)


def _in_group(snapshot: Snapshot, group: str, members: dict[int, Demand], evidence: Evidence) -> Iterator[Verdict]:
    reservation = next((each for each in snapshot.reservations if group in (each.id, each.name)), None)
    waiting = (at for at, gang in enumerate(snapshot.gangs, len(snapshot.demands)) if group in (gang.name, *gang.ids))
    gang = next(waiting, None)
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
