"""The answer to `fit`."""

from msgspec.structs import asdict

from roomfor.core.explain.causes import Preempting
from roomfor.core.reporting.room_for import RoomFor
from roomfor.model.gpu_models import model_of_resource
from roomfor.model.reasons import Group, Reason
from roomfor.model.resources import CPU
from roomfor.model.snapshot import SchedulerName, Snapshot
from roomfor.model.work import Gang, Work
from roomfor.views import words
from roomfor.views.answer import Answer, Numbers
from roomfor.views.page import Page
from roomfor.views.warnings import warnings_about
from roomfor.views.why.answer import Waiting, waiting_entries
from roomfor.views.why.causes import describe_victims
from roomfor.views.why.schedulers.registry import wording_of
from roomfor.views.why.text import add_details, reason_colour
from roomfor.views.why.wording import shape


class AskWith(Answer, frozen=True):
    """What the job must say to get that model."""

    model: str
    selector: dict[str, str]
    tolerations: list[dict[str, str]]
    resources: Numbers  # that stand for the model
    lines: list[str]  # the same, as the scheduler's users write it


class Fit(Answer, frozen=True):
    resources: Numbers
    shape: str
    count: int
    fits_now: int  # without preempting anything. Where the answer is unknown, an upper bound
    where: dict[str, int]
    uncertain: bool
    waiting: list[Waiting]  # the copies that would wait
    warnings: list[str]
    answer: str | None = None  # yes, preempts (yes, by preempting), partly, after_new_node, no or unknown
    victims: list[str] | None = None  # what it would preempt
    admitted: bool | None = None  # by a queue that admits jobs whole, whether or not the nodes have room
    terms: str | None = None  # on which it gets its room or its quota, as a sentence
    pools: list[str] | None = None  # of a node autoscaler, that would or may add a node for it
    ask_with: AskWith | None = None  # where a model of GPU was asked for

    def __bool__(self) -> bool:
        """Whether all of it would start now."""
        return self.answer in ("yes", "preempts")


def fit_answer(room: RoomFor) -> Fit:
    report, capacity, work = room.report, room.capacity, room.capacity.work
    verdicts = [verdict for verdict in room.verdicts if verdict.reason not in (Reason.FITS, Reason.PREEMPTING)]
    resources, described, count, fits_now = work.resources, shape(work), work.count, capacity.fits_now
    if capacity.as_one_job and isinstance(work, Gang) and len(work.members) == 1:  # the copies are its pods
        resources, count = work.bundles[0], len(work.bundles)
        described = words.resources(resources) + (f" with {work.selector}" if work.selector else "")
    elif capacity.as_one_job:
        fits_now = min(fits_now, 1)
    waiting = waiting_entries(verdicts, report)
    pools, is_sure = _new_nodes_for(waiting)
    if capacity.unknown:
        answer = "unknown"
    elif is_sure:
        answer = "after_new_node"
    elif not fits_now and (pools or any(entry.reason == Reason.UNKNOWN for entry in waiting)):
        answer = "unknown"
    elif not verdicts:
        answer = "preempts" if capacity.victims else "yes"
    else:
        answer = "partly" if fits_now or isinstance(capacity.terms, Preempting) else "no"
    return Fit(
        resources.numbers(),
        described,
        count,
        fits_now,
        capacity.where,
        capacity.uncertain or answer == "unknown",
        waiting,
        warnings_about(report.snapshot) + _warnings(room, answer),
        answer=answer,
        victims=list(capacity.victims) or None,
        admitted=capacity.admitted,
        terms=_terms(room),
        pools=None if capacity.unknown else pools or None,
        ask_with=_ask_with(work, report.snapshot),
    )


def _ask_with(work: Work, snapshot: Snapshot) -> AskWith | None:
    if work.gpu_model is None:
        return None
    need = work.members[0][0]
    return AskWith(
        work.gpu_model,
        work.selector.written(),
        [{name: value for name, value in asdict(toleration).items() if value} for toleration in work.tolerations],
        need.resources.only(lambda name: bool(model_of_resource(name))).numbers(),
        wording_of(snapshot).how_to_ask(need),
    )


def _new_nodes_for(waiting: list[Waiting]) -> tuple[list[str], bool]:
    """The pools that may add a node for all that would wait, and whether they are known to."""
    pools: dict[str, None] = {}
    for entry in waiting:
        wanted = ("adds",) if entry.reason == Reason.NEEDS_NODE else ("launching", "adds", "may_add")
        found = [outcome.pool for outcome in entry.pools or () if outcome.outcome in wanted]
        if not found or Reason.QUOTA in (entry.reason, *entry.blockers):
            return [], False
        pools |= dict.fromkeys(found)
    return list(pools), bool(pools) and all(entry.reason in (Reason.LAUNCHING, Reason.NEEDS_NODE) for entry in waiting)


def _terms(room: RoomFor) -> str | None:
    terms, work = room.capacity.terms, room.capacity.work
    if isinstance(terms, Preempting):
        copies = words.counted(len(terms.evictions), "copy")
        return f"At priority {work.priority}, {copies} would preempt {describe_victims(terms.evictions)}."
    return wording_of(room.report.snapshot).cause(terms, work) if terms else None


def _warnings(room: RoomFor, answer: str) -> list[str]:
    warnings, capacity, work = [], room.capacity, room.capacity.work
    if work.ray.default_cpu and CPU in work.resources and room.report.snapshot.scheduler is SchedulerName.RAY:
        warnings.append("A Ray task takes 1 CPU unless told otherwise, so that is counted. For num_cpus=0, add CPU=0.")
    if capacity.uncertain:
        warnings.append("Uncertain: some GPUs are shared, and the cluster does not say how much is free on each.")
    if capacity.behind:
        warnings.append(
            f"Room is free now, but goes first to {words.counted(capacity.ahead, 'request')} already waiting."
        )
    elif capacity.ahead and (capacity.fits_now or capacity.victims):
        warnings.append(f"{words.counted(capacity.ahead, 'request')} already waiting may take this room first.")
    elif capacity.backlog and any(Group.CROWDED in verdict.reason.groups for verdict in room.verdicts):
        warnings.append(
            f"Room that comes free may go first to {words.counted(capacity.backlog, 'request')} already waiting."
        )
    if capacity.as_one_job and answer == "partly":
        warnings.append(
            f"Kueue admits a job whole. A job of {words.counted(capacity.fits_now, 'pod')} would start now."
        )
    return warnings


def fit_colour(fit: Fit) -> str:
    return (
        "yellow" if fit.answer == "unknown" else reason_colour(fit.waiting[-1].reason if fit.waiting else Reason.FITS)
    )


def fit_headline(fit: Fit) -> str:
    pools = words.listed(fit.pools or (), "or")
    if fit.answer == "after_new_node":
        now = f" There is room now for {fit.fits_now:,} of {fit.count:,}." if fit.fits_now else ""
        return f"After a new node: pool {pools} would grow for {fit.shape}.{now}"
    if fit.answer == "unknown" and pools:
        return f"Not now, but pool {pools} may add a node for {fit.shape}."
    if fit.answer == "unknown":
        return f"Unknown: roomfor cannot tell whether there is room now for {fit.shape}."
    if fit.answer == "preempts":
        return f"Yes, by preempting: {words.counted(fit.count, 'copy')} of {fit.shape} would start."
    if fit.fits_now >= fit.count:
        return f"Yes: there is room now for {words.counted(fit.fits_now, 'copy')} of {fit.shape}."
    if fit.fits_now or fit.answer == "partly":
        return f"Partly: there is room now for {fit.fits_now:,} of {fit.count:,} copies of {fit.shape}."
    return f"No: there is no room now for {fit.shape}."


def fit_text(fit: Fit) -> str:
    page = Page()
    is_unknown = fit.answer == "unknown"
    page.heading(fit_headline(fit), fit_colour(fit))
    if fit.terms:
        page.line(fit.terms, 2)
    if fit.where:
        places = words.listed((f"{count:,} on {node}" for node, count in fit.where.items()), most=8)
        page.line(f"{'As far as can be seen' if is_unknown else 'Where'}: {places}.", 2)
    for entry in fit.waiting:
        if is_unknown:
            page.line(entry.message, 2)
            continue
        subject = "The job" if entry.kind == "workload" else words.counted(entry.count, "copy")
        page.heading(f"{subject} would wait: {entry.reason}", reason_colour(entry.reason))
        add_details(page, entry)
    if fit.ask_with:
        page.heading(f"To get {fit.ask_with.model}, the job needs:")
        for line in fit.ask_with.lines:
            page.line(line, 2)
    page.warnings(fit.warnings)
    return str(page)
