"""Where the answer to `fit` in one of Volcano's queues depends on plug-ins and actions that are not modelled."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from roomfor.core.admission.quotas import QuotaUsage
from roomfor.core.explain.causes import Cause
from roomfor.core.explain.verdict import Verdict
from roomfor.core.schedulers.new_work import Capacity
from roomfor.model.facts import Fact
from roomfor.model.queues import VOLCANO_QUEUE
from roomfor.model.reasons import Group, Reason
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Work


@dataclass(frozen=True, slots=True)
class DependsOn(Cause):
    reason = Reason.UNKNOWN
    rules: tuple[Fact, ...]


def with_volcanos_doubts(capacity: Capacity, snapshot: Snapshot, verdicts: Sequence[Verdict]) -> Capacity:
    queues, work = {queue.name for queue in snapshot.queues if queue.kind == VOLCANO_QUEUE}, capacity.work
    if work.queue not in queues or not work.wants_a_node:
        return capacity
    causes = [cause for verdict in verdicts for cause in (verdict.cause, *verdict.blockers)]
    if any(Group.NEVER in cause.reason.groups for cause in causes):
        return capacity
    allowed = QuotaUsage([quota for quota in snapshot.quotas if not quota.doubt]).admits(work, work.count)
    doubts = [
        quota.doubt for quota in snapshot.quotas if quota.doubt and QuotaUsage([quota]).admits(work, allowed) < allowed
    ]
    waiting: list[Work] = [*snapshot.unshown_demands, *snapshot.unshown_gangs]
    if capacity.fits_now and any(
        other.queue in queues and other.resources.keys() & work.resources for other in waiting
    ):
        doubts.append(Fact("volcano_shares"))
    is_crowded = any(Group.CROWDED in cause.reason.groups for cause in causes)
    if is_crowded and allowed > capacity.fits_now and any(pod.queue in queues for pod in snapshot.holders):
        doubts.append(Fact("volcano_reclaims"))
    return replace(capacity, unknown=True, terms=DependsOn(tuple(dict.fromkeys(doubts)))) if doubts else capacity
