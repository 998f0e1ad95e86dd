"""The answer to `fit`."""

from roomfor.core.reporting.room_for import RoomFor
from roomfor.model.resources import LEAST_LIKELY_MEMORY, MEMORY
from roomfor.model.work import Gang
from roomfor.views import words
from roomfor.views.answer import Answer, Numbers
from roomfor.views.page import Page
from roomfor.views.warnings import warnings_about
from roomfor.views.why.answer import ScalingAnswer, Waiting, waiting_entries
from roomfor.views.why.causes import describe_victims
from roomfor.views.why.schedulers.kueue import describe_offer
from roomfor.views.why.text import add_details, reason_colour
from roomfor.views.why.wording import Wording, shape


class Fit(Answer, frozen=True):
    resources: Numbers
    shape: str
    count: int
    fits_now: int  # without preempting anything. Where the answer is unknown, an upper bound
    where: dict[str, int]
    uncertain: bool
    waiting: list[Waiting]  # the copies that would wait
    warnings: list[str]
    reason: str | None = None  # these four repeat the last of `waiting`
    message: str | None = None
    remedies: list[str] | None = None
    scaling: ScalingAnswer | None = None
    answer: str | None = None  # yes, preempts (yes, by preempting), partly, no or unknown
    victims: list[str] | None = None  # what it would preempt
    admitted: bool | None = None  # by a queue that admits jobs whole, whether or not the nodes have room
    terms: str | None = None  # on which it gets its room or its quota, as a sentence


def fit_answer(room: RoomFor) -> Fit:
    report, work = room.report, room.work
    verdicts = [verdict for verdict in report.verdicts if verdict.reason not in ("fits", "preempting")]
    waiting = waiting_entries(verdicts, report, Wording(report.snapshot))
    last = {name: getattr(waiting[-1], name) for name in ("reason", "message", "remedies", "scaling") if waiting}
    resources, described, count, fits_now = work.resources, shape(work), work.count, room.fits_now
    if isinstance(work, Gang) and work.ticket and len(work.members) == 1:  # copies are its pods
        resources, count = work.bundles[0], len(work.bundles)
        described = words.resources(resources) + (f" with {work.selector}" if work.selector else "")
    elif work.ticket:
        fits_now = min(fits_now, 1)
    victims = [each.name for eviction in room.evictions for each in eviction.victims]
    victims += [each.job.name for each in room.offer.victims] if room.offer else []
    if room.unknown:
        answer = "unknown"
    elif not waiting:
        answer = "preempts" if victims else "yes"
    else:
        answer = "partly" if fits_now or room.evictions else "no"
    return Fit(
        resources.numbers(),
        described,
        count,
        fits_now,
        room.where,
        room.uncertain or room.unknown,
        waiting,
        _warnings(room, answer),
        **last,
        answer=answer,
        victims=victims or None,
        admitted=room.offer is not None if work.ticket and (room.offer or not room.unknown) else None,
        terms=_terms(room),
    )


def _terms(room: RoomFor) -> str | None:
    if room.offer and room.queue:
        checks = room.queue.policy.checks if room.queue.policy else ()
        then = f" It must then pass the admission check {words.listed(checks)}." if checks else ""
        return describe_offer(f"ClusterQueue {room.queue.name}", room.offer) + then
    if room.evictions:
        copies = words.counted(len(room.evictions), "copy")
        return f"At priority {room.work.priority}, {copies} would preempt {describe_victims(room.evictions)}."
    return None


def _warnings(room: RoomFor, answer: str) -> list[str]:
    warnings = warnings_about(room.report.snapshot)
    if 0 < room.work.resources.of(MEMORY) < LEAST_LIKELY_MEMORY:
        warnings.append("Memory without a unit is bytes. For GiB, write it as in memory=16Gi.")
    if room.uncertain:
        warnings.append("Uncertain: some GPUs are shared, and the cluster does not say how much is free on each.")
    if room.ahead and room.fits_now:
        warnings.append(f"{words.counted(room.ahead, 'request')} already waiting may take this room first.")
    if room.work.ticket and answer == "partly":
        warnings.append(f"Kueue admits a job whole. A job of {words.counted(room.fits_now, 'pod')} would start now.")
    return warnings


def fit_headline(fit: Fit) -> str:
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
    page.heading(fit_headline(fit), "yellow" if is_unknown else reason_colour(fit.reason or "fits"))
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
    page.warnings(fit.warnings)
    return str(page)
