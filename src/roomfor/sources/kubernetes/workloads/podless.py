"""Work that has no pod, and whose template roomfor does not read. It is found from the refusals themselves."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from roomfor.model.facts import Fact
from roomfor.model.nodes import NodeState
from roomfor.model.resources import PODS
from roomfor.model.work import Demand
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.namespaces.quotas import Quotas, refuses
from roomfor.sources.kubernetes.objects.core import seconds
from roomfor.sources.kubernetes.pods.events import REFUSAL
from roomfor.sources.kubernetes.pods.summary import Parent
from roomfor.sources.kubernetes.reading.inventory import ANY_OTHER, STATEFUL_SET, WORKFLOW, WORKLOADS

# A controller tries again, and so repeats its event, at least every 1,000 seconds. Events are kept for an hour.
_LONGEST_BACK_OFF_SECONDS = 20 * 60


def refused_work(context: Context, quotas: Quotas) -> Iterator[Demand]:
    for owner, said, since in _refusals(context):
        if not context.inventory.shows(owner.namespace):
            continue
        charge, job = quotas.charge_in(said), context.jobs.id(owner)
        assert job is not None
        asked = context.gpus.unified(charge.only(lambda name: name != PODS and not name.startswith("limits.")))
        demand = Demand(
            job,
            asked,
            kind="pod",
            job=job,
            queue=context.queues.namespace(owner.namespace),
            waiting_seconds=context.age(since),
        )
        quota = quotas.named_in(owner.namespace, said)
        if quota and refuses(quota, charge):
            unmodelled = (Fact("rest_of_refused_pod"),)
            yield replace(demand, quotas=(quota.name,), charge=charge, note=said, unmodelled=unmodelled)
        else:
            yield demand.held(Fact("was_refused", owner=owner.kind, refusal=said))


def _refusals(context: Context) -> Iterator[tuple[Parent, str, float | None]]:
    """Those that still stand, each with the time since which it does, if that is known."""
    inventory = context.inventory
    in_status: dict[tuple[Parent, str], None] = {}
    for metadata, kind, messages in (*inventory.kept[WORKFLOW], *inventory.kept[ANY_OTHER]):
        owner = Parent(metadata.namespace, kind or WORKFLOW.name, metadata.name)
        in_status |= dict.fromkeys((owner, message) for message in messages)
    events = {owner: event for owner, event in context.events.complaints.items() if REFUSAL.search(event.message)}
    if not (in_status or events):
        return
    # Where a workload was read, its template tells more than a refusal does.
    known = {Parent(read.metadata.namespace, kind, read.metadata.name) for kind, read in inventory.workloads}
    listed = {kind.name for kind in WORKLOADS if inventory.has(kind)}
    pods, newest = {(pod.namespace, pod.name) for pod in inventory.pods}, defaultdict[Parent | None, float](float)
    for pod in inventory.pods:
        newest[pod.parent] = max(newest[pod.parent], pod.created_at or 0)

    def stands(owner: Parent, message: str) -> bool:
        match = REFUSAL.search(message)
        return bool(match and (owner.namespace, match[1]) not in pods) and owner not in known

    told = set()
    for owner, message in in_status:
        if stands(owner, message):
            told.add(owner)
            yield owner, message, None
    for owner, event in events.items():
        said_at = seconds(event.last_timestamp) or context.now
        is_current = context.now - said_at < _LONGEST_BACK_OFF_SECONDS and newest[owner] <= said_at
        if is_current and owner not in told and owner.kind not in listed and stands(owner, event.message):
            yield owner, event.message, seconds(event.first_timestamp)


def awaiting_predecessors(context: Context) -> Iterator[Demand]:
    """A StatefulSet makes no pod while the one of the same name is still there."""
    inventory = context.inventory
    stuck = [pod for pod in inventory.pods if pod.deadline and pod.overdue_seconds(context.now)]
    sets = {
        Parent(read.metadata.namespace, kind, read.metadata.name): read for kind, read in inventory.workloads if stuck
    }
    lost = {node.empty.name for node in inventory.nodes if node.empty.state is NodeState.UNHEALTHY}
    for pod in stuck:
        ordinal = pod.name.rpartition("-")[2]
        if not (
            pod.parent and pod.parent.kind == "StatefulSet" and ordinal.isdecimal() and inventory.shows(pod.namespace)
        ):
            continue
        if owner := sets.get(pod.parent):
            if owner.metadata.deletion_timestamp or int(ordinal) >= owner.spec.ordinals.start + owner.spec.replicas:
                continue
        elif inventory.has(STATEFUL_SET):  # it has been deleted
            continue
        if pod.node in lost:
            awaited = Fact("predecessor_on_lost_node", namespace=pod.namespace, pod=pod.name, node=pod.node)
        else:
            awaited = Fact("predecessor_stuck", pod=pod.name, node=pod.node)
        yield Demand(
            pod.full_name,
            context.gpus.unified(pod.requests),
            kind="pod",
            job=context.jobs.id(pod.parent),
            queue=context.queues.of(pod),
            waiting_seconds=context.age(pod.deadline),
        ).held(awaited)
