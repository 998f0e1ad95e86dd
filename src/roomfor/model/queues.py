"""Shares of a cluster, and the limits on them."""

from typing import Literal

from roomfor.model.constraints import ANYWHERE, NO_LABELS, Labels, Selector, Taint, Term, Toleration
from roomfor.model.record import Count, NonNegative, Record
from roomfor.model.resources import NOTHING, Limits, Resources

_NO_LIMITS = Limits()


class UserUse(Record, frozen=True):
    name: str
    used: Resources


class Quota(Record, frozen=True):
    """A limit that admits work before any node is looked at. Work names the quotas that bind it."""

    name: str  # unique, and readable in a sentence: "the user limit of ann in root.ml"
    limit: Limits
    kind: str = "queue_maximum"  # for programs: user_limit, am_limit, container_maximum, resource_quota
    used: Resources = NOTHING
    per_request: bool = False  # it bounds each request, not their sum
    setting: str | None = None  # what an administrator changes to raise it
    overshoots: bool = False  # it is checked before a request is counted, so the last one may pass it
    held_by: tuple[UserUse, ...] = ()  # the largest parts of `used`


class Share(Record, frozen=True):
    """What a queue may take of one set of nodes, such as a YARN partition. A queue's sets do not overlap."""

    selector: Selector = ANYWHERE
    guarantee: Limits | None = None
    maximum: Limits | None = None
    used: Resources = NOTHING
    quotas: tuple[str, ...] = ()


class Flavor(Record, frozen=True):
    """A queue's quota for one kind of node. A job takes all resources of one `group` from the same flavor."""

    name: str
    nominal: Limits
    borrowing_limit: Limits = _NO_LIMITS
    lending_limit: Limits = _NO_LIMITS
    used: Resources = NOTHING
    group: Count = 0
    labels: Labels = NO_LABELS
    taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()  # given to the pods that are admitted in it
    topology: bool = False  # admission also depends on where the nodes are, which is not modelled

    @property
    def selector(self) -> Selector:
        return Selector(Term(key, "in", (value,)) for key, value in self.labels.items())


class AdmittedJob(Record, frozen=True):
    name: str  # readable in a sentence: "Job vision/sweep"
    holds: tuple[tuple[str, Resources], ...]  # by flavor
    job: str | None = None
    priority: int = 0
    age_seconds: NonNegative = 0
    admitted_seconds: NonNegative = 0
    leaving: bool = False  # it has been evicted, and holds its quota until its pods have ended


class Policy(Record, frozen=True):
    """How a queue with flavors orders its jobs, and whom they may preempt."""

    strict: bool = False  # a job that cannot be admitted blocks those behind it
    within: Literal["never", "lower", "lower_or_newer"] = "never"
    reclaim: Literal["never", "lower", "any"] = "never"  # from queues that borrow
    preempts_to_borrow: bool = False
    preempts_to_borrow_up_to: int | None = None  # the highest priority that is preempted for that
    next_flavor_before_borrowing: bool = False
    next_flavor_before_preempting: bool = True
    prefers_preempting: bool = False  # to borrowing, when no flavor is free of both
    unmodelled: tuple[str, ...] = ()  # rules that change the order and the victims
    checks: tuple[str, ...] = ()  # that a job must pass once it has its quota


class Defaults(Record, frozen=True):
    """What a queue fills in for a request, and insists on."""

    requests: Resources = NOTHING
    limits: Resources = NOTHING
    least: Resources = NOTHING
    required: tuple[str, ...] = ()  # resources that every request must name


class Queue(Record, frozen=True):
    name: str
    parent: str | None = None
    guarantee: Limits | None = None  # None: it has none
    maximum: Limits | None = None  # None: only the cluster bounds it
    used: Resources = NOTHING  # with its children's
    selectors: tuple[Selector, ...] = ()  # it may use a node that matches any; with none, every node
    quotas: tuple[str, ...] = ()  # those that bind any new request in it
    pending_jobs: Count | None = None  # the scheduler's own counts
    pending_containers: Count | None = None
    shares: tuple[Share, ...] = ()  # where limits differ by node; the first takes work that names no node
    users: tuple[UserUse, ...] = ()  # where the holders do not tell
    step: Resources = NOTHING  # every request is rounded up to a multiple of this, and to at least one
    note: str | None = None  # its state, if it is not simply open
    ignored: tuple[str, ...] = ()  # resources that the scheduler does not count
    kind: str | None = None  # where a cluster has several: namespace, cohort, ClusterQueue, LocalQueue
    unlisted: bool = False  # it is empty and of no interest, so it is shown only when named
    waiting_users: tuple[UserUse, ...] = ()  # what work takes of its quota while it still waits for a node
    closed: str | None = None  # why it admits nothing, as a clause
    opened_by: str | None = None  # the change that would end that, as a command
    defaults: Defaults | None = None
    flavors: tuple[Flavor, ...] = ()  # in the order in which they are tried
    policy: Policy | None = None  # set for a queue that admits jobs by their tickets
    admitted: tuple[AdmittedJob, ...] = ()
