"""Suspended jobs for which no Workload was read."""

from collections.abc import Container, Iterator

from roomfor.model.facts import Fact
from roomfor.model.resources import Resources
from roomfor.model.work import Demand
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.kueue.objects import QUEUE_LABEL
from roomfor.sources.kubernetes.objects.core import Metadata, seconds
from roomfor.sources.kubernetes.pods.summary import Parent, parent_of
from roomfor.sources.kubernetes.reading.inventory import KUEUE_WORKLOAD, OPERATED


def suspension(context: Context, kind: str, metadata: Metadata) -> Fact:
    """What a suspended job waits for."""
    if (name := metadata.labels.get(QUEUE_LABEL)) is None:
        return Fact("suspended", kind=kind)
    queue = f"{metadata.namespace}/{name}"
    if context.inventory.has(KUEUE_WORKLOAD):
        return Fact("no_workload", queue=queue, kind=kind)
    context.unread.add(KUEUE_WORKLOAD.plural)
    return Fact("workload_not_read", queue=queue)


def operated_jobs(context: Context, queued: Container[Parent | None]) -> Iterator[tuple[str, Demand]]:
    """Each with its namespace."""
    for kind in OPERATED:
        for metadata, pods in context.inventory.kept[kind]:
            parent = Parent(metadata.namespace, kind.name, metadata.name)
            if parent in queued or parent_of(metadata) in queued:
                continue
            yield (
                metadata.namespace,
                Demand(
                    f"{metadata.namespace}/{metadata.name}",
                    context.gpus.unified(Resources.total(pods)),
                    kind=kind.name,
                    job=context.jobs.id(parent),
                    state="held",
                    awaiting=(suspension(context, kind.name, metadata),),
                    queue=context.queues.namespace(metadata.namespace),
                    waiting_seconds=context.age(seconds(metadata.creation_timestamp)),
                ),
            )
