"""Nodes whose work would cost less elsewhere, and what keeps those that cannot be emptied."""

from roomfor.core.decide import Report
from roomfor.core.disruption.consolidation import Consolidation, Review
from roomfor.views import words
from roomfor.views.answer import Answer
from roomfor.views.why.wording import Wording

_KEPT_BY = {
    "unnamed": "it holds work that the records do not name",
    "reservation": "it holds a placement group",
    "objects": "it stores objects",
    "young": "its work has only just started",
    "minimum": "min_workers holds it",
    "floor": "the floor (request_resources) holds it",
    "kept": "an operator keeps it",
}


class ConsolidationEntry(Answer, frozen=True):
    node: str
    type: str | None
    saved_usd_per_hour: float
    launch: dict[str, int]
    onto: list[str]  # existing nodes
    work: dict[str, int]  # what would move, by name
    message: str
    blocked_by: str | None = None  # unmovable, unnamed, reservation, objects, minimum, floor or kept


def consolidation_entries(report: Report) -> list[ConsolidationEntry]:
    if not (report.snapshot.holders and report.snapshot.node_types):
        return []
    wording = Wording(report.snapshot)
    return [_entry(each, wording) for each in Review(report.snapshot, report.plan).consolidations()]


def _entry(found: Consolidation, wording: Wording) -> ConsolidationEntry:
    work: dict[str, int] = {}
    for holder in found.holders:
        work[holder.name] = work.get(holder.name, 0) + holder.count
    places = [*(words.counted(count, f"new {name} node") for name, count in found.plan.launch.items()), *found.targets]
    message = f"its work would cost {words.price(found.saved_usd_per_hour)} less on {words.listed(places)}"
    if found.blocker == "unmovable" and found.culprit is not None:
        message += f", but {wording.holder(found.culprit)} may not be moved"
    elif found.blocker is not None:
        message += f", but {_KEPT_BY[found.blocker]}"
    elif not wording.snapshot.consolidate:
        message += ", and can move. To have it moved, set consolidate: true"
    else:
        message += ", and is moved if that lasts"
    return ConsolidationEntry(
        found.node.name,
        found.node.type,
        found.saved_usd_per_hour,
        dict(found.plan.launch),
        list(found.targets),
        work,
        message,
        found.blocker,
    )
