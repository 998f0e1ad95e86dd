"""Each command's whole answer as plain text, for a program that prints it."""

import click

from roomfor.core.reporting.selection import Selection
from roomfor.model.snapshot import Snapshot
from roomfor.views.answer import Answer
from roomfor.views.cost import Cost, cost_text
from roomfor.views.fit import Fit, fit_text
from roomfor.views.inquiry import Inquiry, inquiry_text
from roomfor.views.jobs import Jobs, jobs_text
from roomfor.views.plan.answer import PlanAnswer
from roomfor.views.plan.text import plan_text
from roomfor.views.queues.answer import Queues
from roomfor.views.queues.text import queues_text
from roomfor.views.status.answer import Status
from roomfor.views.status.text import status_text


def text_of(answer: Answer) -> str | None:
    """None for a part of an answer."""
    match answer:
        case Status():
            text = status_text(answer)
        case Inquiry():
            text = inquiry_text(answer, None, Selection(Snapshot()))
        case Fit():
            text = fit_text(answer)
        case PlanAnswer():
            text = plan_text(answer)
        case Queues():
            text = queues_text(answer)
        case Jobs():
            text = jobs_text(answer)
        case Cost():
            text = cost_text(answer)
        case _:
            return None
    return click.unstyle(text)
