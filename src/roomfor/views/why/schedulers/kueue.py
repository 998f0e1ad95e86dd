"""Kueue's wording: why it has not admitted a Workload, and what would change that."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from roomfor.core.explain.causes import Cause, Fits, InDoubt
from roomfor.core.explain.changes import Change
from roomfor.core.explain.verdict import Verdict
from roomfor.core.schedulers.kueue import causes
from roomfor.core.schedulers.kueue.explain import ADMITTED_JOB
from roomfor.core.schedulers.kueue.flavor_assigner import Inadmissible, Shortfall
from roomfor.model.constraints import Taint
from roomfor.model.facts import Fact
from roomfor.model.holders import Holder, Reservation
from roomfor.model.kueue import CLUSTER_QUEUE, MULTIKUEUE, PROVISIONING
from roomfor.model.resources import Resources
from roomfor.model.work import Work
from roomfor.spelling import did_you_mean
from roomfor.views import words
from roomfor.views.why.phrases import say, say_all
from roomfor.views.why.schedulers.kubernetes import KubeWording, all_or_none, quantity
from roomfor.views.why.wording import Command, Target

_FLAVORS_NAMED = 3
_GROUP = "kueue.x-k8s.io"
_QUEUE_LABEL = f"{_GROUP}/queue-name"
_EFFECTS_OF_CHECKS: dict[str | None, str] = {
    PROVISIONING: " (which asks for nodes, so today's do not decide)",
    MULTIKUEUE: " (which sends it to another cluster, so the nodes here do not decide)",
}
_API_NAMES = {"nominal": "nominalQuota", "borrowing_limit": "borrowingLimit"}


class KueueWording(KubeWording):
    def cause(self, cause: Cause, work: Work) -> str | None:
        match cause:
            case causes.NotConsidered():
                return _not_considered(cause, work)
            case causes.ExceedsQuota():
                return _exceeds(cause)
            case causes.InsufficientQuota():
                return _insufficient(cause)
            case causes.NoDomain():
                return _no_domain(cause)
            case causes.AdmissionInDoubt():
                return (
                    f"Whether {_title(cause)} admits it depends on {say_all(cause.doubts)}, which roomfor cannot tell."
                )
            case causes.BehindHead(elsewhere=True):
                head = self._title(cause.head)
                return f"The quota that it would borrow is kept for {head}, which waits at the head of another queue."
            case causes.BehindHead():
                return (
                    f"It is number {cause.position:,} of {cause.length:,} in {_title(cause)}, which is StrictFIFO. "
                    f"No job may pass {self._title(cause.head)}, which is at the head and cannot be admitted."
                )
            case causes.Admissible():
                return _admissible(cause)
            case InDoubt(causes.Admissible() as ours):
                return (
                    f"By roomfor's count, {_admissible(ours)} Yet Kueue has turned it away, and tries again only when "
                    "a job of its cohort ends or a queue changes. To have it tried now, set spec.active of its "
                    "Workload to false, and back to true."
                )
        return super().cause(cause, work)

    def change(self, change: Change) -> str | None:
        match change:
            case causes.Deactivate(admitted, pending):
                names = [*(workload.name for workload in admitted), *map(self._title, pending)]
                return f"delete or deactivate {words.listed(names, most=8)}"
            case causes.RaiseFlavorQuota(queue, setting, to):
                amounts = words.listed(f"{words.resources(limits)} in flavor {flavor}" for flavor, limits in to)
                return f"raise the {_API_NAMES[setting]} of ClusterQueue {queue.name} to {amounts}"
            case causes.UseBestEffortFifo(name):
                return f"set the queueingStrategy of ClusterQueue {name} to BestEffortFIFO"
            case causes.ChangeQueue(name):
                return f"set its label {_QUEUE_LABEL} to {name.partition('/')[2]}"
            case causes.OpenQueue(queue) if queue.kueue.opened_by:
                return say(queue.kueue.opened_by)
            case causes.Activate():
                return "set spec.active of its Workload to true"
            case causes.FewerPods(count):
                return f"submit it with {words.counted(count, 'pod')}"
            case causes.PreferLevel(level):
                return f"submit it with {level} as its preferred topology, not its required one"
        return super().change(change)

    def targets(self, change: Change, work: Work) -> list[Target]:
        match change:
            case causes.Deactivate(admitted, pending):
                targets = [
                    self.work_target(ADMITTED_JOB, workload.name, workload.job, key=workload.id)
                    for workload in admitted
                ]
                return targets + [
                    self.work_target(entry.kind, entry.name, entry.job, key=_id(entry)) for entry in pending
                ]
            case causes.RaiseFlavorQuota(queue, setting, to):
                return [
                    Target(CLUSTER_QUEUE, queue.name, id=flavor, setting=_API_NAMES[setting], to=limits.numbers())
                    for flavor, limits in to
                ]
            case causes.UseBestEffortFifo(name):
                return [Target(CLUSTER_QUEUE, name, setting="queueingStrategy", to="BestEffortFIFO")]
            case causes.OpenQueue(queue):
                return [Target(queue.kind or "queue", queue.name)]
            case causes.ChangeQueue(name):
                return [Target(work.kind, work.name, setting=_QUEUE_LABEL, to=name.partition("/")[2])]
            case causes.Activate():
                return [Target(work.kind, work.name, id=_id(work), setting="spec.active", to=True)]
            case causes.FewerPods(count):
                return [Target(work.kind, work.name, to=count)]
            case causes.PreferLevel(level):
                return [Target(work.kind, work.name, setting=f"{_GROUP}/podset-preferred-topology", to=level)]
        return super().targets(change, work)

    def commands(self, change: Change, work: Work) -> list[Command]:
        match change:
            case causes.Deactivate(admitted, pending):
                names = [*(workload.id for workload in admitted), *map(_id, pending)]
                steps = [self.patch(f"workloads.{_GROUP}", name or "", {"active": False}) for name in names]
            case causes.Activate():
                steps = [self.patch(f"workloads.{_GROUP}", _id(work) or "", {"active": True})]
            case causes.UseBestEffortFifo(name):
                steps = [self.patch(f"clusterqueues.{_GROUP}", name, {"queueingStrategy": "BestEffortFIFO"}, False)]
            case causes.OpenQueue(queue) if queue.closed and queue.closed.code == "stopped":
                is_local = queue.kind != CLUSTER_QUEUE
                steps = [self.patch(f"{queue.kind}s.{_GROUP}", queue.name, {"stopPolicy": "None"}, is_local)]
            case causes.RaiseFlavorQuota():
                steps = [self._raising_flavors(change)]
            case _:
                return super().commands(change, work)
        return all_or_none(steps)

    def _raising_flavors(self, change: causes.RaiseFlavorQuota) -> Command | None:
        """Quotas are in lists, so the patch goes by position, and fails if another name stands there by now."""
        flavors, operations = change.queue.kueue.flavors, []
        for name, limits in change.to:
            flavor = next(flavor for flavor in flavors if flavor.name == name)
            position = [other for other in flavors if other.group == flavor.group].index(flavor)
            path = f"/spec/resourceGroups/{flavor.group}/flavors/{position}"
            operations.append({"op": "test", "path": f"{path}/name", "value": name})
            if not dict(flavor.keys).keys() >= limits.keys():
                return None
            for position, (resource, key) in enumerate(flavor.keys):
                if resource in limits:
                    entry, value = f"{path}/resources/{position}", quantity(resource, limits[resource])
                    operations.append({"op": "test", "path": f"{entry}/name", "value": key})
                    operations.append({"op": "add", "path": f"{entry}/{_API_NAMES[change.setting]}", "value": value})
        arguments = "--type=json", "-p", json.dumps(operations)
        return self.kubectl("patch", f"clusterqueues.{_GROUP}", change.queue.name, *arguments, namespaced=False)

    def opening(self, verdict: Verdict, work: Work) -> list[str]:
        if not work.kueue.admitted_by or isinstance(verdict.cause, Fits):
            return []
        admission = "has the quota to admit it" if verdict.judged_as else "had the quota and admitted it"
        return [f"ClusterQueue {work.kueue.admitted_by} {admission}, but it does not fit the nodes."]

    def remarks(self, verdict: Verdict, work: Work) -> list[str]:
        """Kueue is quoted where roomfor does not know better."""
        cause, workload, sentences = verdict.cause, work.kueue.workload, []
        if workload and workload.evicted:
            sentences.append(f'It was admitted before, and evicted: "{workload.evicted.rstrip(".")}".')
        unmodelled = cause.policy.unmodelled if isinstance(cause, causes.InsufficientQuota | causes.BehindHead) else ()
        if unmodelled:
            sentences.append(f"Not modelled: {say_all(unmodelled)}.")
        if work.note and (isinstance(cause, causes.Admissible | causes.AdmissionInDoubt | InDoubt) or unmodelled):
            sentences.append(f'Kueue says: "{work.note.rstrip(".")}".')
        return sentences

    def holding(self, holder: Holder | Reservation, held: Resources, place: str) -> str:
        if holder.kind == ADMITTED_JOB:
            return f"{holder.name}: {words.resources(held)} in ClusterQueue {place}"
        return super().holding(holder, held, place)

    def _title(self, work: Work) -> str:
        return self.job(work.job) if work.job else work.name


def _id(work: Work) -> str | None:
    """Of its Workload, as NAMESPACE/NAME."""
    return work.ids[0] if work.ids else None


def _title(cause: causes.InQueue) -> str:
    return f"{cause.queue.kind or 'queue'} {cause.queue.name}"


def _not_considered(cause: causes.NotConsidered, work: Work) -> str:
    if cause.closed and cause.closed.closed:
        return f"Kueue does not consider it, since {say(cause.closed.closed)}."
    if not cause.missing or work.kueue.workload is None:
        return "Its Workload is deactivated (spec.active is false), so Kueue does not consider it."
    namespace, _, name = work.kueue.workload.queue.partition("/")
    near = did_you_mean(cause.near and cause.near.partition("/")[2])
    named = f"the LocalQueue '{name}', which does not exist in {namespace}" if name else "no LocalQueue"
    return f"It names {named}.{near}"


def _exceeds(cause: causes.ExceedsQuota) -> str:
    inadmissible = cause.inadmissible
    if inadmissible.uncovered:
        return (
            f"It asks for {inadmissible.uncovered}, for which {_title(cause)} has no quota in any flavor. "
            "Nothing shows that Kueue is configured to ignore that."
        )
    if not inadmissible.shortfalls:
        return f"It may use no flavor of {_title(cause)}: {_excluded(inadmissible)}."
    lasting = [shortfall for shortfall in inadmissible.shortfalls if shortfall.is_lasting][:_FLAVORS_NAMED]
    bounds = words.listed(
        f"{_part(short.potential, short, 'the ')} that it needs in flavor {short.flavor}" for short in lasting
    )
    cohort = f", with all that it may borrow in the cohort {cause.queue.parent}," if cause.queue.parent else ""
    others = f" Other flavors are ruled out: {_excluded(inadmissible)}." if inadmissible.excluded else ""
    return f"It can never be admitted: {_title(cause)}{cohort} has at most {bounds}.{others}"


def _excluded(inadmissible: Inadmissible) -> str:
    def described(obstacle: Taint | Fact | None) -> str:
        if isinstance(obstacle, Fact):
            return say(obstacle)
        return f"has the taint {obstacle}" if obstacle else "does not match its selector"

    return words.listed(f"{flavor} {described(obstacle)}" for flavor, obstacle in inadmissible.excluded)


def _no_domain(cause: causes.NoDomain) -> str:
    misfit = cause.misfit
    within = f" within one {misfit.level}" if misfit.level else ""
    needs = (
        f"Kueue admits it only once it can place {words.counted(misfit.pods, 'pod')}{within} in flavor {misfit.flavor}."
    )
    room = "Even with nothing running, there is room" if misfit.is_lasting else "There is room"
    if not misfit.best:
        return f"{needs} {room} for {misfit.most:,}."
    return f"{needs} {room} for {misfit.in_all:,} in all, and for at most {misfit.most:,} in one ({misfit.best})."


def _insufficient(cause: causes.InsufficientQuota) -> str:
    sentences = [f"{_title(cause)} is short by {_shortage(cause.inadmissible.shortfalls, cause.borrowers)}"]
    policy = cause.policy
    if cause.length > 1 and not (cause.position > 1 and policy.strict_fifo):
        sentences.append(f"It is number {cause.position:,} of {cause.length:,} in the queue.")
    if not policy.unmodelled:
        rule = "fair sharing allows" if policy.configuration.fair_sharing else "it may"
        sentences.append(
            "The queue never preempts." if policy.never_preempts else f"Preempting what {rule} would not admit it."
        )
    return " ".join(sentences)


@lru_cache(maxsize=8192)  # jobs of one size in one queue lack the same
def _shortage(shortfalls: tuple[Shortfall, ...], borrowers: tuple[tuple[str, Resources], ...]) -> str:
    flavors: defaultdict[str, dict[str, Shortfall]] = defaultdict(dict)
    for shortfall in shortfalls:  # of several pod sets, the last needs the most
        flavors[shortfall.flavor][shortfall.resource] = shortfall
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
    lacking = words.resources(
        Resources({shortfall.resource: shortfall.needed - shortfall.available for shortfall in short})
    )
    free = words.listed(_part(max(shortfall.available, 0), shortfall) for shortfall in short)
    return f"{lacking} in flavor {short[0].flavor} (it can get {free})"


def _part(amount: int, short: Shortfall, article: str = "") -> str:
    """2 of 4 GPU."""
    return f"{words.amount(short.resource, amount)} of {article}{words.quantity(short.resource, short.needed)}"


def _admissible(cause: causes.Admissible) -> str:
    queue, assignment = _title(cause), cause.assignment
    if isinstance(cause, causes.PreemptedAtOnce):
        return f"The quota that {queue} has for it goes to a job that would preempt it."
    names = dict.fromkeys(flavor.name for flavors in assignment.flavors for flavor in flavors)
    terms = f" in flavor {words.listed(names)}" if names else ""
    if assignment.counts:
        terms += f", with {words.counted(sum(assignment.counts), 'pod')}"
    checks = [f"{name}{_EFFECTS_OF_CHECKS.get(controller, '')}" for name, controller in cause.checks.items()]
    then = f" It must then pass the admission check {words.listed(checks)}." if checks else ""
    if not assignment.targets:
        return f"{queue} has quota for it{terms}{', by borrowing' if assignment.borrowing else ''}.{then}"
    targets = (f"{job.name} (priority {job.priority}, in {its_queue.name})" for its_queue, job, _ in assignment.targets)
    return f"{queue} admits it{terms}, by preempting {words.listed(targets, most=8)}.{then}"
