"""What only Kueue has. Names follow its API."""

from collections.abc import Collection
from typing import Literal

from roomfor.model.constraints import ANYWHERE, NO_LABELS, Labels, Selector, Taint, Term, Toleration
from roomfor.model.facts import Fact
from roomfor.model.record import Count, NonNegative, Record
from roomfor.model.resources import NOTHING, Limits, Resources

COHORT, CLUSTER_QUEUE, LOCAL_QUEUE = "cohort", "ClusterQueue", "LocalQueue"  # values of Queue.kind

HOSTNAME = "kubernetes.io/hostname"
PROVISIONING, MULTIKUEUE = "kueue.x-k8s.io/provisioning-request", "kueue.x-k8s.io/multikueue"  # controllers of checks

_NO_LIMITS = Limits()


class TopologyRequest(Record, frozen=True):
    level: str | None = None  # a node label. None: it is unconstrained
    required: bool = False  # otherwise the level is only preferred
    unmodelled: bool = False  # it has slices, or is placed together with another pod set


class PodSet(Record, frozen=True, cache_hash=True):
    """`count` equal pods of a Workload."""

    resources: Resources  # of one, under the names that the quota has
    count: Count = 1
    min_count: Count | None = None  # for partial admission
    selectors: tuple[Selector, ...] = (ANYWHERE,)
    tolerations: tuple[Toleration, ...] = ()
    topology: TopologyRequest | None = None
    on_node: Resources | None = None  # what one takes of a node, if its quota counts something else

    @property
    def size(self) -> Resources:
        return self.on_node or self.resources


class Workload(Record, frozen=True):
    """One that waits for quota."""

    queue: str  # the LocalQueue that it names, as NAMESPACE/NAME, which may not exist
    pod_sets: tuple[PodSet, ...]
    active: bool = True
    evicted: str | None = None  # Kueue's words on why it lost an earlier admission
    turned_away: bool = False  # Kueue has tried it, and found no room


class KueueWork(Record, frozen=True):
    workload: Workload | None = None
    admitted_by: str | None = None  # the ClusterQueue that has given these pods their quota


class Flavor(Record, frozen=True):
    """A ResourceFlavor, with one queue's quota in it."""

    name: str
    nominal: Limits
    borrowing_limit: Limits = _NO_LIMITS
    lending_limit: Limits = _NO_LIMITS
    used: Resources = NOTHING
    group: Count = 0  # its position in resourceGroups. A pod set takes all resources of one group from one flavor
    labels: Labels = NO_LABELS
    taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()  # given to the pods that are admitted in it
    topology: bool = False  # admission also depends on where the nodes are
    keys: tuple[tuple[str, str], ...] = ()  # each resource with its name in the queue's spec, in that order
    levels: tuple[str, ...] = ()  # of its Topology, from the widest. None are known if that was not read
    exempt_from: tuple[str, ...] = ()  # the queue's admission checks that run only on other flavors

    @property
    def selector(self) -> Selector:
        return Selector(Term(key, "in", (value,)) for key, value in self.labels.items())


class Placement(Record, frozen=True):
    """What a Workload has been given in one domain of the lowest level of a flavor's topology."""

    flavor: str
    domain: tuple[str, ...]  # its value for each level, or just the host's name
    held: Resources


class AdmittedWorkload(Record, frozen=True):
    name: str  # its owner, as KIND NAMESPACE/NAME
    holds: tuple[tuple[str, Resources], ...]  # by flavor
    job: str | None = None
    priority: int = 0
    age_seconds: NonNegative = 0
    admitted_seconds: NonNegative = 0
    leaving: bool = False  # it has been evicted, and holds its quota until its pods have ended
    id: str | None = None  # NAMESPACE/NAME of the Workload itself
    placed: tuple[Placement, ...] = ()
    placed_pods: tuple[str, ...] = ()  # the holders that `placed` accounts for


class Configuration(Record, frozen=True):
    """What is known of the controller's own settings."""

    excluded: tuple[str, ...] = ()  # resources that no quota counts
    let_through: tuple[str, ...] = ()  # resources for which a queue need have no quota
    ignores_undeclared: bool = False  # that is so for all resources
    converted: tuple[str, ...] = ()  # resources that it derives from others, by rules that are not known
    fair_sharing: bool = False
    # Whether a selector is held against just a flavor's own labels, and not those of its group. None: unknown.
    matches_own_labels: bool | None = None

    def counts(self, resource: str, is_covered: bool) -> bool:
        if is_covered:
            return resource not in self.excluded
        return not (self.ignores_undeclared or resource in self.excluded or resource in self.let_through)


class Policy(Record, frozen=True):
    """A ClusterQueue's queueingStrategy, preemption and flavorFungibility."""

    strict_fifo: bool = False
    within_cluster_queue: Literal["never", "lower", "lower_or_newer"] = "never"
    reclaim_within_cohort: Literal["never", "lower", "any"] = "never"
    borrow_within_cohort: bool = False
    max_priority_threshold: int | None = None
    next_flavor_before_borrowing: bool = False  # whenCanBorrow is TryNextFlavor
    next_flavor_before_preempting: bool = True  # whenCanPreempt is TryNextFlavor
    prefers_preempting: bool = False  # preference is PreemptionOverBorrowing
    unmodelled: tuple[Fact, ...] = ()  # rules that change the order and the victims
    admission_checks: tuple[str, ...] = ()
    check_controllers: tuple[tuple[str, str], ...] = ()  # each of those that was read, with its controllerName
    configuration: Configuration = Configuration()

    def checks_on(self, flavors: Collection[Flavor]) -> dict[str, str | None]:
        """The checks that a Workload must pass in these flavors, each with its controller."""
        return {
            check: dict(self.check_controllers).get(check)
            for check in self.admission_checks
            if not flavors or any(check not in flavor.exempt_from for flavor in flavors)
        }

    @property
    def never_preempts(self) -> bool:
        return self.within_cluster_queue == self.reclaim_within_cohort == "never"


class KueueQueue(Record, frozen=True):
    flavors: tuple[Flavor, ...] = ()  # in the order in which they are tried
    policy: Policy | None = None  # only a ClusterQueue has one
    admitted: tuple[AdmittedWorkload, ...] = ()
    opened_by: Fact | None = None  # for a closed queue, the change that would open it
    weight: NonNegative = 1  # in fair sharing


NO_KUEUE_WORK = KueueWork()
NO_KUEUE_QUEUE = KueueQueue()
