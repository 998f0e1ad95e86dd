"""What all steps from one inventory to its snapshot share."""

from roomfor.sources.kubernetes.gpus import GpuNames
from roomfor.sources.kubernetes.pods.events import Events
from roomfor.sources.kubernetes.queue_names import QueueNames
from roomfor.sources.kubernetes.reading.inventory import EVENTS, Inventory
from roomfor.sources.kubernetes.workloads.jobs import Jobs


class Context:
    def __init__(self, inventory: Inventory, now: float) -> None:
        self.inventory, self.now = inventory, now
        self.gpus = GpuNames([node.empty for node in inventory.nodes])
        self.events = Events((event for kind in EVENTS for event in inventory.kept[kind]), now)
        self.queues = QueueNames(inventory)
        self.jobs = Jobs()
        self.unread: set[str] = set()  # kinds, in the plural, that some answer needed

    def age(self, moment: float | None) -> float | None:
        return self.now - moment if moment is not None and moment < self.now else None
