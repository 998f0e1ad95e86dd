"""Volcano's queues, and the limits on them.

Its scheduler's configuration is not read. With the capacity plug-in and its hierarchy on, a queue gets a part of its
parent. Otherwise all queues stand side by side. A limit that holds in only one of these cases is marked as doubtful.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from roomfor.model.facts import Fact
from roomfor.model.queues import VOLCANO_QUEUE as QUEUE_KIND
from roomfor.model.queues import Queue, Quota, UserUse
from roomfor.model.resources import CPU, MEMORY, PODS, Limits, Resources
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.objects import pod_groups
from roomfor.sources.kubernetes.objects.quantities import Quantities, limits
from roomfor.sources.kubernetes.reading.inventory import VOLCANO_QUEUE
from roomfor.spelling import nearest

_HOLDERS_KEPT = 10
_QUOTA_KEYS = ("requests.", "limits.", "count/")  # as in a ResourceQuota. Volcano takes none of them for a resource


def without_quota_keys(written: Quantities) -> Quantities:
    """Volcano's controller writes a group's minResources also as a ResourceQuota would count them."""
    return {name: amount for name, amount in written.items() if not name.startswith(_QUOTA_KEYS) and name != PODS}


class VolcanoQueues:
    def __init__(self, context: Context, held: Iterable[tuple[str, str, Resources]]) -> None:
        """`held`: for each bound pod, its queue, its group and what it holds."""
        self._context = context
        self._queues: dict[str, pod_groups.Queue] = context.inventory.by_name(VOLCANO_QUEUE)
        self._held: defaultdict[str, defaultdict[str, Resources]] = defaultdict(lambda: defaultdict(Resources))
        self._held_below: defaultdict[str, defaultdict[str, Resources]] = defaultdict(lambda: defaultdict(Resources))
        for queue, group, amounts in held:
            self._held[queue][group] += amounts
            for name in self._lineage(queue):
                self._held_below[name][group] += amounts
        nodes = (node.empty for node in context.inventory.nodes if self._queues and node.empty.usable)
        self._total = Resources.total((context.gpus.on(node.name, node.resources), 1) for node in nodes)
        self._guarantees = {name: self._limits(queue.spec.guarantee.resource) for name, queue in self._queues.items()}
        self._all_guarantees = Resources.total((guarantee, 1) for guarantee in self._guarantees.values())
        self._guaranteed_below: defaultdict[str, Resources] = defaultdict(Resources)  # by parent
        for name, guarantee in self._guarantees.items():
            self._guaranteed_below[self._parent(name)] += guarantee
        self._own = {name: tuple(self._own_quotas(name)) for name in self._queues}
        self._doubtful = {name: self._doubtful_quota(name) for name in self._queues}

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
                maximum_in_quotas=bool(self._capability(name)),
                used=Resources.total((held, 1) for held in self._held_below[name].values()),
                quotas=tuple(quota.name for quota in self.binding(name)),
                note=state.lower() if closed else None,
                kind=QUEUE_KIND,
                closed=closed,
            )

    def quotas(self) -> list[Quota]:
        return [quota for name in self._queues for quota in (*self._own[name], self._doubtful[name]) if quota]

    def binding(self, queue: str) -> list[Quota]:
        return [*self._own.get(queue, ()), *filter(None, map(self._doubtful.get, self._lineage(queue)))]

    def obstacle(self, name: str) -> Fact | None:
        """What keeps the queue of this name from taking any group."""
        if queue := self._queues.get(name):
            state = queue.status.state
            return None if state == "Open" else Fact("volcano_queue_opens", queue=name, state=state)
        if not self._context.inventory.has(VOLCANO_QUEUE):
            self._context.unread.add(f"{VOLCANO_QUEUE.plural}.{VOLCANO_QUEUE.group}")
            return None
        return Fact("volcano_queue_missing", queue=name, near=nearest(name, self._queues))

    def _own_quotas(self, queue: str) -> Iterator[Quota]:
        """Those that bind its own groups however Volcano is configured."""
        if capability := self._capability(queue):
            name = f"the capability of Volcano's queue {queue}"
            yield _quota(name, capability, self._held[queue], setting="its spec.capability")
        flat, nested = self._flat_limit(queue), self._nested_limit(queue)
        looser = {name: max(most, nested[name]) for name, most in flat.items()}
        if left := self._below(Limits(looser), capability):
            yield _quota(f"what other queues' guarantees leave to Volcano's queue {queue}", left, self._held[queue])

    def _doubtful_quota(self, queue: str) -> Quota | None:
        """Only what is tighter than its own sure limits, and than its parent's."""
        most, parent = self._nested_limit(queue), self._parent(queue)
        known = [self._nested_limit(parent)] if parent else []
        if queue not in self._guaranteed_below:  # it has no children
            most = Limits.least((most, self._flat_limit(queue)))
            known += [own.limit for own in self._own[queue]]
        most = self._below(most, *known)
        name = f"the limit of Volcano's queue {queue} that depends on the capacity plug-in's hierarchy"
        return _quota(name, most, self._held_below[queue], doubt=Fact("volcano_hierarchy")) if most else None

    def _flat_limit(self, queue: str) -> Limits:
        return _part_of(Limits(self._total), self._all_guarantees, self._guarantees[queue])

    def _nested_limit(self, queue: str) -> Limits:
        limit = Limits(self._total)
        for name in reversed(self._lineage(queue)):
            limit = _part_of(limit, self._guaranteed_below[self._parent(name)], self._guarantees[name])
            limit = Limits.least((limit, self._capability(name)))
        return limit

    def _below(self, limit: Limits, *others: Limits) -> Limits:
        """The part of it that is tighter than the cluster's size and than these."""
        known = Limits.least((Limits(self._total), *others))
        return Limits({name: most for name, most in limit.items() if name not in known or most < known[name]})

    def _parent(self, name: str) -> str:
        """A queue that names none is under `root`, if there is one."""
        parent = self._queues[name].spec.parent or ("" if name == "root" else "root")
        return parent if parent in self._queues else ""

    def _lineage(self, name: str) -> list[str]:
        names: list[str] = []
        while name in self._queues and name not in names:
            names.append(name)
            name = self._parent(name)
        return names

    def _capability(self, queue: str) -> Limits:
        """To Volcano, zero CPU or memory means no limit."""
        written = self._limits(self._queues[queue].spec.capability)
        return Limits({name: most for name, most in written.items() if most or name not in (CPU, MEMORY)})

    def _limits(self, written: Quantities) -> Limits:
        amounts = limits(without_quota_keys(written))
        return Limits({self._context.gpus.exact(name): most for name, most in amounts.items()})


def _part_of(whole: Limits, guarantees: Resources, own: Limits) -> Limits:
    """What nobody is guaranteed, and its own guarantee."""
    return Limits({name: max(amount - guarantees.of(name), 0) + own.of(name) for name, amount in whole.items()})


def _quota(
    name: str, most: Limits, held: dict[str, Resources], setting: str | None = None, doubt: Fact | None = None
) -> Quota:
    largest = sorted(held.items(), key=lambda entry: [-entry[1].of(resource) for resource in reversed(list(most))])
    return Quota(
        name,
        most,
        used=Resources.total((amounts, 1) for amounts in held.values()),
        setting=setting,
        held_by=tuple(UserUse(*entry) for entry in largest[:_HOLDERS_KEPT]),
        doubt=doubt,
    )
