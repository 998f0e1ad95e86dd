"""The answer to `fit`."""

from roomfor.core.decide import RoomFor
from roomfor.model.resources import LEAST_LIKELY_MEMORY, MEMORY
from roomfor.views import words
from roomfor.views.answer import Answer, Numbers
from roomfor.views.page import Page
from roomfor.views.warnings import warnings_about
from roomfor.views.why.answer import ScalingAnswer, Waiting, waiting_entries
from roomfor.views.why.text import add_details, reason_colour
from roomfor.views.why.wording import Wording, shape


class Fit(Answer, frozen=True):
    resources: Numbers
    shape: str
    count: int
    fits_now: int
    where: dict[str, int]
    uncertain: bool
    waiting: list[Waiting]  # the copies that would wait
    warnings: list[str]
    reason: str | None = None  # these four repeat the last of `waiting`
    message: str | None = None
    remedies: list[str] | None = None
    scaling: ScalingAnswer | None = None


def fit_answer(room: RoomFor) -> Fit:
    report, work = room.report, room.work
    verdicts = [verdict for verdict in report.verdicts if verdict.reason != "fits"]
    waiting = waiting_entries(verdicts, report, Wording(report.snapshot))
    warnings = warnings_about(report.snapshot)
    if 0 < work.resources.of(MEMORY) < LEAST_LIKELY_MEMORY:
        warnings.append("Memory without a unit is bytes. For GiB, write it as in memory=16Gi.")
    if room.uncertain:
        warnings.append("Uncertain: some GPUs are shared, and the cluster does not say how much is free on each.")
    if room.ahead and room.fits_now:
        warnings.append(f"{words.counted(room.ahead, 'request')} already waiting may take this room first.")
    last = {name: getattr(waiting[-1], name) for name in ("reason", "message", "remedies", "scaling") if waiting}
    numbers = work.resources.numbers()
    return Fit(numbers, shape(work), work.count, room.fits_now, room.where, room.uncertain, waiting, warnings, **last)


def fit_headline(fit: Fit) -> str:
    if fit.fits_now >= fit.count:
        return f"Yes: there is room now for {words.counted(fit.fits_now, 'copy')} of {fit.shape}."
    if fit.fits_now:
        return f"Partly: there is room now for {fit.fits_now:,} of {fit.count:,} copies of {fit.shape}."
    return f"No: there is no room now for {fit.shape}."


def fit_text(fit: Fit) -> str:
    page = Page()
    page.heading(fit_headline(fit), reason_colour(fit.reason or "fits"))
    if fit.where:
        page.line(f"Where: {words.listed((f'{count:,} on {node}' for node, count in fit.where.items()), most=8)}.", 2)
    for entry in fit.waiting:
        page.heading(f"{words.counted(entry.count, 'copy')} would wait: {entry.reason}", reason_colour(entry.reason))
        add_details(page, entry)
    page.warnings(fit.warnings)
    return str(page)
