"""Everything known about a cluster at one moment."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum

from msgspec.structs import replace

from roomfor.model.controls import Control, Order
from roomfor.model.holders import Holder, Job, Reservation
from roomfor.model.interruptions import Interruption
from roomfor.model.kubernetes import NO_KUBERNETES_CLUSTER, KubernetesCluster
from roomfor.model.lifetimes import Lifetimes
from roomfor.model.nodes import Failure, Node, NodeType, StoppedMachine, count_by_type
from roomfor.model.queues import Queue, Quota
from roomfor.model.record import Count, NonNegative, Record
from roomfor.model.slurm import NO_SLURM_CLUSTER, SlurmCluster
from roomfor.model.work import Demand, Gang, Work


class SchedulerName(StrEnum):
    RAY = "ray"
    KUBERNETES = "kubernetes"
    KUEUE = "kueue"  # in front of kube-scheduler
    YARN = "yarn"
    SLURM = "slurm"


class Snapshot(Record, frozen=True):
    scheduler: SchedulerName = SchedulerName.RAY  # whose rules the answers follow
    source: str | None = None  # for people: "Ray at 10.0.0.5:6379"
    taken_at: NonNegative | None = None  # seconds since the epoch

    nodes: tuple[Node, ...] = ()
    demands: tuple[Demand, ...] = ()
    gangs: tuple[Gang, ...] = ()
    floor: tuple[Demand, ...] = ()  # a total size to hold, not extra demand

    node_types: tuple[NodeType, ...] = ()
    max_workers: Count | None = None
    max_usd_per_hour: NonNegative | None = None
    idle_timeout_minutes: NonNegative = 5.0
    autoscaler: str | None = None  # who is scaling the cluster
    hidden_types: bool = False  # an autoscaler may launch types, or labels, that are not listed here
    failures: tuple[Failure, ...] = ()
    stopped: tuple[StoppedMachine, ...] = ()
    controls: tuple[Control, ...] | None = None  # those in force. None: the source has no record of any
    lifetimes: tuple[Lifetimes, ...] | None = None  # of the waiting sizes. None: plan only for the present price
    consolidate: bool = False  # the scaler may move work to cheaper nodes

    jobs: tuple[Job, ...] = ()
    holders: tuple[Holder, ...] = ()
    reservations: tuple[Reservation, ...] = ()
    interruptions: tuple[Interruption, ...] = ()  # those that the cluster still remembers
    queues: tuple[Queue, ...] = ()
    quotas: tuple[Quota, ...] = ()

    unshown_demands: tuple[Demand, ...] = ()  # this and the next wait outside the view, and compete all the same
    unshown_gangs: tuple[Gang, ...] = ()
    aliases: tuple[tuple[str, str], ...] = ()  # other names of resources: nvidia.com/gpu for GPU
    kubernetes: KubernetesCluster = NO_KUBERNETES_CLUSTER
    slurm: SlurmCluster = NO_SLURM_CLUSTER

    partial: bool = False  # some nodes or work could not be seen; `warnings` says which
    stale: bool = False  # it is from a server that has since lost its cluster
    warnings: tuple[str, ...] = ()

    @property
    def work(self) -> tuple[Work, ...]:
        """Plans and verdicts refer to work by its position here, since names may repeat."""
        return self.demands + self.gangs

    def identity(self, work: Work) -> str:
        """With its job, what the work is known by from submission to start.

        On Kubernetes an entry has its pod's name while it has one pod, and otherwise its job's.
        """
        on_kubernetes = self.scheduler in (SchedulerName.KUBERNETES, SchedulerName.KUEUE)
        return work.job if on_kubernetes and work.job else work.name

    def with_work(self, work: Sequence[Work]) -> "Snapshot":
        """With these entries in place of `work`."""
        demands = tuple(entry for entry in work if isinstance(entry, Demand))
        return replace(self, demands=demands, gangs=tuple(entry for entry in work if isinstance(entry, Gang)))

    @property
    def workers(self) -> tuple[Node, ...]:
        """The nodes, in any state, that count against the worker caps and the budget."""
        types = {node_type.name for node_type in self.node_types}
        return tuple(node for node in self.nodes if not node.head and (node.type in types or node.retired))

    @property
    def towards_minimums(self) -> Counter[str | None]:
        """The workers of each type that `min_workers` counts: not those that are leaving or unhealthy."""
        return count_by_type(node for node in self.workers if node.takes_work)

    def ordered(self, order: Order) -> tuple[Control, ...]:
        return tuple(control for control in self.controls or () if control.order == order)

    def node_prices(self) -> dict[str, float | None]:
        """USD per hour for one node of each entry. The head has a price only if it states one."""
        of_type: dict[str | None, float | None] = {each.name: each.price for each in self.node_types}
        return {
            node.name: node.price if node.price is not None or node.head else of_type.get(node.type)
            for node in self.nodes
        }
