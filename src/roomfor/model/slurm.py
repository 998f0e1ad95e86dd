"""What only Slurm has. Moments are seconds since the epoch, and time limits are minutes."""

from typing import Annotated, Literal

from msgspec import Meta

from roomfor.model.host_lists import host_names
from roomfor.model.record import MAX_COUNT, Count, NonNegative, Record
from roomfor.model.resources import CPU, GPU, MEMORY, NOTHING, UNIT, Resources, ceil_div

MIB = 2**20

JOBS, NODES, BILLING = "job", "node", "billing"  # what limits count, beside the nodes' resources

AtLeastOne = Annotated[int, Meta(ge=1, le=MAX_COUNT)]


class Ask(Record, frozen=True, cache_hash=True):
    """What a job asks for. Each of its nodes gives `per_node`, and `per_task` for each task that is placed there."""

    per_node: Resources = NOTHING
    nodes: AtLeastOne = 1
    most_nodes: AtLeastOne = 1
    per_task: Resources = NOTHING  # only where Slurm may choose how many tasks go on each node
    tasks: AtLeastOne = 1
    least_tasks_per_node: AtLeastOne = 1
    most_tasks_per_node: AtLeastOne = 1
    memory_per_cpu: Count = 0  # MiB, as is the next
    memory_per_gpu: Count = 0
    all_memory: bool = False
    exclusive: bool = False
    features: tuple[tuple[str, ...], ...] = ()  # a node must have all the features of one of these
    required_nodes: tuple[str, ...] = ()
    excluded_nodes: tuple[str, ...] = ()
    billing: Count | None = None
    gres_is_gpus_per_node: bool = False  # so `scontrol update Gres=` changes its GPUs, and nothing else

    @property
    def usual_tasks_per_node(self) -> int:
        return min(max(ceil_div(self.tasks, self.nodes), self.least_tasks_per_node), self.most_tasks_per_node)

    def on_a_node(self, tasks: int) -> Resources:
        return self._with_memory(self.per_node + self.per_task * tasks)

    @property
    def total(self) -> Resources:
        """On the fewest nodes. An exclusive job takes more than it asks for."""
        return self._with_memory(self.per_node * self.nodes + self.per_task * self.tasks)

    def _with_memory(self, size: Resources) -> Resources:
        mebibytes = (size.of(CPU) * self.memory_per_cpu + size.of(GPU) * self.memory_per_gpu) // UNIT
        return size + Resources({MEMORY: mebibytes * MIB})


class Submitter(Record, frozen=True, cache_hash=True):
    """Decides which limits bind a job."""

    user: str = ""
    account: str = ""
    qos: str = ""


class Dependency(Record, frozen=True):
    kind: str  # afterok, afterany, singleton...
    job: str = ""
    failed: bool = False


class Array(Record, frozen=True):
    tasks: str  # those that wait, as Slurm lists them: 2-9,12. Empty if Slurm cut the list off
    throttle: Count | None = None  # the most that may run at once


class WaitingJob(Record, frozen=True, gc=False):
    """A pending job, or all the pending tasks of an array."""

    id: str = ""  # 812, or 812_[2-9]. Empty: it has not been submitted
    submitter: Submitter = Submitter()
    partitions: tuple[str, ...] = ()
    ask: Ask = Ask()
    minutes: Count | None = None  # None: no limit
    reason: str = "None"  # Slurm's
    priority: int = 0
    submitted_at: NonNegative = 0
    is_held: bool = False
    begins_at: NonNegative | None = None  # from --begin, while that is still to come
    dependencies: tuple[Dependency, ...] = ()
    any_dependency_will_do: bool = False
    array: Array | None = None
    reservation: str | None = None
    expected_at: NonNegative | None = None  # Slurm's estimate of its start
    planned_nodes: str = ""  # the host list that backfill keeps for it from then on
    unmodelled: tuple[str, ...] = ()  # options of the job or of its partition that roomfor does not follow: --switches

    def __post_init__(self) -> None:
        if self.planned_nodes:
            host_names(self.planned_nodes)  # a list that cannot be read is refused here, and not when it is first used


class RunningJob(Record, frozen=True, gc=False):
    """The snapshot's holders with this id say what it holds on each node."""

    id: str  # 812, or 812_3
    submitter: Submitter
    partition: str
    ends_at: NonNegative | None = None  # at the latest
    billing: Count = 0


class Limit(Record, frozen=True):
    """One limit on one resource, in that resource's units."""

    setting: str  # Slurm's name for it: MaxTRESPU
    resource: str
    amount: int
    scope: Literal["job", "node", "user", "account", "group"]  # it binds each of these
    # held: in use at once. minutes: that, times the time limit. spent: those minutes, and all that were used before.
    # submitted: waiting jobs count too. least: a job must ask for at least this.
    measure: Literal["held", "minutes", "spent", "submitted", "least"] = "held"
    used: int | None = None  # of a group, by Slurm's own count


class Qos(Record, frozen=True):
    name: str
    limits: tuple[Limit, ...] = ()
    flags: tuple[str, ...] = ()
    priority: Count = 0


class Association(Record, frozen=True):
    """An account, or one user's part of it."""

    account: str
    user: str = ""
    partition: str = ""
    parent: str = ""
    limits: tuple[Limit, ...] = ()
    is_default: bool = False
    allowed_qos: tuple[str, ...] = ()  # none: not known
    default_qos: str = ""


class MemoryRule(Record, frozen=True):
    """In MiB. With neither, a job gets all of a node's memory."""

    per_cpu: Count = 0
    per_node: Count = 0


class Partition(Record, frozen=True):
    name: str
    is_default: bool = False
    state: str = "UP"
    tier: int = 1
    qos: str = ""
    limits: tuple[Limit, ...] = ()
    exclusive: bool = False
    allowed_accounts: tuple[str, ...] = ()  # none: all. Likewise for QOS and groups
    denied_accounts: tuple[str, ...] = ()
    allowed_qos: tuple[str, ...] = ()
    denied_qos: tuple[str, ...] = ()
    allowed_groups: tuple[str, ...] = ()
    default_minutes: Count | None = None
    default_memory: MemoryRule | None = None  # None: not known
    most_memory_per_cpu: Count = 0  # MiB. Slurm gives a job that wants more further CPUs
    default_memory_per_gpu: Count = 0
    default_cpus_per_gpu: Count = 0
    unmodelled: tuple[str, ...] = ()  # its settings that roomfor does not follow


class AdvanceReservation(Record, frozen=True):
    name: str
    nodes: str  # a host list
    starts_at: NonNegative
    ends_at: NonNegative
    for_maintenance: bool = False

    def __post_init__(self) -> None:
        host_names(self.nodes)


class Backfill(Record, frozen=True):
    """From SchedulerParameters. The defaults are Slurm's."""

    enabled: bool = True
    interval_seconds: Count = 30
    resolution_seconds: Count = 60
    window_minutes: Count = 1440
    most_jobs: Count = 500
    most_jobs_per_user: Count = 0  # 0: no limit, as with the next
    most_jobs_per_partition: Count = 0


class SlurmCluster(Record, frozen=True):
    reader: str = ""  # the user who read it
    partitions: tuple[Partition, ...] = ()
    running: tuple[RunningJob, ...] = ()
    reservations: tuple[AdvanceReservation, ...] = ()
    qos: tuple[Qos, ...] = ()
    associations: tuple[Association, ...] = ()
    backfill: Backfill = Backfill()
    counts_memory: bool = True  # False: jobs share a node's memory without any account of it
    preempts: bool = False
    unread: tuple[
        str, ...
    ] = ()  # what bears on a new job and was not read: partitions, reservations, associations, QOS


NO_SLURM_CLUSTER = SlurmCluster()

# The labels of a node. A feature's label is its own name, so that `-l nvlink=true` asks for it.
PARTITION_LABEL = "partition/"  # and then the partition's name
THREADS_LABEL = "slurm/threads-per-core"  # only where CPUs are given out by the core, and a core has several
PRESENT = "true"
