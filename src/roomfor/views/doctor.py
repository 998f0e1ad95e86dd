"""The answer to `doctor`."""

from typing import Literal

from roomfor.views.answer import Answer
from roomfor.views.page import Page


class Check(Answer, frozen=True):
    name: str  # reach, rights, versions, clock, state, config or autoscaler
    state: Literal["ok", "warning", "failed", "unknown"]
    message: str  # for a fault, also how to mend it


class Checks(Answer, frozen=True):
    ok: bool  # none has failed
    checks: list[Check]


def checks_text(answer: Checks) -> str:
    page = Page()
    for check in answer.checks:
        first, *rest = check.message.split("\n")
        page.line(f"{check.state:<8} {check.name:<11} {first}")
        for line in rest:
            page.line(f"{'':<21}{line}")
    return str(page)
