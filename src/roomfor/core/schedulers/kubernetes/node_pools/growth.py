"""Verdicts on today's nodes, as they stand once an autoscaler's pools and new nodes are counted."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from roomfor.core.explain import causes as shared
from roomfor.core.explain.causes import Cause, Doubt
from roomfor.core.explain.changes import AddNodes, Remedy, Restore
from roomfor.core.explain.doubts import is_of_todays_nodes
from roomfor.core.explain.explainer import Evidence, wants_evidence
from roomfor.core.explain.verdict import Verdict
from roomfor.core.schedulers.kubernetes.node_pools import causes
from roomfor.core.schedulers.kubernetes.node_pools.prospects import Outcome, Pools, Prospect
from roomfor.core.schedulers.kubernetes.node_pools.remedies import likely_adds, pool_remedies
from roomfor.lazy import Lazy, remembered
from roomfor.model.node_pools import KARPENTER, NewNode, NodeAutoscaling, NodePool
from roomfor.model.reasons import Group, Reason
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import AutoscalerNote, Gang, Need, Refusal, Work

_REACTS_WITHIN_SECONDS = 3 * 60  # Karpenter makes a NodeClaim within seconds
_NOT_MADE_YET = (Reason.QUOTA, Reason.QUEUED, Reason.TOO_LARGE)  # beside these, no pod exists for an autoscaler to see
_BY_OUTCOME: dict[Outcome, type[causes.PoolsSay]] = {
    Outcome.ADDS: causes.PoolAdds,
    Outcome.MAY_ADD: causes.PoolMayAdd,
    Outcome.CLOUD_REFUSES: causes.CloudRefuses,
    Outcome.AT_LIMIT: causes.AtPoolLimit,
}


class Growth:
    def __init__(self, snapshot: Snapshot, autoscaling: NodeAutoscaling) -> None:
        self._snapshot, self._autoscaling = snapshot, autoscaling
        self._pools = Pools(autoscaling, list({node.labels for node in snapshot.nodes}))
        self._by_name = {new.name: new for new in autoscaling.new_nodes or ()}
        self._by_node = {new.node: new for new in autoscaling.new_nodes or () if new.node}

    def verdicts(self, verdicts: Iterable[Verdict], evidence: Evidence) -> Iterator[Verdict]:
        everything = self._snapshot.work
        placed = Counter[int]()  # the copies of each entry that have room on a node that is booting
        for verdict in sorted(verdicts, key=lambda verdict: (verdict.work, verdict.reason is not Reason.LAUNCHING)):
            work = verdict.judged_as or everything[verdict.work]
            if isinstance(verdict.cause, shared.Launching):
                placed[verdict.work] += verdict.count
                yield replace(
                    verdict, cause=causes.NodeComing(self._new_among(node.name for node in verdict.cause.nodes))
                )
            elif _lacks_a_node(verdict.cause) and not (work.owner and work.owner.kind == "DaemonSet"):
                yield from self._of_unplaced(
                    verdict, work, placed[verdict.work], wants_evidence(evidence, verdict.work)
                )
            else:
                yield verdict

    def _of_unplaced(self, verdict: Verdict, work: Work, placed: int, evidence: bool) -> Iterator[Verdict]:
        left = verdict.count
        for cause, copies in self._promises(work, placed):
            if copies := min(copies, left):
                left -= copies
                yield _waiting_for(cause, replace(verdict, count=copies), evidence)
        if not left:
            return
        verdict = replace(verdict, count=left)
        # Karpenter counts on a stuck node's room as on any other's, so it adds no second node.
        ailing = next((cause.nodes for cause in _all_causes(verdict) if isinstance(cause, shared.Unhealthy)), ())
        stuck = () if _refusals(work) else self._new_among(node.name for node in ailing)
        unclaimed = tuple(new for new in stuck if new.name not in self._promised)
        if unclaimed and work.passed_over:  # its event has expired
            yield _waiting_for(causes.NodeStuck(unclaimed), verdict, evidence)
        else:
            yield self._by_the_pools(verdict, work, evidence, may_be_stuck=bool(stuck))

    def _promises(self, work: Work, placed: int) -> Iterator[tuple[causes.NodeComing, int]]:
        """What became of the nodes that the autoscaler named for it, each with the copies that it is for."""
        if (note := work.autoscaler_note) is None:
            return
        pods = Counter[type[causes.NodeComing]]()
        nodes: dict[type[causes.NodeComing], tuple[NewNode, ...]] = {}
        for name, count in note.promised:
            new = self._by_name.get(name) or self._backed_off(name)
            if new is None and not (self._autoscaling.new_nodes is None and note.recent):
                continue
            fate = _fate(new)
            pods[fate] += count
            nodes[fate] = (*nodes.get(fate, ()), *filter(None, [new]))
        if isinstance(work, Gang):  # the worst decides, and a node is coming only if one is for each pod
            failed = next((fate for fate in pods if fate is not causes.NodeComing), None)
            if failed or pods[causes.NodeComing] >= len(work.bundles):
                fate = failed or causes.NodeComing
                yield fate(nodes[fate]), 1
            return
        pods[causes.NodeComing] -= placed
        yield from ((fate(nodes[fate]), count) for fate, count in pods.items() if count > 0)

    def _backed_off(self, name: str) -> NewNode | None:
        """The Cluster Autoscaler's promise stays on a pod after the cloud has refused."""
        pool = next((pool for pool in self._autoscaling.pools if pool.name == name and pool.unavailable), None)
        return NewNode(name, name, unavailable=pool.unavailable) if pool else None

    def _by_the_pools(self, verdict: Verdict, work: Work, evidence: bool, may_be_stuck: bool) -> Verdict:
        need, pods = self._hardest(work, verdict.count)
        prospects = self._prospects(need, pods, _refusals(work))
        cause, today = self._cause(prospects, work), verdict.cause
        if may_be_stuck and isinstance(cause, causes.PoolAdds):
            cause = causes.PoolMayAdd(prospects)
        # On such a cluster a node is added by changing a pool.
        remedies = [remedy for remedy in verdict.remedies if not isinstance(remedy.change, AddNodes)]
        if evidence and (not isinstance(work, Gang) or len(work.members) == 1) and not work.unmodelled:
            found = pool_remedies(self._pools, prospects, need, pods, verdict.count, self._backlog)
            if isinstance(work, Gang):  # a gang's bundles are not resized one by one
                found = [remedy for remedy in found if not isinstance(remedy.change, causes.FitType)]
            known = {remedy.change for remedy in remedies}
            if not isinstance(cause, causes.PoolAdds | causes.PoolMayAdd) or _refusals(work):
                remedies = [*(remedy for remedy in found if remedy.change not in known), *remedies]
                remedies.sort(key=lambda remedy: remedy.uncertain)
        passing = [other for other in _all_causes(verdict) if not is_of_todays_nodes(other)]
        misspelt = [other for other in _all_causes(verdict) if isinstance(other, shared.UnknownResource) and other.near]
        verdict = replace(verdict, remedies=tuple(remedies))

        if not_made := [other for other in passing if other.reason in _NOT_MADE_YET]:
            first = cause if isinstance(cause, causes.NoPool) and is_of_todays_nodes(today) else not_made[0]
            return replace(
                verdict, cause=first, blockers=tuple(other for other in (*passing, cause) if other is not first)
            )
        if isinstance(cause, causes.PoolAdds):
            return Verdict(verdict.work, verdict.count, cause, judged_as=verdict.judged_as)
        if isinstance(cause, causes.CloudRefuses | causes.AtPoolLimit) and today.reason is not Reason.DEADLOCK:
            return replace(verdict, cause=cause, blockers=(*passing, *misspelt))
        # A new node would end a deadlock, so that is no longer sure where one may come.
        if not (
            is_of_todays_nodes(today) or (today.reason is Reason.DEADLOCK and isinstance(cause, causes.PoolMayAdd))
        ):
            return replace(verdict, blockers=(*verdict.blockers, cause))
        if not isinstance(cause, causes.NoPool):
            doubt = causes.PoolsInDoubt(today, Doubt.NODES_MAY_COME, prospects=prospects)
            return replace(verdict, cause=doubt, blockers=tuple(other for other in passing if other is not today))
        return replace(verdict, cause=cause, blockers=(*passing, *misspelt))

    def _cause(self, prospects: Sequence[Prospect], work: Work) -> causes.PoolsSay:
        said = {refusal for _, refusal in _refusals(work)}
        if "cluster_limit" in said:
            return causes.AtPoolLimit()
        if "cloud" in said and not any(prospect.pool.unavailable for prospect in prospects):
            return causes.CloudRefuses()
        if not prospects:
            return _by_words_alone(work.autoscaler_note, said)
        best = prospects[0]
        # A limit that the pool's nodes fill may lift by itself, so it matters which of the two it is.
        may_lift = any(prospect.outcome is Outcome.LIMIT_OR_SIZE and prospect.pool.used for prospect in prospects)
        if (best.outcome is Outcome.ADDS and (is_late(work) or work.unmodelled)) or (
            best.outcome is Outcome.LIMIT_OR_SIZE and may_lift
        ):
            return causes.PoolMayAdd(tuple(prospects))
        return _BY_OUTCOME.get(best.outcome, causes.NoPool)(tuple(prospects))

    def _hardest(self, work: Work, copies: int) -> tuple[Need, int]:
        """The pod of a gang that is least likely to get a node, and how many of it there are."""
        members = [(need, count * copies) for need, count in work.members]
        if len(members) == 1 or not self._autoscaling.pools:
            return members[0]
        return max(members, key=lambda member: self._prospects(member[0], member[1], _refusals(work))[0].outcome)

    @remembered
    def _prospects(self, need: Need, pods: int, refusals: tuple[tuple[str, Refusal], ...]) -> tuple[Prospect, ...]:
        return self._pools.prospects(need, pods, refusals)

    def _backlog(self, pool: NodePool) -> tuple[Resources, int]:
        waiting = self._at_limits.get(pool.name, [])
        return Resources.total((likely_adds(prospect), 1) for prospect, _ in waiting), sum(pods for _, pods in waiting)

    @Lazy
    def _at_limits(self) -> dict[str, list[tuple[Prospect, int]]]:
        """The pods that the scheduler has turned away, and that no pool would add a node for but for its limit."""
        found = dict[str, list[tuple[Prospect, int]]]()
        for work in self._all_work:
            promised = sum(count for _, count in work.autoscaler_note.promised) if work.autoscaler_note else 0
            if not (work.wants_a_node and work.passed_over) or (promised and not _refusals(work)):
                continue
            for need, count in work.members:
                pods = max(count * work.count - promised, 1)
                prospects = self._prospects(need, pods, _refusals(work))
                if prospects and prospects[0].outcome > Outcome.MAY_ADD:
                    for prospect in prospects:
                        if prospect.outcome is Outcome.AT_LIMIT:
                            found.setdefault(prospect.pool.name, []).append((prospect, pods))
        return found

    @Lazy
    def _promised(self) -> set[str]:
        notes = (work.autoscaler_note for work in self._all_work if work.autoscaler_note)
        return {name for note in notes for name, _ in note.promised}

    @Lazy
    def _all_work(self) -> tuple[Work, ...]:
        return (*self._snapshot.work, *self._snapshot.unshown_demands, *self._snapshot.unshown_gangs)

    def _new_among(self, nodes: Iterable[str]) -> tuple[NewNode, ...]:
        return tuple(self._by_node[name] for name in nodes if name in self._by_node)


def is_late(work: Work) -> bool:
    """Whether an autoscaler has had the time to act on it."""
    return work.passed_over and (work.waiting_seconds or 0) > _REACTS_WITHIN_SECONDS


def _waiting_for(cause: causes.NodeComing, verdict: Verdict, evidence: bool) -> Verdict:
    if type(cause) is causes.NodeComing:
        return Verdict(verdict.work, verdict.count, cause, judged_as=verdict.judged_as)
    remedies = [remedy for remedy in verdict.remedies if not isinstance(remedy.change, AddNodes | Restore)]
    if evidence and isinstance(cause, causes.NodeStuck):
        remedies.insert(0, Remedy(causes.MendNode(cause.nodes), verdict.count))
    blockers = tuple(other for other in _all_causes(verdict) if Group.CROWDED in other.reason.groups)
    return replace(verdict, cause=cause, blockers=blockers, remedies=tuple(remedies))


def _fate(new: NewNode | None) -> type[causes.NodeComing]:
    if new and new.unavailable:
        return causes.NodeRefused
    return causes.NodeStuck if new and new.stuck else causes.NodeComing


def _by_words_alone(note: AutoscalerNote | None, said: set[Refusal]) -> causes.PoolsSay:
    if "limit" in said:
        return causes.AtPoolLimit()
    # Karpenter's other refusals may hide a limit.
    return causes.NoPool() if note and said and note.autoscaler != KARPENTER else causes.PoolMayAdd()


def _lacks_a_node(cause: Cause) -> bool:
    """Kueue's causes share some of these reasons, but are about its own admission."""
    crowded = isinstance(cause, shared.Full | shared.Fragmented | shared.Unhealthy)
    return crowded or is_of_todays_nodes(cause) or cause.reason is Reason.DEADLOCK


def _all_causes(verdict: Verdict) -> tuple[Cause, ...]:
    return (verdict.cause, *verdict.blockers)


def _refusals(work: Work) -> tuple[tuple[str, Refusal], ...]:
    return work.autoscaler_note.refusals if work.autoscaler_note else ()
