"""A cause as one or two sentences: the verdict and its numbers."""

from collections.abc import Sequence

from roomfor.core.admission.allocation import Eviction
from roomfor.core.explain import causes
from roomfor.core.explain.verdict import Verdict
from roomfor.model.nodes import Node
from roomfor.model.queues import Quota
from roomfor.model.resources import ACCELERATOR_TYPE, GPU, NODE_PIN, UNIT, Resources, display_order
from roomfor.model.work import Demand, Gang, Strategy, Trouble, Work
from roomfor.spelling import did_you_mean
from roomfor.views import words
from roomfor.views.why.phrases import say, say_all
from roomfor.views.why.wording import GANGS_OF_PODS, Wording, shape

_NEVER = ", so it can never fit"


def describe(cause: causes.Cause, verdict: Verdict, wording: Wording) -> str:
    work = verdict.judged_as or wording.work[verdict.work]
    if own := wording.cause(cause, work):
        return own
    node, nodes = ("bundle", "bundle") if verdict.within else ("node", wording.nodes)
    awaited = "; and for ".join(map(say, work.awaiting))
    match cause:
        case causes.Starting():
            return f"It has a node and is starting{f': {awaited}' if awaited else ''}."
        case causes.Stuck(trouble):
            return _stuck(trouble)
        case causes.Preempting(evictions):
            return _preempting(evictions, work, wording)
        case causes.Held(producers=producers) if producers and not awaited:
            return f"It waits for the result of {words.listed(wording.work[each].name for each in producers)}."
        case causes.Held(None) if isinstance(work, Demand) and work.state == "waiting":
            return f"It waits for placement group {work.group}, which is not made yet or has been removed."
        case causes.Held(None):
            return f"It waits for {awaited}." if awaited else "It is held back, and not yet offered to the scheduler."
        case causes.Held(int(gang)):
            return f"It waits for its placement group, which needs {shape(wording.work[gang])}."
        case causes.UnknownResource(resource, None, models) if resource.startswith(ACCELERATOR_TYPE):
            others = f" The types here are {words.listed(models)}." if models else ""
            return f"No {nodes} has the accelerator type {resource.removeprefix(ACCELERATOR_TYPE)}.{others}"
        case causes.UnknownResource(resource) if resource.startswith(NODE_PIN):
            address = resource.removeprefix(NODE_PIN)
            return f"It is pinned to the node {address}, which is not in the cluster. Cancel it, or drop the pin."
        case causes.UnknownResource(resource, near):
            return f"No {nodes} has the resource '{resource}'.{did_you_mean(near)}"
        case causes.NoMatchingNode():
            return _no_nodes(wording) if not wording.has_nodes else _no_match(cause, nodes)
        case causes.TooLarge(need, largest, quota):
            bounded = Resources({name: amount for name, amount in need.items() if not quota or name in quota.limit})
            over = sorted(bounded - largest, key=display_order)
            if not over:
                return f"Needs {words.resources(need)} on one {node}, and no {nodes} has all of that together."
            asked, most = (
                words.listed(words.quantity(name, size.of(name)) for name in over) for size in (need, largest)
            )
            if quota:
                return f"Needs {asked}, but {quota.name} allows at most {most} in one request.{_set_by(quota.setting)}"
            never = "" if wording.snapshot.hidden_types or wording.snapshot.partial else _NEVER
            beside = " beside its daemons" if cause.overhead else ""
            return f"Needs {asked} on one {node}, but the largest {nodes} has {most}{beside}{never}."
        case causes.TooFewNodes() if isinstance(work, Gang):
            return _too_few(cause, work, nodes)
        case causes.Unhealthy(ailing):
            return f"Only nodes that are out of service could hold it: {words.listed(map(_ailment, ailing))}."
        case causes.OverQuota(quota, short):
            use = (
                f"{words.amount(name, quota.used.of(name))} of {words.quantity(name, quota.limit[name])}"
                for name in short
            )
            return (
                f"It is over {quota.name}, which has {words.listed(use)} taken{_taken_by(quota, short)}. "
                f"Short by {words.resources(short)}.{_set_by(quota.setting)}"
            )
        case causes.Fits():
            return _fits(cause, work)
        case causes.Launching(starting):
            named = (
                words.listed(other.name for other in starting if other.note == stage) + (f" ({stage})" if stage else "")
                for stage in dict.fromkeys(other.note for other in starting)
            )
            return f"A node that will hold it is on its way: {words.listed(named)}."
        case causes.Reserved(reservations):
            unused = Resources.total((slot.unused, 1) for reservation in reservations for slot in reservation.per_node)
            relevant = Resources({name: unused.of(name) for name in work.resources})
            owners = words.listed(map(wording.holder, reservations))
            return f"It would fit in the {words.resources(relevant)} reserved and left unused by {owners}."
        case causes.Fragmented():
            return _fragmented(cause, work, node)
        case causes.Full(rule=rule) if rule:
            return f"Every {node} with room is ruled out by {say(rule.description)}, until other work ends."
        case causes.Full(short, free, total):
            asked = words.listed(words.quantity(name, work.resources[name]) for name in short)
            left = (f"{words.amount(name, free.of(name))} of {words.quantity(name, total.of(name))}" for name in short)
            outlook = (
                "What holds the rest does not end by itself." if cause.lasting else "It fits once running work ends."
            )
            return f"Needs {asked}, with {words.listed(left)} left for it. {outlook}"
        case causes.InDoubt():
            return _in_doubt(cause, work, wording)
        case causes.NeedsNode(types):
            names = words.listed((node_type.name for node_type in types), "or")
            return f"Needs {shape(work)}. The running nodes could not hold it even when empty, but {names} could."
    raise AssertionError(cause)


def describe_doubted(cause: causes.Cause, work: Work, wording: Wording) -> str:
    """What roomfor's own model gives, without the words that would make it sound sure."""
    if isinstance(cause, causes.Fits):
        return describe_room(cause)
    if isinstance(cause, causes.Preempting):
        return f"At priority {work.priority}, it could preempt {describe_victims(cause.evictions)}."
    return describe(cause, Verdict(0, 1, cause, judged_as=work), wording).replace(_NEVER, "")


def _in_doubt(cause: causes.InDoubt, work: Work, wording: Wording) -> str:
    ours = describe_doubted(cause.ours, work, wording)
    if cause.like:
        return (
            f"{ours} Yet {wording.holder(cause.like)} has been given the like, so roomfor's model is incomplete here."
        )
    if cause.doubt is causes.Doubt.PARTLY_READ:
        return f"{ours} But only a part of the cluster was read, so that may not hold."
    return f"{ours} Yet the scheduler has turned it away. {wording.why_schedulers_differ}"


def _stuck(trouble: Trouble) -> str:
    detail = say(trouble.detail)
    where = f"On {trouble.node}, {detail}" if trouble.node else words.capitalised(detail)
    sentences = [f"{where.rstrip('.')}."]
    if trouble.attempts:
        sentences.append(f"It has failed {words.counted(trouble.attempts, 'time')}.")
    if trouble.calls_waiting:
        calls = words.counted(trouble.calls_waiting, "call")
        sentences.append(f"{calls} {'waits' if trouble.calls_waiting == 1 else 'wait'} for it.")
    if trouble.advice:
        sentences.append(f"What to try: {'; '.join(map(say, trouble.advice))}.")
    return " ".join(sentences)


def _preempting(evictions: Sequence[Eviction], work: Work, wording: Wording) -> str:
    if under_way := [eviction for eviction in evictions if eviction.under_way]:
        victims = words.listed(
            map(wording.holder, dict.fromkeys(victim for eviction in under_way for victim in eviction.victims))
        )
        return f"The scheduler is making room for it on {under_way[0].node}, and it waits for {victims} to end."
    return f"At priority {work.priority}, it gets room by preempting {describe_victims(evictions)}."


def describe_victims(evictions: Sequence[Eviction]) -> str:
    named = (
        f"{holder.kind} {holder.name} (priority {holder.priority}) on {holder.node}"
        for one in evictions
        for holder in one.victims
    )
    return words.listed(named, most=8) or "what other work preempts"


def _taken_by(quota: Quota, short: Resources) -> str:
    parts = [(user.name, held) for user in quota.held_by if (held := user.used.only(short.__contains__))]
    parts.sort(key=lambda part: [-part[1].of(name) for name in short])
    return f", by {words.listed(f'{name} ({words.resources(held)})' for name, held in parts)}" if parts else ""


def _no_nodes(wording: Wording) -> str:
    if wording.snapshot.partial:
        return "No node was read, so roomfor cannot tell whether it fits."
    return f"There is no {wording.nodes} at all."


def _set_by(setting: str | None) -> str:
    return f" That is set by {setting}." if setting else ""


def _no_match(cause: causes.NoMatchingNode, nodes: str) -> str:
    if cause.taints:
        taints = words.listed(map(str, cause.taints), "or")
        return f"Every node that is large enough has a taint that it does not tolerate: {taints}."
    if cause.rule:
        return f"No {nodes} satisfies {say(cause.rule.description)}."
    if not any(cause.need.selectors):
        return f"There is no {nodes} at all."
    sentence = f"No {nodes} matches {' or '.join(map(str, cause.need.selectors))}."
    if cause.term is None:
        return sentence
    if cause.values:
        return f"{sentence} Nodes have {cause.term.key}={words.listed(cause.values, 'or')}."
    return f"{sentence} None has the label '{cause.term.key}'.{did_you_mean(cause.near_key)}"


def _too_few(cause: causes.TooFewNodes, gang: Gang, nodes: str) -> str:
    total, most = words.resources(gang.resources), words.resources(cause.most)
    if gang.strategy is Strategy.STRICT_PACK:
        return f"Each bundle fits, but STRICT_PACK needs {total} on one node, and the largest {nodes} has {most}."
    able = words.counted(cause.nodes, "current node" if nodes == "current node" else "node")
    if gang.kind in GANGS_OF_PODS:
        together = f"Its {len(gang.bundles)} pods start only together"
        return f"{together}. They need {total}, but only {able} could hold one, with {most} in all."
    if gang.strategy is Strategy.STRICT_SPREAD:
        return f"STRICT_SPREAD needs {len(gang.bundles)} different nodes, and only {able} could hold a bundle."
    return f"Each bundle fits, but not all {len(gang.bundles)} together: they need {total}, on {able} with {most}."


def _ailment(node: Node) -> str:
    state = f"{words.resources(node.withdrawn)} withdrawn" if node.usable else node.state
    return f"{node.name} ({state}{f': {node.note}' if node.note else ''})"


def describe_room(cause: causes.Fits) -> str:
    return f"There is room on {words.listed(cause.nodes, most=3)}."


def _fits(cause: causes.Fits, work: Work) -> str:
    room = describe_room(cause)
    if cause.uncertain:
        return f"{room} This is uncertain: the GPUs there are shared, and the free amount may be split over devices."
    if work.unmodelled:
        return f"{room} The scheduler may be obeying {say_all(work.unmodelled)}, which roomfor does not model."
    if work.passed_over:
        return f"{room} The scheduler has passed it over, so it obeys a rule that roomfor does not model."
    return f"{room} The scheduler has not acted yet."


def _fragmented(cause: causes.Fragmented, work: Work, node: str) -> str:
    if cause.resource is None:
        if isinstance(work, Gang) and work.strategy is not Strategy.STRICT_PACK:
            return f"Needs {shape(work)}. Enough is free in total, but not on enough separate nodes."
        return f"Needs {words.resources(cause.need)} on one {node}. Each is free somewhere, but no {node} has them all."
    name, needed = cause.resource, cause.need[cause.resource]
    place = "device" if name == GPU and needed < UNIT else node
    free, most = (words.amount(name, amount) for amount in (cause.free_in_total, cause.most_on_one_node))
    return f"Needs {words.quantity(name, needed)} on one {place}. {free} are free, but at most {most} on any {place}."
