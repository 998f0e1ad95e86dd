"""Shares of a cluster, and the limits on them."""

from roomfor.model.constraints import Selector
from roomfor.model.facts import Fact
from roomfor.model.kubernetes import NO_NAMESPACE, Namespace
from roomfor.model.kueue import NO_KUEUE_QUEUE, KueueQueue
from roomfor.model.record import Count, Record
from roomfor.model.resources import NOTHING, Limits, Resources
from roomfor.model.yarn import NO_YARN_QUEUE, YarnQueue

VOLCANO_QUEUE = "Volcano queue"  # a value of Queue.kind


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
    keys: tuple[tuple[str, str], ...] = ()  # each resource with the one key under which an administrator sets it
    doubt: Fact | None = None  # a setting that is not known, on which it depends whether this binds


class Queue(Record, frozen=True):
    name: str
    parent: str | None = None
    kind: str | None = None  # the scheduler's word for it, where it has several kinds: namespace, ClusterQueue
    guarantee: Limits | None = None  # None: it has none
    maximum: Limits | None = None  # None: only the cluster bounds it
    maximum_in_quotas: bool = False  # the source has turned `maximum` into quotas, so here it is only shown
    used: Resources = NOTHING  # with its children's
    selectors: tuple[Selector, ...] = ()  # it may use a node that matches any; with none, every node
    quotas: tuple[str, ...] = ()  # those that bind any new request in it
    note: str | None = None  # its state, if it is not simply open
    closed: Fact | None = None  # why it admits nothing
    unlisted: bool = False  # it is empty and of no interest, so it is shown only when named

    # The scheduler's own figures, for what the snapshot's work and holders do not tell.
    pending_jobs: Count | None = None
    pending_containers: Count | None = None
    users: tuple[UserUse, ...] = ()
    waiting_users: tuple[UserUse, ...] = ()  # what work takes of its quota while it still waits for a node

    kubernetes: Namespace = NO_NAMESPACE
    kueue: KueueQueue = NO_KUEUE_QUEUE
    yarn: YarnQueue = NO_YARN_QUEUE
