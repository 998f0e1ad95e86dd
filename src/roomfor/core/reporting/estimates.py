"""How fast waiting work starts and nodes boot, learnt from successive snapshots."""

import math
from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec.structs import replace

from roomfor.model.nodes import Node, NodeState
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand

_WINDOW_SECONDS = 900
_FEWEST_STARTS = 3  # separate occasions on which something started; fewer are no rate
_GAPS_UNTIL_OVERDUE, _LEAST_STALL_SECONDS = 5, 60
_BOOTS_KEPT = 20
_BOOT_LEEWAY, _BOOT_LEEWAY_SECONDS = 1.1, 5  # a new slowest boot is common while few have been seen


@dataclass
class _Queue:
    since: float
    count: int
    ids: frozenset[str]
    starts: deque[tuple[float, int]] = field(default_factory=deque)


class Estimator:
    def __init__(self) -> None:
        self._queues: dict[Hashable, _Queue] = {}
        self._booting: dict[str, float | None] = {}  # None: it was already booting when watching began
        self._boots: defaultdict[str | None, deque[float]] = defaultdict(lambda: deque(maxlen=_BOOTS_KEPT))
        self._watching = False

    def annotate(self, snapshot: Snapshot, now: float) -> Snapshot:
        self._watch_boots(snapshot, now)
        earlier, self._queues = self._queues, {}
        return replace(
            snapshot,
            demands=tuple(self._with_rate(demand, earlier, now) for demand in snapshot.demands),
            nodes=tuple(self._with_arrival(node, now) for node in snapshot.nodes),
            node_types=tuple(
                replace(each, boot_seconds=each.boot_seconds or self._boot_span(each.name))
                for each in snapshot.node_types
            ),
        )

    def _with_rate(self, demand: Demand, earlier: dict[Hashable, _Queue], now: float) -> Demand:
        if demand.state != "waiting":
            return demand
        key, ids = (demand.name, demand.job, demand.need, demand.group), frozenset(demand.ids)
        queue = self._queues[key] = earlier.get(key) or _Queue(now, demand.count, ids)
        # Ids show the starts that new arrivals would hide in the count.
        ids_of_each = max(len(queue.ids) // max(queue.count, 1), 1)
        if started := max(queue.count - demand.count, math.ceil(len(queue.ids - ids) / ids_of_each)):
            queue.starts.append((now, started))
        queue.count, queue.ids = demand.count, ids
        while queue.starts and queue.starts[0][0] < now - _WINDOW_SECONDS:
            queue.starts.popleft()
        if len(queue.starts) < _FEWEST_STARTS or now <= queue.since:
            return demand
        (first, _), (last, _) = queue.starts[0], queue.starts[-1]
        usual_gap = (last - first) / (len(queue.starts) - 1)
        # Work may start in bursts, so the longest gap counts too.
        longest_gap = max(later - sooner for (sooner, _), (later, _) in pairwise(queue.starts))
        if now - last > max(_GAPS_UNTIL_OVERDUE * usual_gap, 2 * longest_gap, _LEAST_STALL_SECONDS):
            return replace(demand, stalled_seconds=now - last)
        rate = sum(count for _, count in queue.starts) / min(now - queue.since, _WINDOW_SECONDS)
        doubt = 1 + 2 / math.sqrt(len(queue.starts))  # about two standard errors of a count of events
        return replace(demand, starts_per_second=(rate / doubt, rate * doubt))

    def _watch_boots(self, snapshot: Snapshot, now: float) -> None:
        earlier, self._booting = self._booting, {}
        for node in snapshot.nodes:
            key = node.instance_id or node.name
            if node.state is NodeState.STARTING:
                self._booting[key] = earlier.get(key, now if self._watching else None)
            elif node.usable and (began := earlier.get(key)) is not None:
                self._boots[node.type].append(now - began)
        self._watching = True

    def _boot_span(self, node_type: str | None) -> tuple[float, float] | None:
        boots = self._boots.get(node_type)
        return (min(boots), max(boots)) if boots else None

    def _with_arrival(self, node: Node, now: float) -> Node:
        began = self._booting.get(node.instance_id or node.name)
        if began is None or (span := self._boot_span(node.type)) is None:
            return node
        return replace(node, ready_in_seconds=time_left(span, now - began))


def time_left(boot_seconds: tuple[float, float], booting_seconds: float) -> tuple[float, float]:
    """From the quickest and slowest boot seen. It is (0, 0) only for a node that is overdue."""
    quickest, slowest = boot_seconds
    if booting_seconds > slowest * _BOOT_LEEWAY + _BOOT_LEEWAY_SECONDS:
        return 0, 0
    return max(quickest - booting_seconds, 0), max(slowest - booting_seconds, 1)
