"""Shares of a cluster, and the limits on them."""

from roomfor.model.constraints import ANYWHERE, Selector
from roomfor.model.record import Count, Record
from roomfor.model.resources import NOTHING, Limits, Resources


class Quota(Record, frozen=True):
    """A limit that admits work before any node is looked at. Work names the quotas that bind it."""

    name: str  # unique, and readable in a sentence: "the user limit of ann in root.ml"
    limit: Limits
    kind: str = "queue_maximum"  # for programs: user_limit, am_limit, container_maximum, resource_quota
    used: Resources = NOTHING
    per_request: bool = False  # it bounds each request, not their sum
    setting: str | None = None  # what an administrator changes to raise it
    overshoots: bool = False  # it is checked before a request is counted, so the last one may pass it


class Share(Record, frozen=True):
    """What a queue may take of one set of nodes, such as a YARN partition. A queue's sets do not overlap."""

    selector: Selector = ANYWHERE
    guarantee: Limits | None = None
    maximum: Limits | None = None
    used: Resources = NOTHING
    quotas: tuple[str, ...] = ()


class UserUse(Record, frozen=True):
    name: str
    used: Resources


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
