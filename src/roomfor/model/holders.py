"""Who is using the cluster."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from roomfor.model.constraints import ANYWHERE, NO_LABELS, Labels, Selector, Toleration
from roomfor.model.facts import Fact
from roomfor.model.kubernetes import NO_BOUND_POD, BoundPod
from roomfor.model.ray import NO_RUNNING_TASK, RunningTask
from roomfor.model.record import Count, NonNegative, Record
from roomfor.model.resources import NOTHING, Resources


class Job(Record, frozen=True):
    """An unfinished job, application or workload."""

    id: str
    name: str | None = None
    kind: str = "job"
    ids: tuple[str, ...] = ()  # other names for it, such as a submission id
    user: str | None = None
    queue: str | None = None
    other_queues: tuple[str, ...] = ()  # that count it too, though they are not above `queue`
    running: Count = 0  # its tasks, actors, pods or task containers that run; drivers do not count
    master_only: bool = False  # its application master runs, and nothing else
    age_seconds: NonNegative | None = None
    held: Resources = NOTHING  # by the scheduler's own figure, where it does not say on which nodes


class Owner(Record, frozen=True):
    """What made some work and keeps it at a size: a deployment, a pool, a worker group, a controller."""

    kind: str  # a singular noun
    name: str
    setting: str | None = None  # what its user changes to ask for fewer, such as num_replicas
    wanted: Count | None = None
    running: Count | None = None
    least: Count | None = None  # it makes progress with this many, if that is fewer than it wants

    def is_same(self, other: "Owner | None") -> bool:
        return other is not None and (self.kind, self.name) == (other.kind, other.name)


class Holder(Record, frozen=True, gc=False):
    """`count` equal pieces of running work on one node, each holding `resources`."""

    name: str
    node: str
    resources: Resources
    kind: str = "task"
    count: Count = 1
    id: str | None = None
    ids: tuple[str, ...] = ()  # other names by which users ask for it
    job: str | None = None
    queue: str | None = None
    group: str | None = None  # the reservation that it runs in, which is what holds the node
    age_seconds: NonNegative | None = None
    priority: int = 0
    owner: Owner | None = None
    selector: Selector = ANYWHERE  # this and the next say where else it could run
    tolerations: tuple[Toleration, ...] = ()
    ends: bool = True  # False: it runs until it is stopped, as a replica does
    comes_back: bool = False  # if it is stopped, its owner makes another
    movable: bool = False  # it is known to survive the closing of its node, and starts again elsewhere
    stop_cost: Fact | None = None  # what is lost if it is stopped
    labels: Labels = NO_LABELS  # those that people have given it, such as its team's
    idle_seconds: NonNegative | None = None  # set once all its GPUs are known to have done nothing for a while

    kubernetes: BoundPod = NO_BOUND_POD
    ray: RunningTask = NO_RUNNING_TASK

    @property
    def key(self) -> str:
        return self.id or self.name


def held_by(holders: Iterable[Holder]) -> Resources:
    return Resources.total((holder.resources, holder.count) for holder in holders)


def each_with(holders: Sequence[Holder], more: Resources) -> tuple[Holder, ...]:
    larger = {size: size + more for size in {holder.resources for holder in holders}}
    return tuple(replace(holder, resources=larger[holder.resources]) for holder in holders)


class Slot(Record, frozen=True):
    """What a reservation holds on one node: in all, or with `bundle` that one part of it."""

    node: str
    resources: Resources
    unused: Resources
    bundle: Count | None = None


class Reservation(Record, frozen=True):
    """Capacity set aside for particular work: a placement group, a reserved container."""

    id: str
    slots: tuple[Slot, ...]
    name: str | None = None
    kind: str = "placement group"
    job: str | None = None
    age_seconds: NonNegative | None = None
    for_waiting: bool = False  # it keeps others off nodes until the job's waiting request fits there
    owner: Owner | None = None
    stop_cost: Fact | None = None

    @property
    def per_node(self) -> tuple[Slot, ...]:
        return tuple(slot for slot in self.slots if slot.bundle is None)
