"""Work that is waiting, always as a shape and a count."""

from collections import Counter
from collections.abc import Hashable
from enum import StrEnum
from functools import cached_property
from typing import Literal, NamedTuple, Self

from msgspec.structs import replace

from roomfor.model.constraints import ANYWHERE, DomainRule, Selector, Toleration
from roomfor.model.facts import Fact
from roomfor.model.holders import Owner
from roomfor.model.kubernetes import NO_PENDING_POD, PendingPod
from roomfor.model.kueue import NO_KUEUE_WORK, KueueWork
from roomfor.model.ray import NO_WAITING_TASK, WaitingTask
from roomfor.model.reasons import Group, Reason
from roomfor.model.record import Count, NonNegative, Record
from roomfor.model.resources import GPU, UNIT, Amount, Resources, ceil_div, to_number
from roomfor.model.slurm import WaitingJob


class Need(NamedTuple):
    """All that decides whether one copy of some work fits a node."""

    resources: Resources
    selectors: tuple[Selector, ...] = (ANYWHERE,)  # any one will do; the first is preferred
    tolerations: tuple[Toleration, ...] = ()
    rules: tuple[DomainRule, ...] = ()
    gpu_share: Amount = 0  # set when the GPU amount is several equal fractions, each on one device

    @property
    def gpu_pieces(self) -> tuple[Amount, int]:
        """The size of the pieces that must each sit on one device, and how many there are."""
        amount = self.resources.of(GPU)
        size = self.gpu_share or min(amount, UNIT)
        return size, ceil_div(amount, size) if amount else 0


class Trouble(Record, frozen=True):
    """Why work that has been given a node gets nowhere."""

    reason: Reason
    detail: Fact
    node: str | None = None
    attempts: Count | None = None  # that have failed
    calls_waiting: Count | None = None  # for an actor
    advice: tuple[Fact, ...] = ()  # what to look at or change. These are not proven to start it, as remedies are

    def __post_init__(self) -> None:
        if Group.TROUBLE not in self.reason.groups:
            raise ValueError(f"{self.reason} is no reason for work that has a node")


# Why a node autoscaler adds no node: a pool's limit or the whole cluster's, the cloud's refusal, no type that is large
# enough, none on offer in that zone or capacity type, none that has the labels, or something else about the pod.
Refusal = Literal["limit", "cluster_limit", "cloud", "size", "offering", "labels", "other"]


class AutoscalerNote(Record, frozen=True):
    """What a node autoscaler last said of some work."""

    autoscaler: str
    note: str
    promised: tuple[tuple[str, Count], ...] = ()  # each node or group that it has named, with the pods that it is for
    recent: bool = False  # the promise is young enough to be believed where those cannot be read
    refusals: tuple[tuple[str, Refusal], ...] = ()  # each with its pool, which is empty where none is named


class Request(Record, frozen=True, kw_only=True):
    """What all waiting work has. `Demand` and `Gang` add what one copy is."""

    ids: tuple[str, ...] = ()  # other names by which users ask for it
    job: str | None = None
    owner: Owner | None = None

    state: Literal["waiting", "starting", "held"] = "waiting"
    awaiting: tuple[Fact, ...] = ()  # what holds it, or the stage at which it is starting
    note: str | None = None  # the scheduler's own words
    autoscaler_note: AutoscalerNote | None = None
    trouble: Trouble | None = None  # while it is starting
    waits_for: tuple[str, ...] = ()  # while it is held: ids of the work that must run first
    ancestors: tuple[str, ...] = ()  # running work that it would end with, by id or else by name. No remedy stops that
    waiting_seconds: NonNegative | None = None  # of the oldest copy
    starts_per_second: tuple[NonNegative, NonNegative] | None = None  # the slowest and quickest observed
    stalled_seconds: NonNegative | None = None  # since a copy last started, once that is too long for the pace seen
    passed_over: bool = False  # it has seemed to fit for a while, yet the scheduler leaves it waiting
    failed_on: tuple[str, ...] = ()  # node types that were bought for it, and on which it did not start

    priority: int = 0  # higher is offered a free place first
    queue: str | None = None
    quotas: tuple[str, ...] = ()  # those that must admit it
    charge: Resources | None = None  # what a copy costs those quotas, if not its resources

    gpu_model: str | None = None  # that `fit` was asked for, and has turned into the scheduler's own terms
    fallbacks: tuple[Selector, ...] = ()  # tried in order after its selector
    tolerations: tuple[Toleration, ...] = ()
    rules: tuple[DomainRule, ...] = ()
    unmodelled: tuple[Fact, ...] = ()  # its constraints that the fit rule does not know

    kubernetes: PendingPod = NO_PENDING_POD
    kueue: KueueWork = NO_KUEUE_WORK
    ray: WaitingTask = NO_WAITING_TASK
    slurm: WaitingJob | None = None

    @property
    def wants_a_node(self) -> bool:
        """Whether more capacity could be what it lacks."""
        return self.state == "waiting"

    def held(self, *awaiting: Fact) -> Self:
        return replace(self, state="held", awaiting=awaiting, note=None)

    @property
    def scheduler_fields(self) -> Hashable:
        """For code that names no scheduler, and must still tell whether two entries are alike."""
        return self.kubernetes, self.kueue, self.ray


class Demand(Request, frozen=True):
    """`count` equal requests, each placed on its own."""

    name: str
    resources: Resources
    count: Count = 1
    selector: Selector = ANYWHERE
    kind: str = "request"  # a singular noun: task, actor, pod, container
    group: str | None = None  # the reservation, made or still waiting, that it must run in
    bundle: int | None = None

    @property
    def need(self) -> Need:
        return Need(self.resources, (self.selector, *self.fallbacks), self.tolerations, self.rules)

    @property
    def members(self) -> tuple[tuple[Need, int], ...]:
        return ((self.need, 1),)

    @property
    def wants_a_node(self) -> bool:
        return self.state == "waiting" and self.group is None


class Strategy(StrEnum):
    PACK = "PACK"
    SPREAD = "SPREAD"
    STRICT_PACK = "STRICT_PACK"
    STRICT_SPREAD = "STRICT_SPREAD"


class Gang(Request, frozen=True, dict=True):
    """`count` equal sets of bundles, each set placed whole or not at all. Its constraints bind every bundle."""

    name: str
    bundles: tuple[Resources, ...]
    strategy: Strategy = Strategy.PACK
    count: Count = 1
    selector: Selector = ANYWHERE
    bundle_selectors: tuple[Selector, ...] = ()  # none, or a further one for each bundle
    occupied: tuple[str, ...] = ()  # nodes that still hold its other bundles, after a node died
    kind: str = "gang"

    def __post_init__(self) -> None:
        if not self.bundles:
            raise ValueError("a gang needs at least one bundle")
        if len(self.bundle_selectors) not in (0, len(self.bundles)):
            raise ValueError("bundle_selectors needs one selector for each bundle")

    @cached_property
    def resources(self) -> Resources:
        return Resources.total(Counter(self.bundles).items())

    @cached_property
    def members(self) -> tuple[tuple[Need, int], ...]:
        """Each distinct bundle, with how often one copy of the gang has it."""
        rules = self.rules
        if self.occupied and self.strategy is Strategy.STRICT_SPREAD:
            taken = tuple((node, 0) for node in self.occupied)
            rules += (DomainRule(Fact("one_bundle_per_node", gang=self.name), room=taken, default=1, lasting=True),)
        own_selectors = self.bundle_selectors or (ANYWHERE,) * len(self.bundles)
        choices = (self.selector, *self.fallbacks)
        return tuple(
            (Need(bundle, tuple(choice & own for choice in choices), self.tolerations, rules), count)
            for (bundle, own), count in Counter(zip(self.bundles, own_selectors, strict=True)).items()
        )


Work = Demand | Gang


def check_request(resources: Resources, name: str) -> None:
    if resources.of(GPU) > UNIT and resources.of(GPU) % UNIT:
        raise ValueError(
            f"{name} asks for {to_number(GPU, resources[GPU])} GPU. Ask for whole GPUs, or a fraction of one."
        )
