"""The scheduler's tree as the model's queues, with what each holds and has pending."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from roomfor.model.holders import Holder
from roomfor.model.queues import Queue, UserUse
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import CPU, MEMORY, UNIT, Limits, Resources
from roomfor.model.yarn import PartitionShare, YarnQueue
from roomfor.sources.yarn.reading import Reading, last
from roomfor.sources.yarn.replies import MIB, Size, items, resources
from roomfor.sources.yarn.tree import Branch

_FAIR_INCREMENT = 1024 * MIB  # Hadoop's default; no reply gives it


def queues(reading: Reading, running: Sequence[Holder]) -> Iterator[Queue]:
    held = _held(reading, running)
    used: defaultdict[str, Resources] = defaultdict(Resources)
    jobs, containers = Counter[str](), Counter[str]()
    for branch in reversed(reading.tree.branches.values()):  # children first
        info, name = branch.info, branch.name
        if not branch.children:
            jobs[name] = max(info.num_pending_applications or info.num_pending_apps or 0, 0)
            if reading.metrics and len(reading.tree.branches) == 2 and reading.tree.kind in ("fifo", "unknown"):
                jobs[name], containers[name] = reading.metrics.apps_pending, reading.metrics.containers_pending
        containers[name] = max(containers[name], info.pending_containers or 0)
        by_users = Resources.total((each.used, 1) for each in held[name])
        own = Resources.total((each.used, 1) for each in branch.allotments.values())
        used[name] = Resources({**(used[name] + by_users), **own})
        if branch.parent:
            jobs[branch.parent.name] += jobs[name]
            containers[branch.parent.name] += containers[name]
            used[branch.parent.name] += used[name]
    step = _step(reading)
    for name, branch in reading.tree.branches.items():
        shares = _shares(reading, branch)
        is_open = [reading.selector(key) for key, each in branch.allotments.items() if not each.closed]
        yield Queue(
            name,
            branch.parent.name if branch.parent else None,
            guarantee=_summed([share.guarantee for share in shares]),
            maximum=_summed([share.maximum for share in shares]),
            maximum_in_quotas=True,
            used=used[name],
            selectors=tuple(is_open or [reading.selector("")]) if reading.partitioned else (),
            quotas=shares[0].quotas,
            note=_note(branch),
            pending_jobs=None if reading.has_apps else min(max(jobs[name], 0), MAX_COUNT),
            pending_containers=min(containers[name], MAX_COUNT),
            users=tuple(held[name]),
            yarn=YarnQueue(shares if reading.partitioned else (), step, reading.ignored),
        )


def _shares(reading: Reading, branch: Branch) -> tuple[PartitionShare, ...]:
    room_left = {key: (quota.name,) for key, quota in reading.room_left.items() if branch.parent}
    first = branch.info.default_node_label_expression or ""
    return tuple(
        PartitionShare(
            reading.selector(partition),
            each.guarantee,
            each.maximum,
            each.used,
            reading.quotas.of_newcomer(branch, partition) + room_left.get(partition, ()),
        )
        for partition, each in sorted(branch.allotments.items(), key=lambda pair: pair[0] != first)
    )


def _held(reading: Reading, running: Sequence[Holder]) -> defaultdict[str, list[UserUse]]:
    """By queue. The fair scheduler lists no users, and gives an application's GPUs only in its containers."""
    containers, parts = defaultdict(list), defaultdict(list)
    for holder in running:
        containers[holder.job].append((holder.resources, holder.count))
    for each in reading.applications:
        if each.info.running_containers > 0:
            used = Resources({**Resources.total(containers[each.info.id]), **each.used})
            parts[each.branch.name, each.info.user or each.info.id].append((used, 1))
    totals = {key: Resources.total(sizes) for key, sizes in parts.items()}
    for name, branch in reading.tree.branches.items():
        for user in branch.info.user_list:
            uses = items(user.resources.resource_usages_by_partition) if user.resources else []
            used = Resources.total((resources(use.used), 1) for use in uses) or resources(user.resources_used)
            totals[name, user.username] = used
    held = defaultdict(list)
    for (name, user_name), used in totals.items():
        held[name].append(UserUse(user_name, used))
    return held


def _step(reading: Reading) -> Resources:
    given = last((reply.scheduler or reply).minimum_allocation for reply in reading.replies)
    least = resources(given or Size(reading.tree.root.info.min_queue_memory_capacity))
    memory = least.of(MEMORY) or MIB
    if reading.tree.kind == "fair":
        return Resources({MEMORY: math.gcd(memory, _FAIR_INCREMENT), CPU: UNIT})
    return reading.counted(Resources({MEMORY: memory, CPU: least.of(CPU) or UNIT}))


def _summed(parts: Sequence[Limits | None]) -> Limits | None:
    known = [part for part in parts if part is not None]
    return Limits.total((part, 1) for part in known) if known else None


def _note(branch: Branch) -> str | None:
    info = branch.info
    state = info.state or info.qstate or "RUNNING"
    facts = [state.lower()] if state != "RUNNING" else []
    if branch.allotments[""].maximum is None and info.absolute_capacity is not None and info.absolute_max_capacity:
        facts.append(f"{info.absolute_capacity:.4g}% to {info.absolute_max_capacity:.4g}%")
    return ", ".join(facts) or None
