"""The latest start of a job, and whose time limit decides it."""

from roomfor.core.placement.node_table import Mask
from roomfor.core.schedulers.slurm.causes import LatestStart
from roomfor.core.schedulers.slurm.cluster import length_of
from roomfor.core.schedulers.slurm.situation import Situation
from roomfor.core.schedulers.slurm.timeline import NEVER, Bookings
from roomfor.model.slurm import AdvanceReservation, RunningJob, WaitingJob


def latest_start(situation: Situation, job: WaitingJob, partition: str) -> LatestStart | None:
    """For a job that is in the line. None if time alone may never start it."""
    cluster, timeline, backfill = situation.cluster, situation.timeline, situation.backfill
    within_limits_from, last_in_the_way = _when_within_limits(situation, job, partition)
    turn = cluster.turn(job, partition)
    claims, kept = backfill.kept_before(turn)
    allowed = cluster.allowed(job, partition) & timeline.in_service
    bookings = Bookings.joined([cluster.reserved(job.reservation), *backfill.planned(claims)])
    start, usable_from = timeline.earliest(job.ask, allowed, length_of(job), bookings, within_limits_from)
    if start in (0, NEVER):
        return None
    its_nodes = usable_from <= start
    is_sure = backfill.reaches(job, partition, turn) and not (kept.is_unplanned & its_nodes).any()
    after = last_in_the_way if start == within_limits_from else _what_ends(situation, start, its_nodes, claims)
    # Whoever else waits for a limit may get it first, and Slurm makes no plan for that.
    return LatestStart(cluster.now + start, after, is_sure and not last_in_the_way)


def _when_within_limits(situation: Situation, job: WaitingJob, partition: str) -> tuple[float, RunningJob | None]:
    cluster, accounting = situation.cluster, situation.cluster.accounting
    latest: tuple[float, RunningJob | None] = 0.0, None
    for breach in situation.breaches(job, partition, at_worst=False):
        (pool, limit), excess = breach.bound, breach.wanted + breach.used - breach.bound.limit.amount
        for member in sorted(accounting.members(pool), key=lambda member: cluster.time_until(member.ends_at)):
            excess -= accounting.share(member, limit)
            if excess <= 0:
                latest = max(latest, (cluster.time_until(member.ends_at), member), key=lambda pair: pair[0])
                break
        if excess > 0 or breach.is_lasting:
            return NEVER, None
    return latest


def _what_ends(
    situation: Situation, moment: float, nodes: Mask, claims: int
) -> RunningJob | WaitingJob | AdvanceReservation | None:
    cluster, timeline = situation.cluster, situation.timeline
    for claim in situation.backfill.claims[:claims]:
        if claim.booking and ((claim.booking.ends == moment) & nodes[claim.booking.rows]).any():
            return claim.job
    for reservation in cluster.slurm.reservations:
        if reservation.ends_at - cluster.now == moment:
            return reservation
    ending = timeline.jobs[(timeline.times == moment) & nodes[timeline.rows]]
    return cluster.slurm.running[int(ending[0])] if len(ending) else None
