"""A request that a user describes, as the cluster would see it once it was submitted."""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from roomfor.core.admission.queues import all_queues, find_queue
from roomfor.errors import InputError
from roomfor.model.queues import Defaults, Queue
from roomfor.model.resources import CPU, GPU, ONE_POD, Resources, is_bytes
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, PodSet, PriorityClass, Ticket, Work
from roomfor.spelling import near_spelling

_HIGHEST_PRIORITY = 2**31 - 1
_MOST_PODS = 100_000


def in_queue(work: Work, name: str | None, snapshot: Snapshot, priority: str | int | None = None) -> Work:
    """With no queue named, only what holds for every queue is applied. `priority` is a number or a class's name."""
    work = _resized(work, lambda each: _renamed(each, snapshot))
    if priority is not None or _runs_pods(snapshot):
        rank = _priority(priority, snapshot)
        # The scheduler preempts nothing to free a claimed device, whose class has no slash in its name.
        claims_gpus = GPU in work.resources and any("/" not in alias for alias, _ in snapshot.aliases)
        work = replace(work, priority=rank.value, preempts=rank.preempts and not claims_gpus)
    if name is None:
        roots = [queue for queue in snapshot.queues if queue.parent is None]
        if len(roots) != 1 or len(snapshot.queues) == 1 or roots[0].kind:
            return work
        return replace(_resized(work, lambda each: _counted(each, roots[0]) or each), quotas=roots[0].quotas)
    queues = all_queues(snapshot)
    queue = find_queue(name, queues.values())
    if queue.kind == "cohort":
        members = ", ".join(each.name for each in queues.values() if each.parent == queue.name)
        raise InputError(
            f"'{queue.name}' is a cohort, to which no job is submitted. Name one of its queues: {members}."
        )
    if queue.policy or queue.kind == "LocalQueue":
        return _with_ticket(replace(work, priority=0) if priority is None else work, queue, queues)
    asked = set(work.selector.terms)
    share = next((each for each in queue.shares if set(each.selector.terms) <= asked), next(iter(queue.shares), None))
    selectors = (share.selector,) if share else queue.selectors
    first, *others = [work.selector & selector for selector in selectors] or [work.selector]
    work = replace(
        _resized(work, lambda each: _counted(_rounded(each, queue), queue)),
        queue=queue.name,
        quotas=(share or queue).quotas,
        selector=first,
        fallbacks=tuple(others),
    )
    if queue.closed:
        return replace(work, state="held", note=f"its queue: {queue.closed}")
    return _in_namespace(work, queue, snapshot) if queue.kind == "namespace" else work


def _runs_pods(snapshot: Snapshot) -> bool:
    return any(queue.kind for queue in snapshot.queues)


def _priority(written: str | int | None, snapshot: Snapshot) -> PriorityClass:
    classes = {each.name: each for each in snapshot.priority_classes}
    if written is None:
        return classes.get("", PriorityClass("", 0))
    if not (_runs_pods(snapshot) or any(holder.priority for holder in snapshot.holders)):
        raise InputError("A priority can be given only for Kubernetes, or a snapshot whose holders have priorities.")
    text = str(written).strip()
    if text and text in classes:
        return classes[text]
    if text.removeprefix("-").isdecimal() and len(text) < 12 and abs(int(text)) <= _HIGHEST_PRIORITY:
        return PriorityClass(text, int(text))
    advice = near_spelling(text, filter(None, classes))
    raise InputError(f"The priority '{text}' is neither a 32-bit number nor a PriorityClass that was read.{advice}")


def _renamed(resources: Resources, snapshot: Snapshot) -> Resources:
    """Kubernetes's own names for what roomfor calls GPU and CPU."""
    aliases = dict(snapshot.aliases) | ({"cpu": CPU} if _runs_pods(snapshot) else {})
    return Resources.total((Resources({aliases.get(name, name): amount}), 1) for name, amount in resources.items())


def _in_namespace(work: Work, queue: Queue, snapshot: Snapshot) -> Work:
    """Each pod is taken to have one container, whose limit is its request unless a LimitRange gives a higher one."""
    defaults = queue.defaults or Defaults()
    work = _resized(work, lambda each: Resources({**defaults.requests, **each}))
    limited = {name for quota in snapshot.quotas if quota.name in queue.quotas for name in quota.limit}
    charges = []
    for need, count in work.members:
        bounds = need.resources + (defaults.limits - need.resources)
        charge = _under_names(need.resources, limited) + ONE_POD
        charge += Resources(
            {f"limits.{name.lower()}": n for name, n in bounds.items() if name == CPU or is_bytes(name)}
        )
        charges.append((charge, count))
        if missing := [name for name in defaults.required if name not in charge]:
            what = missing[0].removeprefix("limits.")
            return _refused(work, f"a quota of {queue.name} demands that every container states its {what}")
        if short := defaults.least - need.resources:
            return _refused(work, f"it asks for less {min(short)} than the minimum of a LimitRange in {queue.name}")
    return replace(work, charge=Resources.total(charges))


def _refused(work: Work, cause: str) -> Work:
    return replace(work, state="held", note=f"the API server, which refuses it: {cause}")


def _with_ticket(work: Work, queue: Queue, queues: dict[str, Queue]) -> Gang:
    """All copies form one job, which is admitted whole."""
    above = queues.get(queue.parent or "") if not queue.policy else queue
    covered = {name for flavor in (above.flavors if above else ()) for name in flavor.nominal}
    members = [(need, count * work.count) for need, count in work.members]
    if sum(count for _, count in members) > _MOST_PODS:
        raise InputError(f"A job for {queue.name} may have at most {_MOST_PODS:,} pods here.")
    pod_sets = tuple(
        PodSet(_under_names(need.resources, covered), count, selectors=need.selectors, tolerations=need.tolerations)
        for need, count in members
    )
    job = (
        work
        if isinstance(work, Gang)
        else Gang(work.name, (work.resources,), selector=work.selector, tolerations=work.tolerations)
    )
    bundles = tuple(need.resources for need, count in members for _ in range(count))
    return replace(
        job,
        bundles=bundles,
        count=1,
        kind="workload",
        state="held",
        queue=queue.name,
        priority=work.priority,
        preempts=False,
        ticket=Ticket(queue.name, pod_sets),
    )


def _under_names(resources: Resources, known: Collection[str]) -> Resources:
    """Where cards of several kinds exist, a quota counts them by the vendor's name. GPU then means the one it has."""
    vendors = [name for name in known if name.endswith("/gpu")]
    if GPU in known or GPU not in resources or len(vendors) != 1:
        return resources
    return Resources({vendors[0] if name == GPU else name: amount for name, amount in resources.items()})


def _resized(work: Work, resize: Callable[[Resources], Resources]) -> Work:
    if isinstance(work, Demand):
        return replace(work, resources=resize(work.resources))
    resized = {each: resize(each) for each in set(work.bundles)}
    return replace(work, bundles=tuple(resized[each] for each in work.bundles))


def _rounded(resources: Resources, queue: Queue) -> Resources:
    rounded = {name: max(-(-resources.of(name) // step), 1) * step for name, step in queue.step.items()}
    return Resources({**resources, **rounded})


def _counted(resources: Resources, queue: Queue) -> Resources:
    return resources.only(lambda name: name not in queue.ignored)
