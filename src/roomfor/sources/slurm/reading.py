"""What was read from Slurm, in one form whether it came as text or as JSON."""

from dataclasses import dataclass, field

from msgspec import Struct

from roomfor.model.resources import Resources
from roomfor.model.slurm import Association, Qos, Submitter

Fields = dict[str, str]  # one record, with the names and the notation of `scontrol show`
HOLDING_STATES = frozenset({"RUNNING", "CONFIGURING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING"})


class JobRecord(Struct, gc=False):
    """A job that waits or holds nodes. There may be a hundred thousand, so these are not kept as `Fields`."""

    id: str  # an array's tasks all have the array's
    name: str
    submitter: Submitter
    partition: str
    state: str
    submitted_at: float
    starts_at: float | None  # of a waiting job, Slurm's estimate
    own_id: str  # the number that a task also has
    tasks: str = ""  # of an array: 3, or 4-9:2%5

    # Only while it waits.
    reason: str = ""
    priority: int = 0
    minutes: int | None = None
    eligible_at: float | None = None
    dependency: str = ""
    reservation: str = ""
    planned_nodes: str = ""
    request: frozenset[tuple[str, str]] = frozenset()  # the `Fields` that say what it asks for

    # Only while it holds nodes.
    ends_at: float | None = None
    allocated: str = ""  # TRES
    nodes: str = ""
    shares: tuple[tuple[str, Resources], ...] = ()  # what it holds on each node, where that was listed


@dataclass
class Reading:
    """None stands for what was not read, which differs from there being none."""

    settings: Fields | None = None
    nodes: dict[str, Fields] | None = None
    partitions: dict[str, Fields] | None = None
    reservations: dict[str, Fields] | None = None
    jobs: dict[str, JobRecord] | None = None  # by their own ids
    qos: dict[str, Qos] | None = None
    associations: dict[tuple[str, str, str], Association] | None = None  # by account, user and partition
    administrators: set[str] = field(default_factory=lambda: {"root"})  # PrivateData hides nothing from them
    has_qos_table: bool = False  # without it, a QOS shows its limits for each user only while someone uses it
    latest_moment: float = 0.0  # that is known to have passed. Saved output does not say when it was printed
    gaps: list[str] = field(default_factory=list)  # sentences about what could not be read
    warnings: list[str] = field(default_factory=list)
