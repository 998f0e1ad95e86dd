"""Slurm's nodes over the coming hours: what runs until when, what is booked, and the gaps for short jobs."""

from collections import defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple

from roomfor.core.schedulers.slurm.backfill import Claim
from roomfor.core.schedulers.slurm.cluster import LAST_TURN, Cluster, Turn, array_of, length_of
from roomfor.core.schedulers.slurm.situation import Situation
from roomfor.core.schedulers.slurm.timeline import NEVER
from roomfor.model.resources import CPU, GPU, MEMORY
from roomfor.model.snapshot import SchedulerName
from roomfor.views import words
from roomfor.views.why.answer import Waiting
from roomfor.web.answers import Answers
from roomfor.web.listing import Address, Listing, link, listing

_NODES_SHOWN = 20
_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_TICK_SECONDS = (5 * _MINUTE, 15 * _MINUTE, 30 * _MINUTE, _HOUR, 2 * _HOUR, 6 * _HOUR, 12 * _HOUR, _DAY, 2 * _DAY)
_TICKS = 4


class Block(NamedTuple):
    """Times are seconds from now. `bottom` and `height` are shares of the node's GPUs or, without any, of its CPUs."""

    kind: str  # running, gap, booked, reserved or out
    label: str
    start: float
    end: float
    bottom: float = 0
    height: float = 1
    address: str | None = None


class Row(NamedTuple):
    node: str
    blocks: list[Block]
    gap: str | None  # in words


class Timeline(NamedTuple):
    rows: Listing[Row]
    seconds: float
    ticks: list[str]  # evenly spaced


def timeline_of(latest: Answers, address: Address, nodes: Container[str]) -> Timeline | None:
    """As a new job finds it, which stands last in the line."""
    snapshot = latest.report.snapshot
    if snapshot.scheduler is not SchedulerName.SLURM:
        return None
    rows = latest.once("Slurm's timeline", lambda: _Nodes(Cluster(snapshot), LAST_TURN).rows())
    return _timeline([row for row in rows if row.node in nodes], address)


def timeline_for(latest: Answers, address: Address, entry: Waiting) -> Timeline | None:
    """Of the nodes that a waiting job may use. Only the jobs ahead of it end a gap."""
    snapshot = latest.report.snapshot
    job = next((work.slurm for work in snapshot.work if (work.job, work.name) == (entry.job, entry.name)), None)
    if job is None or not job.partitions:
        return None
    cluster, partition = Cluster(snapshot), job.partitions[0]
    allowed = cluster.allowed(job, partition) & (
        cluster.nodes.tasks_that_fit(job.ask, cluster.nodes.total, cluster.nodes.rows) > 0
    )
    usable = set(cluster.nodes.names(allowed))
    rows = _Nodes(cluster, cluster.turn(job, partition), job.reservation).rows()
    return _timeline([row for row in rows if row.node in usable], address)


def _timeline(rows: list[Row], address: Address) -> Timeline | None:
    if not rows:
        return None
    shown = listing(rows, address, name="timeline_", size=_NODES_SHOWN)
    blocks = [block for row in shown.rows for block in row.blocks]
    # Gaps are what it is drawn for, so a job of many days must not squeeze them.
    ends = [2 * block.end for block in blocks if block.kind == "gap"] or [block.end for block in blocks]
    wanted = max((end for end in ends if end < NEVER), default=_HOUR)
    step = next((step for step in _TICK_SECONDS if _TICKS * step >= wanted), _TICK_SECONDS[-1])
    ticks = ["now", *(f"+{_span(tick * step)}" for tick in range(1, _TICKS + 1))]
    return Timeline(shown, _TICKS * step, ticks)


def _span(seconds: int) -> str:
    unit, size = ("d", _DAY) if seconds % _DAY == 0 else ("h", _HOUR) if seconds % _HOUR == 0 else ("min", _MINUTE)
    return f"{seconds // size} {unit}"


class _Nodes:
    def __init__(self, cluster: Cluster, turn: Turn, own_reservation: str | None = None) -> None:
        self._cluster, self._situation = cluster, Situation(cluster)
        self._jobs = {job.id: job for job in cluster.snapshot.jobs}
        claims, self._kept = self._situation.backfill.kept_before(turn)
        self._set_aside: defaultdict[int, list[Block]] = defaultdict(list)
        for row, block in self._bookings(self._situation.backfill.claims[:claims], own_reservation):
            self._set_aside[row].append(block)
        self._running: defaultdict[str, list[tuple[float, str, float, float]]] = defaultdict(list)
        for job in cluster.slurm.running:
            for holder in cluster.holders[job.id]:
                held = holder.resources
                self._running[holder.node].append((cluster.time_until(job.ends_at), job.id, held.of(GPU), held.of(CPU)))

    def rows(self) -> list[Row]:
        """Those with a gap come first."""
        return sorted(map(self._row, self._cluster.nodes.rows.tolist()), key=lambda row: row.gap is None)

    def _bookings(self, claims: list[Claim], own_reservation: str | None) -> Iterator[tuple[int, Block]]:
        cluster = self._cluster
        for position, claim in enumerate(claims):
            label, address = self._named(claim.job.id)
            if booking := claim.booking:
                for row, start, end in zip(*(column.tolist() for column in booking), strict=True):
                    yield row, Block("booked", label, start, end, address=address)
                continue
            for row in (self._kept.by == position).nonzero()[0].tolist():
                start = float(self._kept.starts[row])
                yield row, Block("booked", f"perhaps {label}", start, start + length_of(claim.job), address=address)
        for reservation in cluster.reservations_against(own_reservation):
            start, end = max(reservation.starts_at - cluster.now, 0), reservation.ends_at - cluster.now
            for row in cluster.reserved_nodes(reservation).nonzero()[0].tolist():
                yield row, Block("reserved", f"reservation {reservation.name}", start, end)

    def _row(self, row: int) -> Row:
        node = self._cluster.nodes.nodes[row]
        gpus, cpus = node.resources.of(GPU), node.resources.of(CPU)
        blocks, filled = [], 0.0
        for end, job, its_gpus, its_cpus in sorted(self._running[node.name], reverse=True):
            height = its_gpus / gpus if gpus else its_cpus / (cpus or 1)
            label, address = self._named(job)
            blocks.append(Block("running", label, 0, end, filled, height, address))
            filled += height
        if not self._cluster.nodes.in_service[row]:
            return Row(node.name, [Block("out", node.state.value, 0, NEVER, filled, max(1 - filled, 0)), *blocks], None)
        set_aside = self._set_aside[row]
        length = min((block.start for block in set_aside), default=NEVER) - self._cluster.margin
        free = self._cluster.nodes.as_resources(self._situation.timeline.free_now[row])
        free = free.only((CPU, GPU, MEMORY).__contains__)
        if not (_MINUTE <= length < NEVER and free.of(CPU) and filled < 1):
            return Row(node.name, [*set_aside, *blocks], None)
        hours, minutes = divmod(int(length // _MINUTE), 60)
        span = f"{hours}:{minutes:02}:00"
        gap = Block("gap", f"free for {span}", 0, length, filled, 1 - filled)
        return Row(node.name, [*set_aside, *blocks, gap], f"{words.resources(free)} for up to {span}")

    def _named(self, slurm_id: str) -> tuple[str, str]:
        job = self._jobs.get(array_of(slurm_id))
        known = [job.name, job.user] if job else []
        return " · ".join(filter(None, (slurm_id, *known))), link("/waiting", job=array_of(slurm_id))
