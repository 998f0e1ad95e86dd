"""A workload from a history: each piece of work that was seen to run, from when it was first seen to wait."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

from roomfor.core.reporting.cost import UNKNOWN
from roomfor.errors import InputError
from roomfor.model.resources import GPU, OBJECT_STORE, PODS, UNIT, Resources, is_marker
from roomfor.model.snapshot import Snapshot
from roomfor.simulation.workload import MAX_TASKS, Tasks, Workload
from roomfor.storage.history import History
from roomfor.views import words
from roomfor.views.cost import cost_answer, spent

_NOTABLE_SHARE = 0.01


class _Shape(NamedTuple):
    """What tells which waiting work has become which running work."""

    job: str | None
    resources: Resources


class _Piece(NamedTuple):
    """Running work that is taken to be the same when the next snapshot has it too."""

    shape: _Shape
    node: str
    identity: str


@dataclass(slots=True)
class _Batch:
    copies: int
    arrival: float
    start: float = 0


def read(path: Path) -> Workload:
    history, tracker = History(path), _Tracker()
    times: list[float] = []
    unobserved = 0.0
    for at, after_gap, snapshot in history.snapshots():
        if times and after_gap:
            tracker.end_everything(times[-1])
            unobserved += at - times[-1]
        tracker.observe(snapshot, at, at if after_gap else times[-1])
        times.append(at)
    if times:
        tracker.end_everything(times[-1])
    tasks = sorted((each for each in tracker.tasks if each.duration > 0), key=lambda each: each.arrival)
    if not tasks:
        raise InputError(f"The history in {path} has no work that was seen to run on a worker, so nothing to replay.")
    if sum(each.copies for each in tasks) > MAX_TASKS:
        raise InputError(f"The history in {path} is over the limit of {MAX_TASKS:,} tasks.")
    warnings = list(_coarseness(history, times, unobserved))
    if never_ran := tracker.never_ran:
        warnings.append(f"Left out: {words.counted(never_ran, 'request')} seen to wait but never to run.")
    return Workload([each._replace(arrival=each.arrival - tasks[0].arrival) for each in tasks], warnings)


class _Tracker:
    def __init__(self) -> None:
        self.tasks: list[Tasks] = []
        self.never_ran = 0
        self._waiting: defaultdict[_Shape, deque[_Batch]] = defaultdict(deque)  # each, oldest first
        self._running: defaultdict[_Piece, deque[_Batch]] = defaultdict(deque)

    def observe(self, snapshot: Snapshot, at: float, before: float) -> None:
        """A change since the snapshot `before` is put halfway between the two, unless the work gives its age."""

        def changed_at(age: float | None) -> float:
            return (before + at) / 2 if age is None else max(at - age, before)

        running, ages = Counter[_Piece](), {}
        for piece, copies, age in _running(snapshot):
            running[piece] += copies
            ages[piece] = age
        for piece in list(self._running):
            self._end(piece, _copies(self._running[piece]) - running[piece], changed_at(None))
        for piece, copies in running.items():
            self._start(piece, copies - _copies(self._running[piece]), changed_at(ages[piece]))

        waiting, waits = Counter[_Shape](), {}
        for shape, copies, wait in _waiting(snapshot):
            waiting[shape] += copies
            waits[shape] = wait
        for shape in [*self._waiting, *waiting]:
            queue = self._waiting[shape]
            if (more := waiting[shape] - _copies(queue)) > 0:
                queue.append(_Batch(more, changed_at(None if queue else waits[shape])))
            else:
                self.never_ran += _copies(_take(queue, -more))
            if not queue:
                del self._waiting[shape]

    def end_everything(self, at: float) -> None:
        for piece in list(self._running):
            self._end(piece, _copies(self._running[piece]), at)
        self.never_ran += sum(map(_copies, self._waiting.values()))
        self._waiting.clear()

    def _start(self, piece: _Piece, copies: int, at: float) -> None:
        if copies <= 0:
            return
        waited = _take(self._waiting[piece.shape], copies)
        if unseen := copies - _copies(waited):
            waited.append(_Batch(unseen, at))
        self._running[piece] += (_Batch(batch.copies, min(batch.arrival, at), at) for batch in waited)

    def _end(self, piece: _Piece, copies: int, at: float) -> None:
        for batch in _take(self._running[piece], copies):
            self.tasks.append(Tasks(batch.arrival, at - batch.start, piece.shape.resources, batch.copies))
        if not self._running[piece]:
            del self._running[piece]


def _copies(batches: deque[_Batch]) -> int:
    return sum(batch.copies for batch in batches)


def _take(queue: deque[_Batch], copies: int) -> deque[_Batch]:
    """The oldest, as far as there are any."""
    taken: deque[_Batch] = deque()
    while copies > 0 and queue:
        part = min(copies, queue[0].copies)
        taken.append(_Batch(part, queue[0].arrival, queue[0].start))
        copies -= part
        queue[0].copies -= part
        if not queue[0].copies:
            queue.popleft()
    return taken


def _running(snapshot: Snapshot) -> Iterator[tuple[_Piece, int, float | None]]:
    """A reservation stands for the work inside it. What runs on the head, or on every node, needs no worker."""
    heads = {node.name for node in snapshot.nodes if node.head}
    for holder in snapshot.holders:
        is_counted = holder.group is None and holder.node not in heads and not holder.kubernetes.fixed
        if is_counted and (resources := _replayed(holder.resources)):
            piece = _Piece(_Shape(holder.job, resources), holder.node, holder.id or holder.name)
            yield piece, holder.count, holder.age_seconds
    for group in (each for each in snapshot.reservations if not each.for_waiting):
        for slot in [slot for slot in group.slots if slot.bundle is not None] or group.per_node:
            if slot.node not in heads and (resources := _replayed(slot.resources)):
                yield _Piece(_Shape(group.job, resources), slot.node, group.id), 1, group.age_seconds


def _waiting(snapshot: Snapshot) -> Iterator[tuple[_Shape, int, float | None]]:
    for work in (work for work in snapshot.work if work.wants_a_node):
        for need, copies in work.members:
            if resources := _replayed(need.resources):
                yield _Shape(work.job, resources), copies * work.count, work.waiting_seconds


def _replayed(resources: Resources) -> Resources:
    """Without what no node type lists. Fractions that add up to more than one GPU take whole ones."""
    kept = {name: amount for name, amount in resources.items() if name not in (OBJECT_STORE, PODS)}
    if kept.get(GPU, 0) > UNIT:
        kept[GPU] = -(-kept[GPU] // UNIT) * UNIT
    return Resources(kept).only(lambda name: not is_marker(name))


def _coarseness(history: History, times: list[float], unobserved: float) -> Iterator[str]:
    step = words.duration(median(later - earlier for earlier, later in pairwise(times)))
    cost = cost_answer(history.bill("job", times[0], times[-1]), "job")
    yield (
        f"The recording has {words.counted(len(times), 'snapshot')} over {words.duration(times[-1] - times[0])}, "
        f"typically {step} apart. Starts and ends are known only to that step, and shorter tasks are missed or run "
        "together. Gangs are replayed as separate tasks, and labels are ignored."
    )
    if cost.usd is not None:
        yield f"The recorded fleet cost {spent(cost.usd, cost.unpriced_node_hours)} in that time."
    if unobserved:
        yield f"{words.duration(unobserved)} of it were not observed, and nothing is replayed for that time."
    unknown = next((row for row in cost.rows if row.name == UNKNOWN), None)
    if unknown and (share := unknown.node_hours / cost.node_hours) >= _NOTABLE_SHARE:
        yield f"{share:.0%} of the fleet was used by work that the source did not list, which is not replayed."
