"""The form for `fit`."""

import re
from dataclasses import fields

from msgspec.structs import replace

from roomfor.errors import InputError
from roomfor.model.work import Strategy
from roomfor.parsing.slurm_terms import SlurmTerms
from roomfor.views.fit import Fit, fit_colour, fit_headline
from roomfor.web.answers import Answers
from roomfor.web.listing import Address
from roomfor.web.pages.nodes import known_models
from roomfor.web.pages.page import Page
from roomfor.web.readings import Readings
from roomfor.web.rendering import render


def fit_page(readings: Readings, latest: Answers, address: Address) -> Page:
    answer, error = None, None
    try:
        answer = _asked(latest, address) if address.query else None
    except InputError as refusal:
        error = str(refusal)
    if answer is not None and readings.staleness():
        answer = replace(answer, answer="unknown", uncertain=True)
    content = render(
        "fit",
        address=address,
        fit=answer,
        headline=fit_headline(answer) if answer is not None else None,
        colour=fit_colour(answer) if answer is not None else None,
        warnings=latest.besides_pauses(answer.warnings) if answer is not None else [],
        error=error,
        jobs=latest.jobs(),
        queues=[queue.name for queue in latest.report.snapshot.queues if queue.kind != "cohort"],
        models=known_models(latest),
        partitions=[partition.name for partition in latest.report.snapshot.slurm.partitions],
        strategies=[each.value for each in Strategy],
    )
    return Page("Is there room?", content)


def _asked(latest: Answers, address: Address) -> Fit:
    if not (count := address.typed("count") or "1").isdecimal() or len(count) > 10:
        raise InputError(f"Copies is '{count}', but must be a whole number.")
    typed = _of_model(address.typed("resources"), address.typed("model")), address.typed("selector")
    resources, selectors = ([text] if text else [] for text in typed)
    strategy, queue, priority = (address.typed(key) or None for key in ("strategy", "queue", "priority"))
    tolerations = address.typed("tolerate").replace(",", " ").split()
    terms = SlurmTerms(**{field.name: address.typed(field.name) or None for field in fields(SlurmTerms)})
    return latest.fit((resources, int(count), selectors, (), strategy, tolerations, terms), queue, priority)


def _of_model(resources: str, model: str) -> str:
    """GPU=4 becomes GPU=h100:4. With no GPUs typed, one is meant."""
    if not model:
        return resources
    written, changes = re.subn(r"(?i)\bGPU\s*=\s*", lambda _: f"GPU={model}:", resources)
    return written if changes else f"{resources} GPU={model}".strip()
