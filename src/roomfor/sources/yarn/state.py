"""From a ResourceManager's replies, whole or in part, to a snapshot."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec import UNSET

from roomfor.model.constraints import ANYWHERE, Selector
from roomfor.model.demand import Demand
from roomfor.model.holders import Holder
from roomfor.model.queues import Queue, Share, UserUse
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import CPU, MEMORY, UNIT, Limits, Resources
from roomfor.model.snapshot import Snapshot
from roomfor.sources.yarn.applications import UNFINISHED, Application, Ask, holders
from roomfor.sources.yarn.calculator import counts_only_memory
from roomfor.sources.yarn.nodes import NODE_STATES, in_partition, partition_of, pooled, read_nodes
from roomfor.sources.yarn.quotas import ONE_APPLICATION, Quotas
from roomfor.sources.yarn.replies import MIB, Reply, Size, items, resources
from roomfor.sources.yarn.reservations import claims, reserve, room_beside
from roomfor.sources.yarn.tree import Branch, Tree

Found = TypeVar("Found")
_FAIR_INCREMENT = 1024 * MIB  # Hadoop's default; no reply gives it


def to_snapshot(replies: Sequence[Reply]) -> Snapshot:
    """Where two replies speak of one thing, the later wins."""
    return _Reading(replies).snapshot()


def _last(values: Iterable[Found | None]) -> Found | None:
    return next((value for value in reversed(list(values)) if value is not None), None)


class _Reading:
    def __init__(self, replies: Sequence[Reply]) -> None:
        self._replies = replies
        self._has_nodes = any(reply.nodes is not UNSET for reply in replies)
        self._has_apps = any(reply.apps is not UNSET for reply in replies)
        self._metrics = _last(reply.cluster_metrics for reply in replies)
        newest = {info.id: reply for reply in replies for info in reply.node_list}
        self._infos = [info for reply in replies for info in reply.node_list if newest[info.id] is reply]
        self._nodes = read_nodes(self._infos)
        if self._metrics and not (self._has_nodes or self._infos):
            self._nodes = pooled(self._metrics)
        scheduler = _last(reply.scheduler.scheduler_info for reply in replies if reply.scheduler)
        self._tree = tree = Tree(scheduler, self._nodes)
        apps = {info.id: info for reply in replies for info in reply.app_list}.values()
        self._applications = [
            Application.read(info, tree.find(info.queue))
            for info in sorted(apps, key=lambda info: info.started_time)
            if info.state in UNFINISHED
        ]
        if not tree.root.children:
            tree.find("default")
        self._ignored = (CPU,) if counts_only_memory(tree, self._infos, self._nodes) else ()
        self._quotas = Quotas(tree, self._applications, self._ignored)
        partitions = {key for branch in tree.branches.values() for key in branch.allotments}
        partitions |= {ask.partition for each in self._applications for ask in each.asks}
        self._partitioned = tree.knows_partitions and any(partitions)
        labels = (label for reply in replies for label in items(reply.node_label_info))
        self._lenders = tuple(in_partition(label.name) for label in labels if not label.exclusivity)
        self._claims = [each._replace(size=self._counted(each.size)) for each in claims(tree, self._applications)]
        self._room_left = room_beside(self._claims, self._nodes, tree)
        self._nodes, self._reservations = reserve(self._nodes, self._claims, tree)
        self._fitting: dict[tuple[Resources, str], bool] = {}

    def snapshot(self) -> Snapshot:
        reserved = {(claim.owner, claim.size) for claim in self._claims}
        demands = tuple(
            self._demand(each, ask, count, (each.info.id, self._counted(ask.resources)) in reserved)
            for each in self._applications
            for ask, count in each.asks.items()
        )
        jobs = tuple(each.job for each in self._applications)
        running = tuple(holders((each for reply in self._replies for each in items(reply.container)), jobs))
        queues = tuple(self._queues(running))
        return Snapshot(
            nodes=tuple(self._nodes),
            demands=demands,
            jobs=jobs,
            holders=running,
            reservations=tuple(self._reservations),
            queues=queues,
            quotas=(*self._quotas.made.values(), *self._room_left.values()),
            partial=not self._has_nodes,
            warnings=tuple(self._warnings()),
        )

    def _counted(self, size: Resources) -> Resources:
        return Resources({name: size[name] for name in size if name not in self._ignored}) if self._ignored else size

    def _selector(self, partition: str) -> Selector:
        return in_partition(partition) if self._partitioned else ANYWHERE

    def _fits_a_node(self, size: Resources, partition: str) -> bool:
        """Where it does not, the nodes are the cause, whatever is reserved."""
        if (size, partition) not in self._fitting:
            free = (node.available for node in self._nodes if node.usable and partition_of(node) == partition)
            self._fitting[size, partition] = any(all(each.of(k) >= v for k, v in size.items()) for each in free)
        return self._fitting[size, partition]

    def _demand(self, application: Application, ask: Ask, count: int, is_reserved: bool) -> Demand:
        info, branch, is_master = application.info, application.branch, application.needs_master
        size, partition = self._counted(ask.resources), ask.partition if self._partitioned else ""
        # A reserved container has passed the limits already, and counts as used in them.
        quotas = () if is_reserved else self._quotas.of_container(branch, partition, info.user)
        if partition in self._room_left and not is_reserved and self._fits_a_node(size, partition):
            quotas = (*quotas, self._room_left[partition].name)
        charge, held_for = None, None
        if is_master and not is_reserved:
            if counts := tuple(self._quotas.of_application(application)):
                charge = size + ONE_APPLICATION
            quotas = (*counts, *self._quotas.of_master(application, partition), *quotas)
        if info.state not in ("ACCEPTED", "RUNNING"):
            held_for = f"the ResourceManager to accept it, and is {info.state}"
        elif not size:
            said = f' (the scheduler says: "{application.diagnostics}")' if application.diagnostics else ""
            held_for = f"a container whose size the reply does not give{said}"
        return Demand(
            info.id,
            size,
            min(count, MAX_COUNT),
            self._selector(partition),
            () if partition or is_master or not self._partitioned else self._lenders,
            kind="application master" if is_master else "container",
            state="held" if held_for else "waiting",
            note=held_for or application.diagnostics or None,
            unmodelled=ask.unmodelled,
            job=info.id,
            queue=branch.name,
            quotas=quotas,
            charge=charge,
            waiting_seconds=application.age_seconds if is_master else None,
        )

    def _queues(self, running: Sequence[Holder]) -> Iterator[Queue]:
        held = self._held(running)
        used: defaultdict[str, Resources] = defaultdict(Resources)
        jobs, containers = Counter[str](), Counter[str]()
        for branch in reversed(self._tree.branches.values()):  # children first
            info, name = branch.info, branch.name
            if not branch.children:
                jobs[name] = max(info.num_pending_applications or info.num_pending_apps or 0, 0)
                if self._metrics and len(self._tree.branches) == 2 and self._tree.kind in ("fifo", "unknown"):
                    jobs[name], containers[name] = self._metrics.apps_pending, self._metrics.containers_pending
            containers[name] = max(containers[name], info.pending_containers or 0)
            by_users = Resources.total((each.used, 1) for each in held[name])
            own = Resources.total((each.used, 1) for each in branch.allotments.values())
            used[name] = Resources({**(used[name] + by_users), **own})
            if branch.parent:
                jobs[branch.parent.name] += jobs[name]
                containers[branch.parent.name] += containers[name]
                used[branch.parent.name] += used[name]
        step = self._step()
        for name, branch in self._tree.branches.items():
            shares = self._shares(branch)
            is_open = [self._selector(key) for key, each in branch.allotments.items() if not each.closed]
            yield Queue(
                name,
                branch.parent.name if branch.parent else None,
                _summed([share.guarantee for share in shares]),
                _summed([share.maximum for share in shares]),
                used[name],
                tuple(is_open or [self._selector("")]) if self._partitioned else (),
                shares[0].quotas,
                None if self._has_apps else min(max(jobs[name], 0), MAX_COUNT),
                min(containers[name], MAX_COUNT),
                shares if self._partitioned else (),
                tuple(held[name]),
                step,
                _note(branch),
                self._ignored,
            )

    def _shares(self, branch: Branch) -> tuple[Share, ...]:
        room_left = {key: (quota.name,) for key, quota in self._room_left.items() if branch.parent}
        first = branch.info.default_node_label_expression or ""
        return tuple(
            Share(
                self._selector(partition),
                each.guarantee,
                each.maximum,
                each.used,
                self._quotas.of_newcomer(branch, partition) + room_left.get(partition, ()),
            )
            for partition, each in sorted(branch.allotments.items(), key=lambda pair: pair[0] != first)
        )

    def _held(self, running: Sequence[Holder]) -> defaultdict[str, list[UserUse]]:
        """By queue. The fair scheduler lists no users, and gives an application's GPUs only in its containers."""
        containers, parts = defaultdict(list), defaultdict(list)
        for holder in running:
            containers[holder.job].append((holder.resources, holder.count))
        for each in self._applications:
            if each.info.running_containers > 0:
                used = Resources({**Resources.total(containers[each.info.id]), **each.used})
                parts[each.branch.name, each.info.user or each.info.id].append((used, 1))
        totals = {key: Resources.total(sizes) for key, sizes in parts.items()}
        for name, branch in self._tree.branches.items():
            for user in branch.info.user_list:
                uses = items(user.resources.resource_usages_by_partition) if user.resources else []
                used = Resources.total((resources(use.used), 1) for use in uses) or resources(user.resources_used)
                totals[name, user.username] = used
        held = defaultdict(list)
        for (name, user_name), used in totals.items():
            held[name].append(UserUse(user_name, used))
        return held

    def _step(self) -> Resources:
        given = _last((reply.scheduler or reply).minimum_allocation for reply in self._replies)
        least = resources(given or Size(self._tree.root.info.min_queue_memory_capacity))
        memory = least.of(MEMORY) or MIB
        if self._tree.kind == "fair":
            return Resources({MEMORY: math.gcd(memory, _FAIR_INCREMENT), CPU: UNIT})
        return self._counted(Resources({MEMORY: memory, CPU: least.of(CPU) or UNIT}))

    def _warnings(self) -> Iterator[str]:
        if not self._has_nodes:
            if self._infos:
                effect = "only the nodes given one by one are counted"
            elif self._nodes:
                effect = "the cluster's totals stand as one node, and fragmentation cannot be seen"
            else:
                effect = "nothing is checked against the nodes"
            yield f"There is no node list (/ws/v1/cluster/nodes), so {effect}."
        if self._tree.kind == "unknown":
            yield "There is no scheduler reply (/ws/v1/cluster/scheduler), so the queues' limits are not known."
        if not self._has_apps:
            yield "There is no application list (/ws/v1/cluster/apps), so pending counts are the scheduler's own."
        if repeated := len(self._nodes) - len({node.name.partition(" #")[0] for node in self._nodes}):
            yield f"The node list repeats an id ({repeated:,} repeated). Each entry is counted as a node."
        if odd := sorted({info.state for info in self._infos} - NODE_STATES):
            yield f"Nodes in a state that YARN does not define count as unhealthy: {', '.join(map(repr, odd))}."
        if self._ignored:
            yield "By its figures the scheduler counts memory alone, so CPU is not held against any request."
        if reserved_nodes := sum(len(each.slots) for each in self._reservations):
            yield f"Nodes with a reserved container: {reserved_nodes:,}. YARN does not say which, so that is inferred."


def _summed(parts: Sequence[Limits | None]) -> Limits | None:
    known = [part for part in parts if part is not None]
    return Limits({name: sum(each.of(name) for each in known) for part in known for name in part}) if known else None


def _note(branch: Branch) -> str | None:
    info = branch.info
    state = info.state or info.qstate or "RUNNING"
    facts = [state.lower()] if state != "RUNNING" else []
    if branch.allotments[""].maximum is None and info.absolute_capacity is not None and info.absolute_max_capacity:
        facts.append(f"{info.absolute_capacity:.4g}% to {info.absolute_max_capacity:.4g}%")
    return ", ".join(facts) or None
