"""The templates, with the words and links that they share."""

import time
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import jinja2
from markupsafe import Markup

from roomfor.core.reporting.gpu_models import UNKNOWN_MODEL
from roomfor.model.resources import CPU, GPU, MEMORY
from roomfor.views import cost, histograms, inquiry, words
from roomfor.views.machine.measured import measured_text
from roomfor.views.plan.text import purposes
from roomfor.views.status.text import fraction
from roomfor.views.why.text import exclusion, reason_colour
from roomfor.web.links import job_link, linked
from roomfor.web.listing import link
from roomfor.web.times import absolute, clock, zoned

MAIN_RESOURCES = (CPU, GPU, MEMORY)


def _with_zeros(numbers: Mapping[str, float], present: Iterable[str]) -> str:
    """Having no GPU free is what a reader came to learn, so it is said."""
    zeros = {name: 0 for name in MAIN_RESOURCES if name in present}
    return words.shown_resources(zeros | {name: number for name, number in numbers.items() if number})


def _with_queues_linked(sentence: str, names: Iterable[str]) -> Markup:
    return linked(sentence, {name: link("/queues", name=name) for name in names})


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "resources": lambda numbers: words.shown_resources({name: n for name, n in numbers.items() if n}),
    "with_zeros": _with_zeros,
    "amount": lambda number, resource: words.shown_amount(resource, number),
    "duration": lambda seconds: "–" if seconds is None else words.duration(seconds),
    "price": words.price,
    "dollars": cost.dollars,
    "spent": cost.spent,
    "hours": cost.hours,
    "counted": words.counted,
    "number": words.number,
    "clock": clock,
    "zoned": zoned,
    "with_links": linked,
    "with_queues_linked": _with_queues_linked,
    "absolute": absolute,
    "exclusion": exclusion,
    "colour": reason_colour,
    "purposes": purposes,
    "measured": measured_text,
    "past_title": inquiry.past_title,
    "sentence": words.capitalised,
}
_templates.globals |= {
    "bars": histograms.bars,
    "fraction": fraction,
    "link": link,
    "job_link": job_link,
    "unknown_model": UNKNOWN_MODEL,
    "server_zone": partial(time.strftime, "%Z"),
}


def render(template: str, /, **context: object) -> str:
    return _templates.get_template(f"{template}.html").render(context)


def notice(title: str, message: str, *, offers_history: bool = False) -> str:
    return render("notice", title=title, message=message, offers_history=offers_history)
