"""Suspended jobs for which no Workload was read."""

from collections.abc import Container, Iterator

from roomfor.model.resources import Resources
from roomfor.model.work import Demand
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.kueue.objects import QUEUE_LABEL
from roomfor.sources.kubernetes.objects.core import Metadata, seconds
from roomfor.sources.kubernetes.pods.summary import Parent, parent_of
from roomfor.sources.kubernetes.reading.inventory import KUEUE_WORKLOAD, OPERATED


def suspension(context: Context, kind: str, metadata: Metadata) -> str:
    """What a suspended job waits for."""
    if (queue := metadata.labels.get(QUEUE_LABEL)) is None:
        return f"its {kind} to be resumed: spec.suspend is true"
    holds = f"Kueue, which holds it in the LocalQueue {metadata.namespace}/{queue}"
    if context.inventory.has(KUEUE_WORKLOAD):
        return f"{holds}, but has made no Workload for it. Check that Kueue runs, and that it manages a {kind}"
    context.unread.add(KUEUE_WORKLOAD.plural)
    return f"{holds}. Its Workload was not read, so roomfor cannot tell why"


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
                    note=suspension(context, kind.name, metadata),
                    queue=context.queues.namespace(metadata.namespace),
                    waiting_seconds=context.age(seconds(metadata.creation_timestamp)),
                ),
            )
