"""The last report from each agent, laid over the nodes that they belong to."""

from collections import Counter
from threading import Lock

from msgspec.structs import replace

from roomfor.model.measurement import AgentReport
from roomfor.model.nodes import Node
from roomfor.model.snapshot import Snapshot

MAX_AGENTS = 20_000
_MISSED_REPORTS = 3
_FORGOTTEN_AFTER_SECONDS = 3 * 3600


class Measurements:
    def __init__(self) -> None:
        self._reports: dict[tuple[str, ...], tuple[float, AgentReport]] = {}
        self._lock = Lock()

    def receive(self, report: AgentReport, now: float) -> bool:
        """False when there are too many agents to take a new one."""
        with self._lock:
            if accepted := report.names in self._reports or len(self._reports) < MAX_AGENTS:
                self._reports[report.names] = now, report
        return accepted

    def annotate(self, snapshot: Snapshot, now: float) -> Snapshot:
        with self._lock:
            self._reports = {key: got for key, got in self._reports.items() if now - got[0] < _FORGOTTEN_AFTER_SECONDS}
            reports = sorted(self._reports.values(), key=lambda got: got[0])
        if not reports:
            return snapshot
        # Several nodes on one machine share its address, which then identifies none of them.
        uses = Counter(name for node in snapshot.nodes for name in _names(node))
        named = {name: node.name for node in snapshot.nodes for name in _names(node) if uses[name] == 1}
        readings = {}
        for received, report in reports:
            if (node := next((named[name] for name in report.names if name in named), None)) is not None:
                age = max(now - received, 0)
                stale = age > _MISSED_REPORTS * report.interval_seconds
                readings[node] = replace(report.measurement, age_seconds=round(age, 1), stale=stale)
        nodes = (
            replace(node, measured=readings[node.name]) if node.name in readings else node for node in snapshot.nodes
        )
        return replace(snapshot, nodes=tuple(nodes))


def _names(node: Node) -> set[str]:
    return {name for name in (node.name, node.id, node.instance_id, node.address) if name}
