"""PodGroups, of Volcano and of scheduler-plugins, and Volcano's queues."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from roomfor.model.facts import Fact
from roomfor.model.queues import Queue, Quota, UserUse
from roomfor.model.resources import CPU, MEMORY, Limits, Resources
from roomfor.model.work import Demand, Work
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.gangs.gang import as_gang
from roomfor.sources.kubernetes.objects import pod_groups
from roomfor.sources.kubernetes.objects.core import seconds
from roomfor.sources.kubernetes.objects.pod_groups import PodGroup
from roomfor.sources.kubernetes.objects.quantities import Quantities, limits, resources
from roomfor.sources.kubernetes.pods.summary import PodSummary, parent_of
from roomfor.sources.kubernetes.reading.inventory import PLUGIN_GROUP, VOLCANO_GROUP, VOLCANO_QUEUE
from roomfor.spelling import nearest

_HOLDERS_KEPT = 10


class PodGroups:
    def __init__(self, context: Context) -> None:
        self._context, inventory = context, context.inventory
        self._of_volcano: dict[str, PodGroup] = inventory.by_name(VOLCANO_GROUP)
        self._groups: dict[str, PodGroup] = inventory.by_name(PLUGIN_GROUP) | self._of_volcano
        self._queues: dict[str, pod_groups.Queue] = inventory.by_name(VOLCANO_QUEUE)
        self._pods, self._bound = Counter[str](), Counter[str]()
        self._held: defaultdict[str, defaultdict[str, Resources]] = defaultdict(lambda: defaultdict(Resources))
        for pod in (pod for pod in inventory.pods if pod.group):
            key = f"{pod.namespace}/{pod.group}"
            self._pods[key] += 1
            if pod.node and not pod.terminating:
                self._bound[key] += 1
            if (group := self._of_volcano.get(key)) and group.spec.queue in self._queues:
                queue = context.queues.of_pod.setdefault(pod.full_name, context.queues.volcano(group.spec.queue))
                if pod.parent:
                    context.jobs.queues[pod.parent] = queue
                for name in self._lineage(group.spec.queue) if pod.node else ():
                    self._held[name][f"PodGroup {key}"] += context.gpus.unified(pod.requests)
        self.quotas = {name: self._quota(name) for name, queue in self._queues.items() if queue.spec.capability}

    def queues(self) -> Iterator[Queue]:
        """The capacity plug-in entitles a queue to `deserved`. Otherwise only `guarantee` is kept for it."""
        names = self._context.queues
        for name, queue in self._queues.items():
            spec, state = queue.spec, queue.status.state
            closed = None if state == "Open" else Fact("volcano_queue_closed", queue=name, state=state)
            yield Queue(
                names.volcano(name),
                names.volcano(spec.parent) if spec.parent in self._queues else None,
                guarantee=self._limits(spec.deserved or spec.guarantee.resource) or None,
                maximum=self._capability(name) or None,
                maximum_in_quotas=name in self.quotas,
                used=self._used(name),
                quotas=self._binding(name),
                note=state.lower() if closed else None,
                kind="Volcano queue",
                closed=closed,
            )

    def binds(self, pod: PodSummary) -> bool:
        """The stock scheduler knows no PodGroup, but scheduler-plugins may run under its name."""
        key = f"{pod.namespace}/{pod.group}"
        return bool(pod.group and (pod.scheduler or (key in self._groups and key not in self._of_volcano)))

    def together(self, key: str, entries: Sequence[Demand]) -> Iterator[Work]:
        """The pods of one group that have no node."""
        group, pending = self._groups.get(key), sum(demand.count for demand in entries)
        if group is None:
            self._context.unread.add(VOLCANO_GROUP.plural)
            doubt = Fact("pod_group_not_read", group=key)
            entries = [replace(demand, unmodelled=(*demand.unmodelled, doubt)) for demand in entries]
        elif group.spec.min_task_member:
            entries = [replace(demand, unmodelled=(*demand.unmodelled, Fact("task_minimums"))) for demand in entries]
        least = group.spec.min_member - self._bound[key] - group.status.succeeded if group else pending
        if group and key in self._of_volcano:
            entries = [replace(demand, quotas=self._binding(group.spec.queue)) for demand in entries]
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
            asked = context.gpus.unified(resources(group.spec.min_resources))
            exceeded = []
            for quota in (self.quotas[name] for name in self._lineage(queue) if name in self.quotas):
                if over := [name for name, most in quota.limit.items() if quota.used.of(name) + asked.of(name) > most]:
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
        if key not in self._of_volcano:
            return None
        name = self._of_volcano[key].spec.queue
        if queue := self._queues.get(name):
            return (
                None
                if queue.status.state == "Open"
                else Fact("volcano_queue_opens", queue=name, state=queue.status.state)
            )
        if not self._context.inventory.has(VOLCANO_QUEUE):
            self._context.unread.add(f"{VOLCANO_QUEUE.plural}.{VOLCANO_QUEUE.group}")
            return None
        return Fact("volcano_queue_missing", queue=name, near=nearest(name, self._queues))

    def _lineage(self, name: str) -> list[str]:
        names: list[str] = []
        while name in self._queues and name not in names:
            names.append(name)
            name = self._queues[name].spec.parent
        return names

    def _binding(self, queue: str) -> tuple[str, ...]:
        return tuple(self.quotas[name].name for name in self._lineage(queue) if name in self.quotas)

    def _used(self, queue: str) -> Resources:
        return Resources.total((held, 1) for held in self._held[queue].values())

    def _quota(self, queue: str) -> Quota:
        most = self._capability(queue)
        largest = sorted(
            self._held[queue].items(), key=lambda held: [-held[1].of(name) for name in reversed(list(most))]
        )
        return Quota(
            f"the capability of Volcano's queue {queue}",
            most,
            used=self._used(queue),
            setting="its spec.capability",
            held_by=tuple(UserUse(*held) for held in largest[:_HOLDERS_KEPT]),
        )

    def _capability(self, queue: str) -> Limits:
        """To Volcano, zero CPU or memory means no limit."""
        written = self._limits(self._queues[queue].spec.capability)
        return Limits({name: most for name, most in written.items() if most or name not in (CPU, MEMORY)})

    def _limits(self, written: Quantities) -> Limits:
        return Limits({self._context.gpus.exact(name): most for name, most in limits(written).items()})
