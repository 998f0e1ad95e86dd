"""What `request_resources()` asks for, and why the cluster is not that large."""

from roomfor.core.decide import Report
from roomfor.core.explain.floor import floor_reasons
from roomfor.model.reasons import Reason
from roomfor.model.work import Demand
from roomfor.views import words
from roomfor.views.answer import Answer, Numbers
from roomfor.views.why.phrases import say_all
from roomfor.views.why.remedies import describe_limit
from roomfor.views.why.wording import shape


class FloorEntry(Answer, frozen=True):
    resources: Numbers
    count: int
    shape: str
    reason: str  # `fits` once the cluster is this large
    message: str
    caller: str | None = None  # a guess, since Ray does not record it


def floor_entries(report: Report) -> list[FloorEntry]:
    floor = report.snapshot.floor
    return [
        FloorEntry(
            request.resources.numbers(),
            request.count,
            shape(request),
            reason.value,
            _message(report, index, reason),
            request.owner.name if request.owner else None,
        )
        for index, (request, reason) in enumerate(zip(floor, floor_reasons(report.snapshot), strict=True))
    ]


def floor_heading(entry: FloorEntry) -> str:
    caller = f", probably for {entry.caller}" if entry.caller else ""
    return f"request_resources() of {entry.count:,} × {entry.shape}{caller}: {entry.reason}"


def _message(report: Report, index: int, reason: Reason) -> str:
    request, plan = report.snapshot.floor[index], report.plan
    if reason is Reason.FITS:
        return "The cluster is this large. It is a size to hold, whether the nodes are busy or not."
    if reason is Reason.HELD:
        return f"No node is bought for it: {say_all(request.awaiting)}."
    if index in plan.floor_mirrors:
        return "It repeats a placement group that cannot start, so no node is bought for it."
    if reason is Reason.LAUNCHING:
        return "The nodes that will meet it are on their way."
    if unmet := next((unplaced for unplaced in plan.floor_unplaced if unplaced.work == index), None):
        some = f"{unmet.count:,} of {words.counted(request.count, 'request')}"
        if unmet.limit:
            return f"No node is bought for {some}: blocked by {describe_limit(unmet.limit, report.snapshot)}."
        return f"The cluster has no room for {some}, and {_no_type(report, request)}."
    nodes = words.listed(
        words.counted(count, f"{name} node") for name, count in (plan.for_floor or plan.launch).items()
    )
    return (
        f"The cluster is smaller than this. Launching {nodes} would meet it."
        if nodes
        else "The cluster is smaller than this."
    )


def _no_type(report: Report, request: Demand) -> str:
    if not report.snapshot.node_types:
        return "no node type is known that could be launched"
    return f"no {'known ' if report.snapshot.hidden_types else ''}node type holds {shape(request)}"
