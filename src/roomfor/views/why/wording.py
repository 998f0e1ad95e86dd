"""What all sentences about one snapshot share: how its work, jobs and holders are named."""

from collections import Counter
from functools import cached_property

from roomfor.core.explain.causes import Cause
from roomfor.core.explain.changes import Change
from roomfor.core.explain.verdict import Verdict
from roomfor.core.reporting.gpu_models import GpuModels
from roomfor.model.constraints import Selector
from roomfor.model.holders import Holder, Job, Reservation
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Need, Work
from roomfor.views import words
from roomfor.views.answer import Answer, Numbers

GANGS_OF_PODS = ("workload", "PodGroup")


Command = list[str]


class Target(Answer, frozen=True):
    """What a remedy changes, stops or adds."""

    kind: str
    name: str | None
    count: int | None = None
    id: str | None = None
    node: str | None = None
    job: str | None = None
    user: str | None = None
    resources: Numbers | None = None
    labels: dict[str, str] | None = None
    setting: str | None = None
    to: str | bool | int | float | Numbers | None = None  # the new value
    owner: str | None = None  # this and the next two: of running work
    priority: int | None = None
    age_seconds: float | None = None


class PoolOutcome(Answer, frozen=True):
    pool: str
    outcome: str
    message: str
    type: str | None = None


class Wording:
    """A scheduler's wording overrides the first few methods, for what only it has."""

    request_noun = "container"  # what a queue counts as pending

    why_schedulers_differ = "It may obey a rule that roomfor does not model."

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.work = snapshot.work

    def cause(self, cause: Cause, work: Work) -> str | None:
        """None leaves it to the shared wording, as with the next."""
        return None

    def change(self, change: Change) -> str | None:
        return None

    def targets(self, change: Change, work: Work) -> list[Target]:
        """Those that the shared wording does not know."""
        return []

    def commands(self, change: Change, work: Work) -> list[Command]:
        """That make the whole change, in this order. There are none if any step of it has no command."""
        return []

    def opening(self, verdict: Verdict, work: Work) -> list[str]:
        """The sentences before the cause's."""
        return []

    def remarks(self, verdict: Verdict, work: Work) -> list[str]:
        """The sentences after the cause's."""
        return []

    def pools(self, verdict: Verdict) -> list[PoolOutcome]:
        return []

    def how_to_ask(self, need: Need) -> list[str]:
        """For its selector, tolerations and model of GPU, as the scheduler's users write them."""
        return [str(term) for term in need.selectors[0].terms]

    def standing(self, holder: Holder) -> list[str]:
        """What a person weighs before stopping it, beyond whose it is."""
        return []

    def holding(self, holder: Holder | Reservation, held: Resources, place: str) -> str:
        return f"{self.holder(holder)}: {words.resources(held)} on {place}"

    @cached_property
    def jobs(self) -> dict[str, Job]:
        return {job.id: job for job in self.snapshot.jobs}

    @cached_property
    def gpu_models(self) -> GpuModels:
        return GpuModels(self.snapshot.nodes)

    @cached_property
    def _namesakes(self) -> Counter[str | None]:
        return Counter(job.name for job in self.snapshot.jobs)

    @property
    def quotes_promises(self) -> bool:
        """Those of a node autoscaler."""
        return True

    @property
    def has_nodes(self) -> bool:
        """Present, or that could be launched."""
        return bool(self.snapshot.nodes or self.snapshot.node_types or self.snapshot.hidden_types)

    @property
    def nodes(self) -> str:
        """What a claim about all nodes covers. It says "current" where other nodes may yet appear."""
        if self.snapshot.hidden_types:
            return "current node"
        if self.snapshot.partial:
            return "visible node"
        return "node or node type" if self.snapshot.node_types else "node"

    def job(self, key: str) -> str:
        job = self.jobs.get(key, Job(key))
        return f"{job.kind} {job.name or job.id}{f' {job.id}' if job.name and self._namesakes[job.name] > 1 else ''}"

    def work_target(
        self,
        kind: str,
        name: str | None,
        job: str | None,
        count: int | None = None,
        key: str | None = None,
        node: str | None = None,
    ) -> Target:
        """With the user who pays for its end."""
        return Target(kind, name, count, key, node, job, self.jobs[job].user if job in self.jobs else None)

    def holder(self, holder: Holder | Reservation) -> str:
        """actor Embedder (job 02000000), or 3 tasks of train (job 02000000)."""
        name = holder.name or str(holder.id)[:12]
        several = isinstance(holder, Holder) and holder.count > 1 and holder.count
        title = f"{words.counted(several, holder.kind)} of {name}" if several else f"{holder.kind} {name}"
        # A YARN container has no name but its application's. A pod that is a job of its own has.
        if holder.job == name and not several and not holder.kind.endswith("pod"):
            title = f"{holder.kind} of {name}"
        facts = [self.job(holder.job)] if holder.job and holder.job != name else []
        if (job := self.jobs.get(holder.job or "")) and job.user:
            facts.append(f"user {job.user}{f' in {job.queue}' if job.queue else ''}")
        if isinstance(holder, Holder):
            facts += self.standing(holder)
            facts += [f"GPUs idle for {words.duration(holder.idle_seconds)}"] if holder.idle_seconds else []
        if isinstance(holder, Reservation) and holder.age_seconds is not None:
            facts.append(f"{words.duration(holder.age_seconds)} old")
        return f"{title} ({', '.join(facts)})" if facts else title


def shape(work: Work) -> str:
    """4 CPU, 1 GPU with zone=a; or 2 × (1 GPU), STRICT_SPREAD."""
    if isinstance(work, Gang) and work.kind in GANGS_OF_PODS:
        sizes = (
            f"{words.counted(count, 'pod')} of {words.resources(need.resources)}{_with(need.selectors[0])}"
            for need, count in work.members
        )
        return words.listed(sizes) + (", together" if len(work.bundles) > 1 else "")
    if isinstance(work, Gang):
        bundles = (
            f"{count} × ({words.resources(need.resources)}{_with(need.selectors[0])})" for need, count in work.members
        )
        return f"{words.listed(bundles)}, {work.strategy}"
    return words.resources(work.resources) + _selectors(work)


def _with(selector: Selector) -> str:
    return f" with {selector}" if selector else ""


def _selectors(demand: Demand) -> str:
    if not (demand.selector or demand.fallbacks):
        return ""
    return " with " + ", else ".join(str(selector) or "any labels" for selector in demand.need.selectors)
