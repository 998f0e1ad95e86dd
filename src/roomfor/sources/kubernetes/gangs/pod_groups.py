"""PodGroups: Kubernetes's own, and those of Volcano, KAI and scheduler-plugins."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from roomfor.model.facts import Fact
from roomfor.model.queues import Quota
from roomfor.model.resources import Resources
from roomfor.model.work import Demand, Work
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.gangs.gang import as_gang
from roomfor.sources.kubernetes.gangs.volcano import VolcanoQueues, without_quota_keys
from roomfor.sources.kubernetes.objects.core import seconds
from roomfor.sources.kubernetes.objects.pod_groups import PodGroup
from roomfor.sources.kubernetes.objects.quantities import resources
from roomfor.sources.kubernetes.pods.summary import PodSummary, parent_of
from roomfor.sources.kubernetes.reading.inventory import (
    KAI_GROUP,
    NATIVE_GROUP,
    PLUGIN_GROUP,
    VOLCANO_GROUP,
    VOLCANO_QUEUE,
)


class PodGroups:
    def __init__(self, context: Context) -> None:
        self._context, inventory = context, context.inventory
        self._of_volcano: dict[str, PodGroup] = inventory.by_name(VOLCANO_GROUP)
        self._groups: dict[str, PodGroup] = {}
        for kind in (PLUGIN_GROUP, NATIVE_GROUP, KAI_GROUP, VOLCANO_GROUP):
            self._groups |= inventory.by_name(kind)
        self._queues = inventory.by_name(VOLCANO_QUEUE)
        self._pods, self._bound = Counter[str](), Counter[str]()
        held = []
        for pod in (pod for pod in inventory.pods if pod.group):
            key = f"{pod.namespace}/{pod.group}"
            self._pods[key] += 1
            if pod.node and not pod.terminating:
                self._bound[key] += 1
            if (group := self._of_volcano.get(key)) and group.spec.queue in self._queues:
                queue = context.queues.of_pod.setdefault(pod.full_name, context.queues.volcano(group.spec.queue))
                if pod.parent:
                    context.jobs.queues[pod.parent] = queue
                if pod.node:
                    held.append((group.spec.queue, f"PodGroup {key}", context.gpus.unified(pod.requests)))
        self.volcano = VolcanoQueues(context, held)

    def binds(self, pod: PodSummary) -> bool:
        """The stock scheduler knows only Kubernetes's own PodGroups, but scheduler-plugins may run under its name."""
        key, spec = f"{pod.namespace}/{pod.group}", pod.pending and pod.pending.spec
        is_native = bool(spec and (spec.scheduling_group or spec.workload_ref))
        return bool(pod.group and (pod.scheduler or is_native or (key in self._groups and key not in self._of_volcano)))

    def together(self, key: str, entries: Sequence[Demand]) -> Iterator[Work]:
        """The pods of one group that have no node."""
        group, pending = self._groups.get(key), sum(demand.count for demand in entries)
        if group is None:
            self._context.unread.add(VOLCANO_GROUP.plural)
            doubt = Fact("pod_group_not_read", group=key)
            entries = [replace(demand, unmodelled=(*demand.unmodelled, doubt)) for demand in entries]
        elif group.spec.min_task_member or group.spec.sub_groups:
            entries = [replace(demand, unmodelled=(*demand.unmodelled, Fact("task_minimums"))) for demand in entries]
        least = group.spec.least - self._bound[key] - group.status.succeeded if group else pending
        if group and key in self._of_volcano:
            quotas = self.volcano.binding(group.spec.queue)
            asked = Resources.total((demand.resources, demand.count) for demand in entries)
            doubts = tuple({quota.doubt for quota in quotas if quota.doubt and _exceeded(quota, asked)})
            names = tuple(quota.name for quota in quotas)
            entries = [replace(demand, quotas=names, unmodelled=demand.unmodelled + doubts) for demand in entries]
        waiting = [demand for demand in entries if demand.state == "waiting"]
        yield from (demand for demand in entries if demand.state != "waiting")
        obstacle = self._queue_obstacle(key)
        if not obstacle and (ready := sum(demand.count for demand in waiting)) < least:
            obstacle = Fact("more_pods", group=key, least=least, ready=ready)
        if obstacle:
            yield from (demand.held(obstacle) for demand in waiting)
        elif least > 1:
            yield from as_gang(key, "PodGroup", waiting, least)
        else:
            yield from waiting

    def without_pods(self) -> Iterator[tuple[str, Demand]]:
        """With its namespace. Volcano makes a job's pods only once it has let the job's group into the queue."""
        context = self._context
        for key, group in self._of_volcano.items():
            if self._pods[key] or group.status.phase != "Pending":
                continue
            metadata, queue = group.metadata, group.spec.queue
            asked = context.gpus.unified(resources(without_quota_keys(group.spec.min_resources)))
            exceeded = []
            for quota in self.volcano.binding(queue):
                if over := _exceeded(quota, asked):
                    exceeded.append(Fact("more_than_is_left", resources=tuple(over), quota=quota.name))
            said = next(
                (condition.message for condition in reversed(group.status.conditions) if condition.message), None
            )
            obstacle = self._queue_obstacle(key) or Fact("volcano_enqueues", queue=queue)
            awaited = Fact("pod_group_pending", obstacle=obstacle, exceeded=tuple(exceeded), said=said)
            if (parent := parent_of(metadata)) and queue in self._queues:
                context.jobs.queues[parent] = context.queues.volcano(queue)
            yield (
                metadata.namespace,
                Demand(
                    key,
                    asked,
                    kind="PodGroup",
                    ids=(metadata.name,),
                    job=context.jobs.id(parent),
                    state="held",
                    awaiting=(awaited,),
                    queue=context.queues.volcano(queue)
                    if queue in self._queues
                    else context.queues.namespace(metadata.namespace),
                    waiting_seconds=context.age(seconds(metadata.creation_timestamp)),
                ),
            )

    def _queue_obstacle(self, key: str) -> Fact | None:
        return self.volcano.obstacle(self._of_volcano[key].spec.queue) if key in self._of_volcano else None


def _exceeded(quota: Quota, asked: Resources) -> list[str]:
    return [name for name, most in quota.limit.items() if name in asked and quota.used.of(name) + asked[name] > most]
