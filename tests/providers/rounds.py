"""The real scaler over a real provider, with a scheduler whose nodes and demand the test sets."""

from roomfor.model.nodes import Node
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand
from roomfor.providers import registry
from roomfor.providers.base import Surroundings
from roomfor.runtime.scaler import Scaler
from roomfor.storage.journal import Journal
from roomfor.views.decisions import describe

SIZE = Resources.parse({"CPU": 2})


class Rounds:
    def __init__(self, config, folder):
        self.provider = registry.connect(config, Surroundings("127.0.0.1:6379", folder, None))
        self._scaler, self._live = Scaler(config.policy, self.provider, self, Journal(), self), []

    def run(self, tasks=0, rounds=1):
        """Each task fills a node. Returns what is logged."""
        said = []
        for _ in range(rounds):
            self.last = self._scaler.round(Snapshot(nodes=self.nodes(), demands=(Demand("task", SIZE, tasks),)))
            assert self.last.error is None
            said += map(describe, self.last.decisions)
        return said

    def run_idle(self):
        """Every running worker joins, and has long been idle."""
        ids = [each.id for each in self.provider.fleet().workers if each.state == "up"]
        self._live = [Node(name, SIZE, SIZE, id=name, instance_id=name, idle_seconds=9000) for name in ids]
        return self.run(rounds=3)

    def nodes(self):
        return tuple(self._live)

    def drain(self, node_id):
        self._live = [node for node in self._live if node.id != node_id]

    def nothing(self, *_):
        return None

    rival = report = other = nothing
