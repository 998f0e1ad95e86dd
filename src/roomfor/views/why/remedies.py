"""Remedies and the prospect of scaling, in words."""

import math
from itertools import starmap

from roomfor.core.explain import changes
from roomfor.core.explain.changes import Remedy
from roomfor.core.explain.verdict import Scaling, Verdict
from roomfor.core.plan.result import Limit
from roomfor.model.holders import Holder
from roomfor.model.reasons import Group
from roomfor.model.snapshot import Snapshot
from roomfor.views import words
from roomfor.views.why.phrases import say
from roomfor.views.why.wording import Wording


def describe_remedy(remedy: Remedy, waiting: int, wording: Wording) -> str:
    part = f" (starts {remedy.starts:,} of {waiting:,})" if remedy.starts < waiting else ""
    if remedy.admits_only:
        part = " (it is then admitted, but the nodes have no room for it now)"
    if remedy.uncertain:
        part += " (if the pool has a machine that suits it, which roomfor cannot see)"
    return (wording.change(remedy.change) or _change(remedy.change, wording)) + part


def _change(change: changes.Change, wording: Wording) -> str:
    match change:
        case changes.Respell(wrong, right):
            return f"ask for '{right}' instead of '{wrong}'"
        case changes.Shrink(resources):
            return f"ask for {words.resources(resources)}, the most that fits now"
        case changes.DropTerm(term):
            return f"drop {term} from its selector"
        case changes.Tolerate(taints):
            return f"tolerate {words.listed(map(str, taints))}"
        case changes.ChangeStrategy(strategy):
            return f"use the {strategy} strategy"
        case changes.Restore(nodes):
            return f"bring {words.listed(node.name for node in nodes)} back into service"
        case changes.RaiseQuotas(by):
            return f"raise {words.listed(f'{quota.name} by {words.resources(more)}' for quota, more in by)}"
        case changes.EaseRule(rule) if rule.eased_by:
            return say(rule.eased_by)
        case changes.End(holders, reservations):
            steps = [f"stop {describe_holders(holders, wording)}"] if holders else []
            steps += [f"remove {words.listed(map(wording.holder, reservations))}"] if reservations else []
            costs = dict.fromkeys(say(holder.stop_cost) for holder in holders if holder.stop_cost)
            costs |= dict.fromkeys(say(reservation.stop_cost) for reservation in reservations if reservation.stop_cost)
            return " and ".join(steps) + (f" ({'; '.join(costs)})" if costs else "")
        case changes.Resize(owner, to):
            return f"set {owner.setting} of {owner.name} to {to:,}"
        case changes.FreeUp(node, resources):
            return f"free {words.resources(resources)} on {node}"
        case changes.AddNodes(node_type, count, listed=False):
            labels = "".join(f", label {key}={value}" for key, value in node_type.labels.items())
            notes = [f"{words.resources(change.overhead)} of that is for daemons"] if change.overhead else []
            notes += [f"pods that are ahead of it may take {change.for_others:,}"] if change.for_others else []
            size = f"{words.resources(node_type.resources)}{labels}"
            return f"add {words.counted(count, 'node')} with at least {size}" + (
                f" ({'; '.join(notes)})" if notes else ""
            )
        case changes.AddNodes(node_type, count, raised=raised):
            price = "" if node_type.price is None else f" ({words.price(node_type.price * count)})"
            added = f"{words.counted(count, f'{node_type.name} node')}{price}"
            return f"raise {words.listed(starmap(_raised, raised))}, which allows {added}" if raised else f"add {added}"
    raise AssertionError(change)


def _raised(limit: Limit, to: float) -> str:
    if limit.setting == "max_usd_per_hour":
        return f"max_usd_per_hour to {math.ceil(round(to * 100, 6)) / 100:.2f}"
    return f"max_workers to {to:.0f}{f' for {limit.type}' if limit.type else ' for the cluster'}"


def describe_holders(holders: tuple[Holder, ...], wording: Wording) -> str:
    on_each_node = (
        f"{words.listed((wording.holder(holder) for holder in holders if holder.node == node), most=8)} on {node}"
        for node in dict.fromkeys(holder.node for holder in holders)
    )
    return words.listed(on_each_node, most=10)


def describe_scaling(scaling: Scaling, verdict: Verdict, snapshot: Snapshot) -> str:
    sentences = []
    if scaling.launch:
        some = "some of " if scaling.limit or 0 < verdict.bought < verdict.count else ""
        nodes = words.listed(words.counted(count, f"{name} node") for name, count in scaling.launch.items())
        price = "" if scaling.usd_per_hour is None else f" ({words.price(scaling.usd_per_hour)})"
        sentences.append(f"Launching {nodes}{price} would start {some}it.")
    if scaling.limit:
        which = f" for {scaling.blocked:,} of {verdict.count:,}" if scaling.blocked < verdict.count else ""
        sentences.append(f"Blocked{which} by {describe_limit(scaling.limit, snapshot)}.")
    if sentences:
        return " ".join(sentences)
    if verdict.reason.groups & (Group.ON_ITS_WAY | Group.TROUBLE):
        return "No launch is needed."
    return f"No {'node type' if Group.NEVER in verdict.reason.groups else 'launch'} would help."


def describe_limit(limit: Limit, snapshot: Snapshot) -> str:
    node_type = next((each for each in snapshot.node_types if each.name == limit.type), None)
    match limit.setting:
        case "max_usd_per_hour":
            return f"the budget, max_usd_per_hour ({words.price(snapshot.max_usd_per_hour or 0)})"
        case "type_max_workers" if node_type:
            return f"max_workers of {node_type.name} ({node_type.max_workers})"
        case "unavailable" if node_type:
            return f"the provider's refusal of {node_type.name}: {str(node_type.unavailable).rstrip('.')}"
        case "avoided":
            return f"a back-off of {limit.type}, since this work did not start on the nodes last bought for it"
        case "paused":
            return "an operator's pause on launches"
        case _:
            return f"the cluster's max_workers ({snapshot.max_workers})"
