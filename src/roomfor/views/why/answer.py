"""The answer to `why`."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from roomfor.core.decide import Report
from roomfor.core.explain import causes
from roomfor.core.explain.awaited import with_awaited
from roomfor.core.explain.lookup import Found, look_up
from roomfor.core.explain.verdict import MOST_AHEAD_NAMED, Filter, Funnel, Verdict
from roomfor.errors import InputError
from roomfor.model.constraints import DomainRule, Taint, Term
from roomfor.model.holders import Holder, Job, Reservation
from roomfor.model.nodes import NodeState
from roomfor.model.reasons import Group, Reason
from roomfor.model.resources import Resources
from roomfor.model.work import Demand, Gang, Work
from roomfor.spelling import near_spelling
from roomfor.views import words
from roomfor.views.answer import Answer, Numbers
from roomfor.views.warnings import warnings_about
from roomfor.views.why.causes import describe
from roomfor.views.why.floor import FloorEntry, floor_entries
from roomfor.views.why.phrases import say, say_all
from roomfor.views.why.remedies import describe_remedy, describe_scaling
from roomfor.views.why.remedy_records import RemedyRecord, remedy_record
from roomfor.views.why.schedulers.registry import wording_of
from roomfor.views.why.wording import PoolOutcome, Wording, shape

_IDS_LISTED = 10


class FunnelAnswer(Answer, frozen=True):
    seen: int
    excluded: dict[str, int]  # constraint -> nodes, each under the first that it fails
    short: dict[str, int]  # resource -> nodes
    with_room: int
    closest: str | None
    shortfall: Numbers


class HolderAnswer(Answer, frozen=True):
    name: str
    kind: str
    count: int
    node: str
    resources: Numbers  # of one
    message: str
    id: str | None = None
    job: str | None = None
    age_seconds: float | None = None


class ScalingAnswer(Answer, frozen=True):
    launch: dict[str, int]
    message: str
    usd_per_hour: float | None = None
    blocked_by: str | None = None


class Waiting(Answer, frozen=True):
    name: str
    count: int
    resources: Numbers  # of one copy; for a gang, all its bundles together
    reason: str
    message: str
    remedies: list[str]
    blockers: list[str]  # the other reasons that apply
    kind: str
    shape: str  # the request in words, with its selectors or bundles
    selector: dict[str, str] | None = None
    bundles: list[Numbers] | None = None
    strategy: str | None = None
    ids: list[str] | None = None
    job: str | None = None
    queue: str | None = None
    group: str | None = None
    waiting_seconds: float | None = None
    uncertain: bool = False
    funnel: FunnelAnswer | None = None
    holders: list[HolderAnswer] | None = None
    scaling: ScalingAnswer | None = None
    starts_in_seconds: tuple[float, float] | None = None
    overdue: bool = False  # it was expected to have started by now
    owner: str | None = None  # the deployment, pool or controller that wants it
    priority: int = 0
    user: str | None = None
    ahead: list[str] | None = None  # waiting work that may take freed room first
    unmodelled: list[str] | None = None  # rules that may be the real cause
    remedy_records: list[RemedyRecord] | None = None  # one for each of `remedies`
    scheduler_says: str | None = None  # its own last verdict
    doubt: str | None = None  # why the reason is `unknown`
    pools: list[PoolOutcome] | None = None  # what each of a node autoscaler's pools would do for it
    other_gpu_model: str | None = None  # that is free, and has at least as much memory as the one that it waits for
    id: str | None = None  # with `job`, the same from submission to start, where `name` may change


class JobAnswer(Answer, frozen=True):
    id: str
    name: str | None
    state: str  # waiting (nothing of it runs), partly_waiting, running, or idle (it has asked for nothing)
    running: int
    waiting: int
    message: str
    user: str | None = None


class Why(Answer, frozen=True):
    waiting: list[Waiting]
    jobs: list[JobAnswer]
    running: list[HolderAnswer]  # what WHO names that is not waiting
    warnings: list[str]
    floor: list[FloorEntry] | None = None  # what request_resources() asks for
    partial: bool = False  # some of the cluster could not be read, or not lately, so more may be waiting


def why_answer(report: Report, who: str | None = None) -> Why:
    """Longest waiting first."""
    snapshot, wording = report.snapshot, wording_of(report.snapshot)
    verdicts, found = list(report.verdicts), Found(frozenset(), (), ())
    if who is not None:
        if not (found := look_up(snapshot, who)):
            raise InputError(f"Nothing that waits or runs is called '{who}'.{_candidates(who, wording)}")
        awaited = with_awaited(snapshot, found.work) - found.work
        verdicts = [verdict for verdict in report.verdicts if verdict.work in found.work]
        verdicts += [verdict for verdict in report.verdicts if verdict.work in awaited]
    waiting = waiting_entries(verdicts, report)
    counts = Counter[str | None]()
    for work in wording.work:
        counts[work.job] += work.count
    shown = {entry.job for entry in waiting} | {job.id for job in found.jobs}
    return Why(
        sorted(waiting, key=lambda entry: -(entry.waiting_seconds or 0)),
        [_job(job, counts[job.id], wording) for job in snapshot.jobs if job.id in shown],
        [
            _holder(holder, wording)
            for holder in found.running
            if not (isinstance(holder, Holder) and holder.kubernetes.stuck)
        ],
        warnings_about(snapshot),
        floor_entries(report) if who is None and snapshot.floor else None,
        snapshot.partial or snapshot.stale,
    )


def _candidates(who: str, wording: Wording) -> str:
    """A scheduler does not know every name that its users do, so without a near spelling, what waits is listed."""
    waiting = list(dict.fromkeys(work.owner.name if work.owner else work.name for work in wording.work if work.count))
    names = waiting + [work.name for work in wording.work] + [job.name or job.id for job in wording.snapshot.jobs]
    if advice := near_spelling(who, names):
        return advice
    return f" What waits is called {words.listed(waiting, most=6)}." if waiting else " Nothing is waiting."


def waiting_entries(verdicts: Sequence[Verdict], report: Report) -> list[Waiting]:
    wording = wording_of(report.snapshot)
    last_reason = {verdict.work: verdict.reason for verdict in report.verdicts}
    describe_holder = cache(lambda holder: _holder(holder, wording))  # the same few are in the way of much work
    return [_waiting(verdict, wording, last_reason, describe_holder) for verdict in verdicts]


def _waiting(
    verdict: Verdict,
    wording: Wording,
    last_reason: dict[int, Reason],
    describe_holder: Callable[[Holder | Reservation], HolderAnswer],
) -> Waiting:
    work, cause = verdict.judged_as or wording.work[verdict.work], verdict.cause
    sentences = [f"Inside {wording.holder(verdict.within)}:"] if verdict.within else []
    sentences += _of_its_owner(work)
    sentences += wording.opening(verdict, work)
    sentences.append(describe(cause, verdict, wording))
    for producer in cause.producers if isinstance(cause, causes.Held) else ():
        if producer in last_reason:
            sentences.append(f"The reason of {wording.work[producer].name} is {last_reason[producer]}.")
    if isinstance(cause, causes.Held) and cause.gang in last_reason:
        sentences.append(f"That group's reason is {last_reason[cause.gang]}.")
    sentences += (
        f"Also {other.reason}: {describe(other, verdict, wording)}" for other in verdict.blockers if _adds(other, cause)
    )
    if verdict.overdue:
        sentences.append(_overdue(cause, work))
    sentences += _of_those_ahead(verdict.ahead, work)
    sentences += wording.remarks(verdict, work)
    # The search is made only for work that is shown in full.
    other = wording.gpu_models.alternative(work) if verdict.funnel or verdict.holders or verdict.remedies else None
    if other:
        sentences.append(
            f"Another model has room for it now, and at least as much memory: {other.model} ({other.gigabytes} GB) "
            f"on {other.node}."
        )
    if verdict.remedies_skipped:
        sentences.append("Ask about it by name for remedies.")
    if work.unmodelled and work.state == "waiting" and not isinstance(cause, causes.Fits):
        sentences.append(f"Not modelled: {say_all(work.unmodelled)}.")
    scheduler_says = work.note if work.state == "waiting" else None
    if scheduler_says and (work.unmodelled or isinstance(cause, causes.Fits | causes.InDoubt)):
        sentences.append(f'The scheduler says: "{scheduler_says}"')
    if (said := work.autoscaler_note) and said.note and (said.refusals or wording.quotes_promises):
        sentences.append(f'{said.autoscaler} says: "{said.note}"')
    return Waiting(
        work.name,
        verdict.count,
        work.resources.numbers(),
        verdict.reason.value,
        " ".join(sentences),
        [describe_remedy(remedy, verdict.count, wording) for remedy in verdict.remedies],
        list(dict.fromkeys(other.reason.value for other in verdict.blockers if other.reason != verdict.reason)),
        work.kind,
        shape(work),
        selector=work.selector.written() or None,
        bundles=_bundles(work) if isinstance(work, Gang) else None,
        strategy=work.strategy.value if isinstance(work, Gang) else None,
        ids=[alias for alias in work.ids[: _IDS_LISTED + 1] if alias != work.name][:_IDS_LISTED] or None,
        job=work.job,
        queue=work.queue,
        group=work.group if isinstance(work, Demand) else None,
        waiting_seconds=work.waiting_seconds,
        uncertain=isinstance(cause, causes.Fits) and cause.uncertain,
        funnel=_funnel(verdict.funnel) if verdict.funnel else None,
        holders=[describe_holder(holder) for holder in verdict.holders] or None,
        scaling=_scaling(verdict, wording),
        starts_in_seconds=verdict.starts_in_seconds,
        overdue=verdict.overdue,
        remedy_records=[remedy_record(remedy, work, wording) for remedy in verdict.remedies] or None,
        owner=work.owner.name if work.owner else None,
        priority=work.priority,
        scheduler_says=scheduler_says,
        doubt=cause.doubt.value if isinstance(cause, causes.InDoubt) else None,
        pools=wording.pools(verdict) or None,
        other_gpu_model=other.model if other else None,
        id=wording.snapshot.identity(work),
        user=job.user if (job := wording.jobs.get(work.job or "")) else None,
        ahead=[entry.name for entry in verdict.ahead] or None,
        unmodelled=list(map(say, work.unmodelled)) if work.unmodelled and work.state == "waiting" else None,
    )


def _bundles(gang: Gang) -> list[Numbers]:
    numbers = {need.resources: need.resources.numbers() for need, _ in gang.members}
    return [dict(numbers[bundle]) for bundle in gang.bundles]


def _of_those_ahead(ahead: Sequence[Work], work: Work) -> list[str]:
    if not ahead:
        return []
    names = [
        entry.name + (f" (priority {entry.priority})" if entry.priority != work.priority else "") for entry in ahead
    ]
    listed = f"{', '.join(names[:4])} and others" if len(names) == MOST_AHEAD_NAMED else words.listed(names)
    return [f"Room that comes free may go first to {listed}."]


def _overdue(cause: causes.Cause, work: Work) -> str:
    if isinstance(cause, causes.Launching):
        return "It is overdue: the node is taking longer than any earlier one of its type."
    return f"It is overdue: these started steadily, but none has for {words.duration(work.stalled_seconds or 0)}."


def _of_its_owner(work: Work) -> list[str]:
    owner = work.owner
    if owner is None or owner.wanted is None or owner.running is None:
        return []
    sentences = [f"{owner.name}: {owner.running:,} of {words.counted(owner.wanted, work.kind)}."]
    if owner.least is not None and owner.running >= owner.least:
        sentences.append(f"The {owner.kind} works meanwhile, with fewer than it wants.")
    return sentences


def _scaling(verdict: Verdict, wording: Wording) -> ScalingAnswer | None:
    if (scaling := verdict.scaling) is None:
        return None
    message = describe_scaling(scaling, verdict, wording.snapshot)
    limit = scaling.limit.setting if scaling.limit else None
    return ScalingAnswer(dict(scaling.launch), message, scaling.usd_per_hour, limit)


def _adds(other: causes.Cause, first: causes.Cause) -> bool:
    """A deadlock or a reservation is the reason that the nodes are full, so saying both adds nothing."""
    return not (Group.CROWDED in other.reason.groups and first.reason in (Reason.DEADLOCK, Reason.RESERVED))


def _funnel(funnel: Funnel) -> FunnelAnswer:
    return FunnelAnswer(
        funnel.seen,
        {_filter(condition): nodes for condition, nodes in funnel.excluded},
        dict(funnel.short),
        funnel.with_room,
        funnel.closest.name if funnel.closest else None,
        funnel.shortfall.numbers(),
    )


def _filter(condition: Filter) -> str:
    match condition:
        case NodeState():
            return condition.value
        case Term():
            return f"selector {condition}"
        case Taint():
            return f"taint {condition}"
        case DomainRule():
            return say(condition.description)
        case _:
            return f"selector {' or '.join(map(str, condition))}"


def _holder(holder: Holder | Reservation, wording: Wording) -> HolderAnswer:
    if isinstance(holder, Holder):
        count, node, held = holder.count, holder.node, holder.resources
    else:
        count, node = 1, words.listed(slot.node for slot in holder.per_node)
        held = Resources.total((slot.resources, 1) for slot in holder.per_node)
    message = wording.holding(holder, held * count, node)
    name = holder.name or str(holder.id)
    return HolderAnswer(
        name, holder.kind, count, node, held.numbers(), message, holder.id, holder.job, holder.age_seconds
    )


def _job(job: Job, waiting: int, wording: Wording) -> JobAnswer:
    master = " but its application master" if job.master_only else ""
    state, message = {
        (False, True): ("waiting", f"is waiting: nothing of it runs{master}"),
        (True, True): ("partly_waiting", f"is partly waiting: {job.running:,} running, {waiting:,} waiting"),
        (True, False): ("running", f"is running, and nothing of it waits: {job.running:,} running"),
        (False, False): ("idle", f"has nothing waiting, and nothing running{master}"),
    }[bool(job.running), bool(waiting)]
    return JobAnswer(job.id, job.name, state, job.running, waiting, f"{wording.job(job.id)} {message}.", job.user)
