"""Remedies as records, for programs."""

import shlex

from msgspec.structs import replace

from roomfor.core.explain import changes
from roomfor.core.explain.changes import Change, Remedy
from roomfor.model.holders import Holder
from roomfor.model.work import Work
from roomfor.views.answer import Answer
from roomfor.views.why.phrases import say
from roomfor.views.why.wording import Target, Wording


class RemedyRecord(Answer, frozen=True):
    action: str
    targets: list[Target]
    paid_by: str  # requester, others or operator
    starts: int
    admits_only: bool = False  # its queue then admits it, but the nodes have no room for it yet
    usd_per_hour: float | None = None
    command: str | None = None  # for a POSIX shell
    uncertain: bool = False  # it needs a kind of node that an autoscaler may not have


def remedy_record(remedy: Remedy, work: Work, wording: Wording) -> RemedyRecord:
    change = remedy.change
    price = None
    if isinstance(change, changes.AddNodes) and change.type.price is not None:
        price = round(change.type.price * change.count, 6)
    return RemedyRecord(
        change.action,
        wording.targets(change, work) + _targets(change, work, wording),
        change.payer.value,
        remedy.starts,
        remedy.admits_only,
        price,
        " && ".join(map(shlex.join, wording.commands(change, work))) or None,
        remedy.uncertain,
    )


def _targets(change: Change, work: Work, wording: Wording) -> list[Target]:
    match change:
        case changes.Respell(wrong, right):
            return [Target("resource", wrong, to=right)]
        case changes.Shrink(resources):
            return [Target(work.kind, work.name, to=resources.numbers())]
        case changes.ChangeStrategy(strategy):
            return [Target(work.kind, work.name, to=strategy.value)]
        case changes.DropTerm(term):
            return [Target("selector", str(term))]
        case changes.Tolerate(taints):
            return [Target("taint", str(taint)) for taint in taints]
        case changes.EaseRule(rule) if rule.eased_by:
            return [Target(work.kind, work.name, to=say(rule.eased_by))]
        case changes.Resize(owner, to):
            return [Target(owner.kind, owner.name, setting=owner.setting, to=to)]
        case changes.FreeUp(node, resources):
            return [Target("node", node, resources=resources.numbers())]
        case changes.Restore(nodes):
            return [Target("node", node.name) for node in nodes]
        case changes.RaiseQuotas(by):
            raised = ((quota, (more + quota.limit).only(more.__contains__)) for quota, more in by)
            return [Target("quota", quota.name, setting=quota.setting, to=to.numbers()) for quota, to in raised]
        case changes.AddNodes(node_type, count):
            size, labels = node_type.resources.numbers(), dict(node_type.labels) or None
            added = Target("node type", node_type.name if change.listed else None, count, resources=size, labels=labels)
            return [*(Target("limit", limit.type, setting=limit.setting, to=to) for limit, to in change.raised), added]
        case changes.End(holders, reservations, held_back):
            return [
                *(wording.work_target("waiting work", other.name, other.job, other.count) for other in held_back),
                *(_victim(holder, wording) for holder in holders),
                *(
                    wording.work_target(reservation.kind, reservation.name, reservation.job, None, reservation.id)
                    for reservation in reservations
                ),
            ]
    return []


def _victim(holder: Holder, wording: Wording) -> Target:
    target = wording.work_target(holder.kind, holder.name, holder.job, holder.count, holder.id, holder.node)
    owner = holder.owner.name if holder.owner else None
    return replace(target, owner=owner, priority=holder.priority or None, age_seconds=holder.age_seconds)
