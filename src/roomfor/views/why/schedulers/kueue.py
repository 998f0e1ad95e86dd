"""Why a queue has not admitted a job, and what would change that, in words."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from roomfor.core.explain import causes
from roomfor.core.explain import verdict as changes
from roomfor.core.schedulers.kueue.flavor_assigner import Offer, Refusal, Shortfall, doubts_about
from roomfor.model.resources import Resources
from roomfor.model.work import Work
from roomfor.spelling import did_you_mean
from roomfor.views import words
from roomfor.views.why.wording import Wording

TicketCause = causes.NoQueue | causes.ShortOfShare | causes.Behind | causes.Admissible

_FLAVORS_NAMED = 3


def describe_ticket(cause: TicketCause, work: Work, wording: Wording) -> str:
    match cause:
        case causes.NoQueue():
            return _no_queue(cause, work)
        case causes.BeyondShare(turn, refusal):
            return _beyond(turn, refusal)
        case causes.ShortOfShare():
            return _short(cause)
        case causes.Behind(turn, head):
            title = wording.job(head.job) if head.job else head.name
            if cause.elsewhere:
                return f"The quota that it would borrow is kept for {title}, which waits at the head of another queue."
            return (
                f"It is number {turn.position:,} of {turn.of:,} in {_title(turn)}, which is StrictFIFO. "
                f"No job may pass {title}, which is at the head and cannot be admitted."
            )
        case causes.Admissible():
            return _admissible(cause)


def remarks_on_ticket(cause: causes.Cause, work: Work) -> list[str]:
    """What follows the causes. Kueue is quoted where roomfor does not know better."""
    sentences = []
    if work.ticket and work.ticket.evicted:
        sentences.append(f'It was admitted before, and evicted: "{work.ticket.evicted.rstrip(".")}".')
    policy = cause.turn.queue.policy if isinstance(cause, causes.ShortOfShare | causes.Behind) else None
    if policy and policy.unmodelled:
        sentences.append(f"Not modelled: {words.listed(policy.unmodelled)}.")
    if work.note and (isinstance(cause, causes.Admissible) or (policy and policy.unmodelled)):
        sentences.append(f'Kueue says: "{work.note.rstrip(".")}".')
    return sentences


def describe_queue_change(change: changes.QueueChange, wording: Wording) -> str:
    match change:
        case changes.EndJobs(jobs, waiting):
            names = [job.name for job in jobs] + [wording.job(each.job) if each.job else each.name for each in waiting]
            return f"delete or deactivate {words.listed(names, most=8)}"
        case changes.RaiseFlavors(queue, setting, to):
            field = "nominalQuota" if setting == "nominal" else "borrowingLimit"
            amounts = words.listed(f"{words.resources(limits)} in flavor {flavor}" for flavor, limits in to)
            return f"raise the {field} of ClusterQueue {queue} to {amounts}"
        case changes.RelaxOrder(queue):
            return f"set the queueingStrategy of ClusterQueue {queue} to BestEffortFIFO"
        case changes.Requeue(queue):
            return f"set its label kueue.x-k8s.io/queue-name to {queue.partition('/')[2]}"
        case changes.OpenQueue(queue):
            return str(queue.opened_by)
        case changes.Activate():
            return "set spec.active of its Workload to true"
        case changes.FewerPods(count):
            return f"submit it with {words.counted(count, 'pod')}"


def _title(turn: causes.Turn) -> str:
    return f"{turn.queue.kind or 'queue'} {turn.queue.name}"


def _no_queue(cause: causes.NoQueue, work: Work) -> str:
    if cause.closed:
        return f"Kueue does not consider it, since {cause.closed.closed}."
    if not cause.missing or work.ticket is None:
        return "Its Workload is deactivated (spec.active is false), so Kueue does not consider it."
    namespace, _, name = work.ticket.queue.partition("/")
    near = did_you_mean(cause.near and cause.near.partition("/")[2])
    named = f"the LocalQueue '{name}', which does not exist in {namespace}" if name else "no LocalQueue"
    return f"It names {named}.{near}"


def _beyond(turn: causes.Turn, refusal: Refusal) -> str:
    if refusal.uncovered:
        return f"It asks for {refusal.uncovered}, for which {_title(turn)} has no quota in any flavor."
    if not refusal.shortfalls:
        return f"It may use no flavor of {_title(turn)}: {_excluded(refusal)}."
    lasting = [each for each in refusal.shortfalls if each.is_lasting][:_FLAVORS_NAMED]
    bounds = words.listed(
        f"{words.amount(each.resource, each.potential)} of the {words.quantity(each.resource, each.needed)} "
        f"that it needs in flavor {each.flavor}"
        for each in lasting
    )
    cohort = f", with all that it may borrow in the cohort {turn.queue.parent}," if turn.queue.parent else ""
    others = f" Other flavors are ruled out: {_excluded(refusal)}." if refusal.excluded else ""
    return f"It can never be admitted: {_title(turn)}{cohort} has at most {bounds}.{others}"


def _excluded(refusal: Refusal) -> str:
    return words.listed(
        f"{flavor} has the taint {taint}" if taint else f"{flavor} does not match its selector"
        for flavor, taint in refusal.excluded
    )


def _short(cause: causes.ShortOfShare) -> str:
    turn = cause.turn
    sentences = [f"{_title(turn)} is short by {_shortage(cause.refusal.shortfalls, cause.borrowers)}"]
    if turn.of > 1 and not (turn.position > 1 and turn.queue.policy and turn.queue.policy.strict):
        sentences.append(f"It is number {turn.position:,} of {turn.of:,} in the queue.")
    policy = turn.queue.policy
    if policy and not policy.unmodelled:
        is_off = policy.within == policy.reclaim == "never"
        sentences.append("The queue never preempts." if is_off else "Preempting what it may would not admit it.")
    return " ".join(sentences)


@lru_cache(maxsize=8192)  # jobs of one size in one queue lack the same
def _shortage(shortfalls: tuple[Shortfall, ...], borrowers: tuple[tuple[str, Resources], ...]) -> str:
    flavors: defaultdict[str, dict[str, Shortfall]] = defaultdict(dict)
    for each in shortfalls:  # of several pod sets, the last needs the most
        flavors[each.flavor][each.resource] = each
    in_each = [list(short.values()) for short in flavors.values()]
    possible = [short for short in in_each if not any(each.is_lasting for each in short)]
    lacks = words.listed([_lack(short) for short in (possible or in_each)[:_FLAVORS_NAMED]], "or")
    if not borrowers:
        return f"{lacks}."
    borrowed = words.listed([f"{name} has borrowed {words.resources(held)}" for name, held in borrowers])
    if any(all(each.needed <= each.own_unused for each in short) for short in possible):
        return f"{lacks}. That is within its own quota, but {borrowed}."
    return f"{lacks}. In its cohort, {borrowed}."


def _lack(short: Sequence[Shortfall]) -> str:
    lacking = words.resources(Resources({each.resource: each.needed - each.available for each in short}))
    free = words.listed(
        f"{words.amount(each.resource, max(each.available, 0))} of {words.quantity(each.resource, each.needed)}"
        for each in short
    )
    return f"{lacking} in flavor {short[0].flavor} (it can get {free})"


def _admissible(cause: causes.Admissible) -> str:
    turn, offer = cause.turn, cause.offer
    if isinstance(cause, causes.AdmissibleInDoubt):
        if doubts := doubts_about(turn.queue, offer):
            return f"Whether {_title(turn)} admits it depends on {words.listed(doubts)}, which is not modelled."
        return f"The quota that {_title(turn)} has for it goes to a job that would preempt it."
    sentence = describe_offer(_title(turn), offer)
    checks = turn.queue.policy.checks if turn.queue.policy else ()
    return sentence + (f" It must then pass the admission check {words.listed(checks)}." if checks else "")


def describe_offer(queue: str, offer: Offer) -> str:
    names = dict.fromkeys(flavor.name for given in offer.flavors for flavor in given)
    terms = f" in flavor {words.listed(names)}" if names else ""
    if offer.counts:
        terms += f", with {words.counted(sum(offer.counts), 'pod')}"
    if offer.victims:
        victims = (f"{each.job.name} (priority {each.job.priority}, in {each.account.name})" for each in offer.victims)
        return f"{queue} admits it{terms}, by preempting {words.listed(victims, most=8)}."
    return f"{queue} has quota for it{terms}{', by borrowing' if offer.borrows else ''}."
