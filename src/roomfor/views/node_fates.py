"""Whether each node stays or goes, and why."""

from collections import defaultdict

from roomfor.views import words
from roomfor.views.answer import Answer
from roomfor.views.plan.answer import PlanAnswer


class NodeFate(Answer, frozen=True):
    """An entry of several nodes may have several fates."""

    name: str
    count: int
    stays: bool
    message: str
    reason: str | None = None  # why it stays, as in the `kept` of a plan


def node_fates(plan: PlanAnswer, is_scaled: bool) -> dict[str, list[NodeFate]]:
    going = "due to be removed" if is_scaled else "not needed, but nothing scales this cluster"
    fates: defaultdict[str, list[NodeFate]] = defaultdict(list)
    for removal in plan.removals:
        fates[removal.name].append(NodeFate(removal.name, removal.count, False, going))
    for kept in plan.kept:
        left = f" ({words.duration(kept.seconds_left)} to go)" if kept.seconds_left else ""
        fates[kept.name].append(NodeFate(kept.name, kept.count, True, kept.message + left, kept.reason))
    return dict(fates)


def fates_clause(fates: list[NodeFate]) -> str:
    """busy; or 3 of 5: due to be removed; 2 of 5: held by min_workers."""
    if len(fates) == 1:
        return fates[0].message
    in_all = sum(fate.count for fate in fates)
    return "; ".join(f"{fate.count:,} of {in_all:,}: {fate.message}" for fate in fates)


def fates_sentence(fates: list[NodeFate]) -> str:
    verb = " stays:" if all(fate.stays for fate in fates) else " is" if len(fates) == 1 else ":"
    return f"Node {fates[0].name}{verb} {fates_clause(fates).rstrip('.')}."
